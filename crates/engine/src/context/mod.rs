//! A handler's view of the world: the shards held now, at one instant, for one caller.
//!
//! - `views`: the further powers of the dispatcher, and of code that holds all shards.
//! - `lookup`, `entry`: reading and writing keys. Expired keys look absent.
//! - `index`, `links`: observers, finding keys by their values, and values that name other keys.
//! - `lookahead`: prefetching the keys of the commands to come.
//! - `changes`: what a handler reports after a write, and the effects that follow from it.
//! - `blocking`, `watching`: clients who wait for keys or watch them.
//! - `clients`, `tracking`: closing other connections, and invalidating their caches.
//! - `touching`, `eviction`: which keys are in use, and removing the others for `maxmemory`.
//! - `roaming`: pausing, and taking further shards in the middle of a script.
//! - `delegating`: running a heavy command on another thread.
//! - `spilling`: stream entries that are on disk, or should go there.
//! - `subscribing`: changing subscriptions, one shard after another.
//! - `role`, `redirecting`: being a primary or a replica, and a node of a cluster.
//! - `slots`: counting, listing, hiding and removing the keys of slots.
//! - `databases`, `expiry`, `snapshots`: work on whole databases.

mod blocking;
mod c_modules;
mod changes;
mod clients;
mod databases;
mod defrag;
mod delegating;
mod entry;
mod eviction;
mod expiry;
mod index;
mod links;
mod loading;
mod lookahead;
mod lookup;
mod redirecting;
mod roaming;
mod role;
mod slots;
mod snapshots;
mod spilling;
mod subkeys;
mod subscribing;
mod touching;
mod tracking;
mod views;
mod watching;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

pub use blocking::{Blocked, Unblock, Wait};
pub use changes::Log;
use changes::{Change, Seen};
pub use entry::Entry;
pub use expiry::{EXPIRY_BUDGET, STEPS_PER_DEADLINE};
pub use lookahead::Lookahead;
pub use roaming::{PortableClock, Scheduler};
use send_wrapper::SendWrapper;
use slotwise_buffers::{Blob, MIN_SHARED_LEN};
use slotwise_config::Settings;
use slotwise_resp::Reply;
pub use views::{DispatchContext, GlobalContext};

use crate::keyspace::{Database, DbKey, Keys, LruClock};
use crate::{
    Args, Caller, Command, Counter, Effects, Marker, Modes, Position, PropagationTargets, Server,
    ServerStatus, Session, Shard, ShardSet, SharedState, Users,
};

/// What the dispatcher hands over for one stretch of work.
pub struct ContextInit<'a> {
    pub server: &'a Server,
    /// In ascending order.
    pub shards: &'a mut Vec<Box<Shard>>,
    /// Used only if no shard is held; otherwise the shards' copy is the current one.
    pub shared: &'a Arc<SharedState>,
    /// Unix time in microseconds. It stands still while the context lives.
    pub micros: u64,
    pub seed: u64,
    pub effects: &'a mut Effects,
    /// Whether writes are propagated, to the append-only log or to replicas.
    pub logs_writes: bool,
    /// Only for work that has a stack of its own, and so can wait.
    pub scheduler: Option<&'a dyn Scheduler>,
}

pub struct Context<'a> {
    server: &'a Server,
    /// Taken out of `owner`, which spares every lookup a load, and put back at the end.
    #[expect(clippy::vec_box, reason = "shards travel between threads as boxes")]
    shards: Vec<Box<Shard>>,
    #[expect(clippy::vec_box, reason = "shards travel between threads as boxes")]
    owner: &'a mut Vec<Box<Shard>>,
    held: ShardSet,
    shared: Arc<SharedState>,
    start_micros: u64,
    /// The time that commands see, in microseconds and milliseconds. A roaming unit has none until it asks.
    time: Cell<Option<(u64, u64)>>,
    clock: LruClock,
    /// The latest use that was counted: its command, and its item's address.
    last_use: Cell<Option<(Position, usize)>>,
    is_out_of_memory: bool,
    /// A transaction that starts a pause still makes its writes, which must not meet hidden keys.
    began_paused: bool,
    seed: Cell<u64>,
    effects: &'a mut Effects,
    logs_writes: bool,
    /// The wrapper lets the context visit a deputy, which it does without its scheduler.
    scheduler: Option<SendWrapper<&'a dyn Scheduler>>,
    /// Fixes a roaming unit's time meanwhile.
    deputys_clock: Option<PortableClock>,
    pace: delegating::Pace,
    is_roaming: bool,
    /// The arguments that can be had by reference.
    shared_arguments: &'a [Blob],

    caller: Caller,
    session: Option<Box<Session>>,
    position: Position,
    /// The [`Position::unit`] of the transaction that is running, if any.
    transaction: Option<u32>,
    change: Change,
    /// The writes so far, which are added to the server's count at the end.
    changes: usize,
    /// The [`write_count`](Self::write_count) when this context made the server a primary, if it has.
    promoted_at: Option<(usize, usize)>,
    /// See [`finally`](GlobalContext::finally).
    last_work: Option<fn(&mut GlobalContext)>,
    /// Where writes are propagated to, which a script can narrow with `redis.set_repl`.
    targets: PropagationTargets,
    /// What lookups through a shared reference noticed, to be acted on at the next chance.
    seen: RefCell<Vec<Seen>>,
    /// Keys whose blocked clients are served when the command, transaction or script ends.
    ready_keys: VecDeque<DbKey>,
    blocking_mode: blocking::BlockingMode,
    prefetch_batch: lookahead::PrefetchBatch,
    /// While a script's command runs, where its first argument lies and that key's shard.
    script_key: Option<(lookahead::Address, usize)>,
    /// The latest error that a script got from a call.
    pub(crate) script_error: Vec<u8>,
    pub(crate) shared_reading: crate::statistics::SharedReading,
}

impl<'a> Context<'a> {
    fn new(init: ContextInit<'a>) -> Self {
        let ContextInit { server, shards, shared, micros, seed, effects, logs_writes, scheduler } =
            init;
        let shared = Arc::clone(shards.first().map_or(shared, |shard| &shard.shared));
        let (now, is_roaming) = (micros / 1000, scheduler.is_some_and(Scheduler::roams));
        Self {
            server,
            held: shards.iter().map(|shard| shard.index).collect(),
            clock: LruClock::new(now, &shared.settings),
            last_use: Cell::new(None),
            is_out_of_memory: false,
            began_paused: shared.status.is_paused(),
            shared,
            shards: std::mem::take(shards),
            owner: shards,
            start_micros: micros,
            time: Cell::new((!is_roaming).then_some((micros, now))),
            seed: Cell::new(seed),
            effects,
            logs_writes,
            scheduler: scheduler.map(SendWrapper::new),
            deputys_clock: None,
            pace: delegating::Pace::new(scheduler.is_some_and(Scheduler::delegates)),
            is_roaming,
            shared_arguments: &[],
            caller: Caller::default(),
            session: None,
            position: Position::default(),
            transaction: None,
            change: Change::None,
            changes: 0,
            promoted_at: None,
            last_work: None,
            targets: PropagationTargets::all(),
            seen: RefCell::default(),
            ready_keys: VecDeque::new(),
            blocking_mode: blocking::BlockingMode::None,
            prefetch_batch: lookahead::PrefetchBatch::default(),
            script_key: None,
            script_error: Vec::new(),
            shared_reading: Default::default(),
        }
    }

    #[inline]
    pub fn server(&self) -> &'a Server {
        self.server
    }

    #[inline]
    pub fn shared(&self) -> &SharedState {
        &self.shared
    }

    #[inline]
    pub fn status(&self) -> &ServerStatus {
        &self.shared.status
    }

    #[inline]
    pub fn users(&self) -> &Users {
        &self.shared.users
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Unix time in milliseconds. Ask only where it matters: this fixes a roaming unit's time, and
    /// from then on all other shards wait for the unit.
    #[inline]
    pub fn now(&self) -> u64 {
        self.time().1
    }

    /// The time that expiries are compared with. It is [`now`](Self::now), except that nothing
    /// expires for a command that is replayed: it found those keys alive when it was first run.
    #[inline]
    pub fn expiry_clock(&self) -> u64 {
        if self.is_replaying() { 0 } else { self.now() }
    }

    /// [`expiry_clock`](Self::expiry_clock), or the end of time for a roaming unit that has no time
    /// yet. No expiry from this on has passed.
    #[inline]
    pub(crate) fn expiry_clock_bound(&self) -> u64 {
        if self.is_replaying() { 0 } else { self.time.get().map_or(u64::MAX, |(_, millis)| millis) }
    }

    pub(crate) fn now_micros(&self) -> u64 {
        self.time().0
    }

    /// About when the work began. Statistics use this, since it does not fix a roaming unit's time.
    pub(crate) fn start_micros(&self) -> u64 {
        self.start_micros
    }

    /// A random generator that does not borrow the context, so it can be used while a value is
    /// borrowed.
    pub fn rng(&self) -> fastrand::Rng {
        let mut source = fastrand::Rng::with_seed(self.seed.get());
        let rng = source.fork();
        self.seed.set(source.get_seed());
        rng
    }

    #[inline]
    pub fn caller(&self) -> Caller {
        self.caller
    }

    /// Sets the client that the next commands run for. A script uses this to undo its own SELECT.
    #[inline]
    pub fn set_caller(&mut self, caller: Caller) {
        self.caller = caller;
    }

    pub fn modes(&mut self) -> &mut Modes {
        &mut self.caller.modes
    }

    /// Whether EXEC is running the command. Only for commands flagged `GLOBAL`.
    pub fn in_transaction(&self) -> bool {
        self.transaction == Some(self.position.unit)
    }

    /// The connection's whole state. Only for commands flagged `SESSION`.
    pub(crate) fn session(&mut self) -> &mut Session {
        self.session.as_mut().expect("the command is flagged SESSION")
    }

    /// Runs a command whose arity has been checked and whose shards are held. The command will not
    /// block.
    #[inline(always)]
    pub fn call(&mut self, command: &Command, args: Args, reply: &mut Reply) {
        let outer = std::mem::replace(&mut self.change, Change::None);
        let mark = reply.mark();
        let outcome = self.run_by_effort(command, args, |ctx| (command.handler)(ctx, args, reply));
        if let Err(error) = outcome {
            reply.rewind(mark);
            reply.error(error);
        }
        if let Some(error) = reply.error_since(mark) {
            self.count_failure(command, error);
        }
        self.act_on_seen();
        if self.caller.modes.contains(Modes::TRACKING) {
            self.remember_reads(command, args);
        }
        if self.logs_writes() && self.change == Change::Unlogged {
            self.log(args);
        }
        self.change = outer;
    }

    /// `bytes` by reference, if they are a big argument that has arrived in a block of its own.
    #[inline(always)]
    fn shared_argument(&self, bytes: &[u8]) -> Option<Blob> {
        (bytes.len() >= MIN_SHARED_LEN).then(|| Blob::find(self.shared_arguments, bytes))?
    }

    #[inline]
    pub fn holds_everything(&self) -> bool {
        self.shards.len() == self.server.shard_count()
    }

    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().map(|shard| &**shard)
    }

    #[inline]
    pub(crate) fn shards_mut(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.shards.iter_mut().map(|shard| &mut **shard)
    }

    /// The shard that has `key`, without hashing if a script or the lookahead knows it already.
    #[inline]
    fn shard_of(&self, key: &[u8]) -> usize {
        let known = self.noted_shard(key).or_else(|| self.prefetch_batch.shard_of(key));
        let shard = known.unwrap_or_else(|| self.server.shard_of(key));
        debug_assert_eq!(shard, self.server.shard_of(key));
        shard
    }

    /// The position, among the held shards, of the shard that has `key`.
    #[inline]
    fn locate(&self, key: &[u8]) -> usize {
        // Planning found the shard already, so with only one held there is no need to hash again.
        if self.shards.len() == 1 && !cfg!(debug_assertions) {
            return 0;
        }
        let shard = self.shard_of(key);
        if self.holds_everything() {
            return shard;
        }
        assert!(self.held.contains(shard), "a command declares every key that it touches");
        self.held.rank(shard)
    }

    #[inline]
    fn database(&mut self, shard: usize) -> &mut Database {
        &mut self.shards[shard].databases[usize::from(self.caller.db)]
    }

    #[inline]
    fn keys(&self, shard: usize) -> &Keys {
        self.shards[shard].keys(self.caller.db)
    }

    /// Runs `work` with another database selected.
    pub fn in_database<T>(&mut self, db: u16, work: impl FnOnce(&mut Self) -> T) -> T {
        let selected = std::mem::replace(&mut self.caller.db, db);
        let result = work(self);
        self.caller.db = selected;
        result
    }

    /// Notes that the commands which follow, up to the next [`Position::unit`], are a transaction.
    pub fn begin_transaction(&mut self) {
        self.transaction = Some(self.position.unit);
    }
}

impl GlobalContext<'_, '_> {
    /// Has every command that was planned before now planned again. A `GLOBAL` command calls this
    /// when it changes anything that planning reads.
    pub fn advance_epoch(&mut self) {
        self.change_shared(|_| {});
    }

    /// Changes the server's status, and advances the epoch if the status then differs.
    pub fn change_status(&mut self, change: impl FnOnce(&mut ServerStatus)) {
        let mut status = self.status().clone();
        change(&mut status);
        if status != *self.status() {
            self.change_shared(|shared| shared.status = Arc::new(status));
        }
    }

    pub(crate) fn change_shared(&mut self, change: impl FnOnce(&mut SharedState)) {
        let mut shared = SharedState::clone(&self.shared);
        change(&mut shared);
        shared.epoch += 1;
        for shard in self.shards.iter_mut() {
            shard.shared = Arc::new(shared.clone());
        }
        self.server.publish(&shared);
        self.clock = LruClock::new(self.start_micros / 1000, &shared.settings);
        self.shared = Arc::new(shared);
        self.add_marker(Marker::SharedState(Arc::clone(&self.shared)));
    }

    /// Has `work` run once, after this context's last command and before any of the replies leave.
    /// No transaction or script is half done then.
    pub fn finally(&mut self, work: fn(&mut GlobalContext)) {
        self.last_work = Some(work);
    }
}

impl<'a> DispatchContext<'a> {
    /// Lets keys and the effect log refer to these arguments.
    #[inline]
    pub fn share_arguments(&mut self, arguments: &'a [Blob]) {
        self.shared_arguments = arguments;
    }

    #[inline]
    pub fn set_position(&mut self, position: Position) {
        self.position = position;
    }

    /// Lends a connection's state to the commands that follow.
    pub fn attach(&mut self, session: Box<Session>) {
        self.caller = session.caller;
        self.session = Some(session);
    }

    pub fn detach(&mut self) -> Option<Box<Session>> {
        let mut session = self.session.take()?;
        session.caller = self.caller;
        Some(session)
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        if let Some(work) = self.last_work.take() {
            work(&mut self.global());
        }
        if self.promoted_at.is_some_and(|write_count| write_count != self.write_count()) {
            self.global().add_marker(Marker::Gap);
        }
        if let Some(shard) = self.shards.first() {
            self.server.count(shard.index, Counter::Changes, self.changes);
        }
        if self.shards.len() > 1 && self.holds_everything() {
            self.server.count(0, Counter::GlobalStops, 1);
        }
        *self.owner = std::mem::take(&mut self.shards);
    }
}
