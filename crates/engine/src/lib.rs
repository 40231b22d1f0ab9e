//! The keyspace, and what every command is made of.
//!
//! A [`Command`] is declared once, as data, and has one handler. The handler works on a
//! [`Context`]: the shards that its caller holds right now, at one instant. It cannot tell whether
//! it was called directly, from a transaction, from a script or for a woken client, nor how many
//! shards there are. Nothing here does I/O, and only statistics read a clock, through the [`Platform`].

mod access;
pub mod args;
mod clients;
mod command;
mod commands;
mod context;
mod effects;
mod error;
mod exchange;
mod glob;
mod heap;
mod info;
pub mod keyspace;
mod links;
pub mod metrics;
pub mod module;
pub mod rdb;
mod recreate;
mod redirection;
mod routing;
mod server;
mod session;
mod shared;
mod statistics;
mod subscriptions;
pub mod testing;
mod tracking;
pub mod types;

pub use access::{AclContext, AuthState, INTERNAL_USER, UserId, Users};
pub use args::{Args, deadline_in_millis, float, index_range, integer, keyword};
pub use clients::{Client, Clients, Closing, Endpoints, Peer, Traffic};
pub use command::{
    Acl, Command, CommandTable, Family, Flags, Gather, KeyFlags, KeySpec, Merge, Pinner,
    PreparedGather, Reach, Route, Share, TransactionRole, Unresolved, dead_letter_rule,
};
pub use command::{Coordinator, Effort, Errand, Resume, Steps};
pub use commands::{FAMILIES, check_allowed, help, place, require_cluster_mode};
pub use context::{
    Blocked, Context, ContextInit, DispatchContext, Entry, GlobalContext, Log, Lookahead,
    PortableClock, Scheduler, Unblock, Wait,
};
pub use effects::{
    Audience, Effect, EffectKind, Effects, Invalidation, Marker, Position, PropagationTargets,
    Publication,
};
pub use error::{Error, Outcome};
pub use exchange::{Answers, Exchange, Interruption, PendingAnswers};
pub use glob::glob_matches;
pub use heap::{Heap, HeapUsage};
pub use info::{Info, InfoValue};
pub use keyspace::{BigKey, Chunk, Encoding, Saved, Shard, SnapshotSink};
pub use links::Links;
pub use redirection::{Presence, Redirection, preferred_host};
pub use routing::{Location, ShardSet};
pub use server::{Busy, Counter, Platform, REDIS_VERSION, Server};
pub use session::{Address, Caller, Modes, Session, WatchChange};
pub use shared::{Pause, ServerStatus, SharedState};
pub use slotwise_slots::{self as slots, SLOTS, SlotMap, SlotSet, slot_of};
pub use statistics::{
    CallOrigin, CallProfile, CallTimer, ReplicationTraffic, ScriptTimer, Verdict,
};
