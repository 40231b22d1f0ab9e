//! The bus's wire format. Integers are big-endian, and text is padded with zeros.
//!
//! Every frame starts with the same 2256 bytes, in which its sender describes itself:
//!
//! ```text
//!    0 "RCmb"          16 current epoch    2128 primary's ID       2248 bus port
//!    4 length          24 config epoch     2168 announced IP       2250 node flags
//!    8 version         32 offset           2214 extension count    2252 state
//!   10 client port     40 sender's ID      2216 zeros              2253 marks
//!   12 kind            80 slots            2246 second port
//!   14 gossip count
//! ```

mod decode;
mod encode;
mod reader;
#[cfg(test)]
mod tests;

use std::fmt;

use bytes::Bytes;
use slotwise_slots::SlotSet;

pub use reader::Reader;

use crate::{Flags, NodeId, Secret};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
pub const HEADER_LEN: usize = 2256;
const GOSSIP_LEN: usize = 104;
const IP_LEN: usize = 46;
const EXTENSION_HEADER_LEN: usize = 8;

/// The kinds of frame.
mod kind {
    pub(super) const PING: u16 = 0;
    pub(super) const PONG: u16 = 1;
    pub(super) const MEET: u16 = 2;
    pub(super) const FAIL: u16 = 3;
    pub(super) const PUBLISH: u16 = 4;
    pub(super) const VOTE_REQUEST: u16 = 5;
    pub(super) const VOTE: u16 = 6;
    pub(super) const UPDATE: u16 = 7;
    pub(super) const PAUSE_REQUEST: u16 = 8;
    pub(super) const PUBLISH_SHARD: u16 = 10;
}

/// The kinds of extension.
mod extension {
    pub(super) const HOSTNAME: u16 = 0;
    pub(super) const NAME: u16 = 1;
    pub(super) const FORGOTTEN: u16 = 2;
    pub(super) const SHARD_ID: u16 = 3;
    pub(super) const SECRET: u16 = 4;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub header: Header,
    pub body: Body,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    /// Its primary, if it is a replica. Then the config epoch and the slots are the primary's.
    pub primary: Option<NodeId>,
    pub current_epoch: u64,
    pub config_epoch: u64,
    pub slots: SlotSet,
    pub offset: u64,
    pub address: Address,
    pub flags: Flags,
    pub is_down: bool,
    pub marks: Marks,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Address {
    /// In a header, empty stands for the address that the frame came from.
    pub ip: String,
    /// The plain and the TLS port for clients. Under `tls-cluster` the TLS one comes first.
    pub ports: [u16; 2],
    pub bus_port: u16,
}

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Marks: u8 {
        /// The sender has paused writes for a manual failover, so its offset is final.
        const PAUSED = 1;
        /// Asks for a vote although the sender's primary has not failed.
        const FORCED = 2;
        /// The sender understands extensions.
        const EXTENSIONS = 4;
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Body {
    Heartbeat {
        beat: Beat,
        gossip: Vec<Gossip>,
        extensions: Vec<Extension>,
    },
    Fail(NodeId),
    Publish {
        channel: Bytes,
        message: Bytes,
        is_sharded: bool,
    },
    VoteRequest,
    Vote,
    /// Corrects a claim to slots that has been superseded.
    Update {
        owner: NodeId,
        config_epoch: u64,
        slots: Box<SlotSet>,
    },
    /// Starts a manual failover.
    PauseRequest,
    /// A frame of this kind whose body was passed over: a module's, or a stranger's publication.
    Skipped(u16),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Beat {
    Ping,
    Pong,
    /// A ping that asks to be admitted.
    Meet,
}

/// What the sender knows of a third node. The times are Unix seconds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gossip {
    pub id: NodeId,
    pub ping_sent: u32,
    pub pong_received: u32,
    pub address: Address,
    pub flags: Flags,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Extension {
    Hostname(String),
    Name(String),
    /// A node that is banned for so many more seconds.
    Forgotten(NodeId, u64),
    ShardId(NodeId),
    Secret(Secret),
}

impl Body {
    /// Its number in frames, and its place in [`crate::MESSAGE_KINDS`].
    pub fn kind(&self) -> u16 {
        match self {
            Self::Heartbeat { beat: Beat::Ping, .. } => kind::PING,
            Self::Heartbeat { beat: Beat::Pong, .. } => kind::PONG,
            Self::Heartbeat { beat: Beat::Meet, .. } => kind::MEET,
            Self::Fail(_) => kind::FAIL,
            Self::Publish { is_sharded: false, .. } => kind::PUBLISH,
            Self::Publish { is_sharded: true, .. } => kind::PUBLISH_SHARD,
            Self::VoteRequest => kind::VOTE_REQUEST,
            Self::Vote => kind::VOTE,
            Self::Update { .. } => kind::UPDATE,
            Self::PauseRequest => kind::PAUSE_REQUEST,
            Self::Skipped(kind) => *kind,
        }
    }
}

/// Why a link cannot be read any further.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadFrame {
    Signature,
    Version(u16),
    /// A frame of this kind cannot be so long, or so short.
    Length {
        kind: u16,
        len: usize,
    },
    /// The frame's parts do not add up to its length, or an ID in it is not one.
    Contents,
    /// The frame is from this Valkey node.
    Valkey(NodeId),
}

impl fmt::Display for BadFrame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Signature => f.write_str("it does not speak the cluster bus's protocol"),
            Self::Version(version) => write!(f, "it speaks version {version} of the protocol"),
            Self::Length { kind, len } => {
                write!(f, "a frame of type {kind} may not have {len} bytes")
            }
            Self::Contents => f.write_str("it sent a malformed frame"),
            Self::Valkey(id) => write!(
                f,
                "node {id} is Valkey, whose cluster bus and Redis's corrupt each other's state"
            ),
        }
    }
}

impl std::error::Error for BadFrame {}
