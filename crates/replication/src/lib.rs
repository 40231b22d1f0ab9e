//! Being a primary and being a replica, in Redis's own protocol.
//!
//! A server has one *history*: a stream of writes, with an ID, an offset and a backlog of its latest
//! bytes. A primary adds its own writes to it, and a replica the bytes that it has applied. Either
//! way they come from the dispatcher's log, and so do changes of role and the cuts of snapshots. So
//! each of those falls on an exact offset, whatever the shards are doing, and nothing waits for that.
//!
//! - `history`, `hub`: that stream, and the state that the log drives.
//! - `feed`: serving replicas, which are called *followers* here.
//! - `link`: copying a primary.
//! - `handover`: FAILOVER, and stopping with the replicas level.
//! - `overseer`: whatever time makes due.
//! - `commands`, `waiting`, `report`: what clients can ask and see.

mod commands;
mod feed;
mod handover;
mod history;
mod hub;
mod link;
mod overseer;
mod report;
mod waiting;

use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::Duration;

use anyhow::{Result, ensure};
pub use commands::FAMILIES;
use hub::Hub;
pub use link::{Network, Socket, Tcp};
use parking_lot::Mutex;
pub use report::{Link, Replica, Status, Syncs, status};
use slotwise_dispatch::{Cluster, Sink};
use slotwise_engine::{Context, Server};
use slotwise_persist::{Finale, Replicas, ReplicationPosition};

/// The family's state.
#[derive(Default)]
struct Replication {
    surroundings: OnceLock<Surroundings>,
    hub: Mutex<Hub>,
}

struct Surroundings {
    cluster: Weak<Cluster>,
    network: Box<dyn Network>,
    overseer: Thread,
}

impl Surroundings {
    fn of(server: &Server) -> &Self {
        server.state::<Replication>().surroundings.get().expect("replication has been started")
    }

    fn cluster(&self) -> Arc<Cluster> {
        self.cluster.upgrade().expect("the cluster owns this state")
    }
}

/// What the cluster of a server with [`FAMILIES`] must be given. It hands each entry on to `next`.
pub fn sink(mut next: Sink) -> Sink {
    Box::new(move |cluster, entry| {
        if !entry.for_replicas().is_empty() || entry.applied.is_some() || !entry.marks.is_empty() {
            Hub::of(cluster.server()).take(cluster, &entry);
        }
        next(cluster, entry);
    })
}

/// Call this before the data is loaded. A link to a primary is opened once it has been.
pub fn start(cluster: &Arc<Cluster>, network: Box<dyn Network>) -> Result<()> {
    let (server, settings) = (cluster.server(), cluster.server().settings());
    ensure!(
        settings.replicaof.is_none() || !settings.cluster_enabled,
        "replicaof cannot be used with cluster-enabled"
    );
    Hub::of(server).settings = settings;
    let overseer = overseer::start(Arc::downgrade(cluster))?;
    let surroundings = Surroundings { cluster: Arc::downgrade(cluster), network, overseer };
    server.state::<Replication>().surroundings.get_or_init(|| surroundings);
    slotwise_persist::attach(server, &ForPersistence);
    Ok(())
}

struct ForPersistence;

impl Replicas for ForPersistence {
    fn resume(&self, ctx: &mut Context, position: ReplicationPosition) {
        let Some(bookmark) = position.bookmark() else {
            return;
        };
        let mut hub = Hub::of(ctx.server());
        hub.history.begin_at(bookmark.clone());
        match position {
            ReplicationPosition::At(at) if at.position.db < ctx.settings().databases => {
                return ctx.change_condition(|condition| condition.has_backlog = true);
            }
            ReplicationPosition::Diverged(_) if ctx.settings().replicaof.is_some() => {
                hub.history.has_diverged = true;
                hub.divergence = Some("the data had diverged when the server last stopped".into());
            }
            _ => {}
        }
        hub.history.forget();
    }

    fn position(&self, server: &Server) -> ReplicationPosition {
        Hub::of(server).history.stored_position()
    }

    fn begin_stop(&self, ctx: &mut Context, patience: Duration, finale: Finale) {
        handover::begin_stop(ctx, patience, finale);
    }

    fn abort_stop(&self, ctx: &mut Context) -> bool {
        handover::abort_stop(ctx)
    }

    fn is_stopping(&self, server: &Server) -> bool {
        Hub::of(server).is_stopping()
    }

    fn last_write(&self, server: &Server) -> u64 {
        Hub::of(server).last_write
    }

    fn count_synced(&self, server: &Server, offset: u64, wanted: usize) -> usize {
        waiting::count(server, offset, wanted, |follower| follower.synced)
    }
}
