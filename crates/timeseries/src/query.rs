//! Range queries: samples stream out of their chunks, through the filters, into buckets.

use std::cell::Cell;
use std::iter::Peekable;

use either::Either;
use slotwise_engine::{Error, Outcome};

use crate::aggregate::{Accumulator, Aggregator, Buckets, Line, between};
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
        let mut frame_of = |number: i64| {
            let bucket = buckets.span(number).within(self.span);
            let [start, end] = Line::edges_of(bucket);
            let numbers = neighbours.as_mut().map_or([None; 2], |it| it.around(bucket));
            Frame { edges: self.order.pair([start, end.min(self.span.to)]), numbers }
        };
        let mut row = Row::new(aggregators, self.order);
        let mut report = |number: i64, row: &Row, frame: &Frame| {
            let time = buckets.span(number).from.saturating_add(offset);
            emit(time, &row.values(frame)[..aggregators.len()]);
        };

        // Buckets are counted in the query's order, from its first.
        let step = if self.order == Order::Forward { 1 } else { -1 };
        let (mut passed, mut room) = (0, self.count as u64);
        // The last number of the previous bucket that had samples, once there has been one.
        let mut carried = None;
        while room > 0 {
            let number = samples.peek().map(|sample| buckets.number_of(sample.time));
            let place = number.map_or(last.abs_diff(first) + 1, |number| number.abs_diff(first));
            if reports_empty {
                let gap = (place - passed).min(room);
                aggregation.allow_empty(gap)?;
                row.clear();
                for place in passed..passed + gap {
                    let number = first + step * place.cast_signed();
                    report(number, &row, &frame_of(number));
                }
                room -= gap;
            }
            let Some(number) = number.filter(|_| room > 0) else { break };
            let (bucket, frame) = (buckets.span(number), frame_of(number));
            let [behind, ahead] = frame.numbers;
            row.clear();
            row.lines().for_each(|line| *line = Line::new(frame.edges, carried.unwrap_or(behind)));
            let mut last_number = None;
            while let Some(sample) = samples.next_if(|it| bucket.contains(it.time)) {
                row.offer(sample);
                last_number = Some(sample).filter(Sample::is_number).or(last_number);
            }
            // As in Redis, a NaN at the start of the next bucket breaks the line.
            if let Some(next) = samples.peek().copied().or(ahead).filter(Sample::is_number) {
                row.lines().for_each(|line| line.head_for(next));
            }
            if reports_empty || row.is_fed() {
                report(number, &row, &frame);
                room -= 1;
            }
            (passed, carried) = (place + 1, Some(last_number));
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
        Neighbours { behind, ahead: numbers(ahead, self.order).peekable() }
    }
}

impl Aggregation {
    fn looks_around(&self) -> bool {
        let may_lack_numbers = self.reports_empty || self.aggregators.len() > 1;
        self.aggregators.contains(&Aggregator::Twa)
            || (may_lack_numbers && self.aggregators.contains(&Aggregator::Last))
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

/// What surrounds a bucket. Both pairs are in the query's order.
struct Frame {
    edges: [Time; 2],
    /// The nearest numbers outside, if an aggregator has a use for them.
    numbers: [Option<Sample>; 2],
}

/// The aggregates of one bucket.
struct Row<'a> {
    aggregators: &'a [Aggregator],
    order: Order,
    /// Each with whether it has taken a sample.
    accumulators: Vec<(Accumulator, bool)>,
}

impl<'a> Row<'a> {
    fn new(aggregators: &'a [Aggregator], order: Order) -> Self {
        Self { aggregators, order, accumulators: Vec::new() }
    }

    fn clear(&mut self) {
        let accumulators = self.aggregators.iter().map(|&it| match (it, self.order) {
            (Aggregator::First, Order::Reverse) => Aggregator::Last,
            (Aggregator::Last, Order::Reverse) => Aggregator::First,
            _ => it,
        });
        self.accumulators.clear();
        self.accumulators.extend(accumulators.map(|it| (Accumulator::new(it), false)));
    }

    #[inline]
    fn offer(&mut self, sample: Sample) {
        self.accumulators.iter_mut().for_each(|(it, is_fed)| *is_fed |= it.offer(sample));
    }

    fn lines(&mut self) -> impl Iterator<Item = &mut Line> {
        self.accumulators.iter_mut().filter_map(|(it, _)| it.line())
    }

    fn is_fed(&self) -> bool {
        self.accumulators.iter().any(|&(_, is_fed)| is_fed)
    }

    fn values(&self, frame: &Frame) -> [f64; MAX_AGGREGATORS] {
        let [before, after] = self.order.pair(frame.numbers);
        let mut values = [0.0; MAX_AGGREGATORS];
        for (index, (accumulator, is_fed)) in self.accumulators.iter().enumerate() {
            let value = match self.aggregators[index] {
                _ if *is_fed || accumulator.is_total() => accumulator.value(),
                Aggregator::Last => before.map(|before| before.value),
                Aggregator::Twa => before.zip(after).map(|(before, after)| {
                    let [start, end] = frame.edges.map(|edge| between(before, after, edge).value);
                    start.midpoint(end)
                }),
                _ => None,
            };
            values[index] = value.unwrap_or(f64::NAN);
        }
        values
    }
}

/// A second pass over the numbers, which runs just ahead of the buckets.
struct Neighbours<I: Iterator<Item = Sample>> {
    behind: Option<Sample>,
    ahead: Peekable<I>,
}

impl<I: Iterator<Item = Sample>> Neighbours<I> {
    /// The nearest numbers behind and ahead of a bucket. None that holds a number may be left out.
    fn around(&mut self, bucket: Span) -> [Option<Sample>; 2] {
        let behind = self.behind;
        while let Some(inside) = self.ahead.next_if(|sample| bucket.contains(sample.time)) {
            self.behind = Some(inside);
        }
        [behind, self.ahead.peek().copied()]
    }
}
