//! FT.SEARCH between the nodes of a cluster.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slotwise_engine::{Context, Outcome};
use slotwise_fanout::is_resp;
use slotwise_resp::Protocol;
use slotwise_search_index::{Explanation, Hit, Plan};

use super::rows::{Matches, Row, SortKey};
use super::{Search, Share};
use crate::catalog::Index;
use crate::commands::cluster::{Clustered, MAX_COUNT};
use crate::request::Timeout;

/// No query's explanation nests as deeply.
const MAX_DEPTH: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(in crate::commands) struct Answer {
    total: usize,
    best_score: f64,
    rows: Vec<Packed>,
    has_timed_out: bool,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    key: Box<[u8]>,
    score: f64,
    nearness: Option<f64>,
    sort_key: Option<SortKey>,
    /// Each step with the number of its children, which follow it.
    explanation: Vec<(String, usize)>,
    body: Box<[u8]>,
}

impl Clustered for Search {
    type Answer = Answer;

    fn index(search: &Self) -> &Arc<Index> {
        &search.index
    }

    fn timeout(search: &Self) -> Option<Timeout> {
        Some(search.timeout)
    }

    fn plans(search: &Self) -> Vec<&Plan> {
        vec![&search.plan]
    }

    fn plans_mut(search: &mut Self) -> Vec<&mut Plan> {
        vec![&mut search.plan]
    }

    fn pack(search: &Self, shares: Vec<Share>) -> Outcome<Answer> {
        let has_timed_out = shares.iter().any(|share| share.has_timed_out);
        let mut matches = Matches::default();
        shares.into_iter().for_each(|share| matches.add(share.matches));
        search.arrange(&mut matches);
        // Which of the nearest are on the page depends on which of them other nodes' displace.
        matches.rows.truncate(search.plan.nearest_count().unwrap_or(search.page.end));
        let rows = matches.rows.into_iter().map(
            |Row { key, hit, sort_key, explanation, body, .. }| {
                let mut steps = Vec::new();
                explanation.into_iter().for_each(|it| flatten(*it, &mut steps));
                Packed {
                    key,
                    score: hit.score,
                    nearness: hit.nearness,
                    sort_key,
                    explanation: steps,
                    body,
                }
            },
        );
        Ok(Answer {
            total: matches.total,
            best_score: matches.best_score,
            rows: rows.collect(),
            has_timed_out,
        })
    }

    fn unpack(ctx: &Context, search: &Self, answer: Answer) -> Option<Share> {
        let Answer { total, best_score, rows, has_timed_out } = answer;
        let labels = usize::from(ctx.caller().protocol == Protocol::Resp3);
        let rows =
            rows.into_iter().map(|Packed { key, score, nearness, sort_key, explanation, body }| {
                // The body goes to the client as it is.
                if !search.page.is_empty() && !is_resp(&body, search.layout.width() * (1 + labels))
                {
                    return None;
                }
                let explanation = match explanation.is_empty() {
                    true => None,
                    false => Some(Box::new(nest(&mut explanation.into_iter(), 0)?)),
                };
                let hit = Hit { score, nearness, ..Hit::default() };
                Some(Row { key, hit, sort_key, part: 0, explanation, body })
            });
        let matches = Matches { total, best_score, rows: rows.collect::<Option<_>>()? };
        (total <= MAX_COUNT).then_some(Share { matches, has_timed_out })
    }
}

fn flatten(Explanation { text, children }: Explanation, steps: &mut Vec<(String, usize)>) {
    steps.push((text, children.len()));
    children.into_iter().for_each(|child| flatten(child, steps));
}

fn nest(steps: &mut std::vec::IntoIter<(String, usize)>, depth: usize) -> Option<Explanation> {
    let (text, count) = steps.next().filter(|_| depth < MAX_DEPTH)?;
    let mut children = Vec::new();
    for _ in 0..count {
        children.push(nest(steps, depth + 1)?);
    }
    Some(Explanation { text, children })
}
