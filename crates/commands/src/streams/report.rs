//! What INFO and the metrics show of entries on disk and of dead letters.

use std::sync::atomic::Ordering::Relaxed;

use slotwise_config::Settings;
use slotwise_engine::metrics::{Metric, Metrics};
use slotwise_engine::{Context, Info, Server};

use super::dead_letters::Counts;

const SECTION: &str = "Streams";

pub(super) fn info(ctx: &Context, info: &mut Info) {
    let (server, settings) = (ctx.server(), ctx.settings());
    let (spill, dead_letters) = (server.spill().stats(), server.state::<Counts>());
    info.bytes(SECTION, "stream_memory", spill.memory);
    info.bytes(SECTION, "stream_max_memory", settings.stream_max_memory);
    info.bytes(SECTION, "stream_spilled", spill.cold);
    info.bytes(SECTION, "stream_disk", spill.disk as usize);
    info.bytes(SECTION, "stream_max_disk", settings.stream_max_disk);
    info.field(SECTION, "stream_disk_full", u8::from(spill.is_stuck));
    info.field(SECTION, "stream_disk_reads", spill.reads);
    info.field(SECTION, "stream_disk_reads_in_place", spill.reads_in_place);
    info.field(SECTION, "stream_disk_read_errors", spill.read_errors);
    info.field(SECTION, "stream_disk_write_errors", spill.write_errors);
    info.field(SECTION, "stream_dead_letters", dead_letters.moved.load(Relaxed));
    info.field(SECTION, "stream_dead_letter_errors", dead_letters.refused.load(Relaxed));
}

pub(super) fn metrics(server: &Server, settings: &Settings, metrics: &mut Metrics) {
    let (spill, dead_letters) = (server.spill().stats(), server.state::<Counts>());
    metrics.set(Metric::StreamMemory, spill.memory);
    metrics.set(Metric::StreamMemoryLimit, settings.stream_max_memory);
    metrics.set(Metric::StreamSpilled, spill.cold);
    metrics.set(Metric::StreamDisk, spill.disk);
    metrics.set(Metric::StreamDiskLimit, settings.stream_max_disk);
    metrics.set(Metric::StreamDiskFull, spill.is_stuck);
    metrics.set(Metric::StreamDiskReads, spill.reads);
    metrics.set(Metric::StreamDiskReadsInPlace, spill.reads_in_place);
    metrics.set_for(Metric::StreamDiskErrors, &["read"], spill.read_errors);
    metrics.set_for(Metric::StreamDiskErrors, &["write"], spill.write_errors);
    metrics.set(Metric::DeadLetters, dead_letters.moved.load(Relaxed));
    metrics.set(Metric::DeadLetterErrors, dead_letters.refused.load(Relaxed));
}

pub(super) fn reset(ctx: &Context) {
    let Counts { moved, refused } = ctx.server().state();
    [moved, refused].iter().for_each(|count| count.store(0, Relaxed));
    ctx.server().spill().reset_stats();
}
