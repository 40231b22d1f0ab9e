//! Cluster mode: one node that owns every slot, so that clients written for a cluster work.
//!
//! There is no bus and no other node. So no key is ever redirected, and a command's keys may be
//! in any slots, as they may outside cluster mode.

mod migration;
mod slots;
mod topology;

use slotwise_resp::Reply;

use slotwise_engine::{
    Acl, Args, Command, Context, Error, Family, Flags, Info, Outcome, Reach, flags, help,
    require_cluster_mode,
};

pub static FAMILIES: &[&Family] = &[&CLUSTER, &SERVER];

static CLUSTER: Family = Family::new("cluster", Acl::empty(), COMMANDS).info(report);
static SERVER: Family = Family::new("server", Acl::empty(), SERVER_COMMANDS);

const ANYTIME: Flags = flags!(Flags: LOADING | STALE);
const ADMIN: Flags = ANYTIME.union(Flags::ADMIN);
const CHANGES_CLUSTER: Flags = flags!(Flags: ADMIN | STALE | NO_ASYNC_LOADING);
const VARIES: &[&str] = &["nondeterministic_output"];

/// A handler that works only in cluster mode.
macro_rules! clustered {
    ($handler:expr) => {
        |ctx, args, reply| require_cluster_mode(ctx).and_then(|()| $handler(ctx, args, reply))
    };
}

static COMMANDS: &[Command] =
    &[Command::container("cluster", SUBCOMMANDS).doc("3.0.0", "", "Describes the cluster of one.")];

static SERVER_COMMANDS: &[Command] = &[Command::new(
    "trimslots",
    -5,
    Flags::WRITE,
    migration::trimslots,
)
.reach(Reach::Everything)
.acl(flags!(Acl: KEYSPACE | DANGEROUS))
.doc(
    "8.4.0",
    "RANGES numranges startslot endslot [startslot endslot ...]",
    "Removes the keys of slots that have moved away. Accepted only from a primary or a log.",
)];

#[rustfmt::skip]
static SUBCOMMANDS: &[Command] = &[
    Command::new("cluster|info", 2, ANYTIME, clustered!(topology::info)).tips(VARIES)
        .doc("3.0.0", "", "Reports the cluster's state."),
    Command::new("cluster|slots", 2, ANYTIME, clustered!(topology::slots)).tips(VARIES)
        .doc("3.0.0", "", "Gives the range of all slots, and this node's address."),
    Command::new("cluster|shards", 2, ANYTIME, clustered!(topology::shards)).tips(VARIES)
        .doc("7.0.0", "", "Gives the same as named fields."),
    Command::new("cluster|nodes", 2, ANYTIME, clustered!(topology::nodes)).tips(VARIES)
        .doc("3.0.0", "", "Gives the same as a line of text."),
    Command::new("cluster|myid", 2, ANYTIME, clustered!(topology::myid))
        .doc("3.0.0", "", "Gives this node's ID."),
    Command::new("cluster|myshardid", 2, ANYTIME, clustered!(topology::myshardid)).tips(VARIES)
        .doc("7.2.0", "", "Gives the ID of the cluster's one shard."),
    Command::new("cluster|links", 2, ANYTIME, clustered!(topology::links)).tips(VARIES)
        .doc("7.0.0", "", "Lists the links to other nodes: none."),
    Command::new("cluster|replicas", 3, ADMIN, clustered!(topology::replicas)).tips(VARIES)
        .doc("5.0.0", "node-id", "Lists the nodes that replicate this one: none."),
    Command::new("cluster|slaves", 3, ADMIN, clustered!(topology::replicas)).tips(VARIES)
        .doc("3.0.0", "node-id", "The older name of REPLICAS."),
    Command::new("cluster|count-failure-reports", 3, ADMIN, clustered!(topology::failure_reports)).tips(VARIES)
        .doc("3.0.0", "node-id", "Counts the nodes that suspect this one: none."),
    Command::new("cluster|keyslot", 3, ANYTIME, clustered!(slots::keyslot))
        .doc("3.0.0", "name", "Gives the slot of a key or a channel."),
    Command::new("cluster|countkeysinslot", 3, Flags::STALE, clustered!(slots::countkeysinslot))
        .reach(Reach::Decided(slots::shard_of_slot))
        .doc("3.0.0", "slot", "Counts a slot's keys, by reading all of its shard's."),
    Command::new("cluster|getkeysinslot", 4, Flags::STALE, clustered!(slots::getkeysinslot)).tips(VARIES)
        .reach(Reach::Decided(slots::shard_of_slot))
        .doc("3.0.0", "slot count", "Lists some of a slot's keys, by reading up to all of its shard's."),
    Command::gather::<slots::SlotStats>("cluster|slot-stats", -4, ANYTIME)
        .tips(&["nondeterministic_output", "request_policy:all_shards"])
        .doc("8.2.0", "<SLOTSRANGE start-slot end-slot | ORDERBY metric [LIMIT limit] [ASC | DESC]>",
            "Counts the keys of many slots, by reading all keys once."),
    Command::new("cluster|help", 2, ANYTIME, clustered!(help))
        .doc("5.0.0", "", "Lists these subcommands."),

    refused("cluster|addslots", -3, "3.0.0", "slot [slot ...]"),
    refused("cluster|addslotsrange", -4, "7.0.0", "start-slot end-slot [start-slot end-slot ...]"),
    refused("cluster|bumpepoch", 2, "3.0.0", "").tips(VARIES),
    refused("cluster|delslots", -3, "3.0.0", "slot [slot ...]"),
    refused("cluster|delslotsrange", -4, "7.0.0", "start-slot end-slot [start-slot end-slot ...]"),
    refused("cluster|failover", -2, "3.0.0", "[FORCE | TAKEOVER]"),
    refused("cluster|flushslots", 2, "3.0.0", ""),
    refused("cluster|forget", 3, "3.0.0", "node-id"),
    refused("cluster|meet", -4, "3.0.0", "ip port [cluster-bus-port]"),
    refused("cluster|migration", -4, "8.4.0",
        "<IMPORT start-slot end-slot [start-slot end-slot ...] | CANCEL <ID task-id | ALL> | STATUS <ID task-id | ALL>>"),
    refused("cluster|replicate", 3, "3.0.0", "node-id"),
    Command::new("cluster|reset", -2, flags!(Flags: ADMIN | NOSCRIPT | STALE), clustered!(refuse))
        .doc("3.0.0", "[HARD | SOFT]", REFUSED),
    refused("cluster|saveconfig", 2, "3.0.0", ""),
    refused("cluster|set-config-epoch", 3, "3.0.0", "config-epoch"),
    refused("cluster|setslot", -4, "3.0.0", "slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>"),

    Command::new("cluster|syncslots", -3, CHANGES_CLUSTER, migration::syncslots).tips(VARIES)
        .doc("8.4.0",
            "<SYNC task-id start-slot end-slot [start-slot end-slot ...] | RDBCHANNEL task-id | SNAPSHOT-EOF | STREAM-EOF \
             | ACK state offset | FAIL error | CONF option value [option value ...]>",
            "Reports a slot migration. Accepted only from a primary or a log."),
    Command::new("cluster|flushslot", -2, flags!(Flags: WRITE | ADMIN | NO_ASYNC_LOADING), migration::flushslot)
        .reach(Reach::Everything)
        .doc("8.8.0", "slot [ASYNC | SYNC]", "Removes a slot's keys. Accepted only from a Valkey primary or its log."),
];

const REFUSED: &str = "Refused: the cluster cannot change.";

/// A subcommand that would change the cluster's nodes, or who owns a slot.
const fn refused(
    name: &'static str,
    arity: isize,
    since: &'static str,
    syntax: &'static str,
) -> Command {
    Command::new(name, arity, CHANGES_CLUSTER, clustered!(refuse)).doc(since, syntax, REFUSED)
}

fn refuse(_: &mut Context, args: Args, _: &mut Reply) -> Outcome {
    Err(Error::join(&[
        b"ERR CLUSTER ",
        &args[1].to_ascii_uppercase(),
        b" is not supported: this node owns every slot, and joins no other",
    ]))
}

fn report(ctx: &Context, info: &mut Info) {
    info.field("Cluster", "cluster_enabled", u8::from(ctx.settings().in_cluster_mode()));
}
