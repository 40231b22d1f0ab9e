//! What starting, stopping and WAITAOF need to know of replication, which is built on this crate.

use std::time::Duration;

use slotwise_engine::{GlobalContext, Server};

use crate::{Persistence, StoredPosition};

/// What a stopping server does once its replicas are level. If it returns, the server stays up.
pub type FinishShutdown = Box<dyn FnOnce(&mut GlobalContext, StoredPosition) + Send>;

/// Where these get a context, it holds all shards.
pub trait Replicas: Sync {
    /// Says where the data stands that has been loaded at the start.
    fn resume(&self, ctx: &mut GlobalContext, position: StoredPosition);

    /// Where the data stands after the latest entry of the log.
    fn position(&self, server: &Server) -> StoredPosition;

    /// Holds writes back, and waits with so much `timeout` for the replicas to get those made.
    fn begin_stop(&self, ctx: &mut GlobalContext, timeout: Duration, finish: FinishShutdown);

    /// False if no stop has begun.
    fn abort_stop(&self, ctx: &mut GlobalContext) -> bool;

    fn is_stopping(&self, server: &Server) -> bool;

    /// The offset that follows the latest write in the log.
    fn last_write(&self, server: &Server) -> u64;

    /// How many replicas have synced their own logs up to `offset`. If fewer than `wanted`, the
    /// clients that wait on the first shard get another turn when there is news.
    fn count_synced(&self, server: &Server, offset: u64, wanted: usize) -> usize;
}

/// Call this before [`start`](crate::start).
pub fn attach(server: &Server, replicas: &'static dyn Replicas) {
    Persistence::of(server).replicas.get_or_init(|| replicas);
}

pub(crate) fn of(server: &Server) -> Option<&'static dyn Replicas> {
    Persistence::of(server).replicas.get().copied()
}
