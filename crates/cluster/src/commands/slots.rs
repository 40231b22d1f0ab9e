//! The subcommands that count and list keys by slot.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use slotwise_engine::keyspace::Item;
use slotwise_engine::{
    Args, Context, Error, Gather, Outcome, Reach, SLOTS, Server, SharedState, SlotSet, integer,
    keyword, slot_of,
};
use slotwise_resp::{Reply, parse_integer};

fn as_slot(number: i64) -> Option<usize> {
    number.try_into().ok().filter(|&slot| slot < SLOTS)
}

pub(crate) fn parse_slot(arg: &[u8]) -> Outcome<usize> {
    parse_integer(arg).and_then(as_slot).ok_or(Error::new("ERR Invalid or out of range slot"))
}

pub(super) fn shard_of_slot(server: &Server, _: &SharedState, args: Args) -> Reach {
    parse_slot(args[2]).map_or(Reach::Keys, |slot| Reach::Shard(server.shard_of_slot(slot)))
}

fn is_hidden(ctx: &Context, slot: usize) -> bool {
    ctx.hides_keys() && ctx.items_in_slot(slot).next().is_some_and(|item| ctx.is_hidden(item.key()))
}

fn count_visible(ctx: &Context, slot: usize) -> usize {
    if is_hidden(ctx, slot) { 0 } else { ctx.count_keys_in_slot(slot) }
}

pub(super) fn keyslot(_: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(slot_of(args[2]));
    Ok(())
}

pub(super) fn countkeysinslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let slot = as_slot(integer(args[2])?).ok_or(Error::new("ERR Invalid slot"))?;
    reply.count(count_visible(ctx, slot));
    Ok(())
}

pub(super) fn getkeysinslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (slot, count) = as_slot(integer(args[2])?)
        .zip(integer(args[3])?.try_into().ok())
        .ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    let count = count_visible(ctx, slot).min(count);
    reply.bulks(ctx.items_in_slot(slot).take(count).map(Item::key).collect::<Vec<_>>());
    Ok(())
}

/// The slots that CLUSTER SLOT-STATS lists, among those of this node's shard of the cluster.
pub(super) enum SlotStats {
    Range(RangeInclusive<usize>),
    Ordered { limit: usize, ascending: bool },
}

impl SlotStats {
    fn parse(args: Args) -> Outcome<Self> {
        match (&*keyword(args[2]), &args[3..]) {
            (b"SLOTSRANGE", [start, end]) => match (parse_slot(start)?, parse_slot(end)?) {
                (start, end) if start <= end => Ok(Self::Range(start..=end)),
                (start, end) => Err(Error::from(format!(
                    "ERR Start slot number {start} is greater than end slot number {end}"
                ))),
            },
            (b"ORDERBY", [metric, options @ ..]) if *keyword(metric) == *b"KEY-COUNT" => {
                parse_order(options).map(|(limit, ascending)| Self::Ordered { limit, ascending })
            }
            (b"ORDERBY", [_, ..]) => Err(Error::new("ERR Unrecognized sort metric for ORDERBY.")),
            _ => Err(Error::subcommand_syntax(args)),
        }
    }
}

impl Gather for SlotStats {
    /// The slots that have keys, each with how many.
    type Share = Vec<(usize, usize)>;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Self::Share> {
        super::require_cluster_mode(ctx)?;
        Self::parse(args)?;
        Ok(ctx.slots_with_keys().iter().map(|slot| (slot, count_visible(ctx, slot))).collect())
    }

    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let mut counts: Vec<_> = (0..SLOTS).map(|slot| (slot, 0)).collect();
        shares.into_iter().flatten().for_each(|(slot, count)| counts[slot].1 = count);
        let held = ctx.shared().slots.as_ref().map_or(SlotSet::ALL, |map| map.held());
        counts.retain(|&(slot, _)| held.contains(slot));
        match Self::parse(args)? {
            Self::Range(slots) => counts.retain(|(slot, _)| slots.contains(slot)),
            Self::Ordered { limit, ascending } => {
                match ascending {
                    true => counts.sort_by_key(|&(_, count)| count),
                    false => counts.sort_by_key(|&(_, count)| Reverse(count)),
                }
                counts.truncate(limit);
            }
        }
        reply.array(counts.len());
        for (slot, count) in counts {
            reply.array(2);
            reply.count(slot);
            reply.map(1);
            reply.bulk("key-count");
            reply.count(count);
        }
        Ok(())
    }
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
