//! Which lanes take their place in the order together, and taking their parts back.
//!
//! Each loan is a group. So is each set of shards' lanes that runs tie together, and each other
//! lane. A group's runs wait for no other group, and lock no other group's inboxes.

use slotwise_engine::ShardSet;

use super::{Dispatch, GroupInFlight, Run};
use crate::message::RunEnd;
use crate::part::{Group, Origin, Part};

/// What all groups of a dispatch are sent with.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    /// For clients' runs, the epoch and the version of the waited keys that planning saw.
    pub(crate) planned_in: Option<(u64, u64)>,
    pub(crate) micros: u64,
    pub(crate) orders_effects: bool,
    pub(crate) is_out_of_memory: bool,
}

impl Dispatch {
    /// Ends planning, and returns the number of groups.
    pub(crate) fn form_groups(&mut self) -> usize {
        let mut untied = self.batched;
        while let Some(tie) = self.ties.pop() {
            untied = untied.without(tie);
            self.add_group(tie, None, self.publishing.meets(tie));
        }
        for lane in untied.iter() {
            self.add_group(ShardSet::only(lane), None, self.publishing.contains(lane));
        }
        for lane in self.loan_lanes() {
            self.add_group(ShardSet::EMPTY, Some(lane), self.loans[lane - self.shard_count]);
        }
        for run in self.runs.drain(..) {
            let part = self.lanes[run.last_call.0].as_ref().expect("a run has a call");
            self.groups[part.group].runs.push(run);
        }
        (self.away, self.groups_away) = (self.batched, self.group_count);
        self.group_count
    }

    fn add_group(&mut self, batched: ShardSet, loan: Option<usize>, publishes: bool) {
        let index = self.group_count;
        self.group_count += 1;
        self.groups.resize_with(self.groups.len().max(self.group_count), GroupInFlight::default);
        let group = &mut self.groups[index];
        (group.batched, group.loan, group.publishes) = (batched, loan, publishes);
        group.parts_away = batched.len().max(1);
        for lane in group.lanes() {
            let part = self.part(lane);
            part.group = index;
            if loan.is_none() {
                part.wanted = ShardSet::only(lane);
            }
        }
    }

    /// Moves the parts of a group into `out`, which must have none.
    pub(crate) fn take_group(
        &mut self,
        index: usize,
        origin: Origin,
        stamp: Stamp,
        out: &mut Group,
    ) {
        let group = &self.groups[index];
        (out.shards, out.publishes) = (ShardSet::EMPTY, group.publishes);
        (out.micros, out.orders_effects) = (stamp.micros, stamp.orders_effects);
        out.marks_heeded = None;
        out.waited_keys = stamp.planned_in.map(|(_, version)| version);
        for lane in group.lanes() {
            let mut part = self.lanes[lane].take().expect("the lane has a call");
            part.origin = Origin { lane, ..origin };
            part.epoch = stamp.planned_in.map(|(epoch, _)| epoch);
            part.is_out_of_memory = stamp.is_out_of_memory;
            out.shards |= part.wanted;
            out.parts.push(part);
        }
    }

    /// True if the part was the last of its group.
    pub(crate) fn take_back(&mut self, part: Box<Part>) -> bool {
        let (lane, group) = (part.origin.lane, &mut self.groups[part.group]);
        if lane < self.shard_count {
            self.away = self.away.without(ShardSet::only(lane));
        }
        self.lanes[lane] = Some(part);
        group.parts_away -= 1;
        self.groups_away -= usize::from(group.parts_away == 0);
        group.parts_away == 0
    }

    pub(crate) fn is_back(&self) -> bool {
        self.groups_away == 0
    }

    /// Moves those runs of a group to `out` whose own lanes are back. They need not wait for a slow
    /// script in another lane.
    pub(crate) fn take_answered(&mut self, group: usize, out: &mut Vec<Run>) {
        let group = &mut self.groups[group];
        if group.parts_away == 0 {
            std::mem::swap(&mut group.runs, out);
        } else {
            out.extend(group.runs.extract_if(.., |run| !run.shards.meets(self.away)));
        }
    }

    /// Takes out the clients' runs that have not begun in any lane. `first_waiting` gives a lane's
    /// first unit that has not begun.
    pub(crate) fn retract(&mut self, first_waiting: impl Fn(usize) -> Option<u32>) -> Vec<Run> {
        let is_waiting = |run: &mut Run| {
            let in_lane = |lane| first_waiting(lane).is_some_and(|unit| unit <= run.units.start);
            !run.is_replay && run.lanes().all(in_lane)
        };
        let groups = self.groups[..self.group_count].iter_mut();
        groups.flat_map(|group| group.runs.extract_if(.., is_waiting)).collect()
    }
}

impl Run {
    pub(crate) fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let batched = if self.loan.is_some() { ShardSet::EMPTY } else { self.shards };
        batched.iter().chain(self.loan)
    }

    pub(crate) fn units(&self) -> std::ops::Range<u32> {
        self.units.clone()
    }

    /// The end of a run that has not been executed. A loan's session is still in its part.
    pub(crate) fn unexecuted(&mut self) -> RunEnd {
        RunEnd {
            connection: self.connection,
            client: self.client,
            session: self.session.take(),
            is_stale: true,
            is_global: self.is_global,
            has_overflowed: false,
            blocked: None,
            postponement: None,
        }
    }
}
