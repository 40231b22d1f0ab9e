//! The source's side of the handover: pausing writes, ending the stream, and waiting for the claim.
//!
//! Once the stream has ended, the destination may claim the slots at any time, and a write that the
//! source took meanwhile would be lost. So when the pause times out, writes resume only in the other
//! slots. These stay *in doubt* until the claim arrives, or the destination is known to have given up.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use slotwise_dispatch::Shards;
use slotwise_engine::{Client, GlobalContext, Server};
use slotwise_replication::{Handover, begin_handover};

use super::audit::Audit;
use super::channel::{Channel, INQUIRY_TIMEOUT, syncslots};
use super::export::{Export, POLL_INTERVAL};
use super::lifecycle;
use super::task::{Attempt, Stage};
use crate::membership::Membership;

const INQUIRY_INTERVAL: Duration = Duration::from_millis(250);
/// How long a destination that has restarted needs to repeat a claim that it had saved.
const RESTART_GRACE: Duration = Duration::from_secs(2);
/// The stages from which a destination can still come to claim the slots. The second is only Redis's.
const MAY_CLAIM: [&str; 5] =
    ["accumulate-buffer", "ready-to-stream", "streaming-buffer", "wait-stream-eof", "takeover"];

pub(super) fn run(export: &mut Export, audit: Audit) -> Result<()> {
    let (shards, attempt, since) = (export.shards, export.attempt, Instant::now());
    let timeout = shards.server().settings().cluster_slot_migration_write_pause_timeout;
    let time_left = || Duration::from_millis(timeout).checked_sub(since.elapsed());
    end_stream(export, audit, since, || {
        time_left().with_context(|| {
            format!("Write pause timeout during slot handoff: destination did not take ownership within {timeout} ms.")
        })
    })?;

    // From here on, only the destination's word or an operator's may end the attempt.
    let main = Arc::clone(&export.main.client);
    let (its_shards, its_attempt) = (Arc::clone(shards), Arc::clone(attempt));
    let inquire = move || inquire(&its_shards, &its_attempt, &main);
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
        let (id, slots) = (&attempt.plan.id, attempt.plan.ranges());
        tracing::warn!(
            id,
            slots,
            "The destination has not claimed its slots in time. They take no writes until it answers"
        );
        // The stream has ended, so nothing would take further writes from the tap.
        let slots = Some(attempt.plan.slots.clone().into());
        ctx.change_status(|status| (status.export, status.slots_in_doubt) = (None, slots));
        lifecycle::resume_writes(ctx);
    }
}

/// Fails the attempt once it is clear that no claim will come.
fn inquire(shards: &Shards, attempt: &Arc<Attempt>, main: &Client) {
    let (server, plan) = (shards.server(), &attempt.plan);
    // The destination's latest answer, and since when it has given that one.
    let mut latest = (None, Instant::now());
    let reason = loop {
        thread::sleep(INQUIRY_INTERVAL);
        if attempt.is_over() {
            return;
        }
        let Some(member) = crate::member(server, plan.destination.as_bytes()) else {
            break "has been forgotten";
        };
        let answer = ask_for_stage(server, attempt).ok();
        if answer != latest.0 {
            latest = (answer, Instant::now());
        }
        let has_stood = |time| latest.1.elapsed() >= time;
        let node_timeout = Duration::from_millis(server.settings().cluster_node_timeout);
        match latest.0.as_ref().map(Option::as_deref) {
            // A process that is only stalled keeps its connection, and may yet read the stream's end.
            None if member.has_failed && main.is_gone() => break "has failed",
            Some(None) if has_stood(RESTART_GRACE) => break "no longer knows the task",
            Some(Some("completed")) if has_stood(node_timeout.max(RESTART_GRACE)) => {
                break "has made a claim that the cluster did not accept";
            }
            Some(Some(stage)) if stage != "completed" && !MAY_CLAIM.contains(&stage) => {
                break "has given up";
            }
            _ => {}
        }
    };
    let attempt = Arc::clone(attempt);
    shards.run_global(move |ctx| take_back(ctx, &attempt, reason));
}

/// A destination that has failed may have saved a claim that nobody has heard. When it returns, that
/// must not win the slots, and so undo the writes that they take from now on.
fn take_back(ctx: &mut GlobalContext, attempt: &Attempt, reason: &str) {
    let destination = crate::member(ctx.server(), attempt.plan.destination.as_bytes());
    if !attempt.is_over() && destination.is_some_and(|it| it.has_failed) {
        // An epoch that cannot be saved yet stands all the same.
        _ = Membership::operate(ctx, true, |bus, now| {
            bus.outrank_unheard_claim(now, &attempt.plan.slots);
            Ok(())
        });
    }
    // That has installed the latest map, which may have had the claim.
    if !attempt.is_over() {
        lifecycle::fail(ctx, &format!("The destination {reason}"));
    }
}

/// The stage of the destination's task, if it knows the task.
fn ask_for_stage(server: &Server, attempt: &Arc<Attempt>) -> Result<Option<String>> {
    let mut channel = Channel::open(server, &attempt.plan.destination, attempt, INQUIRY_TIMEOUT)?;
    let mut line = channel.ask(&["CLUSTER", "MIGRATION", "STATUS", "ID", &attempt.plan.id])?;
    if line == "*0" {
        return Ok(None);
    }
    ensure!(line == "*1", "the destination answers {line:?}");
    while line != "state" {
        line = channel.line()?;
    }
    channel.line()?;
    channel.line().map(Some)
}
