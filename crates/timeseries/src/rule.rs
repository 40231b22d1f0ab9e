//! Compaction: keeping a second series of one aggregate for each of a source's finished buckets.
//!
//! A rule sums up the open bucket as its samples arrive, so appending takes constant time, and a
//! bucket may be longer than the source's retention. Any other write has its bucket summed up anew
//! from the source. A rule does not touch its destination, but says what [`Edit`]s that needs.
//!
//! The results are Redis's even where they are odd, since a replica must not differ: a bucket that
//! is summed up anew counts NaN like any other value, and the neighbours of a changed bucket keep
//! their time-weighted averages.

use crate::aggregate::{Accumulator, Aggregator, Buckets, Line};
use crate::checkpoints::Checkpoints;
use crate::samples::{Order, Sample, Span, Time};
use crate::series::History;

pub(crate) struct Rule {
    pub(crate) destination: Box<[u8]>,
    pub(crate) buckets: Buckets,
    /// The start of the open bucket. `None` until a sample is appended.
    pub(crate) start: Option<Time>,
    /// Whether a sample that the aggregator takes has been appended to the open bucket.
    pub(crate) is_fed: bool,
    pub(crate) accumulator: Accumulator,
    pub(crate) checkpoints: Checkpoints,
}

/// A change to a rule's destination.
pub(crate) enum Edit {
    /// The aggregate of a bucket that has just ended, to be added as a client's sample would be.
    Close(Sample),
    /// The new aggregate of a finished bucket.
    Revise(Sample),
    Remove(Span),
    /// The source's samples up to this time have emptied the open bucket. The last finished bucket
    /// leaves the destination, to be [reopened](Rule::reopen).
    Reopen(Time),
}

impl Rule {
    pub(crate) fn new(destination: &[u8], aggregator: Aggregator, buckets: Buckets) -> Self {
        Self {
            destination: destination.into(),
            buckets,
            start: None,
            is_fed: false,
            accumulator: Accumulator::new(aggregator),
            checkpoints: Checkpoints::default(),
        }
    }

    pub(crate) fn aggregator(&self) -> Aggregator {
        self.accumulator.aggregator
    }

    /// The aggregate of the open bucket.
    pub(crate) fn latest(&self) -> Option<Sample> {
        let value = self.accumulator.value().filter(|_| !self.accumulator.lacks_samples());
        Some(Sample { time: self.start?, value: value? })
    }

    #[inline]
    pub(crate) fn after_append(&mut self, sample: Sample) -> Option<Edit> {
        let bucket = self.buckets.around(sample.time);
        let mut closed = None;
        if self.start.is_none_or(|start| start < bucket.from) {
            if self.start.is_some() {
                closed = self.close(sample);
            }
            self.start = Some(bucket.from);
            if let Some(line) = self.accumulator.line() {
                line.edges = Line::edges_of(bucket);
            }
        }
        self.is_fed |= self.accumulator.offer(sample);
        closed.map(Edit::Close)
    }

    /// Ends the open bucket, which `next` is the first sample after.
    fn close(&mut self, next: Sample) -> Option<Sample> {
        let fresh = Accumulator::new(self.aggregator());
        let mut closed = std::mem::replace(&mut self.accumulator, fresh);
        if !std::mem::take(&mut self.is_fed) {
            return None;
        }
        if let Some((old, new)) = closed.line().zip(self.accumulator.line()) {
            *new = Line::new(new.edges, Some(old.previous).filter(Sample::is_number));
            if next.is_number() {
                old.head_for(next);
            }
        }
        Some(Sample { time: self.start?, value: closed.value()? })
    }

    /// `source` has just taken a sample that is not after its last. `is_new` unless the sample
    /// replaced another.
    pub(crate) fn after_put(
        &mut self,
        source: &History,
        sample: Sample,
        is_new: bool,
    ) -> Option<Edit> {
        self.checkpoints.note(sample, is_new);
        let bucket = self.buckets.around(sample.time);
        if source.last().is_some_and(|newest| bucket.contains(newest.time)) {
            self.recount_open(source, bucket);
            return None;
        }
        self.revision(source, bucket)
    }

    /// `source` has just lost its samples in `span`. Its last sample before that was at `newest`.
    pub(crate) fn after_removal(
        &mut self,
        source: &History,
        span: Span,
        newest: Time,
    ) -> Vec<Edit> {
        self.checkpoints.clear();
        let (mut edits, open) = (Vec::new(), self.buckets.around(newest));
        if span.from < open.from {
            let (first, last) = (self.buckets.around(span.from), self.buckets.around(span.to));
            let mut gone =
                Span { from: first.from, to: (last.from - self.buckets.duration).max(0) };
            if let Some(revision) = self.revision(source, first) {
                edits.push(revision);
                gone.from = first.to + 1;
            }
            if span.to < open.from {
                match self.revision(source, last) {
                    Some(revision) => edits.push(revision),
                    None => gone.to = last.from,
                }
            }
            edits.push(Edit::Remove(gone));
        }
        if span.from.max(span.to) >= open.from && !self.recount_open(source, open) {
            edits.push(Edit::Reopen(newest));
        }
        edits
    }

    /// Makes the bucket around `time` the open one.
    pub(crate) fn reopen(&mut self, source: &History, time: Time) {
        let from = self.buckets.around(time).from;
        let bucket = Span { from, to: from.saturating_add(self.buckets.duration - 1) };
        self.start = self.recount_open(source, bucket).then_some(from);
    }

    /// False if the bucket is empty.
    fn recount_open(&mut self, source: &History, bucket: Span) -> bool {
        let has_samples;
        (self.accumulator, has_samples) = self.recount(source, bucket);
        has_samples
    }

    /// `None` if the bucket is empty.
    fn revision(&mut self, source: &History, bucket: Span) -> Option<Edit> {
        let (accumulator, has_samples) = self.recount(source, bucket);
        let value = accumulator.value().filter(|_| has_samples)?;
        Some(Edit::Revise(Sample { time: bucket.from, value }))
    }

    /// Sums up the samples that the source has in a bucket, and says whether there are any.
    fn recount(&mut self, source: &History, bucket: Span) -> (Accumulator, bool) {
        let mut accumulator = Accumulator::new(self.aggregator());
        if let Some(line) = accumulator.line() {
            let before = source.range(bucket.before(), Order::Reverse).next();
            *line = Line::new(Line::edges_of(bucket), before);
        }
        let has_samples = self.checkpoints.sum_up(source, bucket, &mut accumulator);
        if let Some(line) = accumulator.line()
            && let Some(after) = source.range(bucket.after(), Order::Forward).next()
        {
            line.head_for(after);
        }
        (accumulator, has_samples)
    }
}
