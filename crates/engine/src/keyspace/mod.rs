//! A shard: its share of every database, and the clients who watch or wait for those keys.

mod big_key;
mod defrag;
mod index;
mod key_sizes;
mod keys;
mod local_deadlines;
mod lru;
mod observer;
mod snapshot;
mod string;
mod value;
mod waiters;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::HashMap;
pub use big_key::BigKey;
pub(crate) use big_key::{Steps, steps};
pub use defrag::DefragCursor;
pub(crate) use key_sizes::KeySizes;
pub use key_sizes::{SizeBin, SizedType};
pub(crate) use keys::Keys;
pub(crate) use local_deadlines::Expiring;
pub use lru::{Lru, LruClock, Usage};
pub use observer::{Backfill, Observed, Observer};
use slotwise_config::Policy;
pub use snapshot::{Chunk, Encoding, Saved, SnapshotSink};
pub use string::RawString;
pub use value::{Item, OnDeadline, Value};
pub use waiters::Wakes;
pub(crate) use waiters::{DbKey, Waiter, Waiters};

use crate::statistics::{CommandStats, Loans};
use crate::tracking::TrackingTable;
use crate::{Server, SharedState, SlotSet};

/// One shard's data. Only the thread that has the box works on it, so nothing inside needs a lock.
pub struct Shard {
    pub(crate) index: usize,
    pub(crate) shared: Arc<SharedState>,
    pub(crate) databases: Box<[Database]>,
    /// Tables that were flushed before the snapshot in progress had saved them.
    pub(crate) flushed: Vec<Keys>,
    pub(crate) waiters: Waiters,
    pub(crate) tracking_table: TrackingTable,
    pub(crate) stats: Stats,
    /// The slots that have left this node, and whose keys the cron is removing.
    pub(crate) lost_slots: Option<Box<SlotSet>>,
    /// The database at which active expiry goes on.
    pub(crate) sweep: usize,
    /// Whether the last round of active expiry left work undone.
    pub(crate) is_expiry_behind: bool,
    /// How good the latest sample's victims were for eviction. Only comparisons between shards count.
    pub(crate) staleness: u64,
    /// The policy under which that sample was taken, and the number of keys that it was taken from.
    pub(crate) sampled_from: (Policy, usize),
    /// How many changes of subscriptions the shard has come to.
    pub(crate) subscriptions_version: u64,
    /// Whether any subscription of that version could get a keyspace notification.
    pub(crate) has_event_listeners: bool,
}

/// The clients that WATCH a key: for each client ID, the flag that the key's next change must set.
pub(crate) type Watchers = HashMap<u64, Arc<AtomicBool>>;

pub(crate) struct Database {
    pub(crate) keys: Keys,
    pub(crate) watchers: HashMap<Box<[u8]>, Watchers>,
}

#[derive(Clone, Default)]
pub(crate) struct Stats {
    pub(crate) hits: Cell<u64>,
    pub(crate) misses: Cell<u64>,
    pub(crate) expired_keys: u64,
    pub(crate) expiry: ExpiryStats,
    pub(crate) evicted_keys: u64,
    pub(crate) command_stats: CommandStats,
    /// The time of the calls that ran while the shard was not on loan.
    pub(crate) busy_nanos: u64,
    /// The time of the calls for which this was the first shard held, loan or not.
    pub(crate) call_nanos: u64,
    pub(crate) loans: Loans,
    pub(crate) queue_depth: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ExpiryStats {
    /// The fields of hashes that have expired.
    pub(crate) subkeys: u64,
    /// The expired keys and fields that the active expire cycle removed before a command met them.
    pub(crate) active_keys: u64,
    pub(crate) active_subkeys: u64,
    /// The rounds of that cycle that used up their budget, and the time of all rounds.
    pub(crate) capped_rounds: u64,
    pub(crate) cycle_nanos: u64,
}

impl Shard {
    pub fn new(index: usize, server: &Server) -> Box<Self> {
        let shared = server.shared();
        let database =
            |_| Database { keys: Keys::new(index, &shared.settings), watchers: HashMap::default() };
        Box::new(Self {
            index,
            databases: (0..shared.settings.databases).map(database).collect(),
            shared,
            flushed: Vec::new(),
            waiters: Waiters::default(),
            tracking_table: TrackingTable::default(),
            stats: Stats::default(),
            lost_slots: None,
            sweep: 0,
            is_expiry_behind: false,
            staleness: 0,
            sampled_from: (Policy::NoEviction, 0),
            subscriptions_version: 0,
            has_event_listeners: false,
        })
    }

    pub fn shared(&self) -> &SharedState {
        &self.shared
    }

    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub(crate) fn keys(&self, db: u16) -> &Keys {
        &self.databases[usize::from(db)].keys
    }
}
