//! A long list: a deque of blocks, none of them empty.
//!
//! An index is found by adding up block lengths from the nearer end. The blocks' headers lie side
//! by side, so that reads half a cache line per block and none of their contents.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::block::Block;
use super::frozen::Unread;
use super::{BlockLimit, End};
use crate::defrag::{Defrag, Progress};
use crate::{Frozen, Gauge};

#[derive(Default)]
pub(super) struct Chain {
    blocks: VecDeque<Block>,
    /// Sums over the blocks, which therefore change only through `add`, `edit` and `discard`.
    len: usize,
    block_bytes: usize,
    frozen: Frozen<Unread>,
}

impl Clone for Chain {
    /// A block's clone has a smaller capacity, so the sums are computed afresh.
    fn clone(&self) -> Self {
        self.blocks.iter().cloned().collect()
    }
}

impl FromIterator<Block> for Chain {
    fn from_iter<I: IntoIterator<Item = Block>>(blocks: I) -> Self {
        let mut chain = Chain::default();
        for block in blocks.into_iter().filter(|block| block.len() > 0) {
            chain.add(chain.blocks.len(), block);
        }
        chain
    }
}

impl Chain {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn blocks(&self) -> &VecDeque<Block> {
        &self.blocks
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of::<Self>() + self.blocks.capacity() * size_of::<Block>() + self.block_bytes
    }

    /// The block that holds the element at `index`, and the element's index in it.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let from_front = index < self.len / 2;
        let mut distance = if from_front { index } else { self.len - 1 - index };
        let holds = |block: &Block| {
            let beyond = distance.checked_sub(block.len());
            distance = beyond.unwrap_or(distance);
            beyond.is_none()
        };
        let mut blocks = self.blocks.iter();
        let found = if from_front { blocks.position(holds) } else { blocks.rposition(holds) };
        let at = found.expect("the index is in the list");
        (at, if from_front { distance } else { self.blocks[at].len() - 1 - distance })
    }

    pub(super) fn insert(&mut self, index: usize, element: &[u8], limit: BlockLimit) {
        if index == self.len {
            return self.insert_between(self.blocks.len(), element, limit);
        }
        match self.locate(index) {
            (at, 0) => self.insert_between(at, element, limit),
            (at, within) if self.blocks[at].has_room(element, limit) => {
                self.edit(at, |block| block.insert(within, element));
            }
            (at, within) => {
                let back = self.edit(at, |block| block.split_off(within));
                self.add(at + 1, back);
                self.insert_between(at + 1, element, limit);
                self.mend(at..at + 3, limit);
            }
        }
    }

    /// Puts `element` just before block `next`, in whichever neighbour has room, or in a new block.
    #[inline]
    fn insert_between(&mut self, next: usize, element: &[u8], limit: BlockLimit) {
        let previous = next.wrapping_sub(1);
        let has_room = |at| self.blocks.get(at).is_some_and(|block| block.has_room(element, limit));
        if has_room(previous) {
            self.edit(previous, |block| block.insert(block.len(), element));
        } else if has_room(next) {
            self.edit(next, |block| block.insert(0, element));
        } else {
            for full in [previous, next] {
                if full < self.blocks.len() {
                    self.edit(full, Block::tighten);
                }
            }
            self.add(next, Block::default());
            self.edit(next, |block| block.insert(0, element));
        }
    }

    /// Overwrites an element, unless its block would then exceed the limit.
    pub(super) fn replace(&mut self, index: usize, element: &[u8], limit: BlockLimit) -> bool {
        let (at, within) = self.locate(index);
        let size = self.blocks[at].entries().len();
        let is_replaced = self.edit(at, |block| block.replace(within, element, limit));
        if self.blocks[at].entries().len() < size {
            self.mend(at..at + 1, limit);
        }
        is_replaced
    }

    pub(super) fn remove(&mut self, index: usize, limit: BlockLimit) {
        let (at, within) = self.locate(index);
        self.edit(at, |block| block.remove(within..within + 1));
        self.mend(at..at + 1, limit);
    }

    /// Removes `count` elements, which the list must have.
    #[inline]
    pub(super) fn remove_end(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let at = end.span(1, self.blocks.len()).start;
            let len = self.blocks[at].len();
            if count < len {
                return self.edit(at, |block| block.remove(end.span(count, len)));
            }
            self.discard(at..at + 1);
            count -= len;
        }
    }

    pub(super) fn remove_equal(
        &mut self,
        element: &[u8],
        from: End,
        at_most: usize,
        limit: BlockLimit,
    ) -> usize {
        let (blocks, mut visited, mut removed) = (self.blocks.len(), 0, 0);
        while visited < blocks && removed < at_most {
            let at = from.index(visited, blocks);
            // A frozen list copies each block that is edited.
            if self.frozen.is_none() || self.blocks[at].iter().any(|other| other == element) {
                removed +=
                    self.edit(at, |block| block.remove_equal(element, from, at_most - removed));
            }
            visited += 1;
        }
        if removed > 0 {
            self.mend(from.span(visited, blocks), limit);
        }
        removed
    }

    /// Gives up the contents if they are one block that is at most half full. The margin keeps a
    /// list near the limit from changing form with every command.
    #[inline]
    pub(super) fn take_if_small(&mut self, limit: BlockLimit) -> Option<Block> {
        let is_small = |block: &Block| limit.allows(2 * block.len(), 2 * block.entries().len());
        (self.blocks.len() <= 1 && self.frozen.is_none() && self.blocks.iter().all(is_small))
            .then(|| self.blocks.pop_front().unwrap_or_default())
    }

    pub(super) fn freeze(&mut self, gauge: &Gauge) {
        self.frozen.begin(Unread::new(self.blocks.len(), gauge));
    }

    pub(super) fn read_frozen(&mut self, visit: impl FnMut(&[u8])) -> bool {
        if let Some(block) = self.frozen.state().next(&self.blocks) {
            block.iter().for_each(visit);
        }
        self.frozen.take_if(|unread| unread.is_empty()).is_none()
    }

    /// Drops the empty blocks among `changed`, and joins those that fit with a neighbour.
    fn mend(&mut self, changed: Range<usize>, limit: BlockLimit) {
        let span = changed.start.saturating_sub(1)..self.blocks.len().min(changed.end + 1);
        let mut kept = span.start;
        for at in span.clone() {
            if self.blocks[at].len() == 0 {
                continue;
            }
            if kept > span.start && self.blocks[kept - 1].can_absorb(&self.blocks[at], limit) {
                let next = self.edit(at, mem::take);
                self.edit(kept - 1, |block| block.absorb(&next));
            } else {
                self.blocks.swap(kept, at);
                if let Some(unread) = &mut *self.frozen {
                    unread.swapped(kept, at);
                }
                kept += 1;
            }
        }
        self.discard(kept..span.end);
    }

    fn add(&mut self, at: usize, block: Block) {
        self.len += block.len();
        self.block_bytes += block.heap_size();
        self.blocks.insert(at, block);
        if let Some(unread) = &mut *self.frozen {
            unread.inserted(at);
        }
    }

    #[inline]
    fn edit<T>(&mut self, at: usize, change: impl FnOnce(&mut Block) -> T) -> T {
        let block = &mut self.blocks[at];
        if let Some(unread) = &mut *self.frozen {
            unread.preserve(at, || block.clone());
        }
        let (len, bytes) = (self.len - block.len(), self.block_bytes - block.heap_size());
        let result = change(block);
        (self.len, self.block_bytes) = (len + block.len(), bytes + block.heap_size());
        result
    }

    fn discard(&mut self, span: Range<usize>) {
        for (at, block) in span.clone().zip(self.blocks.drain(span.clone())) {
            self.len -= block.len();
            self.block_bytes -= block.heap_size();
            if let Some(unread) = &mut *self.frozen {
                unread.preserve(at, || block);
            }
        }
        if let Some(unread) = &mut *self.frozen {
            unread.removed(span);
        }
        if self.blocks.len() < self.blocks.capacity() / 4 {
            self.blocks.shrink_to(2 * self.blocks.len());
        }
    }

    /// A block keeps its capacity, so the sums stay right.
    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.deque(&mut self.blocks);
        defrag.each_leaf(&mut self.blocks, |defrag, block| block.defrag(defrag))
    }
}
