//! Range queries: samples stream out of their chunks, through the filters, into buckets.

use std::cell::Cell;
use std::iter::Peekable;

use either::Either;
use slotwise_engine::{Error, Outcome};

use crate::aggregate::{Aggregator, Buckets, Frame, Summary};
use crate::samples::{Order, Sample, Span, Time};
use crate::series::History;

/// The most values that one command reports for empty buckets. Unlike all others, their number
/// does not depend on how much is stored.
const MAX_EMPTY_VALUES: u64 = 2_000_000;
pub(crate) const MAX_AGGREGATORS: usize = 16;

pub(crate) struct Query {
    pub(crate) span: Span,
    pub(crate) order: Order,
    /// The only times that pass, sorted.
    pub(crate) times: Option<Vec<Time>>,
    /// The least and the greatest value that passes.
    pub(crate) values: Option<(f64, f64)>,
    /// The most rows for each series.
    pub(crate) count: usize,
    pub(crate) aggregation: Option<Aggregation>,
}

pub(crate) struct Aggregation {
    pub(crate) aggregators: Vec<Aggregator>,
    pub(crate) buckets: Buckets,
    /// How far into a bucket the time is that stands for it.
    pub(crate) offset: Time,
    pub(crate) reports_empty: bool,
    /// How many values it has reported for empty buckets, over all series.
    pub(crate) empty_values: Cell<u64>,
}

/// A series as a query sees it.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    history: &'a History,
    /// A compaction's unfinished bucket, which comes after all of its samples.
    latest: Option<Sample>,
}

impl<'a> View<'a> {
    pub(crate) fn new(history: &'a History, latest: Option<Sample>) -> Self {
        let is_later = |latest: &Sample| history.last().is_none_or(|last| last.time < latest.time);
        Self { history, latest: latest.filter(is_later) }
    }

    pub(crate) fn last(self) -> Option<Sample> {
        self.latest.or(self.history.last())
    }

    fn range(self, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        let latest = self.latest.filter(|latest| span.contains(latest.time));
        let stored = self.history.range(span, order);
        match order {
            Order::Forward => Either::Left(stored.chain(latest)),
            Order::Reverse => Either::Right(latest.into_iter().chain(stored)),
        }
    }
}

impl Query {
    /// Gives `emit` each row's time and values.
    pub(crate) fn run(&self, view: View, mut emit: impl FnMut(Time, &[f64])) -> Outcome {
        match &self.aggregation {
            Some(aggregation) => return self.aggregate(aggregation, view, emit),
            None => self
                .passing(view, self.span, self.order)
                .take(self.count)
                .for_each(|sample| emit(sample.time, &[sample.value])),
        }
        Ok(())
    }

    fn passing(&self, view: View, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        let span = match self.times.as_deref() {
            Some(times @ &[from, ..]) => span.within(Span { from, to: times[times.len() - 1] }),
            _ => span,
        };
        view.range(span, order).filter(|Sample { time, value }| {
            self.times.as_ref().is_none_or(|times| times.binary_search(time).is_ok())
                && self.values.is_none_or(|(min, max)| (min..=max).contains(value))
        })
    }

    fn aggregate(
        &self,
        aggregation: &Aggregation,
        view: View,
        mut emit: impl FnMut(Time, &[f64]),
    ) -> Outcome {
        let Aggregation { ref aggregators, buckets, offset, reports_empty, .. } = *aggregation;
        let Some((first, last)) = self.bucket_numbers(view, buckets) else { return Ok(()) };
        let mut samples = self.passing(view, self.span, self.order).peekable();
        let mut neighbours = aggregation.looks_around().then(|| self.neighbours(view));
        let mut report = |number: i64, summary: &Summary| {
            let bucket = buckets.span(number).within(self.span);
            let (before, after) = neighbours.as_mut().map_or((None, None), |it| it.around(bucket));
            let frame = Frame::new(bucket, before, after);
            let frame = Frame { end: frame.end.min(self.span.to), ..frame };
            let mut values = [0.0; MAX_AGGREGATORS];
            for (value, &aggregator) in values.iter_mut().zip(aggregators) {
                *value = summary.value(aggregator, &frame);
            }
            emit(buckets.time_in(number, offset), &values[..aggregators.len()]);
        };

        // Buckets are counted in the query's order, from its first.
        let step = if self.order == Order::Forward { 1 } else { -1 };
        let (mut passed, mut room) = (0, self.count as u64);
        while room > 0 {
            let number = samples.peek().map(|sample| buckets.number_of(sample.time));
            let place = number.map_or(last.abs_diff(first) + 1, |number| number.abs_diff(first));
            if reports_empty {
                let gap = (place - passed).min(room);
                aggregation.allow_empty(gap)?;
                for place in passed..passed + gap {
                    report(first + step * place.cast_signed(), &Summary::default());
                }
                room -= gap;
            }
            let Some(number) = number.filter(|_| room > 0) else { break };
            let bucket = buckets.span(number);
            let summary: Summary =
                std::iter::from_fn(|| samples.next_if(|it| bucket.contains(it.time))).collect();
            if reports_empty || aggregators.iter().any(|&aggregator| summary.feeds(aggregator)) {
                report(number, &summary);
                room -= 1;
            }
            passed = place + 1;
        }
        Ok(())
    }

    /// The first and last bucket, in the query's order, that meet both its span and the series'.
    fn bucket_numbers(&self, view: View, buckets: Buckets) -> Option<(i64, i64)> {
        let oldest = view.range(Span::ALL, Order::Forward).next()?;
        let low = buckets.number_of(self.span.from.max(oldest.time));
        let high = buckets.number_of(self.span.to.min(view.last()?.time));
        let ends = if self.order == Order::Forward { (low, high) } else { (high, low) };
        (low <= high && !self.span.is_empty()).then_some(ends)
    }

    fn neighbours(&self, view: View) -> Neighbours<impl Iterator<Item = Sample>> {
        let numbers = |span, order| self.passing(view, span, order).filter(Sample::is_number);
        let (behind, ahead) = match self.order {
            Order::Forward => (
                numbers(self.span.before(), Order::Reverse).next(),
                Span { from: self.span.from, ..Span::ALL },
            ),
            Order::Reverse => (
                numbers(self.span.after(), Order::Forward).next(),
                Span { to: self.span.to, ..Span::ALL },
            ),
        };
        Neighbours { order: self.order, behind, ahead: numbers(ahead, self.order).peekable() }
    }
}

impl Aggregation {
    fn looks_around(&self) -> bool {
        self.aggregators.contains(&Aggregator::Twa)
            || (self.reports_empty && self.aggregators.contains(&Aggregator::Last))
    }

    fn allow_empty(&self, buckets: u64) -> Outcome {
        self.count_empty_values(buckets.saturating_mul(self.aggregators.len() as u64))
    }

    /// Fails once the command has too many.
    pub(crate) fn count_empty_values(&self, values: u64) -> Outcome {
        self.empty_values.update(|total| total.saturating_add(values));
        if self.empty_values.get() > MAX_EMPTY_VALUES {
            return Err(Error::from(format!(
                "ERR TSDB: EMPTY would report more than {MAX_EMPTY_VALUES} values for empty buckets"
            )));
        }
        Ok(())
    }
}

/// A second pass over the numbers, which runs just ahead of the buckets.
struct Neighbours<I: Iterator<Item = Sample>> {
    order: Order,
    behind: Option<Sample>,
    ahead: Peekable<I>,
}

impl<I: Iterator<Item = Sample>> Neighbours<I> {
    /// The nearest numbers before and after a bucket. None that holds a number may be left out.
    fn around(&mut self, bucket: Span) -> (Option<Sample>, Option<Sample>) {
        let behind = self.behind;
        while let Some(inside) = self.ahead.next_if(|sample| bucket.contains(sample.time)) {
            self.behind = Some(inside);
        }
        let ahead = self.ahead.peek().copied();
        if self.order == Order::Forward { (behind, ahead) } else { (ahead, behind) }
    }
}
