//! A connection's state, as commands see it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::HashSet;
use slotwise_resp::Protocol;

use crate::ShardSet;
use crate::subscriptions::Subscribed;

/// Where to send something for a client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub id: u64,
    /// The thread that serves its connection.
    pub worker: u16,
}

/// The part of a connection's state that travels with each of its commands.
#[derive(Debug, Clone, Copy, Default)]
pub struct Caller {
    pub address: Address,
    pub db: u16,
    pub protocol: Protocol,
    pub is_subscriber: bool,
    /// Whether a script is calling on the client's behalf.
    pub in_script: bool,
}

/// All of a connection's state. Only commands flagged `SESSION` can reach it.
#[derive(Default)]
pub struct Session {
    pub(crate) caller: Caller,
    pub(crate) name: Vec<u8>,
    pub(crate) library_name: Vec<u8>,
    pub(crate) library_version: Vec<u8>,
    pub(crate) watch: Option<Watch>,
    pub(crate) subscribed: Subscribed,
    pub(crate) has_quit: bool,
}

#[derive(Default)]
pub(crate) struct Watch {
    /// Set by whichever shard sees one of the keys change.
    pub(crate) broken: Arc<AtomicBool>,
    pub(crate) keys: HashSet<(u16, Box<[u8]>)>,
    pub(crate) shards: ShardSet,
}

impl Session {
    pub fn new(address: Address) -> Self {
        Self {
            caller: Caller {
                address,
                ..Caller::default()
            },
            ..Self::default()
        }
    }

    pub fn select(&mut self, db: u16) {
        self.caller.db = db;
    }

    pub fn caller(&self) -> Caller {
        self.caller
    }

    pub fn watched_shards(&self) -> ShardSet {
        self.watch
            .as_ref()
            .map_or(ShardSet::EMPTY, |watch| watch.shards)
    }

    pub fn has_quit(&self) -> bool {
        self.has_quit
    }
}
