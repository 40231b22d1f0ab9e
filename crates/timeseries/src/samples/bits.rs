//! A string of bits, most significant first.

use slotwise_engine::module::Defrag;

#[derive(Clone, Default)]
pub(super) struct Bits {
    bytes: Vec<u8>,
    /// The bits of the last byte that are still free.
    spare: u32,
}

impl Bits {
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// Appends the low `width` bits of `value`, from 1 to 64 of them.
    pub(super) fn push(&mut self, value: u64, width: u32) {
        let (begun, used) = match self.spare {
            0 => (0, 0),
            spare => (self.bytes.pop().unwrap_or(0), 8 - spare),
        };
        let window = u128::from(begun) << 120 | u128::from(value) << (128 - width) >> used;
        let len = (used + width).div_ceil(8);
        self.bytes.extend_from_slice(&window.to_be_bytes()[..len as usize]);
        self.spare = len * 8 - used - width;
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.vec(&mut self.bytes);
    }
}

pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    /// Its top `available` bits come next.
    window: u128,
    available: u32,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, window: 0, available: 0 }
    }

    /// Reads from 1 to 64 bits.
    #[inline]
    pub(super) fn take(&mut self, width: u32) -> Option<u64> {
        while self.available < width {
            let byte = *self.bytes.split_off_first()?;
            self.window |= u128::from(byte) << (120 - self.available);
            self.available += 8;
        }
        let value = (self.window >> (128 - width)) as u64;
        self.window <<= width;
        self.available -= width;
        Some(value)
    }

    #[inline]
    pub(super) fn flag(&mut self) -> Option<bool> {
        self.take(1).map(|bit| bit == 1)
    }
}
