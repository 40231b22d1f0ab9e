//! Prefetching for a command that has yet to run.
//!
//! In an indexed set, a member is up to three cache misses away: its slot in the index, its record,
//! and its run in the skip list. A range is two away: its first run, and the records.

use super::arena::Handle;
use super::index::Hash;
use super::skip_list::{MIN_LARGE_LEN, RunId};
use super::{Direction, Form, Indexed, SortedSet};
use crate::Probe;

/// About a page of results. An iterator prefetches the later ones by itself.
const PREFETCHED_RANGE_LEN: usize = 12;

/// What a command needs of a member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Score,
    Rank,
    /// The member is moved or removed.
    Change,
}

/// Where a range begins.
#[derive(Clone, Copy)]
pub enum Start {
    Rank(usize),
    Score(f64),
}

/// The base run in which a range begins. A rank counts from the start of that run.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    run: RunId,
    start: Start,
    direction: Direction,
}

impl SortedSet {
    /// Starts loading what any use of a small set reads.
    pub fn prefetch(&self) {
        match &self.0 {
            Form::Packed(set) => set.prefetch(),
            Form::Indexed(set) => crate::prefetch::prefetch_all(std::slice::from_ref(&**set)),
        }
    }

    /// Takes the probe's stage of looking `members` up, and says whether another stage is needed.
    #[inline]
    pub fn prefetch_members<'m>(
        &self,
        members: impl Iterator<Item = &'m [u8]>,
        need: Need,
        probe: &mut Probe,
    ) -> bool {
        let Form::Indexed(set) = &self.0 else {
            self.prefetch();
            return false;
        };
        let stage = probe.stage;
        let advance = |probe: &mut Probe, bits| {
            let hash = Hash::new(bits as u32).unwrap_or(Hash::MIN);
            let window = set.index.window(hash);
            if stage == 0 {
                return window.lines().into_iter().for_each(|line| probe.load(line));
            }
            match window.glance(hash).0 {
                Handle::NONE => {}
                handle if stage == 1 => set.load_record(handle, probe),
                handle => _ = set.load_run(set.arena.get(handle).1, need == Need::Change, probe),
            }
        };
        probe.each_hash(members, |member| set.hash(member).get().into(), advance);
        stage == 0 || (stage == 1 && need != Need::Score && self.large().is_some())
    }

    /// Starts loading the places where `scores` belong. A small set does not ask for the scores.
    #[inline]
    pub fn prefetch_scores(&self, scores: impl Iterator<Item = f64>, probe: &mut Probe) {
        match self.large() {
            Some(set) => scores.for_each(|it| _ = set.load_run(it, true, probe)),
            None => self.prefetch(),
        }
    }

    /// Takes the probe's stage of finding a range's first members, and says whether another stage is
    /// needed. A small set does not ask where the range begins.
    #[inline]
    pub fn prefetch_range(
        &self,
        beginning: impl FnOnce() -> Option<(Start, Direction)>,
        probe: &mut Probe,
    ) -> bool {
        let Some(set) = self.large() else {
            self.prefetch();
            return false;
        };
        if let Some(Place { run, start, direction }) = probe.memo.place.take() {
            let handles = set.order.handles_from(run, start, direction, PREFETCHED_RANGE_LEN);
            handles.iter().for_each(|&handle| set.load_record(handle, probe));
            return false;
        }
        probe.memo.place = beginning().and_then(|(start, direction)| {
            let (run, start) = match start {
                Start::Score(score) => (set.load_run(score, true, probe), start),
                Start::Rank(rank) if rank < set.len() => {
                    let (run, slot) = set.order.place_of(rank);
                    probe.load_all(set.order.bytes_of(run, false));
                    (run, Start::Rank(slot))
                }
                Start::Rank(_) => return None,
            };
            Some(Place { run, start, direction })
        });
        probe.memo.place.is_some()
    }

    #[inline]
    fn large(&self) -> Option<&Indexed> {
        match &self.0 {
            Form::Indexed(set) if set.len() >= MIN_LARGE_LEN => Some(set),
            _ => None,
        }
    }

    /// Follows a removal at the end where `direction` starts. A queue's next members go next: this
    /// loads their records, and the index slot of the first, whose record came the last time.
    pub(super) fn prefetch_end(&self, direction: Direction) {
        const MEMBERS: usize = 3;
        let Some(set) = self.large() else { return };
        let ranks = match direction {
            Direction::Ascending => 0..MEMBERS,
            Direction::Descending => set.len() - MEMBERS..set.len(),
        };
        if let Some((member, _)) = set.range(ranks, direction).next() {
            set.index.prefetch(set.hash(member));
        }
    }
}

impl Indexed {
    #[inline]
    fn load_record(&self, handle: Handle, probe: &mut Probe) {
        self.arena.lines(handle).into_iter().for_each(|line| probe.load(line));
    }

    #[inline]
    fn load_run(&self, score: f64, with_scores: bool, probe: &mut Probe) -> RunId {
        let run = self.order.point_at(score);
        probe.load_all(self.order.bytes_of(run, with_scores));
        run
    }
}
