//! All of replication's state, under one lock, and how the effect log drives that state.
//!
//! The lock is taken with shards or the effect log held, so the lock's holder must not wait for
//! either.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::MutexGuard;
use slotwise_buffers::{Chunk, Rope};
use slotwise_dispatch::{Entry, Shards, StreamPosition};
use slotwise_engine::{Marker, Server, ShardSet, SharedState};
use slotwise_resp::Reply;

use crate::failover::WritePause;
use crate::history::History;
use crate::primary::{FullSyncStart, Handshake, Replica};
use crate::report::Syncs;
use crate::{Handles, Replication, link};

/// A shorter batch is copied, since it may fill little of its block.
const MIN_SHARED_BATCH: usize = 256 * 1024;

#[derive(Default)]
pub(crate) struct ReplicationState {
    /// The shared state as of the effect log's latest entry, which may be a moment behind the
    /// shards.
    pub(crate) shared: Arc<SharedState>,
    pub(crate) history: History,
    /// The offset that follows the latest write, as opposed to a ping or a request.
    pub(crate) last_write: u64,
    /// The offset that follows the latest request for acknowledgements.
    last_request: Option<u64>,
    /// The shards on which clients wait for acknowledgements.
    pub(crate) waiting_shards: ShardSet,

    /// By client ID, the connections that have begun a handshake.
    pub(crate) handshakes: BTreeMap<u64, Handshake>,
    pub(crate) replicas: Vec<Replica>,
    /// The channel to the thread that has begun a full sync's snapshot, and waits for the effect
    /// log to reach the marker.
    pub(crate) full_sync_writer: Option<Sender<FullSyncStart>>,
    /// How many good replicas the shards were last told of.
    pub(crate) announced_good: usize,

    pub(crate) link: link::State,
    /// In a cluster, which node the link must lead to.
    pub(crate) primary_node_id: Option<String>,
    /// Whether any link has been up, and when one last came up or went down.
    pub(crate) has_synced: bool,
    pub(crate) link_changed_at: Option<Instant>,
    /// Why the data is not the primary's, from a write that could not be applied until a full sync.
    pub(crate) divergence: Option<String>,
    pub(crate) divergences: u64,
    pub(crate) write_pause: WritePause,
    pub(crate) syncs: Syncs,
    /// The bytes received and sent before CONFIG RESETSTAT.
    pub(crate) traffic_at_reset: [u64; 2],
    /// How often a link has tried to connect.
    pub(crate) sync_attempts: u64,
    /// How long links were down before they came up again.
    pub(crate) downtime: Duration,
}

/// Whether the server writes a stream of its own.
pub(crate) fn is_source(shared: &SharedState) -> bool {
    shared.status.has_backlog && shared.settings.replicaof.is_none()
}

pub(crate) fn encode(command: &[&str]) -> Vec<u8> {
    let mut encoded = Reply::default();
    encoded.bulks(command);
    encoded.into_bytes()
}

impl ReplicationState {
    pub(crate) fn of(server: &Server) -> MutexGuard<'_, Self> {
        server.state::<Replication>().state.lock()
    }

    pub(crate) fn take(&mut self, shards: &Shards, entry: &Entry) {
        // Without a backlog, the writes are only for a migration of slots.
        if !entry.for_replicas().is_empty() && self.shared.status.has_backlog {
            let mut writes = Rope::default();
            entry.for_replicas().append_to(&mut writes, &mut self.history.selected);
            self.extend(shards, writes.chunks());
            self.last_write = self.history.offset;
        }
        // A divergence is noted before the AOF or a sub-replica takes these bytes for applied.
        if entry.has_diverged {
            self.history.has_diverged = true;
            self.forget(shards);
        } else if let Some(position) = entry.applied {
            self.pass_on(shards, position);
        }
        for marker in &entry.markers {
            match marker {
                Marker::SharedState(shared) => self.reconfigure(shards, Arc::clone(shared)),
                Marker::Psync(client) => self.admit(shards, *client),
                Marker::FullSync => self.reach_full_sync_marker(shards),
                Marker::Gap => self.history.previous = None,
                Marker::Published(_) => {}
                Marker::Rewrite | Marker::Snapshot | Marker::Sync { .. } => {}
            }
        }
    }

    /// Adds whole transactions to the history, and sends them to the replicas.
    fn extend<'a>(&mut self, shards: &Shards, chunks: impl IntoIterator<Item = Chunk<'a>>) {
        chunks.into_iter().for_each(|chunk| self.history.append(chunk));
        self.replicas.iter_mut().for_each(|replica| replica.announce(shards, self.history.offset));
        self.enforce_limits(shards);
    }

    /// Adds a command that changes no data.
    pub(crate) fn add_command(&mut self, shards: &Shards, command: &[&str]) {
        self.extend(shards, [Chunk::Plain(&encode(command))]);
    }

    /// Adds the primary's bytes up to `position`, which have been applied.
    pub(crate) fn pass_on(&mut self, shards: &Shards, position: StreamPosition) {
        let (start, batch) = self.link.batch.clone();
        let index = |offset: u64| Some(offset.checked_sub(start)? as usize);
        let range = index(self.history.offset).zip(index(position.offset));
        if let Some(bytes @ [_, ..]) = range.and_then(|(from, to)| batch.get(from..to)) {
            // A part would keep the whole batch in memory.
            let is_shared = bytes.len() == batch.len() && batch.len() >= MIN_SHARED_BATCH;
            self.extend(
                shards,
                [if is_shared { Chunk::Shared(&batch) } else { Chunk::Plain(bytes) }],
            );
            self.history.selected = Some(position.db);
        }
    }

    /// Asks the replicas for their offsets, unless that request is the last thing that they were
    /// sent.
    pub(crate) fn request_acknowledgements(&mut self, shards: &Shards) {
        let is_asked = self.last_request == Some(self.history.offset);
        if is_source(&self.shared) && !self.replicas.is_empty() && !is_asked {
            self.add_command(shards, &["REPLCONF", "GETACK", "*"]);
            self.last_request = Some(self.history.offset);
        }
    }

    /// Gives up the history and the replicas, because the data is about to depart from the history.
    pub(crate) fn forget(&mut self, shards: &Shards) {
        self.history.forget();
        self.drop_replicas(shards, "the data no longer follows its stream", |_| true);
    }

    fn reconfigure(&mut self, shards: &Shards, shared: Arc<SharedState>) {
        let old = std::mem::replace(&mut self.shared, Arc::clone(&shared));
        if is_source(&shared) && !is_source(&old) {
            self.history.branch();
            self.divergence = None;
            (self.last_write, self.last_request) = (self.history.offset, None);
            self.drop_replicas(shards, "it must learn the new replication ID", |_| true);
        } else if old.status.has_backlog && !shared.status.has_backlog {
            self.forget(shards);
        }
        if self.link.number != Some(shared.status.link) && !shared.status.is_loading {
            if old.settings.replicaof.is_none() || old.status.is_link_up {
                self.link_changed_at = old.status.is_link_up.then(Instant::now);
            }
            self.link = link::State::numbered(shared.status.link);
            if let Some(primary) = shared.settings.replicaof.clone() {
                link::start(shards, shared.status.link, primary);
            }
        }
        self.note_pause_reached(shards);
        self.count_good_replicas(shards);
        if shared.status.has_backlog {
            Handles::of(shards.server()).cron.unpark();
        }
    }
}
