//! A skip list's node, a sorted run of entries.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Entry, RUN_LEN};
use crate::block_size;
use crate::short::is_before;
use crate::sorted_set::arena::{Arena, Handle};
use crate::sorted_set::{Cut, partition_point};

/// A run's number in its [`Pool`](super::pool::Pool).
pub(in crate::sorted_set) type RunId = u32;

/// The neighbour of a run at the end of its level.
pub(super) const NO_RUN: RunId = RunId::MAX;

const _: () = assert!(size_of::<Run<()>>() == block_size(size_of::<Run<()>>()));

/// What an entry on an upper level stands for: a run on the level below, which begins with the same
/// entry, and the number of members from there to the next entry.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Link {
    pub(super) below: RunId,
    pub(super) count: u32,
}

/// What goes with each entry of a run: nothing on the base level, a [`Link`] above it.
pub(super) trait Payload: Copy + Default + PartialEq {
    /// The members that entries with these payloads stand for.
    fn count(payloads: &[Self]) -> usize;
}

impl Payload for () {
    fn count(payloads: &[Self]) -> usize {
        payloads.len()
    }
}

impl Payload for Link {
    #[inline]
    fn count(links: &[Self]) -> usize {
        links.iter().map(|link| link.count).sum::<u32>() as usize
    }
}

/// Entries are kept in columns, so that a search loads only the column that it compares. Past the
/// last entry, scores are infinite, handles are none and counts are zero, so that a search need not
/// mind the length.
#[derive(Clone)]
#[repr(C)]
pub(super) struct Run<P> {
    len: u32,
    pub(super) previous: RunId,
    pub(super) next: RunId,
    pub(super) handles: [Handle; RUN_LEN],
    pub(super) scores: [f64; RUN_LEN],
    pub(super) payloads: [P; RUN_LEN],
}

impl<P: Payload> Run<P> {
    pub(super) fn empty() -> Self {
        Self {
            len: 0,
            previous: NO_RUN,
            next: NO_RUN,
            handles: [Handle::NONE; RUN_LEN],
            scores: [f64::INFINITY; RUN_LEN],
            payloads: [P::default(); RUN_LEN],
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn count(&self) -> usize {
        P::count(&self.payloads[..self.len()])
    }

    pub(super) fn entry(&self, slot: usize) -> Entry {
        Entry { score: self.scores[slot], handle: self.handles[slot] }
    }

    pub(super) fn set_entry(&mut self, slot: usize, entry: Entry) {
        self.scores[slot] = entry.score;
        self.handles[slot] = entry.handle;
    }

    /// The first slot whose score is not `below`. The search takes three rounds of comparisons that
    /// run side by side, where bisection takes seven that wait for each other.
    #[inline(always)]
    pub(super) fn partition_by_score(&self, below: impl Fn(f64) -> bool) -> usize {
        let mut slot = 0;
        for (step, comparisons, mask) in [(8, 7, 0), (2, 3, 56), (1, 1, 62)] {
            // The mask changes nothing, but spares a bounds check.
            let score = |nth: usize| self.scores[(slot & mask) + (nth + 1) * step - 1];
            slot +=
                step * (0..comparisons).map(|nth| usize::from(below(score(nth)))).sum::<usize>();
        }
        slot.min(self.len())
    }

    /// The first slot above the cut.
    #[inline(always)]
    pub(super) fn slot_at(&self, cut: Cut) -> usize {
        match cut.0 {
            Some(f64::NEG_INFINITY) => 0,
            Some(bound) => self.partition_by_score(|score| score < bound),
            None => self.len(),
        }
    }

    /// Whether a search that ended at `slot` would end there in the whole level, too.
    #[inline]
    pub(super) fn is_sure_of(&self, slot: usize) -> bool {
        (slot > 0 || self.previous == NO_RUN) && (slot < self.len() || self.next == NO_RUN)
    }

    /// The first slot whose member is not `below`.
    pub(super) fn partition_by_member(
        &self,
        arena: &Arena,
        below: impl Fn(Handle) -> bool,
    ) -> usize {
        partition_handles(&self.handles[..self.len()], arena, below)
    }

    /// The first slot whose entry comes after `entry`.
    #[inline(always)]
    pub(super) fn slot_after(&self, entry: Entry, arena: &Arena) -> usize {
        let lower = self.partition_by_score(|score| score < entry.score);
        match self.scores.get(lower) {
            Some(&score) if score == entry.score => self.break_tie(lower, entry, arena),
            _ => lower,
        }
    }

    /// This function is out of line, which keeps the usual search small.
    #[inline(never)]
    fn break_tie(&self, lower: usize, entry: Entry, arena: &Arena) -> usize {
        let tied = &self.handles[lower..self.partition_by_score(|score| score <= entry.score)];
        let member = arena.member(entry.handle);
        lower + partition_handles(tied, arena, |it| !is_before(member, arena.member(it)))
    }

    /// The slot of a member that is in this run. Needs neither scores nor the arena.
    #[inline]
    pub(super) fn slot_of(&self, handle: Handle) -> usize {
        self.find(handle).expect("a member is missing from the skip list")
    }

    /// The slot of a handle other than [`Handle::NONE`].
    #[inline]
    pub(super) fn find(&self, handle: Handle) -> Option<usize> {
        // With no early exit this becomes a few vector comparisons.
        let matches =
            (0..RUN_LEN).map(|slot| u32::from(self.handles[slot] == handle) * slot as u32);
        let slot = matches.fold(0, |found, slot| found | slot) as usize;
        (self.handles[slot] == handle).then_some(slot)
    }

    /// Gives an empty run its entries.
    pub(super) fn fill(&mut self, entries: impl Iterator<Item = (Entry, P)>) {
        for (slot, (entry, payload)) in (0..RUN_LEN).zip(entries) {
            self.set_entry(slot, entry);
            self.payloads[slot] = payload;
            self.len = slot as u32 + 1;
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, slot: usize, entry: Entry, payload: P) {
        self.shift_tail(slot, slot + 1);
        self.set_entry(slot, entry);
        self.payloads[slot] = payload;
    }

    #[inline]
    pub(super) fn remove(&mut self, slots: Range<usize>) {
        self.shift_tail(slots.end, slots.start);
    }

    /// Moves entries to or from `next`, the following run, until this one has `len`.
    pub(super) fn trade(&mut self, next: &mut Self, len: usize) {
        if len < self.len() {
            next.shift_tail(0, self.len() - len);
            next.copy_from(0, self, len..self.len());
        } else {
            let taken = 0..len - self.len();
            self.copy_from(self.len(), next, taken.clone());
            next.remove(taken);
        }
        self.set_len(len);
    }

    #[inline]
    fn set_len(&mut self, len: usize) {
        for slot in len..self.len() {
            self.set_entry(slot, Entry { score: f64::INFINITY, handle: Handle::NONE });
            self.payloads[slot] = P::default();
        }
        self.len = len as u32;
    }

    /// Moves the entries from slot `from` on, so that they start at slot `to`.
    #[inline]
    fn shift_tail(&mut self, from: usize, to: usize) {
        let tail = from..self.len();
        self.handles.copy_within(tail.clone(), to);
        self.scores.copy_within(tail.clone(), to);
        self.payloads.copy_within(tail.clone(), to);
        self.set_len(to + tail.len());
    }

    fn copy_from(&mut self, slot: usize, source: &Self, slots: Range<usize>) {
        let target = slot..slot + slots.len();
        self.handles[target.clone()].copy_from_slice(&source.handles[slots.clone()]);
        self.scores[target.clone()].copy_from_slice(&source.scores[slots.clone()]);
        self.payloads[target].copy_from_slice(&source.payloads[slots]);
    }
}

/// The first of `handles` that is not `below`. The search bisects every eighth member and then those in
/// between, and loads each lot at once. So it waits for memory twice, where plain bisection waits six times.
fn partition_handles(handles: &[Handle], arena: &Arena, below: impl Fn(Handle) -> bool) -> usize {
    let (groups, _) = handles.as_chunks::<8>();
    groups.iter().for_each(|[.., last]| arena.prefetch(*last));
    let start = 8 * partition_point(groups.len(), |group| below(groups[group][7]));
    let rest = &handles[start..handles.len().min(start + 7)];
    rest.iter().for_each(|&handle| arena.prefetch(handle));
    start + partition_point(rest.len(), |slot| below(rest[slot]))
}

impl Run<Link> {
    /// Of the `members` that the run stands for, how many come before `slot`. This sums the nearer
    /// half of the run under a mask, since the end of a shorter loop would be mispredicted.
    #[inline]
    pub(super) fn members_before(&self, slot: usize, members: u32) -> u32 {
        const HALF: usize = RUN_LEN.div_ceil(2);
        let is_late = slot >= HALF;
        let start = select_unpredictable(is_late, RUN_LEN - HALF, 0);
        let (edge, flip) = ((slot - start) as i32, u32::from(is_late).wrapping_neg());
        let mut sum = 0;
        for (nth, link) in self.payloads[start..][..HALF].iter().enumerate() {
            sum += link.count & (u32::from((nth as i32) < edge).wrapping_neg() ^ flip);
        }
        select_unpredictable(is_late, members - sum, sum)
    }

    /// Of the `members` that the run stands for, the slot that has the one at `rank`, and its rank there.
    /// Counts from the nearer end, which makes the last ranks as cheap as the first.
    #[inline]
    pub(super) fn slot_of_rank(&self, mut rank: usize, members: usize) -> (usize, usize) {
        let count = |slot: usize| self.payloads[slot].count as usize;
        if rank < members / 2 {
            let mut slot = 0;
            while let Some(rest) = rank.checked_sub(count(slot)) {
                (slot, rank) = (slot + 1, rest);
            }
            return (slot, rank);
        }
        let (mut slot, mut before) = (self.len(), members);
        while before > rank {
            slot -= 1;
            before -= count(slot);
        }
        (slot, rank - before)
    }
}
