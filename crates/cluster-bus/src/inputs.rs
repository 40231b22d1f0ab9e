//! What the bus is told about its server, and the arguments of its operations.

use std::fmt;

use crate::NodeId;

/// A span of milliseconds, or a Unix time in them. The times given to a bus must never go back.
pub type Millis = u64;

/// What nodes log in to each other with. All members come to share the smallest of theirs.
pub type Secret = [u8; 40];

/// The settings that the bus obeys. The defaults are Redis's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    /// The plain port for clients, as announced, or 0.
    pub port: u16,
    /// The TLS port for clients, as announced, or 0.
    pub tls_port: u16,
    /// The bus's port, as announced.
    pub bus_port: u16,
    /// `tls-cluster`, which makes the TLS port the first in frames, and the one that replicas use.
    pub uses_tls: bool,
    /// `cluster-announce-ip`, or empty.
    pub announced_ip: String,
    pub hostname: String,
    /// `cluster-announce-human-nodename`.
    pub name: String,
    pub node_timeout: Millis,
    pub require_full_coverage: bool,
    pub allow_replica_migration: bool,
    pub migration_barrier: usize,
    pub replica_no_failover: bool,
    pub replica_validity_factor: u64,
    /// `repl-ping-replica-period`.
    pub replica_ping_period: Millis,
    /// `proto-max-bulk-len`, which bounds a publication's channel and its message.
    pub max_bulk_len: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            port: 6379,
            tls_port: 0,
            bus_port: 16379,
            uses_tls: false,
            announced_ip: String::new(),
            hostname: String::new(),
            name: String::new(),
            node_timeout: 15_000,
            require_full_coverage: true,
            allow_replica_migration: true,
            migration_barrier: 1,
            replica_no_failover: false,
            replica_validity_factor: 10,
            replica_ping_period: 10_000,
            max_bulk_len: 512 << 20,
        }
    }
}

/// The state of the server's replication, which may lag behind the role that the bus has given it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Replication {
    /// The primary of the last `Follow` that has taken effect, or `None` on a primary.
    pub primary: Option<NodeId>,
    /// How much of the stream a primary has written, or a replica has applied.
    pub offset: u64,
    /// How long ago a replica last heard from that primary over a link that was in sync. `None` if
    /// it never has, or has since dropped its copy. A link that is up may be reported as 0.
    pub silent_for: Option<Millis>,
}

/// The forms of CLUSTER SETSLOT, with nodes as the client named them.
#[derive(Debug, Clone, Copy)]
pub enum SetSlot<'a> {
    Migrating(&'a [u8]),
    Importing(&'a [u8]),
    Stable,
    /// `has_keys` is whether this node has keys in the slot.
    Node {
        name: &'a [u8],
        has_keys: bool,
    },
}

/// The forms of CLUSTER FAILOVER.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failover {
    /// The primary pauses writes, and the replica catches up before it asks for votes.
    Coordinated,
    /// The replica asks for votes at once.
    Force,
    /// The replica asks nobody.
    Takeover,
}

/// Why an operation was refused, as the whole text of Redis's error reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal(pub String);

pub type Outcome<T = ()> = Result<T, Refusal>;

impl Refusal {
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        Self(format!("ERR {reason}").replace(['\r', '\n'], " "))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
