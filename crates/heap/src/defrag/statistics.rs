//! What INFO and the metrics show of defragmentation.

use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use slotwise_config::Settings;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{Acl, Context, Family, Info, Server};

/// It has no commands.
pub static FAMILY: Family = Family::new("server", Acl::empty(), &[])
    .state::<Mutex<Statistics>>()
    .info(report)
    .metrics(measure)
    .after_resetstat(|ctx| Statistics::of(ctx.server()).totals = Totals::default());

#[derive(Default)]
pub(super) struct Statistics {
    /// When the running pass began.
    started: Option<Instant>,
    /// The percentage of each shard's time that the running pass may take, or zero.
    pub(super) effort: usize,
    pub(super) totals: Totals,
}

#[derive(Default)]
pub(super) struct Totals {
    pub(super) hits: u64,
    pub(super) misses: u64,
    pub(super) key_hits: u64,
    pub(super) key_misses: u64,
    /// How long the finished passes took, with their rests.
    time: Duration,
    /// How long all steps held their shards.
    pub(super) busy_time: Duration,
}

impl Statistics {
    pub(super) fn of(server: &Server) -> MutexGuard<'_, Self> {
        server.state::<Mutex<Self>>().lock()
    }

    pub(super) fn begin_pass(&mut self, effort: usize) {
        (self.started, self.effort) = (Some(Instant::now()), effort);
    }

    pub(super) fn end_pass(&mut self) {
        self.totals.time += self.current_time();
        (self.started, self.effort) = (None, 0);
    }

    fn current_time(&self) -> Duration {
        self.started.map_or(Duration::ZERO, |started| started.elapsed())
    }
}

fn report(ctx: &Context, info: &mut Info) {
    let statistics = Statistics::of(ctx.server());
    let (totals, current) = (&statistics.totals, statistics.current_time());
    info.field("Memory", "active_defrag_running", statistics.effort);
    info.field("Stats", "active_defrag_hits", totals.hits);
    info.field("Stats", "active_defrag_misses", totals.misses);
    info.field("Stats", "active_defrag_key_hits", totals.key_hits);
    info.field("Stats", "active_defrag_key_misses", totals.key_misses);
    info.field("Stats", "total_active_defrag_time", (totals.time + current).as_millis());
    info.field("Stats", "current_active_defrag_time", current.as_millis());
}

fn measure(server: &Server, _: &Settings, metrics: &mut Metrics) {
    let statistics = Statistics::of(server);
    metrics.set(Metric::DefragRunning, statistics.effort > 0);
    metrics.set(Metric::DefragMoves, statistics.totals.hits);
    metrics.set(Metric::DefragTime, statistics.totals.busy_time);
}
