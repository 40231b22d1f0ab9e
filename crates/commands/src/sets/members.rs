//! Adding, removing and reading members.

use slotwise_collections::{Member, Probe, Set};
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome, args};
use slotwise_resp::Reply;

use super::limits;
use crate::picks::Picks;
use crate::scan::{ScanOptions, Scanned, parse_cursor};

/// The most members in one SREM that SPOP propagates.
const PROPAGATED_BATCH: usize = 1024;

pub(super) fn prefetch(item: &Item, args: Args, probe: &mut Probe) -> bool {
    item.get::<Set>().is_ok_and(|set| set.prefetch_members(&args[2..], probe))
}

pub(super) fn prefetch_moved(item: &Item, args: Args, probe: &mut Probe) -> bool {
    prefetch(item, &args[1..], probe)
}

pub(super) fn sadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(add(ctx, args[1], &args[2..])?);
    Ok(())
}

pub(super) fn srem(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(remove(ctx, args[1], &args[2..])?);
    Ok(())
}

#[inline]
fn add(ctx: &mut Context, key: &[u8], members: Args) -> Outcome<usize> {
    let limits = limits(ctx);
    let added = ctx.get_or_insert_with(key, Set::default)?.insert_all(members, limits);
    if added > 0 {
        ctx.changed_elements(key, Events::SET, "sadd", added);
    }
    Ok(added)
}

#[inline]
fn remove(ctx: &mut Context, key: &[u8], members: Args) -> Outcome<usize> {
    let Some(set) = ctx.get_mut::<Set>(key)? else {
        return Ok(0);
    };
    let removed = members.iter().filter(|member| set.remove(member)).count();
    if removed > 0 {
        let empty = set.is_empty();
        ctx.shrank(key, Events::SET, "srem", removed, empty);
    }
    Ok(removed)
}

pub(super) fn smove(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (from, to, member) = (args[1], args[2], args[3]);
    let (source, destination) = (ctx.peek(from), ctx.peek(to));
    let present = match source {
        None => false,
        Some(source) => {
            destination.map(Item::get::<Set>).transpose()?;
            let source = source.get::<Set>()?;
            if from == to { source.contains(member) } else { remove(ctx, from, &[member])? > 0 }
        }
    };
    if present && from != to {
        add(ctx, to, &[member])?;
    }
    reply.flag(present);
    Ok(())
}

pub(super) fn spop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match *args {
        [_, key] => pop_one(ctx, key, reply),
        [_, key, count] => pop_many(ctx, key, args::count(count)?, reply),
        _ => Err(Error::SYNTAX),
    }
}

fn pop_one(ctx: &mut Context, key: &[u8], reply: &mut Reply) -> Outcome {
    let rng = &mut ctx.rng();
    let Some(set) = ctx.get_mut::<Set>(key)? else {
        reply.null();
        return Ok(());
    };
    let member = set.random(rng).expect("a set in the keyspace has members").to_vec();
    reply.bulk(&member);
    set.remove(&member);
    let empty = set.is_empty();
    report_popped(ctx, key, &[&member], empty);
    Ok(())
}

fn pop_many(ctx: &mut Context, key: &[u8], count: usize, reply: &mut Reply) -> Outcome {
    let rng = &mut ctx.rng();
    match ctx.get_mut::<Set>(key)? {
        Some(set) if count >= set.len() => {
            reply_with_members(set, reply);
            let removed = set.len();
            ctx.shrank(key, Events::SET, "spop", removed, true);
            ctx.log_as(|log| log.command(&[b"DEL", key]));
        }
        Some(set) if count > 0 => {
            let (mut bytes, mut lens) = (Vec::new(), Vec::with_capacity(count));
            reply.set(count);
            for member in set.sample(count, rng) {
                reply.bulk(&*member);
                bytes.extend_from_slice(&member);
                lens.push(member.len());
            }
            let mut rest = &bytes[..];
            let members: Vec<_> = lens.iter().filter_map(|&len| rest.split_off(..len)).collect();
            members.iter().for_each(|member| _ = set.remove(member));
            report_popped(ctx, key, &members, false);
        }
        _ => reply.set(0),
    }
    Ok(())
}

fn report_popped(ctx: &mut Context, key: &[u8], members: Args, empty: bool) {
    ctx.shrank(key, Events::SET, "spop", members.len(), empty);
    ctx.log_as(|log| {
        members.chunks(PROPAGATED_BATCH).for_each(|batch| log.joined(&[b"SREM", key], batch))
    });
}

pub(super) fn scard(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.get::<Set>(args[1])?.map_or(0, Set::len));
    Ok(())
}

pub(super) fn sismember(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let set = ctx.get::<Set>(args[1])?;
    reply.flag(set.is_some_and(|set| set.contains(args[2])));
    Ok(())
}

pub(super) fn smismember(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (set, members) = (ctx.get::<Set>(args[1])?, &args[2..]);
    reply.array(members.len());
    match set {
        Some(set) if members.len() > Probe::MAX_MEMBERS => {
            set.contains_each(members).into_iter().for_each(|is_there| reply.flag(is_there));
        }
        _ => members.iter().for_each(|it| reply.flag(set.is_some_and(|set| set.contains(it)))),
    }
    Ok(())
}

pub(super) fn smembers(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply_with_members(ctx.get(args[1])?.unwrap_or(&Set::default()), reply);
    Ok(())
}

fn reply_with_members(set: &Set, reply: &mut Reply) {
    reply.set(set.len());
    match set.integers() {
        Some(values) => values.for_each(|value| reply.bulk_integer(value)),
        None => set.iter().filter_map(Member::stored).for_each(|it| reply.inlined_bulk(it)),
    }
}

pub(super) fn srandmember(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let picks = match args[2..] {
        [] => None,
        [count] => Some(Picks::parse(count)?),
        _ => return Err(Error::SYNTAX),
    };
    let rng = &mut ctx.rng();
    match (ctx.get::<Set>(args[1])?, picks) {
        (set, None) => reply.bulk_or_null(set.and_then(|set| set.random(rng)).as_deref()),
        (None, Some(_)) => reply.array(0),
        (Some(set), Some(picks)) if picks.repeats => {
            picks.reply_with_repeats(reply, 1, set.draws(rng), |reply, member| {
                reply.bulk(&*member)
            })?;
        }
        (Some(set), Some(picks)) => {
            reply.bulks(set.sample(picks.count, rng).iter().map(|member| &**member))
        }
    }
    Ok(())
}

pub(super) fn sscan(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args[2])?;
    let set = ctx.get::<Set>(args[1])?;
    // A missing key's options go unread.
    let options = ScanOptions::parse(set.map_or(&[], |_| &args[3..]), Scanned::Members)?;
    options.reply(cursor, reply, |cursor, page| {
        set.map_or(0, |set| {
            set.scan(cursor, options.left_after(page.visited), |member| {
                page.visit(options.matches(&member), &[&member])
            })
        })
    });
    Ok(())
}
