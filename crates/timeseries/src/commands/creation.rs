//! Creating a series, and the compactions that `ts-compaction-policy` gives it.
//!
//! A new series depends on the `ts-*` settings, which a replica or a restarted server may not share.
//! So its creation is propagated as commands that leave nothing to the settings.

use slotwise_config::Settings;
use slotwise_config::time_series::DefaultCompaction;
use slotwise_engine::module::Value;
use slotwise_engine::{Args, Context, Outcome, slot_of};
use slotwise_resp::Reply;

use super::options::{Options, is_option, spelled_out};
use super::words::{WriteWords, refusal};
use super::{NO_SUCH_KEY, WRONG_TYPE, compaction, legacy};
use crate::aggregate::Buckets;
use crate::labels::{Labels, up_to_nul};
use crate::rule::Rule;
use crate::samples::Samples;
use crate::series::{History, Role, Series, Tolerance};
use crate::stored::TYPE;

pub(super) fn create(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, options) = (args[1], Options::parse(&WriteWords::new(ctx, "ts.create", args, 2))?);
    if ctx.peek(key).is_some() {
        return Err(refusal("key already exists"));
    }
    insert(ctx, key, options)?;
    ctx.value_changed(key, "ts.create");
    reply.ok();
    Ok(())
}

pub(super) fn alter(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, options) = (args[1], Options::parse(&WriteWords::new(ctx, "ts.alter", args, 2))?);
    let is_legacy = legacy::is_loading(ctx);
    let altered = ctx.refile_value(key, |series: &mut Series| {
        if is_legacy {
            series.history.purge();
        }
        options.alter(series);
    });
    altered.map_err(|_| WRONG_TYPE)?.ok_or(NO_SUCH_KEY)?;
    ctx.value_changed(key, "ts.alter");
    reply.ok();
    Ok(())
}

/// Creates the series for a write to a key that does not exist.
#[cold]
pub(super) fn create_for_write(ctx: &mut Context, key: &[u8], words: &WriteWords) -> Outcome {
    let labels = insert(ctx, key, Options::parse(words)?)?;
    if legacy::is_loading(ctx) {
        return Ok(());
    }
    for compaction in ctx.settings().ts_compaction_policy.clone() {
        add_compaction(ctx, key, &labels, compaction)?;
    }
    Ok(())
}

/// Whether the creation of a series is propagated in full. If its key would be taken for an option,
/// only the command as it was called gives the same series.
pub(super) fn is_spelled_out(key: &[u8]) -> bool {
    !is_option(key)
}

/// Gives the new series' labels.
fn insert(ctx: &mut Context, key: &[u8], options: Options) -> Outcome<Labels> {
    let series = match legacy::is_loading(ctx) {
        true => options.create(&Settings::default()),
        false => options.create(ctx.settings()),
    };
    if is_spelled_out(key) {
        ctx.log_as(|log| {
            let options = spelled_out(&series);
            log.joined(&[b"TS.CREATE", key], &Vec::from_iter(options.iter().map(Vec::as_slice)));
        });
    }
    let labels = series.labels.clone();
    ctx.value_or_insert_with(key, || series)?;
    Ok(labels)
}

/// Does nothing if the destination's name is taken, or is in another slot of a cluster.
fn add_compaction(
    ctx: &mut Context,
    source: &[u8],
    labels: &Labels,
    DefaultCompaction { aggregator, duration, retention, alignment }: DefaultCompaction,
) -> Outcome {
    let name = aggregator.name().to_ascii_uppercase();
    let [name, length, offset] = [name, duration.to_string(), alignment.to_string()].map(Vec::from);
    let parts = [up_to_nul(source), &name, &length, &offset];
    let key = &parts[..if alignment == 0 { 3 } else { 4 }].join(&b'_');
    let settings = ctx.settings();
    if (settings.in_cluster_mode() && slot_of(key) != slot_of(source)) || ctx.peek(key).is_some() {
        return Ok(());
    }
    let own_labels: [[&[u8]; 2]; 2] = [[b"aggregation", &name], [b"time_bucket", &length]];
    let samples = Samples::new(settings.ts_encoding, settings.ts_chunk_size_bytes);
    let series = Series {
        history: History { samples, retention },
        duplicates: None,
        tolerance: Tolerance::default(),
        labels: labels.iter().map(Into::into).chain(own_labels).collect(),
        role: Role::Alone,
    };
    if is_spelled_out(source) {
        // TS.CREATE cannot make a series that has no duplicate policy of its own.
        ctx.log_as(|log| {
            log.command(&[b"RESTORE", key, b"0", &TYPE.dump(|out| series.save(out)), b"REPLACE"]);
            log.command(&[b"TS.CREATERULE", source, key, b"AGGREGATION", &name, &length, &offset]);
        });
    }
    ctx.value_or_insert_with(key, || series)?;
    ctx.break_watches(key);
    compaction::link(ctx, source, Rule::new(key, aggregator, Buckets { duration, alignment }))
}
