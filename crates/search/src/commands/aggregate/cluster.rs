//! FT.AGGREGATE between the nodes of a cluster. A cursor is kept by the coordinator, like any other of its own.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slotwise_engine::{Context, Outcome};
use slotwise_search_aggregate::{Portable, Record, Run};
use slotwise_search_index::Plan;

use super::{Aggregate, Share, refusal};
use crate::catalog::Index;
use crate::commands::cluster::Clustered;
use crate::request::Timeout;

#[derive(Serialize, Deserialize)]
pub(in crate::commands) struct Answer {
    partial: Portable,
    held: Vec<Record>,
    has_timed_out: bool,
}

impl Clustered for Aggregate {
    type Answer = Answer;

    fn index(query: &Self) -> &Arc<Index> {
        &query.index
    }

    fn timeout(query: &Self) -> Option<Timeout> {
        Some(query.timeout)
    }

    fn plans(query: &Self) -> Vec<&Plan> {
        vec![&query.plan]
    }

    fn plans_mut(query: &mut Self) -> Vec<&mut Plan> {
        vec![&mut query.plan]
    }

    fn pack(query: &Self, shares: Vec<Share>) -> Outcome<Answer> {
        let has_timed_out = shares.iter().any(|share| share.has_timed_out);
        // The maps' own limits bound this work.
        let mut pace = || Continue(());
        let (mut run, mut held) = (Run::new(&query.pipeline, &mut pace), Vec::new());
        for share in shares {
            run.merge(share.partial).map_err(refusal)?;
            held.extend(share.held);
        }
        if let Some(count) = query.plan.nearest_count().filter(|&count| count < held.len()) {
            held.select_nth_unstable_by(count, Record::compare);
            held.truncate(count);
        }
        Ok(Answer { partial: run.into_partial().into(), held, has_timed_out })
    }

    fn unpack(_: &Context, query: &Self, answer: Answer) -> Option<Share> {
        let Answer { partial, held, has_timed_out } = answer;
        let partial = query.pipeline.admit(partial)?;
        let fits = held.iter().all(|record| query.pipeline.admits(record));
        fits.then_some(Share { partial, held, has_timed_out })
    }
}
