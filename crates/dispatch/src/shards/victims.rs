//! What each shard has to evict, so that any worker can choose a shard without holding one.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use slotwise_config::{Criterion, Settings};
use slotwise_engine::{Server, Shard, ShardSet};

/// A shard is chosen to free about so many bytes at a time.
pub(crate) const EVICTION_STEP: usize = 32 * 1024;
/// For each of `maxmemory-samples`, how many keys' shards compete for a step.
const DRAWS_PER_SAMPLE: usize = 4;

/// What a full cache keeps free, so that writes seldom have to wait: about what a tick of each worker adds.
pub(crate) fn headroom(settings: &Settings) -> usize {
    (settings.maxmemory / 64).min(settings.shards << 20)
}

/// What a round of eviction frees beyond what it must, so that rounds are not too frequent.
pub(crate) fn margin(settings: &Settings) -> usize {
    (settings.maxmemory / 256).min(64 * 1024)
}

/// Nothing while earlier victims are still being freed, since they may be enough.
pub(crate) fn most_to_evict(server: &Server, settings: &Settings) -> usize {
    if server.heap().pending_frees() > 0 {
        return 0;
    }
    server.heap().data().saturating_sub(settings.maxmemory - headroom(settings) - margin(settings))
}

pub(crate) struct Victims {
    figures: Box<[CachePadded<Figures>]>,
    /// Whether the data has passed the limit, and has stayed near it since.
    is_full: AtomicBool,
}

#[derive(Default)]
struct Figures {
    keys: AtomicUsize,
    staleness: AtomicU64,
    /// The bytes that the shard has been asked to free, in requests that have not come back.
    promised: AtomicUsize,
}

/// The figures of some shards, read at one time.
#[derive(Default)]
pub(crate) struct Supply {
    pub(crate) keys: usize,
    pub(crate) promised: usize,
    /// Each shard that has victims, with the number of keys up to its end and its staleness.
    shards: Vec<(usize, usize, u64)>,
}

impl Victims {
    pub(super) fn new(shard_count: usize) -> Self {
        let figures = (0..shard_count).map(|_| CachePadded::default()).collect();
        Self { figures, is_full: AtomicBool::new(false) }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        if self.is_full() != is_full {
            self.is_full.store(is_full, Relaxed);
        }
    }

    /// Comes before the replies of the work just done, so a client's next write sees its last one here.
    #[inline]
    pub(crate) fn publish(&self, shard: &Shard) {
        if shard.shared().settings.maxmemory > 0 {
            let figures = &self.figures[shard.index()];
            figures.staleness.store(shard.staleness(), Relaxed);
            figures.keys.store(shard.evictable_keys(), Release);
        }
    }

    pub(crate) fn supply(&self, shards: ShardSet) -> Supply {
        let mut supply = Supply::default();
        for shard in shards.iter() {
            let Figures { keys, staleness, promised } = &*self.figures[shard];
            if let keys @ 1.. = keys.load(Acquire) {
                supply.keys += keys;
                supply.shards.push((shard, supply.keys, staleness.load(Relaxed)));
            }
            supply.promised += promised.load(Acquire);
        }
        supply
    }

    pub(crate) fn promise(&self, shard: usize, bytes: usize) {
        self.figures[shard].promised.fetch_add(bytes, AcqRel);
    }

    pub(crate) fn settle(&self, shard: usize, bytes: usize) {
        self.figures[shard].promised.fetch_sub(bytes, AcqRel);
    }
}

impl Supply {
    /// Draws keys evenly from all the shards, and gives the stalest of their shards. So victims come
    /// from where sampling one big table would find them, however the keys are spread.
    pub(crate) fn choose(&self, settings: &Settings, rng: &mut fastrand::Rng) -> Option<usize> {
        let draws = match settings.maxmemory_policy.criterion() {
            Some(Criterion::Chance) => 1,
            _ => settings.maxmemory_samples * DRAWS_PER_SAMPLE,
        };
        let drawn = (0..draws).filter(|_| self.keys > 0).map(|_| {
            let key = rng.usize(..self.keys);
            self.shards[self.shards.partition_point(|&(_, end, _)| end <= key)]
        });
        drawn.max_by_key(|&(.., staleness)| staleness).map(|(shard, ..)| shard)
    }
}
