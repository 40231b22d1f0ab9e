//! The keys of slots that a task has brought in vain, or has taken away.
//!
//! Replicas hear that a task has ended only once its keys are gone. So a replica that is promoted
//! earlier still knows of the task, and removes the rest.

use std::sync::Arc;

use slotwise_engine::rdb::SnapshotField;
use slotwise_engine::{Context, GlobalContext, Server, SlotSet};

use super::lifecycle::owner_of;
use super::task::{Operation, Plan, Stage, Task};
use super::{Migrations, State, doubt};

pub(super) static TASK_FIELD: SnapshotField =
    SnapshotField { name: "cluster-asm-task", save: save_task, load: load_task };

pub(super) struct Trim {
    plan: Arc<Plan>,
    outcome: Stage,
    /// The slots that are to be emptied.
    pub(super) slots: SlotSet,
    /// Once the removal has begun, the keys that there were and the keys that are left.
    pub(super) progress: Option<(usize, usize)>,
}

impl Trim {
    pub(super) fn after(plan: Arc<Plan>, outcome: Stage) -> Self {
        let have_stayed = match plan.operation {
            Operation::Import => outcome == Stage::Completed,
            Operation::Export => outcome != Stage::Completed,
        };
        let slots = if have_stayed { SlotSet::EMPTY } else { plan.slots.clone() };
        Self { plan, outcome, slots, progress: None }
    }
}

/// Those of `slots` whose keys this node has no reason to keep.
fn foreign(ctx: &Context, slots: &SlotSet) -> SlotSet {
    let map = ctx.shared().slots.as_deref();
    map.map_or(SlotSet::EMPTY, |map| slots - &(&map.held() | &map.importing))
}

pub(super) fn count_keys(ctx: &Context, slots: &SlotSet) -> usize {
    slots.iter().map(|slot| ctx.count_keys_in_slot(slot)).sum()
}

/// Tells the replicas of a task. The AOF is not told, so that a Redis outside a cluster can load it.
pub(super) fn announce(ctx: &mut Context, notice: &str) {
    ctx.propagate_to_replicas(&[b"CLUSTER", b"SYNCSLOTS", b"CONF", b"ASM-TASK", notice.as_bytes()]);
}

/// Hides exactly the slots whose keys are here only because of a task.
pub(super) fn hide_strangers(ctx: &mut GlobalContext) {
    let state = State::of(ctx.server());
    let importing =
        state.task.iter().filter(|it| it.is(Operation::Import) && !it.clients.is_empty());
    // The engine itself hides the keys that it is removing.
    let waiting = state.trims.iter().filter(|trim| trim.progress.is_none());
    let failed = waiting.map(|trim| &trim.plan).filter(|plan| plan.operation == Operation::Import);
    let mut wanted = SlotSet::EMPTY;
    for plan in importing.map(|task| &task.plan).chain(failed).chain(&state.inherited) {
        wanted |= &plan.slots;
    }
    drop(state);
    let (wanted, hidden) = (foreign(ctx, &wanted), Arc::clone(&ctx.shared().hidden_slots));
    let (to_hide, to_reveal) = (&wanted - &hidden, &*hidden - &wanted);
    if !to_hide.is_empty() {
        ctx.hide_slots(&to_hide);
    }
    if !to_reveal.is_empty() {
        ctx.reveal_slots(&to_reveal);
    }
}

/// A slot that an operator gives this node must not begin with a part of a failed import.
pub(super) fn empty_adopted_slots(ctx: &mut GlobalContext) {
    let mut adopted = SlotSet::EMPTY;
    if let Some(map) = &ctx.shared().slots {
        for trim in State::of(ctx.server()).trims.iter_mut().filter(|trim| trim.progress.is_none())
        {
            adopted |= &(&trim.slots & &map.served);
            trim.slots = &trim.slots - &map.served;
        }
    }
    if !adopted.is_empty() {
        ctx.remove_slots_now(&adopted);
    }
}

/// Whether [`step`] has anything to do now.
pub(super) fn is_due(server: &Server) -> bool {
    let (shared, state) = (server.shared(), State::of(server));
    !state.trims.is_empty() || (state.inherited.is_some() && shared.settings.replicaof.is_none())
}

/// Begins or finishes the first trim. A pause holds it back, since the replicas' offset must stand still.
pub(super) fn step(ctx: &mut GlobalContext) {
    let mut state = State::of(ctx.server());
    if ctx.settings().replicaof.is_some() {
        // The new primary has the same keys, and removes them.
        state.counts.trims_cancelled +=
            state.trims.iter().filter(|it| it.progress.is_some()).count() as u64;
        state.trims.clear();
        drop(state);
        return hide_strangers(ctx);
    } else if ctx.status().is_paused() || ctx.status().is_loading {
        return;
    }
    if let Some(plan) = state.inherited.take() {
        // A backup that was taken in mid-export may be restored on a node that knows no owners.
        let owner = ctx.shared().slots.as_deref().map(|map| owner_of(map, &plan.slots));
        let outcome = match (plan.operation, owner) {
            (Operation::Export, Some(Ok(Some(_)))) => Stage::Completed,
            (Operation::Import, _) if foreign(ctx, &plan.slots) != plan.slots => Stage::Completed,
            _ => Stage::Failed,
        };
        state.trims.push_back(Trim::after(plan, outcome));
    }
    let State { trims, counts, .. } = &mut *state;
    let Some(trim) = trims.front_mut() else { return };
    let slots = foreign(ctx, &trim.slots);
    let left = count_keys(ctx, &slots);
    let has_begun = trim.progress.is_some();
    trim.progress = Some((trim.progress.map_or(left, |(all, _)| all), left));
    if left == 0 {
        let notice = trim.plan.notice(trim.outcome);
        counts.trims_completed += u64::from(has_begun);
        trims.pop_front();
        drop(state);
        announce(ctx, &notice);
    } else {
        counts.trims_started += u64::from(!has_begun);
        drop(state);
        let untouched = &slots - &ctx.slots_being_removed();
        ctx.remove_slots(&untouched);
    }
    hide_strangers(ctx);
}

/// Takes a primary's notice.
pub(super) fn inherit(ctx: &mut GlobalContext, notice: &[u8]) {
    let plan = Plan::under_way(notice);
    // There is no map while the files are only being checked.
    if ctx.settings().replicaof.is_some() && ctx.shared().slots.is_some() {
        doubt::note(ctx.server(), plan.as_ref());
    }
    State::of(ctx.server()).inherited = plan.map(Arc::new);
    hide_strangers(ctx);
    Migrations::wake(ctx.server());
}

/// Follows a primary's TRIMSLOTS, which is all that a promoted Redis says of a task that it has inherited.
pub(super) fn forget_inherited(ctx: &mut GlobalContext, trimmed: &SlotSet) {
    State::of(ctx.server()).inherited.take_if(|plan| !(&plan.slots & trimmed).is_empty());
    hide_strangers(ctx);
}

fn save_task(server: &Server) -> Option<String> {
    let state = State::of(server);
    let is_announced = |task: &&Task| !task.clients.is_empty() || task.stage == Stage::StreamEnded;
    let running = state.task.iter().filter(is_announced).map(|task| &task.plan);
    let trimmed = state.trims.iter().map(|trim| &trim.plan);
    trimmed.chain(running).chain(&state.inherited).next().map(|plan| plan.opening_notice())
}

fn load_task(server: &Server, notice: &[u8]) {
    // There is no driver outside a cluster, nor while the files are only being checked.
    if Migrations::of(server).driver.get().is_some() {
        let notice = notice.to_vec();
        crate::shards(server).post_global(move |ctx| inherit(ctx, &notice));
    }
}
