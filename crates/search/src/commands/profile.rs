//! FT.PROFILE: a query's reply, with the time that each of its phases took.

pub(super) mod cluster;

use std::any::Any;
use std::time::{Duration, Instant};

use slotwise_engine::{Args, Context, Error, Outcome, PreparedGather, keyword};
use slotwise_resp::Reply;

use super::aggregate::Aggregate;
use super::hybrid::Hybrid;
use super::search::Search;

pub(super) struct Profile {
    query: Box<dyn Query>,
    planning: Duration,
}

pub(super) struct Share {
    found: Box<dyn Any + Send>,
    shards: Vec<usize>,
    time: Duration,
}

/// A prepared gather of any type.
trait Query: Send + Sync {
    fn map(&self, ctx: &mut Context) -> Outcome<Box<dyn Any + Send>>;
    fn reduce(
        &self,
        ctx: &mut Context,
        found: Vec<Box<dyn Any + Send>>,
        reply: &mut Reply,
    ) -> Outcome;
}

struct Prepared<G: PreparedGather>(G::Plan);

impl<G: PreparedGather> Query for Prepared<G> {
    fn map(&self, ctx: &mut Context) -> Outcome<Box<dyn Any + Send>> {
        Ok(Box::new(G::map(ctx, &self.0)?))
    }

    fn reduce(
        &self,
        ctx: &mut Context,
        found: Vec<Box<dyn Any + Send>>,
        reply: &mut Reply,
    ) -> Outcome {
        let shares =
            found.into_iter().map(|it| *it.downcast().expect("the same gather has made it"));
        G::reduce(ctx, &self.0, shares.collect(), reply)
    }
}

fn prepare<G: PreparedGather + 'static>(ctx: &Context, args: Args) -> Outcome<Box<dyn Query>> {
    Ok(Box::new(Prepared::<G>(G::prepare(ctx, args)?)))
}

impl PreparedGather for Profile {
    type Plan = Self;
    type Share = Share;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let began = Instant::now();
        let args = profiled(ctx, args)?;
        let prepare = match args[0] {
            b"FT.SEARCH" => prepare::<Search>,
            b"FT.AGGREGATE" => prepare::<Aggregate>,
            _ => prepare::<Hybrid>,
        };
        Ok(Self { query: prepare(ctx, &args)?, planning: began.elapsed() })
    }

    fn map(ctx: &mut Context, profile: &Self) -> Outcome<Share> {
        let began = Instant::now();
        let found = profile.query.map(ctx)?;
        Ok(Share {
            found,
            shards: ctx.shards().map(|shard| shard.index()).collect(),
            time: began.elapsed(),
        })
    }

    fn reduce(ctx: &mut Context, profile: &Self, shares: Vec<Share>, reply: &mut Reply) -> Outcome {
        let name = |shards: &[usize]| Vec::from_iter(shards.iter().map(usize::to_string)).join(",");
        let (found, maps): (Vec<_>, Vec<_>) =
            shares.into_iter().map(|it| (it.found, (name(&it.shards), it.time))).unzip();
        write(profile.planning, &maps, reply, |reply| profile.query.reduce(ctx, found, reply))
    }
}

/// The call that FT.PROFILE's arguments stand for.
fn profiled<'a>(ctx: &Context, args: Args<'a>) -> Outcome<Vec<&'a [u8]>> {
    let name: &[u8] = match &*keyword(args[2]) {
        b"SEARCH" => b"FT.SEARCH",
        b"AGGREGATE" => b"FT.AGGREGATE",
        b"HYBRID" => b"FT.HYBRID",
        _ => return Err(Error::new("No `SEARCH`, `AGGREGATE`, or `HYBRID` provided")),
    };
    // LIMITED leaves out the terms of patterns, which no profile lists.
    let rest = &args[3 + usize::from(*keyword(args[3]) == *b"LIMITED")..];
    if *keyword(rest[0]) != *b"QUERY" {
        return Err(Error::new("The QUERY keyword is expected"));
    }
    let args = [&[name, args[1]], &rest[1..]].concat();
    ctx.server().commands().resolve(&args).map_err(|_| Error::wrong_arity("ft.profile"))?;
    Ok(args)
}

/// `maps` has the shards of each map, and its time.
fn write(
    planning: Duration,
    maps: &[(String, Duration)],
    reply: &mut Reply,
    write_results: impl FnOnce(&mut Reply) -> Outcome,
) -> Outcome {
    let began = Instant::now();
    let is_resp3 = reply.is_resp3();
    if is_resp3 {
        reply.map(2);
        reply.status("Results");
    } else {
        reply.array(2);
    }
    write_results(reply)?;
    let merging = began.elapsed();
    if is_resp3 {
        reply.status("Profile");
    }
    reply.map(2);
    reply.status("Shards");
    reply.array(maps.len());
    for (shards, time) in maps {
        reply.map(2);
        reply.status("Shard ID");
        reply.status(shards);
        millis(reply, "Total profile time", *time);
    }
    let slowest = maps.iter().map(|(_, time)| *time).max().unwrap_or_default();
    reply.status("Coordinator");
    reply.map(3);
    millis(reply, "Total profile time", planning + slowest + merging);
    millis(reply, "Parsing time", planning);
    millis(reply, "Merging time", merging);
    Ok(())
}

fn millis(reply: &mut Reply, name: &str, time: Duration) {
    reply.status(name);
    reply.double(time.as_nanos() as f64 / 1e6);
}
