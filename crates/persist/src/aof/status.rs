//! What the other threads know of the AOF, and what INFO shows of it.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use slotwise_config::Settings;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{Context, Info, InfoValue, Server, ShardSet, SharedState};

use super::Aof;
use crate::background::RunningSnapshot;

/// The pause after a failed rewrite doubles from a second up to this.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(64);

/// The appender updates the status before it releases the replies concerned.
#[derive(Default)]
pub(super) struct Status {
    /// Whether the files that the manifest names are getting every write.
    pub(super) is_whole: bool,
    /// Whether every acknowledged write would survive a power cut.
    pub(super) is_synced: bool,
    /// The last ticket that a WAITAOF has drawn, and the highest that a sync has met.
    pub(super) last_ticket: u64,
    pub(super) synced_ticket: u64,
    /// The shards whose WAITAOF clients are retried at the next news.
    pub(super) waiting_shards: ShardSet,
    /// On a replica, the offset in the primary's stream up to which the AOF is synced.
    pub(super) synced_offset: u64,
    pub(super) is_failing: bool,
    pub(super) is_syncing: bool,
    pub(super) unwritten: usize,
    pub(super) size: u64,
    /// The size after the last rewrite.
    pub(super) base_size: u64,

    pub(super) is_rewrite_requested: bool,
    pub(super) rewriting_since: Option<Instant>,
    pub(super) rewrites: u64,
    last_duration: Option<Duration>,
    failures_in_a_row: u32,
    last_failure: Option<Instant>,
}

impl Status {
    pub(super) fn of(server: &Server) -> MutexGuard<'_, Self> {
        Aof::of(server).status.lock()
    }

    pub(super) fn is_rewrite_due(&self, shared: &SharedState) -> bool {
        let delay = Duration::from_secs(1 << self.failures_in_a_row.saturating_sub(1).min(32));
        let is_resting =
            (self.last_failure).is_some_and(|at| at.elapsed() < delay.min(MAX_RETRY_DELAY));
        let is_needed =
            shared.appends_writes() && (!self.is_whole || self.has_outgrown(&shared.settings));
        self.rewriting_since.is_none()
            && !self.is_retrying_write()
            && (self.is_rewrite_requested || (is_needed && !is_resting))
    }

    /// Whether a failed write is being tried again. No rewrite starts meanwhile: the rewrite could
    /// not move on to a new file, and would take up disk space.
    pub(super) fn is_retrying_write(&self) -> bool {
        self.is_whole && self.is_failing
    }

    fn has_outgrown(&self, settings: &Settings) -> bool {
        let percentage = settings.auto_aof_rewrite_percentage;
        let growth = self.size.saturating_sub(self.base_size) * 100 / self.base_size.max(1);
        percentage > 0
            && growth >= percentage
            && self.size > settings.auto_aof_rewrite_min_size as u64
    }

    pub(super) fn end_rewrite(&mut self, has_failed: bool) {
        self.last_duration = self.rewriting_since.take().map(|since| since.elapsed());
        self.last_failure = has_failed.then(Instant::now);
        self.failures_in_a_row = if has_failed { self.failures_in_a_row + 1 } else { 0 };
    }
}

pub(crate) fn reset(server: &Server) {
    Status::of(server).rewrites = 0;
}

pub(crate) fn report(ctx: &Context, info: &mut Info) {
    let (settings, is_saving) = (ctx.settings(), RunningSnapshot::is_saving(ctx.server()));
    let status = Status::of(ctx.server());
    let mut field = |name, value: &dyn InfoValue| info.field("Persistence", name, value);
    let seconds = |time: Option<Duration>| time.map_or(-1, |time| time.as_secs() as i64);
    let verdict = |has_failed| if has_failed { "err" } else { "ok" };
    // A rewrite that is about to start counts, because clients wait for both fields to be zero.
    let is_running =
        status.rewriting_since.is_some() || (status.is_rewrite_due(ctx.shared()) && !is_saving);
    let is_wanted =
        status.is_rewrite_requested || (ctx.shared().appends_writes() && !status.is_whole);
    let running_for = status.rewriting_since.map(|since| since.elapsed());
    field("aof_rewrite_in_progress", &u8::from(is_running));
    field("aof_rewrite_scheduled", &u8::from(is_wanted && !is_running));
    field("aof_last_rewrite_time_sec", &seconds(status.last_duration));
    field("aof_current_rewrite_time_sec", &seconds(running_for));
    field("aof_last_bgrewrite_status", &verdict(status.last_failure.is_some()));
    field("aof_rewrites", &status.rewrites);
    field("aof_rewrites_consecutive_failures", &status.failures_in_a_row);
    field("aof_last_write_status", &verdict(status.is_failing));
    if settings.appendonly {
        field("aof_current_size", &status.size);
        field("aof_base_size", &status.base_size);
        field("aof_pending_rewrite", &u8::from(is_wanted && !is_running));
        field("aof_buffer_length", &status.unwritten);
        field("aof_pending_bio_fsync", &u8::from(status.is_syncing));
        // A write never waits for the sync of `everysec`, so it never gives up waiting.
        field("aof_delayed_fsync", &0);
    }
    info.field("Memory", "mem_aof_buffer", status.unwritten);
}

pub(crate) fn report_metrics(server: &Server, settings: &Settings, metrics: &mut Metrics) {
    let status = Status::of(server);
    metrics.set(Metric::AofEnabled, settings.appendonly);
    metrics.set(Metric::AofWriteFailing, status.is_failing);
    metrics.set(Metric::AofRewriteInProgress, status.rewriting_since.is_some());
    metrics.set(Metric::AofRewriteFailing, status.last_failure.is_some());
    metrics.set(Metric::AofRewrites, status.rewrites);
    if settings.appendonly {
        metrics.set(Metric::AofSize, status.size);
    }
}
