//! The entries of a stream: packed blocks, indexed by the last ID in each.

use std::iter;

use super::block::{Block, Entry};
use super::frozen_entries::Unread;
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

/// Where trimming stops.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

/// How far to trim.
#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// No block is begun whose entries could take the number removed past this limit.
    pub limit: usize,
}

#[derive(Clone, Default)]
pub struct EntryList {
    blocks: Runs<Block>,
    len: usize,
    first_id: Option<Id>,
    frozen: Frozen<Unread>,
}

impl EntryList {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn first_id(&self) -> Option<Id> {
        self.first_id
    }

    /// The bytes that the list points to, judged by `samples` of its blocks.
    pub fn heap_size(&self, samples: usize) -> usize {
        let blocks = self.blocks.iter_from(Id::MIN, Block::last);
        let sizes = blocks.map(|block| size_of::<Block>() + crate::block_size(block.allocated()));
        crate::extrapolate(sizes, self.blocks.len(), samples)
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// How many entries each block has, in order. No block has zero.
    pub fn block_lens(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter_from(Id::MIN, Block::last).map(Block::live)
    }

    /// The nodes that list the blocks.
    pub fn index_node_count(&self) -> usize {
        self.blocks.run_count()
    }

    #[cfg(test)]
    pub(super) fn allocated(&self) -> usize {
        self.blocks.iter_from(Id::MIN, Block::last).map(Block::allocated).sum()
    }

    /// Adds an entry whose ID is above all present. `strings` are names and values in turn.
    pub fn append(&mut self, id: Id, strings: &[&[u8]], limits: BlockLimits) {
        debug_assert!(strings.len().is_multiple_of(2));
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
            if block.has_room(strings, limits) {
                block.push(id, strings);
                return;
            }
            block.shrink_to_fit();
            reservation = (block.end() + block.end() / 8).min(MAX_RESERVATION);
        }
        self.blocks.insert(Block::new(id, strings, reservation), Block::last);
    }

    /// Makes way for `id` among deleted entries, which a caller may reuse the IDs of.
    #[cold]
    fn drop_deleted_tail(&mut self, id: Id) {
        while let Some(last) = self.blocks.last().map(Block::last).filter(|&last| id <= last) {
            let mut block = self.take_block(last);
            if block.live() > 0 {
                block.truncate(id);
                self.blocks.insert(block, Block::last);
            }
        }
    }

    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        let block = self.blocks.ceiling(id, Block::last)?;
        Some(block.cell(block.find(id)?).entry)
    }

    /// The entries at or above `start`, in ascending order.
    #[inline]
    pub fn iter_from(&self, start: Id) -> impl Iterator<Item = Entry<'_>> + Clone {
        let mut block = self.blocks.ceiling(start, Block::last);
        let mut at = block.map_or(0, |block| block.seek(start));
        iter::from_fn(move || {
            loop {
                let current = block?;
                if at == current.end() {
                    block = self.blocks.ceiling(current.last().successor()?, Block::last);
                    at = block?.start();
                    continue;
                }
                let cell = current.cell(at);
                at = cell.end;
                if cell.is_live {
                    return Some(cell.entry);
                }
            }
        })
    }

    /// The entries at or below `end`, in descending order.
    pub fn iter_back_from(&self, end: Id) -> impl Iterator<Item = Entry<'_>> + Clone {
        let mut block = self.blocks.ceiling(end, Block::last).or(self.blocks.last());
        let mut at =
            block.map_or(0, |block| end.successor().map_or(block.end(), |id| block.seek(id)));
        iter::from_fn(move || {
            loop {
                let current = block?;
                if at == current.start() {
                    block = self.blocks.before(current.base(), Block::last);
                    at = block?.end();
                    continue;
                }
                at = current.previous(at);
                let cell = current.cell(at);
                if cell.is_live {
                    return Some(cell.entry);
                }
            }
        })
    }

    /// Deletes an entry, and tells whether it was there.
    pub fn remove(&mut self, id: Id) -> bool {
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

    /// Removes whole blocks from the front, as far as `trim` allows. Returns the entries removed.
    #[inline]
    pub fn trim_blocks(&mut self, trim: Trim) -> usize {
        let mut removed = 0;
        while !trim.threshold.admits_len(self.len)
            && let Some(block) = self.blocks.first()
            && removed + block.live() <= trim.limit
            && trim.threshold.excludes(block, self.len)
        {
            let block = self.take_block(block.last());
            self.len -= block.live();
            removed += block.live();
        }
        if removed > 0 {
            self.find_first_id();
        }
        removed
    }

    /// Removes from the front, one by one, the entries that `may_remove` agrees to, and returns
    /// their number. It ends with the first block that reaches across the threshold.
    pub fn trim_entries(&mut self, trim: Trim, mut may_remove: impl FnMut(Id) -> bool) -> usize {
        let (mut removed, mut next) = (0, Some(Id::MIN));
        while !trim.threshold.admits_len(self.len)
            && let Some(block) = next.and_then(|id| self.blocks.ceiling_mut(id, Block::last))
            && removed + block.live() <= trim.limit
        {
            let is_excluded = trim.threshold.excludes(block, self.len);
            let mut at = block.start();
            while at < block.end() {
                let cell = block.cell(at);
                let (id, is_live, end) = (cell.entry.id, cell.is_live, cell.end);
                if trim.threshold.admits_len(self.len) || trim.threshold.admits_id(id) {
                    break;
                }
                if is_live && may_remove(id) {
                    if let Some(unread) = &mut *self.frozen {
                        unread.preserve(block);
                    }
                    block.delete(at);
                    self.len -= 1;
                    removed += 1;
                }
                at = end;
            }
            if !is_excluded {
                break;
            }
            let last = block.last();
            if block.live() == 0 {
                self.take_block(last);
            }
            next = last.successor();
        }
        if removed > 0 {
            self.find_first_id();
        }
        removed
    }

    /// Fixes the entries as they are now, to be read [`When::Frozen`].
    pub fn freeze(&mut self, gauge: &Gauge) {
        self.frozen.begin(Unread::new(self.blocks.last(), gauge));
    }

    /// Gives up the frozen entries before `start`, which [`read_block`](Self::read_block) has
    /// returned, or else all of them.
    pub fn thaw_before(&mut self, start: Option<Id>) {
        match start {
            Some(start) => self.frozen.state().forget_before(start),
            None => *self.frozen = None,
        }
    }

    /// Shows `visit` the entries of the first block from `start` on, and returns the next `start`.
    pub fn read_block(&self, start: Id, when: When, visit: impl FnOnce(&[Entry])) -> Option<Id> {
        let block = self.ceiling(start, when)?;
        let first = Some(block.cell(block.start()));
        let cells =
            iter::successors(first, |cell| (cell.end < block.end()).then(|| block.cell(cell.end)));
        visit(&Vec::from_iter(cells.filter(|cell| cell.is_live).map(|cell| cell.entry)));
        block.last().successor()
    }

    pub fn contains(&self, id: Id, when: When) -> bool {
        self.ceiling(id, when).is_some_and(|block| block.find(id).is_some())
    }

    fn ceiling(&self, id: Id, when: When) -> Option<&Block> {
        let live = self.blocks.ceiling(id, Block::last);
        when.state_of(&self.frozen).map_or(live, |unread| unread.ceiling(id, live))
    }

    fn take_block(&mut self, last: Id) -> Block {
        let block = self.blocks.remove(last, Block::last).expect("the block was just seen");
        if let Some(unread) = &mut *self.frozen {
            unread.preserve(&block);
        }
        block
    }

    fn find_first_id(&mut self) {
        let first = self.iter_from(Id::MIN).next().map(|entry| entry.id);
        self.first_id = first;
    }

    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.blocks.defrag(defrag, |defrag, run| {
            defrag.each_leaf(run, |defrag, block| block.defrag(defrag))
        })
    }
}

impl Threshold {
    fn admits_len(self, len: usize) -> bool {
        matches!(self, Threshold::MaxLen(max) if len <= max)
    }

    fn admits_id(self, id: Id) -> bool {
        matches!(self, Threshold::MinId(min) if id >= min)
    }

    /// Whether all of `block` may go from a list of `len` entries.
    fn excludes(self, block: &Block, len: usize) -> bool {
        match self {
            Threshold::MaxLen(max) => len - block.live() >= max,
            Threshold::MinId(min) => block.last() < min,
        }
    }
}
