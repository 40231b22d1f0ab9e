//! Keeping to `maxmemory`.
//!
//! While the server is over its limit, a command that could add to it is not planned. Its connection
//! waits here for a round of eviction, whose outcome then holds for one dispatch: its commands run,
//! or are refused. Other commands go on meanwhile.

use slotwise_engine::Eviction;

use super::{CRON_INTERVAL, Worker};
use crate::connection::Activity;
use crate::part::Op;
use crate::plan::Pressure;

#[derive(Default)]
pub(super) struct EvictionState {
    /// Connections that are ready but for this.
    waiting: Vec<usize>,
    is_evicting: bool,
    /// What the latest round found, until the waiting connections have been planned.
    verdict: Option<Pressure>,
    /// When the latest round wants to be followed by another.
    pub(super) next_round: Option<u64>,
    /// When a round last found no victims.
    exhausted_at: u64,
}

impl Worker {
    /// What the next dispatch is planned under.
    #[inline]
    pub(super) fn pressure(&mut self) -> Pressure {
        match self.eviction.verdict.take() {
            _ if self.shards.server.excess_memory(&self.shared) == 0 => Pressure::None,
            verdict => verdict.unwrap_or(Pressure::Undecided),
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
        let (now, eviction) = (self.now(), &mut self.eviction);
        let is_due = match eviction.next_round {
            // A time further ahead means that the clock was set back.
            Some(at) => at != now + 1,
            None if eviction.is_evicting || eviction.verdict.is_some() => false,
            None => {
                !eviction.waiting.is_empty()
                    || (self.shared.settings.may_evict()
                        && now.abs_diff(eviction.exhausted_at) >= CRON_INTERVAL
                        && self.shards.server.excess_memory(&self.shared) > 0)
            }
        };
        if is_due {
            (eviction.is_evicting, eviction.next_round) = (true, None);
            self.add_task(Op::Evict, self.shards.server.all_shards());
        }
    }

    pub(super) fn end_eviction(&mut self, outcome: Eviction) {
        let (now, eviction) = (self.now(), &mut self.eviction);
        eviction.is_evicting = false;
        let verdict = match outcome {
            Eviction::Unfinished => return eviction.next_round = Some(now),
            Eviction::Postponed => return eviction.next_round = Some(now + 1),
            Eviction::Enough => Pressure::None,
            Eviction::Exhausted => {
                eviction.exhausted_at = now;
                Pressure::OutOfMemory
            }
        };
        for key in eviction.waiting.drain(..).rev() {
            eviction.verdict = Some(verdict);
            self.ready.push_front(key);
        }
    }
}
