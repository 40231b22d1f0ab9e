//! FT.AGGREGATE.
//!
//! Each map passes its matches through the first steps, and gives partial groups or its first rows.
//! The reduce merges those, and runs the other steps.

mod cluster;
pub(crate) mod cursor;
pub(super) mod options;
pub(super) mod rows;
pub(super) mod sources;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;

use slotwise_engine::{Args, Context, Error, Outcome, PreparedGather};
use slotwise_resp::Reply;
use slotwise_search_aggregate::{
    self as aggregate, Columns, Partial, Pipeline, Record, Run, Table, Value,
};
use slotwise_search_index::{Hit, Plan, Scorer, Stopped};

use self::sources::Sources;
use crate::catalog::{Index, Part};
use crate::request::{Frame, Timeout};

pub(super) struct Aggregate {
    index: Arc<Index>,
    plan: Plan,
    pipeline: Pipeline,
    sources: Sources,
    timeout: Timeout,
    expands: bool,
    cursor: Option<cursor::Options>,
}

pub(super) struct Share {
    partial: Partial,
    /// Matches that no step may see until all shards' are known.
    held: Vec<Record>,
    has_timed_out: bool,
}

pub(super) fn refusal(error: aggregate::Error) -> Error {
    error.to_string().into()
}

/// Whether some work ran out of time. Any other failure is the command's.
pub(super) fn is_stopped(result: Result<(), aggregate::Error>) -> Outcome<bool> {
    match result {
        Ok(()) => Ok(false),
        Err(aggregate::Error::Stopped) => Ok(true),
        Err(error) => Err(refusal(error)),
    }
}

impl PreparedGather for Aggregate {
    type Plan = Self;
    type Share = Share;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        options::read(ctx, args)
    }

    fn map(ctx: &mut Context, query: &Self) -> Outcome<Share> {
        query.index.catch_up(ctx);
        let ctx = &*ctx;
        let mut pace = query.timeout.pace(ctx);
        let (mut run, mut held) = (Run::new(&query.pipeline, &mut pace), Vec::new());
        let result =
            query.index.parts(ctx).try_for_each(|part| query.scan(ctx, &part, &mut run, &mut held));
        Ok(Share { has_timed_out: is_stopped(result)?, partial: run.into_partial(), held })
    }

    fn reduce(ctx: &mut Context, query: &Self, shares: Vec<Share>, reply: &mut Reply) -> Outcome {
        let has_timed_out = shares.iter().any(|share| share.has_timed_out);
        let mut warnings = query.timeout.warnings(has_timed_out, &query.plan)?;
        let mut table = Table { columns: Columns::default(), rows: Vec::new(), total: 0 };
        if is_stopped(query.finish(ctx, shares).map(|finished| table = finished))? {
            warnings = query.timeout.warnings(true, &query.plan)?;
        }
        let (total, results, expands) = (table.total, table.rows.len(), query.expands);
        let frame = Frame { total, results, width: 1, expands, warnings: &warnings };
        if let Some(options) = query.cursor {
            return cursor::open(ctx, &query.index, options, &frame, table, reply);
        }
        frame.write(reply, |reply| {
            rows::drain(ctx, table, |columns, row| {
                rows::write_result(reply, |reply| rows::write_fields(columns, row, expands, reply));
            });
        });
        Ok(())
    }
}

impl Aggregate {
    fn is_normalized(&self) -> bool {
        self.plan.scorer() == Some(Scorer::Bm25StdNorm)
    }

    fn scan(
        &self,
        ctx: &Context,
        part: &Part,
        run: &mut Run,
        held: &mut Vec<Record>,
    ) -> Result<(), aggregate::Error> {
        let is_held = self.plan.nearest_count().is_some() || self.is_normalized();
        let (now, mut result) = (ctx.expiry_clock(), Ok(()));
        let mut visit = |hit: &Hit| {
            let mut document = self.sources.document(&self.plan, part, hit, now);
            result = match is_held {
                true => run.set_aside(&mut document).map(|record| held.push(record)),
                false => run.add(&mut document),
            };
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let visited =
            part.partition.visit(&self.plan, now, &mut self.timeout.pace(ctx), &mut visit);
        result.and(visited.map_err(|Stopped| aggregate::Error::Stopped))
    }

    fn finish(&self, ctx: &Context, shares: Vec<Share>) -> Result<Table, aggregate::Error> {
        let mut pace = self.timeout.pace(ctx);
        let (mut run, mut held) = (Run::new(&self.pipeline, &mut pace), Vec::new());
        for share in shares {
            run.merge(share.partial)?;
            held.extend(share.held);
        }
        if let Some(count) = self.plan.nearest_count().filter(|&count| count < held.len()) {
            held.select_nth_unstable_by(count, Record::compare);
            held.truncate(count);
        }
        if self.is_normalized() {
            normalize(&mut held, self.plan.distance_names().len());
        }
        held.into_iter().try_for_each(|mut record| run.add(&mut record))?;
        run.finish()
    }
}

/// Divides the scores, which are the values of that source, by the highest.
fn normalize(records: &mut [Record], source: usize) {
    let score = |record: &Record| record.values[source].as_ref().and_then(Value::to_number);
    let best = records.iter().filter_map(score).fold(0.0, f64::max);
    if best > 0.0 {
        for record in records {
            record.values[source] = score(record).map(|score| Value::Number(score / best));
        }
    }
}
