//! Strings.
//!
//! A short string lies beside its key, as text even if it is a number. A long one, and any that
//! has been edited in place, is a growable buffer; see [`buffer_of`].

mod conditions;
mod counters;
mod expiry;
mod get;
mod increx;
mod lcs;
mod ranges;
mod set;
mod subsequence;
#[cfg(test)]
mod tests;

pub(crate) use ranges::{buffer_of, grow_to, range_between};
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Family, Flags, KeySpec, Merge, Reach, flags,
};

pub(crate) static FAMILY: Family = Family::new("string", Acl::STRING, COMMANDS);

const READ: Flags = Flags::READONLY;
const FAST_READ: Flags = flags!(Flags: READONLY | FAST);
const STORE: Flags = flags!(Flags: WRITE | DENYOOM);
const FAST_STORE: Flags = flags!(Flags: WRITE | DENYOOM | FAST);
const FAST_WRITE: Flags = flags!(Flags: WRITE | FAST);

const READS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];
const UPDATES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))];
const REPLACES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: OW | UPDATE))];
const ALL_MUST_SUCCEED: &[&str] = &["request_policy:multi_shard", "response_policy:all_succeeded"];

static COMMANDS: &[Command] = &[
    Command::new("get", 2, FAST_READ, get::get).keys(READS).doc("1.0.0", "key", "Reads a string."),
    Command::new("mget", -2, FAST_READ, get::mget)
        .keys(&[KeySpec::range(1, -1, 1, flags!(KeyFlags: RO | ACCESS))])
        .reach(Reach::Split(Merge::Array))
        .tips(&["request_policy:multi_shard"])
        .doc("1.0.0", "key [key ...]", "Reads several strings at one instant."),
    Command::new("getdel", 2, FAST_WRITE, get::getdel)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | DELETE))])
        .doc("6.2.0", "key", "Reads a string and deletes it."),
    Command::new("getex", -2, FAST_WRITE, get::getex).keys(UPDATES).doc(
        "6.2.0",
        "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST]",
        "Reads a string and changes when it expires.",
    ),
    Command::new("strlen", 2, FAST_READ, get::strlen)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RO))])
        .doc("2.2.0", "key", "Counts a string's bytes."),
    Command::new("set", -3, STORE.union(Flags::BRIEF), set::set)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE | VARIABLE_FLAGS))])
        .keys_by(set::key_use)
        .doc(
            "1.0.0",
            "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] \
             [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
            "Stores a string in place of whatever the key held.",
        ),
    Command::new("setnx", 3, FAST_STORE, set::msetnx)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: OW | INSERT))])
        .doc("1.0.0", "key value", "Stores a string unless the key exists."),
    Command::new("setex", 4, STORE.union(Flags::BRIEF), set::setex)
        .keys(REPLACES)
        .doc("2.0.0", "key seconds value", "Stores a string for some seconds."),
    Command::new("psetex", 4, STORE.union(Flags::BRIEF), set::psetex)
        .keys(REPLACES)
        .doc("2.6.0", "key milliseconds value", "Stores a string for some milliseconds."),
    Command::new("getset", 3, FAST_STORE, set::getset)
        .keys(UPDATES)
        .doc("1.0.0", "key value", "Stores a string and gives the one it replaced."),
    Command::new("mset", -3, STORE, set::mset)
        .effort(Effort::Brief)
        .keys(&[KeySpec::range(1, -1, 2, flags!(KeyFlags: OW | UPDATE))])
        .reach(Reach::Split(Merge::Ok))
        .tips(ALL_MUST_SUCCEED)
        .doc("1.0.1", "key value [key value ...]", "Stores several strings at one instant."),
    Command::new("msetnx", -3, STORE, set::msetnx)
        .effort(Effort::Brief)
        .keys(&[KeySpec::range(1, -1, 2, flags!(KeyFlags: OW | INSERT))])
        .doc("1.0.1", "key value [key value ...]", "Stores several strings, or none if any key exists."),
    Command::new("msetex", -4, STORE, set::msetex)
        .effort(Effort::Brief)
        .keys(&[KeySpec::counted(1, 2, flags!(KeyFlags: OW | UPDATE))])
        .tips(ALL_MUST_SUCCEED)
        .doc(
            "8.4.0",
            "numkeys key value [key value ...] [NX | XX] \
             [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
            "Stores several strings with one expiry, all or none.",
        ),
    Command::new("digest", 2, FAST_READ, conditions::digest)
        .keys(READS)
        .doc("8.4.0", "key", "Gives a string's XXH3 hash, as IFDEQ and IFDNE take it."),
    Command::new("delex", -2, FAST_WRITE, conditions::delex)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | DELETE | VARIABLE_FLAGS))])
        .keys_by(conditions::delex_key_use)
        .doc(
            "8.4.0",
            "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
            "Deletes a key if its string meets a condition.",
        ),
    Command::new("incr", 2, FAST_STORE, counters::incr).keys(UPDATES).doc("1.0.0", "key", "Adds one to an integer."),
    Command::new("decr", 2, FAST_STORE, counters::decr).keys(UPDATES).doc("1.0.0", "key", "Takes one from an integer."),
    Command::new("incrby", 3, FAST_STORE, counters::incrby)
        .keys(UPDATES)
        .doc("1.0.0", "key increment", "Adds to an integer."),
    Command::new("decrby", 3, FAST_STORE, counters::decrby)
        .keys(UPDATES)
        .doc("1.0.0", "key decrement", "Subtracts from an integer."),
    Command::new("incrbyfloat", 3, FAST_STORE, counters::incrbyfloat)
        .keys(UPDATES)
        .doc("2.6.0", "key increment", "Adds to a floating-point number."),
    Command::new("increx", -2, FAST_STORE, increx::increx).keys(UPDATES).doc(
        "8.8.0",
        "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] \
         [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] [ENX]",
        "Adds to a number within bounds, and changes when it expires.",
    ),
    Command::new("append", 3, FAST_STORE.union(Flags::RESERVES), ranges::append)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | INSERT))])
        .prefetch_values()
        .doc("2.0.0", "key value", "Adds bytes to the end of a string."),
    Command::new("setrange", 4, STORE, ranges::setrange)
        .effort(Effort::Brief)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))])
        .prefetch_values()
        .doc("2.2.0", "key offset value", "Writes into a string at an offset, padding it with zero bytes."),
    Command::new("getrange", 4, READ, ranges::getrange)
        .effort(Effort::INDEXES)
        .keys(READS)
        .prefetch_values()
        .doc("2.4.0", "key start end", "Reads part of a string."),
    Command::new("substr", 4, READ, ranges::getrange)
        .effort(Effort::INDEXES)
        .keys(READS)
        .prefetch_values()
        .doc("1.0.0", "key start end", "The older name of GETRANGE."),
    Command::new("lcs", -3, READ, lcs::lcs).effort(Effort::Custom(table_size)).keys(&[KeySpec::range(1, 1, 1, flags!(KeyFlags: RO | ACCESS))]).doc(
        "7.0.0",
        "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
        "Finds a longest subsequence that two strings share.",
    ),
];

/// LCS fills a table with a cell for each pair of bytes.
fn table_size(ctx: &Context, args: Args) -> usize {
    const CELLS_PER_STEP: usize = 64;
    let len = |key| ctx.glimpse(key).and_then(|item| item.as_string().ok()).map_or(0, <[u8]>::len);
    len(args[1]).saturating_mul(len(args[2])) / CELLS_PER_STEP
}
