//! Further names for indexes.

use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome};
use slotwise_resp::Reply;

use super::define::changed;
use crate::{catalog, request};

pub(super) fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if target(ctx, args[1]).is_some() && !ctx.is_replaying() {
        return Err(Error::new("SEARCH_INDEX_EXISTS Alias already exists"));
    }
    point(ctx, args)?;
    changed(ctx, "_FT._ALIASADDIFNX", args, reply)
}

pub(super) fn add_if_absent(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if target(ctx, args[1]).is_some_and(|name| name == args[2]) {
        reply.ok();
        return Ok(());
    }
    add(ctx, args, reply)
}

pub(super) fn update(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if target(ctx, args[1]).is_some() {
        request::index(ctx, args)?;
    }
    point(ctx, args)?;
    changed(ctx, "FT.ALIASUPDATE", args, reply)
}

pub(super) fn delete(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    target(ctx, args[1]).ok_or(Error::new("Alias does not exist"))?;
    request::index(ctx, args)?;
    catalog::set_alias(&mut ctx.global(), args[1], None);
    changed(ctx, "_FT._ALIASDELIFX", args, reply)
}

pub(super) fn delete_if_present(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if target(ctx, args[1]).is_none() {
        reply.ok();
        return Ok(());
    }
    delete(ctx, args, reply)
}

/// The name of an alias's index.
fn target(ctx: &Context, alias: &[u8]) -> Option<Vec<u8>> {
    catalog::entries(ctx.server()).aliases.get(alias).cloned()
}

/// Points the alias in `args` at the index that follows it.
fn point(ctx: &mut Context, args: Args) -> Outcome {
    let named = |name: &[u8]| catalog::entries(ctx.server()).indexes.get(name).cloned();
    let unknown = "SEARCH_INDEX_NOT_FOUND Unknown index name (or name is an alias itself)";
    let index = named(args[2]).ok_or(Error::new(unknown))?;
    request::permit(ctx, args, &index, KeyFlags::ACCESS)?;
    // An index may take an alias's name later, and a rewritten log has all indexes first.
    if named(args[1]).is_some() && !ctx.is_replaying() {
        return Err(Error::new(
            "SEARCH_ALIAS_CONFLICT Alias conflicts with an existing index name",
        ));
    }
    catalog::set_alias(&mut ctx.global(), args[1], Some(args[2]));
    Ok(())
}
