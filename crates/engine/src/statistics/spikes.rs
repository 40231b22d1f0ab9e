//! The events that took at least `latency-monitor-threshold`.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use slotwise_config::Settings;

use crate::{Context, Server};

const MAX_SAMPLES: usize = 160;

/// By event.
#[derive(Default)]
pub(crate) struct Spikes(pub(crate) BTreeMap<&'static str, History>);

#[derive(Default)]
pub(crate) struct History {
    /// The Unix time in seconds and the worst milliseconds in that second, oldest first. Never empty.
    pub(crate) samples: VecDeque<(u64, u64)>,
    /// Including the samples that have been dropped.
    pub(crate) worst: u64,
}

impl Spikes {
    #[cold]
    pub(super) fn add(&mut self, event: &'static str, second: u64, millis: u64) {
        let History { samples, worst } = self.0.entry(event).or_default();
        *worst = millis.max(*worst);
        match samples.back_mut() {
            // Shards report in any order, so a sample can be from before the latest.
            Some((latest, longest)) if *latest >= second => *longest = millis.max(*longest),
            _ => samples.push_back((second, millis)),
        }
        if samples.len() > MAX_SAMPLES {
            samples.pop_front();
        }
    }
}

impl Server {
    /// Tells LATENCY of an `event` at this Unix time, if the event took long enough.
    #[inline]
    pub fn note_latency(
        &self,
        settings: &Settings,
        event: &'static str,
        second: u64,
        took: Duration,
    ) {
        let millis = took.as_millis() as u64;
        if (1..=millis).contains(&settings.latency_monitor_threshold) {
            self.statistics.spikes.lock().add(event, second, millis);
        }
    }
}

impl Context<'_> {
    /// Does `work` as an `event` of LATENCY. The clock is read only if the monitor is on.
    #[inline]
    pub fn as_latency_event<T>(
        &mut self,
        event: &'static str,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let is_monitored = self.settings().latency_monitor_threshold > 0;
        let started = is_monitored.then(|| self.server().platform.nanos());
        let result = work(self);
        if let Some(started) = started {
            self.note_latency_since(event, started);
        }
        result
    }

    /// As [`Server::note_latency`], for an event that began at this reading of the platform's
    /// clock and ends now. Returns its nanoseconds.
    pub(crate) fn note_latency_since(&self, event: &'static str, started: u64) -> u64 {
        let nanos = self.server().platform.nanos().saturating_sub(started);
        let second = self.start_micros() / 1_000_000;
        self.server().note_latency(self.settings(), event, second, Duration::from_nanos(nanos));
        nanos
    }
}

#[test]
fn a_history_keeps_the_worst_of_each_recent_second() {
    let mut spikes = Spikes::default();
    spikes.add("command", 0, 900);
    for second in 1..=200 {
        for millis in [5, 7, 6] {
            spikes.add("command", second, millis);
        }
    }
    let History { samples, worst } = &spikes.0["command"];
    assert_eq!(*worst, 900);
    assert!(samples.iter().copied().eq((41..=200).map(|at| (at, 7))));
}
