//! The expiry of keys of any type, and listing them.

mod expiry;
mod listing;

use slotwise_engine::{Acl, Command, Effort, Family, Flags, KeySpec, Reach, flags};

pub(crate) static FAMILY: Family = Family::new("generic", Acl::KEYSPACE, COMMANDS);

const FAST_READ: Flags = flags!(Flags: READONLY | FAST);
const FAST_WRITE: Flags = flags!(Flags: WRITE | FAST);
const VARIES: &[&str] = &["nondeterministic_output"];
const UPDATED: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))];
const READ: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];

static COMMANDS: &[Command] = &[
    Command::new("expire", -3, FAST_WRITE, expiry::expire).keys(UPDATED).doc(
        "1.0.0",
        "key seconds [NX | XX | GT | LT]",
        "Makes a key expire after some seconds.",
    ),
    Command::new("pexpire", -3, FAST_WRITE, expiry::pexpire).keys(UPDATED).doc(
        "2.6.0",
        "key milliseconds [NX | XX | GT | LT]",
        "Makes a key expire after some milliseconds.",
    ),
    Command::new("expireat", -3, FAST_WRITE, expiry::expireat).keys(UPDATED).doc(
        "1.2.0",
        "key unix-time-seconds [NX | XX | GT | LT]",
        "Makes a key expire at a given second.",
    ),
    Command::new("pexpireat", -3, FAST_WRITE, expiry::pexpireat).keys(UPDATED).doc(
        "2.6.0",
        "key unix-time-milliseconds [NX | XX | GT | LT]",
        "Makes a key expire at a given millisecond.",
    ),
    Command::new("persist", 2, FAST_WRITE, expiry::persist).keys(UPDATED).doc(
        "2.2.0",
        "key",
        "Keeps a key from expiring.",
    ),
    Command::new("ttl", 2, FAST_READ, expiry::ttl).keys(READ).tips(VARIES).doc(
        "1.0.0",
        "key",
        "Tells how many seconds a key has left.",
    ),
    Command::new("pttl", 2, FAST_READ, expiry::pttl).keys(READ).tips(VARIES).doc(
        "2.6.0",
        "key",
        "Tells how many milliseconds a key has left.",
    ),
    Command::new("expiretime", 2, FAST_READ, expiry::expiretime).keys(READ).doc(
        "7.0.0",
        "key",
        "Tells the second at which a key expires.",
    ),
    Command::new("pexpiretime", 2, FAST_READ, expiry::pexpiretime).keys(READ).doc(
        "7.0.0",
        "key",
        "Tells the millisecond at which a key expires.",
    ),
    Command::gather::<listing::Keys>("keys", 2, Flags::READONLY)
        .acl(flags!(Acl: KEYSPACE | DANGEROUS))
        .tips(&["request_policy:all_shards", "nondeterministic_output_order"])
        .doc("1.0.0", "pattern", "Lists every key that matches a pattern."),
    Command::gather::<listing::Scan>("scan", -2, Flags::READONLY)
        .effort(Effort::FEW_OR_COUNT)
        .reach(Reach::Decided(listing::Scan::reach))
        .tips(&["nondeterministic_output", "request_policy:special", "response_policy:special"])
        .doc(
            "2.8.0",
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists keys a few at a time.",
        ),
    Command::gather::<listing::RandomKey>("randomkey", 1, flags!(Flags: READONLY | BRIEF))
        .tips(&["request_policy:all_shards", "response_policy:special", "nondeterministic_output"])
        .doc("1.0.0", "", "Picks a key by chance."),
];
