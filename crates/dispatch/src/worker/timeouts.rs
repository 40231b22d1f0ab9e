//! What time and other clients do to connections: idle timeouts, soft limits, kills and pauses.

use slotwise_engine::Context;

use super::Worker;
use crate::connection::{Activity, Connection};

/// Milliseconds between looks at every connection.
const CLIENT_CHECK_INTERVAL: u64 = 1000;

impl Worker {
    /// Applies the limits that time alone can breach.
    pub(super) fn close_idle_clients(&mut self) {
        let now = self.now();
        if now.abs_diff(self.clients_checked_at) < CLIENT_CHECK_INTERVAL {
            return;
        }
        self.clients_checked_at = now;
        self.spares.release_if_idle();
        if self.home == 0 {
            self.shards.waited_keys.sweep(&self.shards.server);
            self.end_tracking_if_unused();
        }
        let timeout = self.shared.settings.timeout;
        let mut suspects = Vec::new();
        for (key, connection) in &mut self.connections {
            if timeout > 0 && connection.idle_seconds(now) > timeout {
                tracing::debug!(client = connection.caller.address.id, "closing an idle client");
                connection.cut_off();
                suspects.push(key);
            } else if !connection.output.is_empty() {
                suspects.push(key);
            }
        }
        suspects.into_iter().for_each(|key| self.settle(key));
    }

    /// The last tracker leaves without a global stop, so the server notices only here.
    fn end_tracking_if_unused(&mut self) {
        let server = &self.shards.server;
        if self.shared.status.has_trackers && server.is_tracking_unused() {
            let job = Box::new(|ctx: &mut Context| ctx.global().end_tracking_if_unused());
            self.jobs.add(server.all_shards(), job);
        }
    }

    /// Acts on a client's connection, if that is still there.
    pub(super) fn with_client(&mut self, client: u64, act: impl FnOnce(&mut Connection)) {
        if let Some(&key) = self.by_client_id.get(&client) {
            act(&mut self.connections[key]);
            self.settle(key);
        }
    }

    /// When the pause must be ended, if that is this worker's task and it has yet to do so.
    pub(super) fn pause_deadline(&self) -> Option<u64> {
        let pause = self.shared.status.pause.filter(|_| self.home == 0)?;
        // The job can come too early if the clock is set back, so it is repeated.
        Some(pause.until.max(self.pause_checked_at + super::CRON_INTERVAL))
    }

    pub(super) fn end_pause_if_due(&mut self) {
        if self.pause_deadline().is_some_and(|at| at <= self.now()) {
            self.pause_checked_at = self.now();
            let job = Box::new(|ctx: &mut Context| ctx.global().end_pause_if_due());
            self.jobs.add(self.shards.server.all_shards(), job);
        }
    }

    /// Takes on the settings of a new epoch.
    pub(super) fn refresh_shared_state(&mut self) {
        let old = std::mem::replace(&mut self.shared, self.shards.server.shared());
        if old.settings.clients_limit() != self.shared.settings.clients_limit() {
            self.recount_all_memory();
        }
        self.close_orphans(&old.users);
        let (old, new) = (&old.status, &self.shared.status);
        if (old.pause, old.is_paused_for_replicas) == (new.pause, new.is_paused_for_replicas) {
            return;
        }
        // The other workers may have nothing else to wake them.
        self.shards.mailboxes.iter().for_each(|mailbox| mailbox.ring());
        self.plan_paused_again();
    }

    /// Has the commands that a pause holds back planned again, in their order.
    pub(super) fn plan_paused_again(&mut self) {
        let mut paused = Vec::new();
        for (key, connection) in &mut self.connections {
            if let Activity::Paused { since } = connection.activity {
                connection.activity = Activity::Idle;
                connection.traffic.active_at = self.micros / 1000;
                paused.push((since, key));
            }
        }
        paused.sort_unstable();
        paused.into_iter().for_each(|(_, key)| self.settle(key));
    }
}
