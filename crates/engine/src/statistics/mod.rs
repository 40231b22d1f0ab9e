//! What the server records about its own work, for INFO, SLOWLOG, LATENCY and MONITOR.
//!
//! - `call_timer`: counting and timing calls, with far fewer clock reads than calls.
//! - `command_stats`: the figures per command, which each shard keeps for itself.
//! - `slow_log`, `spikes`: the calls that took long. Those are rare, so they go under a lock.
//! - `report`: a copy of a shard's figures, for INFO.
//! - `rates`: recent throughput.
//! - `excess`: the time spent over `maxmemory`.
//! - `monitors`: showing each call to the clients who asked.
//! - `profiling`: measuring each call by itself, while HOTKEYS asks for that.

mod call_timer;
mod command_stats;
mod excess;
mod monitors;
mod profiling;
mod rates;
mod report;
mod slow_log;
mod spikes;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) use call_timer::SharedReading;
pub use call_timer::{CallTimer, ScriptTimer};
pub(crate) use command_stats::{CommandStats, Figures, Slow};
use parking_lot::{Mutex, RwLock};
pub use profiling::{CallOrigin, CallProfile};
pub(crate) use report::{DatabaseReport, ShardReport};
pub(crate) use spikes::History;

use crate::keyspace::Stats;
use crate::{Address, Command, Context, Counter, GlobalContext, Server, Shard};

pub(crate) struct Statistics {
    /// By thread, what happened with no shard held.
    unsharded: Box<[Padded<Mutex<CommandStats>>]>,
    /// By thread, each counter at the last reset. Only a counter's own thread may write to it.
    baselines: Box<[[AtomicU64; Counter::COUNT]]>,
    /// The commands from a primary or a log that have failed.
    pub(crate) replay_errors: AtomicU64,
    pub(crate) slow_log: Mutex<slow_log::SlowLog>,
    pub(crate) spikes: Mutex<spikes::Spikes>,
    pub(crate) rates: Mutex<rates::Rates>,
    pub(crate) excess_time: Mutex<excess::ExcessTime>,
    replication_traffic: Padded<ReplicationTraffic>,
    /// This changes only while all shards are held.
    monitors: RwLock<Vec<Address>>,
    /// Every call reads this, so nothing that changes often may share its cache line.
    is_profiling: Padded<AtomicBool>,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// The bytes received from primaries and sent to replicas since the start.
#[derive(Default)]
pub struct ReplicationTraffic {
    pub received: AtomicU64,
    pub sent: AtomicU64,
}

/// What became of a request that the dispatcher answered itself.
pub enum Verdict {
    /// So many calls have succeeded.
    Done(&'static Command, u32),
    Failed(&'static Command, crate::Error),
    /// It was turned away before it could run, perhaps for naming no command.
    Rejected(Option<&'static Command>, crate::Error),
}

/// A shard's travels to other threads.
#[derive(Clone, Default)]
pub(crate) struct Loans {
    pub(crate) count: u64,
    pub(crate) nanos: u64,
    since: Option<u64>,
}

impl Statistics {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            unsharded: (0..threads).map(|_| Padded::default()).collect(),
            baselines: (0..threads).map(|_| Default::default()).collect(),
            replay_errors: AtomicU64::new(0),
            slow_log: Mutex::default(),
            spikes: Mutex::default(),
            rates: Mutex::default(),
            excess_time: Mutex::default(),
            replication_traffic: Padded::default(),
            monitors: RwLock::default(),
            is_profiling: Padded::default(),
        }
    }
}

impl Server {
    /// Must be called on `worker`'s own thread.
    pub fn record(&self, worker: usize, verdicts: impl IntoIterator<Item = Verdict>) {
        let command_stats = &mut *self.statistics.unsharded[worker].0.lock();
        for verdict in verdicts {
            let mut count_calls = |command, calls: u32| {
                command_stats.of(command).calls += u64::from(calls);
                self.count(worker, Counter::Commands, calls as usize);
            };
            match verdict {
                Verdict::Done(command, calls) => count_calls(command, calls),
                Verdict::Failed(command, error) => {
                    count_calls(command, 1);
                    command_stats.of(command).failed += 1;
                    command_stats.count_error(error.as_ref());
                }
                Verdict::Rejected(command, error) => {
                    command_stats.count_rejection(command, error.as_ref())
                }
            }
        }
    }

    pub fn replication_traffic(&self) -> &ReplicationTraffic {
        &self.statistics.replication_traffic.0
    }

    /// The figures of the calls that held no shard. Each thread waits only while its own are copied.
    pub(crate) fn unsharded_command_stats(&self) -> CommandStats {
        let mut total = CommandStats::default();
        let copies =
            self.statistics.unsharded.iter().map(|command_stats| command_stats.0.lock().clone());
        copies.for_each(|copy| total.add(&copy));
        total
    }

    /// The figures of the `reports`, together with those of the calls that held no shard.
    pub(crate) fn command_totals(
        &self,
        reports: &[ShardReport],
        per_command: bool,
    ) -> (CommandStats, Slow) {
        let (mut total, mut slow) = (CommandStats::default(), Slow::default());
        for report in reports {
            total.add(&report.command_stats);
            slow.add(report.slow);
        }
        for unsharded in &self.statistics.unsharded {
            let unsharded = unsharded.0.lock();
            total.add(&unsharded.copy(per_command));
            slow.add(unsharded.slow());
        }
        (total, slow)
    }

    /// A counter's total since CONFIG RESETSTAT.
    pub(crate) fn since_reset(&self, counter: Counter) -> u64 {
        (0..self.shard_count()).map(|worker| self.since_reset_on(worker, counter)).sum()
    }

    pub(crate) fn since_reset_on(&self, worker: usize, counter: Counter) -> u64 {
        let baseline = self.statistics.baselines[worker][counter as usize].load(Ordering::Relaxed);
        self.counters_of(worker)[counter as usize].load(Ordering::Relaxed).saturating_sub(baseline)
    }

    /// Counts commands from a primary or a log that were answered with an error.
    pub fn count_replay_errors(&self, count: usize) {
        self.statistics.replay_errors.fetch_add(count as u64, Ordering::Relaxed);
    }
}

impl Shard {
    /// Notes how many items wait in the shard's inbox behind the one that now takes the shard.
    #[inline]
    pub fn note_queue_depth(&mut self, items: usize) {
        self.stats.queue_depth = items;
    }

    /// Notes that the shard leaves for a loan.
    pub fn begin_loan(&mut self, server: &Server) {
        self.stats.loans.count += 1;
        self.stats.loans.since = Some(server.platform.nanos());
    }

    /// Does nothing unless the shard was on loan.
    #[inline]
    pub fn end_loan(&mut self, server: &Server) {
        if let Some(since) = self.stats.loans.since.take() {
            self.stats.loans.nanos += server.platform.nanos().saturating_sub(since);
        }
    }
}

impl Context<'_> {
    /// Gives `update` command stats that no other thread is writing to.
    #[inline]
    fn with_command_stats<T>(&mut self, update: impl FnOnce(&mut CommandStats) -> T) -> T {
        let unsharded = &self.server().statistics.unsharded;
        let worker = usize::from(self.caller().address.worker);
        let first = self.shards_mut().next();
        match first {
            Some(shard) => update(&mut shard.stats.command_stats),
            None => update(&mut unsharded[worker].0.lock()),
        }
    }
}

impl GlobalContext<'_, '_> {
    pub(crate) fn reset_statistics(&mut self) {
        let server = self.server();
        let statistics = &server.statistics;
        for shard in self.shards_mut() {
            shard.stats = Stats::default();
        }
        for command_stats in &statistics.unsharded {
            *command_stats.0.lock() = CommandStats::default();
        }
        for (worker, baselines) in statistics.baselines.iter().enumerate() {
            for (baseline, counter) in baselines.iter().zip(server.counters_of(worker)) {
                baseline.store(counter.load(Ordering::Relaxed), Ordering::Relaxed);
            }
        }
        statistics.replay_errors.store(0, Ordering::Relaxed);
        statistics.rates.lock().clear();
        *statistics.excess_time.lock() = Default::default();
        server.clients.reset_rejected();
    }
}
