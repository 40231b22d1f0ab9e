//! What CLUSTER's subcommands and the metrics show.

use std::fmt;
use std::ops::RangeInclusive;

use slotwise_slots::SlotSet;

use crate::{LinkId, Millis, Node, NodeId};

/// The kinds of message by their numbers in frames, as CLUSTER INFO names them.
pub const MESSAGE_KINDS: [&str; 11] = [
    "ping",
    "pong",
    "meet",
    "fail",
    "publish",
    "auth-req",
    "auth-ack",
    "update",
    "mfstart",
    "module",
    "publishshard",
];

/// An entry of CLUSTER SLOTS.
#[derive(Debug)]
pub struct SlotRange<'a> {
    pub slots: RangeInclusive<usize>,
    /// The owner, then those of its replicas that have data and have not failed.
    pub nodes: Vec<&'a Node>,
}

/// An entry of CLUSTER SHARDS.
#[derive(Debug)]
pub struct Shard<'a> {
    pub slots: SlotSet,
    /// Primaries come first.
    pub nodes: Vec<&'a Node>,
}

/// An entry of CLUSTER LINKS.
#[derive(Debug, Clone, Copy)]
pub struct LinkView {
    pub link: LinkId,
    pub node: NodeId,
    pub is_outgoing: bool,
    pub created: Millis,
}

/// Counts since the start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Messages, in the order of [`MESSAGE_KINDS`].
    pub sent: [u64; MESSAGE_KINDS.len()],
    pub received: [u64; MESSAGE_KINDS.len()],
    /// Links closed for `cluster-link-sendbuf-limit`.
    pub overflowed_links: u64,
    /// Links closed for a bad frame, or because the peer is Valkey.
    pub refused_links: u64,
    /// The times that this node has taken over from its primary.
    pub promotions: u64,
}

/// The cluster in numbers. It is displayed as the lines of CLUSTER INFO.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    pub is_up: bool,
    pub slots_ok: usize,
    pub slots_suspected: usize,
    pub slots_failed: usize,
    pub known_nodes: usize,
    pub suspected_nodes: usize,
    pub failed_nodes: usize,
    /// The number of primaries that have slots.
    pub size: usize,
    pub current_epoch: u64,
    /// The config epoch of this node, or of its primary.
    pub my_epoch: u64,
    pub statistics: Statistics,
}

impl Summary {
    pub fn slots_assigned(&self) -> usize {
        self.slots_ok + self.slots_suspected + self.slots_failed
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cluster_state:{}\r\n", if self.is_up { "ok" } else { "fail" })?;
        let counts = [
            ("slots_assigned", self.slots_assigned() as u64),
            ("slots_ok", self.slots_ok as u64),
            ("slots_pfail", self.slots_suspected as u64),
            ("slots_fail", self.slots_failed as u64),
            ("known_nodes", self.known_nodes as u64),
            ("size", self.size as u64),
            ("current_epoch", self.current_epoch),
            ("my_epoch", self.my_epoch),
        ];
        for (name, count) in counts {
            write!(f, "cluster_{name}:{count}\r\n")?;
        }
        let Statistics { sent, received, overflowed_links, .. } = &self.statistics;
        for (way, counts) in [("sent", sent), ("received", received)] {
            for (kind, count) in MESSAGE_KINDS.iter().zip(counts).filter(|(_, count)| **count > 0) {
                write!(f, "cluster_stats_messages_{kind}_{way}:{count}\r\n")?;
            }
            write!(f, "cluster_stats_messages_{way}:{}\r\n", counts.iter().sum::<u64>())?;
        }
        write!(f, "total_cluster_links_buffer_limit_exceeded:{overflowed_links}\r\n")
    }
}
