//! The speed table, and the same workloads without measurement, for a profiler to watch.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::load::Traffic;
use crate::options::Options;
use crate::plot::{Bar, Plot};
use crate::rounds::{self, Contestant};
use crate::server::{Lineup, Server};
use crate::standing::Standing;
use crate::workloads::{WORKLOADS, Workload};
use crate::{report, sweep};

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let mut bars = Vec::new();
    for &shards in &options.shards {
        Standing::begin_table(&["Workload"], shards, options);
        let is_chosen = |workload: &&Workload| {
            options.names.is_empty() && workload.is_usual_at(shards)
                || options.asks_for(workload.name)
        };
        let chosen: Vec<_> = WORKLOADS.iter().filter(is_chosen).collect();
        for group in chosen.chunk_by(|a, b| a.can_share_servers_with(b)) {
            let servers = prepare(group[0], shards, lineup, options).context(group[0].name)?;
            for workload in group {
                let standing = measure(workload, &servers, options).context(workload.name)?;
                let goal = workload.goal(shards);
                report::row(&[vec![workload.name.to_owned()], standing.cells(goal)].concat());
                let bar = |ratio| Bar { workload: workload.name, shards, ratio, goal };
                bars.extend(standing.ratio().map(bar));
            }
        }
    }
    if let Some(path) = &options.plot {
        let written = fs::write(path, Plot(&bars).to_string());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Starts the servers, and gives them the workload's data.
pub(crate) fn prepare(
    workload: &Workload,
    shards: usize,
    lineup: &Lineup,
    options: &Options,
) -> Result<Vec<Server>> {
    let servers = lineup.start_contestants(shards, options.with_peers, workload.settings)?;
    for server in &servers {
        let mut preloaded = workload.preload(server.address);
        // Redis may, rarely, refuse a write with OOM as it first fills up, even under allkeys-lru.
        if preloaded.is_err() && workload.evicts() && server.name == "Redis" {
            preloaded = workload.preload(server.address);
        }
        preloaded.context(server.name)?;
    }
    Ok(servers)
}

fn measure(workload: &Workload, servers: &[Server], options: &Options) -> Result<Standing> {
    let mut contestants = Vec::new();
    for server in servers {
        let load = workload.traffic(server.address).context(server.name)?;
        contestants.push(Contestant { server, load });
    }
    let costs = rounds::measure_all(&mut contestants, options)?;
    Ok(Standing::new(&contestants, costs))
}

pub(crate) fn drive(options: &Options) -> Result<()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, options.port));
    if let Some(workload) = WORKLOADS.iter().find(|workload| options.asks_for(workload.name)) {
        if options.preload {
            workload.preload(address).context(address)?;
        }
        return keep_busy(workload.name, &mut *workload.traffic(address)?, options);
    }
    let sections = sweep::chosen(options)?;
    let cases = sections.iter().flat_map(|section| section.cases.iter().map(move |c| (section, c)));
    let (section, case) =
        cases.clone().find(|(_, case)| options.asks_for(&case.name)).with_context(|| {
            let names: Vec<_> = cases.map(|(_, case)| &case.name[..]).collect();
            format!("drive takes one of {}", names.join(" "))
        })?;
    if options.preload {
        section.preload(address).context(address)?;
    }
    keep_busy(&case.name, &mut section.connect(case, address)?, options)
}

fn keep_busy(name: &str, traffic: &mut dyn Traffic, options: &Options) -> Result<()> {
    let (mut step, started, mut operations) = (traffic.window(), Instant::now(), 0);
    while started.elapsed() < options.duration {
        let step_started = Instant::now();
        traffic.run(step, fastrand::u64(..))?;
        operations += step;
        // The connections drain between steps, so steps should be long.
        if step_started.elapsed() < options.round_length {
            step *= 2;
        }
    }
    let rate = operations as f64 / started.elapsed().as_secs_f64();
    println!("{name}: {operations} operations, {rate:.0} a second");
    Ok(())
}
