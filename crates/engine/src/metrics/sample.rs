//! A copy of one shard's figures. The shard only copies; the sums are left to the thread that asked.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use slotwise_config::Settings;

use super::{Metric, Metrics, label};
use crate::keyspace::Stats;
use crate::statistics::{CommandStats, Figures};
use crate::{Context, Server};

/// The upper bounds of a histogram's buckets, in seconds.
const BOUNDS: [f64; 15] =
    [1e-6, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, f64::INFINITY];

#[derive(Default)]
pub struct ShardSample {
    stats: Stats,
    /// The shard's share of each database that has keys.
    databases: Vec<Share>,
}

struct Share {
    db: usize,
    keys: usize,
    expiring: usize,
}

impl ShardSample {
    /// Copies the figures of the held shard. Exactly one shard must be held.
    pub fn take(ctx: &Context) -> Self {
        let shard = ctx.shards().next().expect("a shard is held");
        let shares = shard.databases.iter().enumerate().map(|(db, database)| Share {
            db,
            keys: database.keys.table().len(),
            expiring: database.keys.expiry_totals().0,
        });
        Self {
            stats: shard.stats.clone(),
            databases: shares.filter(|share| share.keys > 0).collect(),
        }
    }
}

pub(super) fn report(
    server: &Server,
    settings: &Settings,
    samples: &[&ShardSample],
    metrics: &mut Metrics,
) {
    let mut command_stats = server.unsharded_command_stats();
    for (shard, sample) in samples.iter().enumerate() {
        command_stats.add(&sample.stats.command_stats);
        report_shard(shard, sample, metrics);
    }
    command_stats.commands().for_each(|figures| report_command(figures, settings, metrics));
    report_errors(&command_stats, metrics);
    report_keys(samples, metrics);
}

fn report_shard(index: usize, sample: &ShardSample, metrics: &mut Metrics) {
    let (shard, stats) = (&[&*index.to_string()], &sample.stats);
    let keys: usize = sample.databases.iter().map(|share| share.keys).sum();
    let commands: u64 = stats.command_stats.commands().map(|figures| figures.calls).sum();
    metrics.set_for(Metric::ShardKeys, shard, keys);
    metrics.set_for(Metric::ShardCommands, shard, commands);
    metrics.set_for(Metric::ShardBusyTime, shard, Duration::from_nanos(stats.busy_nanos));
    metrics.set_for(Metric::ShardLoans, shard, stats.loans.count);
    metrics.set_for(Metric::ShardLoanTime, shard, Duration::from_nanos(stats.loans.nanos));
}

fn report_command(figures: &Figures, settings: &Settings, metrics: &mut Metrics) {
    let command = &[&*figures.name.to_ascii_lowercase()];
    metrics.set_for(Metric::Commands, command, figures.calls);
    metrics.set_for(Metric::CommandsFailed, command, figures.failed);
    metrics.set_for(Metric::CommandsRejected, command, figures.rejected);
    metrics.set_for(Metric::CommandsSlow, command, figures.slow.count);
    metrics.set_for(Metric::CommandTime, command, Duration::from_nanos(figures.nanos));
    if let Some(histogram) = figures.histogram.as_ref().filter(|_| settings.latency_tracking) {
        let (sum, buckets) = coarsen(histogram);
        metrics.push(Metric::CommandDuration, command, sum, buckets);
    }
}

/// The sum in seconds of a histogram of nanoseconds, and its counts up to each of [`BOUNDS`].
fn coarsen(histogram: &Histogram<u64>) -> (f64, Vec<(f64, u64)>) {
    let (mut sum, mut buckets) = (0.0, BOUNDS.map(|bound| (bound, 0)));
    for step in histogram.iter_recorded() {
        let seconds = histogram.median_equivalent(step.value_iterated_to()) as f64 / 1e9;
        sum += seconds * step.count_at_value() as f64;
        for (_, count) in buckets.iter_mut().filter(|(bound, _)| seconds <= *bound) {
            *count += step.count_at_value();
        }
    }
    (sum, buckets.into())
}

fn report_errors(command_stats: &CommandStats, metrics: &mut Metrics) {
    let mut rest = command_stats.error_count;
    for (code, &count) in command_stats.errors.iter().filter(|(code, _)| ***code != *b"other") {
        metrics.set_for(Metric::Errors, &[&label(code)], count);
        rest -= count;
    }
    metrics.set_for(Metric::Errors, &["other"], rest);
}

fn report_keys(samples: &[&ShardSample], metrics: &mut Metrics) {
    let total = |count: fn(&Stats) -> u64| samples.iter().map(|one| count(&one.stats)).sum::<u64>();
    metrics.set(Metric::KeysExpired, total(|stats| stats.expired_keys));
    metrics.set(Metric::KeysEvicted, total(|stats| stats.evicted_keys));
    metrics.set(Metric::Hits, total(|stats| stats.hits.get()));
    metrics.set(Metric::Misses, total(|stats| stats.misses.get()));

    let mut databases = BTreeMap::from([(0, (0, 0))]);
    for share in samples.iter().flat_map(|sample| &sample.databases) {
        let (keys, expiring) = databases.entry(share.db).or_default();
        *keys += share.keys;
        *expiring += share.expiring;
    }
    for (db, (keys, expiring)) in databases {
        metrics.set_for(Metric::Keys, &[&db.to_string()], keys);
        metrics.set_for(Metric::KeysExpiring, &[&db.to_string()], expiring);
    }
}
