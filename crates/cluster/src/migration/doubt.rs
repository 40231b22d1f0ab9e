//! Slots *in doubt*: the destination may have the end of their stream, and no claim has come.
//!
//! A write that the source's shard took now would be lost to a late claim. So it takes none until the
//! claim arrives, or the destination is known to have given up. That must outlast the source's
//! process. So the source and its replicas keep the plan in nodes.conf, and whichever of them
//! starts as the slots' primary, or is promoted to it, takes up the wait.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use slotwise_dispatch::Shards;
use slotwise_engine::{Client, GlobalContext, Server, SharedState, SlotSet};

use super::channel::ask_for_stage;
use super::export::{Export, POLL_INTERVAL};
use super::task::{Attempt, Operation, Plan, Stage, Task};
use super::{Migrations, State, lifecycle, trim};
use crate::membership::Membership;

const INQUIRY_INTERVAL: Duration = Duration::from_millis(250);
/// How long a destination that has restarted needs to repeat a claim that it had saved.
const RESTART_GRACE: Duration = Duration::from_secs(2);
/// The stages from which a destination can still come to claim the slots. The second is only Redis's.
const MAY_CLAIM: [&str; 5] =
    ["accumulate-buffer", "ready-to-stream", "streaming-buffer", "wait-stream-eof", "takeover"];

fn membership(server: &Server) -> &Arc<Membership> {
    Membership::of(server).expect("only a member migrates slots")
}

/// Has nodes.conf hold this plan if it is an export's, and otherwise none.
pub(super) fn note(server: &Server, plan: Option<&Plan>) {
    let export = plan.filter(|plan| plan.operation == Operation::Export);
    let word = export.map(|plan| plan.opening_notice().replace(' ', ","));
    membership(server).drive(|state, _| state.bus.set_handover(word.as_deref()));
}

/// Waits until the export's plan is on disk. Its stream must not end before that.
pub(super) fn save(export: &mut Export) -> Result<()> {
    let (membership, attempt) = (membership(export.shards.server()), Arc::clone(export.attempt));
    export.shards.run_global(move |ctx| {
        attempt.ensure_current().map(|()| note(ctx.server(), Some(&attempt.plan)))
    })?;
    let version = membership.request_save();
    while !membership.has_saved(version)? {
        export.forward()?;
        thread::park_timeout(POLL_INTERVAL);
    }
    Ok(())
}

/// Takes up the export that nodes.conf tells of. Call this at the start, once the map is installed.
pub(crate) fn after_start(ctx: &mut GlobalContext) {
    let word = membership(ctx.server()).state.lock().bus.handover().map(|it| it.replace(',', " "));
    let plan = word.and_then(|notice| Plan::under_way(notice.as_bytes())).map(Arc::new);
    if ctx.settings().replicaof.is_some() {
        State::of(ctx.server()).inherited = plan;
    } else if let Some(map) = ctx.shared().slots.clone() {
        take_up(ctx, plan, &map.served);
    }
}

/// Takes up the old primary's export. Call this before the slots are served.
pub(crate) fn after_promotion(ctx: &mut GlobalContext, served: &SlotSet) {
    let plan = State::of(ctx.server()).inherited.clone();
    if let Some(plan) = take_up(ctx, plan, served) {
        State::of(ctx.server()).inherited = None;
        trim::announce(ctx, &plan.opening_notice());
    }
}

/// Makes `plan` this node's task, with its stream ended, if the destination could still claim its slots.
fn take_up(
    ctx: &mut GlobalContext,
    plan: Option<Arc<Plan>>,
    served: &SlotSet,
) -> Option<Arc<Plan>> {
    let server = ctx.server();
    let plan =
        plan.filter(|it| it.operation == Operation::Export && (&it.slots - served).is_empty());
    note(server, plan.as_deref());
    let plan = plan?;
    let mut state = State::of(server);
    state.task = Some(Task::new(Plan::clone(&plan), ctx.now()));
    state.begin_attempt(Stage::StreamEnded, ctx.now());
    drop(state);
    refuse_writes(ctx, &plan);
    Migrations::wake(server);
    Some(plan)
}

pub(super) fn refuse_writes(ctx: &mut GlobalContext, plan: &Plan) {
    tracing::warn!(
        id = plan.id,
        slots = plan.ranges(),
        "A migration's destination may yet claim its slots. They take no writes until it answers"
    );
    // The stream has ended, so nothing would take further writes from the tap.
    let slots = Some(plan.slots.clone().into());
    ctx.change_status(|status| (status.export, status.slots_in_doubt) = (None, slots));
}

/// A node that is down may have been replaced, so it must not take a new epoch for its slots.
fn is_up(shared: &SharedState) -> bool {
    shared.slots.as_ref().is_some_and(|map| map.is_up)
}

/// Fails the attempt once it is clear that no claim will come. `main` is the stream's connection,
/// unless another process had that.
pub(super) fn inquire(shards: &Shards, attempt: &Arc<Attempt>, main: Option<&Client>) {
    let (server, plan) = (shards.server(), &attempt.plan);
    // The destination's latest answer, and since when it has given that one.
    let mut latest = (None, Instant::now());
    while !attempt.is_over() {
        let answer = ask_for_stage(server, &plan.destination, attempt).ok();
        if answer != latest.0 {
            latest = (answer, Instant::now());
        }
        let has_stood = |time| latest.1.elapsed() >= time;
        let node_timeout = Duration::from_millis(server.settings().cluster_node_timeout);
        let member = crate::member(server, plan.destination.as_bytes());
        let reason = match (member, latest.0.as_ref().map(Option::as_deref)) {
            (None, _) => Some("has been forgotten"),
            // A process that is only stalled keeps its connection, and may yet read the stream's end.
            (Some(member), None) => {
                (member.has_failed && main.is_none_or(Client::is_gone)).then_some("has failed")
            }
            (_, Some(None)) => has_stood(RESTART_GRACE).then_some("no longer knows the task"),
            (_, Some(Some("completed"))) => has_stood(node_timeout.max(RESTART_GRACE))
                .then_some("has made a claim that the cluster did not accept"),
            (_, Some(Some(stage))) => (!MAY_CLAIM.contains(&stage)).then_some("has given up"),
        };
        if let Some(reason) = reason.filter(|_| is_up(&server.shared())) {
            let attempt = Arc::clone(attempt);
            shards.run_global(move |ctx| {
                if take_back(ctx, &attempt) {
                    lifecycle::fail(ctx, &format!("The destination {reason}"));
                }
            });
        }
        thread::sleep(INQUIRY_INTERVAL);
    }
}

/// Whether the cluster takes the destination for dead.
pub(super) fn has_failed(server: &Server, plan: &Plan) -> bool {
    crate::member(server, plan.destination.as_bytes()).is_none_or(|it| it.has_failed)
}

/// Makes the slots ready for writes again. If this is true, the caller must end the attempt.
///
/// A destination that has failed may have saved a claim that nobody has heard. When it returns, that
/// must not win the slots, and so undo the writes that they take from now on.
pub(super) fn take_back(ctx: &mut GlobalContext, attempt: &Attempt) -> bool {
    if attempt.is_over() || !is_up(ctx.shared()) {
        return false;
    }
    if has_failed(ctx.server(), &attempt.plan) {
        // An epoch that cannot be saved yet stands all the same.
        _ = Membership::operate(ctx, true, |bus, now| {
            bus.outrank_unheard_claim(now, &attempt.plan.slots);
            bus.set_handover(None);
            Ok(())
        });
    }
    // That has installed the latest map, which may have had the claim.
    !attempt.is_over()
}
