//! Buckets of time, and what the samples in one add up to.

use crate::samples::{Sample, Span, Time};

named! {
    enum Aggregator {
        Avg = "avg",
        Sum = "sum",
        Min = "min",
        Max = "max",
        Range = "range",
        Count = "count",
        CountNan = "countnan",
        CountAll = "countall",
        First = "first",
        Last = "last",
        StdPopulation = "std.p",
        StdSample = "std.s",
        VarPopulation = "var.p",
        VarSample = "var.s",
        Twa = "twa",
    }
}

/// Time cut into equal buckets, which are numbered. The first may begin before zero.
#[derive(Clone, Copy)]
pub(crate) struct Buckets {
    /// Positive.
    pub(crate) duration: Time,
    /// A time at which a bucket begins. Not negative.
    pub(crate) alignment: Time,
}

impl Buckets {
    pub(crate) fn number_of(self, time: Time) -> i64 {
        (time - self.alignment % self.duration).div_euclid(self.duration)
    }

    /// The time `offset` into a bucket that holds some valid time, or the nearest valid one.
    pub(crate) fn time_in(self, number: i64, offset: Time) -> Time {
        (number * self.duration + self.alignment % self.duration).saturating_add(offset).max(0)
    }

    pub(crate) fn span(self, number: i64) -> Span {
        Span { from: self.time_in(number, 0), to: self.time_in(number, self.duration - 1) }
    }

    pub(crate) fn around(self, time: Time) -> Span {
        self.span(self.number_of(time))
    }
}

/// What lies around some samples, for the aggregators that look beyond them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    /// The stretch that a time-weighted average covers.
    pub(crate) start: Time,
    pub(crate) end: Time,
    /// The nearest numbers outside.
    pub(crate) before: Option<Sample>,
    pub(crate) after: Option<Sample>,
}

impl Frame {
    pub(crate) fn new(bucket: Span, before: Option<Sample>, after: Option<Sample>) -> Self {
        Self { start: bucket.from, end: bucket.to.saturating_add(1), before, after }
    }
}

/// Enough about some samples to give any aggregate of them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub(crate) nans: u64,
    pub(crate) numbers: Option<Numbers>,
}

#[derive(Clone, Copy)]
pub(crate) struct Numbers {
    pub(crate) count: u64,
    pub(crate) first: Sample,
    pub(crate) last: Sample,
    pub(crate) min: f64,
    pub(crate) max: f64,
    pub(crate) sum: f64,
    /// Welford's running mean and sum of squared deviations, which lose little to rounding.
    pub(crate) mean: f64,
    pub(crate) squares: f64,
    /// Under the line through them.
    pub(crate) area: f64,
}

impl Summary {
    /// Samples must come in order of time, forward or in reverse.
    pub(crate) fn add(&mut self, sample: Sample) {
        match &mut self.numbers {
            _ if !sample.is_number() => self.nans += 1,
            Some(numbers) => numbers.add(sample),
            None => self.numbers = Some(Numbers::new(sample)),
        }
    }

    /// The summary of these samples and some `later` ones.
    pub(crate) fn followed_by(self, later: Self) -> Self {
        let numbers = self.numbers.into_iter().chain(later.numbers).reduce(Numbers::followed_by);
        Self { nans: self.nans + later.nans, numbers }
    }

    pub(crate) fn len(&self) -> u64 {
        self.nans + self.numbers.map_or(0, |numbers| numbers.count)
    }

    /// Whether there is any sample of the kind that the aggregator takes.
    pub(crate) fn feeds(&self, aggregator: Aggregator) -> bool {
        match aggregator {
            Aggregator::CountNan => self.nans > 0,
            Aggregator::CountAll => self.nans > 0 || self.numbers.is_some(),
            _ => self.numbers.is_some(),
        }
    }

    pub(crate) fn value(&self, aggregator: Aggregator, frame: &Frame) -> f64 {
        let count = self.numbers.map_or(0.0, |numbers| numbers.count as f64);
        match (aggregator, &self.numbers) {
            (Aggregator::Count, _) => count,
            (Aggregator::CountNan, _) => self.nans as f64,
            (Aggregator::CountAll, _) => count + self.nans as f64,
            (Aggregator::Sum, None) => 0.0,
            (Aggregator::Last, None) => frame.before.map_or(f64::NAN, |before| before.value),
            (Aggregator::Twa, None) => frame.before.zip(frame.after).map_or(f64::NAN, |(a, b)| {
                between(a, b, frame.start).value.midpoint(between(a, b, frame.end).value)
            }),
            (_, None) => f64::NAN,
            // The sum is exact for whole numbers, but may overflow where the mean does not.
            (Aggregator::Avg, Some(it)) if it.sum.is_infinite() && it.mean.is_finite() => it.mean,
            (Aggregator::Avg, Some(it)) => it.sum / count,
            (Aggregator::Sum, Some(it)) => it.sum,
            (Aggregator::Min, Some(it)) => it.min,
            (Aggregator::Max, Some(it)) => it.max,
            (Aggregator::Range, Some(it)) => it.max - it.min,
            (Aggregator::First, Some(it)) => it.first.value,
            (Aggregator::Last, Some(it)) => it.last.value,
            (Aggregator::VarPopulation, Some(it)) => it.squares / count,
            (Aggregator::VarSample, Some(it)) => it.squares / (count - 1.0).max(1.0),
            (Aggregator::StdPopulation, _) => self.value(Aggregator::VarPopulation, frame).sqrt(),
            (Aggregator::StdSample, _) => self.value(Aggregator::VarSample, frame).sqrt(),
            (Aggregator::Twa, Some(it)) => it.weighted_average(frame),
        }
    }
}

impl FromIterator<Sample> for Summary {
    fn from_iter<I: IntoIterator<Item = Sample>>(samples: I) -> Self {
        let mut summary = Self::default();
        samples.into_iter().for_each(|sample| summary.add(sample));
        summary
    }
}

impl Numbers {
    fn new(only: Sample) -> Self {
        let value = only.value;
        Self {
            count: 1,
            first: only,
            last: only,
            min: value,
            max: value,
            sum: value,
            mean: value,
            squares: 0.0,
            area: 0.0,
        }
    }

    fn add(&mut self, sample: Sample) {
        let value = sample.value;
        let end = if sample.time < self.first.time { &mut self.first } else { &mut self.last };
        self.area += area(std::mem::replace(end, sample), sample);
        self.count += 1;
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        self.sum += value;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squares += deviation * (value - self.mean);
    }

    /// Chan's rule joins the means and the squared deviations.
    fn followed_by(self, later: Self) -> Self {
        let count = self.count + later.count;
        let (deviation, share) = (later.mean - self.mean, later.count as f64 / count as f64);
        let spread = deviation * deviation * share * self.count as f64;
        Self {
            count,
            first: self.first,
            last: later.last,
            min: self.min.min(later.min),
            max: self.max.max(later.max),
            sum: self.sum + later.sum,
            mean: self.mean + deviation * share,
            squares: self.squares + later.squares + spread,
            area: self.area + area(self.last, later.first) + later.area,
        }
    }

    /// The line reaches each edge of the frame beyond which it has a number to head for.
    fn weighted_average(&self, frame: &Frame) -> f64 {
        let start = frame.before.map_or(self.first, |it| between(it, self.first, frame.start));
        let end = frame.after.map_or(self.last, |it| between(self.last, it, frame.end));
        match end.time.abs_diff(start.time) {
            0 => self.last.value,
            time => (area(start, self.first) + self.area + area(self.last, end)) / time as f64,
        }
    }
}

/// The point at `time` on the line from `a` to `b`.
fn between(a: Sample, b: Sample, time: Time) -> Sample {
    let rise = (b.value - a.value) * (time - a.time) as f64 / (b.time - a.time) as f64;
    Sample { time, value: a.value + rise }
}

fn area(a: Sample, b: Sample) -> f64 {
    a.value.midpoint(b.value) * a.time.abs_diff(b.time) as f64
}
