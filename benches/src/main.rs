//! Compares Slotwise with Redis and Valkey by CPU time per operation and by memory per item.
//!
//! The library has the workloads and the load generator. Here `rounds` has the servers take turns,
//! and each mode has a module that prints its Markdown table.
//! `benches/README.md` gives the method and the reasons.

mod backlog;
mod calls;
mod child_load;
mod cluster;
mod coordination;
mod growth;
mod hits;
mod jobs;
mod latency;
mod memory;
mod options;
mod pauses;
mod plot;
mod replica;
mod report;
mod restart;
mod rounds;
mod scaling;
mod search;
mod server;
mod snapshot;
mod speed;
mod standing;
mod stats;
mod summary;
mod sweep;
mod throughput;
mod train;
mod vectors;

use anyhow::Result;
use slotwise_bench::{load, os, shapes, template, wire, workloads};

use crate::options::{Mode, Options};
use crate::server::Lineup;

fn main() -> Result<()> {
    let options = Options::parse(std::env::args_os().skip(1))?;
    let tables: &[fn(&Lineup, &Options) -> Result<()>] = match options.mode {
        Mode::Help => {
            print!("{}", options::usage());
            return Ok(());
        }
        Mode::Drive => return speed::drive(&options),
        Mode::Scaling => {
            println!("- Hardware: {}", os::hardware()?);
            return scaling::compare(&options);
        }
        Mode::Speed => &[speed::compare],
        Mode::Sweep => &[sweep::compare],
        Mode::Throughput => &[throughput::compare],
        Mode::Latency => &[latency::compare],
        Mode::Jobs => &[jobs::compare],
        Mode::Calls => &[calls::compare],
        Mode::Memory => &[memory::compare],
        Mode::Pauses => &[pauses::compare],
        Mode::Growth => &[growth::compare],
        Mode::Snapshot => &[snapshot::compare],
        Mode::Load => &[restart::compare],
        Mode::Replica => &[replica::compare],
        Mode::Coordination => &[coordination::count],
        Mode::Backlog => &[backlog::compare],
        Mode::Hits => &[hits::compare],
        Mode::Vectors => &[vectors::compare],
        Mode::Search => &[search::compare],
        Mode::Cluster => &[cluster::compare],
        Mode::Train => &[train::train],
        Mode::All => &[
            speed::compare,
            calls::compare,
            memory::compare,
            pauses::compare,
            growth::compare,
            snapshot::compare,
            restart::compare,
            replica::compare,
        ],
    };
    let lineup = Lineup::new(&options)?;
    println!("- Hardware: {}", os::hardware()?);
    for version in lineup.versions()? {
        println!("- {version}");
    }
    tables.iter().try_for_each(|table| table(&lineup, &options))
}
