//! Evicting one shard's keys. The dispatcher decides which shard evicts, and how much.
//!
//! A shard adds up what it frees instead of measuring again, because the propagated deletions and
//! their events take memory too.

use std::cmp::Reverse;
use std::ops::Range;

use slotwise_collections::Hint;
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
/// A shard is sampled again once its keys have grown by one in so many.
const GROWTH_DIVISOR: usize = 8;
const SIZE_SAMPLES: usize = 5;
/// Low enough that a batch's scores can be added up.
const MAX_SCORE: u64 = u64::MAX / BATCH as u64;

struct Candidate {
    /// The higher the score, the sooner the key is evicted.
    score: u64,
    db: u16,
    hint: Hint,
}

/// The outcome of a sampling, and buffers that the next one uses again.
#[derive(Default)]
struct Batch {
    /// Best first, each with the place of its key in `keys`.
    victims: Vec<(Candidate, Range<usize>)>,
    keys: Vec<u8>,
    candidates: Vec<Candidate>,
    picks: Vec<Hint>,
    shares: Vec<Share>,
}

/// A database with evictable keys.
struct Share {
    db: u16,
    /// How many evictable keys there are up to the end of this database.
    end: usize,
    draws: usize,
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

    /// Leaves the best victims of one sampling in `batch`.
    fn choose_victims(&mut self, clock: LruClock, rng: &mut fastrand::Rng, batch: &mut Batch) {
        let Batch { victims, keys, candidates, picks, shares } = batch;
        let (policy, mut total) = (self.shared.settings.maxmemory_policy, 0);
        victims.clear();
        keys.clear();
        shares.clear();
        for (database, db) in self.databases.iter().zip(0..=u16::MAX) {
            if let count @ 1.. = evictable(&database.keys, policy) {
                total += count;
                shares.push(Share { db, end: total, draws: 0 });
            }
        }
        self.sampled_from = (policy, total);
        let Some(criterion) = policy.criterion().filter(|_| total > 0) else { return };
        let draws = match criterion {
            Criterion::Chance => BATCH,
            _ => BATCH * self.shared.settings.maxmemory_samples,
        };
        divide(draws, total, shares, rng);
        candidates.reserve(draws);
        for &Share { db, draws, .. } in &*shares {
            let source = &mut self.databases[usize::from(db)].keys;
            source.sample(matches!(policy, Policy::Volatile(_)), draws, rng, picks);
            candidates.extend(picks.iter().filter_map(|&hint| {
                let score = score(source.table().hinted(hint)?, criterion, clock);
                Some(Candidate { score, db, hint })
            }));
        }
        let rank = |candidate: &Candidate| Reverse(candidate.score);
        if candidates.len() > BATCH {
            candidates.select_nth_unstable_by_key(BATCH, rank);
            candidates.truncate(BATCH);
        }
        candidates.sort_unstable_by_key(rank);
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
        // A removal may move the other entries, so a victim is known by its key.
        victims.extend(candidates.drain(..).filter_map(|candidate| {
            let (item, start) =
                (self.keys(candidate.db).table().hinted(candidate.hint)?, keys.len());
            item.prefetch_expiry();
            keys.extend_from_slice(item.key());
            Some((candidate, start..keys.len()))
        }));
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
            let (clock, rng) = (self.clock, &mut self.rng());
            self.shards[shard].choose_victims(clock, rng, &mut Batch::default());
        }
    }

    /// Returns the bytes freed, which are none if the key was drawn twice.
    fn evict_key(&mut self, shard: usize, key: &[u8], hint: Hint) -> usize {
        let table = self.keys(shard).table();
        let Ok(entry_ref) = table.find_hinted(key, hint) else { return 0 };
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
    /// Samples each held shard that has gained many keys, or a new policy, since its last sample. A shard
    /// that fills between two rounds of the cron would otherwise pass for fresh, and others would evict.
    #[inline]
    pub fn judge_new_victims(&mut self) {
        for index in 0..self.shards.len() {
            let shard = &self.shards[index];
            let (settings, (policy, keys)) = (&shard.shared.settings, shard.sampled_from);
            if settings.maxmemory > 0
                && settings.may_evict()
                && (settings.maxmemory_policy != policy
                    || shard.evictable_keys() > keys + keys / GROWTH_DIVISOR)
            {
                self.judge_victims(index);
            }
        }
    }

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
        let (mut freed, started) = (0, self.server.platform.nanos());
        let (clock, rng, batch) = (self.clock, &mut self.rng(), &mut Batch::default());
        for _ in 0..batches.min(left.div_ceil(BATCH)) {
            self.shards[shard].choose_victims(clock, rng, batch);
            for (Candidate { db, hint, .. }, key) in batch.victims.drain(..).take(left) {
                freed += self.in_database(db, |ctx| ctx.evict_key(shard, &batch.keys[key], hint));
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

/// Deals `draws` out to the databases by chance, in proportion to their shares of the `total` keys.
fn divide(draws: usize, total: usize, shares: &mut [Share], rng: &mut fastrand::Rng) {
    if let [only] = shares {
        only.draws = draws;
        return;
    }
    for _ in 0..draws {
        let key = rng.usize(..total);
        shares[shares.partition_point(|share| share.end <= key)].draws += 1;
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
