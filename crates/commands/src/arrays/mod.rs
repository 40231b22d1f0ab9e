//! Arrays: strings at sparse 64-bit indexes. `read` and `write` work by index, `cursor` appends and
//! keeps rings, and `aggregate` and `grep` go through a range. Every write is deterministic, and is
//! propagated as it was called.

mod aggregate;
mod arithmetic;
mod cursor;
mod grep;
mod index;
mod posix_regex;
mod prefetch;
mod read;
#[cfg(test)]
mod tests;
mod write;

use slotwise_collections::array::Array;
use slotwise_engine::types::array::limits;
use slotwise_engine::{Acl, Command, Context, Effort, Family, Flags, KeySpec, Outcome, flags};

pub(crate) static FAMILY: Family = Family::new("array", Acl::ARRAY, COMMANDS);

const STORE: Flags = flags!(Flags: WRITE | DENYOOM | FAST);
const EDIT: Flags = flags!(Flags: WRITE | FAST);
const LOOK_UP: Flags = flags!(Flags: READONLY | FAST);

const READS: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];
const UPDATES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))];
const DELETES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))];

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("arset", -4, STORE, write::arset)
        .keys(UPDATES)
        .prefetch(prefetch::first_index)
        .doc("8.8.0", "key index value [value ...]", "Stores values at an index and those after it."),
    Command::new("armset", -4, STORE, write::armset)
        .keys(UPDATES)
        .prefetch(prefetch::pairs)
        .doc("8.8.0", "key index value [index value ...]", "Stores values, each at an index of its own."),
    Command::new("ardel", -3, EDIT, write::ardel)
        .keys(DELETES)
        .prefetch(prefetch::indexes)
        .doc("8.8.0", "key index [index ...]", "Empties some indexes. No other element moves."),
    Command::new("ardelrange", -4, Flags::WRITE, write::ardelrange)
        .keys(DELETES)
        .prefetch(prefetch::first_index)
        .doc("8.8.0", "key start end [start end ...]", "Empties ranges of indexes."),

    Command::new("arget", 3, LOOK_UP, read::arget)
        .keys(READS)
        .prefetch(prefetch::first_index)
        .doc("8.8.0", "key index", "Reads one index."),
    Command::new("armget", -3, LOOK_UP, read::armget)
        .keys(READS)
        .prefetch(prefetch::indexes)
        .doc("8.8.0", "key index [index ...]", "Reads several indexes."),
    Command::new("argetrange", 4, Flags::READONLY, read::argetrange)
        .effort(Effort::INDEXES)
        .keys(READS)
        .prefetch(prefetch::first_index)
        .doc("8.8.0", "key start end", "Reads up to a million consecutive indexes, empty ones included."),
    Command::new("arscan", -4, Flags::READONLY, read::arscan)
        .effort(Effort::INDEXES)
        .keys(READS)
        .prefetch(prefetch::first_index)
        .doc("8.8.0", "key start end [LIMIT limit]", "Lists a range's elements with their indexes, skipping gaps."),
    Command::new("arlen", 2, LOOK_UP, read::arlen)
        .keys(READS)
        .doc("8.8.0", "key", "Gives the index after an array's last element."),
    Command::new("arcount", 2, LOOK_UP, read::arcount)
        .keys(READS)
        .doc("8.8.0", "key", "Counts an array's elements."),
    Command::new("arinfo", -2, Flags::READONLY, read::arinfo)
        .effort(Effort::Brief)
        .keys(READS)
        .doc("8.8.0", "key [FULL]", "Describes an array's size, cursor and storage."),

    Command::new("arinsert", -3, STORE, cursor::arinsert)
        .keys(UPDATES)
        .prefetch(prefetch::cursor)
        .doc("8.8.0", "key value [value ...]", "Stores values at an array's cursor, and moves it past them."),
    Command::new("arring", -4, flags!(Flags: WRITE | DENYOOM), cursor::arring)
        .effort(Effort::Brief)
        .keys(UPDATES)
        .prefetch(prefetch::cursor)
        .doc("8.8.0", "key size value [value ...]", "As ARINSERT, but the cursor goes round a ring of the given size."),
    Command::new("arnext", 2, LOOK_UP, cursor::arnext)
        .keys(READS)
        .doc("8.8.0", "key", "Tells where an array's cursor is."),
    Command::new("arseek", 3, EDIT, cursor::arseek)
        .keys(UPDATES)
        .doc("8.8.0", "key index", "Moves an array's cursor."),
    Command::new("arlastitems", -3, Flags::READONLY, cursor::arlastitems)
        .effort(Effort::COUNTED)
        .keys(READS)
        .prefetch(prefetch::cursor)
        .doc("8.8.0", "key count [REV]", "Reads the indexes just behind an array's cursor."),

    Command::new("arop", -5, Flags::READONLY, aggregate::arop)
        .effort(Effort::INDEXES)
        .keys(READS)
        .prefetch(prefetch::first_index)
        .doc("8.8.0", "key start end <SUM | MIN | MAX | AND | OR | XOR | MATCH value | USED>", "Reduces a range's elements to one number."),
    Command::new("argrep", -6, Flags::READONLY, grep::argrep)
        .keys(READS)
        .prefetch(prefetch::first_index)
        .doc(
            "8.8.0",
            "key start end <EXACT string | MATCH string | GLOB pattern | RE pattern ...> [AND | OR] [LIMIT limit] [WITHVALUES] [NOCASE]",
            "Finds the elements of a range whose text passes some tests.",
        ),
];

#[inline]
fn get_or_create<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<&'c mut Array> {
    let slice_size = ctx.settings().array_slice_size;
    ctx.get_or_insert_with(key, || Array::new(slice_size))
}
