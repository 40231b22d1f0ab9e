//! The entries of a stream: packed blocks, indexed by the last ID in each.
//!
//! Under a limit on memory, stretches of blocks are in [pages](super::page) instead. A read then
//! borrows from its [`Pins`], and a change must first pin the pages that it will open.

use std::iter;
use std::ops::RangeInclusive;
use std::sync::Arc;

use slotwise_spill::Share;

use super::block::{Block, Entry};
use super::frozen_entries::Unread;
use super::page::{Blocks, Page, Pins, Store};
use super::paging::Pages;
use super::runs::Runs;
use super::{Id, When};
use crate::defrag::{Defrag, Progress};
use crate::{Frozen, Gauge};

/// The most bytes that are reserved for a new block because the previous block was that large.
const MAX_RESERVATION: usize = 16 * 1024;

/// When a block is full. Zero means no limit.
#[derive(Clone, Copy, Debug)]
pub struct BlockLimits {
    pub entries: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct EntryList {
    /// The blocks that are in no page, and their memory.
    pub(super) blocks: Runs<Block>,
    pub(super) share: Share<Blocks>,
    pub(super) pages: Option<Box<Pages>>,
    /// Blocks may be due to be sealed.
    pub(super) is_unsettled: bool,
    pub(super) len: usize,
    first_id: Option<Id>,
    pub(super) frozen: Frozen<Unread>,
}

/// The copy shares the pages.
impl Clone for EntryList {
    fn clone(&self) -> Self {
        let (blocks, mut share) = (self.blocks.clone(), Share::new(self.share.store()));
        share.resize(0, blocks.iter_from(Id::MIN, Block::last).map(Block::allocated).sum());
        Self { blocks, share, pages: self.pages.clone(), frozen: Frozen::default(), ..*self }
    }
}

impl EntryList {
    /// A list that keeps to the limits of `store`.
    pub fn new(store: &Arc<Store>) -> Self {
        Self { share: Share::new(Some(store)), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Starts loading the list's own fields, and the header of its last block.
    pub fn prefetch(&self) {
        crate::prefetch::prefetch_all(std::slice::from_ref(self));
        if let Some(block) = self.blocks.last() {
            crate::prefetch::prefetch_all(std::slice::from_ref(block));
        }
    }

    pub fn first_id(&self) -> Option<Id> {
        self.first_id
    }

    /// The bytes that the list points to in memory, judged by `samples` of its blocks and pages.
    pub fn heap_size(&self, samples: usize) -> usize {
        let blocks = self.blocks.iter_from(Id::MIN, Block::last);
        let sizes = blocks.map(|block| size_of::<Block>() + crate::block_size(block.allocated()));
        let page_count = self.pages.as_ref().map_or(0, |pages| pages.sealed.len());
        crate::extrapolate(sizes, self.blocks.len(), samples)
            + crate::extrapolate(self.pages_from(Id::MIN).map(Page::memory), page_count, samples)
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len() + self.pages.as_ref().map_or(0, |pages| pages.blocks)
    }

    /// How many pieces there are if each block is cut into pieces of [`PIECE_LEN`](super::PIECE_LEN) entries.
    pub fn piece_count(&self) -> usize {
        let own: usize = self.blocks.iter_from(Id::MIN, Block::last).map(Block::pieces).sum();
        own + self.pages.as_ref().map_or(0, |pages| pages.pieces)
    }

    /// The nodes that it takes to list the blocks.
    pub fn index_node_count(&self) -> usize {
        self.block_count().div_ceil(super::runs::RUN).max(1)
    }

    #[cfg(test)]
    pub(super) fn allocated(&self) -> usize {
        self.blocks.iter_from(Id::MIN, Block::last).map(Block::allocated).sum()
    }

    /// Adds an entry whose ID is above all present. `strings` are names and values in turn.
    pub fn append(&mut self, id: Id, strings: &[&[u8]], limits: BlockLimits) {
        debug_assert!(strings.len().is_multiple_of(2));
        if let Some(page) = self.final_page() {
            self.open(page.last());
        }
        if self.blocks.last().is_some_and(|block| id <= block.last()) {
            self.drop_deleted_tail(id);
        }
        if let Some(unread) = &mut *self.frozen {
            unread.appending(self.blocks.last());
        }
        self.len += 1;
        self.first_id.get_or_insert(id);
        let mut reservation = 0;
        if let Some(block) = self.blocks.last_mut() {
            let before = block.allocated();
            if block.has_room(strings, limits) {
                block.push(id, strings);
                return self.share.resize(before, block.allocated());
            }
            block.shrink_to_fit();
            self.share.resize(before, block.allocated());
            reservation = (block.end() + block.end() / 8).min(MAX_RESERVATION);
            self.is_unsettled = true;
        }
        self.put_block(Block::new(id, strings, reservation));
    }

    /// Makes way for `id` among the last block's deleted entries, which a caller may reuse the IDs of.
    #[cold]
    fn drop_deleted_tail(&mut self, id: Id) {
        let mut block = self.take_block(self.blocks.last().expect("there is a block").last());
        block.truncate(id);
        self.put_block(block);
    }

    #[inline]
    pub fn get<'a>(&'a self, id: Id, pins: &'a Pins) -> Option<Entry<'a>> {
        let block = self.ceiling(id..=id, pins)?;
        Some(block.cell(block.find(id)?).entry)
    }

    /// The entries with these IDs, in ascending order.
    #[inline]
    pub fn range<'a>(
        &'a self,
        ids: RangeInclusive<Id>,
        pins: &'a Pins,
    ) -> impl Iterator<Item = Entry<'a>> + Clone {
        let (start, end) = ids.into_inner();
        let mut block = self.ceiling(start..=end, pins);
        let mut at = block.map_or(0, |block| block.seek(start));
        iter::from_fn(move || {
            loop {
                let current = block?;
                if at == current.end() {
                    block = self.ceiling(current.last().successor()?..=end, pins);
                    at = block?.start();
                    continue;
                }
                let cell = current.cell(at);
                at = cell.end;
                if cell.is_live {
                    return (cell.entry.id <= end).then_some(cell.entry);
                }
            }
        })
    }

    /// The entries with these IDs, in descending order.
    pub fn range_back<'a>(
        &'a self,
        ids: RangeInclusive<Id>,
        pins: &'a Pins,
    ) -> impl Iterator<Item = Entry<'a>> + Clone {
        let (start, end) = ids.into_inner();
        let mut block = self.floor(start..=end, pins);
        let mut at =
            block.map_or(0, |block| end.successor().map_or(block.end(), |id| block.seek(id)));
        iter::from_fn(move || {
            loop {
                let current = block?;
                if at == current.start() {
                    block = self.floor(start..=current.base().predecessor()?, pins);
                    at = block?.end();
                    continue;
                }
                at = current.previous(at);
                let cell = current.cell(at);
                if cell.is_live {
                    return (cell.entry.id >= start).then_some(cell.entry);
                }
            }
        })
    }

    pub fn last<'a>(&'a self, pins: &'a Pins) -> Option<Entry<'a>> {
        self.range_back(Id::MIN..=Id::MAX, pins).next()
    }

    /// The first block that reaches up to the start of `ids`. No page beyond their end is read.
    #[inline]
    fn ceiling<'a>(&'a self, ids: RangeInclusive<Id>, pins: &'a Pins) -> Option<&'a Block> {
        let (start, end) = ids.into_inner();
        match self.page_from(start) {
            Some(page) => (start.max(page.first) <= end).then(|| page.ceiling(start, pins))?,
            None => self.blocks.ceiling(start, Block::last),
        }
    }

    /// The last block that begins by the end of `ids`. No page before their start is read.
    fn floor<'a>(&'a self, ids: RangeInclusive<Id>, pins: &'a Pins) -> Option<&'a Block> {
        let (start, end) = ids.into_inner();
        let around = self.blocks.ceiling(end, Block::last).filter(|block| block.base() <= end);
        let block = around.or_else(|| self.blocks.before(end, Block::last));
        match self.page_up_to(end).filter(|page| block.is_none_or(|it| it.last() < page.last())) {
            Some(page) => (end.min(page.last()) >= start).then(|| page.floor(end, pins))?,
            None => block,
        }
    }

    /// Deletes an entry, and tells whether it was there.
    pub fn remove(&mut self, id: Id) -> bool {
        if let Some(page) = self.page_from(id) {
            let is_in = |blocks: &[Block]| blocks.iter().any(|block| block.find(id).is_some());
            if id < page.first || !page.with_pinned(is_in) {
                return false;
            }
            self.open(page.last());
        }
        let Some(block) = self.blocks.ceiling_mut(id, Block::last) else {
            return false;
        };
        let Some(at) = block.find(id) else {
            return false;
        };
        if let Some(unread) = &mut *self.frozen {
            unread.preserve(block);
        }
        block.delete(at);
        self.len -= 1;
        if block.live() == 0 {
            let last = block.last();
            self.take_block(last);
        }
        if self.first_id == Some(id) {
            self.find_first_id();
        }
        true
    }

    /// Fixes the entries as they are now, to be read [`When::Frozen`].
    pub fn freeze(&mut self, gauge: &Gauge) {
        let pages = self.pages.as_ref().map(|pages| pages.sealed.clone()).unwrap_or_default();
        self.frozen.begin(Unread::new(self.blocks.last(), pages, gauge));
    }

    /// Gives up the frozen entries before `start`, which [`read_block`](Self::read_block) has
    /// returned, or else all of them.
    pub fn thaw_before(&mut self, start: Option<Id>) {
        match start {
            Some(start) => self.frozen.state().forget_before(start),
            None => *self.frozen = None,
        }
    }

    /// Pins about so many `bytes` of the frozen pages that the reader comes to next. Returns how many
    /// blocks it can then read without waiting.
    pub fn pin_frozen(&self, bytes: usize, pins: &Pins) -> usize {
        self.frozen.as_ref().map_or(usize::MAX, |unread| unread.pin(bytes, pins))
    }

    /// Shows `visit` the entries of the first block from `start` on, and returns the next `start`.
    pub fn read_block(
        &self,
        start: Id,
        when: When,
        pins: &Pins,
        visit: impl FnOnce(&[Entry]),
    ) -> Option<Id> {
        let block = self.ceiling_when(start, when, pins)?;
        visit(&Vec::from_iter(block.entries()));
        block.last().successor()
    }

    pub fn contains(&self, id: Id, when: When, pins: &Pins) -> bool {
        self.ceiling_when(id, when, pins).is_some_and(|block| block.find(id).is_some())
    }

    fn ceiling_when<'a>(&'a self, id: Id, when: When, pins: &'a Pins) -> Option<&'a Block> {
        match when.state_of(&self.frozen) {
            Some(unread) => unread.ceiling(id, self.blocks.ceiling(id, Block::last), pins),
            None => self.ceiling(id..=Id::MAX, pins),
        }
    }

    pub(super) fn put_block(&mut self, block: Block) {
        self.share.resize(0, block.allocated());
        self.blocks.insert(block, Block::last);
    }

    pub(super) fn take_block(&mut self, last: Id) -> Block {
        let block = self.blocks.remove(last, Block::last).expect("the block was just seen");
        self.share.resize(block.allocated(), 0);
        if let Some(unread) = &mut *self.frozen {
            unread.preserve(&block);
        }
        block
    }

    pub(super) fn find_first_id(&mut self) {
        let in_page = self.page_from(Id::MIN).map(|page| page.first);
        self.first_id = in_page.or_else(|| self.blocks.first().map(Block::first));
    }

    /// Pages are left alone, since other threads read them. They do not stay in memory for long.
    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.blocks.defrag(defrag, |defrag, run| {
            defrag.each_leaf(run, |defrag, block| block.defrag(defrag))
        })
    }
}
