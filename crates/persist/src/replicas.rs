//! What starting, stopping and WAITAOF need to know of replication, which is built on this crate.

use std::time::Duration;

use slotwise_engine::{Context, GlobalContext, Server};

use crate::{Persistence, StoredPosition};

/// What a stopping server does once its replicas have caught up. If this returns, the server stays
/// up.
pub type FinishShutdown = Box<dyn FnOnce(&mut GlobalContext, StoredPosition) + Send>;

/// Replication, as persistence sees it.
pub trait Replicas: Sync {
    /// Takes the position of the data that has been loaded at the start.
    fn resume(&self, ctx: &mut GlobalContext, position: StoredPosition);

    /// Where the data stands after the latest entry of the effect log.
    fn position(&self, server: &Server) -> StoredPosition;

    /// Pauses writes, and waits up to `timeout` for the replicas to get the writes already made.
    fn begin_stop(&self, ctx: &mut GlobalContext, timeout: Duration, finish: FinishShutdown);

    /// Calls off a shutdown. Returns false if none has begun.
    fn abort_stop(&self, ctx: &mut GlobalContext) -> bool;

    fn is_stopping(&self, server: &Server) -> bool;

    /// The offset that follows the latest write in the effect log.
    fn last_write(&self, server: &Server) -> u64;

    /// How many replicas have synced their own AOFs up to `offset`. If fewer than `wanted`, the
    /// running command gets another turn when there is news, provided that it blocks.
    fn count_synced(&self, ctx: &Context, offset: u64, wanted: usize) -> usize;
}

/// Gives persistence its view of the replicas. Call this before [`start`](crate::start).
pub fn attach(server: &Server, replicas: &'static dyn Replicas) {
    Persistence::of(server).replicas.get_or_init(|| replicas);
}

pub(crate) fn of(server: &Server) -> Option<&'static dyn Replicas> {
    Persistence::of(server).replicas.get().copied()
}
