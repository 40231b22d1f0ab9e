//! Building a list from front to back, as loading does.

use std::mem;

use super::block::{Block, USUAL_ENTRY_SIZE};
use super::{BlockLimit, Form, List};

/// The most that is reserved for a block, on the word of a claimed count.
const MAX_RESERVATION: usize = 64 * 1024;

pub struct ListBuilder {
    limit: BlockLimit,
    full: Vec<Block>,
    last: Block,
}

impl ListBuilder {
    /// The number of `elements` is only a guess.
    pub fn new(elements: usize, limit: BlockLimit) -> Self {
        let bytes = elements.min(limit.elements).saturating_mul(USUAL_ENTRY_SIZE);
        let last = Block::with_capacity(bytes.min(limit.bytes).min(MAX_RESERVATION));
        Self { limit, full: Vec::new(), last }
    }

    #[inline(always)]
    pub fn push(&mut self, element: &[u8]) {
        if !self.last.has_room(element, self.limit) && self.last.len() > 0 {
            self.begin_block();
        }
        self.last.push_back(element);
    }

    fn begin_block(&mut self) {
        let size = self.last.entries().len().saturating_add(2 * USUAL_ENTRY_SIZE);
        let next = Block::with_capacity(size.min(self.limit.bytes).min(MAX_RESERVATION));
        self.last.tighten();
        self.full.push(mem::replace(&mut self.last, next));
    }

    pub fn finish(self) -> List {
        let Self { limit, full, mut last } = self;
        last.tighten();
        List(match full.is_empty() && limit.allows(last.len(), last.entries().len()) {
            true => Form::Packed(last),
            false => Form::Chained(Box::new(full.into_iter().chain([last]).collect())),
        })
    }
}
