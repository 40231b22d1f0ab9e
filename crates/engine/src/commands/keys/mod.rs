//! Removing, inspecting and moving keys of any type.

mod moving;

pub use moving::place;
use slotwise_resp::Reply;

use super::help;
use crate::{
    Acl, Args, Command, Context, Effort, Error, Family, Flags, KeySpec, Links, Merge, Outcome,
    Reach, flags,
};

pub(super) static FAMILY: Family = Family::new("generic", Acl::KEYSPACE, COMMANDS);

const FAST_READ: Flags = flags!(Flags: READONLY | FAST);
const FAST_WRITE: Flags = flags!(Flags: WRITE | FAST);
const SUMMED: &[&str] = &["request_policy:multi_shard", "response_policy:agg_sum"];
const VARIES: &[&str] = &["nondeterministic_output"];
const REMOVED: &[KeySpec] = &[KeySpec::range(1, -1, 1, flags!(KeyFlags: RM | DELETE))];
const COUNTED: &[KeySpec] = &[KeySpec::range(1, -1, 1, flags!(KeyFlags: RO))];
const INSPECTED: &[KeySpec] = &[KeySpec::at(2, flags!(KeyFlags: RO))];
const MOVES_LINKS: fn(Args) -> Option<Links> = |_| Some(Links::Moved);
const RENAMED: KeySpec = KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | DELETE));
const REPLACED: KeySpec = KeySpec::at(2, flags!(KeyFlags: OW | UPDATE));

static COMMANDS: &[Command] = &[
    Command::new("del", -2, Flags::WRITE, del)
        .effort(Effort::Brief)
        .keys(REMOVED)
        .reach(Reach::Split(Merge::Sum))
        .tips(SUMMED)
        .doc("1.0.0", "key [key ...]", "Removes keys. Large values are freed in the background."),
    Command::new("unlink", -2, FAST_WRITE, del)
        .keys(REMOVED)
        .reach(Reach::Split(Merge::Sum))
        .tips(SUMMED)
        .doc("4.0.0", "key [key ...]", "Removes keys, as DEL does."),
    Command::new("exists", -2, FAST_READ, exists)
        .keys(COUNTED)
        .reach(Reach::Split(Merge::Sum))
        .tips(SUMMED)
        .doc("1.0.0", "key [key ...]", "Counts how many of the keys exist."),
    Command::new("touch", -2, FAST_READ, touch)
        .keys(COUNTED)
        .reach(Reach::Split(Merge::Sum))
        .tips(SUMMED)
        .doc("3.2.1", "key [key ...]", "Accesses keys, and counts those that exist."),
    Command::new("type", 2, FAST_READ, type_name)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO))])
        .doc("1.0.0", "key", "Names the type of a key's value."),
    Command::container("object", OBJECT).doc("2.2.3", "", "Shows how values are stored."),
    Command::new("rename", 3, Flags::WRITE, moving::rename)
        .effort(Effort::Brief)
        .links(MOVES_LINKS)
        .keys(&[RENAMED, REPLACED])
        .doc("1.0.0", "key newkey", "Gives a key another name, replacing any key that had it."),
    Command::new("renamenx", 3, FAST_WRITE, moving::renamenx)
        .links(MOVES_LINKS)
        .keys(&[RENAMED, KeySpec::at(2, flags!(KeyFlags: OW | INSERT))])
        .doc("1.0.0", "key newkey", "Gives a key another name, if that name is free."),
    Command::new("copy", -3, flags!(Flags: WRITE | DENYOOM), moving::copy)
        .links(MOVES_LINKS)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS)), REPLACED])
        .prefetch_values()
        .doc(
            "6.2.0",
            "source destination [DB destination-db] [REPLACE]",
            "Duplicates a key with its expiry.",
        ),
    Command::new("move", 3, FAST_WRITE, moving::move_to_database)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))])
        .doc("1.0.0", "key db", "Takes a key to another database, if its name is free there."),
];

static OBJECT: &[Command] = &[
    Command::new("object|encoding", 3, Flags::READONLY, object_encoding)
        .effort(Effort::Brief)
        .keys(INSPECTED)
        .tips(VARIES)
        .doc("2.2.3", "key", "Gives Redis's name for the form in which a value is stored."),
    Command::new("object|refcount", 3, Flags::READONLY, object_refcount)
        .effort(Effort::Brief)
        .keys(INSPECTED)
        .tips(VARIES)
        .doc("2.2.3", "key", "Counts the keys that share a value, which is always one."),
    Command::new("object|freq", 3, Flags::READONLY, object_freq)
        .effort(Effort::Brief)
        .keys(INSPECTED)
        .tips(VARIES)
        .doc("4.0.0", "key", "Gives a key's counter of uses, under an LFU eviction policy."),
    Command::new("object|idletime", 3, Flags::READONLY, object_idletime)
        .effort(Effort::Brief)
        .keys(INSPECTED)
        .tips(VARIES)
        .doc("2.2.3", "key", "Tells how many seconds ago a key was last used."),
    Command::new("object|help", 2, flags!(Flags: LOADING | STALE), help).doc(
        "6.2.0",
        "",
        "Lists these subcommands.",
    ),
];

fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(args[1..].iter().filter(|key| ctx.delete(key)).count());
    Ok(())
}

fn exists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.untouched(|ctx| args[1..].iter().filter_map(|key| ctx.read(key)).count()));
    Ok(())
}

fn touch(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.untouched(|ctx| {
        let found = args[1..].iter().filter_map(|key| ctx.read(key));
        found.inspect(|item| ctx.touch_regardless(item)).count()
    }));
    Ok(())
}

fn type_name(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.status(ctx.untouched(|ctx| ctx.read(args[1]).map_or("none", |item| item.type_name())));
    Ok(())
}

fn object_encoding(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(ctx.inspect(args[2]).map(|item| item.encoding()));
    Ok(())
}

fn object_refcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match ctx.inspect(args[2]) {
        Some(_) => reply.integer(1),
        None => reply.null(),
    }
    Ok(())
}

fn object_freq(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match ctx.inspect(args[2]) {
        None => reply.null(),
        Some(item) if ctx.clock().counts_uses() => {
            reply.integer(ctx.clock().frequency(item.lru()).into())
        }
        Some(_) => return Err(untracked("not selected, access frequency")),
    }
    Ok(())
}

fn object_idletime(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match ctx.inspect(args[2]) {
        None => reply.null(),
        Some(_) if ctx.clock().counts_uses() => return Err(untracked("selected, idle time")),
        Some(item) => reply.integer(ctx.clock().idle_seconds(item.lru()) as i64),
    }
    Ok(())
}

fn untracked(reason: &str) -> Error {
    format!(
        "ERR An LFU maxmemory policy is {reason} not tracked. Please note that when switching between policies at \
         runtime LRU and LFU data will take some time to adjust."
    )
    .into()
}
