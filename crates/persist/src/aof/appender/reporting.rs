//! What the appender tells the rest of the server: its status, failures and LATENCY events.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use slotwise_dispatch::Shards;
use slotwise_engine::ShardSet;

use super::Appender;
use crate::aof::status::Status;

impl Appender {
    /// The event of LATENCY that says what a write shares the disk with.
    pub(super) fn kind_of_write(&self) -> &'static str {
        if self.is_syncing {
            "aof-write-pending-fsync"
        } else if self.is_saving() {
            "aof-write-active-child"
        } else {
            "aof-write-alone"
        }
    }

    /// Does `work`, which replies wait for, as an `event` of LATENCY. Also returns the time taken,
    /// if the latency monitor is on.
    pub(super) fn timed<T>(
        &mut self,
        event: &'static str,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (T, Option<Duration>) {
        let started = (self.shared.settings.latency_monitor_threshold > 0).then(Instant::now);
        let result = work(self);
        let took = started.map(|started| started.elapsed());
        (result, took.inspect(|&took| self.note_latency(event, took)))
    }

    pub(super) fn note_latency(&self, event: &'static str, took: Duration) {
        if let Some(shards) = self.shards.upgrade() {
            let second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            shards.server().note_latency(&self.shared.settings, event, second, took);
        }
    }

    /// Publishes the AOF's status, wakes WAITAOF clients, and tells the shards of a failure.
    pub(super) fn announce(
        &mut self,
        shards: &Shards,
        rewrite: Option<io::Result<()>>,
        was_on: bool,
    ) {
        let mut status = Status::of(shards.server());
        let has_news_for_waiters = (self.is_whole && self.synced.ticket > status.synced_ticket)
            || (was_on && !self.shared.appends_writes());
        let woken = if has_news_for_waiters {
            std::mem::take(&mut status.waiting_shards)
        } else {
            ShardSet::EMPTY
        };
        if self.is_whole {
            (status.synced_ticket, status.synced_offset) =
                (self.synced.ticket, self.synced.applied);
        }
        (status.is_whole, status.is_failing) = (self.is_whole, self.failure.is_some());
        status.is_synced =
            self.is_whole && self.failure.is_none() && self.synced.bytes == self.written.bytes;
        (status.is_syncing, status.unwritten) = (self.is_syncing, self.unwritten.len());
        (status.size, status.base_size) = (self.size, self.base_size);
        if let Some(outcome) = &rewrite {
            status.end_rewrite(outcome.is_err());
        }
        drop(status);

        match rewrite {
            Some(Ok(())) => {
                tracing::info!(bytes = self.size, "Background AOF rewrite finished successfully")
            }
            Some(Err(error)) => tracing::warn!(%error, "Background AOF rewrite failed"),
            None => {}
        }
        shards.retry_keyless(woken);
        if self.failure != self.announced_failure {
            self.announced_failure.clone_from(&self.failure);
            match &self.failure {
                Some(error) => tracing::warn!(
                    error,
                    "The append-only log cannot be written, so writes are refused"
                ),
                None => tracing::warn!("Writes are accepted again"),
            }
            let failure = self.failure.clone();
            shards.post_global(|ctx| {
                ctx.change_status(|status| status.log_failure = failure);
            });
        }
    }
}
