//! What a [frozen](crate::frozen) list of entries has yet to show its reader.
//!
//! A block is known by its base ID. A block that is about to change or go is kept as it was. Entries
//! are added only to the last block or after it, so the live blocks before the last are all old.
//!
//! Pages never change, so the reader simply shares those that the list had. Their blocks need no
//! keeping when the list opens them, and to seal a block is to remove it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Id;
use super::block::Block;
use super::page::{Page, Pins};
use super::runs::Runs;
use crate::{Gauge, Tally};

pub(super) struct Unread {
    /// The base IDs of the live blocks that the reader may need.
    bases: Range<Id>,
    kept: BTreeMap<Id, Block>,
    pages: Runs<Page>,
    tally: Tally,
}

impl Unread {
    pub(super) fn new(last: Option<&Block>, pages: Runs<Page>, gauge: &Gauge) -> Self {
        let bases = Id::MIN..last.map_or(Id::MIN, Block::base);
        let mut unread = Self { bases, kept: BTreeMap::new(), pages, tally: Tally::new(gauge) };
        last.into_iter().for_each(|last| unread.keep(last));
        unread
    }

    /// Must precede any change to `block`, or its removal.
    #[inline(never)]
    pub(super) fn preserve(&mut self, block: &Block) {
        if self.bases.contains(&block.base())
            && !self.kept.contains_key(&block.base())
            && self.pages.ceiling(block.base(), Page::last).is_none_or(|it| it.base > block.base())
        {
            self.keep(block);
        }
    }

    /// Must precede an append to a list that ends with `last`, which deletions may have exposed.
    #[inline(never)]
    pub(super) fn appending(&mut self, last: Option<&Block>) {
        last.into_iter().for_each(|last| self.preserve(last));
        self.bases.end = self.bases.end.min(last.map_or(Id::MIN, Block::base));
    }

    /// Forgets the blocks before `start`, which is not inside a block.
    pub(super) fn forget_before(&mut self, start: Id) {
        self.bases.start = start;
        for (_, block) in self.kept.extract_if(..start, |_, _| true) {
            self.tally.subtract(block.allocated());
        }
        while let Some(last) = self.pages.first().map(Page::last).filter(|&last| last < start) {
            self.pages.remove(last, Page::last);
        }
    }

    /// Pins the page that the reader is in, and further pages of about so many `bytes`. Returns how
    /// many blocks can then surely be read.
    pub(super) fn pin(&self, mut bytes: usize, pins: &Pins) -> usize {
        let mut blocks = 0;
        for page in self.pages.iter_from(Id::MIN, Page::last) {
            if bytes == 0 {
                return blocks;
            }
            page.blocks(pins);
            let is_begun = page.base < self.bases.start;
            blocks += if is_begun { 1 } else { page.counts.blocks };
            bytes = bytes.saturating_sub(if is_begun { 0 } else { page.size() });
        }
        usize::MAX
    }

    /// The first block that reached up to `id`, given the first live block that does.
    pub(super) fn ceiling<'a>(
        &'a self,
        id: Id,
        live: Option<&'a Block>,
        pins: &'a Pins,
    ) -> Option<&'a Block> {
        let around = self.kept.range(..=id).next_back().filter(|(_, block)| block.last() >= id);
        let kept = around.or_else(|| self.kept.range(id..).next()).map(|(_, block)| block);
        let live = live.filter(|block| self.bases.contains(&block.base()));
        // Of two with the same base, the first is chosen.
        let block = kept.into_iter().chain(live).min_by_key(|block| block.base());
        match self.pages.ceiling(id, Page::last) {
            Some(page) if block.is_none_or(|it| page.base <= it.base()) => page.ceiling(id, pins),
            _ => block,
        }
    }

    fn keep(&mut self, block: &Block) {
        let copy = block.clone();
        self.tally.add(copy.allocated());
        self.kept.insert(copy.base(), copy);
    }
}
