//! BGREWRITEAOF and WAITAOF.

use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Outcome, Reach, deadline_in_millis, flags, integer,
};
use slotwise_resp::Reply;

use super::rewrite;
use super::status::Status;
use crate::background::RunningSnapshot;
use crate::{Persistence, replicas};

pub(crate) const BGREWRITEAOF: Command = Command::new(
    "bgrewriteaof",
    1,
    flags!(Flags: ADMIN | NOSCRIPT | NO_ASYNC_LOADING | GLOBAL),
    bgrewriteaof,
)
.doc("1.0.0", "", "Replaces the append-only log with a copy of the data, in the background.");

pub(crate) static WAITING: Family = Family::new("generic", Acl::CONNECTION, &[WAITAOF]);

const WAITAOF: Command = Command::new("waitaof", 4, flags!(Flags: BLOCKING | AFTER_LOG), waitaof)
    .reach(Reach::AnyShard)
    .tips(&["request_policy:all_shards", "response_policy:agg_min"])
    .doc(
        "7.2.0",
        "numlocal numreplicas timeout",
        "Waits until the connection's writes are synced to the append-only logs, its own and its replicas'.",
    );

fn bgrewriteaof(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    let is_saving = RunningSnapshot::is_saving(ctx.server());
    let mut status = Status::of(ctx.server());
    let must_wait = is_saving || ctx.in_transaction() || status.is_retrying_write();
    if status.rewriting_since.is_some() || (status.is_rewrite_requested && !must_wait) {
        return Err(Error::new("ERR Background append only file rewriting already in progress"));
    }
    status.is_rewrite_requested = true;
    rewrite::start_soon(&Persistence::of(ctx.server()).shards());
    reply.status(if must_wait {
        "Background append only file rewriting scheduled"
    } else {
        "Background append only file rewriting started"
    });
    Ok(())
}

/// A blocked WAITAOF has its ticket and its replication offset as further arguments.
fn waitaof(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let wants_local = match integer(args[1])? {
        local @ (0 | 1) => local == 1,
        _ => {
            return Err(Error::new("ERR value is out of range, value must between 0 and 1"));
        }
    };
    let replicas = integer(args[2]).ok().filter(|&replicas| replicas >= 0);
    let wanted = replicas.ok_or(Error::NOT_POSITIVE)? as usize;
    let deadline = deadline_in_millis(args[3], ctx.timeout_clock())?;
    if ctx.settings().replicaof.is_some() {
        return Err(Error::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are \
             just local and are not propagated.",
        ));
    }
    if wants_local && !ctx.settings().appendonly {
        return Err(Error::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    let replicas = replicas::of(ctx.server());
    let offset = match args.get(5) {
        Some(offset) => integer(offset)? as u64,
        None => replicas.map_or(0, |replicas| replicas.last_write(ctx.server())),
    };
    let count = replicas.map_or(0, |replicas| replicas.count_synced(ctx, offset, wanted));
    // The check and the request for a retry are under one lock, so that no sync falls between them.
    let mut status = Status::of(ctx.server());
    let (ticket, is_synced) = match args.get(4) {
        Some(ticket) => {
            let ticket = integer(ticket)? as u64;
            (ticket, status.synced_ticket >= ticket)
        }
        None => {
            status.last_ticket += 1;
            (status.last_ticket, !ctx.is_ahead_of_log() && status.is_synced)
        }
    };
    let is_content = (is_synced || !wants_local) && count >= wanted;
    if wants_local && !is_content {
        status.waiting_shards |= ctx.keyless_shard();
    }
    drop(status);
    let state = [ticket, offset].map(|number| number.to_string());
    if is_content
        || !ctx.block_keyless(
            deadline,
            &[&args[..4], &state.each_ref().map(String::as_bytes)].concat(),
        )
    {
        reply.array(2);
        reply.flag(is_synced);
        reply.count(count);
    } else if args.len() == 4 {
        ctx.request_sync(ticket);
    }
    Ok(())
}
