//! Creating, altering and dropping indexes.

use slotwise_engine::keyspace::Backfill;
use slotwise_engine::{Args, Context, Error, KeyFlags, Outcome, keyword};
use slotwise_resp::Reply;

use crate::arguments::Arguments;
use crate::definition::Definition;
use crate::documents::Reader;
use crate::{catalog, request};

/// Each write to a hash or a document asks every index whether it covers the key.
const MAX_INDEXES: usize = 10_000;

pub(super) fn create(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if ctx.caller().db != catalog::DATABASE {
        return Err(Error::new("Cannot create index on db != 0"));
    }
    let existing = catalog::entries(ctx.server()).indexes.get(args[1]).cloned();
    if existing.is_some() && !ctx.is_replaying() {
        return Err(Error::new("SEARCH_INDEX_EXISTS Index already exists"));
    }
    if catalog::entries(ctx.server()).indexes.len() >= MAX_INDEXES && !ctx.is_replaying() {
        return Err(
            format!("SEARCH_LIMIT_OVER Maximum number of indexes ({MAX_INDEXES}) reached").into()
        );
    }
    // The new index would hide an alias of its name from the alias's users.
    let hidden = catalog::entries(ctx.server()).find(args[1]).cloned();
    hidden.map_or(Ok(()), |hidden| request::permit(ctx, args, &hidden, KeyFlags::ACCESS))?;
    let definition = Definition::parse(args[1], &args[2..])?;
    let reader = Reader::new(&definition)?;
    if definition.lifetime.is_some() {
        request::permit(ctx, args, &definition, KeyFlags::DELETE)?;
    }
    // Redis drops its indexes when any database is flushed, so as a primary it may create one again.
    if let Some(outdated) = existing {
        catalog::remove(&mut ctx.global(), outdated);
    }
    let backfill = backfill(definition.skips_initial_scan);
    catalog::add(&mut ctx.global(), definition, reader, backfill);
    changed(ctx, "_FT._CREATEIFNX", args, reply)
}

pub(super) fn create_if_absent(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !ctx.is_replaying() && catalog::entries(ctx.server()).indexes.contains_key(args[1]) {
        reply.ok();
        return Ok(());
    }
    create(ctx, args, reply)
}

pub(super) fn alter(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    add_fields(ctx, args, false, reply)
}

pub(super) fn alter_if_absent(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    add_fields(ctx, args, true, reply)
}

fn add_fields(ctx: &mut Context, args: Args, may_exist: bool, reply: &mut Reply) -> Outcome {
    let (index, mut arguments) = (request::index(ctx, args)?, Arguments::new(&args[2..]));
    let backfill = backfill(arguments.accept("SKIPINITIALSCAN"));
    if !arguments.accept("SCHEMA") {
        return Err(Error::new("ALTER must be followed by SCHEMA"));
    }
    if !arguments.accept("ADD") {
        return Err(Error::new("Unknown action passed to ALTER SCHEMA"));
    }
    let first_name = match arguments.rest() {
        [] => return Err(Error::new("No fields provided")),
        [_, word, name, ..] if word.eq_ignore_ascii_case(b"AS") => name,
        [name, ..] => name,
    };
    if !may_exist || index.schema.field(first_name).is_none() {
        let definition = index.with_fields(arguments.rest())?;
        let reader = Reader::new(&definition)?;
        catalog::alter(&mut ctx.global(), &index, definition, reader, backfill);
    }
    changed(ctx, "_FT._ALTERIFNX", args, reply)
}

pub(super) fn drop_index(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    remove(ctx, args, false, reply)
}

pub(super) fn drop_documents(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    remove(ctx, args, true, reply)
}

pub(super) fn drop_index_if_present(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    remove_if_present(ctx, args, false, reply)
}

pub(super) fn drop_documents_if_present(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    remove_if_present(ctx, args, true, reply)
}

fn remove_if_present(
    ctx: &mut Context,
    args: Args,
    deletes_by_default: bool,
    reply: &mut Reply,
) -> Outcome {
    if catalog::entries(ctx.server()).find(args[1]).is_none() {
        reply.ok();
        return Ok(());
    }
    remove(ctx, args, deletes_by_default, reply)
}

fn remove(ctx: &mut Context, args: Args, deletes_by_default: bool, reply: &mut Reply) -> Outcome {
    if args.len() > 3 {
        return Err(Error::wrong_arity(&args[0].to_ascii_lowercase().escape_ascii().to_string()));
    }
    let index = request::index(ctx, args)?;
    let is_temporary = index.lifetime.is_some();
    let deletes_documents =
        match (args.get(2).map(|option| keyword(option)).as_deref(), deletes_by_default) {
            (None, _) => deletes_by_default || is_temporary,
            (Some(b"_FORCEKEEPDOCS"), _) | (Some(b"KEEPDOCS"), true) => false,
            (Some(b"DD"), false) => true,
            _ => return Err(Error::new("SEARCH_ARG_UNRECOGNIZED Unknown argument")),
        };
    if deletes_documents {
        request::permit(ctx, args, &index, KeyFlags::DELETE)?;
    }
    catalog::drop_index(&mut ctx.global(), index, deletes_documents);
    reply.ok();
    Ok(())
}

pub(super) fn backfill(skips_scan: bool) -> Backfill {
    if skips_scan { Backfill::NoKeys } else { Backfill::AllKeys }
}

/// Ends a command that has changed the catalog, and has it propagated under `name`.
pub(super) fn changed(ctx: &mut Context, name: &str, args: Args, reply: &mut Reply) -> Outcome {
    ctx.mark_written();
    ctx.log_as(|log| log.joined(&[name.as_bytes()], &args[1..]));
    reply.ok();
    Ok(())
}
