//! What all threads share.

use std::any::{Any, TypeId};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use slotwise_buffers::balance;
use slotwise_collections::stream::{Limits, Store};
use slotwise_config::{Setting, Settings};

use crate::exchange::{Answers, Exchange, Interruption, PendingAnswers};
use crate::heap::Retained;
use crate::links::LinkedNames;
use crate::routing::{Location, Router};
use crate::statistics::Statistics;
use crate::subscriptions::Subscriptions;
use crate::tracking::Trackers;
use crate::{Args, Clients, CommandTable, Context, Info, ServerStatus, ShardSet, SharedState};

/// The version of Redis whose behaviour clients can expect.
pub const REDIS_VERSION: &str = "8.8.0";

/// What the engine needs from the process around it.
pub trait Platform: Send + Sync {
    /// Drops a large value somewhere that holds up no shard.
    fn dispose(&self, garbage: Box<dyn Send>);

    fn heap(&self) -> &dyn crate::Heap {
        &crate::heap::Uncounted
    }

    /// Adds what only the process knows to INFO.
    fn report(&self, info: &mut Info);

    /// Has the last word on a CONFIG SET of the `named` settings. A refusal gives a name and a reason.
    fn admit(
        &self,
        _: &crate::Context,
        _: &mut Settings,
        _named: &[&Setting],
    ) -> Result<(), (&'static str, String)> {
        Ok(())
    }

    /// Saves the settings in the configuration file, or gives `None` if there is no such file.
    fn rewrite_config(&self, _: &SharedState, _: &CommandTable) -> Option<Result<(), String>> {
        None
    }

    /// Tidies up, just before the process ends.
    fn leave(&self, _: &Settings) {}

    /// A monotonic clock that is cheap to read, for statistics. By default it stands still.
    fn nanos(&self) -> u64 {
        0
    }

    /// Hears of each call that has ended, while the server is [profiling](Server::set_profiling).
    fn profile(&self, _: &Server, _: &crate::CallProfile) {}

    /// The CPU time that the calling thread has used. By default it stands still.
    fn thread_cpu_micros(&self) -> u64 {
        0
    }

    /// Has another thread do `work`, which holds `shard`, while this one calls `wait`. That returns once the
    /// work is done. By default one follows the other.
    fn delegate(&self, _shard: usize, work: &mut (dyn FnMut() + Send), wait: &mut dyn FnMut()) {
        work();
        wait();
    }

    /// Acts on settings that CONFIG SET has just changed.
    fn reconfigure(&self, settings: &Settings);

    /// Sends a request to another server, and holds up the calling thread only for a moment. By default
    /// there is no network.
    fn exchange(&self, _: Exchange) -> PendingAnswers {
        Answers::none(Interruption::Addressing).at_once()
    }

    /// Loads the module whose path is the first of `words`, or says why not. All shards are held.
    fn load_module(&self, _: &mut Context, _words: Args) -> Result<(), String> {
        Err("there are no libraries".into())
    }

    /// All shards are held.
    fn unload_module(&self, _: &mut Context, _name: &[u8]) -> Result<(), &'static str> {
        Err("no such module with that name")
    }

    fn read_acl_file(&self, _path: &str) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Replaces the whole file, durably, or leaves it as it was.
    fn write_acl_file(&self, _path: &str, _text: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Fills `secret` with bytes that nobody can predict.
    fn fill_secret(&self, _secret: &mut [u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub struct Server {
    commands: CommandTable,
    router: Router,
    pub platform: Box<dyn Platform>,
    states: Vec<(TypeId, Box<dyn Any + Send + Sync>)>,
    shared: Mutex<SharedState>,
    epoch: AtomicU64,
    pub(crate) subscriptions: RwLock<Subscriptions>,
    pub clients: Clients,
    pub(crate) linked_names: LinkedNames,
    pub(crate) trackers: RwLock<Trackers>,
    pub(crate) statistics: Statistics,
    is_busy: AtomicBool,
    busy_spells: AtomicU64,
    busy_reasons: Mutex<Vec<&'static str>>,
    counters: Box<[Counters]>,
    pub(crate) retained: Retained,
    spill: Arc<Store>,
    coordinator: Option<Box<dyn crate::Coordinator>>,
}

/// Statistics that each thread keeps for itself.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Calls that needed no shard.
    Commands,
    /// The other calls. Like `Changes`, they are counted by whoever holds the shard.
    ShardCommands,
    /// Writes. These are counted by whoever holds the shard, not by its own thread.
    Changes,
    ConnectionsOpened,
    BytesRead,
    BytesWritten,
    /// The reads from clients' sockets that brought bytes, and the writes to those sockets.
    Reads,
    Writes,
    OutputLimitDisconnects,
    QueryLimitDisconnects,
    EvictedClients,
    /// The times that one thread held every shard. The holder of the first shard counts them.
    GlobalStops,
    /// The rounds of the thread's event loop, and those among them that planned a connection.
    Ticks,
    TicksWithClients,
    /// The thread's CPU time, as of its latest cron.
    CpuMicros,
    /// The times that a connection was planned, those that found a command, and the commands found.
    Plans,
    Pipelines,
    PipelinedCommands,
    InboxLocks,
    /// Mail that the thread has read, and how often it was told to look for any.
    Messages,
    WakeUps,
    /// Connections that have been handed to another thread.
    Moves,
}

impl Counter {
    pub(crate) const COUNT: usize = Self::Moves as usize + 1;
}

#[derive(Default)]
#[repr(align(128))]
struct Counters([AtomicU64; Counter::COUNT]);

impl Server {
    pub fn new(commands: CommandTable, shared: SharedState, platform: Box<dyn Platform>) -> Self {
        let (shard_count, spill) = (shared.settings.shards, Store::new(balance::exempt));
        spill.set_limits(spill_limits(&shared.settings));
        Self {
            spill,
            coordinator: None,
            states: commands
                .families
                .iter()
                .filter_map(|family| family.state)
                .map(|new| new())
                .map(|state| ((*state).type_id(), state))
                .collect(),
            commands,
            router: Router::new(&shared.settings),
            platform,
            epoch: AtomicU64::new(shared.epoch),
            subscriptions: RwLock::default(),
            clients: Clients::default(),
            linked_names: LinkedNames::default(),
            trackers: RwLock::default(),
            statistics: Statistics::new(shard_count),
            is_busy: AtomicBool::new(false),
            busy_spells: AtomicU64::new(0),
            retained: Retained::default(),
            busy_reasons: Mutex::default(),
            counters: (0..shard_count).map(|_| Counters::default()).collect(),
            shared: Mutex::new(shared),
        }
    }

    #[inline]
    pub fn commands(&self) -> &CommandTable {
        &self.commands
    }

    #[inline]
    pub fn shard_count(&self) -> usize {
        self.router.shard_count
    }

    /// Only a member of a cluster has one.
    pub fn coordinator(&self) -> Option<&dyn crate::Coordinator> {
        self.coordinator.as_deref()
    }

    pub fn set_coordinator(&mut self, coordinator: Box<dyn crate::Coordinator>) {
        self.coordinator = Some(coordinator);
    }

    /// Where streams keep the entries that are beyond `stream-max-memory`. The process gives it a disk.
    #[inline]
    pub fn spill(&self) -> &Arc<Store> {
        &self.spill
    }

    /// Tidies up, just before the process ends.
    pub fn leave(&self) {
        self.platform.leave(&self.settings());
    }

    #[inline]
    pub fn all_shards(&self) -> ShardSet {
        ShardSet::all(self.shard_count())
    }

    #[inline]
    pub fn locate(&self, key: &[u8]) -> Location {
        self.router.locate(key)
    }

    #[inline]
    pub fn shard_of(&self, key: &[u8]) -> usize {
        self.locate(key).shard
    }

    pub fn shard_of_slot(&self, slot: usize) -> usize {
        self.router.shard_of_slot(slot)
    }

    /// The state that a family asked for with [`Family::state`](crate::Family::state).
    ///
    /// # Panics
    /// If none did.
    #[inline]
    pub fn state<T: Any>(&self) -> &T {
        self.states
            .iter()
            .find(|(kind, _)| *kind == TypeId::of::<T>())
            .and_then(|(_, state)| state.downcast_ref())
            .expect("a family declares its state")
    }

    /// A copy that shares no reference count with another thread's.
    pub fn shared(&self) -> Arc<SharedState> {
        Arc::new(self.shared.lock().clone())
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.shared.lock().settings)
    }

    pub fn status(&self) -> Arc<ServerStatus> {
        Arc::clone(&self.shared.lock().status)
    }

    /// Counts the changes to state that planning depends on.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub(crate) fn publish(&self, shared: &SharedState) {
        self.spill.set_limits(spill_limits(&shared.settings));
        *self.shared.lock() = shared.clone();
        self.epoch.store(shared.epoch, Ordering::Release);
    }

    /// Has new commands refused with the error `reason` for as long as the result lives.
    pub fn mark_busy(&self, reason: &'static str) -> Busy<'_> {
        let mut reasons = self.busy_reasons.lock();
        reasons.push(reason);
        self.is_busy.store(true, Ordering::Relaxed);
        self.busy_spells.fetch_add(1, Ordering::Release);
        Busy { server: self, reason }
    }

    /// How often the server has become busy.
    #[inline]
    pub fn busy_spells(&self) -> u64 {
        self.busy_spells.load(Ordering::Acquire)
    }

    #[inline]
    pub fn busy_reason(&self) -> Option<&'static str> {
        if self.is_busy.load(Ordering::Relaxed) {
            self.busy_reasons.lock().first().copied()
        } else {
            None
        }
    }

    /// Must be called on `worker`'s own thread, which is why it needs no atomic addition.
    #[inline]
    pub fn count(&self, worker: usize, counter: Counter, amount: usize) {
        let value = &self.counters[worker].0[counter as usize];
        value.store(value.load(Ordering::Relaxed) + amount as u64, Ordering::Relaxed);
    }

    pub fn total(&self, counter: Counter) -> u64 {
        let shares = self.counters.iter().map(|counters| &counters.0[counter as usize]);
        shares.map(|share| share.load(Ordering::Relaxed)).sum()
    }

    pub(crate) fn counters_of(&self, worker: usize) -> &[AtomicU64] {
        &self.counters[worker].0
    }
}

fn spill_limits(settings: &Settings) -> Limits {
    Limits { memory: settings.stream_max_memory, disk: settings.stream_max_disk as u64 }
}

/// See [`Server::mark_busy`].
pub struct Busy<'a> {
    server: &'a Server,
    reason: &'static str,
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut reasons = self.server.busy_reasons.lock();
        if let Some(index) = reasons.iter().position(|&reason| reason == self.reason) {
            reasons.remove(index);
        }
        self.server.is_busy.store(!reasons.is_empty(), Ordering::Relaxed);
    }
}
