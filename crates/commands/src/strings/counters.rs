//! Strings as numbers. A key that does not exist counts as zero.

use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome, args};
use slotwise_resp::Reply;

use super::expiry::Expiry;
use super::set::propagate_as_set;
use crate::long_double::LongDouble;

pub(super) fn incr(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    add(ctx, args[1], 1, reply)
}

pub(super) fn decr(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    add(ctx, args[1], -1, reply)
}

pub(super) fn incrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    add(ctx, args[1], args::integer(args[2])?, reply)
}

pub(super) fn decrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let increment =
        args::integer(args[2])?.checked_neg().ok_or(Error::new("ERR decrement would overflow"))?;
    add(ctx, args[1], increment, reply)
}

fn add(ctx: &mut Context, key: &[u8], increment: i64, reply: &mut Reply) -> Outcome {
    let mut entry = ctx.entry(key);
    let sum = integer_in(entry.item())?.checked_add(increment);
    let sum = sum.ok_or(Error::new("ERR increment or decrement would overflow"))?;
    entry.update_string(itoa::Buffer::new().format(sum).as_bytes());
    ctx.changed(key, Events::STRING, "incrby");
    reply.integer(sum);
    Ok(())
}

pub(super) fn incrbyfloat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let key = args[1];
    let mut entry = ctx.entry(key);
    let sum = float_in(entry.item())? + LongDouble::parse(args[2]).ok_or(Error::NOT_FLOAT)?;
    if !sum.is_finite() {
        return Err(Error::new("ERR increment would produce NaN or Infinity"));
    }
    let text = sum.to_string();
    entry.update_string(text.as_bytes());
    ctx.changed(key, Events::STRING, "incrbyfloat");
    propagate_as_set(ctx, key, text.as_bytes(), Expiry::Keep);
    reply.bulk(text);
    Ok(())
}

#[inline]
pub(super) fn integer_in(item: Option<&Item>) -> Outcome<i64> {
    item.map_or(Ok(0), |item| args::integer(item.as_string()?))
}

pub(super) fn float_in(item: Option<&Item>) -> Outcome<LongDouble> {
    item.map_or(Ok(LongDouble::ZERO), |item| {
        LongDouble::parse(item.as_string()?).ok_or(Error::NOT_FLOAT)
    })
}
