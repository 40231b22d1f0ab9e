//! Setting and reading when fields expire.

use slotwise_collections::Field;
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

use super::access::{Needs, changed, editing, needs_names, peek, reading};
use super::clauses::{Clauses, Dialect, Lifetime, condition_and_fields, only_fields, read_time};
use crate::time_unit::TimeUnit;

const NO_FIELD: i64 = -2;
const NO_EXPIRY: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// What is done to each chosen field.
#[derive(Clone, Copy)]
enum Fate {
    Expire(u64),
    Persist,
    Delete,
}

impl Fate {
    fn at(time: u64, now: u64) -> Self {
        if time > now { Self::Expire(time) } else { Self::Delete }
    }
}

/// Shows each named field to `choose`, which replies for it, and changes those that it accepts.
/// With `expiring`, the hash gets the encoding for expiry even if no field is given one.
fn apply(
    ctx: &mut Context,
    key: &[u8],
    names: Args,
    fate: Fate,
    expiring: bool,
    mut choose: impl FnMut(Option<Field>) -> bool,
) -> Outcome {
    let gathers = needs_names(ctx);
    let (mut affected, mut gathered) = (0, Vec::new());
    let emptied = editing(ctx, key, Needs::Names(names), |map| {
        if expiring {
            map.expect_expiry();
        }
        for &name in names {
            let field = map.get(name);
            let has_expiry = field.is_some_and(|field| field.expiry.is_some());
            let done = choose(field)
                && match fate {
                    Fate::Expire(at) => map.set_expiry(name, Some(at)),
                    Fate::Persist => has_expiry && map.set_expiry(name, None),
                    Fate::Delete => map.remove(name),
                };
            affected += usize::from(done);
            gathered.extend((done && gathers).then_some(name));
        }
        map.is_empty()
    })?;
    match emptied {
        None => names.iter().for_each(|_| _ = choose(None)),
        Some(empty) if affected > 0 => {
            if let Fate::Expire(_) = fate {
                ctx.note_deadline(key, affected);
            }
            // Redis counts HPERSIST as one change, but each field of HGETEX PERSIST.
            let count = if matches!(fate, Fate::Persist) && !expiring { 1 } else { affected };
            report(ctx, key, fate, &gathered, count, empty)
        }
        Some(_) => {}
    }
    Ok(())
}

fn report(ctx: &mut Context, key: &[u8], fate: Fate, names: Args, count: usize, empty: bool) {
    let event = match fate {
        Fate::Expire(_) => "hexpire",
        Fate::Persist => "hpersist",
        Fate::Delete => "hdel",
    };
    changed(ctx, key, event, names, count, empty);
    ctx.log_as(|log| {
        let mut command = |start: Args| log.joined(start, names);
        let count = names.len().to_string();
        match fate {
            Fate::Expire(at) => command(&[
                b"HPEXPIREAT",
                key,
                at.to_string().as_bytes(),
                b"FIELDS",
                count.as_bytes(),
            ]),
            Fate::Persist => command(&[b"HPERSIST", key, b"FIELDS", count.as_bytes()]),
            Fate::Delete => command(&[b"HDEL", key]),
        }
    });
}

pub(super) fn hexpire(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    expire(ctx, args, reply, TimeUnit::Seconds)
}

pub(super) fn hpexpire(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    expire(ctx, args, reply, TimeUnit::Millis)
}

pub(super) fn hexpireat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    expire(ctx, args, reply, TimeUnit::UnixSeconds)
}

pub(super) fn hpexpireat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    expire(ctx, args, reply, TimeUnit::UnixMillis)
}

fn expire(ctx: &mut Context, args: Args, reply: &mut Reply, unit: TimeUnit) -> Outcome {
    let (key, now) = (args[1], ctx.expiry_clock());
    peek(ctx, key)?;
    let at = read_time(ctx, unit, args[2], args[0])?;
    let (condition, names) = condition_and_fields(ctx, &args[3..])?;
    reply.array(names.len());
    apply(ctx, key, names, Fate::at(at, now), true, |field| {
        let code = match field {
            None => NO_FIELD,
            Some(field) if !condition.allows(field.expiry, at) => REFUSED,
            Some(_) if at > now => CHANGED,
            Some(_) => DELETED,
        };
        reply.integer(code);
        code >= CHANGED
    })
}

pub(super) fn hpersist(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    peek(ctx, args[1])?;
    let names = only_fields(args)?;
    reply.array(names.len());
    apply(ctx, args[1], names, Fate::Persist, false, |field| {
        reply.integer(field.map_or(NO_FIELD, |field| field.expiry.map_or(NO_EXPIRY, |_| CHANGED)));
        true
    })
}

pub(super) fn hgetdel(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    peek(ctx, args[1])?;
    let names = only_fields(args)?;
    reply.array(names.len());
    apply(ctx, args[1], names, Fate::Delete, false, |field| {
        reply.bulk_or_null(field.map(|field| field.value));
        true
    })
}

pub(super) fn hgetex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, now) = (args[1], ctx.expiry_clock());
    peek(ctx, key)?;
    let Clauses { items: names, lifetime, .. } = Clauses::parse(ctx, args, Dialect::Get)?;
    let fate = match lifetime {
        Some(Lifetime::Until(at)) => Fate::at(at, now),
        _ => Fate::Persist,
    };
    reply.array(names.len());
    apply(ctx, key, names, fate, lifetime.is_some(), |field| {
        reply.bulk_or_null(field.map(|field| field.value));
        lifetime.is_some()
    })
}

pub(super) fn httl(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    tell(ctx, args, reply, TimeUnit::Seconds)
}

pub(super) fn hpttl(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    tell(ctx, args, reply, TimeUnit::Millis)
}

pub(super) fn hexpiretime(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    tell(ctx, args, reply, TimeUnit::UnixSeconds)
}

pub(super) fn hpexpiretime(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    tell(ctx, args, reply, TimeUnit::UnixMillis)
}

fn tell(ctx: &mut Context, args: Args, reply: &mut Reply, unit: TimeUnit) -> Outcome {
    let now = ctx.now();
    reading(ctx, args[1], Needs::NOTHING, |map| {
        let names = only_fields(args)?;
        reply.array(names.len());
        for name in names {
            reply.integer(match map.get(name).map(|field| field.expiry) {
                Some(None) => NO_EXPIRY,
                Some(Some(at)) if at > now => unit.spell(at, now),
                _ => NO_FIELD,
            });
        }
        Ok(())
    })?
}
