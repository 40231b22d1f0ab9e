//! Order and atomicity across shards, with no I/O and no clock.
//!
//! Each thread has a [`Worker`]: bytes go in, and bytes come out. On a tick it *plans* a run of
//! commands for each ready connection, and puts those runs into one *dispatch*. The runs that share
//! shards form a *group*, whose *parts* are appended to the shards' *inboxes* while all their locks
//! are held. Inboxes are first in, first out, so any two groups meet in the same order on every
//! shard that they share. That one rule makes the shards look like a single thread.
//!
//! A run is either a *batch*, whose commands each shard executes by itself, or a *loan*, for which
//! the shards come together in one thread.
//!
//! The modules, from the top down:
//!
//! - `worker`, `connection`, `input`, `output`: one thread's state machine, and its clients.
//! - `plan`, `dispatch`: from input to parts, and from parts back to replies.
//! - `runner`, `scheduler`, `execute`, `room`: running a part, also one that must wait in its middle.
//! - `shards`, `inbox`, `clock`, `waited_keys`: what the workers share, and the rules of order.
//! - `effect_log`, `entry`, `writes`: the order of effects.
//! - `part`, `message`, `mailbox`: what travels between threads.

mod clock;
mod connection;
mod dispatch;
mod effect_log;
mod entry;
mod execute;
mod inbox;
mod input;
mod mailbox;
mod message;
mod output;
mod part;
mod plan;
mod replayed;
mod requests;
mod room;
mod runner;
mod scheduler;
mod shards;
mod transaction;
mod waited_keys;
mod worker;
mod writes;

pub use entry::Entry;
pub use message::{Delivery, StreamPosition};
pub use replayed::Replayed;
pub use shards::{Feed, Shards, Sink};
pub use worker::{ConnectionKey, Luggage, NextTick, Worker};
pub use writes::Writes;
