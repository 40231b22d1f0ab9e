//! The subcommands that change who owns a slot.

use slotwise_cluster_bus::SetSlot;
use slotwise_engine::{Args, Context, Error, Outcome, SlotSet, keyword};
use slotwise_resp::Reply;

use super::roles::{change, has_keys};
use super::slots::parse_slot;
use crate::membership::Membership;

/// ADDSLOTS, or else DELSLOTS.
pub(super) fn listed<const ADDS: bool>(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    let ranges = args[2..].iter().map(|arg| parse_slot(arg).map(|slot| (slot, slot)));
    assign(ctx, ADDS, ranges.collect::<Outcome<_>>()?, reply)
}

/// ADDSLOTSRANGE, or else DELSLOTSRANGE.
pub(super) fn ranges<const ADDS: bool>(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else {
        let name = if ADDS { "cluster|addslotsrange" } else { "cluster|delslotsrange" };
        return Err(Error::wrong_arity(name));
    };
    let ranges = pairs.iter().map(|[first, last]| match (parse_slot(first)?, parse_slot(last)?) {
        (first, last) if first <= last => Ok((first, last)),
        (first, last) => Err(Error::from(format!(
            "ERR start slot number {first} is greater than end slot number {last}"
        ))),
    });
    assign(ctx, ADDS, ranges.collect::<Outcome<_>>()?, reply)
}

fn assign(
    ctx: &mut Context,
    adds: bool,
    ranges: Vec<(usize, usize)>,
    reply: &mut Reply,
) -> Outcome {
    let mut slots = SlotSet::EMPTY;
    let mut named = ranges.into_iter().flat_map(|(first, last)| first..=last);
    if let Some(slot) = named.find(|&slot| !slots.insert(slot)) {
        return Err(format!("ERR Slot {slot} specified multiple times").into());
    }
    change(ctx, reply, |bus, now| match adds {
        true => bus.add_slots(now, &slots),
        false => bus.delete_slots(now, &slots),
    })
}

pub(super) fn flushslots(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let has_keys = has_keys(ctx);
    change(ctx, reply, |bus, now| bus.flush_slots(now, has_keys))
}

pub(super) fn setslot(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let allowed =
        Membership::required(ctx.server())?.state.lock().bus.require_primary_for_setslot();
    allowed.map_err(|refusal| refusal.0)?;
    let slot = parse_slot(args[2])?;
    crate::migration::check_setslot(ctx.server(), slot)?;
    let action = match (&*keyword(args[3]), &args[4..]) {
        (b"MIGRATING", [name]) => SetSlot::Migrating(name),
        (b"IMPORTING", [name]) => SetSlot::Importing(name),
        (b"STABLE", []) => SetSlot::Stable,
        (b"NODE", [name]) => SetSlot::Node { name, has_keys: ctx.count_keys_in_slot(slot) > 0 },
        _ => {
            return Err(Error::new(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    };
    change(ctx, reply, |bus, now| bus.set_slot(now, slot, action))
}
