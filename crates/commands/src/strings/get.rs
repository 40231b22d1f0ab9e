//! Reading whole strings.

use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::expiry::{Expiry, ExpiryOption};
use crate::time_unit::TimeUnit;

pub(super) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match ctx.read(args[1]) {
        Some(item) => item.reply_string(reply)?,
        None => reply.null(),
    }
    Ok(())
}

pub(super) fn mget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.array(args.len() - 1);
    for key in &args[1..] {
        if ctx.read(key).is_none_or(|item| item.reply_string(reply).is_err()) {
            reply.null();
        }
    }
    Ok(())
}

pub(super) fn strlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.get_string(args[1])?.map_or(0, <[u8]>::len));
    Ok(())
}

pub(super) fn getdel(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    get(ctx, args, reply)?;
    delete_and_propagate(ctx, args[1]);
    Ok(())
}

pub(super) fn getex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let key = args[1];
    let (mut options, mut chosen) = (args[2..].iter(), None);
    while let Some(option) = options.next() {
        let option = match &*keyword(option) {
            b"PERSIST" => ExpiryOption::Clear,
            word => ExpiryOption::Timed(
                TimeUnit::of_option(word).ok_or(Error::SYNTAX)?,
                options.next().ok_or(Error::SYNTAX)?,
            ),
        };
        option.choose(&mut chosen)?;
    }
    let Some(item) = ctx.read(key) else {
        reply.null();
        return Ok(());
    };
    item.reply_string(reply)?;
    match chosen.unwrap_or(ExpiryOption::Keep).resolve(ctx, "getex")? {
        expiry if expiry.is_past(ctx) => _ = delete_and_propagate(ctx, key),
        Expiry::At(at) => {
            ctx.entry(key).set_expiry(Some(at));
            ctx.changed(key, Events::GENERIC, "expire");
            ctx.log_as(|log| {
                log.command(&[b"PEXPIREAT", key, itoa::Buffer::new().format(at).as_bytes()])
            });
        }
        Expiry::Clear if item.expiry().is_some() => {
            ctx.entry(key).set_expiry(None);
            ctx.changed(key, Events::GENERIC, "persist");
            ctx.log_as(|log| log.command(&[b"PERSIST", key]));
        }
        Expiry::Clear | Expiry::Keep => {}
    }
    Ok(())
}

/// Deletes a key, for a command that is then propagated as a DEL. False if it did not exist.
pub(super) fn delete_and_propagate(ctx: &mut Context, key: &[u8]) -> bool {
    let deleted = ctx.delete(key);
    if deleted {
        ctx.log_as(|log| log.command(&[b"DEL", key]));
    }
    deleted
}
