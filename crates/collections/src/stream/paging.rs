//! How a list seals and opens its [pages](super::page), and which of them a read will need.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::block::Block;
use super::page::{PAGE_SIZE, Page, Pins};
use super::runs::Runs;
use super::{EntryList, Id};

/// So many opened pages stay open, since changes tend to come back to them.
const MAX_OPENED: usize = 4;
/// A page that is not full must have at least one in so many of its list's blocks. Otherwise the
/// summaries of small pages would fill memory.
const MAX_SMALL_PAGES: usize = 64;
/// The most pages that a call seals.
const MAX_SEALED: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Pages {
    pub(super) sealed: Runs<Page>,
    pub(super) blocks: usize,
    pub(super) pieces: usize,
    /// The IDs of the pages that were opened last, oldest first.
    opened: VecDeque<RangeInclusive<Id>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

impl EntryList {
    /// Whether some entries may be on disk. If not, no method uses its [`Pins`].
    #[inline]
    pub fn has_pages(&self) -> bool {
        self.pages.is_some()
    }

    pub(super) fn pages_from(&self, id: Id) -> impl Iterator<Item = &Page> {
        self.pages.iter().flat_map(move |pages| pages.sealed.iter_from(id, Page::last))
    }

    /// The first page that reaches up to `id`, unless a block of the list's own does so first.
    #[inline]
    pub(super) fn page_from(&self, id: Id) -> Option<&Page> {
        let page = self.pages.as_ref()?.sealed.ceiling(id, Page::last)?;
        let block = self.blocks.ceiling(id, Block::last);
        block.is_none_or(|block| page.last() < block.last()).then_some(page)
    }

    /// The last page that begins at or below `id`.
    pub(super) fn page_up_to(&self, id: Id) -> Option<&Page> {
        let sealed = &self.pages.as_ref()?.sealed;
        let around = sealed.ceiling(id, Page::last).filter(|page| page.base <= id);
        around.or_else(|| sealed.before(id, Page::last))
    }

    /// The last page, if no block follows it.
    #[inline]
    pub(super) fn final_page(&self) -> Option<&Page> {
        let page = self.pages.as_ref()?.sealed.last()?;
        self.blocks.last().is_none_or(|block| block.last() < page.last()).then_some(page)
    }

    /// Must precede [`append`](Self::append), which may add to the last block.
    pub fn pin_for_append(&self, pins: &Pins) {
        self.final_page().map(|page| page.blocks(pins));
    }

    /// Must precede the [removal](Self::remove) of `id`. False if there is surely no such entry.
    pub fn pin(&self, id: Id, pins: &Pins) -> bool {
        match self.page_from(id).filter(|page| page.first <= id) {
            Some(page) if page.blocks(pins).is_none() => true,
            _ => self.get(id, pins).is_some(),
        }
    }

    /// Pins the pages of the first `count` entries that a read of `ids` would give.
    pub fn pin_range(&self, ids: RangeInclusive<Id>, way: Direction, count: usize, pins: &Pins) {
        let (start, end) = (*ids.start(), *ids.end());
        let reached = |(seen, _), entry: super::Entry| (seen + 1, entry.id);
        let (seen, at) = match way {
            Direction::Forward => self.range(ids, pins).take(count).fold((0, start), reached),
            Direction::Backward => self.range_back(ids, pins).take(count).fold((0, end), reached),
        };
        if !pins.lacks_pages() {
            return;
        }
        // The read has stopped at a cold page. The summaries say how many more it will meet.
        let (mut wanted, at) = (count - seen, at);
        let mut pin = |page: &Page| {
            if wanted == 0 || page.first > end || page.last() < start {
                return None;
            }
            page.blocks(pins);
            let is_ahead = !(page.base..=page.last()).contains(&at);
            wanted = wanted.saturating_sub(if is_ahead { page.counts.live } else { 0 });
            Some(())
        };
        match way {
            Direction::Forward => self.pages_from(at).try_for_each(pin),
            Direction::Backward => self.pages_back_from(at).try_for_each(&mut pin),
        };
    }

    fn pages_back_from(&self, id: Id) -> impl Iterator<Item = &Page> {
        std::iter::successors(self.page_up_to(id), |page| self.page_up_to(page.base.predecessor()?))
    }

    /// Tells the store that a reader has come to `id`, and will go on from there.
    #[inline]
    pub fn read_ahead(&self, id: Id, way: Direction) {
        if let Some(store) = self.share.store().filter(|_| self.has_pages()) {
            let count = store.pages_ahead();
            match way {
                Direction::Forward => self.pages_from(id).take(count).for_each(Page::expect),
                Direction::Backward => self.pages_back_from(id).take(count).for_each(Page::expect),
            }
        }
    }

    /// Must follow changes, once their pins are no longer needed. It may wait for the disk.
    #[inline]
    pub fn settle(&mut self) {
        if std::mem::take(&mut self.is_unsettled) {
            self.seal_after_changes();
            self.share.close();
        }
    }

    fn seal_after_changes(&mut self) {
        self.pages.take_if(|pages| pages.sealed.len() == 0);
        let Some(store) = self.share.store().filter(|store| store.has_limit()).cloned() else {
            return self.pages.iter_mut().for_each(|pages| pages.opened.clear());
        };
        while let Some(pages) = self.pages.as_mut().filter(|it| it.opened.len() > MAX_OPENED)
            && let Some(ids) = pages.opened.pop_front()
        {
            if self
                .blocks
                .ceiling(*ids.start(), Block::last)
                .is_some_and(|it| it.base() <= *ids.end())
            {
                self.seal_from(*ids.start(), true);
            }
        }
        let ends = self.pages.iter().flat_map(|pages| {
            pages.opened.iter().map(|ids| *ids.end()).chain(pages.sealed.last().map(Page::last))
        });
        if let Some(start) = ends.max().map_or(Some(Id::MIN), Id::successor) {
            self.seal_from(start, store.wants_pages());
        }
        store.catch_up();
    }

    /// Seals some of the blocks that [`settle`](Self::settle) leaves, and counts the new pages.
    pub fn seal(&mut self) -> usize {
        (0..MAX_SEALED).take_while(|_| self.seal_from(Id::MIN, true)).count()
    }

    /// Seals the first blocks that reach up to `start`, if they make a page.
    fn seal_from(&mut self, start: Id, may_be_small: bool) -> bool {
        let (Some(first), Some(last), Some(store)) =
            (self.blocks.ceiling(start, Block::last), self.blocks.last(), self.share.store())
        else {
            return false;
        };
        // The list's last block stays, since it may get more entries.
        let next_page = self.pages_from(first.last()).next().map(Page::last);
        let (end, mut size) = (next_page.unwrap_or(last.last()), 0);
        let blocks = self.blocks.iter_from(start, Block::last).take_while(|block| {
            let is_taken = size < PAGE_SIZE && block.last() < end;
            size += if is_taken { block.allocated() } else { 0 };
            is_taken
        });
        let count = blocks.count();
        let is_worthy = next_page.is_some() || count * MAX_SMALL_PAGES >= self.block_count();
        if size < PAGE_SIZE && !(may_be_small && is_worthy) {
            return false;
        }
        let store = store.clone();
        let blocks = (0..count).map(|_| {
            let last = self.blocks.ceiling(start, Block::last).expect("it was just seen").last();
            self.take_block(last)
        });
        let (page, pages) =
            (Page::seal(blocks.collect(), &store), self.pages.get_or_insert_default());
        pages.blocks += page.counts.blocks;
        pages.pieces += page.counts.pieces;
        pages.sealed.insert(page, Page::last);
        true
    }

    /// Opens the pinned page that ends with `last`.
    #[cold]
    pub(super) fn open(&mut self, last: Id) {
        let page = self.take_page(last);
        self.share.reopen(page.size());
        for block in page.with_pinned(<[Block]>::to_vec) {
            self.put_block(block);
        }
        self.pages.iter_mut().for_each(|pages| pages.opened.push_back(page.base..=last));
        // Trimming and deleting mostly go on with the next page.
        if self.first_id() == Some(page.first) {
            self.read_ahead(last, Direction::Forward);
        }
    }

    pub(super) fn take_page(&mut self, last: Id) -> Page {
        let pages = self.pages.as_mut().expect("the page was just seen");
        let page = pages.sealed.remove(last, Page::last).expect("the page was just seen");
        pages.blocks -= page.counts.blocks;
        pages.pieces -= page.counts.pieces;
        self.is_unsettled = true;
        page
    }
}
