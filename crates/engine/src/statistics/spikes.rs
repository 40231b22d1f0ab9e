//! The events that took at least `latency-monitor-threshold`.

use std::collections::{BTreeMap, VecDeque};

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
