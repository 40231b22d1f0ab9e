//! Keeping to `maxmemory`.
//!
//! A worker that finds the server over its limit starts a *round*: it asks the shards with the
//! stalest keys to free the excess, less what other workers have asked for already. Each shard evicts
//! by itself, between two commands.
//!
//! While there are victims enough, writes go on and overdraw the limit a little. Otherwise a command
//! that could add to the data is not planned. Its connection waits here until the round is over,
//! and then has its turn for one dispatch. Other commands go on meanwhile.

use slotwise_config::Criterion;
use slotwise_engine::ShardSet;

use super::Worker;
use crate::connection::Activity;
use crate::dispatch::Task;
use crate::part::Op;
use crate::plan::Pressure;
use crate::shards::Supply;

/// A round frees this share of the limit beyond what it must, so that rounds are not too frequent.
const MARGIN_DIVISOR: usize = 256;
const MAX_MARGIN: usize = 64 * 1024;
/// Writes need not wait while the excess is under this share of the limit.
const OVERDRAFT_DIVISOR: usize = 32;
/// Evicting a key frees at least so many bytes.
const MIN_KEY_SIZE: usize = 16;
/// A round is split into requests of about this many bytes, but no more than so many requests.
const REQUEST_SIZE: usize = 32 * 1024;
const MAX_REQUESTS: usize = 8;
/// For each of `maxmemory-samples`, how many keys' shards compete for a request.
const DRAWS_PER_SAMPLE: usize = 4;

#[derive(Default)]
pub(super) struct EvictionState {
    /// Connections whose next write waits for eviction.
    waiting: Vec<usize>,
    /// The shards whose requests have not come back.
    asked: ShardSet,
    /// The bytes that the round has yet to free before the waiting connections may go on.
    shortfall: usize,
    /// The waiting connections have been made ready, and may write whatever the memory is by then.
    has_made_room: bool,
    /// When to look again, if nothing else would prompt that.
    pub(super) next_round: Option<u64>,
}

impl Worker {
    /// What the next dispatch is planned under.
    #[inline]
    pub(super) fn pressure(&mut self) -> Pressure {
        if std::mem::take(&mut self.eviction.has_made_room) || self.excess_memory() == 0 {
            return Pressure::None;
        }
        self.judge_pressure()
    }

    #[inline]
    fn excess_memory(&self) -> usize {
        self.shards.server.excess_memory(&self.shared)
    }

    #[cold]
    fn judge_pressure(&self) -> Pressure {
        let (server, victims) = (&self.shards.server, &self.shards.victims);
        let (supply, is_freeing) = (victims.supply(server.all_shards()), server.is_freeing());
        // Measured last, or memory could be counted that has been freed since the others were read.
        let excess = self.excess_memory();
        let overdraft = self.shared.settings.maxmemory / OVERDRAFT_DIVISOR;
        if excess <= overdraft.min(supply.keys * MIN_KEY_SIZE) {
            Pressure::None
        } else if supply.keys == 0 && supply.promised == 0 && !is_freeing {
            Pressure::OutOfMemory
        } else {
            Pressure::Undecided
        }
    }

    /// Sets aside a connection whose next command must wait, unless it has a run to finish first.
    pub(super) fn wait_for_eviction(&mut self, key: usize) {
        let activity = &mut self.connections[key].activity;
        if let Activity::Idle = activity {
            *activity = Activity::Ready;
            self.eviction.waiting.push(key);
        }
    }

    /// Starts a round of eviction, if one is called for.
    #[inline]
    pub(super) fn evict_if_needed(&mut self) {
        self.eviction.next_round = None;
        if !self.eviction.waiting.is_empty()
            || (self.shared.settings.may_evict() && self.excess_memory() > 0)
        {
            self.look_after_eviction();
        }
    }

    #[inline(never)]
    fn look_after_eviction(&mut self) {
        let (server, stalled) = (&self.shards.server, self.shards.stalled());
        let is_waited_for = !self.eviction.waiting.is_empty();
        // A script may stall a shard that has been asked, and others may be freeing memory. Neither sends word.
        self.eviction.next_round = is_waited_for.then_some(self.now() + 1);
        if !self.eviction.asked.without(stalled).is_empty() {
            return;
        }
        let supply = self.shards.victims.supply(server.all_shards().without(stalled));
        let (is_freeing, excess) = (server.is_freeing(), self.excess_memory());
        let unpromised = excess.saturating_sub(supply.promised);
        if excess > 0 && supply.keys > 0 && !is_freeing {
            let margin = (self.shared.settings.maxmemory / MARGIN_DIVISOR).min(MAX_MARGIN);
            // Waiting connections need a round of their own, however small, to get their turn.
            self.eviction.shortfall = unpromised.max(is_waited_for.into());
            self.ask_to_evict(
                &supply,
                self.eviction.shortfall + if unpromised > 0 { margin } else { 0 },
            );
        } else if is_waited_for
            && (excess == 0
                || server.busy_reason().is_some()
                || self.judge_pressure() != Pressure::Undecided)
        {
            self.end_waiting();
        }
    }

    fn ask_to_evict(&mut self, supply: &Supply, bytes: usize) {
        let settings = &self.shared.settings;
        let draws = match settings.maxmemory_policy.criterion() {
            Some(Criterion::Chance) => 1,
            _ => settings.maxmemory_samples * DRAWS_PER_SAMPLE,
        };
        let requests = bytes.div_ceil(REQUEST_SIZE).min(MAX_REQUESTS);
        for shard in (0..requests).filter_map(|_| supply.choose(draws, &mut self.runner.rng)) {
            let bytes = bytes.div_ceil(requests);
            self.shards.victims.promise(shard, bytes);
            self.eviction.asked |= ShardSet::only(shard);
            self.tasks.push(Task::new(Op::Evict(bytes), ShardSet::only(shard)));
        }
    }

    pub(super) fn take_back_eviction(&mut self, shard: usize, asked_for: usize, freed: usize) {
        self.shards.victims.settle(shard, asked_for);
        let (now, eviction) = (self.now(), &mut self.eviction);
        eviction.asked = eviction.asked.without(ShardSet::only(shard));
        eviction.shortfall = eviction.shortfall.saturating_sub(freed);
        if eviction.shortfall > 0 {
            eviction.next_round = Some(now);
        } else if !eviction.waiting.is_empty() {
            eviction.has_made_room = true;
            self.end_waiting();
        }
    }

    fn end_waiting(&mut self) {
        self.eviction.waiting.drain(..).rev().for_each(|key| self.ready.push_front(key));
    }
}
