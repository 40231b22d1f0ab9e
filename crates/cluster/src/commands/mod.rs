//! The table of CLUSTER's subcommands.

mod ownership;
mod roles;
pub(crate) mod slots;
mod topology;

use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Flags, Outcome, Reach, flags, help,
    require_cluster_mode,
};

use crate::membership::Cluster;
use crate::{migration, report};

pub static FAMILIES: &[&Family] = &[&CLUSTER, &migration::FAMILY];

static CLUSTER: Family = Family::new("cluster", Acl::empty(), COMMANDS)
    .state::<Cluster>()
    .info(report::info)
    .metrics(report::metrics);

const ANYTIME: Flags = flags!(Flags: LOADING | STALE);
const ADMIN: Flags = ANYTIME.union(Flags::ADMIN);
const CHANGES_CLUSTER: Flags = flags!(Flags: ADMIN | STALE | NO_ASYNC_LOADING);
const REROUTES: Flags = CHANGES_CLUSTER.union(Flags::GLOBAL);
const VARIES: &[&str] = &["nondeterministic_output"];

/// A handler that works only in cluster mode.
macro_rules! clustered {
    ($handler:expr) => {
        |ctx, args, reply| require_cluster_mode(ctx).and_then(|()| $handler(ctx, args, reply))
    };
}

/// A handler that works only on a member of a cluster, and not for a script.
macro_rules! member_only {
    ($handler:expr) => {
        |ctx, args, reply| require_member(ctx, args).and_then(|()| $handler(ctx, args, reply))
    };
}

static COMMANDS: &[Command] = &[Command::container("cluster", SUBCOMMANDS).doc(
    "3.0.0",
    "",
    "Describes and changes the cluster.",
)];

#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    Command::new("cluster|info", 2, ANYTIME, clustered!(topology::info)).tips(VARIES)
        .doc("3.0.0", "", "Reports the cluster's state."),
    Command::new("cluster|slots", 2, ANYTIME, clustered!(topology::slots)).tips(VARIES)
        .doc("3.0.0", "", "Lists the ranges of slots, each with its nodes' addresses."),
    Command::new("cluster|shards", 2, ANYTIME, clustered!(topology::shards)).tips(VARIES)
        .doc("7.0.0", "", "Lists the cluster's shards, each with its slots and nodes."),
    Command::new("cluster|nodes", 2, ANYTIME, clustered!(topology::nodes)).tips(VARIES)
        .doc("3.0.0", "", "Lists the nodes, as lines of text."),
    Command::new("cluster|myid", 2, ANYTIME, clustered!(topology::myid))
        .doc("3.0.0", "", "Gives this node's ID."),
    Command::new("cluster|myshardid", 2, ANYTIME, clustered!(topology::myshardid)).tips(VARIES)
        .doc("7.2.0", "", "Gives the ID of this node's shard of the cluster."),
    Command::new("cluster|links", 2, ANYTIME, clustered!(topology::links)).tips(VARIES)
        .doc("7.0.0", "", "Lists the links of the cluster bus."),
    Command::new("cluster|replicas", 3, ADMIN, clustered!(topology::replicas)).tips(VARIES)
        .doc("5.0.0", "node-id", "Lists a primary's replicas."),
    Command::new("cluster|slaves", 3, ADMIN, clustered!(topology::replicas)).tips(VARIES)
        .doc("3.0.0", "node-id", "The older name of REPLICAS."),
    Command::new("cluster|count-failure-reports", 3, ADMIN, clustered!(topology::failure_reports)).tips(VARIES)
        .doc("3.0.0", "node-id", "Counts the primaries that suspect a node."),
    Command::new("cluster|keyslot", 3, ANYTIME, clustered!(slots::keyslot))
        .doc("3.0.0", "name", "Gives the slot of a key or a channel."),
    Command::new("cluster|countkeysinslot", 3, Flags::STALE, clustered!(slots::countkeysinslot))
        .reach(Reach::Decided(slots::shard_of_slot))
        .doc("3.0.0", "slot", "Counts a slot's keys."),
    Command::new("cluster|getkeysinslot", 4, Flags::STALE, clustered!(slots::getkeysinslot)).tips(VARIES)
        .reach(Reach::Decided(slots::shard_of_slot))
        .doc("3.0.0", "slot count", "Lists some of a slot's keys."),
    Command::gather::<slots::SlotStats>("cluster|slot-stats", -4, ANYTIME)
        .tips(&["nondeterministic_output", "request_policy:all_shards"])
        .doc("8.2.0", "<SLOTSRANGE start-slot end-slot | ORDERBY metric [LIMIT limit] [ASC | DESC]>",
            "Counts the keys of many slots."),
    Command::new("cluster|help", 2, ANYTIME, clustered!(help))
        .doc("5.0.0", "", "Lists these subcommands."),

    Command::new("cluster|addslots", -3, REROUTES, member_only!(ownership::listed::<true>))
        .doc("3.0.0", "slot [slot ...]", "Takes slots that have no owner."),
    Command::new("cluster|addslotsrange", -4, REROUTES, member_only!(ownership::ranges::<true>))
        .doc("7.0.0", "start-slot end-slot [start-slot end-slot ...]", "Takes ranges of slots that have no owner."),
    Command::new("cluster|bumpepoch", 2, REROUTES, member_only!(roles::bumpepoch)).tips(VARIES)
        .doc("3.0.0", "", "Takes a new config epoch, unless this node's is the highest."),
    Command::new("cluster|delslots", -3, REROUTES, member_only!(ownership::listed::<false>))
        .doc("3.0.0", "slot [slot ...]", "Has this node forget who owns some slots."),
    Command::new("cluster|delslotsrange", -4, REROUTES, member_only!(ownership::ranges::<false>))
        .doc("7.0.0", "start-slot end-slot [start-slot end-slot ...]", "Has this node forget who owns some ranges of slots."),
    Command::new("cluster|failover", -2, REROUTES, member_only!(roles::failover))
        .doc("3.0.0", "[FORCE | TAKEOVER]", "Has this replica take its primary's place."),
    Command::new("cluster|flushslots", 2, REROUTES, member_only!(ownership::flushslots))
        .doc("3.0.0", "", "Gives up all slots of a node that has no keys."),
    Command::new("cluster|forget", 3, REROUTES, member_only!(roles::forget))
        .doc("3.0.0", "node-id", "Removes a node from the cluster."),
    Command::new("cluster|meet", -4, REROUTES, member_only!(roles::meet))
        .doc("3.0.0", "ip port [cluster-bus-port]", "Joins another node's cluster."),
    migration::MIGRATION,
    Command::new("cluster|replicate", 3, REROUTES, member_only!(roles::replicate))
        .doc("3.0.0", "node-id", "Makes this node a primary's replica."),
    Command::new("cluster|reset", -2, flags!(Flags: ADMIN | NOSCRIPT | STALE | GLOBAL), member_only!(roles::reset))
        .doc("3.0.0", "[HARD | SOFT]", "Has this node forget all others and its slots. A replica loses its keys."),
    Command::new("cluster|saveconfig", 2, REROUTES, member_only!(roles::saveconfig))
        .doc("3.0.0", "", "Writes `cluster-config-file`."),
    Command::new("cluster|set-config-epoch", 3, REROUTES, member_only!(roles::set_config_epoch))
        .doc("3.0.0", "config-epoch", "Gives a new node its first config epoch."),
    Command::new("cluster|setslot", -4, REROUTES, member_only!(ownership::setslot))
        .doc("3.0.0", "slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>",
            "Opens a slot for moving its keys, closes it, or names its owner."),

    migration::SYNCSLOTS,
    migration::FLUSHSLOT,
];

/// A script is refused because the calls that follow it have been routed already.
pub(crate) fn require_member(ctx: &mut Context, args: Args) -> Outcome {
    require_cluster_mode(ctx)?;
    if !ctx.settings().is_cluster_member() {
        Err(Error::join(&[
            b"ERR CLUSTER ",
            &args[1].to_ascii_uppercase(),
            b" is not supported: this node owns every slot, and joins no other",
        ]))
    } else if ctx.caller().in_script() {
        Err(Error::new("ERR This Redis command is not allowed from script"))
    } else {
        Ok(())
    }
}
