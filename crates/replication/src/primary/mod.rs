//! Serving replicas. Each stays an ordinary connection, which fetches the stream from the backlog.
//!
//! - `handshake`: REPLCONF, PSYNC and SYNC.
//! - `replica`: one replica.
//! - `full_sync`, `spool`: sending the RDB of a full sync.

pub(crate) mod full_sync;
pub(crate) mod handshake;
mod replica;
mod spool;

pub(crate) use full_sync::FullSyncStart;
pub(crate) use handshake::Handshake;
pub(crate) use replica::{Replica, Stage};
use std::sync::atomic::Ordering::Relaxed;

use slotwise_buffers::Rope;
use slotwise_dispatch::Shards;
use slotwise_engine::Counter;

use crate::state::ReplicationState;

/// The [`Feed`](slotwise_dispatch::Feed) of a replica's connection.
fn feed(shards: &Shards, client: u64, output: &mut Rope) {
    let state = &mut *ReplicationState::of(shards.server());
    let replica = state.replicas.iter_mut().find(|replica| replica.id() == client);
    if let Some((replica, backlog)) = replica.zip(state.history.backlog()) {
        let len = replica.fetch(backlog, output);
        shards.server().replication_traffic().sent.fetch_add(len, Relaxed);
    }
}

impl ReplicationState {
    pub(crate) fn replica(&mut self, client: u64) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.id() == client)
    }

    /// Disconnects the replicas that are over `client-output-buffer-limit`, and trims the backlog to
    /// what the others need.
    pub(crate) fn enforce_limits(&mut self, shards: &Shards) {
        let (settings, end) = (&self.shared.settings, self.history.offset);
        let (mut limit, backlog_size) =
            (settings.replica_output_limit(), settings.repl_backlog_size);
        // Under a limit below the backlog's size, a partial resync could never be sent.
        if limit.hard > 0 {
            limit.hard = limit.hard.max(backlog_size as u64);
        }
        let mut most_unsent = 0;
        let dropped =
            self.drop_replicas(shards, "it is over client-output-buffer-limit", |replica| {
                let unsent = replica.unsent_stream(end);
                let is_over = replica.exceeds(limit, unsent);
                most_unsent = most_unsent.max(if is_over { 0 } else { unsent });
                is_over
            });
        self.history.trim(backlog_size, end - most_unsent);
        if dropped > 0 {
            // A job with all shards runs on the first thread, whose counter this is.
            shards.post_global(move |ctx| {
                ctx.server().count(0, Counter::OutputLimitDisconnects, dropped)
            });
        }
    }

    /// Closes the connections that `is_due` picks, and counts them.
    pub(crate) fn drop_replicas(
        &mut self,
        shards: &Shards,
        reason: &str,
        is_due: impl FnMut(&mut Replica) -> bool,
    ) -> usize {
        let dropped = self.replicas.extract_if(.., is_due).inspect(|replica| {
            tracing::info!(replica = ?replica.name(), "Dropping a replica, because {reason}");
            shards.disconnect(replica.client.address());
        });
        let count = dropped.count();
        if count > 0 {
            self.count_good_replicas(shards);
        }
        count
    }

    pub(crate) fn good_replicas(&self) -> usize {
        let max_lag = self.shared.settings.min_replicas_max_lag;
        let is_good = |replica: &&Replica| replica.is_online() && replica.lag() <= max_lag;
        self.replicas.iter().filter(is_good).count()
    }

    /// Tells the shards if the number of good replicas has changed.
    pub(crate) fn count_good_replicas(&mut self, shards: &Shards) {
        let good = self.good_replicas();
        if std::mem::replace(&mut self.announced_good, good) != good {
            shards.post_global(move |ctx| ctx.change_status(|status| status.good_replicas = good));
        }
    }
}
