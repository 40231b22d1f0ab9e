//! FT.PROFILE between the nodes of a cluster. Its list of shards has those of all primaries.

use std::time::{Duration, Instant};

use slotwise_engine::{Args, Context, Outcome};
use slotwise_fanout::{self as fanout, AnyQuery, Query};
use slotwise_resp::Reply;

use super::{Aggregate, Hybrid, Search, profiled, write};
use crate::commands::cluster::Whole;

pub(in crate::commands) fn prepare(ctx: &Context, args: Args) -> Outcome<Box<dyn AnyQuery>> {
    let args = profiled(ctx, args)?;
    match args[0] {
        b"FT.SEARCH" => fanout::prepare::<Timed<Whole<Search>>>(ctx, &args),
        b"FT.AGGREGATE" => fanout::prepare::<Timed<Whole<Aggregate>>>(ctx, &args),
        _ => fanout::prepare::<Timed<Whole<Hybrid>>>(ctx, &args),
    }
}

struct Timed<Q> {
    query: Q,
    planning: Duration,
}

/// The shards of each map, and its nanoseconds.
type Times = Vec<(Vec<usize>, u64)>;

impl<Q: Query> Query for Timed<Q> {
    type Census = Q::Census;
    type Share = (Q::Share, Times);
    type Answer = (Q::Answer, Times);

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let began = Instant::now();
        Ok(Self { query: Q::prepare(ctx, args)?, planning: began.elapsed() })
    }

    fn fingerprint(&self, ctx: &Context) -> u64 {
        self.query.fingerprint(ctx)
    }

    fn patience(&self) -> Duration {
        self.query.patience()
    }

    fn needs_census(&self) -> bool {
        self.query.needs_census()
    }

    fn census(&self) -> Option<Q::Census> {
        self.query.census()
    }

    fn add_up(&self, censuses: Vec<Q::Census>) -> Option<Q::Census> {
        self.query.add_up(censuses)
    }

    fn adopt(&mut self, census: Q::Census) -> Option<()> {
        self.query.adopt(census)
    }

    fn map(&self, ctx: &mut Context, args: Args) -> Outcome<Self::Share> {
        let began = Instant::now();
        let share = self.query.map(ctx, args)?;
        let shards = ctx.shards().map(|shard| shard.index()).collect();
        Ok((share, vec![(shards, began.elapsed().as_nanos() as u64)]))
    }

    fn pack(&self, ctx: &Context, shares: Vec<Self::Share>) -> Outcome<Self::Answer> {
        let (shares, times): (_, Vec<_>) = shares.into_iter().unzip();
        Ok((self.query.pack(ctx, shares)?, times.concat()))
    }

    fn unpack(&self, ctx: &Context, (answer, times): Self::Answer) -> Option<Self::Share> {
        Some((self.query.unpack(ctx, answer)?, times))
    }

    /// A shard's ID begins with the position of its primary, in the order of their first slots.
    fn reduce(
        &self,
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        let (shares, times): (_, Vec<_>) = shares.into_iter().unzip();
        let maps = times.iter().enumerate().flat_map(|(primary, times)| {
            times.iter().map(move |(shards, nanos)| {
                let shards = Vec::from_iter(shards.iter().map(usize::to_string)).join(",");
                (format!("{primary}:{shards}"), Duration::from_nanos(*nanos))
            })
        });
        write(self.planning, &Vec::from_iter(maps), reply, |reply| {
            self.query.reduce(ctx, args, shares, reply)
        })
    }
}
