//! Keeping to `maxmemory`.
//!
//! A worker that finds the server over its limit starts a *round*: it asks the shards with the
//! stalest keys to free the excess, less what other workers have asked for already. Each shard evicts
//! by itself, between two commands.
//!
//! Over the limit, a command that could add to the data is not planned. Its connection waits here until
//! the round is over, and then has its turn for one dispatch. Other commands go on meanwhile. So that this
//! is rare, a cache that has filled up goes on evicting to keep some [`headroom`].

use slotwise_config::Policy;
use slotwise_engine::ShardSet;

use super::Worker;
use crate::connection::Activity;
use crate::dispatch::Task;
use crate::part::Op;
use crate::plan::Pressure;
use crate::shards::{EVICTION_STEP, Supply, headroom, margin};

/// Evicting a key frees at least so many bytes.
const MIN_KEY_SIZE: usize = 16;
/// A round is split into no more than so many steps.
const MAX_REQUESTS: usize = 16;
/// A shard that has not answered a request in so many milliseconds is held up, as by a long script.
/// Other shards then evict in its place.
const PATIENCE: u64 = 50;
/// They do so only while they have at least one in so many of the victims. Otherwise they would lose
/// their keys in use, so writes wait.
const MIN_SHARE_DIVISOR: usize = 4;

#[derive(Default)]
pub(super) struct EvictionState {
    /// Connections whose next write waits for eviction.
    waiting: Vec<usize>,
    /// The requests that have not come back, oldest first, each as its shard and its time.
    requests: Vec<(usize, u64)>,
    /// The bytes that the round has yet to free before the waiting connections may go on. `None` if
    /// they must wait until there is room.
    shortfall: Option<usize>,
    /// The waiting connections have been made ready, and may write whatever the memory is by then.
    has_made_room: bool,
    /// The credit that the dispatches in flight have spent.
    pub(super) spent: usize,
    /// When to look again, if nothing else would prompt that.
    pub(super) next_round: Option<u64>,
}

impl Worker {
    /// What the next dispatch is planned under.
    #[inline]
    pub(super) fn pressure(&mut self) -> Pressure {
        let has_turn = std::mem::take(&mut self.eviction.has_made_room);
        if !self.shared.enforces_maxmemory() {
            Pressure::None
        } else if !has_turn && self.excess_memory() > 0 {
            self.judge_pressure()
        } else if self.shards.server.retains_flushed_tables() {
            Pressure::Clearing
        } else {
            Pressure::None
        }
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
        if self.excess_memory() == 0 {
            Pressure::None
        } else if supply.keys == 0 && supply.promised == 0 && !is_freeing {
            Pressure::OutOfMemory
        } else {
            Pressure::Undecided
        }
    }

    /// This worker's share of the memory that is free or sure to be evictable, less what is spent.
    /// `None` if parts can always make room.
    #[inline]
    pub(super) fn credit(&self) -> Option<usize> {
        let (server, shared) = (&self.shards.server, &self.shared);
        let evictable = match shared.settings.maxmemory_policy {
            _ if !shared.enforces_maxmemory() => return None,
            _ if server.retains_flushed_tables() => 0,
            Policy::AllKeys(_) => return None,
            Policy::Volatile(_) if self.shards.victims.is_full() => {
                self.shards.victims.supply(server.all_shards()).keys * MIN_KEY_SIZE
            }
            _ => 0,
        };
        let share = (server.free_memory(shared).unwrap_or(0) + evictable) / server.shard_count();
        Some(share.saturating_sub(self.eviction.spent))
    }

    /// The bytes to evict: those over the limit, and for a full cache its headroom.
    #[inline]
    fn shortage(&self) -> usize {
        let (victims, headroom) = (&self.shards.victims, headroom(&self.shared.settings));
        match self.shards.server.free_memory(&self.shared) {
            Err(excess) => {
                victims.set_full(true);
                excess + headroom
            }
            Ok(free) if victims.is_full() => {
                victims.set_full(free / 4 <= headroom);
                headroom.saturating_sub(free)
            }
            Ok(_) => 0,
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
            || (self.shared.settings.may_evict() && self.shortage() > 0)
        {
            self.look_after_eviction();
        }
    }

    #[inline(never)]
    fn look_after_eviction(&mut self) {
        let (server, now) = (&self.shards.server, self.now());
        let is_waited_for = !self.eviction.waiting.is_empty();
        if is_waited_for
            && (server.busy_reason().is_some() || self.judge_pressure() != Pressure::Undecided)
        {
            self.end_waiting();
        }
        let (server, eviction) = (&self.shards.server, &mut self.eviction);
        let is_waited_for = !eviction.waiting.is_empty();
        // No mail says that another thread has freed memory, or that a shard is held up.
        eviction.next_round = is_waited_for.then_some(now + 1);
        let overdue = eviction.requests.partition_point(|&(_, at)| now.abs_diff(at) >= PATIENCE);
        let mut held_up: ShardSet =
            eviction.requests[..overdue].iter().map(|&(shard, _)| shard).collect();
        if overdue > 0 {
            // The same script may well hold further shards.
            held_up |= self.shards.stalled();
        }
        let is_under_way = eviction.requests.iter().any(|&(shard, _)| !held_up.contains(shard));

        let supply = self.shards.victims.supply(server.all_shards().without(held_up));
        if self.shards.victims.supply(held_up).keys > supply.keys * (MIN_SHARE_DIVISOR - 1) {
            return;
        }
        let (is_freeing, excess, shortage) =
            (server.is_freeing(), self.excess_memory(), self.shortage());
        let unpromised = shortage.saturating_sub(supply.promised);
        if shortage == 0
            || supply.keys == 0
            || is_freeing
            || (is_under_way && unpromised < EVICTION_STEP)
        {
            return;
        }
        // Waiting connections need a round of their own, however small, to get their turn. It can count
        // on what other workers have asked for only if there are sure to be victims enough.
        let earns_turn = supply.promised == 0 || excess <= supply.keys * MIN_KEY_SIZE;
        let needed =
            excess.saturating_sub(supply.promised).max((is_waited_for && earns_turn).into());
        if !is_under_way {
            self.eviction.shortfall = earns_turn.then_some(needed);
        }
        let wanted = if unpromised > 0 { unpromised + margin(&self.shared.settings) } else { 0 };
        self.ask_to_evict(&supply, needed.max(wanted));
    }

    fn ask_to_evict(&mut self, supply: &Supply, bytes: usize) {
        let settings = &self.shared.settings;
        // Each request takes at least one key, however big.
        let step = EVICTION_STEP.max(settings.maxmemory / supply.keys);
        let requests = bytes.div_ceil(step).min(MAX_REQUESTS);
        let chosen = (0..requests).filter_map(|_| supply.choose(settings, &mut self.runner.rng));
        let mut chosen: Vec<_> = chosen.collect();
        chosen.sort_unstable();
        for same in chosen.chunk_by(usize::eq) {
            let (shard, bytes) = (same[0], bytes.div_ceil(requests) * same.len());
            self.shards.victims.promise(shard, bytes);
            self.eviction.requests.push((shard, self.now()));
            self.tasks.push(Task::new(Op::Evict(bytes), ShardSet::only(shard)));
        }
    }

    pub(super) fn take_back_eviction(&mut self, shard: usize, asked_for: usize, freed: usize) {
        self.shards.victims.settle(shard, asked_for);
        let (now, eviction) = (self.now(), &mut self.eviction);
        let oldest = eviction.requests.iter().position(|&(asked, _)| asked == shard);
        eviction.requests.remove(oldest.expect("the shard has been asked"));
        eviction.shortfall = eviction.shortfall.map(|bytes| bytes.saturating_sub(freed));
        eviction.next_round = Some(now);
        if eviction.shortfall.take_if(|bytes| *bytes == 0).is_some() && !eviction.waiting.is_empty()
        {
            eviction.has_made_room = true;
            self.end_waiting();
        }
    }

    fn end_waiting(&mut self) {
        self.eviction.waiting.drain(..).rev().for_each(|key| self.ready.push_front(key));
    }
}
