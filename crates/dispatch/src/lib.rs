//! Order and atomicity across shards, with no I/O and no clock.
//!
//! Each thread has a [`Worker`]: bytes go in, and bytes come out. On a tick it *plans* a run of
//! commands for each ready connection, puts all those runs into one *dispatch*, and appends the
//! dispatch's *parts* to the shards' *inboxes* while holding all their locks. Inboxes are first in,
//! first out, so any two dispatches meet in the same order on every shard that they share. That
//! one rule makes the shards look like a single thread.
//!
//! A run is either a *batch*, whose commands each shard executes by itself, or joins the dispatch's
//! *loan*, for which the shards themselves travel to the worker.

mod connection;
mod dispatch;
mod effect_log;
mod guard;
mod inbox;
mod mailbox;
mod part;
mod plan;
mod replayed;
mod requests;
mod runner;
mod shards;
mod transaction;
mod worker;
mod writes;

pub use effect_log::{Delivery, Entry, Sink, StreamPosition};
pub use replayed::Replayed;
pub use shards::Shards;
pub use worker::{ConnectionKey, NextTick, Worker};
pub use writes::Writes;
