//! Summing up a bucket anew after a late sample, without reading all of it again.
//!
//! Sums round by the order of their terms, so the result must be that of one pass in order of time.
//! A pass leaves *checkpoints*, and the next resumes from the last one before the change. Where the
//! order cannot matter, as with counts or whole numbers, a new sample is just added to the last one.

use slotwise_collections::block_size;

use crate::aggregate::{Accumulator, State};
use crate::samples::{Order, Sample, Span, Time};
use crate::series::History;

/// The samples between two checkpoints.
const STRIDE: usize = if cfg!(test) { 3 } else { 128 };
/// The buckets whose checkpoints are kept.
const MAX_PASSES: usize = 8;
/// Whole numbers add up exactly while their magnitudes together are below this.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The passes over the large buckets that were last summed up, the latest at the end.
#[derive(Default)]
pub(crate) struct Checkpoints(Vec<Pass>);

struct Pass {
    /// The part of the bucket that is within the retention period.
    span: Span,
    /// The time and the bits of the sample from which a time-weighted average's line comes.
    origin: Option<(Time, u64)>,
    checkpoints: Vec<Checkpoint>,
}

#[derive(Clone, Copy)]
struct Checkpoint {
    /// The time up to which the samples are counted.
    through: Time,
    accumulator: Accumulator,
    /// The sum of the values' magnitudes, or infinity if any is not a whole number.
    magnitude: f64,
}

impl Checkpoint {
    fn add(&mut self, sample: Sample) {
        self.accumulator.add(sample);
        self.through = self.through.max(sample.time);
        self.magnitude +=
            if sample.value.fract() == 0.0 { sample.value.abs() } else { f64::INFINITY };
    }

    /// Adds a sample out of order, if that gives the same bits.
    fn with_late(mut self, sample: Sample) -> Option<Self> {
        self.add(sample);
        let is_exact = match self.accumulator.state {
            State::Count(_) => true,
            // Of the two zeros, the earlier wins.
            State::Extremes { .. } => sample.value != 0.0,
            State::Sum(_) | State::Mean { .. } => self.magnitude < EXACT,
            State::Moments { .. } => self.magnitude * self.magnitude < EXACT,
            State::First(_) | State::Last(_) | State::Line(_) => false,
        };
        is_exact.then_some(self)
    }
}

impl Checkpoints {
    /// Adds all samples of `bucket` to a new `accumulator`, and says whether there were any.
    pub(crate) fn sum_up(
        &mut self,
        source: &History,
        bucket: Span,
        accumulator: &mut Accumulator,
    ) -> bool {
        let span = bucket.within(source.retained());
        let line = accumulator.line().filter(|line| line.comes_from_outside);
        let origin = line.map(|line| (line.previous.time, line.previous.value.to_bits()));
        let index = self.0.iter().position(|pass| pass.span.to == span.to);
        let known = index.map(|index| self.0.remove(index));
        let known = known.filter(|pass| (pass.span, pass.origin) == (span, origin));
        let mut checkpoints = known.map_or_else(Vec::new, |pass| pass.checkpoints);

        let start =
            Checkpoint { through: span.from - 1, accumulator: *accumulator, magnitude: 0.0 };
        let mut current = checkpoints.last().copied().unwrap_or(start);
        let rest = span.within(Span::at(current.through).after());
        for (count, sample) in (1..).zip(source.range(rest, Order::Forward)) {
            current.add(sample);
            if count % STRIDE == 0 {
                checkpoints.push(current);
            }
        }
        if !checkpoints.is_empty() {
            if self.0.len() == MAX_PASSES {
                self.0.remove(0);
            }
            self.0.push(Pass { span, origin, checkpoints });
        }
        *accumulator = current.accumulator;
        current.through >= span.from
    }

    /// Must follow every write that is not an append. `is_new` unless the sample replaced another.
    pub(crate) fn note(&mut self, sample: Sample, is_new: bool) {
        for Pass { span, checkpoints, .. } in &mut self.0 {
            let valid = checkpoints.partition_point(|it| it.through < sample.time);
            if span.contains(sample.time) && valid < checkpoints.len() {
                let last =
                    checkpoints.last().filter(|_| is_new).and_then(|it| it.with_late(sample));
                checkpoints.truncate(valid);
                checkpoints.extend(last);
            }
        }
    }

    /// Must follow every removal, and every change of the retention period.
    pub(crate) fn clear(&mut self) {
        self.0 = Vec::new();
    }

    pub(crate) fn memory_usage(&self) -> usize {
        let of_pass =
            |pass: &Pass| block_size(pass.checkpoints.capacity() * size_of::<Checkpoint>());
        block_size(self.0.capacity() * size_of::<Pass>())
            + self.0.iter().map(of_pass).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aggregate::{Aggregator, Buckets};
    use crate::samples::{Encoding, Samples};

    #[test]
    fn a_resumed_pass_rounds_exactly_as_a_new_one() {
        for (seed, &aggregator) in (0..60).zip(Aggregator::ALL.iter().cycle()) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let buckets = Buckets { duration: rng.i64(10..300), alignment: 0 };
            let retention = if seed % 2 == 0 { 0 } else { rng.i64(20..200) };
            let mut source =
                History { samples: Samples::new(Encoding::Compressed, 128), retention };
            let mut kept = Checkpoints::default();
            for _ in 0..200 {
                let newest = source.last().map_or(0, |newest| newest.time);
                let time = newest + if rng.bool() { rng.i64(1..5) } else { -rng.i64(0..99) };
                let value = match rng.u8(..50) {
                    0 => rng.f64(),
                    1 => 1e16,
                    2 => -0.0,
                    _ => f64::from(rng.i8(-3..4)),
                };
                let sample = Sample { time: time.max(source.horizon()), value };
                kept.note(sample, source.get(sample.time).is_none());
                source.samples.put(sample);
                let bits = |checkpoints: &mut Checkpoints| {
                    let mut sum = Accumulator::new(aggregator);
                    assert!(checkpoints.sum_up(&source, buckets.around(sample.time), &mut sum));
                    sum.value().map(f64::to_bits)
                };
                assert_eq!(bits(&mut kept), bits(&mut Checkpoints::default()), "seed {seed}");
            }
        }
    }
}
