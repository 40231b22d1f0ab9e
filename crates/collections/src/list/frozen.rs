//! What a [frozen](crate::frozen) list has yet to show its reader.
//!
//! Freezing numbers the blocks. A block keeps its number until it is read, changed or removed. In
//! the last two cases the block is kept under that number, as it was.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::block::Block;
use crate::{Gauge, Tally};

/// In place of a number, for a block that the reader does not need.
const NONE: u32 = u32::MAX;

pub(super) struct Unread {
    /// The number of each of the chain's blocks. The numbers ascend.
    numbers: VecDeque<u32>,
    /// No block before this place has a number.
    first: usize,
    kept: BTreeMap<u32, Block>,
    /// The numbers that the reader has yet to come to.
    left: Range<u32>,
    tally: Tally,
}

impl Unread {
    pub(super) fn new(blocks: usize, gauge: &Gauge) -> Self {
        let left = 0..u32::try_from(blocks).expect("a list has fewer than 2^32 blocks");
        let (numbers, kept) = (left.clone().collect(), BTreeMap::new());
        Self { numbers, first: 0, kept, left, tally: Tally::new(gauge) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    /// Must precede any change to the block at `at`, or its removal.
    #[inline(never)]
    pub(super) fn preserve(&mut self, at: usize, block: impl FnOnce() -> Block) {
        let number = std::mem::replace(&mut self.numbers[at], NONE);
        if number != NONE {
            let block = block();
            self.tally.add(block.heap_size());
            self.kept.insert(number, block);
        }
    }

    pub(super) fn inserted(&mut self, at: usize) {
        self.numbers.insert(at, NONE);
    }

    pub(super) fn removed(&mut self, span: Range<usize>) {
        self.first = self.first.min(span.start);
        self.numbers.drain(span);
    }

    pub(super) fn swapped(&mut self, lower: usize, higher: usize) {
        self.first = self.first.min(lower);
        self.numbers.swap(lower, higher);
    }

    pub(super) fn next<'a>(&mut self, blocks: &'a VecDeque<Block>) -> Option<Cow<'a, Block>> {
        let number = self.left.next()?;
        if let Some(block) = self.kept.remove(&number) {
            self.tally.subtract(block.heap_size());
            return Some(Cow::Owned(block));
        }
        let found = self.numbers.range(self.first..).position(|&other| other == number);
        self.first += found.expect("a block that was not kept is in the chain");
        self.numbers[self.first] = NONE;
        Some(Cow::Borrowed(&blocks[self.first]))
    }
}
