//! The form in which Slotwise 0.1.0 stored a series, which is converted as it loads. It holds:
//!
//! 1. Encoding, chunk size, retention, duplicate policy, and the two tolerances.
//! 2. The labels' count, names and values.
//! 3. The chunks' count, and for each its length, its encoded samples and its last sample.
//! 4. The count of sources, which is 0 or 1, and their keys.
//! 5. The rules' count, and for each its destination, aggregator, buckets and open bucket.

use slotwise_engine::module::{Input, Type};

use super::{
    BAD_SAMPLES, BAD_SETTING, Loaded, load_all, load_duration, load_labels, load_len,
    load_optional, load_sample, load_time, load_tolerance, role,
};
use crate::aggregate::{Accumulator, Aggregator, Buckets, Line, State};
use crate::rule::Rule;
use crate::samples::{Encoding, Sample, Samples};
use crate::series::{DuplicatePolicy, History, Series};

pub(crate) static TYPE: Type = Type::new("SW-series", 1, &load).shown_as("TSDB-TYPE");

fn load(input: &mut Input) -> Loaded<Series> {
    let encoding = Encoding::parse(&input.bytes()?).ok_or(BAD_SETTING)?;
    let chunk_size = Some(load_len(input)?).filter(|&it| Samples::is_chunk_size(it));
    let chunk_size = chunk_size.ok_or(BAD_SETTING)?;
    let retention = load_time(input)?;
    let duplicates = Some(DuplicatePolicy::parse(&input.bytes()?).ok_or(BAD_SETTING)?);
    let (tolerance, labels) = (load_tolerance(input)?, load_labels(input)?);

    let mut history = History { samples: Samples::new(encoding, chunk_size), retention };
    for _ in 0..input.unsigned()? {
        load_chunk(input, &mut history.samples)?;
    }
    history.purge();

    let source = load_optional(input, Input::bytes)?;
    let newest = history.last();
    let role = role(source.as_deref(), load_all(input, |input| load_rule(input, newest))?);
    Ok(Series { history, duplicates, tolerance, labels, role })
}

fn load_chunk(input: &mut Input, samples: &mut Samples) -> Loaded<()> {
    let (len, bytes, last) = (input.unsigned()?, input.bytes()?, load_sample(input)?);
    let mut decoder = Decoder { bytes: &bytes, width: 64, ..Decoder::default() };
    let encoding = samples.encoding();
    for sample in (1..len).map(|_| decoder.sample(encoding)).chain([Some(last)]) {
        let follows = |it: &Sample| it.time > samples.last().map_or(-1, |last| last.time);
        samples.append(sample.filter(follows).ok_or(BAD_SAMPLES)?, 0);
    }
    Ok(())
}

/// Reads a chunk's bits, the most significant first. Its compression is Gorilla's, with other
/// prefixes than in Redis and with the changes of the interval in zigzag form.
#[derive(Default)]
struct Decoder<'a> {
    bytes: &'a [u8],
    /// Its top `available` bits come next.
    window: u128,
    available: u32,
    time: i64,
    interval: i64,
    value: u64,
    shift: u32,
    width: u32,
}

impl Decoder<'_> {
    fn sample(&mut self, encoding: Encoding) -> Option<Sample> {
        let (time, value) = match encoding {
            Encoding::Uncompressed => (self.take(64)?.cast_signed(), self.take(64)?),
            Encoding::Compressed => (self.next_time()?, self.next_value()?),
        };
        Some(Sample { time, value: f64::from_bits(value) })
    }

    fn next_time(&mut self) -> Option<i64> {
        const WIDTHS: [u32; 5] = [5, 10, 16, 32, 64];
        let mut ones = 0;
        while ones < WIDTHS.len() && self.take(1)? == 1 {
            ones += 1;
        }
        if ones > 0 {
            let zigzag = self.take(WIDTHS[ones - 1])?;
            let change = (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed();
            self.interval = self.interval.checked_add(change)?;
        }
        self.time = self.time.checked_add(self.interval)?;
        Some(self.time)
    }

    fn next_value(&mut self) -> Option<u64> {
        if self.take(1)? == 1 {
            if self.take(1)? == 1 {
                (self.shift, self.width) = (self.take(6)? as u32, self.take(6)? as u32 + 1);
            }
            self.value ^= self.take(self.width)? << self.shift;
        }
        Some(self.value)
    }

    /// Reads from 1 to 64 bits.
    fn take(&mut self, width: u32) -> Option<u64> {
        while self.available < width {
            self.window |= u128::from(*self.bytes.split_off_first()?) << (120 - self.available);
            self.available += 8;
        }
        let value = (self.window >> (128 - width)) as u64;
        (self.window, self.available) = (self.window << width, self.available - width);
        Some(value)
    }
}

/// An open bucket is the last number before it, and a summary of its samples but the `newest`.
fn load_rule(input: &mut Input, newest: Option<Sample>) -> Loaded<Rule> {
    let destination = input.bytes()?;
    let aggregator = Aggregator::parse(&input.bytes()?).ok_or(BAD_SETTING)?;
    let buckets = Buckets { duration: load_duration(input)?, alignment: load_time(input)? };
    let mut rule = Rule::new(&destination, aggregator, buckets);
    load_optional(input, |input| {
        let newest = newest.ok_or(BAD_SAMPLES)?;
        let bucket = buckets.around(newest.time);
        let (before, nans) = (load_optional(input, load_sample)?, input.unsigned()?);
        let accumulator = &mut rule.accumulator;
        if let Some(line) = accumulator.line() {
            *line = Line::new(Line::edges_of(bucket), before);
        }
        let has_numbers = load_optional(input, |input| load_numbers(input, accumulator))?.is_some();
        rule.is_fed = match (&mut accumulator.state, aggregator) {
            (State::Count(count), Aggregator::CountNan | Aggregator::CountAll) => {
                *count =
                    nans as f64 + if aggregator == Aggregator::CountAll { *count } else { 0.0 };
                *count > 0.0
            }
            _ => has_numbers,
        };
        rule.is_fed |= accumulator.offer(newest);
        rule.start = Some(bucket.from);
        Ok(())
    })?;
    Ok(rule)
}

/// Puts the summary of some numbers into a new accumulator.
fn load_numbers(input: &mut Input, accumulator: &mut Accumulator) -> Loaded<()> {
    let (len, first, last) = (input.unsigned()?, load_sample(input)?, load_sample(input)?);
    let (min, max, sum) = (input.double()?, input.double()?, input.double()?);
    let (mean, squared_deviations, area) = (input.double()?, input.double()?, input.double()?);
    let count = len as f64;
    accumulator.state = match accumulator.state {
        State::Extremes { .. } => State::Extremes { max, min },
        State::Sum(_) => State::Sum(sum),
        State::Count(_) => State::Count(count),
        State::First(_) => State::First(Some(first.value)),
        State::Last(_) => State::Last(last.value),
        State::Mean { .. } => {
            let has_overflowed = sum.is_infinite() && mean.is_finite();
            State::Mean { total: if has_overflowed { mean } else { sum }, count, has_overflowed }
        }
        State::Moments { .. } => {
            State::Moments { sum, squares: squared_deviations + mean * sum, count: len }
        }
        State::Line(mut line) => {
            line.add(first);
            let (area, covered) = (line.area + area, [line.covered[0], last.time]);
            State::Line(Line { area, covered, previous: last, count: len, ..line })
        }
    };
    Ok(())
}
