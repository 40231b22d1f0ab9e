//! What the search module needs from the process: a clock, time at the end of loading, and to give way to RediSearch 1.

use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::ShardSet;
use slotwise_engine::module::Module;

use crate::loadmodule::is_redisearch_1;

const INTERVAL: Duration = Duration::from_millis(250);

/// `None` if a `loadmodule` line names RediSearch 1, which has the same commands and types.
pub(crate) fn module(settings: &Settings) -> Option<&'static Module> {
    let is_replaced = settings.loadmodule.iter().any(|words| is_redisearch_1(&words[0], settings));
    (!is_replaced).then_some(&slotwise_search::MODULE)
}

/// Completes the indexes that a log has defined after their keys, on all shards at once.
pub(crate) fn index_loaded_keys(shards: &Shards) {
    let mut unfinished = Vec::from_iter(0..shards.server().shard_count());
    while !unfinished.is_empty() {
        let (report, reports) = mpsc::channel();
        for shard in unfinished {
            let report = report.clone();
            shards.post(ShardSet::only(shard), move |ctx| {
                if slotwise_search::index_loaded_keys(ctx) {
                    _ = report.send(shard);
                }
            });
        }
        drop(report);
        unfinished = reports.into_iter().collect();
    }
}

/// Drops each temporary index and each cursor once it has been idle for its lifetime.
pub(crate) async fn drop_idle_indexes_and_cursors(shards: Arc<Shards>) {
    while shards.server().has_module(b"search") {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        slotwise_search::drop_idle_cursors(shards.server());
        if slotwise_search::has_idle_indexes(shards.server(), now) {
            shards.post_global(slotwise_search::drop_idle_indexes);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
