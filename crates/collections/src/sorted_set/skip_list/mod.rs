//! The order of a large set: a blocked skip list.
//!
//! ```text
//! level 2  [a:7             h:5       ]
//! level 1  [a:3    d:4     ]-[h:2  j:3    ]
//! base     [a b c]-[d e f g]-[h i]-[j k l]
//! ```
//!
//! Every level is a linked list of sorted runs of up to 63 entries. The base level has every member.
//! The first entry of each run is promoted to the level above, with a count of the members that it
//! skips, which is what ranks are summed from.
//!
//! A classic skip list promotes by coin toss and has one entry per node, so a search misses the
//! cache at nearly each of its twenty-odd steps. Here promotion follows from splitting a full run,
//! as in a B+ tree, so that the bounds hold in the worst case; a million members make four levels,
//! of which only the base is too large to stay in the cache.
//!
//! An entry is a score and a handle. The arena is read only to order members of equal score.

mod balance;
mod batches;
mod descents;
mod paths;
mod pool;
mod run;
mod stretches;

use std::ops::Range;

pub(super) use descents::{Descent, Goal, Reads};
use paths::Path;
pub(super) use paths::{Place, Route};
use pool::Pool;
use run::{Link, RunId};
pub(super) use stretches::Stretches;

use super::arena::{Arena, Handle};
use crate::defrag::{Defrag, Progress};

/// As many entries as let a base run fill a block of 768 bytes.
pub(super) const RUN_LEN: usize = 63;
/// Every run but the top one has at least this many entries.
const MIN_RUN_LEN: usize = RUN_LEN / 4;
/// Enough upper levels for as many members as there are handles.
const MAX_HEIGHT: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) score: f64,
    pub(super) handle: Handle,
}

#[derive(Clone)]
pub(super) struct SkipList {
    base: Pool<()>,
    upper: Pool<Link>,
    /// The only run of the highest level.
    top: RunId,
    /// The number of upper levels.
    height: usize,
    len: usize,
}

impl SkipList {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn heap_size(&self) -> usize {
        self.base.heap_size() + self.upper.heap_size()
    }

    /// The rank of an entry that is in the list.
    pub(super) fn rank(&self, entry: Entry, arena: &Arena) -> usize {
        let path = self.descend_to(entry, arena);
        self.prefetch_run(path.base, false);
        self.skipped_by(path) + self.base[path.base].slot_of(entry.handle)
    }

    #[inline]
    pub(super) fn rank_at(&self, place: Place) -> usize {
        self.skipped_by(place.path) + place.slot
    }

    /// The rank of the first score that is not `below`, to which the route may lead.
    #[inline]
    pub(super) fn partition_by_score(&self, route: Route, below: impl Fn(f64) -> bool) -> usize {
        if let Some(place) = self.gap_by(route, |run| run.partition_by_score(&below)) {
            return self.rank_at(place);
        }
        let path = self.descend(|run| run.partition_by_score(&below));
        self.prefetch_run(path.base, true);
        self.skipped_by(path) + self.base[path.base].partition_by_score(&below)
    }

    /// The rank of the first member that is not `below`.
    pub(super) fn partition_by_member(
        &self,
        arena: &Arena,
        below: impl Fn(&[u8]) -> bool,
    ) -> usize {
        let below = |handle| below(arena.member(handle));
        let path = self.descend(|run| run.partition_by_member(arena, below));
        self.prefetch_run(path.base, false);
        self.skipped_by(path) + self.base[path.base].partition_by_member(arena, below)
    }

    /// Adds an entry, to whose place the route may lead.
    pub(super) fn insert(&mut self, route: Route, entry: Entry, arena: &Arena) {
        if let Some(Place { path, slot }) = self.gap_by(route, |run| run.slot_after(entry, arena))
            && self.base[path.base].len() < RUN_LEN
        {
            return self.insert_at(path, slot, entry);
        }
        let path = self.descend_to(entry, arena);
        self.prefetch_run(path.base, true);
        self.insert_along(path, entry, arena);
    }

    /// Removes an entry that is in the list.
    pub(super) fn remove(&mut self, entry: Entry, arena: &Arena) {
        let path = self.descend_to(entry, arena);
        self.prefetch_run(path.base, true);
        let slot = self.base[path.base].slot_of(entry.handle);
        self.remove_along(path, slot..slot + 1);
    }

    #[inline]
    pub(super) fn remove_at(&mut self, place: Place) {
        self.remove_along(place.path, place.slot..place.slot + 1);
    }

    /// Moves an entry that is in the list to where `score` puts it.
    pub(super) fn rescore(&mut self, old: Entry, score: f64, arena: &Arena) {
        let new = Entry { score, ..old };
        let [from, mut to] = self.descend_in_step(
            #[inline(always)]
            |nth, run| run.slot_after([old, new][nth], arena).saturating_sub(1),
        );
        self.prefetch_run(from.base, true);
        self.prefetch_run(to.base, true);

        let slot = self.base[from.base].slot_of(old.handle);
        if self.remove_along(from, slot..slot + 1) == Paths::Stale {
            to = self.descend_to(new, arena);
        }
        self.insert_along(to, new, arena);
    }

    /// Removes the entries at `ranks`, and shows `removed` their handles, a run at a time.
    pub(super) fn remove_range(&mut self, ranks: Range<usize>, mut removed: impl FnMut(&[Handle])) {
        let mut left = ranks.len();
        while left > 0 {
            let Place { path, slot } = self.descend_to_rank(ranks.start);
            let run = &self.base[path.base];
            let slots = slot..run.len().min(slot + left);
            left -= slots.len();
            removed(&run.handles[slots.clone()]);
            self.remove_along(path, slots);
        }
    }

    /// Gives an entry that is in the list another handle to the same member.
    pub(super) fn replace(&mut self, old: Entry, handle: Handle, arena: &Arena) {
        let path = self.descend_to(old, arena);
        let run = &mut self.base[path.base];
        let slot = run.slot_of(old.handle);
        run.handles[slot] = handle;
        if slot == 0 {
            self.repair(path);
        }
    }

    #[inline]
    fn insert_along(&mut self, mut path: Path, entry: Entry, arena: &Arena) {
        while self.base[path.base].len() == RUN_LEN {
            self.make_room(path);
            path = self.descend_to(entry, arena);
        }
        self.insert_at(path, self.base[path.base].slot_after(entry, arena), entry);
    }

    /// The path's base run must have room.
    #[inline]
    fn insert_at(&mut self, path: Path, slot: usize, entry: Entry) {
        self.add_to_counts(path, 1);
        self.base[path.base].insert(slot, entry, ());
        if slot == 0 {
            self.repair(path);
        }
    }

    #[inline]
    fn remove_along(&mut self, path: Path, slots: Range<usize>) -> Paths {
        self.add_to_counts(path, -(slots.len() as i32));
        let run = &mut self.base[path.base];
        run.remove(slots.clone());
        if slots.start > 0 && run.len() >= MIN_RUN_LEN {
            return Paths::Valid;
        }
        self.repair(path);
        Paths::Stale
    }

    #[inline]
    fn add_to_counts(&mut self, path: Path, change: i32) {
        self.len = self.len.strict_add_signed(change as isize);
        let mut id = self.top;
        for level in (0..self.height).rev() {
            let link = &mut self.upper[id].payloads[path.slots.above(level)];
            link.count = link.count.strict_add_signed(change);
            id = link.below;
        }
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.in_turn(&mut [&mut |it| self.base.defrag(it), &mut |it| self.upper.defrag(it)])
    }
}

/// What a change did to the paths found before it.
#[derive(PartialEq)]
enum Paths {
    Valid,
    Stale,
}
