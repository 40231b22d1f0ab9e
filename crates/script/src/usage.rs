//! The calls and the time of one script or function.
//!
//! A call counts on the lowest shard that it holds. Only that shard's holder writes there, so
//! counting takes neither a lock nor an atomic addition, and no cache line is shared.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_engine::{Context, Shard};

/// By shard. Nothing is allocated for a script that never runs, nor for a shard that it avoids.
#[derive(Default)]
pub(crate) struct Usage(OnceLock<Box<[OnceLock<Box<Counters>>]>>);

#[derive(Default)]
#[repr(align(128))]
struct Counters {
    calls: AtomicU64,
    failed_calls: AtomicU64,
    nanos: AtomicU64,
    longest_nanos: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) calls: u64,
    pub(crate) failed_calls: u64,
    pub(crate) nanos: u64,
    pub(crate) longest_nanos: u64,
}

impl Usage {
    #[inline]
    pub(crate) fn add_call(&self, ctx: &Context, nanos: u64, has_failed: bool) {
        // The commands of a log that is replayed were counted when they first ran.
        if ctx.status().is_loading {
            return;
        }
        let shard_count = ctx.server().shard_count();
        let shards = self.0.get_or_init(|| (0..shard_count).map(|_| OnceLock::new()).collect());
        let shard = ctx.shards().next().map_or(0, Shard::index);
        let counters = shards[shard].get_or_init(Box::default);
        let add = |counter: &AtomicU64, more| counter.store(counter.load(Relaxed) + more, Relaxed);
        add(&counters.calls, 1);
        add(&counters.failed_calls, has_failed.into());
        add(&counters.nanos, nanos);
        counters.longest_nanos.store(nanos.max(counters.longest_nanos.load(Relaxed)), Relaxed);
    }

    pub(crate) fn totals(&self) -> Totals {
        self.counters().fold(Totals::default(), |sum, counters| Totals {
            calls: sum.calls + counters.calls.load(Relaxed),
            failed_calls: sum.failed_calls + counters.failed_calls.load(Relaxed),
            nanos: sum.nanos + counters.nanos.load(Relaxed),
            longest_nanos: sum.longest_nanos.max(counters.longest_nanos.load(Relaxed)),
        })
    }

    /// All shards must be held.
    pub(crate) fn reset(&self) {
        for Counters { calls, failed_calls, nanos, longest_nanos } in self.counters() {
            for counter in [calls, failed_calls, nanos, longest_nanos] {
                counter.store(0, Relaxed);
            }
        }
    }

    fn counters(&self) -> impl Iterator<Item = &Counters> {
        self.0.get().into_iter().flatten().filter_map(|shard| shard.get().map(Box::as_ref))
    }
}
