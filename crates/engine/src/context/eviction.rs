//! Evicting keys to stay within `maxmemory`.
//!
//! A round of eviction holds all shards and draws its samples evenly from all their keys, so it
//! picks the victims that one big table would give, however the keys are spread. It adds up what
//! it frees instead of measuring again, because its own log entries and events take memory too.

use std::cmp::Reverse;
use std::ops::Range;

use slotwise_config::{Criterion, Events, Policy};

use super::Context;
use crate::DispatchContext;
use crate::keyspace::{Item, Keys, LruClock};

/// How many victims are chosen together, from as many times `maxmemory-samples` keys.
const BATCH: usize = 16;
/// A round frees this share of the limit beyond what it must, so that rounds are not too frequent.
const MARGIN_DIVISOR: usize = 256;
const MAX_MARGIN: usize = 64 * 1024;
const SIZE_SAMPLES: usize = 5;
/// More unwritten chunks than a snapshot's own walk leaves.
const MAX_BACKLOG_PER_SHARD: usize = 4;

/// How a round of eviction ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eviction {
    /// The server is within its limit.
    Enough,
    /// The round has had its time, and another should follow.
    Unfinished,
    /// Memory is about to be freed elsewhere, so it is too early to tell.
    Postponed,
    /// The server is over its limit, and the policy allows no more victims.
    Exhausted,
}

struct Candidate {
    /// The higher the score, the sooner the key is evicted.
    score: u64,
    shard: usize,
    db: u16,
    /// Where the key lies in the buffer of sampled keys.
    key: Range<usize>,
}

impl Context<'_> {
    /// Whether the server was out of memory when the running command was planned.
    #[inline]
    pub fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory
    }

    #[inline]
    pub fn set_out_of_memory(&mut self, is_out_of_memory: bool) {
        self.is_out_of_memory = is_out_of_memory;
    }

    /// Whether deleted data still takes memory: on its way to be freed, or kept for a snapshot. A
    /// snapshot saves each victim first, so evicting faster than the file is written would free
    /// nothing.
    fn is_freeing(&self) -> bool {
        self.server.heap().pending_frees() > 0
            || self.shards[0].backlog.strong_count()
                > MAX_BACKLOG_PER_SHARD * (self.shards.len() + 1)
            || self.shards().any(|shard| !shard.flushed.is_empty())
    }

    /// The best victims of one sampling, best first. Their keys are left in `keys`.
    fn choose_victims(&mut self, keys: &mut Vec<u8>) -> Vec<Candidate> {
        let (criterion, expiring) = match self.shared.settings.maxmemory_policy {
            Policy::NoEviction => return Vec::new(),
            Policy::AllKeys(criterion) => (criterion, false),
            Policy::Volatile(criterion) => (criterion, true),
        };
        let eligible = |keys: &Keys| {
            if expiring { keys.expiry_totals().0 } else { keys.table().len() }
        };
        // Each table with eligible keys, and how many there are up to its end.
        let (mut tables, mut total) = (Vec::new(), 0);
        for (shard, held) in self.shards().enumerate() {
            for db in (0..self.shared.settings.databases).filter(|&db| eligible(held.keys(db)) > 0)
            {
                total += eligible(held.keys(db));
                tables.push((shard, db, total));
            }
        }
        let draws = match criterion {
            _ if total == 0 => 0,
            Criterion::Chance => BATCH,
            _ => BATCH * self.shared.settings.maxmemory_samples,
        };
        let (mut rng, mut candidates) = (self.rng(), Vec::with_capacity(draws));
        keys.clear();
        for _ in 0..draws {
            let draw = rng.usize(..total);
            let (shard, db, _) = tables[tables.partition_point(|&(.., end)| end <= draw)];
            let table = &mut self.shards[shard].databases[usize::from(db)].keys;
            if let Some(item) = table.sample(expiring, &mut rng) {
                let key = keys.len()..keys.len() + item.key().len();
                keys.extend_from_slice(item.key());
                candidates.push(Candidate {
                    score: score(item, criterion, self.clock),
                    shard,
                    db,
                    key,
                });
            }
        }
        candidates.sort_unstable_by_key(|candidate| Reverse(candidate.score));
        candidates.truncate(BATCH);
        candidates
    }

    /// Returns the bytes freed, which are none if the key was drawn twice.
    fn evict_key(&mut self, shard: usize, key: &[u8]) -> usize {
        let table = self.keys(shard).table();
        let Ok(entry_ref) = table.find(key) else { return 0 };
        let size = table[entry_ref].memory_usage(SIZE_SAMPLES);
        if self.has_expired(&table[entry_ref]) {
            self.expire(shard, entry_ref);
        } else {
            self.shards[shard].stats.evicted_keys += 1;
            self.remove_and_propagate(shard, entry_ref, Events::EVICTED, "evicted");
        }
        size
    }
}

impl DispatchContext<'_> {
    /// Evicts a bounded number of keys. All shards must be held.
    pub fn evict(&mut self) -> Eviction {
        assert!(self.holds_everything(), "victims come from all shards");
        // Asked before measuring, or memory that is being freed could be counted and then be gone.
        let was_freeing = self.is_freeing();
        let excess = self.server.excess_memory(&self.shared);
        if excess == 0 {
            return Eviction::Enough;
        } else if was_freeing {
            return Eviction::Postponed;
        }
        let goal = excess + (self.shared.settings.maxmemory / MARGIN_DIVISOR).min(MAX_MARGIN);
        let batches = match self.shared.settings.maxmemory_eviction_tenacity {
            100 => usize::MAX,
            tenacity => 4 + 6 * tenacity,
        };
        let (mut freed, mut keys, mut shortfall) = (0, Vec::new(), Eviction::Unfinished);
        for _ in 0..batches {
            let victims = self.choose_victims(&mut keys);
            if victims.is_empty() {
                shortfall = Eviction::Exhausted;
                break;
            }
            for Candidate { shard, db, key, .. } in victims {
                freed += self.in_database(db, |ctx| ctx.evict_key(shard, &keys[key]));
                if freed >= goal {
                    return Eviction::Enough;
                }
            }
        }
        if freed >= excess { Eviction::Enough } else { shortfall }
    }
}

fn score(item: &Item, criterion: Criterion, clock: LruClock) -> u64 {
    match criterion {
        Criterion::LastUse | Criterion::LastChange => clock.idle_seconds(item.lru()),
        Criterion::Frequency => (u8::MAX - clock.frequency(item.lru())).into(),
        Criterion::Expiry => item.expiry().map_or(0, |at| u64::MAX - at),
        Criterion::Chance => 0,
    }
}
