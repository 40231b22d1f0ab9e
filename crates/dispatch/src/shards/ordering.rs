//! Giving a group its place in the order.
//!
//! A group is appended to all its inboxes while it holds all their locks. Three things *defer* that:
//!
//! - The roaming script has marked one of the inboxes of a group that spans shards. The group could
//!   otherwise come after the script on that shard, and before it on one that the script takes later.
//! - The roaming script has [pinned](crate::clock) an earlier millisecond.
//! - A long script has paused on one of the shards of a group that spans shards, or is expected to.
//!   The group would otherwise hold up its other shards, or their entries in the effect log, until
//!   the script ends.
//!
//! A deferred group is queued by the thread that removes its obstacle.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use slotwise_engine::{Counter, Shard, ShardSet};

use super::Shards;
use crate::inbox::{Item, Loan, Queue};
use crate::part::{Group, Mode, Part};

#[derive(Default)]
pub(super) struct Deferred {
    /// The groups that wait for the roaming script. They go ahead of the next one.
    behind_roaming: VecDeque<Group>,
    /// The groups that wait for paused scripts, each with the shards on which those are still paused.
    behind_pauses: Vec<(Group, ShardSet)>,
    /// The groups that wait for the right to roam.
    to_roam: VecDeque<Group>,
    /// Only one group at a time may take shards out of order, which rules out deadlock.
    pub(super) is_right_taken: bool,
}

enum Obstacle {
    Roaming,
    Pauses(ShardSet),
}

impl Deferred {
    pub(super) fn groups(&mut self) -> impl Iterator<Item = &mut Group> {
        let behind_pauses = self.behind_pauses.iter_mut().map(|(group, _)| group);
        self.behind_roaming.iter_mut().chain(behind_pauses).chain(&mut self.to_roam)
    }

    /// Has the groups tried again that have waited only for marks on `shards`.
    pub(super) fn end_pauses(&mut self, shards: ShardSet) {
        let is_free = |(_, awaited): &mut (Group, ShardSet)| {
            *awaited = awaited.without(shards);
            awaited.is_empty()
        };
        for (group, _) in self.behind_pauses.extract_if(.., is_free) {
            if roams(&group) { &mut self.to_roam } else { &mut self.behind_roaming }
                .push_back(group);
        }
    }

    fn add(&mut self, group: Group, obstacle: Obstacle) {
        match obstacle {
            Obstacle::Roaming => self.behind_roaming.push_back(group),
            Obstacle::Pauses(shards) => self.behind_pauses.push((group, shards)),
        }
    }
}

fn roams(group: &Group) -> bool {
    group.parts[0].mode == Mode::Roaming
}

impl Shards {
    /// Takes the parts out of `group`. False if it has been deferred. `worker` must then visit the
    /// inboxes that are added to `to_visit`.
    #[inline]
    pub(crate) fn enqueue(
        &self,
        group: &mut Group,
        worker: usize,
        to_visit: &mut ShardSet,
    ) -> bool {
        if roams(group) {
            let (deferred, micros) = (&mut *self.deferred.lock(), group.micros);
            deferred.to_roam.push_back(std::mem::take(group));
            self.begin_roaming(deferred, worker, micros, to_visit);
            return false;
        }
        if self.try_enqueue(group, worker, to_visit).is_ok() {
            return true;
        }
        // Whoever removes an obstacle takes this lock afterwards, so the group cannot be missed.
        let mut deferred = self.deferred.lock();
        let outcome = self.try_enqueue(group, worker, to_visit);
        outcome.map_err(|obstacle| deferred.add(std::mem::take(group), obstacle)).is_ok()
    }

    /// Queues the deferred groups that nothing holds back any more, as of `micros`.
    pub(super) fn admit_deferred(
        &self,
        deferred: &mut Deferred,
        worker: usize,
        micros: u64,
        to_visit: &mut ShardSet,
    ) {
        for mut group in std::mem::take(&mut deferred.behind_roaming) {
            group.micros = group.micros.max(micros);
            if let Err(obstacle) = self.try_enqueue(&mut group, worker, to_visit) {
                deferred.add(group, obstacle);
            }
        }
        self.begin_roaming(deferred, worker, micros, to_visit);
    }

    fn begin_roaming(
        &self,
        deferred: &mut Deferred,
        worker: usize,
        micros: u64,
        to_visit: &mut ShardSet,
    ) {
        while !deferred.is_right_taken
            && let Some(mut group) = deferred.to_roam.pop_front()
        {
            group.micros = group.micros.max(micros);
            match self.try_enqueue(&mut group, worker, to_visit) {
                Ok(()) => deferred.is_right_taken = true,
                Err(obstacle) => deferred.add(group, obstacle),
            }
        }
    }

    #[inline]
    fn try_enqueue(
        &self,
        group: &mut Group,
        worker: usize,
        to_visit: &mut ShardSet,
    ) -> Result<(), Obstacle> {
        group.micros = self.clock.advance(group.micros).ok_or(Obstacle::Roaming)?;
        self.server.count(worker, Counter::InboxLocks, group.shards.len());
        if let Some(shard) = group.shards.single().filter(|_| !roams(group)) {
            self.append(group, &mut [self.inboxes[shard].lock()], to_visit);
            return Ok(());
        }
        // Locking in ascending order rules out deadlock between senders.
        let mut queues: Vec<_> =
            group.shards.iter().map(|shard| self.inboxes[shard].lock()).collect();
        let heeded = group.marks_heeded.unwrap_or(u64::MAX);
        let paused =
            queues.iter().filter(|queue| queue.oldest_mark().is_some_and(|mark| mark < heeded));
        let paused: ShardSet = paused.map(|queue| queue.shard()).collect();
        if !paused.is_empty() {
            group.marks_heeded.get_or_insert_with(|| self.new_mark());
            return Err(Obstacle::Pauses(paused));
        } else if queues.iter().any(|queue| queue.is_roamed) {
            return Err(Obstacle::Roaming);
        }
        self.append(group, &mut queues, to_visit);
        Ok(())
    }

    #[inline]
    fn append(&self, group: &mut Group, queues: &mut [MutexGuard<Queue>], to_visit: &mut ShardSet) {
        if group.waited_keys.is_some_and(|version| version != self.waited_keys.version())
            && !group.parts.iter().all(|part| self.can_serve_waiters(part))
        {
            group.parts.iter_mut().for_each(|part| part.epoch = Part::STALE);
        }
        let micros = queues.iter().map(|queue| queue.last_micros).fold(group.micros, u64::max);
        let is_sequenced = group.orders_effects
            || group.publishes
            || queues.iter().any(|queue| self.effect_log.could_be_overtaken(queue.next_number()));
        if group.publishes {
            self.effect_log.expect_publishing();
        }
        for queue in queues.iter_mut() {
            queue.last_micros = micros;
            if queue.needs_visit() {
                *to_visit |= ShardSet::only(queue.shard());
            }
        }
        let mode = group.parts[0].mode;
        if mode == Mode::Long {
            queues.iter_mut().for_each(|queue| {
                self.mark(queue, |queue| queue.long_parts.push_back(self.new_mark()))
            });
        }
        // A long script on one shard is better left to that shard's own thread.
        let is_lent = mode != Mode::Batch && (mode != Mode::Long || queues.len() > 1);
        if let Some(mut part) = group.parts.pop_if(|_| is_lent) {
            part.micros = micros;
            part.numbers.extend(
                queues.iter_mut().filter(|_| is_sequenced).map(|queue| queue.take_number()),
            );
            let loan = Arc::new(Loan(Mutex::new(Some(part))));
            for queue in queues.iter_mut() {
                queue.is_roamed |= mode == Mode::Roaming;
                queue.items.push_back(Item::Lend(Arc::clone(&loan)));
            }
        }
        for (mut part, queue) in group.parts.drain(..).zip(queues) {
            part.micros = micros;
            part.numbers.extend(is_sequenced.then(|| queue.take_number()));
            queue.items.push_back(Item::Part(part));
        }
    }

    /// Whether a part will hold the shards of all the waiters that its calls may wake.
    #[cold]
    fn can_serve_waiters(&self, part: &Part) -> bool {
        if part.mode == Mode::Roaming || part.wanted == self.server.all_shards() {
            return true;
        }
        let (args, settings) = (part.requests.slices_from(0), self.server.settings());
        part.calls.iter().all(|call| {
            call.command().is_none_or(|command| {
                let args = &args[call.args.clone()];
                let reach = self.waited_keys.reach(&self.server, &settings, command, args);
                reach.is_some_and(|shards| part.wanted.covers(shards))
            })
        })
    }

    /// Takes back the shards of a part that `worker` has executed, and whose thread has the time `micros`.
    #[inline]
    pub(crate) fn return_shards(
        &self,
        part: &mut Part,
        worker: usize,
        micros: u64,
        to_visit: &mut ShardSet,
    ) {
        let has_roamed = part.mode == Mode::Roaming;
        if has_roamed {
            part.micros = self.clock.unpin(part.micros.max(micros));
        }
        self.server.count(worker, Counter::InboxLocks, part.shards.len());
        for shard in part.shards.drain(..) {
            *to_visit |= self.park(shard, has_roamed.then_some(part.micros));
        }
        if has_roamed {
            let deferred = &mut *self.deferred.lock();
            deferred.is_right_taken = false;
            self.admit_deferred(deferred, worker, part.micros, to_visit);
        } else if part.mode == Mode::Long {
            self.unmark(part.wanted, worker, micros, to_visit, |queue| {
                _ = queue.long_parts.pop_front()
            });
        }
    }

    /// Returns the shard as a set if its inbox must be visited.
    #[inline]
    fn park(&self, mut shard: Box<Shard>, roamed_until: Option<u64>) -> ShardSet {
        shard.end_loan(&self.server);
        self.victims.publish(&shard);
        let index = shard.index();
        let mut queue = self.inboxes[index].lock();
        if let Some(micros) = roamed_until {
            queue.end_roaming(micros);
        }
        if queue.park(shard) { ShardSet::only(index) } else { ShardSet::EMPTY }
    }
}
