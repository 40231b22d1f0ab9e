//! The load from which the compiler learns what is hot: see `deploy/optimize`.
//!
//! Code that never runs here is compiled for size, so this touches every feature whose speed matters.
//! Each server is shut down, not killed, because it writes its profile as it exits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::load::{Fill, Traffic};
use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::sweep::{self, Section};
use crate::workloads::{Clients, SET, STRINGS, WORKLOADS, Workload};
use crate::{rounds, wire};

const CASES: &str = include_str!("cases.txt");
/// These set the weight of a speed workload against that of a case.
const WORKLOAD_TIME: Duration = Duration::from_millis(120);
const CASE_TIME: Duration = Duration::from_millis(5);
const FEATURE_TIME: Duration = Duration::from_millis(20);
const FEW_STRINGS: Fill = Fill(STRINGS.0, 100_000);

type Stage = fn(&Lineup, &Options, usize) -> Result<()>;

pub(crate) fn train(lineup: &Lineup, options: &Options) -> Result<()> {
    let stages: [(&str, Stage); 4] = [
        ("workloads", workloads),
        ("commands", commands),
        ("persistence and replication", persistence_and_replication),
        ("cluster", cluster),
    ];
    for &shards in &options.shards {
        for (name, stage) in stages {
            let started = Instant::now();
            stage(lineup, options, shards).context(name)?;
            println!("Trained {name} with --shards {shards} in {:.1?}", started.elapsed());
        }
    }
    Ok(())
}

/// Sends load for about twice `time`.
fn exercise(traffic: &mut dyn Traffic, step: u64, time: Duration) -> Result<()> {
    let operations = rounds::warm_up(step, time, |operations| {
        let started = Instant::now();
        traffic.run(operations, fastrand::u64(..))?;
        Ok(started.elapsed())
    })?;
    traffic.run(operations, fastrand::u64(..))
}

fn run(workload: &Workload, server: &Server) -> Result<()> {
    let mut traffic = workload.traffic(server.address)?;
    let step = traffic.window();
    exercise(&mut *traffic, step, WORKLOAD_TIME).context(workload.name)
}

fn workloads(lineup: &Lineup, _: &Options, shards: usize) -> Result<()> {
    // Many connections run no other code than a few, and a build may not be allowed so many files.
    let is_light = |workload: &&Workload| !matches!(workload.clients, Clients::Many(_));
    let light: Vec<_> = WORKLOADS.iter().filter(is_light).collect();
    for group in light.chunk_by(|a, b| a.can_share_servers_with(b)) {
        let mut server = lineup.start_slotwise(shards, group[0].settings)?;
        if group[0].data == [STRINGS] && !group[0].settings.is_empty() {
            // These only write, and need not find every key.
            FEW_STRINGS.run(server.address)?;
        } else {
            group[0].preload(server.address)?;
        }
        group.iter().try_for_each(|workload| run(workload, &server))?;
        server.shut_down()?;
    }
    Ok(())
}

fn commands(lineup: &Lineup, options: &Options, shards: usize) -> Result<()> {
    let mut server = lineup.start_slotwise(shards, &[])?;
    let tables = [(sweep::chosen(options)?, CASE_TIME), (sweep::parse(CASES)?, FEATURE_TIME)];
    for (sections, time) in tables {
        sections.iter().try_for_each(|section| run_section(section, &server, time))?;
    }
    server.shut_down()
}

fn run_section(section: &Section, server: &Server, time: Duration) -> Result<()> {
    section.preload(server.address).with_context(|| section.family.clone())?;
    for case in &section.cases {
        let mut load = section.connect(case, server.address)?;
        exercise(&mut load, case.pipeline as u64, time).with_context(|| case.line.clone())?;
    }
    Ok(())
}

/// A full sync, a stream of writes, a snapshot and a rewrite under writes, and a start from each file.
fn persistence_and_replication(lineup: &Lineup, _: &Options, shards: usize) -> Result<()> {
    let settings = [
        ["--appendonly", "yes"],
        ["--auto-aof-rewrite-percentage", "0"],
        ["--repl-diskless-sync-delay", "0"],
    ];
    let mut primary = lineup.start_slotwise(shards, settings.as_flattened())?;
    let mut replica = lineup.start_slotwise(shards, &[])?;
    FEW_STRINGS.run(primary.address)?;
    let mut collections = WORKLOADS.iter().filter(|each| ["zunion", "sinter"].contains(&each.name));
    collections.try_for_each(|workload| workload.preload(primary.address))?;
    wire::call(replica.address, &["REPLICAOF", "127.0.0.1", &primary.address.port().to_string()])?;
    wait_until(&replica, "master_link_status:up")?;
    wait_until(&primary, "rdb_bgsave_in_progress:0")?;
    for (command, when_done) in
        [("BGSAVE", "rdb_bgsave_in_progress:0"), ("BGREWRITEAOF", "aof_rewrite_in_progress:0")]
    {
        wire::call(primary.address, &[command])?;
        run(&SET, &primary)?;
        wait_until(&primary, when_done)?;
    }
    wire::call(replica.address, &["SAVE"])?;
    for server in [&mut replica, &mut primary] {
        server.shut_down()?;
        lineup.start_again(server, shards, wire::PATIENCE)?;
        server.shut_down()?;
    }
    Ok(())
}

fn cluster(lineup: &Lineup, _: &Options, shards: usize) -> Result<()> {
    let mut node = crate::cluster::start_lone_node(lineup, shards)?;
    run(&SET, &node)?;
    node.shut_down()
}

fn wait_until(server: &Server, line_of_info: &str) -> Result<()> {
    let started = Instant::now();
    while !wire::call(server.address, &["INFO"])?.contains(line_of_info) {
        ensure!(started.elapsed() < wire::PATIENCE, "INFO never showed {line_of_info}");
        sleep(Duration::from_millis(10));
    }
    Ok(())
}
