//! What each shard has to evict, so that any worker can choose a shard without holding one.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use slotwise_engine::{Shard, ShardSet};

pub(crate) struct Victims(Box<[CachePadded<Figures>]>);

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
        Self((0..shard_count).map(|_| CachePadded::default()).collect())
    }

    /// Comes before the replies of the work just done, so a client's next write sees its last one here.
    #[inline]
    pub(super) fn publish(&self, shard: &Shard) {
        if shard.shared().settings.maxmemory > 0 {
            let figures = &self.0[shard.index()];
            figures.staleness.store(shard.staleness(), Relaxed);
            figures.keys.store(shard.evictable_keys(), Release);
        }
    }

    pub(crate) fn supply(&self, shards: ShardSet) -> Supply {
        let mut supply = Supply::default();
        for shard in shards.iter() {
            let Figures { keys, staleness, promised } = &*self.0[shard];
            if let keys @ 1.. = keys.load(Acquire) {
                supply.keys += keys;
                supply.shards.push((shard, supply.keys, staleness.load(Relaxed)));
            }
            supply.promised += promised.load(Acquire);
        }
        supply
    }

    pub(crate) fn promise(&self, shard: usize, bytes: usize) {
        self.0[shard].promised.fetch_add(bytes, AcqRel);
    }

    pub(crate) fn settle(&self, shard: usize, bytes: usize) {
        self.0[shard].promised.fetch_sub(bytes, AcqRel);
    }
}

impl Supply {
    /// Draws keys evenly from all the shards, and gives the stalest of their shards. So victims come
    /// from where sampling one big table would find them, however the keys are spread.
    pub(crate) fn choose(&self, draws: usize, rng: &mut fastrand::Rng) -> Option<usize> {
        let drawn = (0..draws).filter(|_| self.keys > 0).map(|_| {
            let key = rng.usize(..self.keys);
            self.shards[self.shards.partition_point(|&(_, end, _)| end <= key)]
        });
        drawn.max_by_key(|&(.., staleness)| staleness).map(|(shard, ..)| shard)
    }
}
