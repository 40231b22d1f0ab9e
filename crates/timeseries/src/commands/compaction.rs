//! Making and following the links between a source and its compactions.
//!
//! Nothing tells one end when the other is deleted, so each use of a link checks that it is still
//! mutual. Only logged writes drop a dead link, which keeps replicas alike.

use slotwise_config::Events;
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

use super::arguments::aggregators;
use super::words::{Words, refusal, time, unparsable};
use super::{existing, existing_mut, legacy};
use crate::aggregate::Buckets;
use crate::query::View;
use crate::rule::{Edit, Rule};
use crate::series::{DuplicatePolicy, Edits, Role, Series};

pub(super) fn createrule(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (source_key, destination_key) = (args[1], args[2]);
    let rule = parse_rule(args)?;
    if source_key == destination_key {
        return Err(refusal("the source key and destination key should be different"));
    }
    let source = existing(ctx, source_key)?;
    if feeding_rule(ctx, source_key, source).is_some() {
        return Err(refusal("the source key already has a source rule"));
    }
    let destination = existing(ctx, destination_key)?;
    if live_rules(ctx, destination_key, destination).next().is_some() {
        return Err(refusal("the destination key already has a dst rule"));
    } else if feeding_rule(ctx, destination_key, destination).is_some() {
        return Err(refusal("the destination key already has a src rule"));
    }
    let is_live = |rule: &Rule| is_fed_by(ctx, &rule.destination, source_key);
    let mut live = Vec::from_iter(source.rules().iter().map(is_live)).into_iter();
    existing_mut(ctx, source_key)?.retain_rules(|_| live.next() == Some(true));
    link(ctx, source_key, rule)?;
    ctx.value_changed(source_key, "ts.createrule:src");
    ctx.value_changed(destination_key, "ts.createrule:dest");
    reply.ok();
    Ok(())
}

/// Has a source and the rule's destination name each other. All shards must be held.
pub(super) fn link(ctx: &mut Context, source: &[u8], rule: Rule) -> Outcome {
    existing_mut(ctx, &rule.destination)?.role = Role::Compaction { source: source.into() };
    ctx.note_links(&rule.destination);
    existing_mut(ctx, source)?.add_rule(rule);
    Ok(())
}

fn parse_rule(args: Args) -> Outcome<Rule> {
    let words = Words { command: "ts.createrule", all: &args[3..] };
    let rest = words.after("AGGREGATION").filter(|_| matches!(args.len(), 6 | 7));
    let rest = rest.ok_or_else(|| words.arity())?;
    let (aggregators, duration) = aggregators(rest)?;
    let alignment = if args.len() == 6 { Some(0) } else { rest.get(2).and_then(|it| time(it)) };
    let alignment = alignment.ok_or_else(|| unparsable("alignTimestamp"))?;
    let [aggregator] = aggregators[..] else {
        return Err(refusal("CREATERULE requires exactly one aggregation type"));
    };
    Ok(Rule::new(args[2], aggregator, Buckets { duration, alignment }))
}

pub(super) fn deleterule(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (source_key, destination_key) = (args[1], args[2]);
    if existing(ctx, source_key)?.rule_for(destination_key).is_none()
        || !is_fed_by(ctx, destination_key, source_key)
    {
        return Err(refusal("compaction rule does not exist"));
    }
    existing_mut(ctx, source_key)?.retain_rules(|rule| *rule.destination != *destination_key);
    existing_mut(ctx, destination_key)?.role = Role::Alone;
    ctx.value_changed(source_key, "ts.deleterule:src");
    ctx.value_changed(destination_key, "ts.deleterule:dest");
    reply.ok();
    Ok(())
}

/// Makes the edits that a write to `source` calls for. Only the end of a bucket is an event.
pub(super) fn deliver(ctx: &mut Context, source: &[u8], edits: Edits) {
    let is_legacy = legacy::is_loading(ctx);
    for (key, edit) in edits {
        let destination = existing_mut(ctx, &key).ok().filter(|it| it.source() == Some(source));
        let Some(destination) = destination else {
            if let Ok(source) = existing_mut(ctx, source) {
                source.retain_rules(|rule| rule.destination != key);
            }
            continue;
        };
        let class = if matches!(edit, Edit::Close(_)) { Events::MODULE } else { Events::empty() };
        match edit {
            Edit::Close(sample) if is_legacy => {
                _ = legacy::adding(destination, |it| it.add(sample, DuplicatePolicy::Last));
            }
            // The destination's retention period or IGNORE may turn the sample away.
            Edit::Close(sample) => _ = destination.add(sample, DuplicatePolicy::Last),
            Edit::Revise(sample) => _ = destination.history.put(sample, DuplicatePolicy::Last),
            Edit::Remove(span) => _ = destination.history.samples.remove(span),
            Edit::Reopen(newest) => {
                let time = destination.history.samples.pop_chunk_end_before(newest);
                if let Ok(source) = existing_mut(ctx, source) {
                    source.reopen(&key, time.unwrap_or(0));
                }
            }
        }
        ctx.changed_elements(&key, class, "ts.add:dest", 0);
    }
}

/// The rules of the series at `key` that still have their destinations.
pub(super) fn live_rules<'a>(
    ctx: &Context,
    key: &[u8],
    series: &'a Series,
) -> impl Iterator<Item = &'a Rule> {
    series.rules().iter().filter(move |rule| is_fed_by(ctx, &rule.destination, key))
}

/// The rule whose destination the series at `key` is.
pub(super) fn feeding_rule<'c>(ctx: &'c Context, key: &[u8], series: &Series) -> Option<&'c Rule> {
    existing(ctx, series.source()?).ok()?.rule_for(key)
}

/// The series at `key` as a query sees it, which under LATEST includes the unfinished bucket.
pub(super) fn view<'a>(ctx: &Context, key: &[u8], series: &'a Series, latest: bool) -> View<'a> {
    let rule = latest.then(|| feeding_rule(ctx, key, series)).flatten();
    View::new(&series.history, rule.and_then(Rule::latest))
}

fn is_fed_by(ctx: &Context, destination: &[u8], source: &[u8]) -> bool {
    existing(ctx, destination).is_ok_and(|series| series.source() == Some(source))
}
