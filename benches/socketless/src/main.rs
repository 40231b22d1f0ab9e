//! Slotwise's shard threads with clients in memory, for `benches/run scaling`.
//!
//! `slotwise-socketless WORKLOAD CORE...` starts a thread on each core, and prints `ready` once it
//! has the workload's data. For each number of milliseconds on its input, it then runs the workload
//! for that long, and prints the operations per second.
//!
//! Each server is a process, because `maxmemory` is compared with the memory of a whole process.

mod requests;
mod server;
mod shard_thread;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use slotwise_bench::os;
use slotwise_bench::workloads::WORKLOADS;

use crate::server::Server;
use crate::shard_thread::ShardThread;

fn main() -> Result<()> {
    const USAGE: &str = "usage: slotwise-socketless WORKLOAD CORE...";
    let mut args = env::args().skip(1);
    let name = args.next().context(USAGE)?;
    let workload = WORKLOADS.iter().find(|workload| workload.name == name).context(USAGE)?;
    let cores: Vec<usize> =
        args.map(|core| core.parse()).collect::<Result<_, _>>().context(USAGE)?;
    ensure!(!cores.is_empty(), USAGE);

    os::pin(&cores)?;
    let server = Arc::new(Server::start(cores.len(), workload.settings)?);
    let mut threads = Vec::new();
    for (shard, &core) in cores.iter().enumerate() {
        // A thread inherits the cores of the thread that starts it.
        os::pin(&[core])?;
        threads.push(ShardThread::start(Arc::clone(&server), shard, workload)?);
    }
    os::pin(&cores)?;
    threads.iter().for_each(|thread| _ = thread.wait());
    println!("ready");

    for line in io::stdin().lines() {
        let started = Instant::now();
        let deadline = started + Duration::from_millis(line?.parse()?);
        threads.iter().for_each(|thread| thread.begin_round(deadline));
        let operations: u64 = threads.iter().map(ShardThread::wait).sum();
        println!("{}", operations as f64 / started.elapsed().as_secs_f64());
    }
    Ok(())
}
