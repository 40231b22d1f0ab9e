//! A series as a value of the keyspace, and its stored form, which is Redis's.
//!
//! | Items | Since version |
//! |---|---|
//! | The series' own key, its retention and its chunk size | 0 |
//! | Its encoding | 1 |
//! | Its last sample, and the count of samples | 2 |
//! | Its duplicate policy | 3 |
//! | Whether it has a source, and if so the source's key | 2 |
//! | The two tolerances | 8 |
//! | The labels, the [rules] and the [chunks], each after their count | 0 |
//!
//! Loading decodes every sample, and trusts no item that follows from the samples.

mod chunks;
mod legacy;
mod rules;

pub(crate) use legacy::TYPE as LEGACY_TYPE;
use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::labels::{self, Labels};
use crate::rule::Rule;
use crate::samples::{Encoding, MAX_CHUNK_SIZE, MIN_CHUNK_SIZE, SAMPLE_SIZE, Sample, Time};
use crate::series::{DuplicatePolicy, History, Role, Series, Tolerance};

pub(crate) static TYPE: Type = Type::new("TSDB-TYPE", 9, &load);

type Loaded<T> = Result<T, Malformed>;

const BAD_SETTING: Malformed = Malformed("a time series has an invalid setting");
const BAD_NUMBER: Malformed = Malformed("a time series has a number that is out of range");
const BAD_SAMPLES: Malformed = Malformed("a time series has a bad sample");

impl Value for Series {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        let (samples, keeps_links) = (&self.history.samples, !out.is_dump());
        out.bytes(out.key());
        out.signed(self.history.retention);
        out.unsigned(samples.chunk_size as u64);
        out.unsigned(samples.encoding() as u64);
        save_sample(out, samples.last().unwrap_or_default());
        out.unsigned(samples.len() as u64);
        out.unsigned(self.duplicates.map_or(0, |policy| policy as u64));
        save_all(out, self.source().filter(|_| keeps_links).into_iter(), |out, key| out.bytes(key));
        out.signed(self.tolerance.time);
        out.double(self.tolerance.value);
        save_all(out, self.labels.iter(), |out, (name, value)| {
            out.bytes(name);
            out.bytes(value);
        });
        save_all(out, if keeps_links { self.rules() } else { &[] }.iter(), rules::save);
        save_all(out, samples.chunks(), chunks::save);
    }

    fn memory_usage(&self) -> usize {
        let mut links =
            if self.rules().is_empty() { 0 } else { block_size(size_of_val(self.rules())) };
        self.links(&mut |key| links += block_size(key.len()));
        let sums: usize = self.rules().iter().map(|rule| rule.checkpoints.memory_usage()).sum();
        self.history.samples.memory_usage() + self.labels.memory_usage() + links + sums
    }

    fn weight(&self) -> usize {
        self.history.samples.len()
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

fn load(input: &mut Input) -> Loaded<Series> {
    let _own_key = input.bytes()?;
    let retention = load_time(input)?;
    // Early releases took any size, and the first counted it in samples.
    let unit = if input.version() < 2 { SAMPLE_SIZE } else { 1 };
    let chunk_size = load_len(input)?.saturating_mul(unit);
    let chunk_size = chunk_size.clamp(MIN_CHUNK_SIZE, MAX_CHUNK_SIZE).next_multiple_of(8);
    let is_plain = since(1, input, Input::unsigned)?.is_none_or(|options| options & 1 == 1);
    let encoding = if is_plain { Encoding::Uncompressed } else { Encoding::Compressed };
    let _last_and_len = since(2, input, |input| Ok((load_sample(input)?, input.unsigned()?)))?;
    let duplicates = since(3, input, Input::unsigned)?.filter(|&code| code != 0);
    let duplicates =
        duplicates.map(|code| DuplicatePolicy::numbered(code).ok_or(BAD_SETTING)).transpose()?;
    let source = since(2, input, |input| load_optional(input, Input::bytes))?.flatten();
    let tolerance = since(8, input, load_tolerance)?.unwrap_or_default();
    let labels = load_labels(input)?;
    let role = role(source.as_deref(), load_all(input, rules::load)?);
    let samples = chunks::load_samples(input, encoding, chunk_size)?;
    Ok(Series { history: History { samples, retention }, duplicates, tolerance, labels, role })
}

/// No compaction has rules, so a source that is named beside them is out of date.
fn role(source: Option<&[u8]>, rules: Vec<Rule>) -> Role {
    match source {
        _ if !rules.is_empty() => Role::Source(rules),
        Some(source) => Role::Compaction { source: source.into() },
        None => Role::Alone,
    }
}

/// Loads what came with `version`, unless the value is older.
fn since<'a, T>(
    version: u16,
    input: &mut Input<'a>,
    load: impl FnOnce(&mut Input<'a>) -> Loaded<T>,
) -> Loaded<Option<T>> {
    (input.version() >= version).then(|| load(input)).transpose()
}

fn load_all<'a, T>(
    input: &mut Input<'a>,
    load: impl Fn(&mut Input<'a>) -> Loaded<T>,
) -> Loaded<Vec<T>> {
    (0..input.unsigned()?).map(|_| load(input)).collect()
}

fn load_optional<'a, T>(
    input: &mut Input<'a>,
    load: impl FnOnce(&mut Input<'a>) -> Loaded<T>,
) -> Loaded<Option<T>> {
    load_flag(input)?.then(|| load(input)).transpose()
}

fn load_flag(input: &mut Input) -> Loaded<bool> {
    Ok(input.unsigned()? != 0)
}

fn load_len(input: &mut Input) -> Loaded<usize> {
    input.unsigned()?.try_into().map_err(|_| BAD_NUMBER)
}

fn load_time(input: &mut Input) -> Loaded<Time> {
    input.unsigned()?.try_into().map_err(|_| BAD_NUMBER)
}

fn load_duration(input: &mut Input) -> Loaded<Time> {
    Some(load_time(input)?).filter(|&duration| duration > 0).ok_or(BAD_SETTING)
}

/// Its time may be negative.
fn load_sample(input: &mut Input) -> Loaded<Sample> {
    Ok(Sample { time: input.signed()?, value: input.double()? })
}

fn load_tolerance(input: &mut Input) -> Loaded<Tolerance> {
    Ok(Tolerance { time: load_time(input)?, value: input.double()? })
}

fn load_labels(input: &mut Input) -> Loaded<Labels> {
    Ok(load_all(input, |input| Ok([input.bytes()?, input.bytes()?]))?.into_iter().collect())
}
