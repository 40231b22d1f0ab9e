//! Building a list from front to back, as loading does.

use super::block::{self, Block, USUAL_ENTRY_SIZE};
use super::{BlockLimit, Form, List};

/// The most that is reserved on the word of a claimed count.
const MAX_RESERVATION: usize = 64 * 1024;

pub struct ListBuilder {
    limit: BlockLimit,
    full: Vec<Block>,
    /// Begins with the last block's entries, which take `size` bytes and are `len` in number.
    scratch: Vec<u8>,
    size: usize,
    len: usize,
}

impl ListBuilder {
    /// The number of `elements` is only a guess.
    pub fn new(elements: usize, limit: BlockLimit) -> Self {
        let bytes = elements.min(limit.elements).saturating_mul(USUAL_ENTRY_SIZE);
        let scratch = vec![0; bytes.min(limit.bytes).min(MAX_RESERVATION)];
        Self { limit, full: Vec::new(), scratch, size: 0, len: 0 }
    }

    pub fn push(&mut self, element: &[u8]) {
        let size = block::entry_size(element.len());
        if !self.limit.allows(self.len + 1, self.size + size) {
            self.end_block();
        }
        if !self.limit.allows(1, size) {
            let mut block = Block::default();
            block.insert(0, element);
            return self.full.push(block);
        }
        if self.scratch.len() < self.size + size {
            self.scratch.resize(2 * (self.size + size), 0);
        }
        block::write(&mut self.scratch[self.size..][..size], element);
        (self.size, self.len) = (self.size + size, self.len + 1);
    }

    /// As [`push`](Self::push) for each, with the block's counters kept in registers.
    #[inline]
    pub fn extend<'a>(&mut self, mut elements: impl Iterator<Item = &'a [u8]>) {
        loop {
            let (limit, mut size, mut len) = (self.limit, self.size, self.len);
            let scratch = &mut self.scratch[..];
            let unfit = loop {
                let Some(element) = elements.next() else { break None };
                let end = size + block::entry_size(element.len());
                match scratch.get_mut(size..end) {
                    Some(entry) if limit.allows(len + 1, end) => block::write(entry, element),
                    _ => break Some(element),
                }
                (size, len) = (end, len + 1);
            };
            (self.size, self.len) = (size, len);
            let Some(element) = unfit else { return };
            self.push(element);
        }
    }

    fn end_block(&mut self) {
        if self.len > 0 {
            let block = self.last_block();
            self.full.push(block);
            (self.size, self.len) = (0, 0);
        }
    }

    fn last_block(&self) -> Block {
        Block::of_entries(&self.scratch[..self.size], self.len)
    }

    pub fn finish(self) -> List {
        let last = self.last_block();
        List(match self.full.is_empty() {
            true => Form::Packed(last),
            false => Form::Chained(Box::new(self.full.into_iter().chain([last]).collect())),
        })
    }
}
