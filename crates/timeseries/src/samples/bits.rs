//! A string of bits. Each field comes lowest bit first, and unused bits are zero.

use slotwise_engine::module::Defrag;

const WORD: usize = u64::BITS as usize;

#[derive(Clone, Default)]
pub(crate) struct Bits {
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    /// The first `len` bits of `bytes`, if there are so many.
    pub(crate) fn from_bytes(bytes: &[u8], len: usize) -> Option<Self> {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = bytes.get(..len.div_ceil(8))?.chunks(8).map(word).collect();
        let mut bits = Self { words, len };
        bits.truncate(len);
        Some(bits)
    }

    /// Whole words, so a multiple of eight bytes.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// In bytes.
    pub(super) fn capacity(&self) -> usize {
        self.words.capacity() * size_of::<u64>()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.words.shrink_to_fit();
    }

    /// Appends `width` bits, at most 64. `value` has no higher ones.
    #[inline]
    pub(super) fn push(&mut self, value: u64, width: u32) {
        let used = (self.len % WORD) as u32;
        if let (Some(last), 1..) = (self.words.last_mut(), used) {
            *last |= value << used;
        }
        self.len += width as usize;
        if self.len > self.words.len() * WORD {
            self.words.push(value >> ((u64::BITS - used) % u64::BITS));
        }
    }

    /// The 64 bits from position `at` on. Those past the end are zero.
    #[inline]
    pub(super) fn peek(&self, at: usize) -> u64 {
        let (index, offset) = (at / WORD, at % WORD);
        match self.words.get(index..) {
            Some(&[low, high, ..]) => low >> offset | high << 1 << (WORD - 1 - offset),
            Some(&[low]) => low >> offset,
            _ => 0,
        }
    }

    /// Appends the bits that `other` has from position `from` on.
    pub(super) fn extend(&mut self, other: &Self, from: usize) {
        let len = self.len + other.len - from;
        let spare = self.words.len() * WORD - self.len;
        if let (Some(last), 1..) = (self.words.last_mut(), spare) {
            *last |= other.peek(from) << (WORD - spare);
        }
        self.words.extend((from + spare..other.len).step_by(WORD).map(|at| other.peek(at)));
        self.len = len;
    }

    pub(super) fn split_off(&mut self, at: usize) -> Self {
        let mut rest = Self::default();
        rest.extend(self, at);
        self.truncate(at);
        rest
    }

    fn truncate(&mut self, len: usize) {
        self.words.truncate(len.div_ceil(WORD));
        if let (Some(last), used @ 1..) = (self.words.last_mut(), len % WORD) {
            *last &= (1 << used) - 1;
        }
        self.len = len;
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.vec(&mut self.words);
    }
}
