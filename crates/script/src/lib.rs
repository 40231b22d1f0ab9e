//! Lua scripts and functions.
//!
//! A script runs from start to end on one thread. It holds the shards of its keys if [`proof`] shows
//! that it touches no others. Otherwise it roams, and takes each shard when it comes to need it.
//!
//! - `commands`: the command table, its handlers, and what they tell the planner.
//! - `scripts`, `functions`: what has been loaded. All threads share it, and each keeps a cache
//!   with Lua states of its own (`per_thread`), so a call takes no lock.
//! - `execution`: one call, and the checks on its commands. `running`: long calls, and killing them.
//! - `scope`, `proof`, `recent_proofs`: which shards a script needs.
//! - `statistics`, `usage`: counts of all runs, and the calls and time of each script.
//! - `vm`, `builtins`: the sandbox.

mod builtins;
mod commands;
mod digest;
mod execution;
mod functions;
mod header;
mod per_thread;
mod proof;
mod recent_proofs;
mod running;
mod scope;
mod scripts;
mod statistics;
mod usage;
mod vm;

pub use commands::FAMILY;
pub use digest::sha1;

/// What one server knows of scripts.
#[derive(Default)]
struct Scripting {
    scripts: scripts::Scripts,
    functions: functions::Functions,
    running: running::Running,
    statistics: statistics::Statistics,
}
