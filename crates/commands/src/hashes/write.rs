//! Storing and removing fields.

use slotwise_collections::{Field, Map};
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, args};
use slotwise_resp::{Reply, parse_integer};

use super::access::{Needs, changed, editing, writing};
use super::clauses::{Clauses, Dialect, Lifetime};
use super::limits;
use crate::long_double::LongDouble;

pub(super) fn hset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(store_pairs(ctx, args, "hset")?);
    Ok(())
}

pub(super) fn hmset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    store_pairs(ctx, args, "hmset")?;
    reply.ok();
    Ok(())
}

/// Sets fields, and counts the new ones.
#[inline]
fn store_pairs(ctx: &mut Context, args: Args, command: &str) -> Outcome<usize> {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::wrong_arity(command));
    };
    let (key, limits) = (args[1], limits(ctx));
    let added = writing(ctx, key, Needs::Pairs(pairs), |map| {
        map.expect(pairs.len(), limits);
        pairs.iter().filter(|[name, value]| map.insert(Field::new(name, value), limits)).count()
    })?;
    changed(ctx, key, "hset", names_in(pairs), pairs.len(), false);
    Ok(added)
}

fn names_in<'a>(pairs: &[[&'a [u8]; 2]]) -> impl Iterator<Item = &'a [u8]> {
    pairs.iter().map(|[name, _]| *name)
}

pub(super) fn hsetnx(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, field, limits) = (args[1], Field::new(args[2], args[3]), limits(ctx));
    let added = writing(ctx, key, Needs::Names(&[field.name]), |map| {
        map.get(field.name).is_none() && map.insert(field, limits)
    })?;
    if added {
        changed(ctx, key, "hset", [field.name], 1, false);
    }
    reply.flag(added);
    Ok(())
}

pub(super) fn hsetex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, limits) = (args[1], limits(ctx));
    let Clauses { items, lifetime, must_exist } = Clauses::parse(ctx, args, Dialect::Set)?;
    let now = if let Some(Lifetime::Until(_)) = lifetime { ctx.expiry_clock() } else { 0 };
    let (pairs, _) = items.as_chunks();
    let needs = Needs::Pairs(pairs);

    if let Some(wanted) = must_exist {
        let holds = |map: &mut Map| pairs.iter().all(|[name, _]| map.get(name).is_some() == wanted);
        if !editing(ctx, key, needs, holds)?.unwrap_or(!wanted) {
            reply.flag(false);
            return Ok(());
        }
    }
    let empty = writing(ctx, key, needs, |map| {
        map.expect(pairs.len(), limits);
        for [name, value] in pairs {
            let expiry = lifetime.and_then(|_| map.get(name)?.expiry);
            map.insert(Field { name, value, expiry }, limits);
            if let Some(Lifetime::Until(at)) = lifetime {
                map.expect_expiry();
                _ = if at > now { map.set_expiry(name, Some(at)) } else { map.remove(name) };
            }
        }
        map.is_empty()
    })?;

    changed(ctx, key, "hset", names_in(pairs), pairs.len(), false);
    match lifetime {
        Some(Lifetime::Until(at)) if at > now => {
            ctx.note_deadline(key, pairs.len());
            changed(ctx, key, "hexpire", names_in(pairs), 0, false);
            ctx.log_as(|log| {
                let (at, count) = (at.to_string(), pairs.len().to_string());
                log.command(
                    &[
                        &[b"HSETEX", key, b"PXAT", at.as_bytes(), b"FIELDS", count.as_bytes()],
                        items,
                    ]
                    .concat(),
                );
            });
        }
        Some(Lifetime::Until(_)) => {
            changed(ctx, key, "hdel", names_in(pairs), 0, empty);
            ctx.log_as(|log| pairs.iter().for_each(|[name, _]| log.command(&[b"HDEL", key, name])));
        }
        _ => {}
    }
    reply.flag(true);
    Ok(())
}

pub(super) fn hincrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, step, limits) = (args[1], args[2], args::integer(args[3])?, limits(ctx));
    let sum = writing(ctx, key, Needs::Names(&[name]), |map| -> Outcome<i64> {
        let Field { value, expiry, .. } = map.get(name).unwrap_or(Field::new(name, b"0"));
        let value = parse_integer(value).ok_or(Error::new("ERR hash value is not an integer"))?;
        let sum = value
            .checked_add(step)
            .ok_or(Error::new("ERR increment or decrement would overflow"))?;
        map.insert(
            Field { name, value: itoa::Buffer::new().format(sum).as_bytes(), expiry },
            limits,
        );
        Ok(sum)
    })??;
    changed(ctx, key, "hincrby", [name], 1, false);
    reply.integer(sum);
    Ok(())
}

pub(super) fn hincrbyfloat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, limits) = (args[1], args[2], limits(ctx));
    let step = LongDouble::parse(args[3]).ok_or(Error::NOT_FLOAT)?;
    if !step.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    let sum = writing(ctx, key, Needs::Names(&[name]), |map| {
        let Field { value, expiry, .. } = map.get(name).unwrap_or(Field::new(name, b"0"));
        let sum =
            LongDouble::parse(value).ok_or(Error::new("ERR hash value is not a float"))? + step;
        if !sum.is_finite() {
            return Err(Error::new("ERR increment would produce NaN or Infinity"));
        }
        let sum = sum.to_string();
        map.insert(Field { name, value: sum.as_bytes(), expiry }, limits);
        Ok(sum)
    })??;
    changed(ctx, key, "hincrbyfloat", [name], 1, false);
    ctx.log_as(|log| {
        log.command(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS", b"1", name, sum.as_bytes()])
    });
    reply.bulk(sum);
    Ok(())
}

pub(super) fn hdel(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, names) = (args[1], &args[2..]);
    let (gathers, mut gone) = (ctx.notifies_subkeys(Events::HASH), Vec::<&[u8]>::new());
    let remove = |map: &mut Map| {
        let removed = names.iter().filter(|name| map.remove(name));
        let removed = removed.inspect(|&&name| gone.extend(gathers.then_some(name)));
        (removed.count(), map.is_empty())
    };
    let (removed, empty) = editing(ctx, key, Needs::Names(names), remove)?.unwrap_or_default();
    if removed > 0 {
        changed(ctx, key, "hdel", gone, removed, empty);
    }
    reply.count(removed);
    Ok(())
}
