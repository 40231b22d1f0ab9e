//! Passing rows through a pipeline.

use crate::document::{Place, compare_places};
use crate::error::{Error, Result};
use crate::expression::{Evaluator, MAX_TEXT_PER_ROW};
use crate::groups::Groups;
use crate::meter::{BYTES_PER_WORK, Meter};
use crate::pipeline::{End, Operation, Stage};
use crate::row::{Cells, Slot, row_size};
use crate::top::Top;
use crate::{Columns, Document, Pace, Pipeline, Record, Row, Value};

/// Takes documents, and the [`Partial`]s of other runs of its pipeline.
pub struct Run<'a> {
    pipeline: &'a Pipeline,
    meter: Meter<'a>,
    row: Vec<Option<Value>>,
    partial: Partial,
}

/// What a stage has made of some of its rows. Only the one of `groups` and `top` that ends it is used.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Partial {
    pub(crate) groups: Groups,
    pub(crate) top: Top,
    /// How many rows have passed the filters.
    pub(crate) passed: usize,
    /// The error of the first row in order that has one, which need not be the first that came.
    failure: Option<(Place, Error)>,
}

#[derive(Debug)]
pub struct Table {
    pub columns: Columns,
    pub rows: Vec<Row>,
    /// How many documents or groups there were, less those that a filter dropped.
    pub total: usize,
}

impl<'a> Run<'a> {
    pub fn new(pipeline: &'a Pipeline, pace: Pace<'a>) -> Self {
        let (meter, row) =
            (Meter::new(&pipeline.budget, pace), vec![None; pipeline.stages[0].width]);
        Self { pipeline, meter, row, partial: Partial::default() }
    }

    /// Fails only for want of time or memory. An expression's error waits for [`finish`](Self::finish).
    pub fn add(&mut self, document: &mut impl Document) -> Result<()> {
        let Self { pipeline, meter, row, partial } = self;
        partial.add(&pipeline.stages[0], &pipeline.late_reads, row, document, meter)
    }

    /// Reads a document for a later run to add, and counts its memory.
    pub fn set_aside(&mut self, document: &mut impl Document) -> Result<Record> {
        let record = Record::of(document, self.pipeline.sources().len());
        self.meter.hold(size_of::<Record>() + row_size(&record.values)).map(|()| record)
    }

    pub fn into_partial(mut self) -> Partial {
        if let End::Arrange(order) = &self.pipeline.stages[0].end {
            self.partial.top.prune(order, &mut self.meter);
        }
        self.partial
    }

    pub fn merge(&mut self, other: Partial) -> Result<()> {
        let Self { pipeline, meter, partial, .. } = self;
        partial.passed += other.passed;
        let failures = partial.failure.take().into_iter().chain(other.failure);
        partial.failure = failures.min_by(|a, b| compare_places(&a.0, &b.0));
        match &pipeline.stages[0].end {
            End::Group(by) => partial.groups.merge(by, other.groups, meter)?,
            End::Arrange(order) => partial.top.merge(order, other.top, meter),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Table> {
        let Self { pipeline, mut meter, partial, .. } = self;
        let mut total = partial.passed;
        let mut rows = partial.finish(&pipeline.stages[0], &mut total, &mut meter)?;
        for stage in &pipeline.stages[1..] {
            let mut partial = Partial::default();
            total -= rows.len();
            for (position, row) in rows.into_iter().enumerate() {
                let mut row = row.into_vec();
                row.resize(stage.width, None);
                partial.add(stage, &[], &mut row, &mut Place::numbered(position), &mut meter)?;
            }
            total += partial.passed;
            rows = partial.finish(stage, &mut total, &mut meter)?;
        }
        Ok(Table { columns: pipeline.columns.clone(), rows, total })
    }
}

impl Partial {
    /// `row` may hold what an earlier document left there: each slot is written before it is read.
    fn add(
        &mut self,
        stage: &Stage,
        late_reads: &[(Slot, usize)],
        row: &mut Cells,
        document: &mut impl Document,
        meter: &mut Meter,
    ) -> Result<()> {
        meter.work(1 + stage.operations.len())?;
        if self.failure.as_ref().is_some_and(|(place, _)| compare_places(place, document).is_lt()) {
            return Ok(());
        }
        match passes(&stage.operations, row, document, meter) {
            Ok(true) => self.passed += 1,
            Ok(false) => return Ok(()),
            Err(Error::Stopped) => return Err(Error::Stopped),
            Err(error) => {
                self.failure = Some((Place::of(document), error));
                return Ok(());
            }
        }
        match &stage.end {
            End::Group(by) => self.groups.add(by, row, document, meter),
            End::Arrange(order) if self.top.admits(order, row, document) => {
                late_reads.iter().for_each(|&(slot, source)| row[slot] = document.read(source));
                self.top.push(order, row.iter_mut().map(Option::take).collect(), document, meter)
            }
            End::Arrange(_) => Ok(()),
        }
    }

    fn finish(self, stage: &Stage, total: &mut usize, meter: &mut Meter) -> Result<Vec<Row>> {
        match (self.failure, &stage.end) {
            (Some((_, error)), _) => Err(error),
            (None, End::Group(by)) => self.groups.finish(by, meter).inspect(|it| *total = it.len()),
            (None, End::Arrange(order)) => Ok(self.top.finish(order, meter)),
        }
    }
}

fn passes(
    operations: &[Operation],
    row: &mut Cells,
    document: &mut impl Document,
    meter: &mut Meter,
) -> Result<bool> {
    let mut evaluator = Evaluator { meter, room: MAX_TEXT_PER_ROW, forgives_missing: false };
    for operation in operations {
        match operation {
            &Operation::Read(slot, source) => {
                row[slot] = document.read(source);
                evaluator
                    .meter
                    .work(row[slot].as_ref().map_or(0, Value::heap_size) / BYTES_PER_WORK)?;
            }
            Operation::Apply(slot, expression) => {
                row[*slot] = Some(evaluator.run(expression, row)?)
            }
            Operation::Filter(expression) => {
                if !evaluator.run(expression, row)?.is_true() {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}
