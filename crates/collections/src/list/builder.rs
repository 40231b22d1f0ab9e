//! Building a list from front to back, as loading does.

use super::block::{self, Block, USUAL_ENTRY_SIZE, WINDOW};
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

    /// Pushes up to `at_most` short elements from the front of `input`, where each follows one byte with
    /// its length. It may stop at any element, and returns how many it took.
    pub fn take_counted(&mut self, input: &mut &[u8], at_most: usize) -> usize {
        let at_most = at_most.min(self.limit.elements.saturating_sub(self.len));
        let max_size = self.limit.bytes.min(BlockLimit::MAX_BYTES).min(self.scratch.len());
        let (mut rest, mut size, mut taken) = (*input, self.size, 0);
        let scratch = &mut self.scratch[..max_size];
        while taken < at_most
            && let Some((window, len)) = block::short_entry(rest)
            && let Some(entry) = scratch.get_mut(size..size + WINDOW)
        {
            entry.copy_from_slice(window);
            entry[1 + len] = len as u8;
            (rest, size, taken) = (&rest[1 + len..], size + len + 2, taken + 1);
        }
        (*input, self.size, self.len) = (rest, size, self.len + taken);
        taken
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
