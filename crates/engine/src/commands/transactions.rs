//! Transactions. The dispatcher does the queueing, since a transaction is planned as one unit.

use slotwise_resp::Reply;

use crate::{
    Acl, Args, Command, Context, Error, Family, Flags, KeySpec, Outcome, Reach, TransactionRole,
    flags,
};

pub(super) static FAMILY: Family = Family::new("transactions", Acl::TRANSACTION, COMMANDS);

const CONTROL: Flags = flags!(Flags: NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY);

static COMMANDS: &[Command] = &[
    Command::new("multi", 1, CONTROL, planned).role(TransactionRole::Multi).doc(
        "1.2.0",
        "",
        "Starts queueing commands for EXEC.",
    ),
    Command::new("exec", 1, flags!(Flags: NOSCRIPT | LOADING | STALE | SKIP_SLOWLOG), planned)
        .role(TransactionRole::Exec)
        .doc("1.2.0", "", "Runs the queued commands as one, on whichever shards their keys are."),
    Command::new("discard", 1, CONTROL, planned).role(TransactionRole::Discard).doc(
        "2.0.0",
        "",
        "Drops the queued commands, and ends any watch.",
    ),
    Command::new("watch", -2, CONTROL.union(Flags::SESSION), watch)
        .role(TransactionRole::Watch)
        .keys(&[KeySpec::range(1, -1, 1, flags!(KeyFlags: RO))])
        .doc(
            "2.2.0",
            "key [key ...]",
            "Makes the next EXEC fail if any of the keys changes first.",
        ),
    Command::new("unwatch", 1, CONTROL.union(Flags::SESSION), unwatch)
        .role(TransactionRole::Unwatch)
        .reach(Reach::Nothing)
        .doc("2.2.0", "", "Ends the watch on all keys."),
];

/// The planner acts on these commands' roles, and scripts may not call them.
fn planned(_: &mut Context, _: Args, _: &mut Reply) -> Outcome {
    Err(Error::new("ERR only a client can control a transaction"))
}

fn watch(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    args[1..].iter().for_each(|key| ctx.watch(key));
    reply.ok();
    Ok(())
}

fn unwatch(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    ctx.unwatch();
    reply.ok();
    Ok(())
}
