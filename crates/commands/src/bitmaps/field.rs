//! Integers of any width at any bit offset. Arithmetic is in 128 bits, where none can overflow.

use std::ops::{Range, RangeInclusive};

use super::bits::bytes_for;

/// What becomes of a value that its field cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// A big-endian integer: signed of 1 to 64 bits, or unsigned of 1 to 63.
#[derive(Debug, Clone, Copy)]
pub(super) struct Field {
    pub(super) signed: bool,
    pub(super) width: u32,
    pub(super) offset: u64,
}

impl Field {
    /// The bytes that the field touches, nine at most.
    pub(super) fn span(self) -> Range<usize> {
        (self.offset / 8) as usize..bytes_for(self.offset + u64::from(self.width))
    }

    /// How many bits precede the field in its first byte.
    fn lead(self) -> u32 {
        (self.offset % 8) as u32
    }

    fn limits(self) -> RangeInclusive<i128> {
        let values = 1i128 << self.width;
        let least = if self.signed { -values / 2 } else { 0 };
        least..=least + values - 1
    }

    /// The field's bytes at the top of a 128-bit number.
    fn window(self, bytes: &[u8]) -> u128 {
        let mut window = [0; 16];
        let present = bytes.get(self.span().start..).unwrap_or_default();
        let len = present.len().min(self.span().len());
        window[..len].copy_from_slice(&present[..len]);
        u128::from_be_bytes(window)
    }

    /// The number in the top bits of `bits`.
    fn value_atop(self, bits: u128) -> i64 {
        let rest = u128::BITS - self.width;
        if self.signed { (bits.cast_signed() >> rest) as i64 } else { (bits >> rest) as i64 }
    }

    fn to_top(self, value: i128) -> u128 {
        value.cast_unsigned() << (u128::BITS - self.width)
    }

    pub(super) fn read(self, bytes: &[u8]) -> i64 {
        self.value_atop(self.window(bytes) << self.lead())
    }

    /// `bytes` must cover the [`span`](Self::span).
    pub(super) fn write(self, bytes: &mut [u8], value: i64) {
        let in_place = |value| self.to_top(value) >> self.lead();
        let window = self.window(bytes) & !in_place(-1) | in_place(value.into());
        bytes[self.span()].copy_from_slice(&window.to_be_bytes()[..self.span().len()]);
    }

    /// What the field holds when given `value`, unless that fails.
    pub(super) fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let limits = self.limits();
        match overflow {
            Overflow::Wrap => Some(self.value_atop(self.to_top(value))),
            Overflow::Saturate => Some(value.clamp(*limits.start(), *limits.end()) as i64),
            Overflow::Fail => limits.contains(&value).then_some(value as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::bits;
    use super::*;

    #[test]
    fn a_write_changes_its_own_bits_only() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let signed = rng.bool();
            let width = rng.u32(1..=63 + u32::from(signed));
            let field = Field { signed, width, offset: rng.u64(..=32) };
            let mut bytes = [0; 12];
            rng.fill(&mut bytes);
            let value = rng.i128(field.limits()) as i64;
            let mut expected = bytes;
            for n in 0..width {
                let bit = value >> (width - 1 - n) & 1 == 1;
                bits::set(&mut expected, field.offset + u64::from(n), bit);
            }
            field.write(&mut bytes, value);
            assert_eq!((bytes, field.read(&bytes)), (expected, value), "seed {seed}");
        }
    }

    #[test]
    fn values_out_of_range_wrap_saturate_or_fail() {
        for (signed, width, value, wrapped, saturated) in [
            (false, 8, 257, 1, 255),
            (false, 8, -1, 255, 0),
            (true, 8, 128, -128, 127),
            (true, 1, -2, 0, -1),
            (true, 64, 1 << 63, i64::MIN, i64::MAX),
            (false, 63, 1 << 63, 0, i64::MAX),
        ] {
            let field = Field { signed, width, offset: 0 };
            assert_eq!(field.fit(value, Overflow::Wrap), Some(wrapped));
            assert_eq!(field.fit(value, Overflow::Saturate), Some(saturated));
            assert_eq!(field.fit(value, Overflow::Fail), None);
        }
    }
}
