//! FT.HYBRID between the nodes of a cluster.

use std::sync::Arc;

use slotwise_engine::{Context, Outcome};
use slotwise_search_aggregate::Record;
use slotwise_search_index::Plan;

use super::{Hybrid, Leaders};
use crate::catalog::Index;
use crate::commands::cluster::Clustered;
use crate::request::Timeout;

impl Clustered for Hybrid {
    type Answer = [Leaders; 2];

    fn index(query: &Self) -> &Arc<Index> {
        &query.index
    }

    fn timeout(query: &Self) -> Option<Timeout> {
        Some(query.timeout)
    }

    fn plans(query: &Self) -> Vec<&Plan> {
        query.rankings.iter().map(|ranking| &ranking.plan).collect()
    }

    fn plans_mut(query: &mut Self) -> Vec<&mut Plan> {
        query.rankings.iter_mut().map(|ranking| &mut ranking.plan).collect()
    }

    fn pack(query: &Self, shares: Vec<[Leaders; 2]>) -> Outcome<[Leaders; 2]> {
        let mut all = <[Leaders; 2]>::default();
        for share in shares {
            for (all, leaders) in all.iter_mut().zip(share) {
                all.records.extend(leaders.records);
                all.has_timed_out |= leaders.has_timed_out;
            }
        }
        for (all, ranking) in all.iter_mut().zip(&query.rankings) {
            all.records.sort_unstable_by(Record::compare);
            all.records.truncate(ranking.window);
        }
        Ok(all)
    }

    fn unpack(_: &Context, query: &Self, answer: [Leaders; 2]) -> Option<[Leaders; 2]> {
        let fits = answer.iter().flat_map(|it| &it.records).all(|it| query.pipeline.admits(it));
        fits.then_some(answer)
    }
}
