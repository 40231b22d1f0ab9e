//! The commands. Error texts are those that Redis's clients know.

mod arguments;
mod compaction;
mod creation;
mod info;
mod legacy;
mod numbers;
mod options;
mod read;
mod search;
mod words;
mod write;

pub use search::cluster::SPANS;
use slotwise_engine::{
    Acl, Args, Command, Context, Effort, Error, Family, Flags, KeyFlags, KeySpec, Links, Merge,
    Outcome, Reach, flags,
};
use slotwise_resp::Reply;

use crate::samples::{Order, Sample, Time};
use crate::series::Series;

pub(crate) static FAMILY: Family = Family::of_module("timeseries", COMMANDS);

const NO_SUCH_KEY: Error = Error::new("ERR TSDB: the key does not exist");
const WRONG_TYPE: Error =
    Error::new("ERR WRONGTYPE Operation against a key holding the wrong kind of value");

const ADDS: Flags = flags!(Flags: WRITE | DENYOOM);
const UPDATE: KeyFlags = flags!(KeyFlags: RW | UPDATE);
const UPDATED: &[KeySpec] = &[KeySpec::at(1, UPDATE)];
const BOTH_UPDATED: &[KeySpec] = &[KeySpec::at(1, UPDATE), KeySpec::at(2, UPDATE)];
const READ: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];

const MADE: fn(Args) -> Option<Links> = |_| Some(Links::Made);
const FOLLOWED: fn(Args) -> Option<Links> = |_| Some(Links::Followed);
const FOLLOWED_FOR_LATEST: fn(Args) -> Option<Links> =
    |args| args.iter().any(|arg| arg.eq_ignore_ascii_case(b"LATEST")).then_some(Links::Followed);

macro_rules! with_series_options {
    ($lead:literal) => {
        concat!(
            $lead,
            " [RETENTION milliseconds] [ENCODING <COMPRESSED | UNCOMPRESSED>] [CHUNK_SIZE bytes] \
             [DUPLICATE_POLICY <BLOCK | FIRST | LAST | MIN | MAX | SUM>] \
             [IGNORE max-time-diff max-value-diff] [LABELS [label value ...]]"
        )
    };
}

macro_rules! with_range_options {
    ($lead:literal, $rest:literal) => {
        concat!(
            $lead,
            " [LATEST] [FILTER_BY_TS timestamp [timestamp ...]] [FILTER_BY_VALUE min max] \
             [COUNT count] [[ALIGN align] AGGREGATION aggregators duration \
             [BUCKETTIMESTAMP <START | MID | END>] [EMPTY]]",
            $rest
        )
    };
}

const INCREMENT: &str = with_series_options!("key amount [TIMESTAMP timestamp]");
const RANGE: &str = with_range_options!("key from to", "");
const MRANGE: &str = with_range_options!(
    "from to",
    " [WITHLABELS | SELECTED_LABELS label [label ...]] FILTER filter [filter ...] \
     [GROUPBY label REDUCE reducer]"
);

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new("ts.create", -2, ADDS, creation::create)
        .effort(Effort::Brief)
        .acl(Acl::FAST)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | INSERT))])
        .doc("1.0.0", with_series_options!("key"), "Creates an empty time series."),
    Command::new("ts.alter", -2, ADDS, creation::alter)
        .effort(Effort::Brief)
        .keys(UPDATED)
        .doc(
            "1.0.0",
            "key [RETENTION milliseconds] [CHUNK_SIZE bytes] \
             [DUPLICATE_POLICY <BLOCK | FIRST | LAST | MIN | MAX | SUM>] \
             [IGNORE max-time-diff max-value-diff] [LABELS [label value ...]]",
            "Changes the settings or the labels of a time series.",
        ),
    Command::new("ts.add", -4, ADDS, write::add)
        .effort(Effort::Brief)
        .keys(UPDATED)
        .links(MADE)
        .doc(
            "1.0.0",
            with_series_options!("key timestamp value [ON_DUPLICATE <BLOCK | FIRST | LAST | MIN | MAX | SUM>]"),
            "Adds a sample, creating the series if need be.",
        ),
    Command::new("ts.madd", -4, ADDS, write::madd)
        .effort(Effort::Brief)
        .keys(&[KeySpec::range(1, -1, 3, UPDATE)])
        .reach(Reach::Split(Merge::Array))
        .links(FOLLOWED)
        .doc("1.0.0", "key timestamp value [key timestamp value ...]", "Adds samples to existing series."),
    Command::new("ts.incrby", -3, ADDS, |ctx, args, reply| write::increment(ctx, args, reply, 1.0, "ts.incrby"))
        .effort(Effort::Brief)
        .keys(UPDATED)
        .links(MADE)
        .doc("1.0.0", INCREMENT, "Records the last value of a series plus an amount."),
    Command::new("ts.decrby", -3, ADDS, |ctx, args, reply| write::increment(ctx, args, reply, -1.0, "ts.decrby"))
        .effort(Effort::Brief)
        .keys(UPDATED)
        .links(MADE)
        .doc("1.0.0", INCREMENT, "Records the last value of a series minus an amount."),
    Command::new("ts.del", 4, Flags::WRITE, write::del)
        .keys(&[KeySpec::at(1, flags!(KeyFlags: RW | DELETE))])
        .links(FOLLOWED)
        .doc("1.6.0", "key from to", "Removes the samples between two times."),
    Command::new("ts.createrule", -5, flags!(Flags: WRITE | FAST | GLOBAL), compaction::createrule)
        .keys(&[KeySpec::at(1, UPDATE.union(KeyFlags::ACCESS)), KeySpec::at(2, UPDATE)])
        .doc(
            "1.0.0",
            "source destination AGGREGATION aggregator duration [align]",
            "Has one series receive an aggregate for each bucket of another.",
        ),
    Command::new("ts.deleterule", 3, Flags::WRITE, compaction::deleterule)
        .effort(Effort::Brief)
        .acl(Acl::FAST)
        .keys(BOTH_UPDATED)
        .doc("1.0.0", "source destination", "Ends a compaction, keeping its samples."),
    Command::new("ts.get", -2, Flags::READONLY, read::get)
        .effort(Effort::Brief)
        .acl(Acl::FAST)
        .keys(READ)
        .links(FOLLOWED_FOR_LATEST)
        .doc("1.0.0", "key [LATEST]", "Gives the last sample of a series."),
    Command::new("ts.range", -4, Flags::READONLY, |ctx, args, reply| read::range(ctx, args, reply, Order::Forward))
        .keys(READ)
        .links(FOLLOWED_FOR_LATEST)
        .doc("1.0.0", RANGE, "Gives the samples or aggregates between two times, oldest first."),
    Command::new("ts.revrange", -4, Flags::READONLY, |ctx, args, reply| read::range(ctx, args, reply, Order::Reverse))
        .keys(READ)
        .links(FOLLOWED_FOR_LATEST)
        .doc("1.4.0", RANGE, "Gives the samples or aggregates between two times, newest first."),
    Command::new("ts.info", -2, Flags::READONLY, info::info)
        .effort(Effort::Brief)
        .acl(Acl::FAST)
        .keys(READ)
        .links(FOLLOWED)
        .doc("1.0.0", "key [DEBUG]", "Describes a series: its size, settings, labels and rules."),
    Command::gather::<search::QueryIndex>("ts.queryindex", -2, Flags::READONLY)
        .doc("1.0.0", "filter [filter ...]", "Lists the series whose labels match."),
    Command::gather::<search::MultiGet>("ts.mget", -3, Flags::READONLY)
        .reach(Reach::Decided(search::reach))
        .doc(
            "1.0.0",
            "[LATEST] [WITHLABELS | SELECTED_LABELS label [label ...]] FILTER filter [filter ...]",
            "Gives the last sample of each series whose labels match.",
        ),
    Command::gather::<search::MultiRange<false>>("ts.mrange", -4, Flags::READONLY)
        .effort(Effort::UNKNOWN)
        .reach(Reach::Decided(search::reach))
        .doc("1.0.0", MRANGE, "Gives a range of each series whose labels match, oldest first."),
    Command::gather::<search::MultiRange<true>>("ts.mrevrange", -4, Flags::READONLY)
        .effort(Effort::UNKNOWN)
        .reach(Reach::Decided(search::reach))
        .doc("1.4.0", MRANGE, "Gives a range of each series whose labels match, newest first."),
];

/// The series that a command reads, which counts as a hit or a miss.
fn read_series<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<&'c Series> {
    ctx.value(key).map_err(|_| WRONG_TYPE)?.ok_or(NO_SUCH_KEY)
}

fn existing<'c>(ctx: &'c Context, key: &[u8]) -> Outcome<&'c Series> {
    ctx.peek_value(key).map_err(|_| WRONG_TYPE)?.ok_or(NO_SUCH_KEY)
}

fn existing_mut<'c>(ctx: &'c mut Context, key: &'c [u8]) -> Outcome<&'c mut Series> {
    ctx.value_mut(key).map_err(|_| WRONG_TYPE)?.ok_or(NO_SUCH_KEY)
}

fn write_row(reply: &mut Reply, time: Time, values: &[f64]) {
    reply.array(1 + values.len());
    reply.integer(time);
    values.iter().for_each(|&value| numbers::write_value(reply, value));
}

fn write_last(reply: &mut Reply, last: Option<Sample>) {
    match last {
        Some(sample) => write_row(reply, sample.time, &[sample.value]),
        None => reply.array(0),
    }
}

/// A map, which RESP2 shows as an array of arrays.
fn begin_table(reply: &mut Reply, entries: usize) {
    if reply.is_resp3() { reply.map(entries) } else { reply.array(entries) }
}

/// An entry of a [table](begin_table). So many `fields` must follow. RESP3 gives them an array of their own.
fn begin_entry(reply: &mut Reply, name: &[u8], fields: usize) {
    if reply.is_resp3() {
        reply.bulk(name);
        reply.array(fields);
    } else {
        reply.array(1 + fields);
        reply.bulk(name);
    }
}

fn write_labels<'a>(
    reply: &mut Reply,
    labels: impl ExactSizeIterator<Item = (&'a [u8], impl Into<Option<&'a [u8]>>)>,
) {
    begin_table(reply, labels.len());
    for (name, value) in labels {
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(name);
        reply.bulk_or_null(value.into());
    }
}
