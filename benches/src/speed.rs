//! The speed table, and the same workloads without measurement, for a profiler to watch.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::child_load::{self, ChildLoad};
use crate::load::Traffic;
use crate::options::Options;
use crate::plot::Plot;
use crate::rounds::{self, Contestant};
use crate::server::{self, Lineup, Server};
use crate::standing::Standing;
use crate::summary::{self, Score};
use crate::workloads::{Clients, WORKLOADS, Workload};
use crate::{report, sweep};

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    let is_chosen = |workload: &&Workload| {
        (options.names.is_empty() && workload.is_usual()) || options.asks_for(workload.name)
    };
    let chosen: Vec<_> = WORKLOADS.iter().filter(is_chosen).collect();
    let mut scores = Vec::new();
    for &shards in &options.shards {
        Standing::begin_table(&["Workload"], shards, options);
        for group in chosen.chunk_by(|a, b| a.can_share_servers_with(b)) {
            let servers =
                lineup.start_contestants(shards, options.with_peers, group[0].settings)?;
            server::on_each(&servers, |server| preload(group[0], server)).context(group[0].name)?;
            for workload in group {
                let standing = measure(workload, &servers, options).context(workload.name)?;
                let (goal, gain) = (workload.goal(shards), standing.gain().map(|gain| gain.median));
                report::row(&[vec![workload.name.to_owned()], standing.cells(goal)].concat());
                let score = |ratio| Score { workload: workload.name, shards, ratio, goal, gain };
                scores.extend(standing.ratio().map(score));
            }
        }
    }
    summary::print(&scores);
    if let Some(path) = &options.plot {
        let written = fs::write(path, Plot(&scores).to_string());
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn preload(workload: &Workload, server: &Server) -> Result<()> {
    match workload.preload(server.address) {
        // Redis may, rarely, refuse a write with OOM as it first fills up, even under allkeys-lru.
        Err(_) if workload.evicts() && server.name == "Redis" => workload.preload(server.address),
        preloaded => preloaded,
    }
}

fn measure(workload: &Workload, servers: &[Server], options: &Options) -> Result<Standing> {
    let mut contestants = Vec::new();
    for server in servers {
        let load = match workload.clients {
            Clients::Many(_) => {
                Box::new(ChildLoad::start(workload.name, server.address).context(server.name)?)
            }
            _ => match workload.traffic(server.address) {
                // An older build may be unable to open a TLS port while it runs.
                Err(_) if server.name == "Baseline" && matches!(workload.clients, Clients::Tls) => {
                    continue;
                }
                traffic => traffic.context(server.name)?,
            },
        };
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
    if options.is_piped {
        return child_load::obey(traffic);
    }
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
