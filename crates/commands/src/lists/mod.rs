//! Lists. `ends` pushes and pops, `moves` carries an element from one list to another, and
//! `middle` works by index or by value.

mod ends;
mod middle;
mod moves;
#[cfg(test)]
mod tests;

use slotwise_collections::list::End;
use slotwise_collections::list::End::{Back, Front};
use slotwise_engine::keyspace::Wakes;
use slotwise_engine::types::list::{TYPE_NAME, block_limit};
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, Flags, KeyFlags, KeySpec, Outcome, Wait,
    flags, keyword,
};

pub(crate) static FAMILY: Family = Family::new("list", Acl::LIST, COMMANDS);

const PUSH: Flags = flags!(Flags: WRITE | DENYOOM | FAST);
const POP: Flags = flags!(Flags: WRITE | FAST);
const GROW: Flags = flags!(Flags: WRITE | DENYOOM);
const WAIT_TO_POP: Flags = flags!(Flags: WRITE | BLOCKING | WAITS_FOR_KEY);
const WAIT_TO_MOVE: Flags = flags!(Flags: WRITE | DENYOOM | BLOCKING | WAITS_FOR_KEY);

const TAKE: KeyFlags = flags!(KeyFlags: RW | ACCESS | DELETE);
const READS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];
const INSERTS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | INSERT))];
const DELETES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))];
const TAKES: &[KeySpec] = &[KeySpec::at(1, TAKE)];
const TAKES_FROM_ANY: &[KeySpec] = &[KeySpec::range(1, -2, 1, TAKE)];
const MOVES: &[KeySpec] = &[KeySpec::at(1, TAKE), KeySpec::at(2, flags!(KeyFlags: RW | INSERT))];

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("lpush", -3, PUSH, |ctx, args, reply| ends::push(ctx, args, reply, Front))
        .keys(INSERTS)
        .prefetch_values()
        .doc("1.0.0", "key element [element ...]", "Adds elements at the front of a list, one after another."),
    Command::new("rpush", -3, PUSH, |ctx, args, reply| ends::push(ctx, args, reply, Back))
        .keys(INSERTS)
        .prefetch_values()
        .doc("1.0.0", "key element [element ...]", "Adds elements at the back of a list."),
    Command::new("lpushx", -3, PUSH, |ctx, args, reply| ends::push_if_exists(ctx, args, reply, Front))
        .keys(INSERTS)
        .prefetch_values()
        .doc("2.2.0", "key element [element ...]", "As LPUSH, but never creates the list."),
    Command::new("rpushx", -3, PUSH, |ctx, args, reply| ends::push_if_exists(ctx, args, reply, Back))
        .keys(INSERTS)
        .prefetch_values()
        .doc("2.2.0", "key element [element ...]", "As RPUSH, but never creates the list."),
    Command::new("lpop", -2, POP, |ctx, args, reply| ends::pop(ctx, args, reply, Front))
        .effort(Effort::COUNTED)
        .keys(TAKES)
        .prefetch_values()
        .doc("1.0.0", "key [count]", "Takes elements from the front of a list."),
    Command::new("rpop", -2, POP, |ctx, args, reply| ends::pop(ctx, args, reply, Back))
        .effort(Effort::COUNTED)
        .keys(TAKES)
        .prefetch_values()
        .doc("1.0.0", "key [count]", "Takes elements from the back of a list."),
    Command::new("blpop", -3, WAIT_TO_POP, |ctx, args, reply| ends::blocking_pop(ctx, args, reply, Front))
        .effort(Effort::Brief)
        .keys(TAKES_FROM_ANY)
        .prefetch_values()
        .doc("2.0.0", "key [key ...] timeout", "Takes the front element of the first list that has one, or waits for it."),
    Command::new("brpop", -3, WAIT_TO_POP, |ctx, args, reply| ends::blocking_pop(ctx, args, reply, Back))
        .effort(Effort::Brief)
        .keys(TAKES_FROM_ANY)
        .prefetch_values()
        .doc("2.0.0", "key [key ...] timeout", "Takes the back element of the first list that has one, or waits for it."),
    Command::new("lmpop", -4, Flags::WRITE, ends::lmpop)
        .effort(Effort::FEW_OR_COUNT)
        .keys(&[KeySpec::counted(1, 1, TAKE)])
        .prefetch_values()
        .doc("7.0.0", "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", "Takes elements from the first list that has any."),
    Command::new("blmpop", -5, WAIT_TO_POP, ends::blmpop)
        .effort(Effort::FEW_OR_COUNT)
        .keys(&[KeySpec::counted(2, 1, TAKE)])
        .prefetch_values()
        .doc("7.0.0", "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", "As LMPOP, but waits if no list has elements."),

    Command::new("lmove", 5, GROW, moves::lmove)
        .effort(Effort::Brief)
        .keys(MOVES)
        .prefetch_values()
        .doc("6.2.0", "source destination <LEFT | RIGHT> <LEFT | RIGHT>", "Moves an element from an end of one list to an end of another."),
    Command::new("blmove", 6, WAIT_TO_MOVE, moves::blmove)
        .effort(Effort::Brief)
        .keys(MOVES)
        .prefetch_values()
        .doc("6.2.0", "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout", "As LMOVE, but waits if the source has no element."),
    Command::new("rpoplpush", 3, GROW, moves::rpoplpush)
        .effort(Effort::Brief)
        .keys(MOVES)
        .prefetch_values()
        .doc("1.2.0", "source destination", "An older form of LMOVE with RIGHT LEFT."),
    Command::new("brpoplpush", 4, WAIT_TO_MOVE, moves::brpoplpush)
        .effort(Effort::Brief)
        .keys(MOVES)
        .prefetch_values()
        .doc("2.2.0", "source destination timeout", "An older form of BLMOVE with RIGHT LEFT."),

    Command::new("llen", 2, flags!(Flags: READONLY | FAST), middle::llen)
        .keys(&[KeySpec::at(1, KeyFlags::RO)])
        .prefetch_values()
        .doc("1.0.0", "key", "Counts a list's elements."),
    Command::new("lindex", 3, Flags::READONLY, middle::lindex)
        .effort(Effort::Blocks)
        .keys(READS)
        .prefetch_values()
        .doc("1.0.0", "key index", "Reads the element at an index."),
    Command::new("lrange", 4, Flags::READONLY, middle::lrange)
        .effort(Effort::INDEXES)
        .keys(READS)
        .prefetch_values()
        .doc("1.0.0", "key start stop", "Reads the elements from one index to another."),
    Command::new("lpos", -3, Flags::READONLY, middle::lpos)
        .keys(READS)
        .prefetch_values()
        .doc("6.0.6", "key element [RANK rank] [COUNT num-matches] [MAXLEN len]", "Finds where in a list an element occurs."),
    Command::new("lset", 4, GROW, middle::lset)
        .effort(Effort::Blocks)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))])
        .prefetch_values()
        .doc("1.0.0", "key index element", "Overwrites the element at an index."),
    Command::new("linsert", 5, GROW, middle::linsert)
        .keys(INSERTS)
        .prefetch_values()
        .doc("2.2.0", "key <BEFORE | AFTER> pivot element", "Adds an element beside the first occurrence of another."),
    Command::new("lrem", 4, Flags::WRITE, middle::lrem)
        .keys(DELETES)
        .prefetch_values()
        .doc("1.0.0", "key count element", "Removes the first, the last or all occurrences of an element."),
    Command::new("ltrim", 4, Flags::WRITE, middle::ltrim)
        .effort(Effort::Blocks)
        .keys(DELETES)
        .prefetch_values()
        .doc("1.0.0", "key start stop", "Keeps only the elements from one index to another."),
];

fn parse_end(arg: &[u8]) -> Outcome<End> {
    match &*keyword(arg) {
        b"LEFT" => Ok(Front),
        b"RIGHT" => Ok(Back),
        _ => Err(Error::SYNTAX),
    }
}

/// The name of the command, and of the event, for a push at `end`.
fn push_name(end: End) -> &'static str {
    if end == Front { "lpush" } else { "rpush" }
}

/// The name of the command, and of the event, for a pop at `end`.
fn pop_name(end: End) -> &'static str {
    if end == Front { "lpop" } else { "rpop" }
}

/// Has the client wait for a list at one of `keys`. False if the client cannot wait.
fn wait_for_list(ctx: &mut Context, keys: Args, deadline: Option<u64>) -> bool {
    ctx.block(Wait { keys, wakes: Wakes::On(TYPE_NAME), deadline, retry_with: None })
}
