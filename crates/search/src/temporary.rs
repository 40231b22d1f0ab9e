//! Temporary indexes, which go with their documents once they have been idle for their lifetime.
//!
//! Uses only raise a flag. Whoever keeps the time calls [`has_idle_indexes`] a few times a second.

use std::sync::atomic::Ordering::Relaxed;

use slotwise_engine::{GlobalContext, Server};

use crate::catalog::{self, Index};

/// Whether [`drop_idle_indexes`] may have work. `now` is the Unix time in milliseconds.
pub fn has_idle_indexes(server: &Server, now: u64) -> bool {
    // A replica sees none of its primary's queries, and a load answers none, so that time is not idle.
    let is_on_hold = server.settings().replicaof.is_some() || server.status().is_loading;
    let entries = catalog::entries(server);
    let temporary = entries.indexes.values().filter(|index| index.lifetime.is_some());
    if is_on_hold {
        temporary.for_each(|index| index.usage.is_recent.store(true, Relaxed));
        return false;
    }
    // Every index is looked at, so that each one's time of use is kept.
    temporary.filter(|index| is_idle(index, now)).count() > 0
}

/// A replica leaves this to its primary.
pub fn drop_idle_indexes(ctx: &mut GlobalContext) {
    if ctx.removes_expired() && !ctx.is_replaying() {
        let now = ctx.now();
        let idle = catalog::all(ctx.server()).into_iter().filter(|index| is_idle(index, now));
        idle.for_each(|index| catalog::drop_index(ctx, index, true));
    }
}

fn is_idle(index: &Index, now: u64) -> bool {
    let Some(lifetime) = index.lifetime else { return false };
    if index.usage.is_recent.swap(false, Relaxed) {
        index.usage.idle_since.store(now, Relaxed);
    }
    now.saturating_sub(index.usage.idle_since.load(Relaxed)) >= lifetime
}
