//! A sequence of byte strings that is cheap to change at both ends.
//!
//! Elements are packed into blocks. A short list is a single block, and so a single
//! allocation; a long one is a chain of them. Work at an end takes constant time. Work in
//! the middle walks the blocks' headers from the nearer end, and then touches one block.

mod block;
mod builder;
mod chain;
mod frozen;
#[cfg(test)]
mod tests;

use std::mem;
use std::ops::Range;

use block::Block;
pub use builder::ListBuilder;
use chain::Chain;

use crate::Gauge;
use crate::defrag::{Defrag, Progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    fn opposite(self) -> End {
        match self {
            End::Front => End::Back,
            End::Back => End::Front,
        }
    }

    /// The indexes of the `count` items at this end of `len` items, or of all if they are fewer.
    #[inline]
    pub fn span(self, count: usize, len: usize) -> Range<usize> {
        match self {
            End::Front => 0..count.min(len),
            End::Back => len.saturating_sub(count)..len,
        }
    }

    /// The index of the item that is `distance` from this end of `len` items.
    #[inline]
    pub fn index(self, distance: usize, len: usize) -> usize {
        match self {
            End::Front => distance,
            End::Back => len - 1 - distance,
        }
    }
}

/// How much a block may hold. An element that alone exceeds it gets a block to itself.
#[derive(Clone, Copy, Debug)]
pub struct BlockLimit {
    pub elements: usize,
    pub bytes: usize,
}

impl BlockLimit {
    /// A bound that no limit lifts, so that a block's own counters cannot overflow.
    const MAX_BYTES: usize = 1 << 30;

    #[inline]
    fn allows(self, elements: usize, bytes: usize) -> bool {
        elements <= self.elements && bytes <= self.bytes.min(Self::MAX_BYTES)
    }
}

#[derive(Clone)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    Packed(Block),
    Chained(Box<Chain>),
}

impl Default for List {
    fn default() -> Self {
        List(Form::Packed(Block::default()))
    }
}

impl List {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(block) => block.len(),
            Form::Chained(chain) => chain.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    /// The number of blocks, which is also what it takes to free the list.
    pub fn block_count(&self) -> usize {
        match &self.0 {
            Form::Packed(_) => 1,
            Form::Chained(chain) => chain.blocks().len(),
        }
    }

    pub fn heap_size(&self) -> usize {
        match &self.0 {
            Form::Packed(block) => block.heap_size(),
            Form::Chained(chain) => chain.heap_size(),
        }
    }

    /// Starts loading what a push or a pop touches first.
    pub fn prefetch(&self) {
        match &self.0 {
            Form::Packed(block) => {
                [End::Front, End::Back].into_iter().for_each(|end| block.prefetch(end))
            }
            Form::Chained(chain) => crate::prefetch(&raw const **chain),
        }
    }

    /// The elements at `indexes`, which must be in the list, starting with the one nearest `from`.
    #[inline]
    pub fn range(&self, indexes: Range<usize>, from: End) -> Iter<'_> {
        let mut iter = Iter { list: self, at: 0, entries: &[], from, remaining: indexes.len() };
        if !indexes.is_empty() {
            assert!(indexes.end <= self.len());
            let first = indexes.start + from.index(0, indexes.len());
            let (at, within) = match &self.0 {
                Form::Packed(_) => (0, first),
                Form::Chained(chain) => chain.locate(first),
            };
            let block = self.block(at);
            iter.at = at;
            iter.entries = match from {
                End::Front => &block.entries()[block.offset(within)..],
                End::Back => &block.entries()[..block.offset(within + 1)],
            };
        }
        iter
    }

    #[inline]
    pub fn iter(&self, from: End) -> Iter<'_> {
        self.range(0..self.len(), from)
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8], limit: BlockLimit) {
        self.insert(end.index(0, self.len() + 1), element, limit);
    }

    /// Inserts `element` so that it is at `index`, which must be at most the length.
    pub fn insert(&mut self, index: usize, element: &[u8], limit: BlockLimit) {
        assert!(index <= self.len());
        match &mut self.0 {
            Form::Packed(block) if block.has_room(element, limit) => block.insert(index, element),
            Form::Packed(_) => self.make_chained().insert(index, element, limit),
            Form::Chained(chain) => chain.insert(index, element, limit),
        }
    }

    /// Overwrites the element at `index`, which must be in the list.
    pub fn replace(&mut self, index: usize, element: &[u8], limit: BlockLimit) {
        assert!(index < self.len());
        let is_replaced = match &mut self.0 {
            Form::Packed(block) => block.replace(index, element, limit),
            Form::Chained(chain) => chain.replace(index, element, limit),
        };
        if !is_replaced {
            match &mut self.0 {
                Form::Packed(block) => block.remove(index..index + 1),
                Form::Chained(chain) => chain.remove(index, limit),
            }
            self.insert(index, element, limit);
        }
        self.pack_if_small(limit);
    }

    /// Removes `count` elements from one end, or all if they are fewer.
    #[inline]
    pub fn remove_end(&mut self, end: End, count: usize, limit: BlockLimit) {
        match &mut self.0 {
            Form::Packed(block) => block.remove(end.span(count, block.len())),
            Form::Chained(chain) => chain.remove_end(end, count.min(chain.len())),
        }
        self.pack_if_small(limit);
    }

    /// Removes up to `at_most` elements equal to `element`, those nearest `from` first, and returns
    /// their number. The search reads no further than it must.
    pub fn remove_equal(
        &mut self,
        element: &[u8],
        from: End,
        at_most: usize,
        limit: BlockLimit,
    ) -> usize {
        let removed = match &mut self.0 {
            Form::Packed(block) => block.remove_equal(element, from, at_most),
            Form::Chained(chain) => chain.remove_equal(element, from, at_most, limit),
        };
        if removed > 0 {
            self.pack_if_small(limit);
        }
        removed
    }

    /// Fixes the elements as they are now, for [`read_frozen`](Self::read_frozen). A frozen list is
    /// never packed.
    pub fn freeze(&mut self, gauge: &Gauge) {
        self.make_chained().freeze(gauge);
    }

    /// Visits the next few of the elements that were frozen. False once they have all been visited,
    /// which thaws the list.
    pub fn read_frozen(&mut self, visit: impl FnMut(&[u8])) -> bool {
        self.make_chained().read_frozen(visit)
    }

    fn make_chained(&mut self) -> &mut Chain {
        if let Form::Packed(block) = &mut self.0 {
            self.0 = Form::Chained(Box::new(Chain::from_iter([mem::take(block)])));
        }
        match &mut self.0 {
            Form::Chained(chain) => chain,
            Form::Packed(_) => unreachable!("the block has just been chained"),
        }
    }

    #[inline]
    fn pack_if_small(&mut self, limit: BlockLimit) {
        if let Form::Chained(chain) = &mut self.0
            && let Some(block) = chain.take_if_small(limit)
        {
            self.0 = Form::Packed(block);
        }
    }

    #[inline]
    fn block(&self, at: usize) -> &Block {
        match &self.0 {
            Form::Packed(block) => block,
            Form::Chained(chain) => &chain.blocks()[at],
        }
    }

    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match &mut self.0 {
            Form::Packed(block) => block.defrag(defrag),
            Form::Chained(chain) => {
                defrag.boxed(chain);
                chain.defrag(defrag)?;
            }
        }
        Ok(())
    }
}

pub struct Iter<'a> {
    list: &'a List,
    /// The block being read, and what is left of it.
    at: usize,
    entries: &'a [u8],
    from: End,
    remaining: usize,
}

impl Iter<'_> {
    /// Goes past the next element that equals `element`, and tells how many came before that one.
    pub fn find_equal(&mut self, element: &[u8]) -> Option<usize> {
        let before = self.remaining;
        while self.remaining > 0 {
            self.enter_block();
            match block::take_through(&mut self.entries, element, self.from, self.remaining) {
                Ok(passed) => {
                    self.remaining -= passed + 1;
                    return Some(before - self.remaining - 1);
                }
                Err(passed) => self.remaining -= passed,
            }
        }
        None
    }

    /// Appends some of the next elements to `out`, each after one byte with its length, while they are
    /// short and `fit`. This is quicker than taking them one by one, and only for going from the front.
    #[inline]
    pub fn append_counted(&mut self, out: &mut Vec<u8>, fits: impl Fn(&[u8]) -> bool) {
        assert_eq!(self.from, End::Front);
        let (mut bytes, mut entries, mut left) = (mem::take(out), self.entries, self.remaining);
        while left > 0
            && let Some((window, len)) = block::short_entry(entries)
            && fits(&window[1..=len])
        {
            let end = bytes.len() + 1 + len;
            bytes.extend_from_slice(window);
            bytes.truncate(end);
            (entries, left) = (&entries[len + 2..], left - 1);
        }
        (*out, self.entries, self.remaining) = (bytes, entries, left);
    }

    /// Moves on to the next block if this one is used up.
    #[inline]
    fn enter_block(&mut self) {
        if self.entries.is_empty() {
            self.at = match self.from {
                End::Front => self.at + 1,
                End::Back => self.at - 1,
            };
            self.entries = self.list.block(self.at).entries();
        }
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.remaining = self.remaining.checked_sub(1)?;
        self.enter_block();
        Some(block::take(&mut self.entries, self.from))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Iter<'_> {}
