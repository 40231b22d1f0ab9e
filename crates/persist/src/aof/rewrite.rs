//! Starting a rewrite. The rewrite's snapshot begins in a job of its own, so it falls between
//! transactions. The marker that the job leaves in the effect log is where the appender moves on to
//! a new incremental file.

use std::time::Instant;

use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Marker, Server};

use super::Aof;
use super::appender::Event;
use super::base::Plan;
use super::status::Status;
use crate::background::{BackgroundSnapshot, Purpose, RunningSnapshot};
use crate::position;

/// Starts a rewrite if one was asked for, or if the AOF has grown enough or lacks writes.
pub(crate) fn start_if_due(shards: &Shards) {
    if is_due(shards.server()) {
        shards.run_global(start);
    }
}

/// As [`start_if_due`], for threads that must not wait.
pub(super) fn start_soon(shards: &Shards) {
    shards.post_global(start);
}

fn is_due(server: &Server) -> bool {
    let (shared, is_free) = (server.shared(), RunningSnapshot::can_start(server));
    is_free && Status::of(server).is_rewrite_due(&shared)
}

fn start(ctx: &mut GlobalContext) {
    let server = ctx.server();
    if !is_due(server) {
        return;
    }
    let mut status = Status::of(server);
    (status.is_rewrite_requested, status.rewriting_since) = (false, Some(Instant::now()));
    status.rewrites += 1;
    drop(status);
    tracing::info!("Background append only file rewriting started");
    let (plan, position) = (Plan::new(ctx), position::promise(ctx));
    let started = BackgroundSnapshot::start(
        ctx,
        Purpose::Rewrite,
        plan.encoding(),
        |background| plan.write(&position(), |sink| background.copy_to(sink)),
        |ctx, base| Aof::of(ctx.server()).send(Event::Base(base)),
    );
    ctx.add_marker(Marker::Rewrite);
    if let Err(error) = started {
        Aof::of(server).send(Event::Base(Err(error)));
    }
}
