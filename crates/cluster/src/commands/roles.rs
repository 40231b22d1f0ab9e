//! The subcommands that change which nodes there are, and what this one is among them.

use slotwise_cluster_bus::{Bus, Failover, Millis};
use slotwise_engine::{Args, Context, Error, Outcome, integer, keyword};
use slotwise_resp::{Reply, parse_integer};

use crate::membership::Membership;

/// Runs an operation of the bus whose reply is OK.
pub(super) fn change(
    ctx: &mut Context,
    reply: &mut Reply,
    operation: impl FnOnce(&mut Bus, Millis) -> slotwise_cluster_bus::Outcome,
) -> Outcome {
    Membership::operate(&mut ctx.global(), false, operation).map(|()| reply.ok())
}

/// Keys that are on their way out, with a slot that was lost, do not count.
pub(super) fn has_keys(ctx: &Context) -> bool {
    !(&ctx.slots_with_keys() - &ctx.slots_being_removed()).is_empty()
}

pub(super) fn meet(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 5 {
        return Err(Error::subcommand_syntax(args));
    }
    let port = |kind: &[u8], arg: &[u8]| {
        parse_integer(arg)
            .ok_or_else(|| Error::join(&[b"ERR Invalid ", kind, b" port specified: ", arg]))
    };
    let base = port(b"base", args[3])?;
    let bus_port = args.get(4).map(|arg| port(b"bus", arg)).transpose()?;
    change(ctx, reply, |bus, now| bus.meet(now, args[2], base, bus_port))
}

pub(super) fn forget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    change(ctx, reply, |bus, now| bus.forget(now, args[2]))
}

pub(super) fn replicate(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let has_keys = has_keys(ctx);
    change(ctx, reply, |bus, now| bus.replicate(now, args[2], has_keys))
}

pub(super) fn failover(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let kind = match option(args)?.map(keyword).as_deref() {
        None => Failover::Coordinated,
        Some(b"FORCE") => Failover::Force,
        Some(b"TAKEOVER") => Failover::Takeover,
        Some(_) => return Err(Error::SYNTAX),
    };
    change(ctx, reply, |bus, now| bus.failover(now, kind))
}

pub(super) fn reset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let is_hard = match option(args)?.map(keyword).as_deref() {
        None | Some(b"SOFT") => false,
        Some(b"HARD") => true,
        Some(_) => return Err(Error::SYNTAX),
    };
    let has_keys = has_keys(ctx);
    change(ctx, reply, |bus, now| bus.reset(now, is_hard, has_keys))
}

/// The one argument that a subcommand may have.
fn option<'a>(args: &[&'a [u8]]) -> Outcome<Option<&'a [u8]>> {
    if args.len() > 3 { Err(Error::subcommand_syntax(args)) } else { Ok(args.get(2).copied()) }
}

pub(super) fn bumpepoch(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let (is_new, epoch) =
        Membership::operate(&mut ctx.global(), false, |bus, now| Ok(bus.bump_epoch(now)))?;
    reply.status(format!("{} {epoch}", if is_new { "BUMPED" } else { "STILL" }));
    Ok(())
}

pub(super) fn set_config_epoch(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let epoch = integer(args[2])?;
    change(ctx, reply, |bus, now| bus.set_config_epoch(now, epoch))
}

pub(super) fn saveconfig(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let save = |bus: &mut Bus, _| {
        bus.save_config();
        Ok(())
    };
    Membership::operate(&mut ctx.global(), true, save).map(|()| reply.ok())
}
