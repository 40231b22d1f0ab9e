//! Intersection, union and difference.

use slotwise_collections::{Member, Set, SetLimits};
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::{Reply, parse_integer};

use super::limits;
use super::members::reply_with_members;

/// The sets at some keys, `None` for each that is missing.
type Sources<'a> = Vec<Option<&'a Set>>;

fn sources<'c>(ctx: &'c Context, keys: Args) -> Outcome<Sources<'c>> {
    keys.iter().map(|key| ctx.get(key)).collect()
}

/// A key that is named many times is still looked at only once.
fn distinct<'a>(sets: impl Iterator<Item = &'a Set>) -> Vec<&'a Set> {
    let mut seen = ahash::AHashSet::new();
    sets.filter(|&set| seen.insert(std::ptr::from_ref(set))).collect()
}

/// Walks the smallest set, and asks the next smallest first, as it is the likeliest to say no.
fn intersection(sources: Sources<'_>) -> impl Iterator<Item = Member<'_>> {
    let mut sets = if sources.iter().all(Option::is_some) {
        distinct(sources.into_iter().flatten())
    } else {
        vec![]
    };
    sets.sort_by_key(|set| set.len());
    let candidates = sets.first().copied().into_iter().flat_map(Set::iter);
    candidates.filter(move |member| sets[1..].iter().all(|set| set.contains(member)))
}

fn union(sources: Sources, limits: SetLimits) -> Set {
    collect(distinct(sources.into_iter().flatten()).into_iter().flat_map(Set::iter), limits)
}

fn difference(sources: Sources<'_>, limits: SetLimits) -> Vec<Member<'_>> {
    let Some(first) = sources[0] else {
        return Vec::new();
    };
    let mut others = distinct(sources[1..].iter().flatten().copied());
    // Each set costs a lookup per member of the first. Sets smaller than the first are cheaper to
    // merge into one, which keeps the work linear however many there are.
    let small: Sources =
        others.extract_if(.., |set| set.len() < first.len() / 2).map(Some).collect();
    let merged;
    others.push(match small[..] {
        [Some(only)] => only,
        _ => {
            merged = union(small, limits);
            &merged
        }
    });
    first.iter().filter(|member| !others.iter().any(|set| set.contains(member))).collect()
}

fn collect<'a>(members: impl IntoIterator<Item = Member<'a>>, limits: SetLimits) -> Set {
    let mut set = Set::default();
    members.into_iter().for_each(|member| _ = set.insert(&member, limits));
    set
}

fn reply_with<'a>(members: impl IntoIterator<Item = Member<'a>>, reply: &mut Reply) {
    let mark = reply.mark();
    let count = members.into_iter().map(|member| reply.bulk(&*member)).count();
    reply.insert(mark, |reply| reply.set(count));
}

fn store(ctx: &mut Context, key: &[u8], set: Set, event: &str, reply: &mut Reply) -> Outcome {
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
    reply_with(intersection(sources(ctx, &args[1..])?), reply);
    Ok(())
}

pub(super) fn sunion(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply_with_members(&union(sources(ctx, &args[1..])?, limits(ctx)), reply);
    Ok(())
}

pub(super) fn sdiff(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply_with(difference(sources(ctx, &args[1..])?, limits(ctx)), reply);
    Ok(())
}

pub(super) fn sinterstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = collect(intersection(sources(ctx, &args[2..])?), limits(ctx));
    store(ctx, args[1], set, "sinterstore", reply)
}

pub(super) fn sunionstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = union(sources(ctx, &args[2..])?, limits(ctx));
    store(ctx, args[1], set, "sunionstore", reply)
}

pub(super) fn sdiffstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = collect(difference(sources(ctx, &args[2..])?, limits(ctx)), limits(ctx));
    store(ctx, args[1], set, "sdiffstore", reply)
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
    reply.count(intersection(sources(ctx, keys)?).take(limit).count());
    Ok(())
}
