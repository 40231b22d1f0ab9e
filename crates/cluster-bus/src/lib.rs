//! Redis Cluster's bus, as a state machine with no I/O, no clock and no threads.
//!
//! A driver tells the [`Bus`] what has happened: time has passed, a link has opened or closed,
//! bytes have come, an operator has given a command. Then it carries out the [`Action`]s that
//! result. Given the same seed and the same calls, a bus does the same things.

mod action;
mod bus;
pub mod frame;
mod id;
mod inputs;
mod node;
mod nodes_file;
mod views;

pub use action::{Action, Level};
pub use bus::Bus;
pub use id::{LinkId, NodeId};
pub use inputs::{Config, Failover, Millis, Outcome, Refusal, Replication, Secret, SetSlot};
pub use node::{Flags, Node};
pub use nodes_file::{BadFile, NodesFile};
pub use views::{LinkView, MESSAGE_KINDS, Shard, SlotRange, Statistics, Summary};

/// The most nodes that one node keeps track of, handshakes included.
pub const MAX_NODES: usize = 2048;

/// Unless it is set, a node's bus port is this far above its port for clients.
pub const BUS_PORT_OFFSET: u16 = 10_000;
