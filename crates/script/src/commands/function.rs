//! FCALL and FUNCTION.

use slotwise_engine::rdb::{self, Libraries, Payload};
use slotwise_engine::{
    Args, Context, Error, Flags, Outcome, Reach, Server, SharedState, glob_matches, keyword,
};
use slotwise_resp::{Reply, parse_integer};

use super::{is_flush_mode, key_count, scripting};
use crate::execution::Call;
use crate::functions::{Function, Library, Policy};
use crate::running::{Kind, LongCall};

const NO_FUNCTION: Error = Error::new("ERR Function not found");
const ENGINE: &str = "LUA";

/// A missing function is an error that needs no shard in particular. If the function has been
/// loaded by the time the call would run, the epoch has moved on, or the same transaction holds all
/// shards.
pub(super) fn reach(server: &Server, shared: &SharedState, args: Args) -> Reach {
    let callable = scripting(server).functions.named(args[1]);
    callable.map_or(Reach::Keys, |callable| {
        let Function { scope, pace, .. } = callable.function();
        scope.reach(&shared.settings, pace)
    })
}

pub(super) fn flags(server: &Server, args: Args) -> Option<Flags> {
    let callable = scripting(server).functions.named(args[1])?;
    Some(callable.function().registration.flags.as_command_flags())
}

pub(super) fn fcall<const READ_ONLY: bool>(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    let scripting = scripting(ctx.server());
    let callable = scripting.functions.named(args[1]).ok_or(NO_FUNCTION)?;
    let claimed = parse_integer(args[2]).ok_or(Error::new("ERR Bad number of keys provided"))?;
    let Function { registration, scope, pace, usage } = callable.function();
    let call = Call {
        scripting,
        kind: Kind::Function,
        name: &registration.name,
        flags: Some(registration.flags),
        scope,
        pace,
        usage,
        command: args,
        key_count: key_count(claimed, args)?,
        read_only: READ_ONLY,
    };
    callable.with_loaded(ctx.settings().script_max_memory, |vm, handle| {
        call.run(ctx, vm, handle, reply)
    })
}

/// Propagates a change to the function libraries, and has calls that were planned before the change
/// planned again.
fn changed(ctx: &mut Context) {
    ctx.mark_written();
    ctx.global().advance_epoch();
}

pub(super) fn load(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (options, source) = (&args[2..args.len() - 1], args[args.len() - 1]);
    if let Some(unknown) = options.iter().find(|option| !option.eq_ignore_ascii_case(b"REPLACE")) {
        return Err(Error::join(&[b"ERR Unknown option given: ", unknown]));
    }
    reply.bulk(scripting(ctx.server()).functions.load(ctx, source, !options.is_empty())?);
    changed(ctx);
    Ok(())
}

pub(super) fn delete(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    scripting(ctx.server()).functions.delete(args[2])?;
    changed(ctx);
    reply.ok();
    Ok(())
}

pub(super) fn flush(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 3 {
        let lead = b"ERR unknown subcommand or wrong number of arguments for '";
        return Err(Error::join(&[lead, args[1], b"'. Try FUNCTION HELP."]));
    }
    if args.get(2).is_some_and(|mode| !is_flush_mode(mode)) {
        return Err(Error::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    scripting(ctx.server()).functions.flush();
    changed(ctx);
    reply.ok();
    Ok(())
}

pub(super) const LIBRARIES: Libraries = Libraries {
    save: |server, visit| {
        for library in scripting(server).functions.libraries() {
            visit(&library.source);
        }
    },
    load: |ctx, source| {
        scripting(ctx.server()).functions.load(ctx, source, false)?;
        ctx.global().advance_epoch();
        Ok(())
    },
    flush: |ctx| {
        scripting(ctx.server()).functions.flush();
        ctx.global().advance_epoch();
    },
};

pub(super) fn dump(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(rdb::dump_libraries(ctx));
    Ok(())
}

pub(super) fn restore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 4 {
        return Err(Error::subcommand_syntax(args));
    }
    let policy = match args.get(3).map(|policy| keyword(policy)).as_deref() {
        None | Some(b"APPEND") => Policy::Append,
        Some(b"REPLACE") => Policy::Replace,
        Some(b"FLUSH") => Policy::Flush,
        Some(_) => {
            return Err(Error::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let sources = Payload::open(args[2])?.libraries()?;
    scripting(ctx.server()).functions.restore(ctx, &sources, policy)?;
    changed(ctx);
    reply.ok();
    Ok(())
}

pub(super) fn list(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (mut pattern, mut with_code) = (None, false);
    let mut options = args[2..].iter();
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                let given =
                    options.next().ok_or(Error::new("ERR library name argument was not given"))?;
                pattern = Some(given.to_ascii_lowercase());
            }
            _ => return Err(Error::join(&[b"ERR Unknown argument ", option])),
        }
    }
    let mut libraries = scripting(ctx.server()).functions.libraries();
    if let Some(pattern) = pattern {
        libraries.retain(|library| glob_matches(&pattern, &library.name.to_ascii_lowercase()));
    }
    reply.array(libraries.len());
    libraries.iter().for_each(|library| describe_library(library, with_code, reply));
    Ok(())
}

fn describe_library(library: &Library, with_code: bool, reply: &mut Reply) {
    reply.map(3 + usize::from(with_code));
    reply.bulk("library_name");
    reply.bulk(&library.name);
    reply.bulk("engine");
    reply.bulk(ENGINE);
    reply.bulk("functions");
    reply.array(library.functions.len());
    for Function { registration, .. } in &library.functions {
        reply.map(3);
        reply.bulk("name");
        reply.bulk(&registration.name);
        reply.bulk("description");
        reply.bulk_or_null(registration.description.as_ref());
        reply.bulk("flags");
        reply.set(registration.flags.names().count());
        registration.flags.names().for_each(|name| reply.status(name));
    }
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.source);
    }
}

pub(super) fn explain(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let callable = scripting(ctx.server()).functions.named(args[2]).ok_or(NO_FUNCTION)?;
    super::explain(&callable.function().scope, reply);
    Ok(())
}

pub(super) fn stats(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let scripting = scripting(ctx.server());
    reply.map(2);
    reply.bulk("running_script");
    match scripting.running.of_kind(Kind::Function, ctx.settings())?.first() {
        Some(call) => describe_call(call, reply),
        None => reply.null(),
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk(ENGINE);
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(scripting.functions.library_count());
    reply.bulk("functions_count");
    reply.count(scripting.functions.function_count());
    Ok(())
}

fn describe_call(call: &LongCall, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("name");
    reply.bulk(&call.name);
    reply.bulk("command");
    reply.bulks(&call.command);
    reply.bulk("duration_ms");
    reply.count(call.started.elapsed().as_millis() as usize);
}
