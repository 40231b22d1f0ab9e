//! Being a node of Redis Cluster: the threads, sockets and files around the bus's state machine.
//!
//! - `start`, `settings`: the steps of a start, and what the bus is told of the settings.
//! - `membership`: the state under its lock, and how the bus's actions are carried out.
//! - `links`, `ticker`: the tasks of the bus's thread, which never waits for a shard or the disk.
//! - `nodes_file`, `saving`: nodes.conf, and what waits for it to be synced.
//! - `install`: putting the slot map and the role into force.
//! - `publications`: PUBLISH between nodes.
//! - `migration`: moving whole slots atomically.
//! - `commands`, `report`, `members`: what clients, metrics and other code can ask.
//! - `emulated`: the lone node, which has no bus.

mod commands;
mod emulated;
mod install;
mod links;
mod members;
mod membership;
mod migration;
mod nodes_file;
mod publications;
mod report;
mod saving;
mod settings;
mod start;
mod ticker;

pub use commands::FAMILIES;
pub use links::{BusTls, Network, accept};
use members::{claim_slots, connect, member, my_id, secret, shards};
pub use settings::bus_port;
pub use start::{adapt, check, emulate, finish_start, join};

/// The effect log's sink, which hands each entry on to `next`.
pub fn sink(next: slotwise_dispatch::Sink) -> slotwise_dispatch::Sink {
    publications::sink(migration::sink(next))
}
