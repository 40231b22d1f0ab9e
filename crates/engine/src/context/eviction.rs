//! Evicting one shard's keys. The dispatcher decides which shard evicts, and how much.
//!
//! A shard adds up what it frees instead of measuring again, because the propagated deletions and
//! their events take memory too.

use std::cmp::Reverse;
use std::ops::Range;

use slotwise_config::{Criterion, Events, Policy};

use super::Context;
use crate::keyspace::{Item, Keys, LruClock};
use crate::{DispatchContext, Shard};

/// How many victims are chosen together, from as many times `maxmemory-samples` keys.
const BATCH: usize = 16;
/// One request takes at most one in so many of a shard's keys. After that, other shards may have
/// better victims.
const MAX_SHARE_DIVISOR: usize = 16;
/// How many bits of an idle time count, after the leading one, when shards are compared.
const IDLE_BITS: u32 = 3;
const SIZE_SAMPLES: usize = 5;
/// Low enough that a batch's scores can be added up.
const MAX_SCORE: u64 = u64::MAX / BATCH as u64;

struct Candidate {
    /// The higher the score, the sooner the key is evicted.
    score: u64,
    db: u16,
    /// Where the key lies in the buffer of sampled keys.
    key: Range<usize>,
}

impl Shard {
    /// How many keys the policy allows to be evicted.
    pub fn evictable_keys(&self) -> usize {
        let policy = self.shared.settings.maxmemory_policy;
        self.databases.iter().map(|database| evictable(&database.keys, policy)).sum()
    }

    /// The shard for which this is highest has the best victims.
    pub fn staleness(&self) -> u64 {
        self.staleness
    }

    /// The best victims of one sampling, best first. Their keys are left in `keys`.
    fn choose_victims(
        &mut self,
        clock: LruClock,
        mut rng: fastrand::Rng,
        keys: &mut Vec<u8>,
    ) -> Vec<Candidate> {
        let policy = self.shared.settings.maxmemory_policy;
        // Each database with evictable keys, and how many there are up to its end.
        let (mut databases, mut total) = (Vec::new(), 0);
        for (database, db) in self.databases.iter().zip(0..=u16::MAX) {
            if let count @ 1.. = evictable(&database.keys, policy) {
                total += count;
                databases.push((db, total));
            }
        }
        let Some(criterion) = policy.criterion().filter(|_| total > 0) else {
            return Vec::new();
        };
        let draws = match criterion {
            Criterion::Chance => BATCH,
            _ => BATCH * self.shared.settings.maxmemory_samples,
        };
        let mut candidates = Vec::with_capacity(draws);
        keys.clear();
        for _ in 0..draws {
            let draw = rng.usize(..total);
            let (db, _) = databases[databases.partition_point(|&(_, end)| end <= draw)];
            let table = &mut self.databases[usize::from(db)].keys;
            if let Some(item) = table.sample(matches!(policy, Policy::Volatile(_)), &mut rng) {
                let key = keys.len()..keys.len() + item.key().len();
                keys.extend_from_slice(item.key());
                candidates.push(Candidate { score: score(item, criterion, clock), db, key });
            }
        }
        candidates.sort_unstable_by_key(|candidate| Reverse(candidate.score));
        candidates.truncate(BATCH);
        let sum: u64 = candidates.iter().map(|candidate| candidate.score).sum();
        let mean = sum.div_ceil(candidates.len().max(1) as u64);
        // Shards that are about as stale as each other tie, and so evict side by side.
        let noise = match criterion {
            Criterion::LastUse | Criterion::LastChange => {
                (mean | 1).ilog2().saturating_sub(IDLE_BITS)
            }
            _ => 0,
        };
        self.staleness = mean >> noise << noise;
        candidates
    }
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

    /// Brings a held shard's [staleness](Shard::staleness) up to date.
    pub(super) fn judge_victims(&mut self, shard: usize) {
        if self.shared.settings.may_evict() {
            let (clock, rng) = (self.clock, self.rng());
            self.shards[shard].choose_victims(clock, rng, &mut Vec::new());
        }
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
            self.as_latency_event("evict-del", |ctx| {
                ctx.remove_and_propagate(shard, entry_ref, Events::EVICTED, "evicted");
            });
        }
        size
    }
}

impl DispatchContext<'_> {
    /// Evicts a bounded number of a held shard's keys in order to free `goal` bytes, and returns
    /// the bytes freed.
    pub fn evict(&mut self, shard: usize, goal: usize) -> usize {
        let shard = self.held.rank(shard);
        if !self.shared.enforces_maxmemory() {
            return 0;
        }
        let batches = match self.shared.settings.maxmemory_eviction_tenacity {
            100 => usize::MAX,
            tenacity => 4 + 6 * tenacity,
        };
        let mut left = self.shards[shard].evictable_keys().div_ceil(MAX_SHARE_DIVISOR);
        let (mut freed, mut keys, started) = (0, Vec::new(), self.server.platform.nanos());
        for _ in 0..batches.min(left.div_ceil(BATCH)) {
            let (clock, rng) = (self.clock, self.rng());
            let victims = self.shards[shard].choose_victims(clock, rng, &mut keys);
            for Candidate { db, key, .. } in victims.into_iter().take(left) {
                freed += self.in_database(db, |ctx| ctx.evict_key(shard, &keys[key]));
                left -= 1;
                if freed >= goal {
                    break;
                }
            }
            if freed >= goal {
                break;
            }
        }
        // In a small shard, the victims just taken may have been the only good ones.
        if self.shards[shard].evictable_keys() < BATCH * MAX_SHARE_DIVISOR * MAX_SHARE_DIVISOR {
            self.judge_victims(shard);
        }
        self.note_latency_since("eviction-cycle", started);
        freed
    }
}

fn evictable(keys: &Keys, policy: Policy) -> usize {
    match policy {
        Policy::NoEviction => 0,
        Policy::AllKeys(_) => keys.table().visible_len(),
        Policy::Volatile(_) => keys.expiry_totals().0 - keys.table().hidden_volatile_len(),
    }
}

fn score(item: &Item, criterion: Criterion, clock: LruClock) -> u64 {
    match criterion {
        Criterion::LastUse | Criterion::LastChange => clock.idle_seconds(item.lru()),
        Criterion::Frequency => (u8::MAX - clock.frequency(item.lru())).into(),
        Criterion::Expiry => item.expiry().map_or(0, |at| MAX_SCORE.saturating_sub(at)),
        Criterion::Chance => 0,
    }
}
