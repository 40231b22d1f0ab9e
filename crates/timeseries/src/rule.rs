//! Compaction: keeping a second series of one aggregate for each of a source's finished buckets.
//!
//! A rule sums up the latest bucket as its samples arrive, so appending takes constant time, and a
//! bucket may be longer than the source's retention. Any other write has its bucket summed up anew
//! from the source, through [`Summaries`]. A rule does not touch its destination, but says what
//! [`Edit`]s that needs.

use crate::aggregate::{Aggregator, Buckets, Frame, Summary};
use crate::samples::{Order, Sample, Span, Time};
use crate::series::History;
use crate::summaries::Summaries;

/// Each costs every write to its source a little.
pub(crate) const MAX_RULES: usize = 256;

#[derive(Clone)]
pub(crate) struct Rule {
    pub(crate) destination: Box<[u8]>,
    pub(crate) aggregator: Aggregator,
    pub(crate) buckets: Buckets,
    /// `None` until the source is written to.
    pub(crate) open: Option<OpenBucket>,
    pub(crate) summaries: Summaries,
}

/// The bucket of the source's last sample.
#[derive(Clone, Copy)]
pub(crate) struct OpenBucket {
    /// That sample, which is kept apart as its value may yet change.
    pub(crate) newest: Sample,
    pub(crate) others: Summary,
    /// The last number before the bucket.
    pub(crate) before: Option<Sample>,
}

pub(crate) enum Edit {
    Put(Sample),
    /// As `Put`, but only if there is a sample at that time.
    Correct(Sample),
    Remove(Span),
}

impl OpenBucket {
    fn summary(&self) -> Summary {
        let mut summary = self.others;
        summary.add(self.newest);
        summary
    }
}

impl Rule {
    /// The aggregate of the unfinished bucket.
    pub(crate) fn latest(&self) -> Option<Sample> {
        let open = self.open.as_ref()?;
        self.aggregate(self.buckets.around(open.newest.time), &open.summary(), open.before, None)
    }

    /// `source` has just taken `sample`. Its last sample before that was at `previous`.
    pub(crate) fn after_put(
        &mut self,
        source: &History,
        sample: Sample,
        previous: Option<Time>,
        edits: &mut Vec<Edit>,
    ) {
        let bucket = self.buckets.around(sample.time);
        let is_append = previous.is_none_or(|previous| previous < sample.time);
        // The line from the number before the open bucket leads to the first number in it.
        let mut bends_line = is_append && sample.is_number();
        match self.open.take() {
            Some(open) if open.newest.time == sample.time => {
                self.open = Some(OpenBucket { newest: sample, ..open });
                bends_line = open.others.numbers.is_none();
            }
            Some(open) if is_append && bucket.contains(open.newest.time) => {
                let others = open.summary();
                self.open = Some(OpenBucket { newest: sample, others, ..open });
                bends_line &= others.numbers.is_none();
            }
            Some(open) if is_append => {
                let (summary, closed) = (open.summary(), self.buckets.around(open.newest.time));
                let after = Some(sample).filter(Sample::is_number);
                if let Some(aggregate) = self.aggregate(closed, &summary, open.before, after) {
                    edits.push(Edit::Put(aggregate));
                }
                let before = summary.numbers.map(|numbers| numbers.last).or(open.before);
                self.open = Some(OpenBucket { newest: sample, others: Summary::default(), before });
                bends_line &= summary.numbers.is_none();
            }
            None if is_append => {
                let before = self.neighbour(source, bucket.before(), Order::Reverse);
                self.open = Some(OpenBucket { newest: sample, others: Summary::default(), before });
            }
            open => {
                self.open = open;
                self.summaries.forget(Span::at(sample.time));
                self.rework(source, bucket, edits);
                self.correct_neighbours(source, bucket, edits);
            }
        }
        if bends_line && let Some(before) = self.open.and_then(|open| open.before) {
            self.correct(source, before, edits);
        }
    }

    /// `source` has just lost some samples, the first and last of which bound `span`.
    pub(crate) fn after_remove(&mut self, source: &History, span: Span, edits: &mut Vec<Edit>) {
        let (first, last) = (self.buckets.around(span.from), self.buckets.around(span.to));
        let affected = Span { from: first.from, to: last.to };
        edits.push(Edit::Remove(affected));
        self.summaries.clear();
        self.open.take_if(|open| span.contains(open.newest.time));
        // An earlier bucket may be the unfinished one again.
        if let Some(newest) = source.last().filter(|newest| newest.time < first.from) {
            let reopened = self.buckets.around(newest.time);
            edits.push(Edit::Remove(reopened));
            self.rework(source, reopened, edits);
            return self.correct_neighbours(source, reopened, edits);
        }
        self.rework(source, first, edits);
        if last != first {
            self.rework(source, last, edits);
        }
        self.correct_neighbours(source, affected, edits);
    }

    /// Sums up a bucket from the samples that the source still has.
    fn rework(&mut self, source: &History, bucket: Span, edits: &mut Vec<Edit>) {
        match source.last().filter(|newest| bucket.contains(newest.time)) {
            Some(newest) => {
                self.open = Some(OpenBucket {
                    newest,
                    others: self.summaries.of(source, bucket),
                    before: self.neighbour(source, bucket.before(), Order::Reverse),
                });
            }
            None => {
                edits.push(self.finished(source, bucket).map_or(Edit::Remove(bucket), Edit::Put))
            }
        }
    }

    /// A time-weighted average also depends on the nearest numbers outside of its bucket.
    fn correct_neighbours(&mut self, source: &History, span: Span, edits: &mut Vec<Edit>) {
        if self.aggregator != Aggregator::Twa {
            return;
        }
        let before = self.neighbour(source, span.before(), Order::Reverse);
        let after = self.neighbour(source, span.after(), Order::Forward);
        before.into_iter().chain(after).for_each(|it| self.correct(source, it, edits));
        if let Some(open) = self.open {
            let bucket = self.buckets.around(open.newest.time);
            let before = self.neighbour(source, bucket.before(), Order::Reverse);
            self.open = Some(OpenBucket { before, ..open });
        }
    }

    /// Renews the time-weighted average around `sample`, if that bucket is finished and whole.
    fn correct(&mut self, source: &History, sample: Sample, edits: &mut Vec<Edit>) {
        let bucket = self.buckets.around(sample.time);
        if self.aggregator == Aggregator::Twa
            && bucket.from >= source.horizon()
            && source.last().is_some_and(|newest| newest.time > bucket.to)
            && let Some(aggregate) = self.finished(source, bucket)
        {
            edits.push(Edit::Correct(aggregate));
        }
    }

    fn finished(&mut self, source: &History, bucket: Span) -> Option<Sample> {
        let before = self.neighbour(source, bucket.before(), Order::Reverse);
        let after = self.neighbour(source, bucket.after(), Order::Forward);
        let summary = self.summaries.of(source, bucket);
        self.aggregate(bucket, &summary, before, after)
    }

    /// The first number in `span`, if the aggregator has a use for it.
    fn neighbour(&self, source: &History, span: Span, order: Order) -> Option<Sample> {
        (self.aggregator == Aggregator::Twa)
            .then(|| source.range(span, order).find(Sample::is_number))?
    }

    fn aggregate(
        &self,
        bucket: Span,
        summary: &Summary,
        before: Option<Sample>,
        after: Option<Sample>,
    ) -> Option<Sample> {
        summary.feeds(self.aggregator).then(|| Sample {
            time: bucket.from,
            value: summary.value(self.aggregator, &Frame::new(bucket, before, after)),
        })
    }
}
