//! What the search module needs from the process: a clock, and to give way to RediSearch 1.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::module::Module;

use crate::loadmodule::is_redisearch_1;

const INTERVAL: Duration = Duration::from_millis(250);

/// `None` if a `loadmodule` line names RediSearch 1, which has the same commands and types.
pub(crate) fn module(settings: &Settings) -> Option<&'static Module> {
    let is_replaced = settings.loadmodule.iter().any(|words| is_redisearch_1(&words[0], settings));
    (!is_replaced).then_some(&slotwise_search::MODULE)
}

/// Drops each temporary index and each cursor once it has been idle for its lifetime.
pub(crate) async fn drop_idle_indexes(shards: Arc<Shards>) {
    while shards.server().has_module(b"search") {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        slotwise_search::drop_idle_cursors(shards.server());
        if slotwise_search::has_idle_indexes(shards.server(), now) {
            shards.post_global(slotwise_search::drop_idle_indexes);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
