//! One shard's figures for one session.

use std::ops::AddAssign;
use std::sync::Arc;

use slotwise_engine::slot_of;

use super::options::Options;
use super::ranking::{HotKey, Ranking};

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) nanos: u64,
    /// Of the request and the reply together.
    pub(super) bytes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.nanos += other.nanos;
        self.bytes += other.bytes;
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) all: Cost,
    /// The part of `all` that is in the selected slots, and the part of that which was sampled.
    pub(super) selected: Cost,
    pub(super) sampled: Cost,
}

pub(super) struct Tally {
    options: Arc<Options>,
    rng: fastrand::Rng,
    totals: Totals,
    by_time: Ranking,
    by_bytes: Ranking,
    by_time_in_scripts: Ranking,
}

/// A copy of what a report needs, for one shard or for several.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) totals: Totals,
    pub(super) by_time: Vec<HotKey>,
    pub(super) by_bytes: Vec<HotKey>,
    pub(super) by_time_in_scripts: Vec<HotKey>,
}

impl Tally {
    pub(super) fn new(options: Arc<Options>, rng: fastrand::Rng) -> Self {
        let [by_time, by_bytes, by_time_in_scripts] = Default::default();
        Self { options, rng, totals: Totals::default(), by_time, by_bytes, by_time_in_scripts }
    }

    /// Adds a key's share of a client's command.
    pub(super) fn add(&mut self, key: &[u8], cost: Cost) {
        self.totals.all += cost;
        if !self.is_selected(key) {
            return;
        }
        self.totals.selected += cost;
        if !self.draw_sample() {
            return;
        }
        self.totals.sampled += cost;
        if self.options.tracks_cpu {
            self.by_time.add(key, cost.nanos);
        }
        if self.options.tracks_net {
            self.by_bytes.add(key, cost.bytes);
        }
    }

    /// Adds a key's share of a script's command. The totals have that time as part of the script's.
    pub(super) fn add_from_script(&mut self, key: &[u8], nanos: u64) {
        if self.options.tracks_cpu && self.is_selected(key) && self.draw_sample() {
            self.by_time_in_scripts.add(key, nanos);
        }
    }

    fn is_selected(&self, key: &[u8]) -> bool {
        self.options.slots.as_ref().is_none_or(|slots| slots.binary_search(&slot_of(key)).is_ok())
    }

    fn draw_sample(&mut self) -> bool {
        self.rng.usize(..self.options.sample_ratio) == 0
    }

    pub(super) fn add_to(&self, summary: &mut Summary) {
        summary.totals.all += self.totals.all;
        summary.totals.selected += self.totals.selected;
        summary.totals.sampled += self.totals.sampled;
        let count = self.options.count;
        summary.by_time.extend(self.by_time.heaviest(count));
        summary.by_bytes.extend(self.by_bytes.heaviest(count));
        summary.by_time_in_scripts.extend(self.by_time_in_scripts.heaviest(count));
    }
}
