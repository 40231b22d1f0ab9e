//! Everything that a command causes beyond the keyspace and its own reply.
//!
//! Shards collect effects as they work. Each carries its [`Position`] in its group, so those of
//! several shards can be merged into the order that a single thread would have produced.

use std::ops::Range;
use std::sync::Arc;

use slotwise_buffers::{Blob, Buffer};
use slotwise_resp::Reply;

use crate::{Address, ShardSet, SharedState};

/// A place in a group's serial order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The command, transaction or script: what must look atomic.
    pub unit: u32,
    /// The command or piece within the unit.
    pub call: u32,
}

impl Position {
    /// The `call` of whatever the clients woken by a unit do.
    pub const AFTERMATH: u32 = u32::MAX;
}

pub struct Effect {
    pub position: Position,
    pub kind: EffectKind,
}

pub enum EffectKind {
    /// One command, within [`Effects::commands`], that repeats a write.
    Write {
        db: u16,
        command: Range<usize>,
        /// Whether expiry caused the write, so that no client waits for it to be durable.
        is_expiry: bool,
        /// The targets (AOF, replicas) that this write goes to and that are switched on.
        targets: PropagationTargets,
    },
    /// A message for subscribers, encoded as a RESP2 array, or a status line for monitors.
    Message {
        to: Audience,
        frame: Blob,
    },
    /// The reply that ends a client's wait.
    Wake {
        client: Address,
        reply: Vec<u8>,
    },
    Invalidate {
        to: Address,
        /// Whether the receiver gets the invalidation on behalf of a tracking client.
        is_redirected: bool,
        news: Invalidation,
    },
    Disconnect(Address),
    /// Closes a connection once it has been sent its replies.
    Dismiss(Address),
    /// The server has ended the last of a client's subscriptions.
    Unsubscribed(Address),
}

/// The receivers of a message, in order of their workers and IDs. A channel's messages share one list.
#[derive(Clone)]
pub struct Audience(Arc<[Address]>);

impl Audience {
    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// The workers that serve any of the receivers.
    pub fn workers(&self) -> impl Iterator<Item = u16> {
        let after = |&worker: &u16| {
            self.0.get(self.0.partition_point(|to| to.worker <= worker)).map(|to| to.worker)
        };
        std::iter::successors(self.0.first().map(|to| to.worker), after)
    }

    /// The IDs of the receivers that `worker` serves.
    pub fn clients_of(&self, worker: u16) -> impl Iterator<Item = u64> {
        let from = &self.0[self.0.partition_point(|to| to.worker < worker)..];
        from.iter().take_while(move |to| to.worker == worker).map(|to| to.id)
    }

    pub fn contains(&self, client: Address) -> bool {
        self.0.binary_search_by_key(&(client.worker, client.id), |to| (to.worker, to.id)).is_ok()
    }

    /// Quick if the list is shared.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl FromIterator<Address> for Audience {
    fn from_iter<I: IntoIterator<Item = Address>>(clients: I) -> Self {
        let mut clients = Vec::from_iter(clients);
        clients.sort_unstable_by_key(|to| (to.worker, to.id));
        Self(clients.into())
    }
}

bitflags::bitflags! {
    /// Where writes are propagated to.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct PropagationTargets: u8 {
        /// The append-only log.
        const AOF = 1;
        const REPLICAS = 1 << 1;
    }
}

/// What a client's cache can no longer trust.
pub enum Invalidation {
    Key(Box<[u8]>),
    /// A key under a BCAST prefix, which may share its message with other keys of that prefix.
    Prefixed {
        key: Box<[u8]>,
        prefix_len: usize,
    },
    Everything,
    /// The client with this id should have been told, but is gone.
    BrokenRedirect(u64),
}

/// A notice for the effect log's consumer, which gets it after the writes of the same group. So
/// nothing that a marker causes can fall inside a transaction.
pub enum Marker {
    /// This shared state applies from here on.
    SharedState(Arc<SharedState>),
    /// An AOF rewrite has begun a snapshot that holds exactly the writes up to here.
    Rewrite,
    /// A snapshot holds exactly the writes up to here, and waits for their replication offset.
    Snapshot,
    /// A client waits for the writes that the log had released when it drew `ticket` to be synced.
    /// Tickets may arrive in any order, and a sync that meets one meets all lower ones too.
    Sync { ticket: u64 },
    /// The client with this ID has asked to be a replica.
    Psync(u64),
    /// As `Rewrite`, for the snapshot of a full sync.
    FullSync,
    /// The transaction that made this server a primary went on to write, which replicas will not hear of.
    Gap,
    /// A client has published this on a node of a cluster, whose other nodes must get it.
    Published(Publication),
}

/// The arguments of PUBLISH, or of SPUBLISH.
pub struct Publication {
    pub is_sharded: bool,
    pub channel: Box<[u8]>,
    pub message: Box<[u8]>,
}

#[derive(Default)]
pub struct Effects {
    pub list: Buffer<Effect>,
    pub commands: Reply,
    pub markers: Vec<Marker>,
    /// Shards to borrow in order to serve waiters whose keys are ready, but who need more shards
    /// than were held.
    pub deferred: ShardSet,
}
