//! The jobs table: real BullMQ, in a Node.js process that is told which server's turn it is.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::options::Options;
use crate::server::{Lineup, Server};
use crate::stats::Quartiles;
use crate::{report, rounds};

const SCRIPT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/interop/applications/bullmq/bench.js");
pub(crate) const JOBS_PER_ROUND: u32 = 2000;
/// Enough for Node.js to compile the hot code, and for the list of completed jobs to fill up.
pub(crate) const WARM_UP_ROUNDS: usize = 2;
/// The least ratio of Redis's CPU per job to Slotwise's, at [`GOAL_SHARDS`].
const GOAL: f64 = 2.0;
const GOAL_SHARDS: usize = 2;

/// What one job took.
pub(crate) struct Cost {
    wall: Duration,
    server_cpu: Duration,
}

pub(crate) fn compare(lineup: &Lineup, options: &Options) -> Result<()> {
    for shards in options.shards_or(&[GOAL_SHARDS]) {
        let caption = format!(
            "BullMQ, {}, medians of {} rounds of {JOBS_PER_ROUND} jobs. The ratio is against Redis, \
             and above 1 where Slotwise does better.",
            report::shards(shards),
            options.rounds,
        );
        let columns = ["Measure", "Slotwise", "Redis", "Valkey", "Ratio (quartiles)", "Goal"];
        report::table(&caption, &columns);
        let servers = lineup.start(shards)?;
        let mut bullmq = BullMq::start()?;
        let mut turn = |index: usize, _| bullmq.run(&servers[index]).context(servers[index].name);
        rounds::alternate::<_, 3>(WARM_UP_ROUNDS, &mut turn)?;
        let costs = rounds::alternate::<_, 3>(options.rounds, &mut turn)?;

        let rates = rounds::figures(&costs, |cost| cost.wall.as_secs_f64().recip());
        let ratio = Quartiles::of_ratios(&rates[0], &rates[1]);
        report::comparison("Jobs per second", &rates, ratio, None);
        let cpu = rounds::figures(&costs, |cost| cost.server_cpu.as_secs_f64() * 1e6);
        let ratio = Quartiles::of_ratios(&cpu[1], &cpu[0]);
        report::comparison(
            "Server CPU per job, µs",
            &cpu,
            ratio,
            (shards == GOAL_SHARDS).then_some(GOAL),
        );
    }
    Ok(())
}

pub(crate) struct BullMq {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl BullMq {
    pub(crate) fn start() -> Result<Self> {
        let mut node = Command::new("node");
        node.arg(SCRIPT).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = node.spawn().context("cannot run node")?;
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(BullMq { process, output })
    }

    /// Runs one round of jobs.
    pub(crate) fn run(&mut self, server: &Server) -> Result<Cost> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        let mut answer = String::new();
        let before = server.cpu_time()?;
        let started = Instant::now();
        writeln!(input, "{} {JOBS_PER_ROUND}", server.address.port())?;
        self.output.read_line(&mut answer)?;
        let wall = started.elapsed();
        ensure!(answer == "done\n", "BullMQ failed {answer}");
        let server_cpu = server.cpu_time()? - before;
        Ok(Cost { wall: wall / JOBS_PER_ROUND, server_cpu: server_cpu / JOBS_PER_ROUND })
    }
}

impl Drop for BullMq {
    fn drop(&mut self) {
        // This closes the script's input, which ends it.
        let _ = self.process.wait();
    }
}
