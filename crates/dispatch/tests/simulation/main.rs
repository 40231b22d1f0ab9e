//! Seeded simulations of dispatch: real workers on one thread, with random clients, random cuts in
//! their input, a random schedule and a clock of its own. `SEEDS=10000` runs more than the usual few.
//!
//! - `world`, `scripts`: the simulated server, and its stand-ins for scripts.
//! - `linearizable`, `workloads`, `oracle`: short histories of real commands, which one shard must repeat.
//! - `order`: longer histories, in which shards, connections, messages and the log must agree on one order.
//! - `progress`, `busy`: what goes on, and what is refused, while a script runs.
//! - `fast_path`: both ways of planning decide alike.
//! - `pipelines`: where a run is cut makes no difference.
//! - `streams_on_disk`: commands that wait for a disk, which may fail.
//! - `clocks`, `limits`, `memory`, `moves`, `snapshots`, `tracking`, `waiters`: one subject each.

mod busy;
mod clocks;
mod fast_path;
mod limits;
mod linearizable;
mod memory;
mod moves;
mod oracle;
mod order;
mod pipelines;
mod progress;
mod scripts;
mod snapshots;
mod streams_on_disk;
mod tracking;
mod waiters;
mod workloads;
mod world;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().expect("SEEDS is a number"))
}
