//! The EXPIRE and TTL families.

use slotwise_config::Events;
use slotwise_engine::args::{self, keyword};
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use crate::time_unit::TimeUnit;

pub(super) fn expire(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    set_expiry(ctx, args, reply, TimeUnit::Seconds)
}

pub(super) fn pexpire(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    set_expiry(ctx, args, reply, TimeUnit::Millis)
}

pub(super) fn expireat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    set_expiry(ctx, args, reply, TimeUnit::UnixSeconds)
}

pub(super) fn pexpireat(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    set_expiry(ctx, args, reply, TimeUnit::UnixMillis)
}

#[derive(Default)]
struct Conditions {
    if_none: bool,
    if_some: bool,
    if_later: bool,
    if_earlier: bool,
}

impl Conditions {
    fn parse(options: Args) -> Outcome<Self> {
        let mut it = Self::default();
        for option in options {
            *match &*keyword(option) {
                b"NX" => &mut it.if_none,
                b"XX" => &mut it.if_some,
                b"GT" => &mut it.if_later,
                b"LT" => &mut it.if_earlier,
                _ => return Err(Error::join(&[b"ERR Unsupported option ", option])),
            } = true;
        }
        if it.if_none && (it.if_some || it.if_later || it.if_earlier) {
            return Err(Error::new(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if it.if_later && it.if_earlier {
            return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
        }
        Ok(it)
    }

    /// Whether the conditions allow the new expiry. A key without an expiry counts as expiring
    /// later than any time.
    fn allow(&self, current: Option<u64>, new: i64) -> bool {
        match current.map(u64::cast_signed) {
            None => !self.if_some && !self.if_later,
            Some(current) => {
                !self.if_none
                    && (!self.if_later || new > current)
                    && (!self.if_earlier || new < current)
            }
        }
    }
}

fn set_expiry(ctx: &mut Context, args: Args, reply: &mut Reply, unit: TimeUnit) -> Outcome {
    let (key, now) = (args[1], ctx.expiry_clock());
    let conditions = Conditions::parse(&args[3..])?;
    let at = unit.to_unix_millis(args::integer(args[2])?, ctx.now());
    let at = at.ok_or_else(|| {
        Error::join(&[b"ERR invalid expire time in '", &args[0].to_ascii_lowercase(), b"' command"])
    })?;
    let mut entry = ctx.entry(key);
    let applies = entry.item().is_some_and(|item| conditions.allow(item.expiry(), at));
    if applies && at > now as i64 {
        entry.set_expiry(Some(at as u64));
        ctx.changed(key, Events::GENERIC, "expire");
        ctx.log_as(|log| {
            log.command(&[b"PEXPIREAT", key, itoa::Buffer::new().format(at).as_bytes()])
        });
    } else if applies {
        ctx.delete(key);
        ctx.log_as(|log| log.command(&[b"DEL", key]));
    }
    reply.flag(applies);
    Ok(())
}

pub(super) fn persist(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let mut entry = ctx.entry(args[1]);
    let expires = entry.item().and_then(Item::expiry).is_some();
    if expires {
        entry.set_expiry(None);
        ctx.changed(args[1], Events::GENERIC, "persist");
    }
    reply.flag(expires);
    Ok(())
}

pub(super) fn ttl(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    show_expiry(ctx, args, reply, TimeUnit::Seconds)
}

pub(super) fn pttl(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    show_expiry(ctx, args, reply, TimeUnit::Millis)
}

pub(super) fn expiretime(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    show_expiry(ctx, args, reply, TimeUnit::UnixSeconds)
}

pub(super) fn pexpiretime(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    show_expiry(ctx, args, reply, TimeUnit::UnixMillis)
}

fn show_expiry(ctx: &mut Context, args: Args, reply: &mut Reply, unit: TimeUnit) -> Outcome {
    reply.integer(match ctx.untouched(|ctx| ctx.read(args[1]).map(Item::expiry)) {
        None => -2,
        Some(None) => -1,
        Some(Some(at)) => unit.spell_nearest(at, ctx.now()),
    });
    Ok(())
}
