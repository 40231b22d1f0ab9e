//! One thread's state machine. The runtime around it moves bytes and calls [`Worker::tick`].
//!
//! - `access`: logging new connections in.
//! - `clients`: connections, from their first byte to their last.
//! - `inboxes`: sending dispatches, working through inboxes, and taking results back.
//! - `invalidations`: messages for clients that cache.
//! - `timeouts`: timeouts, kills and pauses.
//! - `replay`: running the commands of a log or a primary.
//! - `eviction`: keeping to `maxmemory`.

mod access;
mod clients;
mod eviction;
mod inboxes;
mod invalidations;
mod replay;
mod timeouts;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use ahash::HashMap;
pub use clients::ConnectionKey;
pub(crate) use replay::Replay;
use slab::Slab;
use slotwise_engine::{Session, ShardSet, SharedState, Unblock};

use crate::Shards;
use crate::connection::{Activity, Connection};
use crate::dispatch::Dispatch;
use crate::mailbox::Mail;
use crate::part::Op;
use crate::plan::{PlanContext, Pressure, plan};
use crate::runner::Runner;
use crate::shards::Job;

/// A tick plans no further runs once it has this many commands.
const MAX_TICK_UNITS: u32 = 2048;
/// Nor does a dispatch with this many for each shard, so that it stays in cache.
const MAX_UNITS_PER_SHARD: usize = 512;
/// Dispatches per tick. More than one lets a pipeline of several runs be answered in one write.
const MAX_ROUNDS: usize = 8;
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

/// Work that answers no connection.
struct InternalTask {
    op: Op,
    shards: ShardSet,
    session: Option<Box<Session>>,
}

pub struct Worker {
    shards: Arc<Shards>,
    /// Its own number, and its shard's.
    home: usize,
    shared: Arc<SharedState>,
    micros: u64,
    /// The time for commands. It is ahead of `micros` once this tick has met another thread's later
    /// stamp, so that a connection's next run cannot go back in time on another shard.
    command_micros: u64,
    runner: Runner,

    connections: Slab<Connection>,
    by_client_id: HashMap<u64, usize>,
    ready: VecDeque<usize>,
    /// Ready connections that keep losing the race to advance the epoch. Each winner makes all the
    /// others stale, so they try one at a time, or the work would be quadratic.
    contenders: VecDeque<usize>,
    /// The one of them whose turn it is.
    contender: Option<usize>,
    /// The deadlines of blocked connections.
    timeouts: BTreeSet<(u64, usize)>,
    clients_checked_at: u64,
    pause_checked_at: u64,
    broadcasts: invalidations::Broadcasts,

    in_flight: Slab<Dispatch>,
    spare: Vec<Dispatch>,
    tasks: Vec<InternalTask>,
    jobs: Vec<(ShardSet, Job)>,
    replaying: Vec<replay::Replaying>,
    /// `None` while a round of upkeep is in flight.
    next_cron: Option<u64>,
    eviction: eviction::EvictionState,
    /// Inboxes that may have work which nobody else will see to.
    to_visit: ShardSet,
    mail: Vec<Mail>,
}

impl Worker {
    /// There must be exactly one worker for each shard.
    pub fn new(shards: Arc<Shards>, shard: usize, seed: u64) -> Self {
        Self {
            home: shard,
            shared: shards.server.shared(),
            micros: 0,
            command_micros: 0,
            runner: Runner::new(Arc::clone(&shards), seed),
            shards,
            connections: Slab::new(),
            by_client_id: HashMap::default(),
            ready: VecDeque::new(),
            contenders: VecDeque::new(),
            contender: None,
            timeouts: BTreeSet::new(),
            clients_checked_at: 0,
            pause_checked_at: 0,
            broadcasts: invalidations::Broadcasts::new(),
            in_flight: Slab::new(),
            spare: Vec::new(),
            tasks: Vec::new(),
            jobs: Vec::new(),
            replaying: Vec::new(),
            next_cron: Some(0),
            eviction: eviction::EvictionState::default(),
            to_visit: ShardSet::EMPTY,
            mail: Vec::new(),
        }
    }

    /// Does a bounded amount of work. `micros` is the Unix time, read after all input so far arrived.
    pub fn tick(&mut self, micros: u64) -> NextTick {
        (self.micros, self.command_micros) = (micros, micros);
        for part in self.runner.resume() {
            self.executed(part);
        }
        self.fire_timers();
        self.evict_if_needed();
        self.catch_up();
        let mut budget = MAX_TICK_UNITS;
        for _ in 0..MAX_ROUNDS {
            if self.ready.is_empty() || budget == 0 {
                break;
            }
            budget = budget.saturating_sub(self.dispatch_runs());
            self.evict_if_needed();
            self.catch_up();
        }
        if !self.jobs.is_empty() {
            self.dispatch_jobs();
            self.catch_up();
        }
        if !self.replaying.is_empty() {
            self.finish_replays();
        }
        if !self.ready.is_empty()
            || !self.jobs.is_empty()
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

    fn now(&self) -> u64 {
        self.micros / 1000
    }

    fn fire_timers(&mut self) {
        self.close_idle_clients();
        self.end_pause_if_due();
        let now = self.now();
        // A time too far ahead means that the clock was set back.
        if self.next_cron.take_if(|at| *at <= now || *at > now + CRON_INTERVAL).is_some() {
            self.add_task(Op::Cron { shard: self.home }, ShardSet::only(self.home));
        }
        while let Some(&(_, key)) = self.timeouts.first().filter(|(deadline, _)| *deadline < now) {
            self.timeouts.pop_first();
            self.end_wait(key, Unblock::Timeout);
        }
    }

    fn add_task(&mut self, op: Op, shards: ShardSet) {
        self.tasks.push(InternalTask { op, shards, session: None });
    }

    /// Takes in what has come back, and leaves no chore undispatched. So a loan that serves
    /// waiters is in order before their feeder is answered, and a timeout before its client's
    /// next command.
    fn catch_up(&mut self) {
        loop {
            self.work_through_inboxes();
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
            let mut dispatch = self.new_dispatch();
            for InternalTask { op, shards, session } in self.tasks.drain(..) {
                // These are never planned again, so they are sequenced in case they notify or write.
                dispatch.is_sequenced |= matches!(op, Op::ServeDeferredKeys | Op::ReleaseSession);
                dispatch.add_task(op, shards, session);
            }
            self.send(dispatch, None);
        }
    }

    /// This happens once a tick, so that a stream of jobs leaves the sockets their turn.
    fn dispatch_jobs(&mut self) {
        for (shards, job) in std::mem::take(&mut self.jobs) {
            let mut dispatch = self.new_dispatch();
            // With all shards it may mark the log.
            dispatch.is_sequenced |= shards == self.shards.server.all_shards();
            dispatch.add_task(Op::Job, shards, None).jobs.push_back(job);
            self.send(dispatch, None);
        }
    }

    /// Plans ready connections into one dispatch, sends it, and returns its size.
    fn dispatch_runs(&mut self) -> u32 {
        let mut dispatch = self.new_dispatch();
        let pressure = self.pressure();
        dispatch.is_out_of_memory = pressure == Pressure::OutOfMemory;
        let room =
            MAX_TICK_UNITS.min((MAX_UNITS_PER_SHARD * self.shards.server.shard_count()) as u32);
        for _ in 0..self.ready.len() {
            let Some(key) = self.ready.pop_front_if(|_| dispatch.unit_count < room) else {
                break;
            };
            let context = PlanContext {
                server: &self.shards.server,
                shared: &self.shared,
                home: self.home,
                micros: self.command_micros,
                pressure,
            };
            plan(context, &mut dispatch, key, &mut self.connections[key]);
            if std::mem::take(&mut self.connections[key].waits_for_eviction) {
                self.wait_for_eviction(key);
            }
            if !matches!(self.connections[key].activity, Activity::Running { .. }) {
                self.contender.take_if(|contender| *contender == key);
            }
            self.settle(key);
        }
        let size = dispatch.unit_count;
        self.send(dispatch, Some(self.shared.epoch()));
        size
    }

    fn new_dispatch(&mut self) -> Dispatch {
        let mut dispatch =
            self.spare.pop().unwrap_or_else(|| Dispatch::new(self.shards.server.shard_count()));
        dispatch.is_sequenced = self.shared.orders_effects();
        dispatch
    }
}
