//! Streams.
//!
//! Unlike other collections, a stream stays when it is empty. Only a change to its entries breaks a
//! WATCH: what groups and consumers do is propagated, but breaks none.
//!
//! Entries may be on disk. So a command that reads or changes them has a [`Pinner`](slotwise_engine::Pinner)
//! beside its handler, and its handler changes nothing until all its pages are pinned.

mod add;
mod claim;
mod dead_letters;
mod delete;
mod effort;
mod id;
mod idempotency;
mod pending;
mod range;
mod read;
mod read_group;
mod report;
#[cfg(test)]
mod tests;
mod trim;
mod visit;
mod xgroup;
mod xinfo;

use slotwise_collections::stream::{BlockLimits, Direction, Pins};
use slotwise_config::{Events, Settings};
use slotwise_engine::types::stream::Stream;
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, KeyFlags, KeySpec, Outcome, flags, help,
};

pub(crate) static FAMILY: Family = Family::new("stream", Acl::STREAM, COMMANDS)
    .state::<dead_letters::Counts>()
    .info(report::info)
    .metrics(report::metrics)
    .after_resetstat(report::reset);

const READS: KeyFlags = flags!(KeyFlags: RO | ACCESS);
const INSERTS: KeyFlags = flags!(KeyFlags: RW | INSERT);
const UPDATES: KeyFlags = flags!(KeyFlags: RW | UPDATE);
const DELETES: KeyFlags = flags!(KeyFlags: RW | DELETE);
const VARIES: &[&str] = &["nondeterministic_output"];

static COMMANDS: &[Command] = &[
    Command::new("xadd", -5, flags!(Flags: WRITE | DENYOOM | FAST), add::xadd)
        .keys(&[KeySpec::at(1, UPDATES)])
        .pins(add::pin)
        .pins_only_if(add::has_options)
        .tips(VARIES)
        .doc("5.0.0", "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
             [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]", "Appends an entry, unless its producer has sent it before, and may trim the stream."),
    Command::new("xlen", 2, flags!(Flags: READONLY | FAST), range::xlen)
        .keys(&[KeySpec::at(1, KeyFlags::RO)])
        .prefetch_values()
        .doc("5.0.0", "key", "Counts a stream's entries."),
    Command::new("xrange", -4, flags!(Flags: READONLY), range::xrange)
        .effort(effort::FORWARD)
        .keys(&[KeySpec::at(1, READS)])
        .pins(|ctx, args, pins| range::pin(ctx, args, Direction::Forward, pins))
        .prefetch_values()
        .doc("5.0.0", "key start end [COUNT count]", "Reads the entries between two IDs, oldest first."),
    Command::new("xrevrange", -4, flags!(Flags: READONLY), range::xrevrange)
        .effort(effort::BACKWARD)
        .keys(&[KeySpec::at(1, READS)])
        .pins(|ctx, args, pins| range::pin(ctx, args, Direction::Backward, pins))
        .prefetch_values()
        .doc("5.0.0", "key end start [COUNT count]", "Reads the entries between two IDs, newest first."),
    Command::new("xread", -4, flags!(Flags: READONLY | BLOCKING), read::xread)
        .effort(effort::READ)
        .keys(&[KeySpec::half_after("STREAMS", 1, READS)])
        .pins(read::pin)
        .keys_by(read::find_keys)
        .blocks_only_with("BLOCK")
        .prefetch_values()
        .doc("5.0.0", "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]", "Reads what follows an ID in each of several streams, and may wait for it."),
    Command::new("xtrim", -4, flags!(Flags: WRITE), trim::xtrim)
        .effort(Effort::Blocks)
        .keys(&[KeySpec::at(1, DELETES)])
        .pins(trim::pin)
        .tips(VARIES)
        .prefetch_values()
        .doc("5.0.0", "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]", "Drops the oldest entries, down to a length or up to an ID."),
    Command::new("xdel", -3, flags!(Flags: WRITE | FAST), delete::xdel)
        .keys(&[KeySpec::at(1, DELETES)])
        .pins(delete::pin_for_xdel)
        .prefetch_values()
        .doc("5.0.0", "key id [id ...]", "Deletes entries by ID."),
    Command::new("xdelex", -5, flags!(Flags: WRITE | FAST), delete::xdelex)
        .keys(&[KeySpec::at(1, DELETES)])
        .pins(delete::pin_for_xdelex)
        .prefetch_values()
        .doc("8.2.0", "key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", "Deletes entries by ID, with a choice of what to do where groups refer to them."),
    Command::new("xsetid", -3, flags!(Flags: WRITE | DENYOOM | FAST), add::xsetid)
        .keys(&[KeySpec::at(1, UPDATES)])
        .pins(add::pin_last)
        .doc("5.0.0", "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]", "Sets a stream's last ID, and the counters from which lag is worked out."),
    Command::new("xcfgset", -2, flags!(Flags: WRITE | FAST), idempotency::xcfgset)
        .keys(&[KeySpec::at(1, UPDATES)])
        .doc("8.6.0", "key [IDMP-DURATION idmp-duration] [IDMP-MAXSIZE idmp-maxsize]", "Sets how long and how many idempotent IDs a stream remembers."),
    Command::new("xidmprecord", 5, flags!(Flags: WRITE | DENYOOM | FAST), idempotency::xidmprecord)
        .keys(&[KeySpec::at(1, UPDATES)])
        .pins(idempotency::pin)
        .doc("8.6.2", "key pid iid stream-id", "Gives an existing entry an idempotent ID, as replaying a log does."),
    Command::new("xreadgroup", -7, flags!(Flags: WRITE | BLOCKING), read_group::xreadgroup)
        .effort(effort::GROUP_READ)
        .keys(&[KeySpec::half_after("STREAMS", 4, READS)])
        .pins(read_group::pin)
        .redelivers(read_group::redelivers)
        .keys_by(read::find_keys)
        .blocks_only_with("BLOCK")
        .doc("5.0.0", "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] \
             STREAMS key [key ...] id [id ...]", "Gives a group's consumer new entries, idle ones or its own again, and may wait for them."),
    Command::new("xack", -4, flags!(Flags: WRITE | FAST), pending::xack)
        .keys(&[KeySpec::at(1, UPDATES)])
        .prefetch_values()
        .doc("5.0.0", "key group id [id ...]", "Marks a group's pending entries as handled."),
    Command::new("xackdel", -6, flags!(Flags: WRITE | FAST), delete::xackdel)
        .keys(&[KeySpec::at(1, UPDATES.union(DELETES))])
        .pins(delete::pin_for_xackdel)
        .prefetch_values()
        .doc("8.2.0", "key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", "Marks pending entries as handled, and deletes them."),
    Command::new("xnack", -7, flags!(Flags: WRITE | FAST), pending::xnack)
        .keys(&[KeySpec::at(1, UPDATES)])
        .pins(pending::pin)
        .redelivers(pending::is_fatal)
        .prefetch_values()
        .doc("8.8.0", "key group <SILENT | FAIL | FATAL> IDS numids id [id ...] [RETRYCOUNT count] [FORCE]", "Hands pending entries back, for any consumer to claim at once."),
    Command::new("xpending", -3, flags!(Flags: READONLY), pending::xpending)
        .effort(Effort::AtMost(listed_count))
        .keys(&[KeySpec::at(1, READS)])
        .tips(VARIES)
        .prefetch_values()
        .doc("5.0.0", "key group [[IDLE min-idle-time] start end count [consumer]]", "Sums up or lists what a group has not acknowledged."),
    Command::new("xclaim", -6, flags!(Flags: WRITE | FAST), claim::xclaim)
        .keys(&[KeySpec::at(1, UPDATES)])
        .pins(claim::pin_for_xclaim)
        .redelivers(|args| claim::delivers(&args[5..]))
        .tips(VARIES)
        .prefetch_values()
        .doc("5.0.0", "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] \
             [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]", "Moves the named pending entries to a consumer if they are idle enough."),
    Command::new("xautoclaim", -6, flags!(Flags: WRITE | FAST), claim::xautoclaim)
        .effort(Effort::FEW_OR_COUNT)
        .keys(&[KeySpec::at(1, DELETES)])
        .pins(claim::pin_for_xautoclaim)
        .redelivers(|args| claim::delivers(&args[6..]))
        .tips(VARIES)
        .prefetch_values()
        .doc("6.2.0", "key group consumer min-idle-time start [COUNT count] [JUSTID]", "Scans for pending entries that are idle enough, and moves them to a consumer."),
    Command::container("xgroup", XGROUP).doc("5.0.0", "", "Manages groups and their consumers."),
    Command::container("xinfo", XINFO).doc("5.0.0", "", "Describes streams, groups and consumers."),
];

static XGROUP: &[Command] = &[
    Command::new("xgroup|create", -5, flags!(Flags: WRITE | DENYOOM), xgroup::create)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(2, INSERTS)])
        .doc(
            "5.0.0",
            "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
            "Adds a group that reads on from an ID.",
        ),
    Command::new("xgroup|setid", -5, flags!(Flags: WRITE), xgroup::setid)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(2, UPDATES)])
        .doc(
            "5.0.0",
            "key group <id | $> [ENTRIESREAD entries-read]",
            "Moves the point from which a group reads on.",
        ),
    Command::new("xgroup|destroy", 4, flags!(Flags: WRITE), xgroup::destroy)
        .keys(&[KeySpec::at(2, DELETES)])
        .doc("5.0.0", "key group", "Removes a group with its consumers and pending entries."),
    Command::new(
        "xgroup|createconsumer",
        5,
        flags!(Flags: WRITE | DENYOOM),
        xgroup::create_consumer,
    )
    .effort(Effort::Brief)
    .keys(&[KeySpec::at(2, INSERTS)])
    .doc("6.2.0", "key group consumer", "Adds a consumer ahead of its first read."),
    Command::new("xgroup|delconsumer", 5, flags!(Flags: WRITE), xgroup::delete_consumer)
        .keys(&[KeySpec::at(2, DELETES)])
        .doc("5.0.0", "key group consumer", "Removes a consumer with its pending entries."),
    Command::new("xgroup|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "5.0.0",
        "",
        "Lists these subcommands.",
    ),
];

static XINFO: &[Command] = &[
    Command::new("xinfo|stream", -3, flags!(Flags: READONLY), xinfo::stream)
        .effort(Effort::FEW_OR_COUNT)
        .keys(&[KeySpec::at(2, READS)])
        .pins(xinfo::pin)
        .doc(
            "5.0.0",
            "key [FULL [COUNT count]]",
            "Shows a stream's counters and ends or, in full, its entries and groups.",
        ),
    Command::new("xinfo|groups", 3, flags!(Flags: READONLY), xinfo::groups)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(2, READS)])
        .doc("5.0.0", "key", "Shows how far each group has read."),
    Command::new("xinfo|consumers", 4, flags!(Flags: READONLY), xinfo::consumers)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(2, READS)])
        .tips(VARIES)
        .doc(
            "5.0.0",
            "key group",
            "Shows each consumer's pending count and how long it has been quiet.",
        ),
    Command::new("xinfo|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "5.0.0",
        "",
        "Lists these subcommands.",
    ),
];

/// Looks up a stream for a consumer, which counts as a read although its group changes.
#[inline]
fn read_to_change<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<Option<&'c mut Stream>> {
    ctx.read(key);
    ctx.get_mut(key)
}

#[inline]
fn block_limits(settings: &Settings) -> BlockLimits {
    BlockLimits { entries: settings.stream_node_max_entries, bytes: settings.stream_node_max_bytes }
}

/// Pins the entries whose IDs `args` begin with.
fn pin_ids(ctx: &Context, key: &[u8], args: Args, pins: &Pins) -> Option<()> {
    let list = &ctx.paged_stream(key)?.entries.list;
    args.iter().map_while(|arg| id::exact(arg).ok()).for_each(|id| _ = list.pin(id, pins));
    Some(())
}

/// Reports a write that leaves the entries alone, and so breaks no WATCH.
fn changed_quietly(ctx: &mut Context, key: &[u8], event: &str) {
    ctx.mark_written();
    ctx.notify(key, Events::STREAM, event);
}

fn no_key_or_group(key: &[u8], group: &[u8], suffix: &[u8]) -> Error {
    Error::join(&[b"NOGROUP No such key '", key, b"' or consumer group '", group, b"'", suffix])
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    Error::join(&[b"NOGROUP No such consumer group '", group, b"' for key name '", key, b"'"])
}

fn bad_subcommand(args: Args) -> Error {
    let container = args[0].to_ascii_uppercase();
    Error::join(&[
        b"ERR unknown subcommand or wrong number of arguments for '",
        args[1],
        b"'. Try ",
        &container,
        b" HELP.",
    ])
}

/// The count of `XPENDING key group [IDLE time] start end count`. A summary lists no entries.
fn listed_count(args: Args) -> Option<usize> {
    let has_idle = args.get(3).is_some_and(|arg| arg.eq_ignore_ascii_case(b"IDLE"));
    let count = args.get(if has_idle { 7 } else { 5 });
    Some(count.and_then(|it| slotwise_resp::parse_integer(it)).map_or(0, |it| it.max(0) as usize))
}
