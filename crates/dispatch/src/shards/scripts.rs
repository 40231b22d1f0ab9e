//! What a script does to the inboxes while it runs. [`ordering`](super::ordering) says why.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_engine::{Counter, Shard, ShardSet};

use super::Shards;
use crate::inbox::{Item, Pause, Queue};
use crate::part::{Number, Origin};

impl Shards {
    /// The shards that long scripts hold. Planning keeps away from them where it can.
    #[inline]
    pub(crate) fn stalled(&self) -> ShardSet {
        let [low, high] = self.stalled.each_ref().map(|word| u128::from(word.load(Relaxed)));
        ShardSet::from_bits(high << 64 | low)
    }

    /// Puts the roaming script, which runs in `worker`'s thread, in line for one more shard. Gives its
    /// number there, the time of the work before it, and the shard too if that was idle.
    pub(crate) fn ask_for_shard(
        &self,
        shard: usize,
        worker: usize,
        to_visit: &mut ShardSet,
    ) -> (Number, u64, Option<Box<Shard>>) {
        self.server.count(worker, Counter::InboxLocks, 1);
        let mut queue = self.inboxes[shard].lock();
        queue.is_roamed = true;
        let idle = if queue.items.is_empty() { queue.lend(&self.server) } else { None };
        if idle.is_none() {
            queue.items.push_back(Item::LendToScript(worker));
            if queue.needs_visit() {
                *to_visit |= ShardSet::only(shard);
            }
        }
        (queue.take_number(), queue.last_micros, idle)
    }

    /// Gives the roaming script its time, which is `micros` at the earliest.
    pub(crate) fn pin_clock(&self, micros: u64) -> u64 {
        self.clock.pin(micros)
    }

    /// Marks the inboxes of the `shards` that a pausing script holds. The script is this `unit` of this `part`.
    pub(crate) fn begin_pause(&self, shards: ShardSet, part: Origin, unit: u32) {
        for shard in shards.iter() {
            let pause = Some(Pause { mark: self.new_mark(), part, unit, retracted: Vec::new() });
            self.mark(&mut self.inboxes[shard].lock(), |queue| queue.pause = pause);
        }
    }

    /// Removes the marks of a script that has ended, and returns the units of its part that have been
    /// retracted meanwhile.
    pub(crate) fn end_pause(
        &self,
        shards: ShardSet,
        worker: usize,
        micros: u64,
        to_visit: &mut ShardSet,
    ) -> Vec<Range<u32>> {
        let mut retracted = Vec::new();
        self.unmark(shards, worker, micros, to_visit, |queue| {
            retracted.extend(queue.pause.take().into_iter().flat_map(|pause| pause.retracted));
        });
        retracted
    }

    pub(super) fn new_mark(&self) -> u64 {
        self.marks.fetch_add(1, Relaxed)
    }

    /// Makes a change that may stall an inbox, or end its stall.
    pub(super) fn mark(&self, queue: &mut Queue, change: impl FnOnce(&mut Queue)) {
        change(queue);
        let (word, bit) = (&self.stalled[queue.shard() / 64], 1 << (queue.shard() % 64));
        if queue.oldest_mark().is_some() {
            word.fetch_or(bit, Relaxed);
        } else {
            word.fetch_and(!bit, Relaxed);
        }
    }

    /// Removes a long script's mark from the inboxes of `shards`, and lets in the groups that have waited.
    pub(super) fn unmark(
        &self,
        shards: ShardSet,
        worker: usize,
        micros: u64,
        to_visit: &mut ShardSet,
        mut remove: impl FnMut(&mut Queue),
    ) {
        let deferred = &mut *self.deferred.lock();
        shards.iter().for_each(|shard| self.mark(&mut self.inboxes[shard].lock(), &mut remove));
        deferred.end_pauses(shards);
        self.admit_deferred(deferred, worker, micros, to_visit);
    }
}
