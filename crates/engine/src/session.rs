//! A connection's state, as commands see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::HashSet;
use parking_lot::MutexGuard;
use slotwise_resp::Protocol;

use crate::clients::Profile;
use crate::{Client, Route, Server, ShardSet, UserId};

/// Where to send something for a client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub id: u64,
    /// The thread that serves its connection. It cannot change while the client waits or listens.
    pub worker: u16,
}

/// The part of a connection's state that travels with each of its commands.
#[derive(Debug, Clone, Copy, Default)]
pub struct Caller {
    pub address: Address,
    pub db: u16,
    pub user: UserId,
    pub protocol: Protocol,
    pub is_subscriber: bool,
    pub modes: Modes,
}

impl Caller {
    /// Whether the caller's commands come from a log or a primary.
    #[inline]
    pub fn is_replay(&self) -> bool {
        self.user == UserId::SERVER
    }

    #[inline]
    pub fn in_script(&self) -> bool {
        self.modes.contains(Modes::IN_SCRIPT)
    }
}

bitflags::bitflags! {
    /// What a client has switched on, mostly with CLIENT.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Modes: u16 {
        /// The client's commands do not touch their keys' LRU fields.
        const NO_TOUCH = 1;
        const NO_EVICT = 1 << 1;
        const TRACKING = 1 << 2;
        const TRACKS_READS = 1 << 3;
        /// Reverses `TRACKS_READS` for the next command or transaction.
        const CACHING = 1 << 4;
        const REPLY_OFF = 1 << 5;
        /// Becomes `SKIPPING` when the command that set it ends.
        const SKIP_NEXT = 1 << 6;
        const SKIPPING = 1 << 7;
        /// Becomes `ASKING` when the command that set it ends.
        const ASK_NEXT = 1 << 8;
        /// Admits the next command or transaction to a slot that is being imported.
        const ASKING = 1 << 9;
        /// READONLY: a replica in a cluster answers reads instead of redirecting them.
        const READS_REPLICAS = 1 << 10;
        /// A script is calling on the client's behalf.
        const IN_SCRIPT = 1 << 11;
    }
}

impl Modes {
    /// With any of these, replies are dropped.
    pub const MUTED: Self = Self::REPLY_OFF.union(Self::SKIP_NEXT).union(Self::SKIPPING);
    /// The modes that end with the next command.
    pub const FLEETING: Self = Self::CACHING
        .union(Self::SKIP_NEXT)
        .union(Self::SKIPPING)
        .union(Self::ASK_NEXT)
        .union(Self::ASKING);
}

/// All of a connection's state. Only commands flagged `SESSION` can reach it.
#[derive(Default)]
pub struct Session {
    pub(crate) caller: Caller,
    client: Arc<Client>,
    pub(crate) watch: Option<Watch>,
    /// What the shards have yet to learn of the watch.
    pub(crate) watch_changes: Vec<WatchChange>,
    pub(crate) has_quit: bool,
    /// A command that the open transaction has queued was redirected after all.
    pub(crate) was_redirected: bool,
    /// False until AUTH, if the default user needed a password when the connection was opened or reset.
    pub(crate) is_authenticated: bool,
    pub(crate) is_monitor: bool,
}

#[derive(Default)]
pub(crate) struct Watch {
    /// Set by whichever shard sees one of the keys change.
    pub(crate) broken: Arc<AtomicBool>,
    pub(crate) keys: HashSet<(u16, Box<[u8]>)>,
    pub(crate) shards: ShardSet,
}

/// The start or the end of a watch, which was answered with no shard held because a script is busy.
pub struct WatchChange {
    pub(crate) client: u64,
    pub(crate) watch: Watch,
    pub(crate) is_start: bool,
}

impl WatchChange {
    /// The shards to hold in order to [apply](crate::Context::change_watch) the change.
    pub fn shards(&self) -> ShardSet {
        self.watch.shards
    }

    /// Gives what must be called if later writes could reach the shards ahead of the change. The watch
    /// could miss such a write, so the call breaks the watch.
    pub fn if_overtaken(&self) -> impl FnOnce() + use<> {
        let broken = Arc::clone(&self.watch.broken);
        move || broken.store(true, Ordering::Relaxed)
    }
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            caller: Caller { address: client.address(), ..Caller::default() },
            client,
            ..Self::default()
        }
    }

    pub fn client(&self) -> &Arc<Client> {
        &self.client
    }

    pub(crate) fn profile(&self) -> MutexGuard<'_, Profile> {
        self.client.profile.lock()
    }

    /// Shows other threads the state as it is now.
    pub fn publish(&self) {
        let mut profile = self.profile();
        profile.caller = self.caller;
        profile.is_monitor = self.is_monitor;
        profile.watch =
            self.watch.as_ref().map(|watch| (watch.keys.len(), Arc::clone(&watch.broken)));
    }

    pub fn set_modes(&mut self, modes: Modes) {
        self.caller.modes = modes;
    }

    pub fn log_in_as(&mut self, user: UserId) {
        (self.caller.user, self.is_authenticated) = (user, true);
    }

    /// Follows the connection to another thread.
    pub fn move_to(&mut self, worker: u16) {
        self.caller.address.worker = worker;
    }

    pub fn select(&mut self, db: u16) {
        self.caller.db = db;
    }

    pub fn caller(&self) -> Caller {
        self.caller
    }

    pub fn watched_shards(&self) -> ShardSet {
        self.watch.as_ref().map_or(ShardSet::EMPTY, |watch| watch.shards)
    }

    /// Ends the watch with no shard held.
    pub fn abandon_watch(&mut self) {
        if let Some(watch) = self.watch.take() {
            let client = self.caller.address.id;
            self.watch_changes.push(WatchChange { client, watch, is_start: false });
        }
    }

    pub fn take_watch_changes(&mut self) -> Vec<WatchChange> {
        std::mem::take(&mut self.watch_changes)
    }

    /// Whether the connection has left nothing in the shards, or just a watch.
    pub fn has_at_most_a_watch(&self) -> bool {
        !self.is_monitor && !self.listens()
    }

    /// Whether the connection gets messages or invalidations.
    fn listens(&self) -> bool {
        self.caller.is_subscriber || self.caller.modes.contains(Modes::TRACKING)
    }

    /// Where to let go of what the connection has left in the shards.
    pub fn release_route(&self, server: &Server) -> Route {
        match (self.is_monitor, self.listens(), &self.watch) {
            (false, false, None) => Route::NoShard,
            (false, false, Some(watch)) => Route::Shards { shards: watch.shards, publishes: true },
            (false, true, None) => Route::Gather,
            _ => Route::everything(server),
        }
    }

    pub fn is_monitor(&self) -> bool {
        self.is_monitor
    }

    /// Whether a queued command has been redirected since the last call, which dooms its transaction.
    pub fn take_redirection(&mut self) -> bool {
        std::mem::take(&mut self.was_redirected)
    }

    /// Learns whether the client is still a subscriber, after the server has ended subscriptions itself.
    pub fn recount_subscriptions(&mut self) {
        let counts = self.profile().subscriptions;
        self.caller.is_subscriber = counts != [0; 3];
    }

    pub fn has_quit(&self) -> bool {
        self.has_quit
    }
}
