//! Reading fields and values.

use slotwise_collections::{Field, Map};
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

use super::access::{Needs, is_expired, reading};
use crate::picks::Picks;
use crate::scan::{ScanOptions, Scanned, parse_cursor};

/// Answers about each field that the command names.
#[inline]
fn each_named(ctx: &mut Context, args: Args, mut answer: impl FnMut(Option<&[u8]>)) -> Outcome {
    let names = &args[2..];
    reading(ctx, args[1], Needs::Names(names), |map| {
        names.iter().for_each(|name| answer(map.get(name).map(|field| field.value)));
    })
}

pub(super) fn hget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    each_named(ctx, args, |value| reply.bulk_or_null(value))
}

pub(super) fn hmget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.array(args.len() - 2);
    each_named(ctx, args, |value| reply.bulk_or_null(value))
}

pub(super) fn hexists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    each_named(ctx, args, |value| reply.flag(value.is_some()))
}

pub(super) fn hstrlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    each_named(ctx, args, |value| reply.count(value.map_or(0, <[u8]>::len)))
}

/// As in Redis, a large hash's count may include expired fields that are yet to be removed.
pub(super) fn hlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(reading(ctx, args[1], Needs::NOTHING, Map::len)?);
    Ok(())
}

pub(super) fn hgetall(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reading(ctx, args[1], Needs::All, |map| {
        reply.map(map.len());
        for field in map.iter() {
            reply.bulk(field.name);
            reply.bulk(field.value);
        }
    })
}

pub(super) fn hkeys(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reading(ctx, args[1], Needs::All, |map| {
        reply.array(map.len());
        map.iter().for_each(|field| reply.bulk(field.name));
    })
}

pub(super) fn hvals(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reading(ctx, args[1], Needs::All, |map| {
        reply.array(map.len());
        map.iter().for_each(|field| reply.bulk(field.value));
    })
}

pub(super) fn hrandfield(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let rng = &mut ctx.rng();
    let [count, rest @ ..] = &args[2..] else {
        return reading(ctx, args[1], Needs::Any(1), |map| {
            reply.bulk_or_null(map.random(rng).map(|field| field.name))
        });
    };
    let (picks, with_values) = Picks::parse_with(count, rest, b"WITHVALUES")?;
    let nested = with_values && reply.is_resp3();
    let width = if with_values && !nested { 2 } else { 1 };
    let write = |reply: &mut Reply, field: Field| {
        if nested {
            reply.array(2);
        }
        reply.bulk(field.name);
        if with_values {
            reply.bulk(field.value);
        }
    };
    let needs = if picks.repeats { Needs::All } else { Needs::Any(picks.count) };
    reading(ctx, args[1], needs, |map| {
        if picks.repeats && !map.is_empty() {
            return picks.reply_with_repeats(reply, width, map.draws(rng), write);
        }
        let sample = map.sample(picks.count, rng);
        reply.array(sample.len() * width);
        sample.into_iter().for_each(|field| write(reply, field));
        Ok(())
    })?
}

pub(super) fn hscan(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args[2])?;
    let expiry = ctx.inspect(args[1]).and_then(|item| item.get::<Map>().ok()?.earliest_expiry());
    let now = expiry.map_or(0, |_| ctx.now());
    reading(ctx, args[1], Needs::NOTHING, |map| {
        // A missing key's options go unread.
        let options =
            ScanOptions::parse(if map.is_empty() { &[] } else { &args[3..] }, Scanned::Hash)?;
        let width = if options.no_values { 1 } else { 2 };
        options.reply(cursor, reply, |cursor, page| {
            map.scan(cursor, options.left_after(page.visited), |field| {
                let wanted = !is_expired(field, now) && options.matches(field.name);
                page.visit(wanted, &[field.name, field.value][..width]);
            })
        });
        Ok(())
    })?
}
