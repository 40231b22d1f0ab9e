//! The replies of HOTKEYS GET and HOTKEYS SHARD, and INFO's section.

use slotwise_engine::{Args, Context, Error, Info, Outcome, SLOTS};
use slotwise_resp::Reply;

use super::options::{Options, parse_index};
use super::ranking::HotKey;
use super::tally::Totals;
use super::tracker::Tracker;

/// A field's name, whether the session's options call for the field, and its value.
type Field<'a> = (&'static str, bool, Value<'a>);

enum Value<'a> {
    Count(u64),
    Nanos(u64),
    Slots(Option<&'a [usize]>),
    KeysByNanos(Vec<HotKey>),
    KeysByBytes(Vec<HotKey>),
}
use Value::{Count, KeysByBytes, KeysByNanos, Nanos, Slots};

pub(super) fn get(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let tracker = Tracker::of(ctx.server());
    let Some(session) = &*tracker.session() else {
        reply.null();
        return Ok(());
    };
    let (options, elapsed) = (&*session.options, session.elapsed());
    let summary = tracker.summary(0..ctx.server().shard_count());
    let Totals { all, selected, sampled } = summary.totals;
    let (cpu, net, selects) = (options.tracks_cpu, options.tracks_net, options.slots.is_some());
    let samples = selects && options.sample_ratio > 1;
    let fields = [
        ("tracking-active", true, Count(session.is_active().into())),
        ("sample-ratio", true, Count(options.sample_ratio as u64)),
        ("selected-slots", true, Slots(options.slots.as_deref())),
        ("sampled-commands-selected-slots-us", samples, Nanos(sampled.nanos)),
        ("all-commands-selected-slots-us", selects, Nanos(selected.nanos)),
        ("all-commands-all-slots-us", true, Nanos(all.nanos)),
        ("net-bytes-sampled-commands-selected-slots", samples, Count(sampled.bytes)),
        ("net-bytes-all-commands-selected-slots", selects, Count(selected.bytes)),
        ("net-bytes-all-commands-all-slots", true, Count(all.bytes)),
        ("collection-start-time-unix-ms", true, Count(session.start_time.as_millis() as u64)),
        ("collection-duration-ms", true, Count(elapsed.wall)),
        ("total-cpu-time-user-ms", cpu, Count(elapsed.user)),
        ("total-cpu-time-sys-ms", cpu, Count(elapsed.system)),
        ("total-net-bytes", net, Count(sampled.bytes)),
        ("by-cpu-time-us", cpu, KeysByNanos(summary.by_time)),
        ("by-net-bytes", net, KeysByBytes(summary.by_bytes)),
    ];
    // One element for each node.
    reply.array(1);
    write_fields(fields.into(), options, reply);
    Ok(())
}

pub(super) fn shard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let shard = parse_index(args[2]).filter(|&shard| shard < ctx.server().shard_count());
    let shard = shard.ok_or(Error::new("ERR Invalid or out of range shard"))?;
    let tracker = Tracker::of(ctx.server());
    let Some(session) = &*tracker.session() else {
        reply.null();
        return Ok(());
    };
    let (options, summary) = (&*session.options, tracker.summary(shard..shard + 1));
    let fields = [
        ("tracking-active", true, Count(session.is_active().into())),
        ("sample-ratio", true, Count(options.sample_ratio as u64)),
        ("collection-duration-ms", true, Count(session.elapsed().wall)),
        ("all-commands-us", true, Nanos(summary.totals.all.nanos)),
        ("net-bytes-all-commands", true, Count(summary.totals.all.bytes)),
        ("by-cpu-time-us", options.tracks_cpu, KeysByNanos(summary.by_time)),
        ("by-cpu-time-in-scripts-us", options.tracks_cpu, KeysByNanos(summary.by_time_in_scripts)),
        ("by-net-bytes", options.tracks_net, KeysByBytes(summary.by_bytes)),
    ];
    write_fields(fields.into(), options, reply);
    Ok(())
}

pub(super) fn info(ctx: &Context, info: &mut Info) {
    let tracker = Tracker::of(ctx.server());
    if let Some(session) = &*tracker.session() {
        info.field("Hotkeys", "hotkeys-tracking-active", u8::from(session.is_active()));
        info.field("Hotkeys", "hotkeys-cmd-cpu-time", tracker.overhead().as_millis());
    }
}

fn write_fields(mut fields: Vec<Field>, options: &Options, reply: &mut Reply) {
    fields.retain(|&(_, is_wanted, _)| is_wanted);
    reply.map(fields.len());
    for (name, _, value) in fields {
        reply.bulk(name);
        match value {
            Count(count) => reply.count(count as usize),
            Nanos(nanos) => reply.count(micros(nanos) as usize),
            Slots(slots) => write_slots(slots, reply),
            KeysByNanos(keys) => write_keys(keys, options.count, micros, reply),
            KeysByBytes(keys) => write_keys(keys, options.count, |bytes| bytes, reply),
        }
    }
}

/// Rounds up, since most calls take less than a microsecond, and a key that was used is not idle.
fn micros(nanos: u64) -> u64 {
    nanos.div_ceil(1000)
}

/// Each run of slots as its first and its last, and a lone slot by itself.
fn write_slots(slots: Option<&[usize]>, reply: &mut Reply) {
    let runs: Vec<_> = match slots {
        Some(slots) => {
            slots.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1]]).collect()
        }
        None => vec![[0, SLOTS - 1]],
    };
    reply.array(runs.len());
    for ends in runs {
        let ends = if ends[0] == ends[1] { &ends[..1] } else { &ends };
        reply.array(ends.len());
        ends.iter().for_each(|&slot| reply.count(slot));
    }
}

/// Names and figures in one flat array, in RESP3 too.
fn write_keys(mut keys: Vec<HotKey>, count: usize, figure: fn(u64) -> u64, reply: &mut Reply) {
    keys.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
    keys.truncate(count);
    reply.array(2 * keys.len());
    for key in keys {
        reply.bulk(key.name);
        reply.count(figure(key.weight) as usize);
    }
}
