//! A series as a value of the keyspace, and its stored form, which is Slotwise's own.
//!
//! Version 1 holds, in this order:
//!
//! 1. Encoding, chunk size, retention, duplicate policy, and the two tolerances.
//! 2. The labels' count, names and values.
//! 3. The chunks' count, and for each its length, its encoded samples and its last sample.
//! 4. The count of sources, which is 0 or 1, and their keys.
//! 5. The rules' count, and for each its destination, aggregator, buckets and open bucket.
//!
//! Loading decodes and checks every sample, so a chunk in memory is always sound.

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::aggregate::{Aggregator, Buckets, Numbers, Summary};
use crate::labels::{self, Labels, MAX_LABELS};
use crate::rule::{MAX_RULES, OpenBucket, Rule};
use crate::samples::{Encoding, Sample, Samples, Time, decode};
use crate::series::{DuplicatePolicy, History, Role, Series, Tolerance};
use crate::summaries::Summaries;

pub(crate) static TYPE: Type = Type::new("SW-series", 1, &load).shown_as("TSDB-TYPE");

type Loaded<T> = Result<T, Malformed>;

const BAD_SETTING: Malformed = Malformed("a time series has an invalid setting");
const BAD_NUMBER: Malformed = Malformed("a time series has a number that is out of range");

impl Value for Series {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        let samples = &self.history.samples;
        out.bytes(samples.encoding().name().as_bytes());
        out.unsigned(samples.chunk_size as u64);
        out.signed(self.history.retention());
        out.bytes(self.duplicates.name().as_bytes());
        out.signed(self.tolerance.time);
        out.double(self.tolerance.value);
        save_all(out, self.labels.iter(), |out, (name, value)| {
            out.bytes(name);
            out.bytes(value);
        });
        save_all(out, samples.chunks(), |out, chunk| {
            out.unsigned(chunk.len() as u64);
            out.bytes(chunk.bytes());
            save_sample(out, chunk.last);
        });
        save_all(out, self.source().into_iter(), |out, source| out.bytes(source));
        save_all(out, self.rules().iter(), save_rule);
    }

    fn memory_usage(&self) -> usize {
        let mut links =
            if self.rules().is_empty() { 0 } else { block_size(size_of_val(self.rules())) };
        self.links(&mut |key| links += block_size(key.len()));
        let sums: usize = self.rules().iter().map(|rule| rule.summaries.memory_usage()).sum();
        self.history.samples.memory_usage() + self.labels.memory_usage() + links + sums
    }

    fn free_effort(&self) -> usize {
        self.history.samples.chunks().len() + 2 * self.labels.iter().len() + self.rules().len()
    }

    fn terms(&self, visit: &mut dyn FnMut(&[u8])) {
        self.labels.iter().for_each(|(name, value)| visit(&labels::term(name, value)));
    }

    fn links(&self, visit: &mut dyn FnMut(&[u8])) {
        self.rules().iter().map(|rule| &*rule.destination).chain(self.source()).for_each(visit);
    }

    fn relink(&mut self, old: &[u8], new: &[u8]) {
        if self.source() == Some(old) {
            self.role = Role::Compaction { source: new.into() };
        } else if self.rule_for(old).is_some() {
            // The destination that had the new name is being replaced.
            self.retain_rules(|rule| *rule.destination != *new);
            if let Role::Source(rules) = &mut self.role {
                let renamed = rules.iter_mut().filter(|rule| *rule.destination == *old);
                renamed.for_each(|rule| rule.destination = new.into());
            }
        }
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.in_turn(&mut [
            &mut |defrag| self.history.samples.defrag(defrag),
            &mut |defrag| self.labels.defrag(defrag),
            &mut |defrag| self.role.defrag(defrag),
        ])
    }
}

fn save_all<T>(
    out: &mut Output,
    items: impl ExactSizeIterator<Item = T>,
    save: impl Fn(&mut Output, T),
) {
    out.unsigned(items.len() as u64);
    items.for_each(|item| save(out, item));
}

fn save_sample(out: &mut Output, sample: Sample) {
    out.signed(sample.time);
    out.double(sample.value);
}

fn save_rule(out: &mut Output, rule: &Rule) {
    out.bytes(&rule.destination);
    out.bytes(rule.aggregator.name().as_bytes());
    out.signed(rule.buckets.duration);
    out.signed(rule.buckets.alignment);
    save_all(out, rule.open.iter(), |out, open| {
        save_all(out, open.before.into_iter(), save_sample);
        out.unsigned(open.others.nans);
        save_all(out, open.others.numbers.iter(), |out, it| {
            out.unsigned(it.count);
            save_sample(out, it.first);
            save_sample(out, it.last);
            for number in [it.min, it.max, it.sum, it.mean, it.squares, it.area] {
                out.double(number);
            }
        });
    });
}

fn load(input: &mut Input) -> Loaded<Series> {
    let encoding = Encoding::parse(&input.bytes()?).ok_or(BAD_SETTING)?;
    let chunk_size = input.unsigned()?.try_into().ok().filter(|&it| Samples::is_chunk_size(it));
    let mut samples = Samples::new(encoding, chunk_size.ok_or(BAD_SETTING)?);
    let retention = load_time(input)?;
    let duplicates = DuplicatePolicy::parse(&input.bytes()?).ok_or(BAD_SETTING)?;
    let tolerance = Tolerance { time: load_time(input)?, value: input.double()? };

    let pairs = load_all(input, MAX_LABELS, |input| Ok([input.bytes()?, input.bytes()?]))?;
    let labels = Labels::parse(pairs.as_flattened())
        .map_err(|_| Malformed("a time series has invalid labels"))?;

    for _ in 0..input.unsigned()? {
        load_chunk(input, &mut samples)?;
    }

    let source = load_all(input, 1, Input::bytes)?.pop();
    let rules = load_all(input, MAX_RULES, |input| load_rule(input, samples.last()))?;
    let role = match (source, rules.is_empty()) {
        (None, true) => Role::Alone,
        (None, false) => Role::Source(rules),
        (Some(source), true) => Role::Compaction { source: source.into() },
        (Some(_), false) => return Err(Malformed("a compaction has rules of its own")),
    };
    let history = History::new(samples, retention);
    Ok(Series { history, duplicates, tolerance, labels, role })
}

fn load_all<'a, T>(
    input: &mut Input<'a>,
    most: usize,
    load: impl Fn(&mut Input<'a>) -> Loaded<T>,
) -> Loaded<Vec<T>> {
    let count = Some(input.unsigned()?).filter(|&count| count <= most as u64).ok_or(BAD_NUMBER)?;
    (0..count).map(|_| load(input)).collect()
}

fn load_time(input: &mut Input) -> Loaded<Time> {
    input.unsigned()?.try_into().map_err(|_| BAD_NUMBER)
}

/// Leaves room to go on counting.
fn load_count(input: &mut Input) -> Loaded<u64> {
    load_time(input).map(Time::cast_unsigned)
}

fn load_sample(input: &mut Input) -> Loaded<Sample> {
    Ok(Sample { time: load_time(input)?, value: input.double()? })
}

fn load_chunk(input: &mut Input, samples: &mut Samples) -> Loaded<()> {
    let (len, bytes, last) = (input.unsigned()?, input.bytes()?, load_sample(input)?);
    let mut encoded = decode(samples.encoding(), &bytes);
    for sample in (1..len).map(|_| encoded.next()).chain([Some(last)]) {
        let follows = |it: &Sample| it.time > samples.last().map_or(-1, |last| last.time);
        let sample = sample.filter(follows).ok_or(Malformed("a time series has a bad sample"))?;
        samples.put(sample);
    }
    Ok(())
}

fn load_rule(input: &mut Input, newest: Option<Sample>) -> Loaded<Rule> {
    let destination = input.bytes()?.into();
    let aggregator = Aggregator::parse(&input.bytes()?).ok_or(BAD_SETTING)?;
    let duration = Some(load_time(input)?).filter(|&it| it > 0).ok_or(BAD_SETTING)?;
    let buckets = Buckets { duration, alignment: load_time(input)? };
    let mut open = load_all(input, 1, |input| {
        Ok(OpenBucket {
            newest: newest.ok_or(Malformed("an empty time series has an open bucket"))?,
            before: load_all(input, 1, load_sample)?.pop(),
            others: Summary {
                nans: load_count(input)?,
                numbers: load_all(input, 1, load_numbers)?.pop(),
            },
        })
    })?;
    Ok(Rule { destination, aggregator, buckets, open: open.pop(), summaries: Summaries::default() })
}

fn load_numbers(input: &mut Input) -> Loaded<Numbers> {
    Ok(Numbers {
        count: load_count(input)?,
        first: load_sample(input)?,
        last: load_sample(input)?,
        min: input.double()?,
        max: input.double()?,
        sum: input.double()?,
        mean: input.double()?,
        squares: input.double()?,
        area: input.double()?,
    })
}
