//! The commands that save, and the one that stops the server.

use slotwise_config::Shutdown;
use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Flags, Info, Outcome, Reach, Server, SharedState,
    flags, keyword,
};
use slotwise_resp::Reply;

use crate::background::RunningSnapshot;
use crate::saves::{self, SAVE_FAILED, Saves};
use crate::{Persistence, StoredPosition, aof, replicas, shutdown};

pub static FAMILIES: [&Family; 2] = [&SAVING, &aof::commands::WAITING];

static SAVING: Family = Family::new("server", Acl::empty(), COMMANDS)
    .state::<Persistence>()
    .info(report)
    .metrics(|server, settings, metrics| {
        saves::report_metrics(server, metrics);
        aof::status::report_metrics(server, settings, metrics);
    })
    .after_flushall(saves::after_flushall)
    .after_resetstat(|ctx| {
        Saves::of(ctx.server()).attempts = 0;
        aof::status::reset(ctx.server());
    });

const SAVES: Flags = flags!(Flags: ADMIN | NOSCRIPT | NO_ASYNC_LOADING | GLOBAL);
const STOPS: Flags =
    flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE | NO_MULTI | ALLOW_BUSY | GLOBAL | AFTER_LOG);

static COMMANDS: &[Command] = &[
    Command::new("save", 1, SAVES.union(Flags::NO_MULTI), save).doc(
        "1.0.0",
        "",
        "Writes a snapshot while all other commands wait.",
    ),
    Command::new("bgsave", -1, SAVES, bgsave).doc(
        "1.0.0",
        "[SCHEDULE]",
        "Writes a snapshot of the data as it is now, in the background.",
    ),
    Command::new("lastsave", 1, flags!(Flags: LOADING | STALE | FAST), lastsave)
        .acl(flags!(Acl: ADMIN | DANGEROUS))
        .tips(&["nondeterministic_output"])
        .doc("1.0.0", "", "Gives the Unix time at which a snapshot was last completed."),
    Command::new("shutdown", -1, STOPS, shutdown).reach(Reach::Decided(shutdown_reach)).doc(
        "1.0.0",
        "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
        "Stops the server, after writing a snapshot if there are save points.",
    ),
    aof::commands::BGREWRITEAOF,
];

const SHUTDOWN_FAILED: &str = "ERR Errors trying to SHUTDOWN. Check logs.";

fn ensure_no_background_save(ctx: &Context) -> Outcome {
    match saves::background_save(ctx.server()) {
        Some(_) => Err(Error::new("ERR Background save already in progress")),
        None => Ok(()),
    }
}

fn save(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ensure_no_background_save(ctx)?;
    Saves::of(ctx.server()).attempts += 1;
    let client = ctx.caller().address.id;
    saves::save(&mut ctx.global(), Some(client)).map_err(|_| SAVE_FAILED)?;
    reply.ok();
    Ok(())
}

fn bgsave(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let may_wait = match args {
        [_] => false,
        [_, option] if &*keyword(option) == b"SCHEDULE" => true,
        _ => return Err(Error::SYNTAX),
    };
    ensure_no_background_save(ctx)?;
    let must_wait = RunningSnapshot::of(ctx.server()).is_some();
    // A snapshot inside a transaction would have half of the transaction.
    if ctx.in_transaction() || (must_wait && may_wait) {
        Saves::of(ctx.server()).is_scheduled = true;
        reply.status("Background saving scheduled");
    } else if must_wait {
        return Err(Error::new(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order to \
             schedule a BGSAVE whenever possible.",
        ));
    } else {
        saves::start_background_save(&mut ctx.global()).map_err(|_| SAVE_FAILED)?;
        reply.status("Background saving started");
    }
    Ok(())
}

fn lastsave(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(Saves::of(ctx.server()).last_time as i64);
    Ok(())
}

/// SHUTDOWN NOSAVE is the way out of a script that never gives its shards back.
fn shutdown_reach(server: &Server, shared: &SharedState, args: Args) -> Reach {
    let skips_saving = args.iter().any(|arg| Shutdown::named(arg) == Some(Shutdown::NOSAVE));
    if server.busy_reason().is_some() || (skips_saving && !shared.status.has_backlog) {
        Reach::Nothing
    } else {
        Reach::Everything
    }
}

fn shutdown(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let replicas = replicas::of(ctx.server());
    if args.len() > 1 && args[1..].iter().all(|arg| &*keyword(arg) == b"ABORT") {
        if !(ctx.holds_everything()
            && replicas.is_some_and(|replicas| replicas.abort_stop(&mut ctx.global())))
        {
            return Err(Error::new("ERR No shutdown in progress."));
        }
        reply.ok();
        return Ok(());
    }
    if !ctx.is_woken() {
        begin_shutdown(ctx, args)?;
    }
    // There is a reply only if the server stays up.
    let is_stopping = replicas.is_some_and(|replicas| replicas.is_stopping(ctx.server()));
    if is_stopping && ctx.block_keyless(None, args) {
        Ok(())
    } else {
        Err(Error::new(SHUTDOWN_FAILED))
    }
}

fn begin_shutdown(ctx: &mut Context, args: Args) -> Outcome {
    let options: Option<Shutdown> = args[1..].iter().map(|arg| Shutdown::named(arg)).collect();
    let options = options.filter(|options| !options.is_contradictory()).ok_or(Error::SYNTAX)?;
    if !ctx.holds_everything() && !options.contains(Shutdown::NOSAVE) {
        return Err(Error::new(ctx.server().busy_reason().unwrap_or(SHUTDOWN_FAILED)));
    }
    tracing::info!(client = ctx.caller().address.id, "Stopping");
    match ctx.holds_everything() {
        true => shutdown::stop(&mut ctx.global(), options, || {}),
        false => shutdown::exit_if_aof_is_complete(ctx.server(), options, StoredPosition::None),
    }
    Ok(())
}

fn report(ctx: &Context, info: &mut Info) {
    saves::report(ctx, info);
    aof::status::report(ctx, info);
    Persistence::of(ctx.server()).progress.lock().report(ctx, info);
}
