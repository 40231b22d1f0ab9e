//! Serving replicas. Each stays an ordinary connection, to whose output the stream is added.
//!
//! - `handshake`: REPLCONF, PSYNC and SYNC.
//! - `replica`: one replica.
//! - `full_sync`: sending the RDB of a full sync.

pub(crate) mod full_sync;
pub(crate) mod handshake;
mod replica;

use std::sync::Arc;

pub(crate) use full_sync::FullSyncStart;
pub(crate) use handshake::Handshake;
pub(crate) use replica::{Replica, Stage};
use slotwise_dispatch::Shards;
use slotwise_engine::Counter;

use crate::state::ReplicationState;

impl ReplicationState {
    pub(crate) fn replica(&mut self, client: u64) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.id() == client)
    }

    pub(crate) fn broadcast(&mut self, shards: &Shards, bytes: Arc<[u8]>) {
        for replica in &mut self.replicas {
            self.bytes_sent += replica.feed(shards, &bytes) as u64;
        }
        self.enforce_limits(shards);
    }

    /// Disconnects the replicas that are over `client-output-buffer-limit`.
    pub(crate) fn enforce_limits(&mut self, shards: &Shards) {
        let (mut limit, mut memory) = (self.shared.settings.replica_output_limit(), 0);
        // Under a limit below the backlog's size, a partial resync could never be sent.
        if limit.hard > 0 {
            limit.hard = limit.hard.max(self.shared.settings.repl_backlog_size as u64);
        }
        let dropped =
            self.drop_replicas(shards, "it is over client-output-buffer-limit", |replica| {
                let usage = replica.usage();
                memory += usage.memory;
                replica.exceeds(limit, usage.unsent_stream)
            });
        let server = shards.server();
        server.set_unsent_to_replicas(memory);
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
            shards.disconnect(replica.client.address);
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
