//! Hashes: maps of fields, each of which may expire. Every handler reaches its hash through [`access`].
//!
//! - `read`, `write`: the plain commands.
//! - `expiry`: the commands that set and read expiry times, with their arguments in `clauses`.

mod clauses;
mod expiry;
mod prefetch;
mod read;
#[cfg(test)]
mod tests;
mod write;

use slotwise_engine::types::hash::{access, limits};
use slotwise_engine::{Acl, Command, Effort, Family, Flags, KeySpec, flags};

pub(crate) static FAMILY: Family = Family::new("hash", Acl::HASH, COMMANDS);

const READ: Flags = flags!(Flags: READONLY | FAST);
const WRITE: Flags = flags!(Flags: WRITE | FAST);
const GROW: Flags = flags!(Flags: WRITE | DENYOOM | FAST);

const INSPECTS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO))];
const READS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];
const UPDATES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))];
const READS_AND_UPDATES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))];

const ANY_ORDER: &[&str] = &["nondeterministic_output_order"];
const VARIES: &[&str] = &["nondeterministic_output"];

const FIELDS: &str = "key FIELDS numfields field [field ...]";

static COMMANDS: &[Command] = &[
    Command::new("hget", 3, READ, read::hget).keys(READS).prefetch(prefetch::fields).doc("2.0.0", "key field", "Reads one field of a hash."),
    Command::new("hmget", -3, READ, read::hmget).keys(READS).prefetch(prefetch::fields).doc("2.0.0", "key field [field ...]", "Reads several fields of a hash."),
    Command::new("hexists", 3, READ, read::hexists).keys(INSPECTS).prefetch(prefetch::fields).doc("2.0.0", "key field", "Says whether a hash has a field."),
    Command::new("hstrlen", 3, READ, read::hstrlen).keys(INSPECTS).prefetch(prefetch::fields).doc("3.2.0", "key field", "Measures a field's value in bytes."),
    Command::new("hlen", 2, READ, read::hlen).keys(INSPECTS).doc("2.0.0", "key", "Counts a hash's fields."),
    Command::new("hgetall", 2, Flags::READONLY, read::hgetall).keys(READS).tips(ANY_ORDER).prefetch_values().doc("2.0.0", "key", "Reads a whole hash."),
    Command::new("hkeys", 2, Flags::READONLY, read::hkeys).keys(READS).tips(ANY_ORDER).prefetch_values().doc("2.0.0", "key", "Lists a hash's field names."),
    Command::new("hvals", 2, Flags::READONLY, read::hvals).keys(READS).tips(ANY_ORDER).prefetch_values().doc("2.0.0", "key", "Lists a hash's values."),
    Command::new("hrandfield", -2, Flags::READONLY, read::hrandfield).effort(Effort::PICKS).keys(READS).tips(VARIES).prefetch_values().doc("6.2.0", "key [count [WITHVALUES]]", "Picks fields by chance; a negative count allows repeats."),
    Command::new("hscan", -3, Flags::READONLY, read::hscan).effort(Effort::FEW_OR_COUNT).keys(READS).tips(VARIES).prefetch_values().doc("2.8.0", "key cursor [MATCH pattern] [COUNT count] [NOVALUES]", "Walks through a hash, a page a call."),
    Command::new("hset", -4, GROW, write::hset).keys(UPDATES).prefetch(prefetch::pairs).doc("2.0.0", "key field value [field value ...]", "Stores fields, and counts the new ones."),
    Command::new("hmset", -4, GROW, write::hmset).keys(UPDATES).prefetch(prefetch::pairs).doc("2.0.0", "key field value [field value ...]", "Stores fields; an older form of HSET."),
    Command::new("hsetnx", 4, GROW, write::hsetnx).keys(&[KeySpec::at(1, flags!(KeyFlags: RW | INSERT))]).prefetch(prefetch::pairs).doc("2.0.0", "key field value", "Stores a field unless it is there already."),
    Command::new("hsetex", -6, GROW, write::hsetex).keys(UPDATES).prefetch(prefetch::listed_pairs).doc("8.0.0", "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]", "Stores fields together with their expiry."),
    Command::new("hincrby", 4, GROW, write::hincrby).keys(READS_AND_UPDATES).prefetch(prefetch::pairs).doc("2.0.0", "key field increment", "Adds to the integer in a field."),
    Command::new("hincrbyfloat", 4, GROW, write::hincrbyfloat).keys(READS_AND_UPDATES).prefetch(prefetch::pairs).doc("2.6.0", "key field increment", "Adds to the number in a field."),
    Command::new("hdel", -3, WRITE, write::hdel).keys(&[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))]).prefetch(prefetch::fields).doc("2.0.0", "key field [field ...]", "Removes fields; the key goes with the last."),
    Command::new("hgetdel", -5, WRITE, expiry::hgetdel).keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | DELETE))]).prefetch(prefetch::listed_fields).doc("8.0.0", FIELDS, "Reads fields and removes them."),
    Command::new("hgetex", -5, WRITE, expiry::hgetex).keys(READS_AND_UPDATES).prefetch(prefetch::listed_fields).doc("8.0.0", "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]", "Reads fields and changes their expiry."),
    Command::new("hexpire", -6, WRITE, expiry::hexpire).keys(UPDATES).prefetch(prefetch::listed_fields).doc("7.4.0", "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Makes fields expire after some seconds."),
    Command::new("hpexpire", -6, WRITE, expiry::hpexpire).keys(UPDATES).prefetch(prefetch::listed_fields).doc("7.4.0", "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Makes fields expire after some milliseconds."),
    Command::new("hexpireat", -6, WRITE, expiry::hexpireat).keys(UPDATES).prefetch(prefetch::listed_fields).doc("7.4.0", "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Makes fields expire at a Unix time in seconds."),
    Command::new("hpexpireat", -6, WRITE, expiry::hpexpireat).keys(UPDATES).prefetch(prefetch::listed_fields).doc("7.4.0", "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Makes fields expire at a Unix time in milliseconds."),
    Command::new("hpersist", -5, WRITE, expiry::hpersist).keys(UPDATES).prefetch(prefetch::listed_fields).doc("7.4.0", FIELDS, "Keeps fields from expiring."),
    Command::new("httl", -5, READ, expiry::httl).keys(READS).tips(VARIES).prefetch(prefetch::listed_fields).doc("7.4.0", FIELDS, "Tells the seconds that fields have left."),
    Command::new("hpttl", -5, READ, expiry::hpttl).keys(READS).tips(VARIES).prefetch(prefetch::listed_fields).doc("7.4.0", FIELDS, "Tells the milliseconds that fields have left."),
    Command::new("hexpiretime", -5, READ, expiry::hexpiretime).keys(READS).prefetch(prefetch::listed_fields).doc("7.4.0", FIELDS, "Tells when fields expire, in Unix seconds."),
    Command::new("hpexpiretime", -5, READ, expiry::hpexpiretime).keys(READS).prefetch(prefetch::listed_fields).doc("7.4.0", FIELDS, "Tells when fields expire, in Unix milliseconds."),
];
