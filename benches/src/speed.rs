//! The speed table, and the same workloads without measurement, for a profiler to watch.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::options::Options;
use crate::plot::{Bar, Plot};
use crate::report;
use crate::rounds::{self, Contestant};
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::workloads::{WORKLOADS, Workload};

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let mut bars = Vec::new();
    for &shards in &options.shards {
        begin_table(shards, options);
        for workload in WORKLOADS {
            let usual = options.names.is_empty() && workload.is_usual_at(shards);
            if usual || options.asks_for(workload.name) {
                bars.extend(compare_one(workload, shards, lineup, options).context(workload.name)?);
            }
        }
    }
    if let Some(path) = &options.plot {
        let written = fs::write(path, Plot(&bars).to_string());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn begin_table(shards: usize, options: &Options) {
    let mut caption = format!(
        "Server CPU per operation in ns, {}, medians of {} rounds.",
        report::shards(shards),
        options.rounds,
    );
    let mut columns = vec!["Workload", "Slotwise"];
    if options.with_peers {
        caption += " The ratio is the faster peer's over Slotwise's.";
        columns.extend(["Redis", "Valkey", "Ratio (quartiles)", "Goal"]);
    }
    if options.baseline.is_some() {
        caption += " The gain is the baseline's over Slotwise's.";
        columns.extend(["Baseline", "Gain (quartiles)"]);
    }
    report::table(&caption, &columns);
}

/// Prints the workload's row, and returns its bar if the peers took part.
fn compare_one(
    workload: &Workload,
    shards: usize,
    lineup: &Lineup,
    options: &Options,
) -> Result<Option<Bar>> {
    let mut servers = if options.with_peers {
        lineup.start_with(shards, workload.settings)?.into()
    } else {
        vec![lineup.start_slotwise(shards, workload.settings)?]
    };
    servers.extend(lineup.start_baseline(shards, workload.settings)?);
    let contestants = servers.iter().map(|server| enter(workload, server));
    let costs = rounds::measure_all(&mut contestants.collect::<Result<Vec<_>>>()?, options)?;

    let ours = &costs[0];
    let (mut row, mut bar) = (vec![workload.name.to_owned(), report::median(ours)], None);
    if let Some(with_peers @ [_, redis, valkey]) = costs.first_chunk() {
        let (ratio, goal) =
            (Quartiles::against_faster([redis, valkey], ours), workload.goal(shards));
        row = report::compared(workload.name, with_peers, ratio, goal);
        bar = Some(Bar { workload: workload.name, shards, ratio, goal });
    }
    if let Some(baseline) = costs.last().filter(|_| options.baseline.is_some()) {
        row.extend([report::median(baseline), Quartiles::of_ratios(baseline, ours).to_string()]);
    }
    report::row(&row);
    Ok(bar)
}

fn enter<'a>(workload: &Workload, server: &'a Server) -> Result<Contestant<'a>> {
    let mut preloaded = workload.preload(server.address);
    // Redis may, rarely, refuse a write with OOM as it first fills up, even under allkeys-lru.
    if preloaded.is_err() && workload.evicts() && server.name == "Redis" {
        preloaded = workload.preload(server.address);
    }
    preloaded.context(server.name)?;
    Ok(Contestant { server, load: workload.connect(server.address).context(server.name)? })
}

pub(crate) fn drive(options: &Options) -> Result<()> {
    /// Batches per connection between two looks at the clock.
    const BATCHES: u64 = 200;

    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, options.port));
    for workload in WORKLOADS.iter().filter(|workload| options.asks_for(workload.name)) {
        let mut load = workload.connect(address).context(address)?;
        if options.preload {
            workload.preload(address)?;
        }
        let (step, started, mut operations) = (BATCHES * load.window(), Instant::now(), 0);
        while started.elapsed() < options.duration {
            load.run(step, fastrand::u64(..))?;
            operations += step;
        }
        let rate = operations as f64 / started.elapsed().as_secs_f64();
        println!("{}: {operations} operations, {rate:.0} a second", workload.name);
    }
    Ok(())
}
