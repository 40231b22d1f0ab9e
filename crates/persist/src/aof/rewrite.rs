//! Starting a rewrite. Its cut is a job of its own, so it falls between transactions, and the mark
//! that the job leaves in the log is where the appender moves on to a new incremental file.

use std::time::Instant;

use slotwise_dispatch::Cluster;
use slotwise_engine::{Context, Mark, Server};

use super::Aof;
use super::appender::Event;
use super::base::Plan;
use super::status::Status;
use crate::cut::{Cut, Purpose, Running};
use crate::position;

/// Starts a rewrite if one was asked for, the log has grown enough, or it lacks writes.
pub(crate) fn start_if_due(cluster: &Cluster) {
    if is_due(cluster.server()) {
        cluster.run(cluster.server().all_shards(), start);
    }
}

/// As [`start_if_due`], for threads that must not wait.
pub(super) fn start_soon(cluster: &Cluster) {
    cluster.post(cluster.server().all_shards(), start);
}

fn is_due(server: &Server) -> bool {
    let (settings, is_free) = (server.settings(), Running::can_start(server));
    is_free && Status::of(server).is_rewrite_due(&settings)
}

fn start(ctx: &mut Context) {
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
    let started = Cut::start(
        ctx,
        Purpose::Rewrite,
        plan.encoding(),
        |cut| plan.write(&position(), |sink| cut.copy_to(sink)),
        |ctx, base| Aof::of(ctx.server()).send(Event::Base(base)),
    );
    ctx.mark_log(Mark::Cut);
    if let Err(error) = started {
        Aof::of(server).send(Event::Base(Err(error)));
    }
}
