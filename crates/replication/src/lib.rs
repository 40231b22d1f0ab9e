//! Being a primary and being a replica, in Redis's own protocol.
//!
//! A server has one *history*: a stream of writes, with an ID, an offset and a backlog of its
//! latest bytes. A primary adds its own writes to the history, and a replica the bytes that it has
//! applied. Either way the bytes come from the effect log, and so do changes of role and the starts
//! of snapshots. So each such event falls on an exact offset, whatever the shards are doing, and
//! nothing waits for that.
//!
//! - `history`, `backlog`, `state`: the stream, its latest bytes, and the state that the effect log drives.
//! - `primary`: serving replicas.
//! - `link`: being a replica.
//! - `failover`: FAILOVER, and SHUTDOWN's wait for the replicas.
//! - `handover`: what a node of a cluster needs.
//! - `cron`: pings, timeouts, and whatever else is due by time.
//! - `commands`, `waiting`, `report`: what clients can ask and see.

mod backlog;
mod commands;
mod cron;
mod failover;
mod handover;
mod history;
mod link;
mod primary;
mod report;
mod state;
mod waiting;

use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::Duration;

use anyhow::Result;
pub use commands::FAMILIES;
pub use handover::{
    Handover, Replicated, WritesUnderWay, begin_handover, end_handover, final_offset, follow,
    has_reached_replicas, replicated,
};
pub use link::{Network, Socket, Tcp};
use parking_lot::Mutex;
pub use report::{LinkStatus, ReplicaStatus, Status, Syncs, offset, status};
use slotwise_dispatch::{Shards, Sink};
use slotwise_engine::{Context, GlobalContext, Server};
use slotwise_persist::{FinishShutdown, Replicas, StoredPosition};
use state::ReplicationState;

/// The state of replication, which the command family keeps in the [`Server`].
#[derive(Default)]
struct Replication {
    handles: OnceLock<Handles>,
    state: Mutex<ReplicationState>,
}

struct Handles {
    shards: Weak<Shards>,
    network: Box<dyn Network>,
    cron: Thread,
}

impl Handles {
    fn of(server: &Server) -> &Self {
        server.state::<Replication>().handles.get().expect("replication has been started")
    }

    fn shards(&self) -> Arc<Shards> {
        self.shards.upgrade().expect("the shards own this state")
    }
}

/// The effect log's sink, which the [`Shards`] of a server with [`FAMILIES`] must be given. The
/// sink hands each entry on to `next`.
pub fn sink(mut next: Sink) -> Sink {
    Box::new(move |shards, entry| {
        if !entry.for_replicas().is_empty() || entry.applied.is_some() || !entry.markers.is_empty()
        {
            ReplicationState::of(shards.server()).take(shards, &entry);
        }
        next(shards, entry);
    })
}

/// Starts replication. Call this before the data is loaded. A link to a primary is opened once
/// loading has ended.
pub fn start(shards: &Arc<Shards>, network: Box<dyn Network>) -> Result<()> {
    let server = shards.server();
    ReplicationState::of(server).shared = server.shared();
    let cron = cron::start(Arc::downgrade(shards))?;
    let handles = Handles { shards: Arc::downgrade(shards), network, cron };
    server.state::<Replication>().handles.get_or_init(|| handles);
    slotwise_persist::attach(server, &ForPersistence);
    Ok(())
}

struct ForPersistence;

impl Replicas for ForPersistence {
    fn resume(&self, ctx: &mut GlobalContext, position: StoredPosition) {
        let Some(repl_position) = position.repl_position() else {
            return;
        };
        let mut state = ReplicationState::of(ctx.server());
        state.history.begin_at(repl_position.clone());
        match position {
            StoredPosition::At(at) if at.stream.db < ctx.settings().databases => {
                return ctx.change_status(|status| status.has_backlog = true);
            }
            StoredPosition::Diverged(_) if ctx.settings().replicaof.is_some() => {
                state.history.has_diverged = true;
                state.divergence =
                    Some("the data had diverged when the server last stopped".into());
            }
            _ => {}
        }
        state.history.forget();
    }

    fn position(&self, server: &Server) -> StoredPosition {
        ReplicationState::of(server).history.stored_position()
    }

    fn begin_stop(&self, ctx: &mut GlobalContext, timeout: Duration, finish: FinishShutdown) {
        failover::begin_stop(ctx, timeout, finish);
    }

    fn abort_stop(&self, ctx: &mut GlobalContext) -> bool {
        failover::abort_stop(ctx)
    }

    fn is_stopping(&self, server: &Server) -> bool {
        ReplicationState::of(server).is_stopping()
    }

    fn last_write(&self, server: &Server) -> u64 {
        ReplicationState::of(server).last_write
    }

    fn count_synced(&self, ctx: &Context, offset: u64, wanted: usize) -> usize {
        waiting::count(ctx, offset, wanted, |replica| replica.synced)
    }
}
