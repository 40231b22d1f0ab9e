//! What a client tells a node of a cluster about its own commands. CLUSTER itself is in the `cluster` crate.

use slotwise_config::Settings;
use slotwise_resp::Reply;

use crate::{Acl, Args, Command, Context, Error, Family, Flags, Modes, Outcome, Reach, flags};

pub(super) static FAMILY: Family = Family::new("cluster", Acl::CONNECTION, COMMANDS);

const ANYTIME: Flags = flags!(Flags: LOADING | STALE | FAST | SESSION);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("readonly", 1, ANYTIME, read_replicas::<true>).reach(Reach::Nothing)
        .doc("3.0.0", "", "Has a replica answer the client's reads instead of redirecting them."),
    Command::new("readwrite", 1, ANYTIME, read_replicas::<false>).reach(Reach::Nothing)
        .doc("3.0.0", "", "Takes READONLY back."),
    Command::new("asking", 1, flags!(Flags: FAST | SESSION), asking).reach(Reach::Nothing)
        .doc("3.0.0", "", "Admits the next command or transaction to a slot that is being imported."),
];

pub fn require_cluster_mode(ctx: &Context) -> Outcome {
    let disabled = Error::new("ERR This instance has cluster support disabled");
    ctx.settings().in_cluster_mode().then_some(()).ok_or(disabled)
}

/// For a command that needs more than the one database of cluster mode.
pub(super) fn forbid_in_cluster_mode(settings: &Settings, command: &str) -> Outcome {
    if settings.in_cluster_mode() {
        return Err(format!("ERR {command} is not allowed in cluster mode").into());
    }
    Ok(())
}

fn read_replicas<const DOES: bool>(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    require_cluster_mode(ctx)?;
    ctx.modes().set(Modes::READS_REPLICAS, DOES);
    reply.ok();
    Ok(())
}

fn asking(ctx: &mut Context, _: Args, reply: &mut Reply) -> Outcome {
    require_cluster_mode(ctx)?;
    let is_at_once = ctx.in_transaction() || ctx.caller().in_script();
    ctx.modes().insert(if is_at_once { Modes::ASKING } else { Modes::ASK_NEXT });
    reply.ok();
    Ok(())
}
