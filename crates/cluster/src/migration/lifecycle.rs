//! How attempts begin and end, and the changes to a node that end them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Outcome, Server, SlotMap, SlotSet};
use slotwise_replication::{Handover, end_handover};

use super::task::{Attempt, Cancellation, Operation, Stage, Task};
use super::trim::{self, Trim};
use super::{Migrations, State, doubt};

const RETRY_DELAY: Duration = Duration::from_secs(1);

impl State {
    /// Begins an attempt at the current task.
    pub(super) fn begin_attempt(&mut self, stage: Stage, now: u64) -> Arc<Attempt> {
        self.attempts += 1;
        let task = self.task.as_mut().expect("an attempt has a task");
        let (plan, has_ended) = (Arc::clone(&task.plan), AtomicBool::new(false));
        let attempt = Arc::new(Attempt { number: self.attempts, plan, has_ended });
        task.retries += u64::from(task.started_at.is_some());
        (task.stage, task.snapshot_stage, task.started_at) = (stage, Stage::None, Some(now));
        (task.attempt, task.acknowledgement) = (Some(Arc::clone(&attempt)), None);
        attempt
    }
}

/// The one node that owns all of `slots`, which is `None` for this node.
pub(super) fn owner_of<'a>(map: &'a SlotMap, slots: &SlotSet) -> Result<Option<&'a str>, String> {
    let mut found = None;
    for slot in slots.iter() {
        let owner = match map.served.contains(slot) {
            true => None,
            false => {
                Some(&*map.owner(slot).ok_or_else(|| format!("slot has no owner: {slot}"))?.id)
            }
        };
        if *found.get_or_insert(owner) != owner {
            return Err("slots belong to different source nodes".into());
        }
    }
    Ok(found.flatten())
}

/// Lets writes go on, if the task has paused them.
pub(super) fn resume_writes(ctx: &mut GlobalContext) {
    if let Some(task) = &mut State::of(ctx.server()).task
        && let Some(since) = task.paused_since.take()
    {
        task.pause_millis = since.elapsed().as_millis() as u64;
    }
    end_handover(ctx, Handover::Slots);
}

pub(super) fn complete(ctx: &mut GlobalContext) {
    end(ctx, Stage::Completed, "");
}

pub(super) fn fail(ctx: &mut GlobalContext, reason: &str) {
    end(ctx, Stage::Failed, reason);
}

pub(super) fn cancel(ctx: &mut GlobalContext, reason: &'static str) {
    end(ctx, Stage::Canceled, &Cancellation(reason).to_string());
}

/// Ends an attempt with an error, unless something else has ended it.
pub(super) fn give_up(shards: &Shards, attempt: &Arc<Attempt>, error: anyhow::Error) {
    let attempt = Arc::clone(attempt);
    if !attempt.is_over() {
        shards.run_global(move |ctx| match error.downcast_ref() {
            _ if attempt.is_over() => {}
            Some(Cancellation(reason)) => cancel(ctx, reason),
            None => fail(ctx, &format!("{error:#}")),
        });
    }
}

/// Ends the current attempt, and its task unless that is an import which has only failed.
fn end(ctx: &mut GlobalContext, outcome: Stage, reason: &str) {
    let server = ctx.server();
    resume_writes(ctx);
    let mut state = State::of(server);
    let Some(mut task) = state.task.take() else { return };
    let (plan, clients) = (Arc::clone(&task.plan), std::mem::take(&mut task.clients));
    let (is_import, is_completed) = (task.is(Operation::Import), outcome == Stage::Completed);
    // Replicas hear of an import once it has a client, and of an export with its snapshot.
    let was_announced = match plan.operation {
        Operation::Import => !clients.is_empty(),
        Operation::Export => ctx.status().export.is_some() || ctx.status().slots_in_doubt.is_some(),
    };
    task.attempt.take().inspect(|attempt| attempt.has_ended.store(true, Release));
    note_outcome(ctx, &mut task, outcome, reason);
    state.counts.note(plan.operation, outcome);
    if is_import && outcome == Stage::Failed {
        task.retry_at = Some(Instant::now() + RETRY_DELAY);
        state.task = Some(task);
    } else {
        task.ended_at = (outcome != Stage::Failed).then(|| ctx.now());
        state.archive.push_front(task);
        state.archive.truncate(ctx.settings().cluster_slot_migration_max_archived_tasks);
    }
    let has_taken_over = is_import && is_completed;
    if was_announced && !has_taken_over {
        state.trims.push_back(Trim::after(Arc::clone(&plan), outcome));
    }
    drop(state);
    doubt::note(server, None);
    ctx.disconnect(&clients);
    ctx.change_status(|status| (status.export, status.slots_in_doubt) = (None, None));
    if has_taken_over {
        trim::announce(ctx, &plan.notice(outcome));
    }
    trim::hide_strangers(ctx);
    Migrations::wake(server);
}

fn note_outcome(ctx: &GlobalContext, task: &mut Task, outcome: Stage, reason: &str) {
    let (id, operation, slots) = (&task.plan.id, task.plan.operation.name(), task.plan.ranges());
    if outcome == Stage::Completed {
        task.last_error.clear();
        tracing::info!(id, operation, slots, "A slot migration is complete");
    } else {
        let (stage, snapshot) = (task.stage.name(), task.snapshot_stage.name());
        task.last_error = format!("{reason} (state: {stage}, rdb_channel_state: {snapshot})");
        let error = ctx.settings().loggable(&task.last_error);
        tracing::warn!(id, operation, slots, error, "A slot migration has stopped");
    }
    task.stage = outcome;
}

/// Follows each change of the slot map or of the node's role.
pub(crate) fn reconcile(ctx: &mut GlobalContext) {
    let task = State::of(ctx.server()).task.as_ref().map(|it| (Arc::clone(&it.plan), it.stage));
    if let (Some((plan, stage)), Some(map)) = (task, ctx.shared().slots.clone()) {
        let owner = owner_of(&map, &plan.slots);
        match plan.operation {
            // This comes first, since a source that gives up its last slot becomes a replica.
            Operation::Export
                if stage == Stage::StreamEnded && owner == Ok(Some(&plan.destination)) =>
            {
                complete(ctx)
            }
            _ if ctx.settings().replicaof.is_some() => cancel(ctx, "switching to replica"),
            Operation::Export if owner == Ok(None) => {}
            Operation::Import if stage == Stage::TakingOver || owner == Ok(Some(&plan.source)) => {}
            // The source has failed over, and the next attempt asks its successor.
            Operation::Import if matches!(owner, Ok(Some(_))) => {
                if !matches!(stage, Stage::None | Stage::Failed) {
                    fail(ctx, "The slots have a new owner");
                }
            }
            _ => cancel(ctx, "slots configuration updated"),
        }
    }
    trim::empty_adopted_slots(ctx);
    trim::hide_strangers(ctx);
    Migrations::wake(ctx.server());
}

/// Refuses CLUSTER SETSLOT for a slot that a task is working on.
pub(crate) fn check_setslot(server: &Server, slot: usize) -> Outcome {
    let state = State::of(server);
    if state.task.as_ref().is_some_and(|task| task.plan.slots.contains(slot)) {
        Err(format!(
            "ERR Slot {slot} is currently in an active atomic slot migration. CLUSTER SETSLOT cannot be used at \
             this time. To perform a legacy slot migration instead, first cancel the ongoing task with CLUSTER \
             MIGRATION CANCEL"
        )
        .into())
    } else if state.trims.iter().any(|trim| trim.slots.contains(slot)) {
        Err(format!(
            "ERR There is a pending trim job for slot {slot}. Most probably, this is due to a failed atomic slot \
             migration. CLUSTER SETSLOT cannot be used at this time. Please retry later once the trim job is completed."
        )
        .into())
    } else {
        Ok(())
    }
}

pub(super) fn after_flush(ctx: &mut GlobalContext, _: u16) {
    if !ctx.settings().is_cluster_member() {
        return;
    }
    let mut state = State::of(ctx.server());
    let had_inherited = state.inherited.take().is_some();
    // Once the stream has ended, the destination has the keys, and only it decides.
    let can_cancel = state.task.as_ref().is_some_and(|task| task.stage != Stage::StreamEnded);
    drop(state);
    if can_cancel {
        cancel(ctx, "flush");
    } else if had_inherited && ctx.settings().replicaof.is_some() {
        doubt::note(ctx.server(), None);
    }
    trim::hide_strangers(ctx);
}
