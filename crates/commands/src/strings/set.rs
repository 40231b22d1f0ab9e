//! Storing whole strings.

use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::conditions::Comparison;
use super::expiry::{Expiry, ExpiryOption};
use super::get::delete_and_propagate;
use crate::time_unit::TimeUnit;

/// The options of SET, of which MSETEX has some.
#[derive(Default)]
struct Options<'a> {
    /// True for XX, false for NX.
    must_exist: Option<bool>,
    comparison: Option<(Comparison, &'a [u8])>,
    gives_old: bool,
    expiry: Option<ExpiryOption<'a>>,
}

impl<'a> Options<'a> {
    fn parse(ctx: &Context, args: Args<'a>) -> Outcome<Self> {
        let (mut options, mut args) = (Self::default(), args.iter().copied());
        while let Some(arg) = args.next() {
            let word = keyword(arg);
            match &*word {
                b"NX" if options.must_exist != Some(true) => options.must_exist = Some(false),
                b"XX" if options.must_exist != Some(false) => options.must_exist = Some(true),
                b"GET" => options.gives_old = true,
                b"KEEPTTL" => ExpiryOption::Keep.choose(&mut options.expiry)?,
                // Of a repeated option, Redis turns only the last into this one when it propagates
                // the command.
                b"PXAT" if ctx.is_replaying() => {
                    let time = args.next().ok_or(Error::SYNTAX)?;
                    options.expiry = Some(ExpiryOption::Timed(TimeUnit::UnixMillis, time));
                }
                word => options.take_pair(word, args.next().ok_or(Error::SYNTAX)?)?,
            }
        }
        Ok(options)
    }

    fn take_pair(&mut self, word: &[u8], operand: &'a [u8]) -> Outcome {
        if let Some(unit) = TimeUnit::of_option(word) {
            return ExpiryOption::Timed(unit, operand).choose(&mut self.expiry);
        }
        let comparison = Comparison::named(word).ok_or(Error::SYNTAX)?;
        // As in Redis, NX or XX may follow a comparison but not precede it.
        if self.must_exist.is_some()
            || self.comparison.is_some_and(|(earlier, _)| earlier != comparison)
        {
            return Err(Error::SYNTAX);
        }
        self.comparison = Some((comparison, operand));
        Ok(())
    }

    fn expiry(&self, ctx: &Context, command: &str) -> Outcome<Expiry> {
        self.expiry.unwrap_or(ExpiryOption::Clear).resolve(ctx, command)
    }

    fn allow(&self, ctx: &Context, key: &[u8]) -> Outcome<bool> {
        if self.must_exist.is_some_and(|wanted| ctx.peek(key).is_some() != wanted) {
            return Ok(false);
        }
        let Some((comparison, operand)) = self.comparison else {
            return Ok(true);
        };
        match ctx.peek(key) {
            Some(item) => comparison.holds(item.as_string()?, operand),
            None => Ok(comparison.negated),
        }
    }
}

pub(super) fn key_use(args: Args, report: &mut dyn FnMut(usize, KeyFlags)) {
    let words = || args[3..].iter().map(|arg| keyword(arg));
    let access = if words().any(|word| &*word == b"GET") {
        KeyFlags::RW | KeyFlags::ACCESS
    } else if words().any(|word| Comparison::named(&word).is_some()) {
        KeyFlags::RW
    } else {
        KeyFlags::OW
    };
    report(1, access | KeyFlags::UPDATE);
}

pub(super) fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if let [_, key, value] = *args {
        store(ctx, key, value);
        reply.ok();
        return Ok(());
    }
    set_with(ctx, "set", [args[1], args[2]], &Options::parse(ctx, &args[3..])?, reply)
}

pub(super) fn setex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let expiry = Some(ExpiryOption::Timed(TimeUnit::Seconds, args[2]));
    set_with(ctx, "setex", [args[1], args[3]], &Options { expiry, ..Options::default() }, reply)
}

pub(super) fn psetex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let expiry = Some(ExpiryOption::Timed(TimeUnit::Millis, args[2]));
    set_with(ctx, "psetex", [args[1], args[3]], &Options { expiry, ..Options::default() }, reply)
}

pub(super) fn getset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    set_with(
        ctx,
        "getset",
        [args[1], args[2]],
        &Options { gives_old: true, ..Options::default() },
        reply,
    )
}

fn set_with(
    ctx: &mut Context,
    command: &str,
    [key, value]: [&[u8]; 2],
    options: &Options,
    reply: &mut Reply,
) -> Outcome {
    let expiry = options.expiry(ctx, command)?;
    if options.gives_old {
        reply.bulk_or_null(ctx.get_string(key)?);
    }
    let allowed = options.allow(ctx, key)?;
    if !options.gives_old {
        if allowed { reply.ok() } else { reply.null() }
    }
    if allowed && expiry.is_past(ctx) {
        delete_and_propagate(ctx, key);
    } else if allowed {
        put(ctx, key, value, expiry);
        ctx.changed(key, Events::STRING, "set");
        announce(ctx, key, expiry);
        propagate_as_set(ctx, key, value, expiry);
    }
    Ok(())
}

pub(super) fn mset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else {
        return Err(Error::wrong_arity("mset"));
    };
    pairs.iter().for_each(|[key, value]| store(ctx, key, value));
    reply.ok();
    Ok(())
}

/// MSETNX, and also SETNX.
pub(super) fn msetnx(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[1..].as_chunks() else {
        return Err(Error::wrong_arity("msetnx"));
    };
    let allowed = pairs.iter().all(|[key, _]| ctx.peek(key).is_none());
    if allowed {
        pairs.iter().for_each(|[key, value]| store(ctx, key, value));
    }
    reply.flag(allowed);
    Ok(())
}

pub(super) fn msetex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = parse_integer(args[1]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or(Error::new("ERR invalid numkeys value"))? as usize;
    let (command, options) = args
        .split_at_checked(2 + 2 * count)
        .ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    let options = Options::parse(ctx, options)?;
    if options.gives_old || options.comparison.is_some() {
        return Err(Error::SYNTAX);
    }
    let expiry = options.expiry(ctx, "msetex")?;
    let (pairs, _) = command[2..].as_chunks();
    let allowed = pairs.iter().all(|[key, _]| options.allow(ctx, key) == Ok(true));
    if allowed {
        for [key, value] in pairs {
            put(ctx, key, value, expiry);
            announce(ctx, key, expiry);
            ctx.changed(key, Events::STRING, "set");
        }
        ctx.log_as(|log| expiry.spell(|options| log.joined(command, options)));
    }
    reply.flag(allowed);
    Ok(())
}

#[inline]
fn store(ctx: &mut Context, key: &[u8], value: &[u8]) {
    ctx.entry(key).set_string(value, None);
    ctx.changed(key, Events::STRING, "set");
}

fn put(ctx: &mut Context, key: &[u8], value: &[u8], expiry: Expiry) {
    let mut entry = ctx.entry(key);
    entry.set_string(value, expiry.after(entry.item().and_then(Item::expiry)));
}

fn announce(ctx: &mut Context, key: &[u8], expiry: Expiry) {
    if let Expiry::At(_) = expiry {
        ctx.notify(key, Events::GENERIC, "expire");
    }
}

pub(super) fn propagate_as_set(ctx: &mut Context, key: &[u8], value: &[u8], expiry: Expiry) {
    ctx.log_as(|log| expiry.spell(|options| log.joined(&[b"SET", key, value], options)));
}
