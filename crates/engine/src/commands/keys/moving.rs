//! Taking a value to another name or database. It is never copied unless COPY asks for that.

use slotwise_config::Events;
use slotwise_resp::Reply;

use crate::args::keyword;
use crate::commands::cluster::forbid_in_cluster_mode;
use crate::commands::server::parse_database;
use crate::keyspace::{Item, Value};
use crate::{Args, Context, Error, Outcome, rdb};

const SAME_OBJECT: Error = Error::new("ERR source and destination objects are the same");

pub(super) fn rename(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    rename_key(ctx, args[1], args[2], true)?;
    reply.ok();
    Ok(())
}

pub(super) fn renamenx(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.flag(rename_key(ctx, args[1], args[2], false)?);
    Ok(())
}

fn rename_key(ctx: &mut Context, from: &[u8], to: &[u8], replace: bool) -> Outcome<bool> {
    ctx.peek(from).ok_or(Error::NO_SUCH_KEY)?;
    if from == to || (!replace && ctx.peek(to).is_some()) {
        return Ok(false);
    }
    let item = ctx.entry(from).take().ok_or(Error::NO_SUCH_KEY)?;
    ctx.relink(&item, to);
    place(ctx, to, item, |ctx| {
        ctx.changed_elements(from, Events::GENERIC, "rename_from", 0);
        ctx.changed(to, Events::GENERIC, "rename_to");
    });
    Ok(true)
}

/// Stores `item` as `key`. Unlike SET, this announces a new key even where it replaces one, and
/// the replacement only after the command's own events.
pub fn place(ctx: &mut Context, key: &[u8], item: Item, announce: impl FnOnce(&mut Context)) {
    let type_name = item.type_name();
    let item = item.renamed(key);
    if ctx.learn_links(&item) {
        ctx.global().advance_epoch();
    }
    let old = ctx.entry(key).set_anew(item);
    announce(ctx);
    if let Some(old) = old {
        ctx.notify_overwritten(key, old.type_name() != type_name);
        ctx.dispose_replaced(old);
    }
}

pub(super) fn copy(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (from, to, mut options) = (args[1], args[2], &args[3..]);
    let (mut db, mut replace) = (ctx.caller().db, false);
    while let [option, rest @ ..] = options {
        (db, replace, options) = match (&*keyword(option), rest) {
            (b"REPLACE", _) => (db, true, rest),
            (b"DB", [number, rest @ ..]) => (parse_database(ctx, number)?, replace, rest),
            _ => return Err(Error::SYNTAX),
        };
    }
    if from == to && db == ctx.caller().db {
        return Err(SAME_OBJECT);
    }
    let proceeds =
        ctx.read(from).is_some() && (replace || ctx.in_database(db, |ctx| ctx.peek(to).is_none()));
    if let Some(item) = ctx.peek(from).filter(|_| proceeds) {
        let item = item.copy_for(to)?;
        let is_whole =
            ctx.logs_writes() && item.value().is_some_and(Value::propagates_copies_whole);
        let payload = is_whole.then(|| rdb::dump(&item, ctx.settings())).transpose()?;
        let expiry = item.expiry().unwrap_or(0);
        ctx.in_database(db, |ctx| {
            place(ctx, to, item, |ctx| ctx.changed(to, Events::GENERIC, "copy_to"));
            // No replay takes a longer argument.
            if let Some(payload) = payload.filter(|it| u32::try_from(it.len()).is_ok()) {
                let expiry = expiry.to_string();
                let restore = [b"RESTORE", to, expiry.as_bytes(), &payload, b"REPLACE", b"ABSTTL"];
                ctx.log_as(|log| log.command(&restore));
            }
        });
    }
    reply.flag(proceeds);
    Ok(())
}

pub(super) fn move_to_database(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    forbid_in_cluster_mode(ctx.settings(), "MOVE")?;
    let (key, db) = (args[1], parse_database(ctx, args[2])?);
    if db == ctx.caller().db {
        return Err(SAME_OBJECT);
    }
    let proceeds = ctx.peek(key).is_some() && ctx.in_database(db, |ctx| ctx.peek(key).is_none());
    if proceeds && let Some(item) = ctx.entry(key).take() {
        ctx.in_database(db, |ctx| ctx.entry(key).set(item));
        ctx.changed_elements(key, Events::GENERIC, "move_from", 0);
        ctx.in_database(db, |ctx| ctx.changed(key, Events::GENERIC, "move_to"));
    }
    reply.flag(proceeds);
    Ok(())
}
