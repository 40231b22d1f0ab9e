//! Intersection, union and difference.

use slotwise_collections::{Members, Set, SetLimits};
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::{Reply, parse_integer};

use super::limits;

/// The sets at some keys, `None` for each that is missing.
type Sources<'a> = Vec<Option<&'a Set>>;

fn sources<'c>(ctx: &'c Context, keys: Args) -> Outcome<Sources<'c>> {
    keys.iter().map(|key| ctx.get(key)).collect()
}

/// The sets, or none at all if a key is missing, which leaves nothing in common.
fn all_present(sources: Sources<'_>) -> Vec<&Set> {
    sources.into_iter().collect::<Option<_>>().unwrap_or_default()
}

fn intersection(sources: Sources<'_>, _: SetLimits) -> Members<'_> {
    Members::intersection(all_present(sources))
}

fn union(sources: Sources<'_>, limits: SetLimits) -> Members<'_> {
    Members::union(sources.into_iter().flatten().collect(), limits)
}

fn difference(sources: Sources<'_>, limits: SetLimits) -> Members<'_> {
    let others = sources[1..].iter().flatten().copied().collect();
    sources[0].map_or_else(Members::default, |first| Members::difference(first, others, limits))
}

type Operation = fn(Sources<'_>, SetLimits) -> Members<'_>;

fn read(ctx: &Context, args: Args, operation: Operation, reply: &mut Reply) -> Outcome {
    let members = operation(sources(ctx, &args[1..])?, limits(ctx));
    reply.set(members.len());
    members.for_each(reply, Reply::bulk_integer, Reply::inlined_bulk);
    Ok(())
}

fn store(
    ctx: &mut Context,
    args: Args,
    operation: Operation,
    event: &str,
    reply: &mut Reply,
) -> Outcome {
    let (key, limits) = (args[1], limits(ctx));
    let set = operation(sources(ctx, &args[2..])?, limits).into_set(limits);
    reply.count(set.len());
    if set.is_empty() {
        ctx.delete(key);
    } else {
        ctx.entry(key).set(Item::object(key, set, None));
        ctx.changed(key, Events::SET, event);
    }
    Ok(())
}

pub(super) fn sinter(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    read(ctx, args, intersection, reply)
}

pub(super) fn sunion(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    read(ctx, args, union, reply)
}

pub(super) fn sdiff(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    read(ctx, args, difference, reply)
}

pub(super) fn sinterstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    store(ctx, args, intersection, "sinterstore", reply)
}

pub(super) fn sunionstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    store(ctx, args, union, "sunionstore", reply)
}

pub(super) fn sdiffstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    store(ctx, args, difference, "sdiffstore", reply)
}

pub(super) fn sintercard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let natural = |arg| usize::try_from(parse_integer(arg)?).ok();
    let count = natural(args[1])
        .filter(|&count| count > 0)
        .ok_or(Error::new("ERR numkeys should be greater than 0"))?;
    let (keys, options) = args[2..]
        .split_at_checked(count)
        .ok_or(Error::new("ERR Number of keys can't be greater than number of args"))?;
    let mut limit = 0;
    for option in options.chunks(2) {
        limit = match option {
            [name, value] if name.eq_ignore_ascii_case(b"LIMIT") => {
                natural(value).ok_or(Error::new("ERR LIMIT can't be negative"))?
            }
            _ => return Err(Error::SYNTAX),
        };
    }
    let limit = if limit == 0 { usize::MAX } else { limit };
    reply.count(Members::count_common(all_present(sources(ctx, keys)?), limit));
    Ok(())
}
