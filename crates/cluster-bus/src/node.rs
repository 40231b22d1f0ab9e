//! What one node knows of another, or of itself.

use std::collections::BTreeMap;
use std::fmt;

use slotwise_slots::{Endpoint, SlotSet};

use crate::{LinkId, Millis, NodeId};

bitflags::bitflags! {
    /// A node's flags, with the values that they have in frames.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Flags: u16 {
        const PRIMARY = 1;
        const REPLICA = 2;
        /// This node has had no answer from it for the node timeout.
        const SUSPECTED = 4;
        /// A majority of the primaries have suspected it.
        const FAILED = 8;
        const MYSELF = 16;
        /// Only its address is known, and its ID is made up.
        const HANDSHAKE = 32;
        const NO_ADDRESS = 64;
        /// It is to be greeted with MEET, so that it admits this node.
        const MEET = 128;
        /// It has had a replica, so spare ones may move to it when it has none.
        const WANTS_REPLICAS = 256;
        const NO_FAILOVER = 512;
        const EXTENSIONS = 1024;
        /// Valkey's offers of a shorter header, by which its nodes are recognised.
        const VALKEY = 2048 | 4096;
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub id: NodeId,
    pub shard_id: NodeId,
    pub endpoint: Endpoint,
    pub bus_port: u16,
    /// Its `cluster-announce-human-nodename`.
    pub name: String,
    pub flags: Flags,
    /// A replica's primary, if that is a known node.
    pub primary: Option<NodeId>,
    /// The version of its claim to its slots. Of two claims to a slot, the higher wins.
    pub config_epoch: u64,
    pub slots: SlotSet,
    /// Its replication offset, when last heard.
    pub offset: u64,
    /// When the ping that it has yet to answer was sent, or 0.
    pub ping_sent: Millis,
    pub pong_received: Millis,
    /// Whether this node's own link to it is open.
    pub is_connected: bool,
    pub(crate) watch: Watch,
}

/// What is noted about a node while the bus runs, and neither shown nor saved.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Watch {
    pub(crate) added: Millis,
    pub(crate) outgoing: Option<LinkId>,
    pub(crate) incoming: Option<LinkId>,
    pub(crate) next_connect: Millis,
    /// When any bytes last came from it.
    pub(crate) heard: Millis,
    pub(crate) failed: Millis,
    /// When its config epoch last rose.
    pub(crate) epoch_raised: Millis,
    /// The primaries that suspect it, and when each last said so.
    pub(crate) reports: BTreeMap<NodeId, Millis>,
    /// When this node last voted for one of its replicas.
    pub(crate) voted: Option<Millis>,
    /// Since when it has had slots and no working replica.
    pub(crate) orphaned: Option<Millis>,
}

impl Node {
    pub(crate) fn new(id: NodeId, shard_id: NodeId, flags: Flags) -> Self {
        Self {
            id,
            shard_id,
            endpoint: Endpoint::default(),
            bus_port: 0,
            name: String::new(),
            flags,
            primary: None,
            config_epoch: 0,
            slots: SlotSet::EMPTY,
            offset: 0,
            ping_sent: 0,
            pong_received: 0,
            is_connected: false,
            watch: Watch::default(),
        }
    }

    pub fn is_myself(&self) -> bool {
        self.is(Flags::MYSELF)
    }

    pub fn is_primary(&self) -> bool {
        self.is(Flags::PRIMARY)
    }

    pub fn is_replica(&self) -> bool {
        self.is(Flags::REPLICA)
    }

    pub fn has_failed(&self) -> bool {
        self.is(Flags::FAILED)
    }

    /// As CLUSTER SHARDS gives it.
    pub fn health(&self) -> &'static str {
        match self.offset {
            _ if self.has_failed() => "fail",
            0 if self.is_replica() => "loading",
            _ => "online",
        }
    }

    /// The port for clients that use TLS, or for those that do not.
    pub fn port(&self, tls: bool) -> u16 {
        if tls { self.endpoint.tls_port } else { self.endpoint.port }
    }

    /// Whether it has any of these flags.
    pub(crate) fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether it is neither suspected nor failed.
    pub(crate) fn seems_well(&self) -> bool {
        !self.is(Flags::SUSPECTED) && !self.has_failed()
    }

    /// Only primaries with slots vote, and count towards a majority.
    pub(crate) fn is_voter(&self) -> bool {
        self.is_primary() && !self.slots.is_empty()
    }
}

/// How the log names a node.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.name {
            "" => write!(f, "{} ({}@{})", self.id, self.endpoint.ip, self.bus_port),
            name => write!(f, "{} ({name})", self.id),
        }
    }
}

/// Whether a peer's address or name can stand in nodes.conf and in replies without breaking them up.
pub(crate) fn is_plain(text: &[u8]) -> bool {
    text.len() < 256
        && text.iter().all(|byte| byte.is_ascii_graphic() && !b",=@\"'\\".contains(byte))
}
