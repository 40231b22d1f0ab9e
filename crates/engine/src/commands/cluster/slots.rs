//! Keys by slot. Nothing indexes them so, which would cost every write, and these commands walk tables.

use std::cmp::Reverse;

use slotwise_resp::{Reply, parse_integer};

use crate::keyspace::Item;
use crate::routing::{SLOTS, slot_of};
use crate::{Args, Context, Error, Outcome, integer, keyword};

fn as_slot(number: i64) -> Option<usize> {
    number.try_into().ok().filter(|&slot| slot < SLOTS)
}

pub(super) fn parse_slot(arg: &[u8]) -> Outcome<usize> {
    parse_integer(arg).and_then(as_slot).ok_or(Error::new("ERR Invalid or out of range slot"))
}

fn keys_in<'a>(ctx: &'a Context, slot: usize) -> impl Iterator<Item = &'a [u8]> {
    let table = ctx.key_tables().nth(ctx.server().shard_of_slot(slot));
    let keys = table.expect("all shards are held").iter().map(Item::key);
    keys.filter(move |key| slot_of(key) == slot)
}

pub(super) fn keyslot(_: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(slot_of(args[2]));
    Ok(())
}

pub(super) fn countkeysinslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let slot = as_slot(integer(args[2])?).ok_or(Error::new("ERR Invalid slot"))?;
    reply.count(keys_in(ctx, slot).count());
    Ok(())
}

pub(super) fn getkeysinslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (slot, count) = as_slot(integer(args[2])?)
        .zip(integer(args[3])?.try_into().ok())
        .ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    reply.bulks(keys_in(ctx, slot).take(count).collect::<Vec<_>>());
    Ok(())
}

pub(super) fn slot_stats(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let chosen = match (&*keyword(args[2]), &args[3..]) {
        (b"SLOTSRANGE", [start, end]) => {
            let (start, end) = (parse_slot(start)?, parse_slot(end)?);
            if start > end {
                let text =
                    format!("Start slot number {start} is greater than end slot number {end}");
                return Err(format!("ERR {text}").into());
            }
            key_counts(ctx)[start..=end].to_vec()
        }
        (b"ORDERBY", [metric, options @ ..]) => {
            if *keyword(metric) != *b"KEY-COUNT" {
                return Err(Error::new("ERR Unrecognized sort metric for ORDERBY."));
            }
            let (limit, ascending) = parse_order(options)?;
            let mut counts = key_counts(ctx);
            if ascending {
                counts.sort_by_key(|&(_, count)| count);
            } else {
                counts.sort_by_key(|&(_, count)| Reverse(count));
            }
            counts.truncate(limit);
            counts
        }
        _ => return Err(Error::subcommand_syntax(args)),
    };
    reply.array(chosen.len());
    for (slot, count) in chosen {
        reply.array(2);
        reply.count(slot);
        reply.map(1);
        reply.bulk("key-count");
        reply.count(count);
    }
    Ok(())
}

/// Every slot in order, with its number of keys.
fn key_counts(ctx: &Context) -> Vec<(usize, usize)> {
    let mut counts: Vec<_> = (0..SLOTS).map(|slot| (slot, 0)).collect();
    for item in ctx.key_tables().flat_map(|table| table.iter()) {
        counts[slot_of(item.key())].1 += 1;
    }
    counts
}

/// How many slots to list, and whether the emptiest come first.
fn parse_order(mut options: Args) -> Outcome<(usize, bool)> {
    let (mut limit, mut ascending) = (None, None);
    while let [option, rest @ ..] = options {
        let is_repeated;
        (is_repeated, options) = match (&*keyword(option), rest) {
            (b"LIMIT", [number, rest @ ..]) => {
                let number = parse_integer(number).and_then(|number| number.try_into().ok());
                let number =
                    number.filter(|number| (1..=SLOTS).contains(number)).ok_or(Error::new(
                        "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
                    ))?;
                (limit.replace(number).is_some(), rest)
            }
            (order @ (b"ASC" | b"DESC"), _) => (ascending.replace(order == b"ASC").is_some(), rest),
            _ => return Err(Error::SYNTAX),
        };
        if is_repeated {
            return Err(Error::new("ERR Multiple filters of the same type are disallowed."));
        }
    }
    Ok((limit.unwrap_or(SLOTS), ascending.unwrap_or(false)))
}
