//! The append-only file (AOF), in Redis's multi-part format: a base file with the data at some
//! moment, incremental files with the writes since, and a manifest that names them.
//!
//! The effect log hands its entries to the appender, which writes all that have arrived
//! as one group and only then lets their replies go. Changes of settings and the starts of rewrites
//! reach the appender as markers in the same order, so the appender never has to agree on a moment
//! with the shards.
//!
//! - `appender`, `increment`: the appender, and the file that it writes.
//! - `queue`: the way to the appender, and the threads that run it.
//! - `annotation`: the replication position in those files.
//! - `folder`, `manifest`: the set of files, which is loadable after every step.
//! - `rewrite`, `base`: replacing the AOF with a copy of the data.
//! - `loading`, `reader`, `replay`: starting from an AOF.
//! - `commands`, `status`: what clients can ask and see.

mod annotation;
mod appender;
mod base;
pub(crate) mod commands;
mod folder;
mod increment;
mod legacy;
pub(crate) mod loading;
mod manifest;
mod queue;
mod reader;
mod replay;
pub(crate) mod rewrite;
pub(crate) mod status;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use appender::Event;
use crossbeam_channel::bounded;
pub use manifest::Manifest;
use parking_lot::Mutex;
use queue::Queue;
pub use queue::{Unwritten, hold_back};
pub use reader::{Batch, Damage, Reader, Tail};
pub use replay::{admit, is_propagated};
use slotwise_dispatch::{Entry, Shards, Sink};
use slotwise_engine::{GlobalContext, Server};
use status::Status;

use crate::{Persistence, StoredPosition};

#[derive(Default)]
pub(crate) struct Aof {
    queue: OnceLock<Queue>,
    /// The entries that the appender has been sent and has not dealt with.
    backlog: AtomicUsize,
    status: Mutex<Status>,
}

impl Aof {
    fn of(server: &Server) -> &Self {
        &Persistence::of(server).aof
    }

    fn queue(&self) -> &Queue {
        self.queue.get().expect("persistence has been started")
    }

    fn send(&self, event: Event) {
        self.queue().send(event);
    }
}

/// The effect log's sink, which the [`Shards`] of a server with persistence must be given.
pub fn sink() -> Sink {
    Box::new(|shards: &Shards, entry: Entry| {
        let aof = Aof::of(shards.server());
        let has_news = entry.has_writes() || !entry.markers.is_empty();
        if has_news || aof.backlog.load(Ordering::Acquire) > 0 {
            let position = has_news.then(|| StoredPosition::latest(shards.server()));
            aof.backlog.fetch_add(1, Ordering::Relaxed);
            aof.send(Event::Entry(entry, position));
        } else {
            shards.deliver(entry.mail);
        }
    })
}

pub(crate) fn start(shards: &Arc<Shards>) -> io::Result<()> {
    let queue = Queue::start(shards)?;
    Aof::of(shards.server()).queue.get_or_init(|| queue);
    Ok(())
}

/// Has the AOF record how far pings and messages have moved the offset. A primary that crashed
/// would otherwise come back behind replicas that have the same data.
pub(crate) fn record_position(shards: &Shards) {
    let server = shards.server();
    if Status::of(server).is_whole {
        shards.between_entries(|| {
            let position = StoredPosition::latest(server);
            if position != StoredPosition::None {
                Aof::of(server).send(Event::Position(position));
            }
        });
    }
}

/// Whether the AOF is on, but a start from its files would lack acknowledged writes.
pub(crate) fn is_incomplete(server: &Server) -> bool {
    server.shared().appends_writes() && !Status::of(server).is_whole
}

/// Whether the AOF is on or is being rewritten, and so needs its folder to stay where it is.
pub fn is_in_use(server: &Server) -> bool {
    server.settings().appendonly || Status::of(server).rewriting_since.is_some()
}

/// On a replica that has applied its primary's stream up to `applied`, how much of that is synced.
pub fn synced_offset(server: &Server, applied: u64) -> Option<u64> {
    let status = Status::of(server);
    status.is_whole.then_some(if status.is_synced { applied } else { status.synced_offset })
}

/// Has the writes so far synced, whatever `appendfsync` says. Returns a ticket for [`has_synced`].
pub fn request_sync(ctx: &mut GlobalContext) -> u64 {
    let mut status = Status::of(ctx.server());
    status.last_ticket += 1;
    ctx.request_sync(status.last_ticket);
    status.last_ticket
}

pub fn has_synced(server: &Server, ticket: u64) -> bool {
    Status::of(server).synced_ticket >= ticket
}

/// Writes and syncs what the AOF has been given. No write is acknowledged afterwards.
pub(crate) fn stop(server: &Server, position: StoredPosition) -> io::Result<()> {
    if Status::of(server).rewriting_since.is_some() {
        // The rewrite's base file may not have been created yet, or be gone already.
        _ = Persistence::of(server).disk().remove(&base::temporary_path(&server.settings()));
    }
    let (answer, outcome) = bounded(1);
    Aof::of(server).send(Event::Stop(position, answer));
    // Without an answer another thread is stopping the server, and has closed the AOF.
    outcome.recv().unwrap_or(Ok(()))
}
