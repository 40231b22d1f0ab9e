//! Samples as bits. This is part of Redis's stored form.
//!
//! Compression follows Gorilla (Pelkonen et al., 2015). Each sample but a chunk's first is a
//! timestamp and then a value, both told by how they differ from the sample before.
//!
//! | Bits | Timestamp |
//! |---|---|
//! | `0` | The same interval as before |
//! | `10`, `110`, `1110`, `11110`, `111110` or `111111`, then a number | The interval's change, in two's complement, in [`WIDTHS`] bits |
//!
//! | Bits | Value |
//! |---|---|
//! | `0` | The same as before |
//! | `10`, bits | The bits that flipped, within the same window as before |
//! | `11`, leading zeros: 5, width - 1: 6, bits | The bits that flipped, within a new window |
//!
//! So a steady reading at a steady rate takes two bits.

use super::bits::Bits;
use super::{Sample, Time};

/// By the number of ones that come first.
const WIDTHS: [u32; 7] = [0, 5, 8, 11, 15, 32, 64];
const MAX_ONES: u32 = 6;
const MAX_LEADING: u32 = 31;
/// What describing a new window takes.
const WINDOW_COST: u32 = 11;

/// What the samples so far tell of the next, alike for writing and for reading.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Codec {
    pub(crate) time: Time,
    pub(crate) interval: i64,
    pub(crate) value: u64,
    /// The bits on either side of the window.
    pub(crate) leading: u32,
    pub(crate) trailing: u32,
}

/// One sample: a prefix and a number for its time, and likewise for its value, each with its width.
pub(super) struct Code([(u64, u32); 4]);

impl Code {
    /// In bits.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|&(_, width)| width as usize).sum()
    }

    #[inline]
    pub(super) fn write(&self, bits: &mut Bits) {
        self.0.iter().for_each(|&(field, width)| bits.push(field, width));
    }
}

impl Codec {
    pub(super) fn new(first: Sample) -> Self {
        let (time, value) = (first.time, first.value.to_bits());
        Self { time, interval: 0, value, leading: 32, trailing: 32 }
    }

    /// The latest sample.
    #[inline]
    pub(super) fn sample(&self) -> Sample {
        Sample { time: self.time, value: f64::from_bits(self.value) }
    }

    #[inline]
    pub(super) fn encode(&mut self, sample: Sample) -> Code {
        let [time_prefix, change] = self.encode_time(sample.time);
        let [value_prefix, flipped] = self.encode_value(sample.value.to_bits());
        Code([time_prefix, change, value_prefix, flipped])
    }

    #[inline]
    fn encode_time(&mut self, time: Time) -> [(u64, u32); 2] {
        let interval = time - self.time;
        let change = interval - self.interval;
        (self.time, self.interval) = (time, interval);
        let needed = if change == 0 { 0 } else { 65 - (change ^ change >> 63).leading_zeros() };
        let ones = WIDTHS.iter().take_while(|&&width| width < needed).count() as u32;
        let width = WIDTHS[ones as usize];
        [(low(u64::MAX, ones), MAX_ONES.min(ones + 1)), (low(change.cast_unsigned(), width), width)]
    }

    #[inline]
    fn encode_value(&mut self, value: u64) -> [(u64, u32); 2] {
        let flipped = value ^ std::mem::replace(&mut self.value, value);
        if flipped == 0 {
            return [(0, 1), (0, 0)];
        }
        let (leading, trailing) =
            (flipped.leading_zeros().min(MAX_LEADING), flipped.trailing_zeros());
        let width = u64::BITS - leading - trailing;
        let fits = leading >= self.leading && trailing >= self.trailing;
        let prefix = if fits && self.width() < width + WINDOW_COST {
            (0b01, 2)
        } else {
            (self.leading, self.trailing) = (leading, trailing);
            (u64::from(0b11 | leading << 2 | (width - 1) << 7), 2 + WINDOW_COST)
        };
        [prefix, (flipped >> self.trailing, self.width())]
    }

    /// Reads the sample at position `at`, and gives the position after it. Any bits will do.
    #[inline]
    pub(super) fn decode(&mut self, bits: &Bits, mut at: usize) -> usize {
        let mut prefix = bits.peek(at);
        if prefix & 1 == 0 {
            (at, prefix) = (at + 1, prefix >> 1);
        } else {
            let ones = prefix.trailing_ones().min(MAX_ONES);
            at += MAX_ONES.min(ones + 1) as usize;
            let width = WIDTHS[ones as usize];
            let change = (bits.peek(at) << (64 - width)).cast_signed() >> (64 - width);
            self.interval = self.interval.wrapping_add(change);
            at += width as usize;
            prefix = bits.peek(at);
        }
        self.time = self.time.wrapping_add(self.interval);

        if prefix & 1 == 0 {
            return at + 1;
        }
        if prefix & 2 != 0 {
            self.leading = low(prefix >> 2, 5) as u32;
            self.trailing = 63_u32.saturating_sub(self.leading + low(prefix >> 7, 6) as u32);
            at += WINDOW_COST as usize;
        }
        self.value ^= low(bits.peek(at + 2), self.width()) << self.trailing;
        at + 2 + self.width() as usize
    }

    #[inline]
    fn width(&self) -> u32 {
        u64::BITS - self.leading - self.trailing
    }
}

#[inline]
fn low(bits: u64, count: u32) -> u64 {
    bits & !u64::MAX.unbounded_shl(count)
}
