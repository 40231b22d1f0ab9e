//! FT.HYBRID: a text search and a vector search, whose rankings are fused into one.
//!
//! Each map gives its best documents in both rankings. The reduce cuts each ranking of the whole
//! index to its window, scores the documents, and passes them through FT.AGGREGATE's steps.

mod cluster;
mod options;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use slotwise_engine::{Args, Context, Outcome, PreparedGather};
use slotwise_resp::Reply;
use slotwise_search_aggregate::{self as aggregate, Columns, Pipeline, Record, Run, Table, Value};
use slotwise_search_index::{Order, Plan, Scorer, Stopped};
use slotwise_search_query::schema::Metric;

use super::aggregate::sources::Sources;
use super::aggregate::{is_stopped, rows};
use crate::catalog::Index;
use crate::request::Timeout;

/// The positions of the two rankings in arrays.
const TEXT: usize = 0;
const VECTOR: usize = 1;

pub(super) struct Hybrid {
    index: Arc<Index>,
    rankings: [Ranking; 2],
    metric: Metric,
    fusion: Fusion,
    /// Its first sources are the key, the fused score, and the rankings' scores that have names.
    pipeline: Pipeline,
    sources: Sources,
    timeout: Timeout,
    expands: bool,
    began: Instant,
}

struct Ranking {
    plan: Plan,
    order: Order,
    /// How many of its first documents count.
    window: usize,
    /// Whether rows have the document's score in this ranking.
    yields_score: bool,
}

#[derive(Clone, Copy)]
enum Fusion {
    /// Reciprocal rank fusion: a ranking adds one over the sum of the constant and the document's place.
    Ranks { constant: f64 },
    /// A ranking adds its own score, times its weight.
    Linear { weights: [f64; 2] },
}

/// Some of the first documents of a ranking. Their ranks are distances, or scores with a minus.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Leaders {
    records: Vec<Record>,
    has_timed_out: bool,
}

impl PreparedGather for Hybrid {
    type Plan = Self;
    type Share = [Leaders; 2];

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        options::read(ctx, args)
    }

    fn map(ctx: &mut Context, query: &Self) -> Outcome<[Leaders; 2]> {
        query.index.catch_up(ctx);
        let mut share = <[Leaders; 2]>::default();
        for (ranking, leaders) in query.rankings.iter().zip(&mut share) {
            leaders.has_timed_out = is_stopped(query.find(ctx, ranking, &mut leaders.records))?;
        }
        Ok(share)
    }

    fn reduce(
        ctx: &mut Context,
        query: &Self,
        shares: Vec<[Leaders; 2]>,
        reply: &mut Reply,
    ) -> Outcome {
        let mut all = <[Leaders; 2]>::default();
        for share in shares {
            for (all, leaders) in all.iter_mut().zip(share) {
                all.records.extend(leaders.records);
                all.has_timed_out |= leaders.has_timed_out;
            }
        }
        let mut warnings = Vec::new();
        for (side, name) in [(TEXT, "SEARCH"), (VECTOR, "VSIM")] {
            let own =
                query.timeout.warnings(all[side].has_timed_out, &query.rankings[side].plan)?;
            warnings.extend(own.into_iter().map(|warning| format!("{warning} ({name})")));
        }
        let mut table = Table { columns: Columns::default(), rows: Vec::new(), total: 0 };
        let records = query.fuse(all.map(|leaders| leaders.records));
        if is_stopped(query.finish(ctx, records).map(|finished| table = finished))? {
            let own = query.timeout.warnings(true, &query.rankings[TEXT].plan)?;
            warnings.push(format!("{} (POST PROCESSING)", own[0]));
        }

        reply.map(4);
        reply.status("total_results");
        reply.count(table.total);
        reply.status("results");
        reply.array(table.rows.len());
        rows::drain(ctx, table, |columns, row| {
            rows::write_fields(columns, row, query.expands, reply)
        });
        reply.status("warnings");
        reply.array(warnings.len());
        warnings.iter().for_each(|warning| reply.status(warning));
        reply.status("execution_time");
        reply.double(query.began.elapsed().as_nanos() as f64 / 1e6);
        Ok(())
    }
}

impl Hybrid {
    fn find(
        &self,
        ctx: &Context,
        ranking: &Ranking,
        records: &mut Vec<Record>,
    ) -> Result<(), aggregate::Error> {
        let (mut search_pace, mut read_pace) = (self.timeout.pace(ctx), self.timeout.pace(ctx));
        let (mut run, now) = (Run::new(&self.pipeline, &mut read_pace), ctx.expiry_clock());
        for part in self.index.parts(ctx) {
            let found = part.partition.search(
                &ranking.plan,
                now,
                ranking.order,
                ranking.window,
                &mut search_pace,
            );
            for hit in found.map_err(|Stopped| aggregate::Error::Stopped)?.hits {
                let record =
                    run.set_aside(&mut self.sources.document(&ranking.plan, &part, &hit, now))?;
                let distance = hit.nearness.or(hit.distances.first().copied().flatten());
                records.push(Record { rank: distance.unwrap_or(-hit.score), ..record });
            }
        }
        Ok(())
    }

    /// Gives each document of either ranking once, with its scores.
    fn fuse(&self, rankings: [Vec<Record>; 2]) -> impl Iterator<Item = Record> {
        let mut documents = HashMap::new();
        for (side, mut records) in rankings.into_iter().enumerate() {
            records.sort_unstable_by(Record::compare);
            records.truncate(self.rankings[side].window);
            let best = records.first().map_or(0.0, |record| record.rank);
            for (place, record) in (1..).zip(records) {
                let score = self.score(side, record.rank, best);
                let (_, fused, scores) =
                    documents.entry(record.key.clone()).or_insert((record, 0.0, [None; 2]));
                scores[side] = Some(score);
                *fused += match self.fusion {
                    Fusion::Ranks { constant } => 1.0 / (constant + f64::from(place)),
                    Fusion::Linear { weights } => weights[side] * score,
                };
            }
        }
        documents.into_iter().map(|(key, (mut record, fused, scores))| {
            let yielded =
                self.rankings.iter().zip(scores).filter(|(ranking, _)| ranking.yields_score);
            let numbers = [Some(fused)].into_iter().chain(yielded.map(|(_, score)| score));
            let given =
                [Some(Value::Text(key))].into_iter().chain(numbers.map(|it| it.map(Value::Number)));
            given.zip(&mut record.values).for_each(|(given, value)| *value = given);
            Record { rank: -fused, ..record }
        })
    }

    /// A document's score in one ranking, from its rank and the best one. Higher is better.
    fn score(&self, side: usize, rank: f64, best: f64) -> f64 {
        let is_normalized = self.rankings[TEXT].plan.scorer() == Some(Scorer::Bm25StdNorm);
        match (side, self.metric) {
            (TEXT, _) if is_normalized && best < 0.0 => rank / best,
            (TEXT, _) => -rank,
            (_, Metric::L2) => 1.0 / (1.0 + rank),
            // Redis takes the distance for the inner product here, and so prefers the farthest vectors.
            (_, Metric::Cosine | Metric::InnerProduct) => (1.0 + (1.0 - rank)) / 2.0,
        }
    }

    fn finish(
        &self,
        ctx: &Context,
        mut records: impl Iterator<Item = Record>,
    ) -> Result<Table, aggregate::Error> {
        let mut pace = self.timeout.pace(ctx);
        let mut run = Run::new(&self.pipeline, &mut pace);
        records.try_for_each(|mut record| run.add(&mut record))?;
        run.finish()
    }
}
