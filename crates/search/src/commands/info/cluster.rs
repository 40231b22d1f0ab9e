//! FT.INFO and FT.TAGVALS between the nodes of a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use slotwise_engine::{Args, Context, Outcome, PreparedGather};
use slotwise_fanout::Query;
use slotwise_resp::Reply;
use slotwise_search_index::{Statistics, TermSample};
use slotwise_search_query::schema::FieldId;

use super::{Info, Report, TagValues};
use crate::catalog::Index;
use crate::commands::cluster::{Clustered, MAX_COUNT, count_use, fingerprint, strays, uncount_use};
use crate::indexer::Failure;

/// More than a node has shards.
const MAX_REPORTS: usize = 256;

impl Clustered for TagValues {
    type Answer = BTreeSet<Vec<u8>>;

    const READS_TERMS: bool = true;

    fn index((index, _): &Self::Plan) -> &Arc<Index> {
        index
    }

    fn pack(_: &Self::Plan, shares: Vec<Self::Share>) -> Outcome<Self::Answer> {
        Ok(shares.into_iter().flatten().collect())
    }

    fn unpack(_: &Context, _: &Self::Plan, answer: Self::Answer) -> Option<Self::Share> {
        Some(answer.into_iter().collect())
    }
}

pub(in crate::commands) struct WholeInfo {
    index: Arc<Index>,
    /// The sample of all nodes' terms, and how many of this node's partitions have each.
    sample: TermSample,
    occurrences: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::commands) struct Answer {
    reports: Vec<Packed>,
    occurrences: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    statistics: Statistics,
    failures: Vec<PackedFailure>,
    busy_micros: u64,
    progress: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct PackedFailure {
    field: Option<FieldId>,
    count: usize,
    age: Duration,
    key: Vec<u8>,
    reason: String,
}

impl Query for WholeInfo {
    type Census = TermSample;
    type Share = (Vec<Report>, Vec<u32>);
    type Answer = Answer;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let index = Info::prepare(ctx, args)?;
        uncount_use(&index);
        Ok(Self { index, sample: TermSample::default(), occurrences: Vec::new() })
    }

    fn fingerprint(&self, _: &Context) -> u64 {
        fingerprint::of_index(&self.index)
    }

    fn needs_census(&self) -> bool {
        true
    }

    fn census(&self) -> Option<TermSample> {
        Some(TermSample::of(&self.index.vocabularies))
    }

    fn add_up(&self, samples: Vec<TermSample>) -> Option<TermSample> {
        Some(TermSample::join(samples))
    }

    fn adopt(&mut self, sample: TermSample) -> Option<()> {
        (self.occurrences, self.sample) = (sample.occurrences(&self.index.vocabularies)?, sample);
        Some(())
    }

    /// Strays are no documents of the index, but the room that they take is real.
    fn map(&self, ctx: &mut Context, _: Args) -> Outcome<Self::Share> {
        let mut reports = Info::map(ctx, &self.index)?;
        let mut strays = strays::documents(ctx, &self.index, &strays::slots(ctx)).count();
        for Report { statistics, .. } in &mut reports {
            let own = strays.min(statistics.documents);
            (statistics.documents, strays) = (statistics.documents - own, strays - own);
        }
        Ok((reports, Vec::new()))
    }

    fn pack(&self, _: &Context, shares: Vec<Self::Share>) -> Outcome<Answer> {
        count_use(&self.index);
        let reports = shares.into_iter().flat_map(|(reports, _)| reports).map(Packed::from);
        Ok(Answer { reports: reports.collect(), occurrences: self.occurrences.clone() })
    }

    fn unpack(&self, _: &Context, Answer { reports, occurrences }: Answer) -> Option<Self::Share> {
        let reports = Some(reports).filter(|reports| reports.len() <= MAX_REPORTS)?;
        Some((reports.into_iter().map(Packed::unpack).collect::<Option<_>>()?, occurrences))
    }

    fn reduce(
        &self,
        ctx: &mut Context,
        _: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let terms = self.sample.distinct_terms(&Vec::from_iter(shares.iter().map(|it| &it.1[..])));
        let reports = shares.into_iter().flat_map(|(reports, _)| reports);
        let reports = reports.map(|report| Report { terms: Some(terms), ..report });
        Info::reduce(ctx, &self.index, vec![reports.collect()], reply)
    }
}

impl From<Report> for Packed {
    fn from(Report { statistics, failures, busy_time, progress, .. }: Report) -> Self {
        let failures = failures.into_iter().map(|(field, Failure { count, time, key, reason })| {
            PackedFailure { field, count, age: time.elapsed(), key, reason }
        });
        let busy_micros = busy_time.as_micros() as u64;
        Self { statistics, failures: failures.collect(), busy_micros, progress }
    }
}

impl Packed {
    fn unpack(self) -> Option<Report> {
        let Self { statistics, failures, busy_micros, progress } = self;
        let failed = failures.iter().fold(0usize, |sum, it| sum.saturating_add(it.count));
        let now = Instant::now();
        let failures =
            failures.into_iter().map(|PackedFailure { field, count, age, key, reason }| {
                (field, Failure { count, time: now.checked_sub(age).unwrap_or(now), key, reason })
            });
        let (failures, busy_time) = (failures.collect(), Duration::from_micros(busy_micros));
        let report = Report { statistics, failures, busy_time, progress, terms: None };
        (statistics.largest().max(failed) <= MAX_COUNT).then_some(report)
    }
}
