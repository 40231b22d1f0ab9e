//! The table of commands, and changing the primary.

use slotwise_config::Primary;
use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Flags, GlobalContext, Outcome, Reach, flags,
    keyword,
};
use slotwise_resp::{Reply, parse_integer};

use crate::primary::handshake;
use crate::state::ReplicationState;
use crate::{Replication, failover, report, waiting};

pub static FAMILIES: [&Family; 2] = [&REPLICATION, &WAITING];

static REPLICATION: Family = Family::new("server", Acl::empty(), COMMANDS)
    .state::<Replication>()
    .info(report::info)
    .after_resetstat(report::reset);

static WAITING: Family = Family::new("generic", Acl::CONNECTION, &[WAIT]);

const CHANGES_ROLE: Flags = flags!(Flags: ADMIN | NOSCRIPT | STALE | NO_ASYNC_LOADING | GLOBAL);
const STARTS_SYNC: Flags =
    flags!(Flags: ADMIN | NOSCRIPT | NO_ASYNC_LOADING | NO_MULTI | GLOBAL | SESSION);
const HANDSHAKE: Flags = flags!(Flags: ADMIN | NOSCRIPT | LOADING | STALE | ALLOW_BUSY);

static COMMANDS: &[Command] = &[
    Command::new("replicaof", 3, CHANGES_ROLE, replicaof).doc(
        "5.0.0",
        "<host port | NO ONE>",
        "Makes the server a replica of another, or a primary.",
    ),
    Command::new("slaveof", 3, CHANGES_ROLE, replicaof).doc(
        "1.0.0",
        "<host port | NO ONE>",
        "An older name for REPLICAOF.",
    ),
    Command::new(
        "failover",
        -1,
        flags!(Flags: ADMIN | NOSCRIPT | STALE | GLOBAL),
        failover::failover,
    )
    .doc(
        "6.2.0",
        "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
        "Changes places with a replica, once that has every write.",
    ),
    Command::new("role", 1, flags!(Flags: NOSCRIPT | LOADING | STALE | FAST), report::role)
        .acl(flags!(Acl: ADMIN | DANGEROUS))
        .doc("2.8.12", "", "Says whether the server is a primary or a replica, and how far it is."),
    Command::new("psync", -3, STARTS_SYNC, handshake::psync).doc(
        "2.8.0",
        "replicationid offset",
        "For replicas: sends the writes from an offset on, after a full sync if need be.",
    ),
    Command::new("sync", 1, STARTS_SYNC, handshake::sync).doc(
        "1.0.0",
        "",
        "For replicas: sends a snapshot, and then every write.",
    ),
    Command::new("replconf", -1, HANDSHAKE.union(Flags::FROM_REPLICA), handshake::replconf)
        .reach(Reach::Nothing)
        .doc(
            "3.0.0",
            "[option value [option value ...]]",
            "For replicas: describes one, or says how far it is.",
        ),
];

const WAIT: Command = Command::new("wait", 3, flags!(Flags: BLOCKING | AFTER_LOG), waiting::wait)
    .reach(Reach::AnyShard)
    .tips(&["request_policy:all_shards", "response_policy:agg_min"])
    .doc(
        "3.0.0",
        "numreplicas timeout",
        "Waits until so many replicas have the connection's writes.",
    );

/// `None` for text that could not stay one value in INFO and in the configuration file.
pub(crate) fn host_name(text: &[u8]) -> Option<String> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b",=".contains(byte);
    (!text.is_empty() && text.iter().all(is_plain)).then(|| String::from_utf8_lossy(text).into())
}

fn replicaof(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if ctx.settings().in_cluster_mode() {
        return Err(Error::new("ERR REPLICAOF not allowed in cluster mode."));
    } else if ctx.status().is_paused_for_replicas {
        return Err(Error::new("ERR REPLICAOF not allowed while failing over."));
    }
    let current = ctx.settings().replicaof.as_ref();
    if (&*keyword(args[1]), &*keyword(args[2])) == (b"NO", b"ONE") {
        if current.is_some() {
            change_primary(&mut ctx.global(), None);
        }
    } else {
        let port = parse_integer(args[2]).and_then(|port| port.try_into().ok());
        let primary = Primary {
            port: port.ok_or(Error::new("ERR Invalid master port"))?,
            host: host_name(args[1]).ok_or(Error::new("ERR Invalid master host"))?,
        };
        // A replica that is backing off before its next full sync then tries at once.
        let is_backing_off = ReplicationState::of(ctx.server()).link.is_backing_off;
        if current.is_some_and(|current| failover::is_same(current, &primary)) && !is_backing_off {
            reply.status("OK Already connected to specified master");
            return Ok(());
        }
        change_primary(&mut ctx.global(), Some(primary));
    }
    reply.ok();
    Ok(())
}

/// Makes the server a replica of `primary`, or a primary. The link is opened, or the history
/// branched, when the effect log reaches the change.
pub(crate) fn change_primary(ctx: &mut GlobalContext, primary: Option<Primary>) {
    match &primary {
        Some(primary) => tracing::info!(%primary, "Becoming a replica"),
        None => tracing::info!("Becoming a primary"),
    }
    disconnect_primary(ctx);
    ctx.change_primary(primary);
}

/// Closes the link to the primary. Nothing more that has been received is applied.
pub(crate) fn disconnect_primary(ctx: &mut GlobalContext) {
    let client = ReplicationState::of(ctx.server()).link.client.take();
    ctx.disconnect(client.as_slice());
}
