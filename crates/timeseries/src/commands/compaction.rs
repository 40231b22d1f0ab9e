//! Making and following the links between a source and its compactions.
//!
//! Nothing tells one end when the other is deleted, so each use of a link checks that it is still
//! mutual. Only logged writes drop a dead link, which keeps replicas alike.

use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::NO_SUCH_KEY;
use super::arguments::{UNKNOWN_AGGREGATOR, duration, time};
use crate::aggregate::{Aggregator, Buckets};
use crate::query::View;
use crate::rule::{MAX_RULES, Rule};
use crate::series::{Edits, Role, Series};
use crate::summaries::Summaries;

pub(super) fn createrule(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (source_key, destination_key) = (args[1], args[2]);
    let rule = parse_rule(args)?;
    if source_key == destination_key {
        return Err(Error::new("ERR TSDB: the source key and destination key should be different"));
    }
    let (source, destination) = (existing(ctx, source_key)?, existing(ctx, destination_key)?);
    if feeding_rule(ctx, source_key, source).is_some() {
        return Err(Error::new("ERR TSDB: the source key already has a source rule"));
    } else if live_rules(ctx, destination_key, destination).next().is_some() {
        return Err(Error::new("ERR TSDB: the destination key already has a dst rule"));
    } else if feeding_rule(ctx, destination_key, destination).is_some() {
        return Err(Error::new("ERR TSDB: the destination key already has a src rule"));
    }
    let rules: Vec<_> = live_rules(ctx, source_key, source).cloned().chain([rule]).collect();
    if rules.len() > MAX_RULES {
        return Err(format!("ERR TSDB: a series has at most {MAX_RULES} rules").into());
    }
    existing_mut(ctx, source_key)?.role = Role::Source(rules);
    existing_mut(ctx, destination_key)?.role = Role::Compaction { source: source_key.into() };
    ctx.note_links(destination_key);
    ctx.value_changed(source_key, "ts.createrule:src");
    ctx.value_changed(destination_key, "ts.createrule:dest");
    reply.ok();
    Ok(())
}

fn parse_rule(args: Args) -> Outcome<Rule> {
    let alignment = match args[6..] {
        [] => 0,
        [word] => time(word).ok_or(Error::new("ERR TSDB: Couldn't parse alignTimestamp"))?,
        _ => return Err(Error::wrong_arity("ts.createrule")),
    };
    if !args[3].eq_ignore_ascii_case(b"AGGREGATION") {
        return Err(Error::SYNTAX);
    }
    Ok(Rule {
        destination: args[2].into(),
        aggregator: Aggregator::parse(args[4]).ok_or(UNKNOWN_AGGREGATOR)?,
        buckets: Buckets { duration: duration(args[5])?, alignment },
        open: None,
        summaries: Summaries::default(),
    })
}

pub(super) fn deleterule(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (source_key, destination_key) = (args[1], args[2]);
    if existing(ctx, source_key)?.rule_for(destination_key).is_none()
        || !is_fed_by(ctx, destination_key, source_key)
    {
        return Err(Error::new("ERR TSDB: compaction rule does not exist"));
    }
    existing_mut(ctx, source_key)?.retain_rules(|rule| *rule.destination != *destination_key);
    existing_mut(ctx, destination_key)?.role = Role::Alone;
    ctx.value_changed(source_key, "ts.deleterule:src");
    ctx.value_changed(destination_key, "ts.deleterule:dest");
    reply.ok();
    Ok(())
}

/// Makes the edits that a write to `source` calls for.
pub(super) fn deliver(ctx: &mut Context, source: &[u8], edits: Edits, event: &str) {
    for (key, edits) in edits {
        if let Ok(Some(destination)) = ctx.value_mut::<Series>(&key)
            && destination.source() == Some(source)
        {
            edits.into_iter().for_each(|edit| destination.history.apply(edit));
            ctx.value_changed(&key, event);
        } else if let Ok(source) = existing_mut(ctx, source) {
            source.retain_rules(|rule| rule.destination != key);
        }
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

fn existing<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<&'c Series> {
    ctx.peek_value(key)?.ok_or(NO_SUCH_KEY)
}

fn existing_mut<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<&'c mut Series> {
    ctx.value_mut(key)?.ok_or(NO_SUCH_KEY)
}
