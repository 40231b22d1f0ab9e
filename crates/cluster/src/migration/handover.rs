//! The source's side of the handover: pausing writes, ending the stream, and waiting for the claim.
//!
//! Once the stream has ended, the destination may claim the slots at any time. So when the pause times
//! out, writes resume only in the other slots, and these are [in doubt](super::doubt).

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slotwise_engine::GlobalContext;
use slotwise_replication::{Handover, begin_handover};

use super::audit::Audit;
use super::channel::syncslots;
use super::export::{Export, POLL_INTERVAL};
use super::task::{Attempt, Stage};
use super::{doubt, lifecycle};

/// How long the claim is waited for before the destination is asked.
const FIRST_INQUIRY: Duration = Duration::from_millis(250);

pub(super) fn run(export: &mut Export, audit: Audit) -> Result<()> {
    doubt::save(export)?;
    let (shards, attempt, since) = (export.shards, export.attempt, Instant::now());
    let timeout = shards.server().settings().cluster_slot_migration_write_pause_timeout;
    let time_left = || Duration::from_millis(timeout).checked_sub(since.elapsed());
    end_stream(export, audit, since, || {
        time_left().with_context(|| {
            format!("Write pause timeout during slot handoff: destination did not take ownership within {timeout} ms.")
        })
    })?;

    // From here on, only the destination's word or its failure may end the attempt.
    let main = Arc::clone(&export.main.client);
    let (its_shards, its_attempt) = (Arc::clone(shards), Arc::clone(attempt));
    let inquire = move || {
        thread::sleep(FIRST_INQUIRY);
        doubt::inquire(&its_shards, &its_attempt, Some(&main));
    };
    if let Err(error) = thread::Builder::new().name("handover".into()).spawn(inquire) {
        tracing::warn!(%error, "Cannot ask the destination of a slot migration how it has fared");
    }
    while !attempt.is_over() && time_left().is_some() {
        thread::park_timeout(POLL_INTERVAL);
    }
    if !attempt.is_over() {
        let attempt = Arc::clone(attempt);
        shards.run_global(move |ctx| put_in_doubt(ctx, &attempt));
    }
    while !attempt.is_over() {
        thread::park();
    }
    Ok(())
}

/// Pauses writes, and sends all of them and then STREAM-EOF. After an error, that has not been sent.
fn end_stream(
    export: &mut Export,
    mut audit: Audit,
    since: Instant,
    time_left: impl Fn() -> Result<Duration>,
) -> Result<()> {
    let (shards, attempt) = (export.shards, Arc::clone(export.attempt));
    let mut still = shards.run_global(move |ctx| {
        attempt.check(ctx.server())?;
        attempt.with_task(ctx.server(), |task| {
            (task.stage, task.paused_since) = (Stage::Pausing, Some(since))
        })?;
        begin_handover(ctx, Handover::Slots);
        anyhow::Ok(Still::mark(ctx))
    })?;
    loop {
        while export.pump()? < still.epoch || audit.awaits(export)? {
            time_left()?;
            thread::park_timeout(POLL_INTERVAL / 8);
        }
        if audit.is_behind(export) {
            audit.check(export, time_left()?)?;
        }
        time_left()?;
        let (attempt, main) = (Arc::clone(export.attempt), Arc::clone(&export.main));
        let moved = shards.run_global(move |ctx| {
            // A client that was blocked already can still be served during a pause.
            if ctx.change_count() != still.changes {
                return Ok(Some(Still::mark(ctx)));
            }
            attempt.reach(ctx.server(), Stage::StreamEnded, Stage::Completed)?;
            main.send(&crate::shards(ctx.server()), syncslots(&["STREAM-EOF"]).into());
            anyhow::Ok(None)
        })?;
        match moved {
            Some(later) => still = later,
            None => return Ok(()),
        }
    }
}

/// A point in the effect log, and how many writes came before it.
#[derive(Clone, Copy)]
struct Still {
    epoch: u64,
    changes: u64,
}

impl Still {
    fn mark(ctx: &mut GlobalContext) -> Self {
        ctx.advance_epoch();
        Self { epoch: ctx.shared().epoch(), changes: ctx.change_count() }
    }
}

fn put_in_doubt(ctx: &mut GlobalContext, attempt: &Attempt) {
    if !attempt.is_over() {
        doubt::refuse_writes(ctx, &attempt.plan);
        lifecycle::resume_writes(ctx);
    }
}
