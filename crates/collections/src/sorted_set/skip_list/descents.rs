//! Descents that go down side by side, a level at a time, and then load what their commands will read.

use std::ops::Range;

use super::paths::{Path, Slots};
use super::run::{NO_RUN, Payload, Run, RunId};
use super::{Entry, Route, SkipList};
use crate::prefetch;
use crate::probe::Backlog;
use crate::sorted_set::Direction;
use crate::sorted_set::arena::Arena;

#[derive(Clone, Copy)]
pub(in crate::sorted_set) enum Goal {
    /// The place of a member that is in the set, at this score.
    Entry(Entry),
    /// The place after all lower scores.
    Score(f64),
}

/// What a command reads at its goal.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sorted_set) enum Reads {
    Handles,
    Run,
    /// The run, and this many members.
    Members(Direction, u8),
}

pub(in crate::sorted_set) struct Descent<'a> {
    list: &'a SkipList,
    arena: &'a Arena,
    goal: Goal,
    reads: Reads,
    level: usize,
    run: RunId,
    slots: Slots,
    /// The goal's slot in the base run, once it is known.
    slot: usize,
}

impl<'a> Descent<'a> {
    #[inline]
    pub(in crate::sorted_set) fn new(
        list: &'a SkipList,
        arena: &'a Arena,
        goal: Goal,
        reads: Reads,
    ) -> Self {
        Self {
            list,
            arena,
            goal,
            reads,
            level: list.height,
            run: list.top,
            slots: Slots::default(),
            slot: 0,
        }
    }

    /// Takes all descents to their base runs. Each pass is a short loop, so its cache misses overlap.
    pub(in crate::sorted_set) fn finish_all(descents: &mut [Self]) {
        let height = descents.iter().map(|descent| descent.level).max().unwrap_or(0);
        for level in (1..=height).rev() {
            for descent in descents.iter_mut().filter(|it| it.level == level) {
                descent.step();
            }
            // Asking for one line of each run has their addresses translated together.
            for descent in descents.iter().filter(|it| it.level == level - 1) {
                match level {
                    1 => prefetch(descent.base()),
                    _ => prefetch(&descent.list.upper[descent.run].scores[7]),
                }
            }
        }
        Self::find_first_members(descents);
    }

    #[inline(always)]
    fn step(&mut self) {
        let run = &self.list.upper[self.run];
        let slot = self.slot_in(run).saturating_sub(1);
        (self.level, self.run) = (self.level - 1, run.payloads[slot].below);
        self.slots = self.slots.then(slot);
    }

    #[inline(always)]
    fn slot_in(&self, run: &Run<impl Payload>) -> usize {
        match self.goal {
            Goal::Entry(entry) => run.slot_after(entry, self.arena),
            Goal::Score(bound) => run.partition_by_score(|score| score < bound),
        }
    }

    /// Searches the base runs from which members are read, each while the next two are loading.
    fn find_first_members(descents: &mut [Self]) {
        const LEAD: usize = 2;
        for nth in 0..descents.len() + LEAD {
            if let Some(later @ Self { reads: Reads::Members(..), .. }) = descents.get(nth) {
                later.list.prefetch_run(later.run, true);
            }
            if let Some(descent) = descents.get_mut(nth.wrapping_sub(LEAD))
                && let Reads::Members(direction, count) = descent.reads
            {
                descent.slot = descent.slot_in(descent.base());
                let (slots, neighbour) = stretch(descent.base(), descent.slot, direction, count);
                if slots.len() < count.into() && neighbour != NO_RUN {
                    descent.list.prefetch_run(neighbour, true);
                }
            }
        }
    }

    /// Leaves the backlog what the command reads and no descent has loaded.
    #[inline]
    pub(in crate::sorted_set) fn load_later(&self, lookup: usize, backlog: &mut Backlog) {
        let run = self.base();
        let (direction, count) = match self.reads {
            Reads::Handles => return backlog.push(lookup, &run.handles),
            Reads::Run => return backlog.push(lookup, run),
            Reads::Members(direction, count) => (direction, count),
        };
        let (slots, neighbour) = stretch(run, self.slot, direction, count);
        let rest = count - slots.len() as u8;
        let mut load = |run: &Run<()>, slots: Range<usize>| {
            for &handle in &run.handles[slots] {
                backlog.push(lookup, self.arena.head(handle));
            }
        };
        load(run, slots);
        if rest > 0 && neighbour != NO_RUN {
            let run = &self.list.base[neighbour];
            let edge = if direction.is_descending() { run.len() } else { 0 };
            load(run, stretch(run, edge, direction, rest).0);
        }
    }

    #[inline]
    pub(in crate::sorted_set) fn route(&self) -> Route {
        Route(Path { slots: self.slots, base: self.run })
    }

    #[inline(always)]
    fn base(&self) -> &'a Run<()> {
        &self.list.base[self.run]
    }
}

/// Up to `count` slots from the place before `slot` on, and the run that comes next in `direction`.
#[inline]
fn stretch(run: &Run<()>, slot: usize, direction: Direction, count: u8) -> (Range<usize>, RunId) {
    match direction {
        Direction::Ascending => (slot..run.len().min(slot + usize::from(count)), run.next),
        Direction::Descending => (slot.saturating_sub(count.into())..slot, run.previous),
    }
}
