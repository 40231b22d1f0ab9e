//! One of search's gathers, as a query of all primaries.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use slotwise_buffers::Exemption;
use slotwise_engine::{Args, Context, Error, Outcome, PreparedGather, SlotSet};
use slotwise_fanout::Query;
use slotwise_resp::Reply;
use slotwise_search_index::{Census, Plan};

use super::{fingerprint, strays};
use crate::catalog::Index;
use crate::request::Timeout;
use crate::working::Exempt;

/// Larger counts from another node are false, and could overflow.
pub(crate) const MAX_COUNT: usize = 1 << 44;

/// How long the coordinator waits for a query that has no timeout, beyond `cluster-node-timeout`.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) trait Clustered: PreparedGather + 'static {
    /// The shares of one node.
    type Answer: Serialize + DeserializeOwned;

    /// Whether the map reads the index's terms and not its documents, so that it cannot leave out [`strays`].
    const READS_TERMS: bool = false;

    fn index(plan: &Self::Plan) -> &Arc<Index>;

    fn timeout(_: &Self::Plan) -> Option<Timeout> {
        None
    }

    /// The parts that depend on the statistics of the whole index.
    fn plans(_: &Self::Plan) -> Vec<&Plan> {
        Vec::new()
    }

    fn plans_mut(_: &mut Self::Plan) -> Vec<&mut Plan> {
        Vec::new()
    }

    /// What else must be the same on all nodes, besides the index's definition and the settings.
    fn fingerprint(_: &Self::Plan) -> u64 {
        0
    }

    /// For a map that finds documents without a search. Takes those of the `foreign` slots out of its share.
    fn drop_strays(_: &Self::Plan, _: &mut Self::Share, _foreign: &SlotSet) {}

    fn pack(plan: &Self::Plan, shares: Vec<Self::Share>) -> Outcome<Self::Answer>;

    /// As [`Query::unpack`].
    fn unpack(ctx: &Context, plan: &Self::Plan, answer: Self::Answer) -> Option<Self::Share>;
}

pub(crate) struct Whole<G: Clustered>((G::Plan, Exemption));

/// A query is prepared several times on a node, but is one use of the index: that of its last round.
pub(crate) fn uncount_use(index: &Index) {
    index.usage.count.fetch_sub(1, Relaxed);
}

pub(crate) fn count_use(index: &Index) {
    index.usage.count.fetch_add(1, Relaxed);
}

impl<G: Clustered> Whole<G> {
    fn plan(&self) -> &G::Plan {
        &self.0.0
    }
}

impl<G: Clustered> Query for Whole<G> {
    type Census = Vec<Census>;
    type Share = (G::Share, Exemption);
    type Answer = G::Answer;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let whole = Self(Exempt::<G>::prepare(ctx, args)?);
        uncount_use(G::index(whole.plan()));
        Ok(whole)
    }

    fn fingerprint(&self, ctx: &Context) -> u64 {
        fingerprint::of_query(G::index(self.plan()), ctx.settings()) ^ G::fingerprint(self.plan())
    }

    /// The timeout is for each phase, and a primary's shards may have to take turns.
    fn patience(&self) -> Duration {
        match G::timeout(self.plan()) {
            None => Duration::ZERO,
            Some(Timeout { millis: 0, .. }) => DEFAULT_PATIENCE,
            Some(Timeout { millis, .. }) => Duration::from_millis(millis.saturating_mul(3)),
        }
    }

    fn needs_census(&self) -> bool {
        G::plans(self.plan()).iter().any(|plan| plan.needs_census())
    }

    fn census(&self) -> Option<Vec<Census>> {
        let vocabularies = &G::index(self.plan()).vocabularies;
        Some(G::plans(self.plan()).iter().map(|plan| plan.census(vocabularies)).collect())
    }

    fn add_up(&self, mut censuses: Vec<Vec<Census>>) -> Option<Vec<Census>> {
        let (plans, mut totals) = (G::plans(self.plan()), censuses.pop()?);
        for censuses in censuses {
            if censuses.len() != plans.len() {
                return None;
            }
            for ((plan, total), census) in plans.iter().zip(&mut totals).zip(censuses) {
                plan.add_census(total, census)?;
            }
        }
        Some(totals)
    }

    fn adopt(&mut self, totals: Vec<Census>) -> Option<()> {
        let plans =
            Some(G::plans_mut(&mut self.0.0)).filter(|plans| plans.len() == totals.len())?;
        plans.into_iter().zip(totals).try_for_each(|(plan, total)| plan.adopt(total))
    }

    fn map(&self, ctx: &mut Context, _: Args) -> Outcome<Self::Share> {
        let (index, foreign) = (G::index(self.plan()), strays::slots(ctx));
        if foreign.is_empty() {
            return Exempt::<G>::map(ctx, &self.0);
        } else if G::READS_TERMS && strays::documents(ctx, index, &foreign).next().is_some() {
            return Err(Error::new(
                "TRYAGAIN The index has documents of slots that the node does not own, as it does while slots move",
            ));
        }
        let mut share =
            strays::without(ctx, index, &foreign, |ctx| Exempt::<G>::map(ctx, &self.0))?;
        G::drop_strays(self.plan(), &mut share.0, &foreign);
        Ok(share)
    }

    fn pack(&self, _: &Context, shares: Vec<Self::Share>) -> Outcome<G::Answer> {
        count_use(G::index(self.plan()));
        G::pack(self.plan(), shares.into_iter().map(|(share, _)| share).collect())
    }

    fn unpack(&self, ctx: &Context, answer: G::Answer) -> Option<Self::Share> {
        G::unpack(ctx, self.plan(), answer).map(|share| (share, Exemption::default()))
    }

    fn reduce(
        &self,
        ctx: &mut Context,
        _: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        Exempt::<G>::reduce(ctx, &self.0, shares, reply)
    }
}
