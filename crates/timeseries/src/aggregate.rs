//! Buckets of time, and what the samples in one add up to.
//!
//! The arithmetic rounds as Redis's does, and the states are those of its stored form.

pub(crate) use slotwise_config::time_series::Aggregator;

use crate::samples::{Sample, Span, Time};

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
    fn time_in(self, number: i64, offset: Time) -> Time {
        (number * self.duration + self.alignment % self.duration).saturating_add(offset).max(0)
    }

    pub(crate) fn span(self, number: i64) -> Span {
        Span { from: self.time_in(number, 0), to: self.time_in(number, self.duration - 1) }
    }

    pub(crate) fn around(self, time: Time) -> Span {
        self.span(self.number_of(time))
    }
}

/// One aggregate of the samples so far.
#[derive(Clone, Copy)]
pub(crate) struct Accumulator {
    pub(crate) aggregator: Aggregator,
    pub(crate) state: State,
}

#[derive(Clone, Copy)]
pub(crate) enum State {
    Extremes {
        max: f64,
        min: f64,
    },
    Sum(f64),
    Count(f64),
    First(Option<f64>),
    Last(f64),
    /// Once the sum has overflowed, `total` is the mean.
    Mean {
        total: f64,
        count: f64,
        has_overflowed: bool,
    },
    Moments {
        sum: f64,
        squares: f64,
        count: u64,
    },
    Line(Line),
}

impl Accumulator {
    pub(crate) fn new(aggregator: Aggregator) -> Self {
        use Aggregator::*;
        let state = match aggregator {
            Min | Max | Range => State::Extremes { max: f64::MIN, min: f64::MAX },
            Sum => State::Sum(0.0),
            Count | CountNan | CountAll => State::Count(0.0),
            First => State::First(None),
            Last => State::Last(f64::NAN),
            Avg => State::Mean { total: 0.0, count: 0.0, has_overflowed: false },
            StdPopulation | StdSample | VarPopulation | VarSample => {
                State::Moments { sum: 0.0, squares: 0.0, count: 0 }
            }
            Twa => State::Line(Line::default()),
        };
        Self { aggregator, state }
    }

    /// Adds a sample if it is of the kind that the aggregator takes, and says whether it was.
    #[inline]
    pub(crate) fn offer(&mut self, sample: Sample) -> bool {
        let takes = match self.aggregator {
            Aggregator::CountAll => true,
            Aggregator::CountNan => !sample.is_number(),
            _ => sample.is_number(),
        };
        if takes {
            self.add(sample);
        }
        takes
    }

    #[inline]
    pub(crate) fn add(&mut self, sample: Sample) {
        let value = sample.value;
        match &mut self.state {
            State::Extremes { max, min } => {
                if value > *max && self.aggregator != Aggregator::Min {
                    *max = value;
                }
                if value < *min && self.aggregator != Aggregator::Max {
                    *min = value;
                }
            }
            State::Sum(sum) => *sum += value,
            State::Count(count) => *count += 1.0,
            State::First(first) => _ = first.get_or_insert(value),
            State::Last(last) => *last = value,
            State::Mean { total, count, has_overflowed } => {
                let weight = if *has_overflowed { *count } else { 1.0 };
                *count += 1.0;
                *has_overflowed |= (*total + value).is_infinite();
                *total = match has_overflowed {
                    true => *total / *count * weight + value / *count,
                    false => *total + value,
                };
            }
            State::Moments { sum, squares, count } => {
                *sum += value;
                *squares += value * value;
                *count = count.wrapping_add(1);
            }
            State::Line(line) => line.add(sample),
        }
    }

    /// The state of a time-weighted average.
    #[inline]
    pub(crate) fn line(&mut self) -> Option<&mut Line> {
        if let State::Line(line) = &mut self.state { Some(line) } else { None }
    }

    /// `None` for the mean or the spread of nothing.
    pub(crate) fn value(&self) -> Option<f64> {
        use Aggregator::*;
        Some(match (self.state, self.aggregator) {
            (State::Extremes { min, .. }, Min) => min,
            (State::Extremes { max, .. }, Max) => max,
            (State::Extremes { max, min }, _) => max - min,
            (State::Sum(value) | State::Count(value) | State::Last(value), _) => value,
            (State::First(first), _) => first.unwrap_or(0.0),
            (State::Mean { count: 0.0, .. } | State::Moments { count: 0, .. }, _) => return None,
            (State::Mean { total, has_overflowed: true, .. }, _) => total,
            (State::Mean { total, count, .. }, _) => total / count,
            (State::Moments { count: 1, .. }, StdSample | VarSample) => 0.0,
            (State::Moments { sum, squares, count }, aggregator) => {
                let (count, mean) = (count as f64, sum / count as f64);
                let mut variance =
                    (squares - 2.0 * sum * sum / count + mean * mean * count) / count;
                if matches!(aggregator, StdSample | VarSample) {
                    variance = variance * count / (count - 1.0);
                }
                let is_deviation = matches!(aggregator, StdPopulation | StdSample);
                if is_deviation { variance.sqrt() } else { variance }
            }
            (State::Line(line), _) => line.average(),
        })
    }

    /// Whether the value would be only the state's initial one, and mean nothing.
    pub(crate) fn lacks_samples(&self) -> bool {
        match self.state {
            State::Extremes { max, min } => (max, min) == (f64::MIN, f64::MAX),
            State::Sum(_) | State::Count(_) => false,
            State::First(first) => first.is_none(),
            State::Last(last) => last.is_nan(),
            State::Mean { count, .. } => count == 0.0,
            State::Moments { count, .. } | State::Line(Line { count, .. }) => count == 0,
        }
    }

    /// Whether zero is the aggregate of no samples.
    pub(crate) fn is_total(&self) -> bool {
        matches!(self.state, State::Sum(_) | State::Count(_))
    }
}

/// The line through a bucket's samples, which may come forward or in reverse. It reaches each edge of
/// the bucket beyond which it is given a sample.
#[derive(Clone, Copy, Default)]
pub(crate) struct Line {
    pub(crate) area: f64,
    /// The edges at which the line enters and leaves the bucket.
    pub(crate) edges: [Time; 2],
    /// The stretch that the area covers.
    pub(crate) covered: [Time; 2],
    pub(crate) previous: Sample,
    /// Whether the line comes from a sample outside the bucket.
    pub(crate) comes_from_outside: bool,
    pub(crate) count: u64,
}

impl Line {
    pub(crate) fn new(edges: [Time; 2], outside: Option<Sample>) -> Self {
        let (previous, comes_from_outside) = (outside.unwrap_or_default(), outside.is_some());
        Self { edges, previous, comes_from_outside, ..Self::default() }
    }

    /// The edges of a bucket, forward.
    pub(crate) fn edges_of(bucket: Span) -> [Time; 2] {
        [bucket.from, bucket.to.saturating_add(1)]
    }

    pub(crate) fn add(&mut self, sample: Sample) {
        if self.count > 0 {
            self.area += area(self.previous, sample);
        } else if self.comes_from_outside {
            self.area += area(between(self.previous, sample, self.edges[0]), sample);
            self.covered[0] = self.edges[0];
        } else {
            self.covered[0] = sample.time;
        }
        self.covered[1] = sample.time;
        (self.previous, self.count) = (sample, self.count.wrapping_add(1));
    }

    /// Draws the line on to the far edge, towards a sample outside the bucket.
    pub(crate) fn head_for(&mut self, outside: Sample) {
        self.area += area(self.previous, between(self.previous, outside, self.edges[1]));
        self.covered[1] = self.edges[1];
    }

    fn average(&self) -> f64 {
        match self.covered[0].abs_diff(self.covered[1]) {
            0 => self.previous.value,
            time => self.area / time as f64,
        }
    }
}

/// The point at `time` on the line through two samples.
pub(crate) fn between(a: Sample, b: Sample, time: Time) -> Sample {
    let (a, b) = if a.time <= b.time { (a, b) } else { (b, a) };
    let rise = time.abs_diff(a.time) as f64 * (b.value - a.value) / b.time.abs_diff(a.time) as f64;
    Sample { time, value: a.value + rise }
}

fn area(a: Sample, b: Sample) -> f64 {
    (a.value + b.value) * a.time.abs_diff(b.time) as f64 / 2.0
}
