//! The parts of INFO that say how much work the server has done, and CONFIG RESETSTAT.

use std::sync::atomic::Ordering::Relaxed;

use slotwise_resp::Reply;

use crate::statistics::{CommandStats, Figures, ShardReport, Slow};
use crate::{Args, Context, Counter, Info, Outcome};

pub(super) fn reset(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ctx.global().reset_statistics();
    let families = ctx.server().commands().families.iter();
    families.filter_map(|family| family.after_resetstat).for_each(|act| act(ctx));
    reply.ok();
    Ok(())
}

pub(super) fn report_totals(ctx: &Context, errors: &CommandStats, slow: Slow, info: &mut Info) {
    let server = ctx.server();
    let commands =
        server.since_reset(Counter::Commands) + server.since_reset(Counter::ShardCommands);
    info.field("Stats", "total_commands_processed", commands);
    let [commands, read, written, received, sent, ticks, cpu_micros] =
        server.statistics.rates.lock().per_second();
    info.field("Stats", "instantaneous_ops_per_sec", commands as u64);
    for (name, bytes) in [
        ("instantaneous_input_kbps", read),
        ("instantaneous_output_kbps", written),
        ("instantaneous_input_repl_kbps", received),
        ("instantaneous_output_repl_kbps", sent),
    ] {
        info.field("Stats", name, format_args!("{:.2}", bytes / 1024.0));
    }
    info.field("Stats", "instantaneous_eventloop_cycles_per_sec", ticks as u64);
    info.field(
        "Stats",
        "instantaneous_eventloop_duration_usec",
        (cpu_micros / ticks.max(1.0)) as u64,
    );

    info.field("Stats", "total_error_replies", errors.error_count);
    info.field("Stats", "unexpected_error_replies", server.statistics.replay_errors.load(Relaxed));
    info.field("Stats", "slowlog_commands_count", slow.count);
    info.field("Stats", "slowlog_commands_time_ms_max", ms(slow.longest));
    info.field("Stats", "slowlog_commands_time_ms_sum", ms(slow.nanos));
    for (code, count) in &errors.errors {
        let code = code.iter().map(|&byte| if b"#:\r\n".contains(&byte) { b'_' } else { byte });
        let code = Vec::from_iter(code);
        info.raw_field("Errorstats", &[b"errorstat_", &code], &format_args!("count={count}"));
    }
}

/// Each shard's thread does the I/O of its own connections.
pub(super) fn report_threads(ctx: &Context, info: &mut Info) {
    let server = ctx.server();
    let clients = server.clients.by_worker(server.shard_count());
    for (worker, clients) in clients.into_iter().enumerate() {
        let [reads, writes] =
            [Counter::Reads, Counter::Writes].map(|it| server.since_reset_on(worker, it));
        let figures = format_args!("clients={clients},reads={reads},writes={writes}");
        info.field("Threads", &format!("io_thread_{worker}"), figures);
    }
}

/// The sums over the event loops of all shards' threads.
pub(super) fn report_event_loops(ctx: &Context, shards: &[ShardReport], info: &mut Info) {
    let total = |counter| ctx.server().since_reset(counter);
    let call_nanos: u64 = shards.iter().map(|shard| shard.call_nanos).sum();
    let (commands, pipelines) = (total(Counter::PipelinedCommands), total(Counter::Pipelines));
    for (name, value) in [
        ("eventloop_cycles", total(Counter::Ticks)),
        ("eventloop_duration_sum", total(Counter::CpuMicros)),
        ("eventloop_duration_cmd_sum", call_nanos / 1000),
        ("eventloop_cycles_with_clients_processing", total(Counter::TicksWithClients)),
        ("total_client_processing_events", total(Counter::Plans)),
        ("avg_pipeline_length_sum", commands),
        ("avg_pipeline_length_cnt", pipelines),
    ] {
        info.field("Stats", name, value);
    }
    let mean = commands as f64 / pipelines.max(1) as f64;
    info.field("Stats", "avg_pipeline_length", format_args!("{mean:.2}"));
}

/// The keys and fields that no client has asked to remove.
pub(super) fn report_removals(ctx: &Context, shards: &[ShardReport], info: &mut Info) {
    let total = |count: fn(&ShardReport) -> u64| shards.iter().map(count).sum::<u64>();
    let excess_time = *ctx.server().statistics.excess_time.lock();
    for (name, value) in [
        ("expired_subkeys", total(|shard| shard.expiry.subkeys)),
        ("expired_subkeys_active", total(|shard| shard.expiry.active_subkeys)),
        ("expired_keys", total(|shard| shard.expired_keys)),
        ("expired_keys_active", total(|shard| shard.expiry.active_keys)),
        ("expired_time_cap_reached_count", total(|shard| shard.expiry.capped_rounds)),
        ("expire_cycle_cpu_milliseconds", total(|shard| shard.expiry.cycle_nanos) / 1_000_000),
        ("slave_expires_tracked_keys", total(|shard| shard.local_deadlines as u64)),
        ("evicted_keys", total(|shard| shard.evicted_keys)),
        ("total_eviction_exceeded_time", excess_time.total / 1_000_000),
        ("current_eviction_exceeded_time", excess_time.current / 1_000_000),
    ] {
        info.field("Stats", name, value);
    }
}

pub(super) fn report_commands(ctx: &Context, command_stats: &CommandStats, info: &mut Info) {
    let percentiles = &ctx.settings().latency_percentiles;
    for figures in command_stats.by_name() {
        let name = figures.name;
        info.field("Commandstats", &format!("cmdstat_{name}"), calls(figures));
        if let Some(histogram) = &figures.histogram
            && ctx.settings().latency_tracking
        {
            let show = |percentile: &f64| {
                let micros = histogram.value_at_percentile(*percentile) as f64 / 1e3;
                format!("p{percentile}={micros:.3}")
            };
            let values: Vec<_> = percentiles.iter().map(show).collect();
            let name = format!("latency_percentiles_usec_{name}");
            info.field("Latencystats", &name, values.join(","));
        }
    }
}

fn calls(figures: &Figures) -> String {
    let Figures { calls, nanos, rejected, failed, slow, .. } = *figures;
    let (micros, mean) = (nanos / 1000, nanos as f64 / 1e3 / calls.max(1) as f64);
    let mut line = format!(
        "calls={calls},usec={micros},usec_per_call={mean:.2},rejected_calls={rejected},failed_calls={failed}"
    );
    if slow.count > 0 {
        let (count, sum, max) = (slow.count, ms(slow.nanos), ms(slow.longest));
        line +=
            &format!(",slowlog_count={count},slowlog_time_ms_sum={sum},slowlog_time_ms_max={max}");
    }
    line
}

fn ms(nanos: u64) -> String {
    format!("{:.2}", nanos as f64 / 1e6)
}

pub(super) fn report_shards(reports: &[ShardReport], info: &mut Info) {
    for (index, report) in reports.iter().enumerate() {
        let keys: usize = report.databases.iter().map(|database| database.keys).sum();
        let (commands, depth) = (report.calls, report.queue_depth);
        let (count, micros) = (report.loans.count, report.loans.nanos / 1000);
        info.field(
            "Shards",
            &format!("shard_{index}"),
            format_args!(
                "keys={keys},commands={commands},queue_depth={depth},loans={count},loan_usec={micros}"
            ),
        );
    }
}
