//! The same commands over all primaries of a cluster.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slotwise_engine::{Args, Context, Gather, Outcome};
use slotwise_fanout::{Query, Span, prepare};
use slotwise_resp::Reply;

use super::{MultiGet, MultiRange, QueryIndex, Ranges, find, permit};
use crate::labels::Filter;

/// The commands that span a cluster.
pub static SPANS: &[(&str, Span)] = &[
    ("ts.queryindex", Span::Query(prepare::<Whole<QueryIndex>>)),
    ("ts.mget", Span::Query(prepare::<Whole<MultiGet>>)),
    ("ts.mrange", Span::Query(prepare::<Whole<MultiRange<false>>>)),
    ("ts.mrevrange", Span::Query(prepare::<Whole<MultiRange<true>>>)),
];

trait Clustered: Gather<Share: Serialize + DeserializeOwned> + 'static {
    /// Checks the arguments, and gives the filter whose series the client must be allowed to read.
    fn guarded_filter(args: Args<'_>) -> Outcome<Option<Filter<'_>>>;

    /// Whether the reduce can take a share that another node has made.
    fn is_sound(_: &Self::Share) -> bool {
        true
    }
}

impl Clustered for QueryIndex {
    fn guarded_filter(args: Args<'_>) -> Outcome<Option<Filter<'_>>> {
        Filter::parse(&args[1..]).map(|_| None)
    }
}

impl Clustered for MultiGet {
    fn guarded_filter(args: Args<'_>) -> Outcome<Option<Filter<'_>>> {
        Ok(Some(Self::parse(args)?.filter))
    }
}

impl<const REVERSE: bool> Clustered for MultiRange<REVERSE> {
    fn guarded_filter(args: Args<'_>) -> Outcome<Option<Filter<'_>>> {
        Ok(Some(Self::parse(args)?.0.filter))
    }

    fn is_sound(ranges: &Ranges) -> bool {
        ranges.found.iter().all(|found| found.data.values.len() >= found.data.times.len())
    }
}

struct Whole<G>(PhantomData<fn() -> G>);

#[derive(Serialize, Deserialize)]
struct Shares<S> {
    shares: Vec<S>,
    /// The keys that the client must be allowed to read. Only the coordinator knows who that is.
    guarded: Vec<Box<[u8]>>,
}

impl<S> FromIterator<Self> for Shares<S> {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self { shares: Vec::new(), guarded: Vec::new() };
        for part in parts {
            all.shares.extend(part.shares);
            all.guarded.extend(part.guarded);
        }
        all
    }
}

impl<G: Clustered> Query for Whole<G> {
    type Census = ();
    type Share = Shares<G::Share>;
    type Answer = Self::Share;

    fn prepare(_: &Context, args: Args) -> Outcome<Self> {
        G::guarded_filter(args).map(|_| Self(PhantomData))
    }

    fn map(&self, ctx: &mut Context, args: Args) -> Outcome<Self::Share> {
        let matches = G::guarded_filter(args)?.map(|it| find(ctx, &it)).unwrap_or_default();
        let guarded = matches.into_iter().map(|(key, _)| key.into()).collect();
        Ok(Shares { shares: vec![G::map(ctx, args)?], guarded })
    }

    fn pack(&self, _: &Context, shares: Vec<Self::Share>) -> Outcome<Self::Answer> {
        Ok(shares.into_iter().collect())
    }

    fn unpack(&self, _: &Context, answer: Self::Answer) -> Option<Self::Share> {
        answer.shares.iter().all(G::is_sound).then_some(answer)
    }

    fn reduce(
        &self,
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let Shares { shares, guarded } = shares.into_iter().collect();
        permit(ctx, args, guarded.iter().map(|key| &**key))?;
        G::reduce(ctx, args, shares, reply)
    }
}
