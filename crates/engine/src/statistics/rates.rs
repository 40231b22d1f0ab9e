//! Throughput over the last second and a half, from samples of the counters.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Counter, Server};

const MIN_INTERVAL_NANOS: u64 = 90_000_000;
const MAX_SAMPLES: usize = 16;

/// Each sample's time, and the totals until then.
#[derive(Default)]
pub(crate) struct Rates(VecDeque<(u64, [u64; 7])>);

impl Rates {
    fn add(&mut self, nanos: u64, totals: [u64; 7]) {
        let is_due = |(latest, _): &(u64, _)| nanos >= latest + MIN_INTERVAL_NANOS;
        if self.0.back().is_none_or(is_due) {
            self.0.push_back((nanos, totals));
        }
        if self.0.len() > MAX_SAMPLES {
            self.0.pop_front();
        }
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Commands, bytes read and written, bytes received and sent for replication, ticks, and
    /// microseconds of CPU time.
    pub(crate) fn per_second(&self) -> [f64; 7] {
        match (self.0.front(), self.0.back()) {
            (Some((start, before)), Some((end, after))) if start < end => {
                std::array::from_fn(|i| (after[i] - before[i]) as f64 * 1e9 / (end - start) as f64)
            }
            _ => [0.0; 7],
        }
    }
}

impl Server {
    pub(crate) fn sample_rates(&self) {
        let totals = [
            self.total(Counter::Commands) + self.total(Counter::ShardCommands),
            self.total(Counter::BytesRead),
            self.total(Counter::BytesWritten),
            self.replication_traffic().received.load(Relaxed),
            self.replication_traffic().sent.load(Relaxed),
            self.total(Counter::Ticks),
            self.total(Counter::CpuMicros),
        ];
        self.statistics.rates.lock().add(self.platform.nanos(), totals);
    }
}

#[test]
fn rates_follow_the_recent_samples() {
    let mut rates = Rates::default();
    assert_eq!(rates.per_second(), [0.0; 7]);
    for step in 0..40 {
        rates.add(step * 100_000_000, [step * 5, step.min(20) * 1000, 7, 0, step, 0, 0]);
    }
    assert_eq!(rates.per_second(), [50.0, 0.0, 0.0, 0.0, 10.0, 0.0, 0.0]);
}
