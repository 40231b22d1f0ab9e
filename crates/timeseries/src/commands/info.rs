use slotwise_engine::module::Value;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::words::is;
use super::{begin_entry, begin_table, compaction, read_series, write_labels};
use crate::samples::{Order, Sample, Samples, Span};
use crate::series::Series;

pub(super) fn info(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::wrong_arity("ts.info"));
    }
    let (key, debug) = (args[1], args.get(2).is_some_and(|option| is(option, "DEBUG")));
    let series = read_series(ctx, key)?;
    let (history, samples) = (&series.history, &series.history.samples);
    let time = |sample: Option<Sample>| sample.map_or(0, |sample| sample.time);
    let first = history.range(Span::ALL, Order::Forward).next();
    let source = compaction::feeding_rule(ctx, key, series).and(series.source());
    let rules: Vec<_> = compaction::live_rules(ctx, key, series).collect();

    reply.map(if debug { 16 } else { 14 });
    field(reply, "totalSamples").count(history.len());
    field(reply, "memoryUsage").count(size_of::<Series>() + series.memory_usage());
    field(reply, "firstTimestamp").integer(time(first));
    field(reply, "lastTimestamp").integer(time(history.last()));
    field(reply, "retentionTime").integer(history.retention);
    field(reply, "chunkCount").count(samples.chunks().len());
    field(reply, "chunkSize").count(samples.chunk_size);
    field(reply, "chunkType").status(samples.encoding().name());
    match series.duplicates {
        Some(policy) => field(reply, "duplicatePolicy").status(policy.name()),
        None => field(reply, "duplicatePolicy").null(),
    }
    write_labels(field(reply, "labels"), series.labels.iter());
    field(reply, "sourceKey").bulk_or_null(source);
    begin_table(field(reply, "rules"), rules.len());
    for rule in rules {
        begin_entry(reply, &rule.destination, 3);
        reply.integer(rule.buckets.duration);
        reply.status(rule.aggregator().name().to_ascii_uppercase());
        reply.integer(rule.buckets.alignment);
    }
    field(reply, "ignoreMaxTimeDiff").integer(series.tolerance.time);
    field(reply, "ignoreMaxValDiff").double(series.tolerance.value);
    if debug {
        field(reply, "keySelfName").bulk(key);
        write_chunks(field(reply, "Chunks"), samples);
    }
    Ok(())
}

fn write_chunks(reply: &mut Reply, samples: &Samples) {
    reply.array(samples.chunks().len());
    for chunk in samples.chunks() {
        let (first, density) = match chunk.len() {
            0 => (-1, 0.0),
            len => (chunk.first_time(), chunk.size as f32 / len as f32),
        };
        reply.map(5);
        field(reply, "startTimestamp").integer(first);
        field(reply, "endTimestamp").integer(chunk.last_time());
        field(reply, "samples").count(chunk.len());
        field(reply, "size").count(chunk.size);
        field(reply, "bytesPerSample").double(density.into());
    }
}

fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.status(name);
    reply
}
