//! The commands that rewrite the log and wait for it.

use std::sync::atomic::Ordering::Relaxed;

use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Flags, Mark, Outcome, Reach, deadline_in_millis,
    flags, integer,
};
use slotwise_resp::Reply;

use super::status::Status;
use super::{Aof, rewrite};
use crate::{Persistence, saves};

const WAIT_TIPS: &[&str] = &["request_policy:all_shards", "response_policy:agg_min"];

pub(crate) const BGREWRITEAOF: Command = Command::new(
    "bgrewriteaof",
    1,
    flags!(Flags: ADMIN | NOSCRIPT | NO_ASYNC_LOADING | GLOBAL),
    bgrewriteaof,
)
.doc("1.0.0", "", "Replaces the append-only log with a copy of the data, in the background.");

pub(crate) static WAITING: Family = Family::new("generic", Acl::CONNECTION, &[WAIT, WAITAOF]);

const WAIT: Command = Command::new("wait", 3, Flags::BLOCKING, wait).tips(WAIT_TIPS).doc(
    "3.0.0",
    "numreplicas timeout",
    "Waits until so many replicas have the connection's writes.",
);

// Holding all shards puts it behind every earlier write, and hands out tickets in the log's order.
const WAITAOF: Command = Command::new("waitaof", 4, Flags::BLOCKING, waitaof)
    .reach(Reach::Everything)
    .tips(WAIT_TIPS)
    .doc(
        "7.2.0",
        "numlocal numreplicas timeout",
        "Waits until the connection's writes are synced to the append-only log.",
    );

fn bgrewriteaof(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let is_saving = saves::background_save(ctx.server()).is_some();
    let mut status = Status::of(ctx.server());
    let must_wait = is_saving || ctx.in_transaction() || status.is_retrying_write();
    if status.rewriting_since.is_some() || (status.is_rewrite_requested && !must_wait) {
        return Err(Error::new("ERR Background append only file rewriting already in progress"));
    }
    status.is_rewrite_requested = true;
    rewrite::start_soon(&Persistence::of(ctx.server()).cluster());
    reply.status(if must_wait {
        "Background append only file rewriting scheduled"
    } else {
        "Background append only file rewriting started"
    });
    Ok(())
}

fn wait(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let replicas = integer(args[1])?;
    let deadline = deadline_in_millis(args[2], ctx.now())?;
    if replicas <= 0 || !ctx.block_keyless(deadline, args) {
        reply.integer(0);
    }
    Ok(())
}

/// While it waits, it has its ticket as a further argument.
fn waitaof(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let wants_local = match integer(args[1])? {
        local @ (0 | 1) => local == 1,
        _ => {
            return Err(Error::new("ERR value is out of range, value must between 0 and 1"));
        }
    };
    let replicas = integer(args[2]).ok().filter(|&replicas| replicas >= 0);
    let wants_replicas = replicas.ok_or(Error::NOT_POSITIVE)? > 0;
    let deadline = deadline_in_millis(args[3], ctx.now())?;
    if wants_local && !ctx.settings().appendonly {
        return Err(Error::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    let aof = Aof::of(ctx.server());
    let (ticket, is_synced) = match args.get(4) {
        Some(ticket) => {
            let ticket = integer(ticket)? as u64;
            (ticket, aof.status.lock().synced_ticket >= ticket)
        }
        None => (
            aof.last_ticket.fetch_add(1, Relaxed) + 1,
            !ctx.is_ahead_of_log() && aof.status.lock().is_synced,
        ),
    };
    let is_content = (is_synced || !wants_local) && !wants_replicas;
    if is_content
        || !ctx.block_keyless(deadline, &[&args[..4], &[ticket.to_string().as_bytes()]].concat())
    {
        reply.array(2);
        reply.flag(is_synced);
        reply.integer(0);
    } else if args.len() == 4 {
        ctx.mark_log(Mark::Sync { ticket });
    }
    Ok(())
}
