//! A command that reads from all primaries.
//!
//! ```text
//!  coordinator   prepare           add_up, adopt                        unpack, reduce
//!  each primary     prepare, census        prepare, adopt, map on each shard, pack
//! ```
//!
//! The first round is left out if the query needs no census.

use std::any::Any;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use slotwise_engine::{Args, Context, Outcome};
use slotwise_resp::Reply;

use crate::wire::{decode, encode};

/// A gather whose shares can cross the network. What comes from there may be anything, so the methods that take it
/// give `None` unless the others can work on it without a panic.
///
/// A primary runs its part as the user that the coordinator has logged in as. So the coordinator's own `prepare` or
/// `reduce` must enforce the client's key permissions.
pub trait Query: Send + Sync + Sized + 'static {
    /// Statistics of one node, or of all, that the maps need.
    type Census: Serialize + DeserializeOwned;
    type Share: Send + 'static;
    /// The shares of one node.
    type Answer: Serialize + DeserializeOwned;

    /// No shard need be held.
    fn prepare(ctx: &Context, args: Args) -> Outcome<Self>;

    /// A hash of all that decides what the query means, apart from its arguments. Every node must have the same.
    fn fingerprint(&self, _: &Context) -> u64 {
        0
    }

    /// How long the query itself lets a node work.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    fn needs_census(&self) -> bool {
        false
    }

    fn census(&self) -> Option<Self::Census> {
        None
    }

    fn add_up(&self, _: Vec<Self::Census>) -> Option<Self::Census> {
        None
    }

    fn adopt(&mut self, _: Self::Census) -> Option<()> {
        None
    }

    /// Works on the held shards, and leaves out the keys of slots that this node does not own.
    fn map(&self, ctx: &mut Context, args: Args) -> Outcome<Self::Share>;

    fn pack(&self, ctx: &Context, shares: Vec<Self::Share>) -> Outcome<Self::Answer>;

    fn unpack(&self, ctx: &Context, answer: Self::Answer) -> Option<Self::Share>;

    /// Takes one share for each primary.
    fn reduce(
        &self,
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome;
}

pub(crate) type Erased = Box<dyn Any + Send>;

/// A [`Query`] of any type, with its censuses and answers encoded.
pub trait AnyQuery: Send + Sync {
    fn fingerprint(&self, ctx: &Context) -> u64;
    fn patience(&self) -> Duration;
    fn needs_census(&self) -> bool;
    fn census(&self) -> Option<Vec<u8>>;
    fn add_up(&self, censuses: &[&[u8]]) -> Option<Vec<u8>>;
    fn adopt(&mut self, census: &[u8]) -> Option<()>;
    fn map(&self, ctx: &mut Context, args: Args) -> Outcome<Erased>;
    fn pack(&self, ctx: &Context, shares: Vec<Erased>) -> Outcome<Vec<u8>>;
    fn unpack(&self, ctx: &Context, answer: &[u8]) -> Option<Erased>;
    fn reduce(
        &self,
        ctx: &mut Context,
        args: Args,
        shares: Vec<Erased>,
        reply: &mut Reply,
    ) -> Outcome;
}

pub type Prepare = fn(&Context, Args) -> Outcome<Box<dyn AnyQuery>>;

/// The [`Prepare`] of a command that is `Q`.
pub fn prepare<Q: Query>(ctx: &Context, args: Args) -> Outcome<Box<dyn AnyQuery>> {
    Ok(Box::new(Encoded(Q::prepare(ctx, args)?)))
}

struct Encoded<Q>(Q);

fn typed<T: 'static>(shares: Vec<Erased>) -> Vec<T> {
    shares.into_iter().map(|it| *it.downcast().expect("the same query has made it")).collect()
}

impl<Q: Query> AnyQuery for Encoded<Q> {
    fn fingerprint(&self, ctx: &Context) -> u64 {
        self.0.fingerprint(ctx)
    }

    fn patience(&self) -> Duration {
        self.0.patience()
    }

    fn needs_census(&self) -> bool {
        self.0.needs_census()
    }

    fn census(&self) -> Option<Vec<u8>> {
        self.0.census().map(|census| encode(&census))
    }

    fn add_up(&self, censuses: &[&[u8]]) -> Option<Vec<u8>> {
        let censuses = censuses.iter().map(|census| decode(census)).collect::<Option<_>>()?;
        self.0.add_up(censuses).map(|total| encode(&total))
    }

    fn adopt(&mut self, census: &[u8]) -> Option<()> {
        self.0.adopt(decode(census)?)
    }

    fn map(&self, ctx: &mut Context, args: Args) -> Outcome<Erased> {
        Ok(Box::new(self.0.map(ctx, args)?))
    }

    fn pack(&self, ctx: &Context, shares: Vec<Erased>) -> Outcome<Vec<u8>> {
        self.0.pack(ctx, typed(shares)).map(|answer| encode(&answer))
    }

    fn unpack(&self, ctx: &Context, answer: &[u8]) -> Option<Erased> {
        Some(Box::new(self.0.unpack(ctx, decode(answer)?)?))
    }

    fn reduce(
        &self,
        ctx: &mut Context,
        args: Args,
        shares: Vec<Erased>,
        reply: &mut Reply,
    ) -> Outcome {
        self.0.reduce(ctx, args, typed(shares), reply)
    }
}
