//! The V* commands. As in Redis, their names are in upper case, they are in no ACL category, they
//! send no keyspace events, and even the reads ask for write access to their key.

mod pace;
mod read;
mod similar;
mod vector;
mod write;

use std::ops::RangeInclusive;

use slotwise_engine::{Command, Effort, Error, Family, Flags, KeySpec, Outcome, flags};
use slotwise_resp::parse_integer;

pub(crate) static FAMILY: Family = Family::of_module("", COMMANDS);

const KEY: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))];
const FAST_READ: Flags = flags!(Flags: READONLY | FAST);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("VADD", -5, flags!(Flags: WRITE | DENYOOM | PAUSES), write::vadd).keys(KEY)
        .doc("8.0.0", "key [REDUCE dim] <FP32 blob | VALUES num value [value ...]> element [CAS] [NOQUANT | Q8 | BIN] [EF exploration-factor] [SETATTR attributes] [M numlinks]", "Adds an element with its vector, or gives an element a new vector."),
    Command::new("VREM", 3, flags!(Flags: WRITE | PAUSES), write::vrem).keys(KEY)
        .doc("8.0.0", "key element", "Removes an element."),
    Command::new("VSETATTR", 4, flags!(Flags: WRITE | FAST), write::vsetattr).keys(KEY)
        .doc("8.0.0", "key element json", "Sets an element's attributes. An empty string removes them."),
    Command::new("VSIM", -4, flags!(Flags: READONLY | PAUSES), similar::vsim).keys(KEY)
        .doc("8.0.0", "key <ELE element | FP32 blob | VALUES num value [value ...]> [WITHSCORES] [WITHATTRIBS] [COUNT count] [EPSILON delta] [EF exploration-factor] [FILTER expression] [FILTER-EF effort] [TRUTH] [NOTHREAD]", "Finds the elements that are most like a vector or an element."),
    Command::new("VCARD", 2, FAST_READ, read::vcard).keys(KEY)
        .doc("8.0.0", "key", "Counts the elements."),
    Command::new("VDIM", 2, FAST_READ, read::vdim).keys(KEY)
        .doc("8.0.0", "key", "Gives the dimension of the stored vectors."),
    Command::new("VEMB", -3, FAST_READ, read::vemb).keys(KEY)
        .doc("8.0.0", "key element [RAW]", "Gives an element's vector, as far as quantization has kept it."),
    Command::new("VGETATTR", 3, FAST_READ, read::vgetattr).keys(KEY)
        .doc("8.0.0", "key element", "Gives an element's attributes."),
    Command::new("VINFO", 2, FAST_READ, read::vinfo).keys(KEY)
        .doc("8.0.0", "key", "Describes a vector set and its graph."),
    Command::new("VISMEMBER", 3, Flags::READONLY, read::vismember).effort(Effort::Brief).keys(KEY)
        .doc("8.2.0", "key element", "Says whether an element is in the set."),
    Command::new("VLINKS", -3, FAST_READ, read::vlinks).keys(KEY)
        .doc("8.0.0", "key element [WITHSCORES]", "Names an element's neighbours on each level of the graph."),
    Command::new("VRANDMEMBER", -2, Flags::READONLY, read::vrandmember).effort(Effort::PICKS).keys(KEY)
        .doc("8.0.0", "key [count]", "Picks elements by chance; a negative count allows repeats."),
    Command::new("VRANGE", -4, Flags::READONLY, read::vrange).keys(KEY)
        .doc("8.4.0", "key start end [count]", "Lists the elements between two names, in byte order."),
];

fn integer_within(arg: &[u8], range: RangeInclusive<usize>, error: &'static str) -> Outcome<usize> {
    let integer = parse_integer(arg).and_then(|integer| usize::try_from(integer).ok());
    integer.filter(|integer| range.contains(integer)).ok_or(Error::new(error))
}

/// The exploration factor: how many of the nearest nodes a search keeps.
fn parse_ef(arg: &[u8]) -> Outcome<usize> {
    integer_within(arg, 1..=1_000_000, "ERR invalid EF")
}

/// A cosine distance as a similarity, from 0 for the opposite direction to 1 for the same.
fn score(distance: f32) -> f64 {
    1.0 - f64::from(distance) / 2.0
}
