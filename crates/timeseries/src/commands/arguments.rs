//! The arguments of the commands that read. The order of parsing decides which of several errors is
//! reported.

use slotwise_engine::{Args, Outcome, float, keyword};
use slotwise_resp::parse_integer;

use super::words::{Words, is, refusal, time, unparsable};
use crate::aggregate::{Aggregator, Buckets};
use crate::labels::Filter;
use crate::query::{Aggregation, MAX_AGGREGATORS, Query};
use crate::samples::{Order, Span, Time};

const MAX_SELECTED_LABELS: usize = 50;

/// The words that end the list of SELECTED_LABELS.
const AFTER_SELECTED: [&str; 9] = [
    "WITHLABELS",
    "AGGREGATION",
    "LIMIT",
    "GROUPBY",
    "REDUCE",
    "FILTER",
    "FILTER_BY_VALUE",
    "FILTER_BY_TS",
    "COUNT",
];

pub(super) fn span(from: &[u8], to: &[u8]) -> Outcome<Span> {
    let from = if from == b"-" { Some(Span::ALL.from) } else { time(from) };
    let to = if to == b"+" { Some(Span::ALL.to) } else { time(to) };
    Ok(Span {
        from: from.ok_or_else(|| refusal("wrong fromTimestamp"))?,
        to: to.ok_or_else(|| refusal("wrong toTimestamp"))?,
    })
}

/// The aggregators and the buckets' duration, from the words after AGGREGATION.
pub(super) fn aggregators(words: Args) -> Outcome<(Vec<Aggregator>, Time)> {
    let parsed = words.first_chunk().and_then(|[names, it]| Some((names, parse_integer(it)?)));
    let (names, duration) = parsed.ok_or_else(|| unparsable("AGGREGATION"))?;
    let parse = |(index, name): (usize, &[u8])| match Aggregator::parse(name) {
        None if name.is_empty() && !names.is_empty() => Err("Empty aggregation type in list"),
        _ if index == MAX_AGGREGATORS => Err("Too many aggregation types"),
        aggregator => aggregator.ok_or("Unknown aggregation type"),
    };
    let aggregators: Result<_, _> = names.split(|&it| it == b',').enumerate().map(parse).collect();
    match (aggregators.map_err(refusal)?, duration) {
        (_, ..=0) => Err(refusal("bucketDuration must be greater than zero")),
        parsed => Ok(parsed),
    }
}

/// `words` begin with the two ends of the range.
pub(super) fn query(words: Words, order: Order) -> Outcome<Query> {
    let (span, count) = (span(words.all[0], words.all[1])?, count(words.all)?);
    let mut aggregation = aggregation(words)?;
    if let Some(word) = words.value("ALIGN")? {
        let alignment = alignment(word, words.all[0], words.all[1], aggregation.is_some())?;
        aggregation.iter_mut().for_each(|it| it.buckets.alignment = alignment);
    }
    let values = words.after("FILTER_BY_VALUE").map(values).transpose()?;
    let times = words.after("FILTER_BY_TS").map(times).transpose()?;
    Ok(Query { span, order, times, values, count, aggregation })
}

fn count(words: Args) -> Outcome<usize> {
    let is_option = |pair: &[&[u8]]| {
        is(pair[1], "COUNT") && !is(pair[0], "AGGREGATION") && !is(pair[0], "REDUCE")
    };
    let Some(at) = words.windows(2).position(is_option) else { return Ok(usize::MAX) };
    let word = words.get(at + 2).ok_or_else(|| refusal("COUNT argument is missing"))?;
    let count = usize::try_from(parse_integer(word).ok_or_else(|| unparsable("COUNT"))?);
    count.ok().filter(|&count| count > 0).ok_or_else(|| refusal("Invalid COUNT value"))
}

fn aggregation(words: Words) -> Outcome<Option<Aggregation>> {
    let Some(at) = words.position("AGGREGATION") else { return Ok(None) };
    let (aggregators, duration) = aggregators(&words.all[at + 1..])?;
    let is_misplaced = |option, places: [usize; 2]| {
        words.position(option).is_some_and(|found| !places.map(|it| at + it).contains(&found))
    };
    if is_misplaced("EMPTY", [3, 5]) {
        return Err(refusal("EMPTY flag should be the 3rd or 5th flag after AGGREGATION flag"));
    } else if is_misplaced("BUCKETTIMESTAMP", [3, 4]) {
        return Err(refusal(
            "BUCKETTIMESTAMP flag should be the 3rd or 4th flag after AGGREGATION flag",
        ));
    }
    let offset = match &*keyword(words.value("BUCKETTIMESTAMP")?.unwrap_or(b"-")) {
        b"START" | b"-" => 0,
        b"MID" | b"~" => duration / 2,
        b"END" | b"+" => duration,
        _ => return Err(refusal("unknown BUCKETTIMESTAMP parameter")),
    };
    Ok(Some(Aggregation {
        aggregators,
        buckets: Buckets { duration, alignment: 0 },
        offset,
        reports_empty: words.has("EMPTY"),
        empty_values: 0.into(),
    }))
}

fn alignment(word: &[u8], from: &[u8], to: &[u8], aggregates: bool) -> Outcome<Time> {
    let alignment = match &*keyword(word) {
        b"START" | b"-" => {
            time(from).ok_or("start alignment can only be used with explicit start timestamp")
        }
        b"END" | b"+" => {
            time(to).ok_or("end alignment can only be used with explicit end timestamp")
        }
        _ => Ok(time(word).ok_or_else(|| refusal("unknown ALIGN parameter"))?),
    };
    if !aggregates {
        return Err(refusal("ALIGN parameter can only be used with AGGREGATION"));
    }
    alignment.map_err(refusal)
}

fn values(words: Args) -> Outcome<(f64, f64)> {
    let [min, max, ..] = words else {
        return Err(refusal("FILTER_BY_VALUE one or more arguments are missing"));
    };
    Ok((float(min).map_err(|_| unparsable("MIN"))?, float(max).map_err(|_| unparsable("MAX"))?))
}

fn times(words: Args) -> Outcome<Vec<Time>> {
    let mut times: Vec<_> = words.iter().map_while(|word| time(word)).collect();
    if times.is_empty() {
        return Err(refusal("FILTER_BY_TS one or more arguments are missing"));
    }
    times.sort_unstable();
    Ok(times)
}

#[derive(Clone, Copy)]
pub(super) enum Shown<'a> {
    NoLabels,
    AllLabels,
    Labels(Args<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Grouping<'a> {
    pub(super) label: &'a [u8],
    pub(super) reducer: Aggregator,
}

/// The options of a command that finds its series by label.
pub(super) struct Search<'a> {
    pub(super) latest: bool,
    pub(super) shown: Shown<'a>,
    pub(super) filter: Filter<'a>,
    pub(super) grouping: Option<Grouping<'a>>,
}

impl<'a> Search<'a> {
    pub(super) fn for_last_samples(words: Words<'a>) -> Outcome<Self> {
        let filter = words.after("FILTER").ok_or_else(|| words.arity())?;
        let (latest, shown) = (words.has("LATEST"), shown(words)?);
        Ok(Self { latest, shown, filter: Filter::parse(filter)?, grouping: None })
    }

    pub(super) fn for_ranges(words: Words<'a>, query: &Query) -> Outcome<Self> {
        let start = words.position("FILTER").ok_or_else(|| refusal("missing FILTER argument"))? + 1;
        let (latest, shown) = (words.has("LATEST"), shown(words)?);
        let end = words.position("GROUPBY").unwrap_or(words.all.len());
        let filter = match words.all.get(start..end) {
            None => return Err(refusal("GROUPBY should always come after filter")),
            Some([]) => return Err(refusal("missing labels for filter argument")),
            Some(expressions) => Filter::parse(expressions)?,
        };
        let grouping = words.after("GROUPBY").map(|rest| grouping(words, rest)).transpose()?;
        if grouping.and(query.aggregation.as_ref()).is_some_and(|it| it.aggregators.len() > 1) {
            return Err(refusal("GROUPBY is not allowed when multiple aggregators are specified"));
        }
        Ok(Self { latest, shown, filter, grouping })
    }
}

fn shown(words: Words) -> Outcome<Shown> {
    let rest = match (words.after("SELECTED_LABELS"), words.has("WITHLABELS")) {
        (None, false) => return Ok(Shown::NoLabels),
        (None, true) => return Ok(Shown::AllLabels),
        (Some(_), true) => {
            return Err(refusal("cannot accept WITHLABELS and SELECT_LABELS together"));
        }
        (Some(rest), false) => rest,
    };
    match rest.iter().take_while(|word| !AFTER_SELECTED.iter().any(|it| is(word, it))).count() {
        0 => Err(refusal("SELECT_LABELS should have at least 1 parameter")),
        len @ ..=MAX_SELECTED_LABELS => Ok(Shown::Labels(&rest[..len])),
        _ => Err(refusal("reached max size for SELECT_LABELS")),
    }
}

fn grouping<'a>(words: Words, rest: Args<'a>) -> Outcome<Grouping<'a>> {
    let (&[label, _, _], Some(reducer)) = (rest, words.value("REDUCE")?) else {
        return Err(words.arity());
    };
    match Aggregator::parse(reducer) {
        // These depend on time, which is the same for all that is reduced.
        None | Some(Aggregator::First | Aggregator::Last | Aggregator::Twa) => {
            Err(refusal("Invalid reducer type"))
        }
        Some(reducer) => Ok(Grouping { label, reducer }),
    }
}
