//! A copy of one shard's figures, from which INFO and MEMORY STATS make their sums.

use super::{CommandStats, Loans, Slow};
use crate::keyspace::{ExpiryStats, KeySizes};
use crate::{Context, Shard};

/// The segments by which a key table's size is judged.
const TABLE_SAMPLES: usize = 64;

pub(crate) struct ShardReport {
    /// The databases that have keys.
    pub(crate) databases: Vec<DatabaseReport>,
    /// Each one's ID, and whether it has a timeout.
    pub(crate) blocked_clients: Vec<(u64, bool)>,
    /// The keys that clients wait for, and those among them whose deletion ends a wait.
    pub(crate) blocking_keys: usize,
    pub(crate) blocking_keys_on_nokey: usize,
    pub(crate) watched_keys: usize,
    pub(crate) tracked_keys: usize,
    pub(crate) tracked_items: usize,
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    pub(crate) expired_keys: u64,
    pub(crate) expiry: ExpiryStats,
    pub(crate) local_deadlines: usize,
    pub(crate) evicted_keys: u64,
    pub(crate) calls: u64,
    pub(crate) call_nanos: u64,
    pub(crate) slow: Slow,
    /// Only the errors, unless the figures per command were asked for.
    pub(crate) command_stats: CommandStats,
    pub(crate) loans: Loans,
    pub(crate) queue_depth: usize,
}

#[derive(Clone)]
pub(crate) struct DatabaseReport {
    pub(crate) db: u16,
    pub(crate) keys: usize,
    pub(crate) expiring: usize,
    pub(crate) expiry_sum: u128,
    pub(crate) subexpiring: usize,
    pub(crate) table_size: usize,
    pub(crate) sizes: KeySizes,
}

impl ShardReport {
    pub(crate) fn of_held_shards(ctx: &Context, per_command: bool) -> Vec<Self> {
        ctx.shards().map(|shard| Self::of(shard, per_command)).collect()
    }

    fn of(shard: &Shard, per_command: bool) -> Self {
        let (stats, databases) = (&shard.stats, shard.databases.iter().zip(0..=u16::MAX));
        let databases = databases.filter(|(database, _)| !database.keys.table().is_empty());
        let databases = databases.map(|(database, db)| {
            let (table, (expiring, expiry_sum)) =
                (database.keys.table(), database.keys.expiry_totals());
            DatabaseReport {
                db,
                keys: table.len(),
                expiring,
                expiry_sum,
                subexpiring: database.keys.subexpiring(),
                table_size: table.heap_size(TABLE_SAMPLES),
                sizes: database.keys.sizes(),
            }
        });
        let (waiters, queues) = (shard.waiters.iter(), || shard.waiters.queues());
        let local = shard.databases.iter().filter_map(|database| database.keys.local.as_ref());
        Self {
            databases: databases.collect(),
            blocked_clients: waiters
                .map(|it| (it.caller.address.id, it.deadline.is_some()))
                .collect(),
            blocking_keys: queues().count(),
            blocking_keys_on_nokey: queues().filter(|queue| queue.always_woken > 0).count(),
            watched_keys: shard.databases.iter().map(|database| database.watchers.len()).sum(),
            tracked_keys: shard.tracking_table.key_count(),
            tracked_items: shard.tracking_table.item_count(),
            hits: stats.hits.get(),
            misses: stats.misses.get(),
            expired_keys: stats.expired_keys,
            expiry: stats.expiry,
            local_deadlines: local.map(|deadlines| deadlines.count()).sum(),
            evicted_keys: stats.evicted_keys,
            calls: stats.command_stats.commands().map(|figures| figures.calls).sum(),
            call_nanos: stats.call_nanos,
            slow: stats.command_stats.slow(),
            command_stats: stats.command_stats.copy(per_command),
            loans: stats.loans.clone(),
            queue_depth: stats.queue_depth,
        }
    }

    /// The totals of each database that has keys, in order.
    pub(crate) fn databases(reports: &[Self]) -> Vec<DatabaseReport> {
        let mut shares: Vec<_> = reports.iter().flat_map(|it| &it.databases).cloned().collect();
        shares.sort_unstable_by_key(|share| share.db);
        shares.dedup_by(|share, total| {
            if share.db == total.db {
                total.keys += share.keys;
                total.expiring += share.expiring;
                total.expiry_sum += share.expiry_sum;
                total.subexpiring += share.subexpiring;
                total.table_size += share.table_size;
                total.sizes.merge(&share.sizes);
            }
            share.db == total.db
        });
        shares
    }
}
