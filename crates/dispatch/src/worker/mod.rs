//! One thread's state machine. The runtime around it moves bytes and calls [`Worker::tick`].
//!
//! - `access`: logging new connections in.
//! - `busy`: answering BUSY to the runs that wait for a script.
//! - `clients`: connections, from their first byte to their last.
//! - `errands`: commands that wait for the other nodes of a cluster.
//! - `fan_out`: published messages.
//! - `inboxes`: sending dispatches, working through inboxes, and taking results back.
//! - `invalidations`: messages for clients that cache.
//! - `jobs`: work for other threads.
//! - `moves`: handing connections to other workers.
//! - `timeouts`: timeouts, kills and pauses.
//! - `replay`: running the commands of a log or a primary.
//! - `spares`: buffers that are kept between ticks.
//! - `eviction`, `client_eviction`: keeping to `maxmemory`, and to `maxmemory-clients`.

mod access;
mod busy;
mod client_eviction;
mod clients;
mod errands;
mod eviction;
mod fan_out;
mod inboxes;
mod invalidations;
mod jobs;
mod moves;
mod replay;
mod spares;
mod timeouts;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use ahash::HashMap;
pub use clients::ConnectionKey;
pub(crate) use moves::Arrival;
pub use moves::Luggage;
use slab::Slab;
use slotwise_engine::{Counter, ShardSet, SharedState};

use crate::connection::{Activity, Connection};
use crate::dispatch::{Dispatch, Run, Stamp, Task};
use crate::effect_log::Submission;
use crate::message::Mail;
use crate::part::{Group, Op, Part};
use crate::plan::{PlanContext, Pressure, plan};
use crate::runner::Runner;
use crate::shards::Shards;

/// A tick plans no further runs once it has this many commands.
const MAX_TICK_UNITS: u32 = 2048;
/// A dispatch takes no further runs once it has this many commands for each shard, so that it stays in cache.
const MAX_UNITS_PER_SHARD: usize = 512;
/// A tick plans no further runs once their requests and likely replies take this much for each pair of
/// shards. They are then still in cache when they are copied on.
const MAX_TICK_BYTES: usize = 128 * 1024;
/// Dispatches per tick. More than one lets a pipeline of several runs be answered in one write.
const MAX_ROUNDS: usize = 64;
/// Milliseconds between looks for expired keys.
const CRON_INTERVAL: u64 = 100;

/// When the worker wants its next tick, unless input or mail comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextTick {
    /// As soon as the sockets have had their turn.
    Soon,
    /// At this Unix time in milliseconds.
    At(u64),
}

pub struct Worker {
    shards: Arc<Shards>,
    /// The worker's number, which is also its shard's.
    home: usize,
    shared: Arc<SharedState>,
    micros: u64,
    /// The time for commands. It is ahead of `micros` once this tick has met another thread's later
    /// stamp, so that a connection's next run cannot go back in time on another shard.
    command_micros: u64,
    runner: Runner,
    /// Whether the worker runs its short parts itself, whatever their commands and shards.
    spares_wake_ups: bool,

    connections: Slab<Connection>,
    by_client_id: HashMap<u64, usize>,
    /// Connections from other workers, until the runtime has taken them up.
    arrivals: Vec<(ConnectionKey, Luggage)>,
    ready: VecDeque<usize>,
    /// Ready connections that keep losing the race to advance the epoch. Each winner makes all the
    /// others stale, so they try one at a time, or the work would be quadratic.
    contenders: VecDeque<usize>,
    /// The contender whose turn it is.
    contender: Option<usize>,
    /// The deadlines of blocked connections.
    timeouts: BTreeSet<(u64, usize)>,
    clients_checked_at: u64,
    pause_checked_at: u64,
    broadcasts: invalidations::Broadcasts,
    fan_out: fan_out::FanOut,

    in_flight: Slab<Box<Dispatch>>,
    spares: spares::Spares,
    tasks: Vec<Task>,
    jobs: jobs::Jobs,
    /// The [`busy_spells`](slotwise_engine::Server::busy_spells) that the worker has acted on.
    busy_spells: u64,
    replaying: Vec<replay::Replaying>,
    /// `None` while a round of the cron is in flight.
    next_cron: Option<u64>,
    /// The thread's CPU time that has been counted.
    cpu_micros: u64,
    eviction: eviction::EvictionState,
    client_memory: client_eviction::ClientMemory,
    /// Inboxes that may have work which nobody else will see to.
    to_visit: ShardSet,
    /// Loans that have all their shards, for this thread to run.
    runnable: VecDeque<Box<Part>>,
    /// The entries that have yet to go to the effect log.
    submissions: Vec<Submission>,
    /// The sender of each loan that has been mailed back without a ring.
    unannounced: Vec<usize>,
    /// These three are empty between uses, and only keep their buffers.
    mail: Vec<Mail>,
    group: Group,
    answered: Vec<Run>,
}

impl Worker {
    /// There must be exactly one worker for each shard.
    pub fn new(shards: Arc<Shards>, shard: usize, seed: u64) -> Self {
        Self {
            home: shard,
            shared: shards.server.shared(),
            micros: 0,
            command_micros: 0,
            runner: Runner::new(Arc::clone(&shards), shard, seed),
            spares_wake_ups: false,
            shards,
            connections: Slab::new(),
            arrivals: Vec::new(),
            by_client_id: HashMap::default(),
            ready: VecDeque::new(),
            contenders: VecDeque::new(),
            contender: None,
            timeouts: BTreeSet::new(),
            clients_checked_at: 0,
            pause_checked_at: 0,
            broadcasts: invalidations::Broadcasts::new(),
            fan_out: fan_out::FanOut::default(),
            in_flight: Slab::new(),
            spares: spares::Spares::default(),
            tasks: Vec::new(),
            jobs: jobs::Jobs::default(),
            busy_spells: 0,
            replaying: Vec::new(),
            next_cron: Some(0),
            cpu_micros: 0,
            eviction: eviction::EvictionState::default(),
            client_memory: client_eviction::ClientMemory::default(),
            to_visit: ShardSet::EMPTY,
            runnable: VecDeque::new(),
            submissions: Vec::new(),
            unannounced: Vec::new(),
            mail: Vec::new(),
            group: Group::default(),
            answered: Vec::new(),
        }
    }

    /// Does a bounded amount of work. `micros` is the Unix time, read after all input so far arrived.
    pub fn tick(&mut self, micros: u64) -> NextTick {
        (self.micros, self.command_micros) = (micros, micros);
        for part in self.runner.resume(micros) {
            self.executed(part);
        }
        self.to_visit |= self.runner.take_visits();
        self.fire_timers();
        self.evict_clients_if_needed();
        self.evict_if_needed();
        self.catch_up();
        self.count(Counter::Ticks, 1);
        self.count(Counter::TicksWithClients, usize::from(!self.ready.is_empty()));
        let (mut budget, mut bytes) = (MAX_TICK_UNITS, self.bytes_per_tick());
        for _ in 0..MAX_ROUNDS {
            if self.ready.is_empty() || budget == 0 || bytes == 0 {
                break;
            }
            budget = budget.saturating_sub(self.dispatch_runs(&mut bytes));
            self.evict_if_needed();
            self.catch_up();
        }
        self.evict_clients_if_needed();
        if self.jobs.are_due() {
            self.dispatch_jobs();
            self.catch_up();
        }
        if !self.replaying.is_empty() {
            self.finish_replays();
        }
        self.next_tick()
    }

    /// With this much input, a tick has all that it can take.
    pub fn bytes_per_tick(&self) -> usize {
        MAX_TICK_BYTES * self.shards.server.shard_count().div_ceil(2)
    }

    fn next_tick(&self) -> NextTick {
        if !self.ready.is_empty()
            || self.jobs.are_due()
            || !self.tasks.is_empty()
            || !self.runnable.is_empty()
            || !self.to_visit.is_empty()
            || self.runner.has_paused()
        {
            return NextTick::Soon;
        }
        // A wait ends only once its last millisecond is over.
        let timeout = self.timeouts.first().map(|(deadline, _)| deadline + 1);
        let next = timeout
            .into_iter()
            .chain(self.next_cron)
            .chain(self.pause_deadline())
            .chain(self.eviction.next_round)
            .min()
            .unwrap_or(u64::MAX);
        if next <= self.now() {
            NextTick::Soon
        } else {
            NextTick::At(next.min(self.now() + CRON_INTERVAL))
        }
    }

    /// Whether another thread has left work for the next tick. If not, `waker` is woken when one does.
    pub fn has_mail(&self, waker: &Waker) -> bool {
        self.shards.mailboxes[self.home].has_rung(waker)
    }

    /// Has range reads and scripts run here, as quick commands do, and not in their shards' own
    /// threads. That saves two wake-ups each. The worker should then [`delegate`](Self::delegate) the slow ones.
    pub fn spare_wake_ups(&mut self, spares: bool) {
        self.spares_wake_ups = spares;
    }

    /// Has the platform run heavy commands on [other threads](slotwise_engine::Platform::delegate), so that
    /// they hold up only their shards, and not this worker's connections.
    pub fn delegate(&mut self, delegates: bool) {
        self.runner.delegate(delegates);
    }

    fn now(&self) -> u64 {
        self.micros / 1000
    }

    fn fire_timers(&mut self) {
        self.close_idle_clients();
        self.end_pause_if_due();
        let now = self.now();
        // A time too far ahead means that the clock was set back.
        if self.next_cron.take_if(|at| *at <= now || *at > now + CRON_INTERVAL).is_some() {
            self.tasks.push(Task::new(Op::Cron, ShardSet::only(self.home)));
            self.count_cpu_time();
        }
        while let Some(&(deadline, key)) =
            self.timeouts.first().filter(|(deadline, _)| *deadline < now)
        {
            self.timeouts.pop_first();
            self.end_wait(key, Op::TimeOut(deadline));
        }
    }

    /// Timing each tick instead would cost every request, and miss the system calls for sockets.
    #[cold]
    fn count_cpu_time(&mut self) {
        let counted = self.cpu_micros;
        self.cpu_micros = self.shards.server.platform.thread_cpu_micros().max(counted);
        self.count(Counter::CpuMicros, (self.cpu_micros - counted) as usize);
    }

    /// Takes in what has come back, and leaves no task undispatched.
    fn catch_up(&mut self) {
        loop {
            self.work_through_inboxes();
            if self.shards.server.busy_spells() != self.busy_spells {
                self.retract_waiting_runs();
            }
            if self.contender.is_none() {
                self.contender = self.contenders.pop_front();
                self.ready.extend(self.contender);
            }
            if self.shards.server.epoch() != self.shared.epoch() {
                self.refresh_shared_state();
            }
            if self.tasks.is_empty() {
                return;
            }
            self.dispatch_tasks();
        }
    }

    fn dispatch_tasks(&mut self) {
        let mut dispatch = self.new_dispatch();
        for task in std::mem::take(&mut self.tasks) {
            // A scattered task would tie all the other tasks to every shard.
            if task.is_scattered() {
                self.send_alone(task);
            } else {
                dispatch.add_task(task);
            }
        }
        self.send(dispatch, self.stamp());
    }

    /// Returns the dispatch's ID if the task has been deferred.
    fn send_alone(&mut self, task: Task) -> Option<usize> {
        let mut dispatch = self.new_dispatch();
        dispatch.add_task(task);
        self.send(dispatch, self.stamp())
    }

    /// Plans ready connections until the `bytes` are used up, sends their runs, and returns the number of units.
    fn dispatch_runs(&mut self, bytes: &mut usize) -> u32 {
        self.spares.are_in_use = true;
        let (pressure, stalled) = (self.pressure(), self.shards.stalled());
        let stamp = Stamp {
            planned_in: Some((self.shared.epoch(), self.shards.waited_keys.version())),
            is_out_of_memory: pressure == Pressure::OutOfMemory,
            ..self.stamp()
        };
        let free = self.shards.server.all_shards().without(stalled);
        let any_shard =
            free.iter().next().filter(|_| !free.contains(self.home)).unwrap_or(self.home);
        let room =
            MAX_TICK_UNITS.min((MAX_UNITS_PER_SHARD * self.shards.server.shard_count()) as u32);
        let (mut dispatch, mut sent) = (self.new_dispatch(), 0);
        dispatch.credit = self.credit();
        let (mut plans, mut pipelines, mut commands) = (0, 0, 0);
        for _ in 0..self.ready.len() {
            let has_room = sent + dispatch.unit_count < room && *bytes > 0;
            let Some(key) = self.ready.pop_front_if(|_| has_room) else {
                break;
            };
            let context = PlanContext {
                server: &self.shards.server,
                shared: &self.shared,
                waited_keys: &self.shards.waited_keys,
                worker: self.home,
                any_shard,
                micros: self.command_micros,
                pressure,
            };
            let planned = plan(context, &mut dispatch, key, &mut self.connections[key]);
            plans += 1;
            pipelines += usize::from(planned > 0);
            commands += planned;
            if std::mem::take(&mut self.connections[key].waits_for_eviction) {
                self.wait_for_eviction(key);
            }
            if !self.connections[key].watch_changes.is_empty() {
                self.send_watch_changes(key);
            }
            if let Activity::Running { len, .. } = self.connections[key].activity {
                *bytes = bytes.saturating_sub(len + self.connections[key].last_replies_len);
            } else {
                self.contender.take_if(|contender| *contender == key);
                if self.connections[key].errand.is_some() {
                    self.advance_errand(key);
                }
            }
            self.settle(key);
            // A run that needs a stalled shard must not take others with it into its group.
            if !stalled.is_empty() {
                sent += dispatch.unit_count;
                self.send(dispatch, stamp);
                dispatch = self.new_dispatch();
                dispatch.credit = self.credit();
            }
        }
        self.count(Counter::Plans, plans);
        self.count(Counter::Pipelines, pipelines);
        self.count(Counter::PipelinedCommands, commands);
        sent += dispatch.unit_count;
        self.send(dispatch, stamp);
        sent
    }

    /// For work that is not planned again.
    fn stamp(&self) -> Stamp {
        let orders_effects = self.shared.orders_effects();
        Stamp { micros: self.command_micros, orders_effects, ..Stamp::default() }
    }

    fn new_dispatch(&mut self) -> Box<Dispatch> {
        self.spares
            .take()
            .unwrap_or_else(|| Box::new(Dispatch::new(self.shards.server.shard_count())))
    }
}
