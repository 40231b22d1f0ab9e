//! Runs C modules: shared objects that are built against the Redis Modules C API.
//!
//! Such code assumes one thread and the whole keyspace. Its commands, timers and locked threads get
//! both from a loan of all shards. Its types' callbacks run wherever a shard needs them, so every
//! entry into a module also takes one lock, the [module lock](ffi::module_lock).
//!
//! - `ffi`: all the unsafe code, behind types that only a module's call can bring into being.
//! - `api`: the functions that modules call, a file for each topic.
//! - `background`: when timers and threads must wait.
//! - `module`, `context`, `value`: a module, one call into it, and what it keeps under a key.
//!
//! The API has no argument for "which server", so this crate's state belongs to the process.

mod api;
mod background;
mod context;
mod ffi;
mod module;
mod value;

use std::sync::{Arc, OnceLock};

pub use module::{load, unload};
use slotwise_dispatch::Shards;
use slotwise_engine::{Context, Server};

static SHARDS: OnceLock<Arc<Shards>> = OnceLock::new();

/// Names the server that modules will be [loaded](load) into.
pub fn serve(shards: &Arc<Shards>) {
    SHARDS.get_or_init(|| Arc::clone(shards));
}

fn shards() -> &'static Shards {
    SHARDS.get().expect("a server is named before any module is loaded")
}

fn server() -> &'static Server {
    shards().server()
}

/// Has `job` run with all shards held.
fn post(job: impl FnOnce(&mut Context) + Send + 'static) {
    shards().post(server().all_shards(), |engine| {
        judge_memory(engine);
        job(engine);
    });
}

/// Decides whether the server is over `maxmemory`. Planning does this for commands, but not for
/// jobs.
fn judge_memory(engine: &mut Context) {
    engine.set_out_of_memory(server().excess_memory(engine.shared()) > 0);
}
