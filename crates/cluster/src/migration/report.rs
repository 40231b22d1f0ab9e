//! Migrations in CLUSTER MIGRATION STATUS, CLUSTER INFO, INFO and the metrics.

use std::sync::atomic::Ordering::Relaxed;

use slotwise_config::Settings;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{Context, Info, Server};
use slotwise_resp::Reply;

use super::task::{Operation, Stage, Task};
use super::{Migrations, State};

const OPERATIONS: [Operation; 2] = [Operation::Import, Operation::Export];
const OUTCOMES: [Stage; 3] = [Stage::Completed, Stage::Failed, Stage::Canceled];

#[derive(Default)]
pub(super) struct Counts {
    /// By operation and outcome.
    ends: [[u64; OUTCOMES.len()]; OPERATIONS.len()],
    pub(super) trims_started: u64,
    pub(super) trims_completed: u64,
    pub(super) trims_cancelled: u64,
}

impl Counts {
    pub(super) fn note(&mut self, operation: Operation, outcome: Stage) {
        let outcome = OUTCOMES.iter().position(|&known| known == outcome);
        self.ends[operation as usize][outcome.expect("an attempt ends with an outcome")] += 1;
    }
}

/// Lists the latest task with this ID, or all tasks, latest first.
pub(super) fn status(server: &Server, id: Option<&[u8]>, reply: &mut Reply) {
    let state = State::of(server);
    let mut all = state.task.iter().chain(&state.archive);
    let chosen = match id {
        Some(id) => Vec::from_iter(all.find(|task| task.plan.id.as_bytes() == id)),
        None => all.collect(),
    };
    reply.array(chosen.len());
    chosen.into_iter().for_each(|task| describe(task, reply));
}

fn describe(task: &Task, reply: &mut Reply) {
    let (plan, time) = (&task.plan, |at: Option<u64>| at.map_or(-1, |at| at as i64));
    let texts = [
        ("id", &*plan.id),
        ("slots", &plan.ranges()),
        ("source", &plan.source),
        ("dest", &plan.destination),
        ("operation", plan.operation.name()),
        ("state", task.stage.name()),
        ("last_error", &task.last_error),
    ];
    let numbers = [
        ("retries", task.retries as i64),
        ("create_time", task.created_at as i64),
        ("start_time", time(task.started_at)),
        ("end_time", time(task.ended_at)),
        ("write_pause_ms", task.pause_millis as i64),
    ];
    reply.map(texts.len() + numbers.len());
    for (name, text) in texts {
        reply.bulk(name);
        reply.bulk(text);
    }
    for (name, number) in numbers {
        reply.bulk(name);
        reply.integer(number);
    }
}

/// The fields that CLUSTER INFO ends with.
pub(crate) fn info_fields(server: &Server) -> Vec<(&'static str, u64)> {
    let state = State::of(server);
    let progress = state.trims.front().and_then(|trim| trim.progress);
    let (keys, left) = progress.unwrap_or_default();
    vec![
        ("cluster_slot_migration_active_tasks", state.task.is_some().into()),
        ("cluster_slot_migration_active_trim_running", progress.is_some().into()),
        ("cluster_slot_migration_active_trim_current_job_keys", keys as u64),
        (
            "cluster_slot_migration_active_trim_current_job_trimmed",
            keys.saturating_sub(left) as u64,
        ),
        ("cluster_slot_migration_stats_active_trim_started", state.counts.trims_started),
        ("cluster_slot_migration_stats_active_trim_completed", state.counts.trims_completed),
        ("cluster_slot_migration_stats_active_trim_cancelled", state.counts.trims_cancelled),
    ]
}

pub(super) fn info(ctx: &Context, info: &mut Info) {
    let Migrations { output, input, input_peak, .. } = Migrations::of(ctx.server());
    info.field("Memory", "mem_cluster_slot_migration_output_buffer", output.load(Relaxed));
    info.field("Memory", "mem_cluster_slot_migration_input_buffer", input.load(Relaxed));
    info.field("Memory", "mem_cluster_slot_migration_input_buffer_peak", input_peak.load(Relaxed));
}

pub(super) fn metrics(server: &Server, settings: &Settings, metrics: &mut Metrics) {
    if !settings.is_cluster_member() {
        return;
    }
    let in_doubt = server.status().slots_in_doubt.as_ref().map_or(0, |slots| slots.len());
    metrics.set(Metric::SlotsInDoubt, in_doubt);
    let state = State::of(server);
    metrics.set(Metric::SlotMigrationRetries, state.task.as_ref().map_or(0, |task| task.retries));
    for operation in OPERATIONS {
        let task = state.task.as_ref().filter(|task| task.is(operation));
        let slots = task.map_or(0, |task| task.plan.slots.len());
        metrics.set_for(Metric::SlotMigrationSlots, &[operation.name()], slots);
        for (outcome, count) in OUTCOMES.iter().zip(state.counts.ends[operation as usize]) {
            metrics.set_for(Metric::SlotMigrations, &[operation.name(), outcome.name()], count);
        }
    }
}
