//! Sets: the commands on one set's members in `members`, and those that combine sets in `algebra`.

mod algebra;
mod members;
#[cfg(test)]
mod tests;

use slotwise_engine::types::set::limits;
use slotwise_engine::{Acl, Command, Effort, Family, Flags, KeyFlags, KeySpec, flags};

pub(crate) static FAMILY: Family = Family::new("set", Acl::SET, COMMANDS);

const READ: Flags = flags!(Flags: READONLY | FAST);
const WRITE: Flags = flags!(Flags: WRITE | FAST);
const STORE: Flags = flags!(Flags: WRITE | DENYOOM);

const SOURCE: KeyFlags = flags!(KeyFlags: RO | ACCESS);
const TAKEN_FROM: KeySpec = KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | DELETE));
const INSPECTS: &[KeySpec] = &[KeySpec::at(1, KeyFlags::RO)];
const READS: &[KeySpec] = &[KeySpec::at(1, SOURCE)];
const COMBINES: &[KeySpec] = &[KeySpec::range(1, -1, 1, SOURCE)];
const STORES: &[KeySpec] =
    &[KeySpec::at(1, flags!(KeyFlags: OW | UPDATE)), KeySpec::range(2, -1, 1, SOURCE)];

const ANY_ORDER: &[&str] = &["nondeterministic_output_order"];
const VARIES: &[&str] = &["nondeterministic_output"];

static COMMANDS: &[Command] = &[
    Command::new("sadd", -3, flags!(Flags: WRITE | DENYOOM | FAST), members::sadd)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | INSERT))])
        .prefetch(members::prefetch)
        .doc(
            "1.0.0",
            "key member [member ...]",
            "Puts members into a set, and counts the new ones.",
        ),
    Command::new("srem", -3, WRITE, members::srem)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))])
        .prefetch(members::prefetch)
        .doc(
            "1.0.0",
            "key member [member ...]",
            "Takes members out of a set; the key goes with the last.",
        ),
    Command::new("smove", 4, WRITE, members::smove)
        .keys(&[TAKEN_FROM, KeySpec::at(2, flags!(KeyFlags: RW | INSERT))])
        .prefetch(members::prefetch_moved)
        .doc(
            "1.0.0",
            "source destination member",
            "Transfers a member between two sets in one step.",
        ),
    Command::new("spop", -2, WRITE, members::spop)
        .effort(Effort::COUNTED)
        .keys(&[TAKEN_FROM])
        .tips(VARIES)
        .prefetch_values()
        .doc("1.0.0", "key [count]", "Takes members out of a set by chance."),
    Command::new("scard", 2, READ, members::scard).keys(INSPECTS).doc(
        "1.0.0",
        "key",
        "Counts a set's members.",
    ),
    Command::new("sismember", 3, READ, members::sismember)
        .keys(INSPECTS)
        .prefetch(members::prefetch)
        .doc("1.0.0", "key member", "Says whether a set has a member."),
    Command::new("smismember", -3, READ, members::smismember)
        .keys(READS)
        .prefetch(members::prefetch)
        .doc("6.2.0", "key member [member ...]", "Says for each member whether a set has it."),
    Command::new("smembers", 2, Flags::READONLY, members::smembers)
        .keys(READS)
        .tips(ANY_ORDER)
        .prefetch_values()
        .doc("1.0.0", "key", "Reads a whole set."),
    Command::new("srandmember", -2, Flags::READONLY, members::srandmember)
        .effort(Effort::PICKS)
        .keys(READS)
        .tips(VARIES)
        .prefetch_values()
        .doc("1.0.0", "key [count]", "Picks members by chance; a negative count allows repeats."),
    Command::new("sscan", -3, Flags::READONLY, members::sscan)
        .effort(Effort::FEW_OR_COUNT)
        .keys(READS)
        .tips(VARIES)
        .prefetch_values()
        .doc(
            "2.8.0",
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks through a set, a page a call.",
        ),
    Command::new("sinter", -2, Flags::READONLY, algebra::sinter)
        .effort(Effort::Intersection)
        .keys(COMBINES)
        .tips(ANY_ORDER)
        .prefetch_values()
        .doc("1.0.0", "key [key ...]", "Lists the members that all the sets have."),
    Command::new("sunion", -2, Flags::READONLY, algebra::sunion)
        .keys(COMBINES)
        .tips(ANY_ORDER)
        .prefetch_values()
        .doc("1.0.0", "key [key ...]", "Lists the members that any of the sets has."),
    Command::new("sdiff", -2, Flags::READONLY, algebra::sdiff)
        .keys(COMBINES)
        .tips(ANY_ORDER)
        .prefetch_values()
        .doc("1.0.0", "key [key ...]", "Lists the members that only the first set has."),
    Command::new("sinterstore", -3, STORE, algebra::sinterstore)
        .effort(Effort::Intersection)
        .keys(STORES)
        .prefetch_values()
        .doc("1.0.0", "destination key [key ...]", "Stores the members that all the sets have."),
    Command::new("sunionstore", -3, STORE, algebra::sunionstore)
        .keys(STORES)
        .prefetch_values()
        .doc("1.0.0", "destination key [key ...]", "Stores the members that any of the sets has."),
    Command::new("sdiffstore", -3, STORE, algebra::sdiffstore).keys(STORES).prefetch_values().doc(
        "1.0.0",
        "destination key [key ...]",
        "Stores the members that only the first set has.",
    ),
    Command::new("sintercard", -3, Flags::READONLY, algebra::sintercard)
        .effort(Effort::Intersection)
        .keys(&[KeySpec::counted(1, 1, SOURCE)])
        .prefetch_values()
        .doc(
            "7.0.0",
            "numkeys key [key ...] [LIMIT limit]",
            "Counts the members that all the sets have.",
        ),
];
