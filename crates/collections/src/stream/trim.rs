//! Removing a list's oldest entries. A page that goes whole is not read.

use std::ops::RangeInclusive;

use super::block::Block;
use super::page::{Page, Pins};
use super::{EntryList, Id};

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

/// What refers to entries, and so has a say in their removal.
pub trait Referrers {
    /// Whether an entry must stay.
    fn keeps(&self, id: Id) -> bool;

    fn interest_in(&self, ids: RangeInclusive<Id>) -> Interest;
}

pub enum Interest {
    /// All these entries may go, and nobody need hear of it.
    None,
    Some,
    /// All these entries must stay, and all later ones.
    Lasting,
}

/// Nothing refers to any entry.
impl Referrers for () {
    fn keeps(&self, _: Id) -> bool {
        false
    }

    fn interest_in(&self, _: RangeInclusive<Id>) -> Interest {
        Interest::None
    }
}

/// What trimming does with a page that it comes to.
enum Verdict {
    Stop,
    Drop,
    Open,
}

/// What [`EntryList::trim_entries`] has removed.
#[derive(Default)]
pub struct Removed {
    pub count: usize,
    /// No greater ID was removed.
    pub up_to: Id,
}

impl EntryList {
    /// Must precede trimming, and the `appended` entries that come first.
    pub fn pin_for_trim(&self, trim: Trim, appended: usize, by: &impl Referrers, pins: &Pins) {
        let goes = |id: &Id| !trim.threshold.admits_id(*id) && !by.keeps(*id);
        let going = |block: &Block| block.entries().map(|entry| entry.id).filter(goes).count();
        let (len, mut removed, mut next) = (self.len + appended, 0, Some(Id::MIN));
        while let Some(start) = next.filter(|&start| self.pages_from(start).next().is_some())
            && !trim.threshold.admits_len(len - removed)
        {
            let (count, last) =
                match (self.page_from(start), self.blocks.ceiling(start, Block::last)) {
                    (Some(page), _) => match trim.judge(page, len - removed, removed, by) {
                        Verdict::Stop => return,
                        Verdict::Drop => (page.counts.live, page.last()),
                        Verdict::Open => {
                            let count =
                                page.blocks(pins).map(|blocks| blocks.iter().map(going).sum());
                            (count.unwrap_or(page.counts.live), page.last())
                        }
                    },
                    (None, Some(block))
                        if trim.threshold.excludes(block.live(), block.last(), len - removed) =>
                    {
                        (going(block), block.last())
                    }
                    (None, _) => return,
                };
            (removed, next) = (removed + count, last.successor());
        }
    }

    /// Removes whole blocks from the front, as far as `trim` allows. Returns the entries removed.
    #[inline]
    pub fn trim_blocks(&mut self, trim: Trim) -> usize {
        let mut removed = 0;
        while !trim.threshold.admits_len(self.len) {
            let count = if let Some(page) = self.page_from(Id::MIN) {
                let Some(count) =
                    self.trim_page(page.last(), trim.judge(page, self.len, removed, &()))
                else {
                    break;
                };
                count
            } else if let Some(block) = self.blocks.first()
                && removed + block.live() <= trim.limit
                && trim.threshold.excludes(block.live(), block.last(), self.len)
            {
                self.take_block(block.last()).live()
            } else {
                break;
            };
            self.len -= count;
            removed += count;
        }
        if removed > 0 {
            self.find_first_id();
        }
        removed
    }

    /// Removes from the front, one by one, the entries that `by` does not keep, and tells `release`
    /// of those in which it has an interest. It ends with the first block that reaches across the threshold.
    pub fn trim_entries<R: Referrers>(
        &mut self,
        trim: Trim,
        by: &mut R,
        release: impl Fn(&mut R, Id),
    ) -> Removed {
        let (mut removed, mut next) = (Removed::default(), Some(Id::MIN));
        while let Some(start) = next.filter(|_| !trim.threshold.admits_len(self.len)) {
            if let Some(page) = self.page_from(start) {
                let (last, verdict) = (page.last(), trim.judge(page, self.len, removed.count, by));
                // Opening a page has it written again, so one that stays as it is gets passed over.
                let stays = |block: &Block| {
                    removed.count + block.live() <= trim.limit
                        && trim.threshold.excludes(block.live(), block.last(), self.len)
                        && block.entries().all(|entry| by.keeps(entry.id))
                };
                if matches!(verdict, Verdict::Open) && page.with_pinned(|it| it.iter().all(stays)) {
                    next = last.successor();
                    continue;
                }
                let Some(count) = self.trim_page(last, verdict) else { break };
                self.len -= count;
                if count > 0 {
                    removed = Removed { count: removed.count + count, up_to: last };
                }
                continue;
            }
            let block = self.blocks.ceiling_mut(start, Block::last);
            let Some(block) = block.filter(|block| removed.count + block.live() <= trim.limit)
            else {
                break;
            };
            let is_excluded = trim.threshold.excludes(block.live(), block.last(), self.len);
            let mut at = block.start();
            while at < block.end() {
                let cell = block.cell(at);
                let (id, is_live, end) = (cell.entry.id, cell.is_live, cell.end);
                if trim.threshold.admits_len(self.len) || trim.threshold.admits_id(id) {
                    break;
                }
                if is_live && !by.keeps(id) {
                    release(by, id);
                    if let Some(unread) = &mut *self.frozen {
                        unread.preserve(block);
                    }
                    block.delete(at);
                    self.len -= 1;
                    removed = Removed { count: removed.count + 1, up_to: id };
                }
                at = end;
            }
            let last = block.last();
            if block.live() == 0 {
                self.take_block(last);
            }
            next = last.successor().filter(|_| is_excluded);
        }
        if removed.count > 0 {
            self.find_first_id();
        }
        removed
    }

    /// Returns the entries that have gone, unless trimming stops here.
    #[cold]
    fn trim_page(&mut self, last: Id, verdict: Verdict) -> Option<usize> {
        match verdict {
            Verdict::Stop => None,
            Verdict::Drop => Some(self.take_page(last).counts.live),
            Verdict::Open => {
                self.open(last);
                Some(0)
            }
        }
    }
}

impl Trim {
    /// `len` entries are left, and `removed` have gone.
    fn judge(self, page: &Page, len: usize, removed: usize, by: &impl Referrers) -> Verdict {
        if self.threshold.admits_id(page.first) || removed >= self.limit {
            return Verdict::Stop;
        }
        let live = page.counts.live;
        let is_excluded = self.threshold.excludes(live, page.last(), len);
        match by.interest_in(page.first..=page.last()) {
            Interest::Lasting => Verdict::Stop,
            Interest::None if is_excluded && removed + live <= self.limit => Verdict::Drop,
            _ => Verdict::Open,
        }
    }
}

impl Threshold {
    fn admits_len(self, len: usize) -> bool {
        matches!(self, Threshold::MaxLen(max) if len <= max)
    }

    fn admits_id(self, id: Id) -> bool {
        matches!(self, Threshold::MinId(min) if id >= min)
    }

    /// Whether all of `count` entries that end by `last` may go from a list of `len`.
    fn excludes(self, count: usize, last: Id, len: usize) -> bool {
        match self {
            Threshold::MaxLen(max) => len - count >= max,
            Threshold::MinId(min) => last < min,
        }
    }
}
