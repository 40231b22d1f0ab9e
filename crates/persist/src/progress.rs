//! How far loading has come, for the server log and for INFO.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use slotwise_engine::rdb::Loaded;
use slotwise_engine::{Context, Info, InfoValue, Server};

use crate::Persistence;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Progress {
    started: Instant,
    next_report: Duration,
    /// The size of all files that will be read.
    pub(crate) total_bytes: u64,
    loaded_bytes: u64,
    pub(crate) keys: Loaded,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            next_report: REPORT_INTERVAL,
            total_bytes: 0,
            loaded_bytes: 0,
            keys: Loaded::default(),
        }
    }
}

impl Progress {
    pub(crate) fn of(server: &Server) -> MutexGuard<'_, Self> {
        Persistence::of(server).progress.lock()
    }

    pub(crate) fn advance(&mut self, bytes: usize) {
        self.loaded_bytes += bytes as u64;
        if self.started.elapsed() >= self.next_report {
            self.next_report = self.started.elapsed() + REPORT_INTERVAL;
            tracing::info!(percent = self.percent() as u32, keys = self.keys.keys, "Loading");
        }
    }

    pub(crate) fn log_end(&self) {
        let Loaded { keys, expired } = self.keys;
        tracing::info!(keys, expired, took = ?self.started.elapsed(), "DB loaded from disk");
    }

    fn percent(&self) -> f64 {
        100.0 * self.loaded_bytes as f64 / self.total_bytes.max(1) as f64
    }

    pub(crate) fn report(&self, ctx: &Context, info: &mut Info) {
        let mut field = |name, value: &dyn InfoValue| info.field("Persistence", name, value);
        field("rdb_last_load_keys_expired", &self.keys.expired);
        field("rdb_last_load_keys_loaded", &self.keys.keys);
        if ctx.status().is_loading {
            let elapsed = self.started.elapsed();
            let left = self.total_bytes.saturating_sub(self.loaded_bytes);
            let eta = elapsed.as_secs_f64() * left as f64 / self.loaded_bytes.max(1) as f64;
            field(
                "loading_start_time",
                &(ctx.now().saturating_sub(elapsed.as_millis() as u64) / 1000),
            );
            field("loading_total_bytes", &self.total_bytes);
            field("loading_loaded_bytes", &self.loaded_bytes);
            field("loading_loaded_perc", &format_args!("{:.2}", self.percent()));
            field("loading_eta_seconds", &(eta as u64));
        }
    }
}
