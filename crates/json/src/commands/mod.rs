//! The command table. `get` and `read` have the commands that change nothing, `store` those that
//! put values in or take them out, and `edit` those that change a value of one kind.
//!
//! As in Redis, most commands ignore arguments beyond those that they take.

mod arguments;
mod edit;
mod format;
mod get;
mod limits;
mod read;
mod store;

use slotwise_engine::{Command, Context, Error, Family, Flags, KeyFlags, KeySpec, Outcome, flags};

use crate::value::Json;

pub(crate) static FAMILY: Family = Family::of_module("json", COMMANDS);

const GROWS: Flags = flags!(Flags: WRITE | DENYOOM);
const ACCESS: KeyFlags = flags!(KeyFlags: RO | ACCESS);
const UPDATE: KeyFlags = flags!(KeyFlags: RW | UPDATE);

const READS: &[KeySpec] = &[KeySpec::at(1, ACCESS)];
const UPDATES: &[KeySpec] = &[KeySpec::at(1, UPDATE)];
const READS_AND_UPDATES: &[KeySpec] = &[KeySpec::at(1, UPDATE.union(KeyFlags::ACCESS))];
const DELETES: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))];

/// A write's handler, which leaves a log of Slotwise 0.1.0 to its namesake in `old_log`.
macro_rules! writes {
    ($module:ident::$handler:ident) => {
        |ctx, args, reply| {
            if ctx.status().is_loading_legacy_log {
                return crate::old_log::$handler(ctx, args).map(|()| reply.ok());
            }
            $module::$handler(ctx, args, reply)
        }
    };
}

static COMMANDS: &[Command] = &[
    Command::new("json.set", -4, GROWS, writes!(store::set)).keys(UPDATES).prefetch(crate::prefetch::root).doc(
        "1.0.0",
        "key path value [NX | XX] [FORMAT <JSON | STRING | BSON>] [FPHA <FP16 | BF16 | FP32 | FP64>]",
        "Stores a document, replaces values in it, or adds a member to one of its objects.",
    ),
    Command::new("json.mset", -4, GROWS, writes!(store::mset))
        .keys(&[KeySpec::range(1, -1, 3, UPDATE)])
        .doc(
            "2.6.0",
            "key path value [key path value ...]",
            "Stores several values as JSON.SET does, or none if that would be an error.",
        ),
    Command::new("json.merge", -4, GROWS, writes!(store::merge)).keys(UPDATES).doc(
        "2.6.0",
        "key path value [FORMAT <JSON | STRING | BSON>]",
        "Applies a merge patch (RFC 7396) to values.",
    ),
    Command::new("json.del", -2, Flags::WRITE, writes!(store::del)).keys(DELETES).doc(
        "1.0.0",
        "key [path]",
        "Removes values, and the key if nothing is left.",
    ),
    Command::new("json.forget", -2, Flags::WRITE, writes!(store::del)).keys(DELETES).doc(
        "1.0.0",
        "key [path]",
        "Another name for JSON.DEL.",
    ),
    Command::new("json.clear", -2, Flags::WRITE, writes!(store::clear)).keys(UPDATES).doc(
        "2.0.0",
        "key [path]",
        "Empties arrays and objects, and sets numbers to zero.",
    ),
    Command::new("json.get", -2, Flags::READONLY, get::get).keys(READS).prefetch(crate::prefetch::root).doc(
        "1.0.0",
        "key [INDENT indent] [NEWLINE newline] [SPACE space] [FORMAT <STRING | EXPAND1 | EXPAND>] [path ...]",
        "Returns values as JSON text.",
    ),
    Command::new("json.mget", -3, Flags::READONLY, get::mget)
        .keys(&[KeySpec::range(1, -2, 1, ACCESS)])
        .doc("1.0.0", "key [key ...] path", "Returns what one path matches in several documents."),
    Command::new("json.resp", -2, Flags::READONLY, read::resp).keys(READS).doc(
        "1.0.0",
        "key [path]",
        "Returns values as nested replies instead of text.",
    ),
    Command::new("json.type", -2, Flags::READONLY, read::kind).keys(READS).doc(
        "1.0.0",
        "key [path]",
        "Names the kind of each value.",
    ),
    Command::new("json.toggle", 3, Flags::WRITE, writes!(edit::toggle)).keys(READS_AND_UPDATES).doc(
        "2.0.0",
        "key path",
        "Turns true into false, and false into true.",
    ),
    Command::new("json.numincrby", 4, Flags::WRITE, writes!(edit::numincrby)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key path value",
        "Adds to numbers.",
    ),
    Command::new("json.nummultby", 4, Flags::WRITE, writes!(edit::nummultby)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key path value",
        "Multiplies numbers.",
    ),
    Command::new("json.numpowby", 4, Flags::WRITE, edit::numpowby).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key path value",
        "Raises numbers to a power.",
    ),
    Command::new("json.strappend", -3, GROWS, writes!(edit::strappend)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key [path] value",
        "Adds text to the end of strings.",
    ),
    Command::new("json.strlen", -2, Flags::READONLY, read::strlen).keys(READS).doc(
        "1.0.0",
        "key [path]",
        "Counts the bytes of strings.",
    ),
    Command::new("json.arrappend", -3, GROWS, writes!(edit::arrappend)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key path value [value ...]",
        "Adds elements to the end of arrays.",
    ),
    Command::new("json.arrinsert", -5, GROWS, writes!(edit::arrinsert)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key path index value [value ...]",
        "Adds elements to arrays, in front of an index.",
    ),
    Command::new("json.arrpop", -2, Flags::WRITE, writes!(edit::arrpop)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key [FORMAT <STRINGS | EXPAND1 | EXPAND>] [path [index]]",
        "Takes one element out of each array, the last by default.",
    ),
    Command::new("json.arrtrim", 5, Flags::WRITE, writes!(edit::arrtrim)).keys(READS_AND_UPDATES).doc(
        "1.0.0",
        "key path start stop",
        "Cuts arrays down to a range of indexes.",
    ),
    Command::new("json.arrindex", -4, Flags::READONLY, read::arrindex).keys(READS).doc(
        "1.0.0",
        "key path value [start [stop]]",
        "Finds where a value first appears in arrays.",
    ),
    Command::new("json.arrlen", -2, Flags::READONLY, read::arrlen).keys(READS).doc(
        "1.0.0",
        "key [path]",
        "Counts the elements of arrays.",
    ),
    Command::new("json.objkeys", -2, Flags::READONLY, read::objkeys).keys(READS).doc(
        "1.0.0",
        "key [path]",
        "Lists the names in objects.",
    ),
    Command::new("json.objlen", -2, Flags::READONLY, read::objlen).keys(READS).doc(
        "1.0.0",
        "key [path]",
        "Counts the members of objects.",
    ),
    Command::new("json.debug", -2, Flags::READONLY, read::debug)
        .keys(&[KeySpec::after("MEMORY", 1, ACCESS)])
        .doc("1.0.0", "<MEMORY key [path] | HELP>", "Counts the bytes of memory that values take."),
];

const NO_PATH: Error = Error::new("ERR Path does not exist");
const NO_ARRAY: Error = Error::new("ERR Path does not exist or not an array");
const NOT_STRING: Error = Error::new("WRONGTYPE wrong type of path value - expected string");
const NO_KEY: Error =
    Error::new("ERR could not perform this operation on a key that doesn't exist");

/// Redis's module gives this error in place of WRONGTYPE.
const NOT_A_DOCUMENT: Error = Error::new("Existing key has wrong Redis type");

fn document<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<Option<&'c Json>> {
    ctx.value(key).map_err(|_| NOT_A_DOCUMENT)
}

fn document_mut<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<Option<&'c mut Json>> {
    ctx.value_mut(key).map_err(|_| NOT_A_DOCUMENT)
}
