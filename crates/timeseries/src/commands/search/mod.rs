//! The commands that find their series by label. Each shard reads its own series, and the sender
//! puts the results in order of their keys.

pub(super) mod cluster;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slotwise_engine::{Args, Context, Error, Gather, Outcome, Reach, Server, SharedState, slot_of};
use slotwise_resp::Reply;

use super::arguments::{self, Grouping, Search, Shown};
use super::words::Words;
use super::{
    FOLLOWED_FOR_LATEST, begin_entry, begin_table, compaction, write_labels, write_last, write_row,
};
use crate::aggregate::{Accumulator, Aggregator};
use crate::labels::{Filter, Labels};
use crate::query::{Query, View};
use crate::samples::{Order, Sample, Time};
use crate::series::Series;

/// LATEST reads a compaction's source, which may be on another shard.
pub(super) fn reach(server: &Server, _: &SharedState, args: Args) -> Reach {
    if server.may_have_links_across_shards() && FOLLOWED_FOR_LATEST(args).is_some() {
        Reach::Everything
    } else {
        Reach::Gather
    }
}

pub(super) struct QueryIndex;

impl Gather for QueryIndex {
    type Share = Vec<Box<[u8]>>;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Self::Share> {
        Ok(find(ctx, &Filter::parse(&args[1..])?).into_iter().map(|(key, _)| key.into()).collect())
    }

    fn reduce(_: &mut Context, _: Args, shares: Vec<Self::Share>, reply: &mut Reply) -> Outcome {
        let mut keys: Vec<_> = shares.into_iter().flatten().collect();
        keys.sort();
        reply.set(keys.len());
        keys.iter().for_each(|key| reply.bulk(key));
        Ok(())
    }
}

pub(super) struct MultiGet;

impl MultiGet {
    fn parse(args: Args) -> Outcome<Search> {
        Search::for_last_samples(Words { command: "ts.mget", all: &args[1..] })
    }
}

impl Gather for MultiGet {
    type Share = Vec<Found<Option<Sample>>>;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Self::Share> {
        let search = Self::parse(args)?;
        read_matching(ctx, args, &search, |_, view| Some(view.last()))
    }

    fn reduce(_: &mut Context, args: Args, shares: Vec<Self::Share>, reply: &mut Reply) -> Outcome {
        let (search, found) = (Self::parse(args)?, merge(shares));
        begin_table(reply, found.len());
        for Found { key, labels, data } in found {
            begin_entry(reply, &key, 2);
            write_shown(reply, search.shown, &labels);
            write_last(reply, data);
        }
        Ok(())
    }
}

pub(super) struct MultiRange<const REVERSE: bool>;

/// One map's series, and how many values it has reported for empty buckets.
#[derive(Serialize, Deserialize)]
pub(super) struct Ranges {
    found: Vec<Found<Rows>>,
    empty_values: u64,
}

/// What a query has given for one series. Each row has the same number of values.
#[derive(Default, Serialize, Deserialize)]
struct Rows {
    times: Vec<Time>,
    values: Vec<f64>,
}

impl Rows {
    fn of(query: &Query, view: View) -> Outcome<Self> {
        let mut rows = Self::default();
        query.run(view, |time, values| {
            rows.times.push(time);
            rows.values.extend(values);
        })?;
        Ok(rows)
    }

    fn iter(&self) -> impl Iterator<Item = (Time, &[f64])> {
        let width = self.values.len().checked_div(self.times.len()).unwrap_or(1);
        self.times.iter().copied().zip(self.values.chunks(width))
    }
}

impl<const REVERSE: bool> MultiRange<REVERSE> {
    const ORDER: Order = if REVERSE { Order::Reverse } else { Order::Forward };

    fn parse(args: Args) -> Outcome<(Search, Query)> {
        let command = if REVERSE { "ts.mrevrange" } else { "ts.mrange" };
        let words = Words { command, all: &args[1..] };
        let query = arguments::query(words, Self::ORDER)?;
        Ok((Search::for_ranges(words, &query)?, query))
    }
}

impl<const REVERSE: bool> Gather for MultiRange<REVERSE> {
    type Share = Ranges;

    fn map(ctx: &mut Context, args: Args) -> Outcome<Ranges> {
        let (search, mut query) = Self::parse(args)?;
        // Redis sums up the members of a group forward, and sums round by their order.
        if REVERSE && search.grouping.is_some() && query.aggregation.is_some() {
            (query.order, query.count) = (Order::Forward, usize::MAX);
        }
        // A query fails only for too many empty values. The reduce reports that, since the limit is
        // on all shards together, and a refusal on another shard goes first.
        let found = read_matching(ctx, args, &search, |labels, view| {
            let is_wanted = search.grouping.is_none_or(|it| labels.get(it.label).is_some());
            is_wanted.then(|| Rows::of(&query, view).ok())?
        })?;
        Ok(Ranges { found, empty_values: query.aggregation.map_or(0, |it| it.empty_values.get()) })
    }

    fn reduce(_: &mut Context, args: Args, shares: Vec<Ranges>, reply: &mut Reply) -> Outcome {
        let (search, query) = Self::parse(args)?;
        if let Some(aggregation) = &query.aggregation {
            shares.iter().try_for_each(|it| aggregation.count_empty_values(it.empty_values))?;
        }
        let found = merge(shares.into_iter().map(|share| share.found));
        if let Some(grouping) = search.grouping {
            write_groups(reply, &found, &query, grouping, search.shown);
            return Ok(());
        }
        let aggregators = query.aggregation.as_ref().map_or(&[][..], |it| &it.aggregators);
        begin_table(reply, found.len());
        for Found { key, labels, data } in found {
            begin_entry(reply, &key, if reply.is_resp3() { 3 } else { 2 });
            write_shown(reply, search.shown, &labels);
            write_note(reply, "aggregators", aggregators.iter().map(|it| it.name()));
            reply.array(data.times.len());
            data.iter().for_each(|(time, values)| write_row(reply, time, values));
        }
        Ok(())
    }
}

/// The series that match, in order of their keys. Only those that meet the filter's most
/// selective matcher are looked at.
fn find<'c>(ctx: &'c Context, filter: &Filter) -> Vec<(&'c [u8], &'c Series)> {
    let count =
        |terms: &Vec<Vec<u8>>| terms.iter().map(|it| ctx.count_filed_under(it)).sum::<usize>();
    let terms = filter.lookups().min_by_key(count).unwrap_or_default();
    let candidates = terms.iter().flat_map(|term| ctx.values_filed_under::<Series>(term));
    let mut found: Vec<_> = candidates.filter(|(_, it)| filter.matches(&it.labels)).collect();
    // A node may have keys left in slots that are another's.
    if let Some(held) = ctx.shared().slots.as_ref().map(|map| map.held()) {
        found.retain(|(key, _)| held.contains(slot_of(key)));
    }
    found.sort_by_key(|&(key, _)| key);
    found.dedup_by_key(|&mut (key, _)| key);
    found
}

/// What a map has read of one series.
#[derive(Serialize, Deserialize)]
pub(super) struct Found<T> {
    key: Box<[u8]>,
    /// Empty if the reply needs none.
    labels: Labels,
    data: T,
}

/// Reads the series that match, if the user may read them all. `read` may leave a series out.
fn read_matching<T>(
    ctx: &Context,
    args: Args,
    search: &Search,
    read: impl Fn(&Labels, View) -> Option<T>,
) -> Outcome<Vec<Found<T>>> {
    let found = find(ctx, &search.filter);
    permit(ctx, args, found.iter().map(|&(key, _)| key))?;
    let needs_labels = search.grouping.is_some() || !matches!(search.shown, Shown::NoLabels);
    let describe = |(key, series): (&[u8], &Series)| {
        let data = read(&series.labels, compaction::view(ctx, key, series, search.latest))?;
        let labels = if needs_labels { series.labels.clone() } else { Labels::default() };
        Some(Found { key: key.into(), labels, data })
    };
    Ok(found.into_iter().filter_map(describe).collect())
}

fn permit<'k>(ctx: &Context, args: Args, keys: impl Iterator<Item = &'k [u8]>) -> Outcome {
    ctx.may_read(args, keys).then_some(()).ok_or(Error::new(
        "NOPERM TSDB: current user doesn't have read permission to one or more keys that match \
         the specified filter",
    ))
}

/// The series of all maps, in order of their keys.
fn merge<T>(shares: impl IntoIterator<Item = Vec<Found<T>>>) -> Vec<Found<T>> {
    let mut found: Vec<_> = shares.into_iter().flatten().collect();
    found.sort_by(|a, b| a.key.cmp(&b.key));
    found
}

fn write_shown(reply: &mut Reply, shown: Shown, labels: &Labels) {
    match shown {
        Shown::NoLabels => begin_table(reply, 0),
        Shown::AllLabels => write_labels(reply, labels.iter()),
        Shown::Labels(names) => {
            let selected = names.iter().map(|&name| {
                let found = labels.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
                found.map_or((name, None), |(known, value)| (known, Some(value)))
            });
            write_labels(reply, selected);
        }
    }
}

/// Says how an entry's rows were made, which only RESP3 has a place for.
fn write_note(reply: &mut Reply, name: &str, words: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
    if reply.is_resp3() {
        reply.map(1);
        reply.bulk(name);
        reply.bulks(words);
    }
}

fn write_groups(
    reply: &mut Reply,
    found: &[Found<Rows>],
    query: &Query,
    Grouping { label, reducer }: Grouping,
    shown: Shown,
) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for member in found {
        if let Some(value) = member.labels.get(label) {
            groups.entry(value).or_default().push(member);
        }
    }
    begin_table(reply, groups.len());
    for (value, members) in groups {
        begin_entry(reply, &[label, b"=", value].concat(), if reply.is_resp3() { 4 } else { 2 });
        let keys: Vec<_> = members.iter().map(|member| &*member.key).collect();
        let (name, sources) = (reducer.name().as_bytes(), keys.join(&b','));
        let labels = [[label, value], [b"__reducer__", name], [b"__source__", &sources]];
        // RESP3 has notes for the last two.
        let len = if reply.is_resp3() && matches!(shown, Shown::AllLabels) { 1 } else { 3 };
        write_shown(reply, shown, &labels.into_iter().take(len).collect());
        write_note(reply, "reducers", [reducer.name()].into_iter());
        write_note(reply, "sources", keys.iter());
        write_reduced(reply, &members, query, reducer);
    }
}

fn write_reduced(reply: &mut Reply, members: &[&Found<Rows>], query: &Query, reducer: Aggregator) {
    let rows = members.iter().flat_map(|member| member.data.iter());
    let mut samples: Vec<_> =
        rows.map(|(time, values)| Sample { time, value: values[0] }).collect();
    // The sort is stable, so that sums are taken in order of the keys and always round alike.
    samples.sort_by_key(|sample| sample.time);
    let rows = || query.order.arrange(samples.chunk_by(|a, b| a.time == b.time)).take(query.count);
    reply.array(rows().count());
    for row in rows() {
        let mut accumulator = Accumulator::new(reducer);
        let is_fed = row.iter().fold(false, |is_fed, &sample| accumulator.offer(sample) | is_fed);
        let counts = accumulator.is_total() && reducer != Aggregator::Sum;
        let value = accumulator.value().filter(|_| is_fed || counts).unwrap_or(f64::NAN);
        write_row(reply, row[0].time, &[value]);
    }
}
