//! EVAL, EVALSHA and SCRIPT.

use std::rc::Rc;

use slotwise_engine::{Args, Context, Error, Flags, Outcome, Reach, Server, SharedState, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::{is_flush_mode, key_count, scripting};
use crate::digest::Digest;
use crate::execution::{Call, memory_limit};
use crate::header;
use crate::running::Kind;
use crate::scope::Pace;
use crate::scripts::{Cached, View};

const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

/// A source fixes its scope, so the plan holds whatever is loaded or flushed before the plan runs.
pub(super) fn reach_by_source(server: &Server, shared: &SharedState, args: Args) -> Reach {
    let scripts = &scripting(server).scripts;
    match scripts.view().with_source(args[1]) {
        Ok(cached) => cached.script.scope.reach(&shared.settings, &cached.script.pace),
        Err(digest) => scripts
            .prove(server.commands(), digest, args[1])
            .reach(&shared.settings, &Pace::default()),
    }
}

/// An unknown script may be known by the time that the call runs. Roaming suits any script, and
/// puts the call after the connection's earlier ones, of which one may bring the script.
pub(super) fn reach_by_digest(server: &Server, shared: &SharedState, args: Args) -> Reach {
    let scripts = scripting(server).scripts.view();
    let Some(cached) = scripts.named(args[1]) else {
        return Reach::Roaming;
    };
    // A later EVAL in the same pipeline may run first, on another shard, and evict a script.
    scripts.touch(&cached.script);
    cached.script.scope.reach(&shared.settings, &cached.script.pace)
}

pub(super) fn flags_by_source(_: &Server, args: Args) -> Option<Flags> {
    header::script_flags(args[1]).ok()?.map(header::Flags::as_command_flags)
}

pub(super) fn flags_by_digest(server: &Server, args: Args) -> Option<Flags> {
    let cached = scripting(server).scripts.view().named(args[1])?;
    cached.script.flags.map(header::Flags::as_command_flags)
}

pub(super) fn eval<const READ_ONLY: bool>(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    run(ctx, args, READ_ONLY, reply, |ctx, scripts| scripts.get_or_add(ctx, args[1], true))
}

pub(super) fn evalsha<const READ_ONLY: bool>(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    if args[1].len() != size_of::<Digest>() {
        return Err(NO_SCRIPT);
    }
    run(ctx, args, READ_ONLY, reply, |_, scripts| scripts.named(args[1]).ok_or(NO_SCRIPT))
}

#[inline]
fn run(
    ctx: &mut Context,
    command: Args,
    read_only: bool,
    reply: &mut Reply,
    find: impl FnOnce(&Context, &View) -> Outcome<Rc<Cached>>,
) -> Outcome {
    let key_count = key_count(parse_integer(command[2]).ok_or(Error::NOT_INTEGER)?, command)?;
    let scripting = scripting(ctx.server());
    let scripts = scripting.scripts.view();
    let cached = find(ctx, &scripts)?;
    let script = &cached.script;
    let (name, flags, scope) = (script.digest.as_ref(), script.flags, &script.scope);
    let call = Call {
        scripting,
        kind: Kind::Script,
        name,
        flags,
        scope,
        pace: &script.pace,
        usage: &script.usage,
        command,
        key_count,
        read_only,
    };
    scripts.with_compiled(&cached, memory_limit(ctx), |vm, handle| call.run(ctx, vm, handle, reply))
}

pub(super) fn load(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let scripts = &scripting(ctx.server()).scripts;
    let cached = scripts.view().get_or_add(ctx, args[2], false)?;
    scripts.pin(&cached.script);
    reply.bulk(cached.script.digest);
    Ok(())
}

pub(super) fn exists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let scripts = scripting(ctx.server()).scripts.view();
    reply.array(args.len() - 2);
    args[2..].iter().for_each(|digest| reply.flag(scripts.named(digest).is_some()));
    Ok(())
}

pub(super) fn explain(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let cached = scripting(ctx.server()).scripts.view().named(args[2]).ok_or(NO_SCRIPT)?;
    super::explain(&cached.script.scope, reply);
    Ok(())
}

pub(super) fn flush(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 3 || args.get(2).is_some_and(|mode| !is_flush_mode(mode)) {
        return Err(Error::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    scripting(ctx.server()).scripts.flush();
    reply.ok();
    Ok(())
}

pub(super) fn debug(_: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match &*keyword(args[2]) {
        b"NO" => reply.ok(),
        b"YES" | b"SYNC" => {
            return Err(Error::new(
                "ERR SCRIPT DEBUG is not supported: Slotwise has no Lua debugger",
            ));
        }
        _ => return Err(Error::new("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}
