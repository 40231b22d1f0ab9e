//! The command line.

mod usage;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lexopt::prelude::*;

pub(crate) use self::usage::usage;
use crate::coordination::BULLMQ;
use crate::growth::STRUCTURES;
use crate::hits::POLICIES;
use crate::pauses::EVENTS;
use crate::shapes::SHAPES;
use crate::snapshot::DATASETS;
use crate::vectors::DIMENSIONS;
use crate::workloads::{Clients, WORKLOADS};
use crate::{cluster, search};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    All,
    Speed,
    Sweep,
    Throughput,
    Latency,
    Jobs,
    Calls,
    Memory,
    Pauses,
    Growth,
    Snapshot,
    Load,
    Replica,
    Coordination,
    Scaling,
    Hits,
    Backlog,
    Vectors,
    Search,
    Cluster,
    Drive,
    Train,
    Help,
}

#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) mode: Mode,
    /// The workloads, shapes, events, structures or policies asked for; none means the usual ones.
    pub(crate) names: Vec<String>,
    pub(crate) shards: Vec<usize>,
    shards_are_chosen: bool,
    pub(crate) rounds: usize,
    pub(crate) round_length: Duration,
    pub(crate) keys: Option<u64>,
    pub(crate) cases: Option<PathBuf>,
    pub(crate) plot: Option<PathBuf>,
    pub(crate) server: Option<PathBuf>,
    pub(crate) baseline: Option<PathBuf>,
    pub(crate) with_peers: bool,
    pub(crate) server_args: Vec<OsString>,
    pub(crate) port: u16,
    pub(crate) duration: Duration,
    pub(crate) preload: bool,
    pub(crate) is_piped: bool,
}

impl Mode {
    fn names(self) -> Vec<&'static str> {
        let plain = || WORKLOADS.iter().filter(|workload| workload.clients == Clients::Plain);
        match self {
            Mode::Speed => WORKLOADS.iter().map(|workload| workload.name).collect(),
            Mode::Scaling => plain().map(|workload| workload.name).collect(),
            Mode::Coordination => [Mode::Scaling.names(), vec![BULLMQ]].concat(),
            Mode::Hits => POLICIES.into(),
            Mode::Vectors => DIMENSIONS.into(),
            Mode::Search => search::PARTS.into(),
            Mode::Cluster => cluster::PARTS.into(),
            Mode::Throughput => {
                let spread = plain().filter(|workload| workload.goal(2).is_some());
                spread.map(|workload| workload.name).collect()
            }
            Mode::Sweep | Mode::Drive | Mode::Latency | Mode::Jobs | Mode::Backlog => Vec::new(),
            Mode::Memory => SHAPES.iter().map(|shape| shape.name).collect(),
            Mode::Snapshot => DATASETS.iter().map(|dataset| dataset.name).collect(),
            Mode::Pauses => EVENTS.iter().map(|event| event.name).collect(),
            Mode::Growth => STRUCTURES.iter().map(|structure| structure.name).collect(),
            Mode::All | Mode::Calls | Mode::Load | Mode::Replica | Mode::Train | Mode::Help => {
                Vec::new()
            }
        }
    }
}

impl Options {
    pub(crate) fn parse(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self> {
        let mut args: Vec<OsString> = args.into_iter().map(Into::into).collect();
        let separator = args.iter().position(|arg| arg == "--");
        let server_args = args.split_off(separator.map_or(args.len(), |at| at + 1));
        let mut options = Options {
            mode: Mode::All,
            names: Vec::new(),
            shards: vec![1, 2],
            shards_are_chosen: false,
            rounds: 15,
            round_length: Duration::from_millis(150),
            keys: None,
            cases: None,
            plot: None,
            server: None,
            baseline: None,
            with_peers: true,
            server_args,
            port: 0,
            duration: Duration::from_secs(10),
            preload: true,
            is_piped: false,
        };
        let (mut rounds, mut round_ms) = (None, None);
        let mut parser = lexopt::Parser::from_args(args);
        while let Some(arg) = parser.next()? {
            match arg {
                Long("shards") => {
                    let list = parser.value()?;
                    options.shards =
                        list.parse_with(|list| list.split(',').map(count).collect())?;
                    options.shards.dedup();
                    options.shards_are_chosen = true;
                }
                Long("rounds") => rounds = Some(parser.value()?.parse_with(count)?),
                Long("round-ms") => round_ms = Some(parser.value()?.parse()?),
                Long("keys") => {
                    let keys = parser.value()?.parse()?;
                    ensure!((1..=100_000_000).contains(&keys), "--keys takes 1 to 100000000");
                    options.keys = Some(keys);
                }
                Long("cases") => options.cases = Some(parser.value()?.into()),
                Long("plot") => options.plot = Some(parser.value()?.into()),
                Long("server") => options.server = Some(parser.value()?.into()),
                Long("baseline") => options.baseline = Some(parser.value()?.into()),
                Long("no-peers") => options.with_peers = false,
                Long("port") => options.port = parser.value()?.parse()?,
                Long("seconds") => options.duration = Duration::from_secs(parser.value()?.parse()?),
                Long("no-preload") => options.preload = false,
                Long("piped") => options.is_piped = true,
                Short('h') | Long("help") => {
                    options.mode = Mode::Help;
                    break;
                }
                Value(word) => options.take_word(word.string()?)?,
                _ => return Err(arg.unexpected().into()),
            }
        }
        if options.mode == Mode::Sweep {
            (options.rounds, options.round_length) = (5, Duration::from_millis(7));
        }
        options.rounds = rounds.unwrap_or(options.rounds);
        options.round_length = round_ms.map_or(options.round_length, Duration::from_millis);
        let draws = matches!(options.mode, Mode::All | Mode::Speed | Mode::Help);
        ensure!(draws || options.plot.is_none(), "only speed takes --plot");
        let sweeps = options.mode == Mode::Sweep;
        ensure!(
            draws || sweeps || options.baseline.is_none(),
            "only speed and sweep take --baseline"
        );
        if !options.with_peers {
            ensure!(
                matches!(options.mode, Mode::Speed | Mode::Sweep | Mode::Help),
                "only speed and sweep take --no-peers"
            );
            ensure!(options.plot.is_none(), "--plot needs the peers");
        }
        options.with_peers &= options.mode != Mode::Train;
        if options.mode == Mode::Drive {
            ensure!(options.names.len() == 1, "drive takes one workload");
            ensure!(options.port != 0, "drive needs --port");
        }
        Ok(options)
    }

    fn take_word(&mut self, word: String) -> Result<()> {
        match (self.mode, word.as_str()) {
            (Mode::All, "speed") => self.mode = Mode::Speed,
            (Mode::All, "sweep") => self.mode = Mode::Sweep,
            (Mode::All, "throughput") => self.mode = Mode::Throughput,
            (Mode::All, "latency") => self.mode = Mode::Latency,
            (Mode::All, "jobs") => self.mode = Mode::Jobs,
            (Mode::All, "calls") => self.mode = Mode::Calls,
            (Mode::All, "memory") => self.mode = Mode::Memory,
            (Mode::All, "pauses") => self.mode = Mode::Pauses,
            (Mode::All, "growth") => self.mode = Mode::Growth,
            (Mode::All, "snapshot") => self.mode = Mode::Snapshot,
            (Mode::All, "load") => self.mode = Mode::Load,
            (Mode::All, "replica") => self.mode = Mode::Replica,
            (Mode::All, "coordination") => self.mode = Mode::Coordination,
            (Mode::All, "scaling") => self.mode = Mode::Scaling,
            (Mode::All, "backlog") => self.mode = Mode::Backlog,
            (Mode::All, "hits") => self.mode = Mode::Hits,
            (Mode::All, "vectors") => self.mode = Mode::Vectors,
            (Mode::All, "search") => self.mode = Mode::Search,
            (Mode::All, "cluster") => self.mode = Mode::Cluster,
            (Mode::All, "drive") => self.mode = Mode::Drive,
            (Mode::All, "train") => self.mode = Mode::Train,
            // These are checked when the table of cases has been read.
            (Mode::Sweep | Mode::Drive, _) => self.names.push(word),
            (mode, name) if mode.names().contains(&name) => self.names.push(word),
            _ => bail!("unexpected '{word}': --help lists the modes and their names"),
        }
        Ok(())
    }

    /// Whether it is asked for, or nothing in particular is.
    pub(crate) fn includes(&self, name: &str) -> bool {
        self.names.is_empty() || self.asks_for(name)
    }

    /// The shard counts for a mode with a default of its own.
    pub(crate) fn shards_or(&self, usual: &[usize]) -> Vec<usize> {
        if self.shards_are_chosen { self.shards.clone() } else { usual.to_vec() }
    }

    pub(crate) fn asks_for(&self, name: &str) -> bool {
        self.names.iter().any(|asked| asked == name)
    }
}

fn count(text: &str) -> Result<usize, std::num::ParseIntError> {
    text.parse().map(NonZero::get)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        Options::parse(line.split_whitespace())
    }

    #[test]
    fn arguments_after_the_separator_go_to_the_server() {
        let options = parse("speed get zadd --shards 2,4 -- --port 1").unwrap();
        assert_eq!(options.mode, Mode::Speed);
        assert_eq!(options.names, ["get", "zadd"]);
        assert_eq!(options.shards, [2, 4]);
        assert_eq!(options.server_args, ["--port", "1"]);
    }

    #[test]
    fn mistakes_are_refused() {
        let lines = [
            "get",
            "memory get",
            "--rounds 0",
            "--shards 1,",
            "drive get",
            "drive --port 1",
            "memory --baseline old",
            "--no-peers",
            "speed --no-peers --plot a.svg",
            "speed bullmq",
        ];
        for line in lines {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
