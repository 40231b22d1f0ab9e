//! The latency table: unpipelined requests at a fixed rate, each timed from when it was due.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::load::Load;
use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::stats::{Quartiles, median_interval, quantile, ratios};
use crate::workloads::{STRINGS, UNPIPELINED, Workload};
use crate::{report, rounds};

const SHARE_OF_CAPACITY: f64 = 0.5;
const PERCENTILES: [f64; 3] = [50.0, 99.0, 99.9];
/// The least ratio of Redis's latency to Slotwise's, at each percentile.
const GOAL: f64 = 1.0;
/// Operations in each closed-loop run, which warms a server up or measures its capacity.
const BURST: u64 = 20_000;
const CAPACITY_BURSTS: usize = 5;

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    for &shards in &options.shards {
        let servers = lineup.start(shards)?;
        for server in &servers {
            STRINGS.run(server.address).context(server.name)?;
        }
        for workload in &UNPIPELINED {
            compare_one(workload, shards, &servers, options).context(workload.name)?;
        }
    }
    Ok(())
}

fn compare_one(
    workload: &Workload,
    shards: usize,
    servers: &[Server; 3],
    options: &Options,
) -> Result<()> {
    let [ours, redis, valkey] =
        servers.each_ref().map(|server| warm_up(workload, server).context(server.name));
    let mut loads = [ours?, redis?, valkey?];
    let rate = SHARE_OF_CAPACITY * capacity(&mut loads[1]).context(servers[1].name)?;
    let interval = Duration::from_secs_f64(rate.recip());
    let operations = (options.round_length.div_duration_f64(interval) as u32).max(1);
    let latencies = rounds::alternate::<_, 3>(options.rounds, |index, seed| {
        let round = loads[index].run_paced(operations, interval, seed);
        let micros = |latency: &Duration| latency.as_secs_f64() * 1e6;
        Ok(round.context(servers[index].name)?.iter().map(micros).collect::<Vec<_>>())
    })?;

    let caption = format!(
        "Latency of {} in µs at {rate:.0} a second, half of Redis's capacity, {}, medians of {} \
         rounds of {operations} requests. The ratio is Redis's over Slotwise's.",
        workload.name.to_uppercase(),
        report::shards(shards),
        options.rounds,
    );
    let columns =
        ["Percentile", "Slotwise", "Redis", "Valkey", "Ratio (quartiles)", "Goal", "95% interval"];
    report::table(&caption, &columns);
    for percentile in PERCENTILES {
        let figures = rounds::figures(&latencies, |round| quantile(round, percentile / 100.0));
        let ratios = ratios(&figures[1], &figures[0]);
        let mut row = report::compared(
            &format!("p{percentile}"),
            &figures,
            Quartiles::of(&ratios),
            Some(GOAL),
        );
        let [lower, upper] = median_interval(&ratios);
        row.push(format!("{lower:.2}–{upper:.2}"));
        report::row(&row);
    }
    // A median of rounds hides a stall that comes in fewer than half of them.
    let pooled = latencies.map(|rounds| quantile(&rounds.concat(), 0.999));
    let mut row = vec!["p99.9 of all rounds together".to_owned()];
    row.extend(pooled.map(|figure| format!("{figure:.0}")));
    row.extend([format!("{:.2}", pooled[1] / pooled[0]), String::new(), String::new()]);
    report::row(&row);
    Ok(())
}

fn warm_up(workload: &Workload, server: &Server) -> Result<Load> {
    let mut load = workload.connect(server.address)?;
    load.run(BURST, 0)?;
    Ok(load)
}

/// Operations per second in a closed loop.
fn capacity(load: &mut Load) -> Result<f64> {
    let rates = (0..CAPACITY_BURSTS).map(|_| {
        let started = Instant::now();
        load.run(BURST, fastrand::u64(..))?;
        Ok(BURST as f64 / started.elapsed().as_secs_f64())
    });
    Ok(Quartiles::of(&rates.collect::<Result<Vec<_>>>()?).median)
}
