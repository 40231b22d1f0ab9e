//! All of replication's state, under one lock, and how the log drives it.
//!
//! The lock is taken with shards or the log held, so whoever has it must not wait for either.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use parking_lot::MutexGuard;
use slotwise_dispatch::{Cluster, Entry, StreamPosition};
use slotwise_engine::{Mark, Server, Settings};
use slotwise_resp::Reply;

use crate::feed::{Applicant, Follower, Party};
use crate::handover::Handover;
use crate::history::History;
use crate::report::Syncs;
use crate::{Replication, Surroundings, link};

#[derive(Default)]
pub(crate) struct Hub {
    /// As of the latest entry of the log, which may be a moment behind the shards.
    pub(crate) settings: Arc<Settings>,
    pub(crate) history: History,
    /// The offset that follows the latest write, as opposed to a ping or a request.
    pub(crate) last_write: u64,
    /// The one that follows the latest request for acknowledgements.
    last_request: Option<u64>,
    /// Whether a client waits for those.
    pub(crate) is_awaited: bool,

    /// By client ID, the connections that have begun a handshake.
    pub(crate) applicants: BTreeMap<u64, Applicant>,
    pub(crate) followers: Vec<Follower>,
    /// The thread that has cut a snapshot, and waits for the log to reach that.
    pub(crate) cut: Option<mpsc::Sender<Party>>,
    /// How many good replicas the shards were last told of.
    pub(crate) announced_good: usize,

    pub(crate) link: link::State,
    /// Whether any link has been up, and when one last came up or went down.
    pub(crate) has_synced: bool,
    pub(crate) link_changed_at: Option<Instant>,
    /// Why the data is not the primary's, from a write that could not be applied until a full sync.
    pub(crate) divergence: Option<String>,
    pub(crate) divergences: u64,
    pub(crate) handover: Handover,
    pub(crate) syncs: Syncs,
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,
}

/// Whether the server writes a stream of its own.
pub(crate) fn is_source(settings: &Settings) -> bool {
    settings.condition.has_backlog && settings.replicaof.is_none()
}

pub(crate) fn encode(command: &[&str]) -> Vec<u8> {
    let mut encoded = Reply::default();
    encoded.bulks(command);
    encoded.into_bytes()
}

impl Hub {
    pub(crate) fn of(server: &Server) -> MutexGuard<'_, Self> {
        server.state::<Replication>().hub.lock()
    }

    pub(crate) fn take(&mut self, cluster: &Cluster, entry: &Entry) {
        if !entry.for_replicas().is_empty() {
            let mut bytes = Vec::new();
            entry.for_replicas().append_to(&mut bytes, &mut self.history.selected);
            self.extend(cluster, &bytes);
            self.last_write = self.history.offset;
        }
        // Before the append-only log or a further replica takes these bytes for applied.
        if entry.has_diverged {
            self.history.has_diverged = true;
            self.forget(cluster);
        } else if let Some(position) = entry.applied {
            self.pass_on(cluster, position);
        }
        for mark in &entry.marks {
            match mark {
                Mark::Settings(settings) => self.reconfigure(cluster, Arc::clone(settings)),
                Mark::Join(client) => self.admit(cluster, *client),
                Mark::Transfer => self.reach_cut(cluster),
                Mark::Gap => self.history.previous = None,
                Mark::Cut | Mark::Snapshot | Mark::Sync { .. } => {}
            }
        }
    }

    /// Adds whole transactions to the history, and sends them to the followers.
    pub(crate) fn extend(&mut self, cluster: &Cluster, bytes: &[u8]) {
        self.history.append(bytes, self.settings.repl_backlog_size);
        if !self.followers.is_empty() {
            self.broadcast(cluster, bytes.into());
        }
    }

    /// Adds the primary's bytes up to `position`, which have been applied.
    pub(crate) fn pass_on(&mut self, cluster: &Cluster, position: StreamPosition) {
        let (start, batch) = self.link.batch.clone();
        let index = |offset: u64| Some(offset.checked_sub(start)? as usize);
        let range = index(self.history.offset).zip(index(position.offset));
        if let Some(bytes @ [_, ..]) = range.and_then(|(from, to)| batch.get(from..to)) {
            self.extend(cluster, bytes);
            self.history.selected = Some(position.db);
        }
    }

    /// Has the followers say how far they are, unless that is the last thing that they were sent.
    pub(crate) fn request_acknowledgements(&mut self, cluster: &Cluster) {
        let is_asked = self.last_request == Some(self.history.offset);
        if is_source(&self.settings) && !self.followers.is_empty() && !is_asked {
            self.extend(cluster, &encode(&["REPLCONF", "GETACK", "*"]));
            self.last_request = Some(self.history.offset);
        }
    }

    /// For data that is about to depart from the history.
    pub(crate) fn forget(&mut self, cluster: &Cluster) {
        self.history.forget();
        self.drop_followers(cluster, "the data no longer follows its stream", |_| true);
    }

    fn reconfigure(&mut self, cluster: &Cluster, settings: Arc<Settings>) {
        let old = std::mem::replace(&mut self.settings, Arc::clone(&settings));
        if is_source(&settings) && !is_source(&old) {
            self.history.branch();
            self.divergence = None;
            (self.last_write, self.last_request) = (self.history.offset, None);
            self.drop_followers(cluster, "it must learn the new replication ID", |_| true);
        } else if old.condition.has_backlog && !settings.condition.has_backlog {
            self.forget(cluster);
        }
        if self.link.number != Some(settings.condition.link) && !settings.condition.is_loading {
            if old.replicaof.is_none() || old.condition.is_link_up {
                self.link_changed_at = old.condition.is_link_up.then(Instant::now);
            }
            self.link = link::State::numbered(settings.condition.link);
            if let Some(primary) = settings.replicaof.clone() {
                link::start(cluster, settings.condition.link, primary);
            }
        }
        self.note_standstill(cluster);
        self.review_followers(cluster);
        if settings.condition.has_backlog {
            Surroundings::of(cluster.server()).overseer.unpark();
        }
    }
}
