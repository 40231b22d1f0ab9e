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
mod run;

use std::ops::Range;

use run::{Link, Payload, Pool, Run, RunId};

use super::Direction;
use super::arena::{Arena, Handle};
use crate::defrag::{Defrag, Progress};
use crate::prefetch::prefetch_all;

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

/// The way from the top down to a base run.
#[derive(Clone, Copy, Default)]
struct Path {
    /// The run visited on each level, the base first.
    runs: [RunId; MAX_HEIGHT + 1],
    /// For each of those runs, its slot in the one above.
    slots: [u8; MAX_HEIGHT],
}

impl Path {
    fn base(&self) -> RunId {
        self.runs[0]
    }

    /// The upper run and slot that link to this path's run on `level`.
    #[inline]
    fn above(&self, level: usize) -> (RunId, usize) {
        (self.runs[level + 1], usize::from(self.slots[level]))
    }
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
        self.prefetch_run(path.base(), false);
        self.skipped_by(&path) + self.base[path.base()].slot_of(entry.handle)
    }

    /// The rank of the first score that is not `below`.
    #[inline]
    pub(super) fn partition_by_score(&self, below: impl Fn(f64) -> bool) -> usize {
        let path = self.descend(|run| run.partition_by_score(&below));
        self.prefetch_run(path.base(), true);
        self.skipped_by(&path) + self.base[path.base()].partition_by_score(&below)
    }

    /// The rank of the first member that is not `below`.
    pub(super) fn partition_by_member(
        &self,
        arena: &Arena,
        below: impl Fn(&[u8]) -> bool,
    ) -> usize {
        let below = |handle| below(arena.member(handle));
        let path = self.descend(|run| run.partition_by_member(arena, below));
        self.prefetch_run(path.base(), false);
        self.skipped_by(&path) + self.base[path.base()].partition_by_member(arena, below)
    }

    /// The handles at `ranks`, up to `max_len` at a time. The stretches follow each other in
    /// `direction`; each stretch in itself ascends.
    pub(super) fn stretches(
        &self,
        ranks: Range<usize>,
        direction: Direction,
        max_len: usize,
    ) -> Stretches<'_> {
        let (run, slot) = match direction {
            _ if ranks.is_empty() => (run::NO_RUN, 0),
            Direction::Ascending => {
                let (path, slot) = self.descend_to_rank(ranks.start);
                (path.base(), slot)
            }
            Direction::Descending => {
                let (path, slot) = self.descend_to_rank(ranks.end - 1);
                (path.base(), slot + 1)
            }
        };
        Stretches { base: &self.base, run, slot, left: ranks.len(), direction, max_len }
    }

    pub(super) fn insert(&mut self, entry: Entry, arena: &Arena) {
        let path = self.descend_to(entry, arena);
        self.prefetch_run(path.base(), true);
        self.insert_along(path, entry, arena);
    }

    /// Removes an entry that is in the list.
    pub(super) fn remove(&mut self, entry: Entry, arena: &Arena) {
        let path = self.descend_to(entry, arena);
        self.prefetch_run(path.base(), true);
        let slot = self.base[path.base()].slot_of(entry.handle);
        self.remove_along(&path, slot..slot + 1);
    }

    /// Moves an entry that is in the list to where `score` puts it.
    pub(super) fn rescore(&mut self, old: Entry, score: f64, arena: &Arena) {
        let new = Entry { score, ..old };
        let [from, mut to] = self.descend_in_step(
            #[inline(always)]
            |nth, run| run.slot_after([old, new][nth], arena).saturating_sub(1),
        );
        self.prefetch_run(from.base(), true);
        self.prefetch_run(to.base(), true);

        let slot = self.base[from.base()].slot_of(old.handle);
        if self.remove_along(&from, slot..slot + 1) == Paths::Stale {
            to = self.descend_to(new, arena);
        }
        self.insert_along(to, new, arena);
    }

    /// Removes the entries at `ranks`, and shows `removed` their handles, a run at a time.
    pub(super) fn remove_range(&mut self, ranks: Range<usize>, mut removed: impl FnMut(&[Handle])) {
        let mut left = ranks.len();
        while left > 0 {
            let (path, slot) = self.descend_to_rank(ranks.start);
            let run = &self.base[path.base()];
            let slots = slot..run.len().min(slot + left);
            left -= slots.len();
            removed(&run.handles[slots.clone()]);
            self.remove_along(&path, slots);
        }
    }

    /// Gives an entry that is in the list another handle to the same member.
    pub(super) fn replace(&mut self, old: Entry, handle: Handle, arena: &Arena) {
        let path = self.descend_to(old, arena);
        let run = &mut self.base[path.base()];
        let slot = run.slot_of(old.handle);
        run.handles[slot] = handle;
        if slot == 0 {
            self.repair(&path);
        }
    }

    /// Follows, on each upper level, the entry before the slot that `bound` finds, or else the first.
    #[inline(always)]
    fn descend(&self, bound: impl Fn(&Run<Link>) -> usize) -> Path {
        self.descend_by(
            #[inline(always)]
            |run| bound(run).saturating_sub(1),
        )
    }

    /// The path to the base run in which `entry` belongs.
    #[inline(always)]
    fn descend_to(&self, entry: Entry, arena: &Arena) -> Path {
        self.descend(
            #[inline(always)]
            |run| run.slot_after(entry, arena),
        )
    }

    /// The path to the member at `rank`, and its slot in the base run.
    fn descend_to_rank(&self, mut rank: usize) -> (Path, usize) {
        let mut len = self.len;
        let path = self.descend_by(|run| {
            let slot;
            (slot, rank) = run.slot_of_rank(rank, len);
            len = run.payloads[slot].count as usize;
            slot
        });
        (path, rank)
    }

    #[inline(always)]
    fn descend_by(&self, mut choose_slot: impl FnMut(&Run<Link>) -> usize) -> Path {
        let [path] = self.descend_in_step(
            #[inline(always)]
            |_, run| choose_slot(run),
        );
        path
    }

    /// Takes several paths down a level at a time, so that their cache misses overlap.
    #[inline(always)]
    fn descend_in_step<const N: usize>(
        &self,
        mut choose_slot: impl FnMut(usize, &Run<Link>) -> usize,
    ) -> [Path; N] {
        let mut paths = [Path::default(); N];
        let mut ids = [self.top; N];
        for level in (0..self.height).rev() {
            let runs = ids.map(|id| &self.upper[id]);
            if level == 0 && self.height > 2 {
                // In a list this tall, the level above the base is too large for the nearest caches.
                // The first search asks for all its lines of scores at once by itself.
                runs[1..].iter().for_each(|run| prefetch_all(&run.scores));
                runs.iter().for_each(|run| prefetch_all(&run.payloads));
            }
            for (nth, run) in runs.into_iter().enumerate() {
                let slot = choose_slot(nth, run);
                paths[nth].runs[level + 1] = ids[nth];
                paths[nth].slots[level] = slot as u8;
                ids[nth] = run.payloads[slot].below;
            }
        }
        paths.iter_mut().zip(ids).for_each(|(path, id)| path.runs[0] = id);
        paths
    }

    /// The number of members before the path's base run.
    #[inline]
    fn skipped_by(&self, path: &Path) -> usize {
        let links = (0..self.height).map(|level| path.above(level));
        links.map(|(run, slot)| Link::count(&self.upper[run].payloads[..slot])).sum()
    }

    #[inline]
    fn insert_along(&mut self, mut path: Path, entry: Entry, arena: &Arena) {
        while self.base[path.base()].len() == RUN_LEN {
            self.make_room(&path);
            path = self.descend_to(entry, arena);
        }
        self.add_to_counts(&path, 1);
        let run = &mut self.base[path.base()];
        let slot = run.slot_after(entry, arena);
        run.insert(slot, entry, ());
        if slot == 0 {
            self.repair(&path);
        }
    }

    #[inline]
    fn remove_along(&mut self, path: &Path, slots: Range<usize>) -> Paths {
        self.add_to_counts(path, -(slots.len() as i32));
        let run = &mut self.base[path.base()];
        run.remove(slots.clone());
        if slots.start > 0 && run.len() >= MIN_RUN_LEN {
            return Paths::Valid;
        }
        self.repair(path);
        Paths::Stale
    }

    #[inline]
    fn add_to_counts(&mut self, path: &Path, change: i32) {
        self.len = self.len.strict_add_signed(change as isize);
        for level in 0..self.height {
            let (run, slot) = path.above(level);
            let link = &mut self.upper[run].payloads[slot];
            link.count = link.count.strict_add_signed(change);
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

pub(super) struct Stretches<'a> {
    base: &'a Pool<()>,
    run: RunId,
    /// The near edge of the next stretch.
    slot: usize,
    left: usize,
    direction: Direction,
    max_len: usize,
}

impl<'a> Iterator for Stretches<'a> {
    type Item = &'a [Handle];

    fn next(&mut self) -> Option<Self::Item> {
        if self.left == 0 {
            return None;
        }
        let wanted = self.left.min(self.max_len);
        let mut run = &self.base[self.run];
        let slots = match self.direction {
            Direction::Ascending => {
                if self.slot == run.len() {
                    self.run = run.next;
                    run = &self.base[self.run];
                    self.slot = 0;
                }
                let start = self.slot;
                self.slot = run.len().min(start + wanted);
                start..self.slot
            }
            Direction::Descending => {
                if self.slot == 0 {
                    self.run = run.previous;
                    run = &self.base[self.run];
                    self.slot = run.len();
                }
                let end = self.slot;
                self.slot = end.saturating_sub(wanted);
                self.slot..end
            }
        };
        self.left -= slots.len();
        Some(&run.handles[slots])
    }
}
