//! What the bus asks of its driver.

use bytes::Bytes;
use slotwise_slots::{SlotMap, SlotSet};

use crate::{LinkId, Millis, NodeId};

/// Each batch of actions has these in the order in which they are declared here, except that those
/// from `Connect` to `Log` are mixed.
///
/// Those from `BecomePrimary` on change the server. They may take effect later, on another thread,
/// as long as they do so in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Replace nodes.conf. With `sync`, no later action may be carried out until the file is on
    /// the disk, nor at all if that fails: it holds a vote or an epoch.
    Save {
        text: String,
        sync: bool,
    },

    /// Open a link, and answer with `connected` or `closed`. `host` is an IP address unless the
    /// peer announces a name in its place.
    Connect {
        link: LinkId,
        host: String,
        port: u16,
    },
    Send {
        link: LinkId,
        frame: Bytes,
    },
    /// Drop a link and what it has yet to send. The bus has already forgotten it.
    Close {
        link: LinkId,
    },
    /// Hand another node's publication to this one's subscribers.
    Deliver {
        channel: Bytes,
        message: Bytes,
        is_sharded: bool,
    },
    Log {
        level: Level,
        text: String,
    },

    /// Stop replicating, and keep the data.
    BecomePrimary,
    /// Route commands by this map from now on.
    Route(Box<SlotMap>),
    /// Replicate this node. It comes again if the node's address changes.
    Follow {
        primary: NodeId,
        host: String,
        port: u16,
    },
    /// This primary must drop its keys in these slots, which another node has taken.
    LostSlots(Box<SlotSet>),
    /// Add nothing more to the replication stream, not even expiries or pings, and then answer
    /// with `writes_paused`. It may come again during a pause. `ResumeWrites` follows by `until`.
    PauseWrites {
        ticket: u64,
        until: Millis,
    },
    ResumeWrites,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Debug,
    Notice,
    Warning,
}
