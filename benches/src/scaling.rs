//! The scaling table: what several threads do in a given time, over what one does. The servers are
//! `slotwise-socketless` processes, which make their own load, so no core goes to a load generator.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::options::Options;
use crate::stats::Quartiles;
use crate::workloads::WORKLOADS;
use crate::{os, report, rounds};

const PROGRAM: &str = "slotwise-socketless";
/// The usual workloads, each with the least ratio to one thread that [`GOAL_THREADS`] should reach.
const GOALS: [(&str, f64); 6] = [
    ("get", 1.7),
    ("set", 1.7),
    ("set-everysec", 1.7),
    ("evict", 1.7),
    ("eval", 1.7),
    ("undeclared", 1.0),
];
const GOAL_THREADS: usize = 2;

struct Round {
    per_second: f64,
    /// CPU time over wall time.
    busy_cores: f64,
}

pub(crate) fn compare(options: &Options) -> Result<()> {
    let cores = os::cores_apart()?;
    for threads in options.shards_or(&[GOAL_THREADS]) {
        let cores = cores.get(..threads).context("each thread needs a core of its own")?;
        let caption = format!(
            "Thousands of operations per second without sockets, medians of {} rounds. The ratio \
             is that of {threads} threads over one. The ceiling is that of {threads} separate \
             one-thread servers at once.",
            options.rounds,
        );
        let several = format!("{threads} threads");
        let columns = [
            "Workload",
            "1 thread",
            &several,
            "Busy cores",
            "Ratio (quartiles)",
            "Goal",
            "Ceiling",
        ];
        report::table(&caption, &columns);
        for name in WORKLOADS.iter().map(|workload| workload.name) {
            let goal = GOALS.iter().find(|&&(usual, _)| usual == name).map(|&(_, goal)| goal);
            if (options.names.is_empty() && goal.is_some()) || options.asks_for(name) {
                let goal = goal.filter(|_| threads == GOAL_THREADS);
                compare_one(name, goal, cores, options).context(name)?;
            }
        }
    }
    Ok(())
}

fn compare_one(
    workload: &str,
    goal: Option<f64>,
    cores: &[usize],
    options: &Options,
) -> Result<()> {
    let singles = cores.chunks(1).map(|core| Socketless::start(workload, core));
    let mut singles = singles.collect::<Result<Vec<_>>>()?;
    let mut threaded = [Socketless::start(workload, cores)?];
    singles.iter_mut().chain(&mut threaded).try_for_each(|server| server.answer().map(drop))?;

    let mut turn = |index, _| {
        let servers = match index {
            0 => {
                // The one thread visits every core, since one core may be slower than another.
                singles.rotate_left(1);
                &mut singles[..1]
            }
            1 => &mut threaded[..],
            _ => &mut singles[..],
        };
        run_together(servers, options.round_length)
    };
    rounds::alternate::<_, 3>(1, &mut turn)?;
    let results = rounds::alternate::<_, 3>(options.rounds, &mut turn)?;

    let [one, several, separate] = rounds::figures(&results, |round| round.per_second / 1000.0);
    let [_, busy_cores, _] = rounds::figures(&results, |round| round.busy_cores);
    let ratio = Quartiles::of_ratios(&several, &one);
    report::row(&[
        workload.to_owned(),
        report::median(&one),
        report::median(&several),
        format!("{:.2}", Quartiles::of(&busy_cores).median),
        ratio.to_string(),
        goal.map(|goal| report::verdict(goal, ratio.median >= goal)).unwrap_or_default(),
        format!("{:.2}", Quartiles::of_ratios(&separate, &one).median),
    ]);
    Ok(())
}

/// Runs a round on all of `servers` at once, and adds up their work.
fn run_together(servers: &mut [Socketless], length: Duration) -> Result<Round> {
    let cpu_time = |servers: &[Socketless]| -> Result<Duration> {
        servers.iter().map(|server| os::cpu_time(server.process.id())).sum()
    };
    let (before, started) = (cpu_time(servers)?, Instant::now());
    servers.iter_mut().try_for_each(|server| server.begin_round(length))?;
    let rates = servers.iter_mut().map(|server| Ok(server.answer()?.parse::<f64>()?));
    let per_second = rates.sum::<Result<f64>>()?;
    let busy_cores = (cpu_time(servers)? - before).div_duration_f64(started.elapsed());
    Ok(Round { per_second, busy_cores })
}

/// A process of [`PROGRAM`], stopped when dropped. Its `main.rs` gives the protocol.
struct Socketless {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Socketless {
    /// The server gets a thread on each of `cores`. Its first answer says that it has its data.
    fn start(workload: &str, cores: &[usize]) -> Result<Self> {
        let path = std::env::current_exe()?.with_file_name(PROGRAM);
        let mut command = Command::new(&path);
        command.arg(workload).args(cores.iter().map(usize::to_string));
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.with_context(|| format!("cannot run {}", path.display()))?;
        let output = BufReader::new(process.stdout.take().expect("the output is piped"));
        Ok(Self { process, output })
    }

    fn begin_round(&mut self, length: Duration) -> Result<()> {
        let input = self.process.stdin.as_mut().expect("the input is piped");
        Ok(input.write_all(format!("{}\n", length.as_millis()).as_bytes())?)
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "{PROGRAM} has failed");
        Ok(line.trim_end().to_owned())
    }
}

impl Drop for Socketless {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
