//! Scatter-gather: commands that visit every shard without holding them all.
//!
//! The maps are queued on all shards at once, so they have one place in the order and together see
//! one state of the data. Each shard goes on with its other work as soon as its map is done.

use std::any::Any;
use std::sync::Arc;

use slotwise_buffers::balance::own_data;
use slotwise_buffers::{Exemption, Working};
use slotwise_resp::Reply;

use crate::{Args, Command, Context, DispatchContext, Flags, Outcome, Reach};

/// A handler in two halves. A transaction or a script holds all shards for such a command, and then
/// there is one map over all of them.
pub trait Gather {
    type Share: Send + 'static;

    /// Works on the shards that are held.
    fn map(ctx: &mut Context, args: Args) -> Outcome<Self::Share>;

    /// Makes the reply from the `shares`, which are in the order of their shards. No shard need be
    /// held. If a map has failed, its error is the reply instead.
    fn reduce(
        ctx: &mut Context,
        args: Args,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome;
}

/// A [`Gather`] whose maps and reduce share a plan that is made once, such as a parsed query.
pub trait PreparedGather {
    type Plan: Send + Sync + 'static;
    type Share: Send + 'static;

    /// Runs at planning, after the connection's earlier commands have ended. No shard need be held.
    /// It must change nothing, since the call may be planned again. Its error is the reply.
    fn prepare(ctx: &Context, args: Args) -> Outcome<Self::Plan>;

    /// As [`Gather::map`].
    fn map(ctx: &mut Context, plan: &Self::Plan) -> Outcome<Self::Share>;

    /// As [`Gather::reduce`].
    fn reduce(
        ctx: &mut Context,
        plan: &Self::Plan,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome;
}

type Erased = Box<dyn Any + Send>;
type ErasedPlan = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) struct Phases {
    prepare: Option<fn(&Context, Args) -> Outcome<ErasedPlan>>,
    map: fn(&mut Context, Args, Option<&ErasedPlan>) -> Outcome<Erased>,
    reduce: Reduce,
}

type Reduce = fn(&mut Context, Args, Option<&ErasedPlan>, Vec<Erased>, &mut Reply) -> Outcome;

/// One shard's part of a gather. It takes the plan to the shard, and brings back what the map has found.
pub struct Share {
    plan: Option<ErasedPlan>,
    value: Outcome<Erased>,
    /// Keeps a plain gather's value from counting as data, for which keys would be evicted.
    exemption: Exemption,
    nanos: u64,
}

/// The share of a gather that has no plan, before its map.
impl Default for Share {
    fn default() -> Self {
        Self { plan: None, value: Ok(Box::new(())), exemption: Exemption::default(), nanos: 0 }
    }
}

fn typed_shares<T: 'static>(shares: Vec<Erased>) -> Vec<T> {
    shares
        .into_iter()
        .map(|share| *share.downcast().expect("the same gather has made it"))
        .collect()
}

fn typed_plan<T: 'static>(plan: Option<&ErasedPlan>) -> &T {
    plan.and_then(|plan| plan.downcast_ref()).expect("the same gather has made it")
}

impl Command {
    /// A command whose handler is `G`.
    pub const fn gather<G: Gather>(name: &'static str, arity: isize, flags: Flags) -> Self {
        let phases = Phases {
            prepare: None,
            map: |ctx, args, _| Ok(Box::new(G::map(ctx, args)?)),
            reduce: |ctx, args, _, shares, reply| G::reduce(ctx, args, typed_shares(shares), reply),
        };
        let whole = Self::new(name, arity, flags, |ctx, args, reply| {
            let share = G::map(ctx, args)?;
            G::reduce(ctx, args, vec![share], reply)
        });
        Self { phases: Some(phases), reach: Reach::Gather, ..whole }
    }

    /// A command whose handler is `G`.
    pub const fn prepared_gather<G: PreparedGather>(
        name: &'static str,
        arity: isize,
        flags: Flags,
    ) -> Self {
        let phases = Phases {
            prepare: Some(|ctx, args| Ok(Arc::new(G::prepare(ctx, args)?))),
            map: |ctx, _, plan| Ok(Box::new(G::map(ctx, typed_plan(plan))?)),
            reduce: |ctx, _, plan, shares, reply| {
                G::reduce(ctx, typed_plan(plan), typed_shares(shares), reply)
            },
        };
        let whole = Self::new(name, arity, flags, |ctx, args, reply| {
            let plan = G::prepare(ctx, args)?;
            let share = G::map(ctx, &plan)?;
            G::reduce(ctx, &plan, vec![share], reply)
        });
        Self { phases: Some(phases), reach: Reach::Gather, ..whole }
    }

    /// Whether the command is a gather that only reads, has nothing to prepare, and does not pause.
    /// Such a one needs no more of its connection than any other read.
    pub fn is_plain_gather(&self) -> bool {
        self.phases.is_some_and(|phases| phases.prepare.is_none())
            && self.flags & (Flags::READONLY | Flags::PAUSES | Flags::SESSION) == Flags::READONLY
    }

    /// A gather that reads or computes may need much memory meanwhile, which must not cause eviction.
    fn working_memory(&self) -> Option<Working> {
        self.flags.intersects(Flags::READONLY | Flags::PAUSES).then(Working::begin)
    }
}

impl DispatchContext<'_> {
    /// Begins a call that is routed as a gather, and gives a share for each shard.
    pub fn prepare(&self, command: &Command, args: Args) -> impl Iterator<Item = Share> + use<> {
        let (mut plan, mut nanos) = (Ok(None), 0);
        if let Some(prepare) = command.phases.and_then(|phases| phases.prepare) {
            let (platform, _working) = (&self.server().platform, command.working_memory());
            let began = platform.nanos();
            plan = prepare(self, args).map(Some);
            nanos = platform.nanos().saturating_sub(began);
        }
        // An error visits the shards too: they show the call to monitors, and notice a new epoch.
        (0..self.server().shard_count()).map(move |_| {
            let nanos = std::mem::take(&mut nanos);
            match plan.clone() {
                Ok(plan) => Share { plan, nanos, ..Share::default() },
                Err(error) => Share { value: Err(error), nanos, ..Share::default() },
            }
        })
    }

    /// Does the held shard's part of a gather.
    pub fn map(&mut self, command: &Command, args: Args, share: &mut Share) {
        let (platform, _working) = (&self.server().platform, command.working_memory());
        let began = platform.nanos();
        if let Some(phases) = command.phases.filter(|_| share.value.is_ok()) {
            self.run_by_effort(command, args, |ctx| {
                let before = own_data();
                share.value = (phases.map)(ctx, args, share.plan.as_ref());
                if command.is_plain_gather() {
                    share.exemption.set((own_data() - before).max(0) as usize);
                }
            });
        }
        self.act_on_seen();
        let nanos = platform.nanos().saturating_sub(began);
        self.add_busy_time(nanos);
        share.nanos += nanos;
    }

    /// Ends a gather, and counts it as one call.
    pub fn reduce(&mut self, command: &Command, args: Args, shares: Vec<Share>, reply: &mut Reply) {
        // The shares lose their exemptions, and so count as this phase's working memory.
        let (platform, _working) = (&self.server().platform, command.working_memory());
        let (began, caller, mark) = (platform.nanos(), self.caller(), reply.mark());
        let mapping: u64 = shares.iter().map(|share| share.nanos).sum();
        let plan = shares.first().and_then(|share| share.plan.clone());
        let values: Outcome<_> = shares.into_iter().map(|share| share.value).collect();
        let outcome = match command.phases {
            Some(phases) => {
                values.and_then(|values| (phases.reduce)(self, args, plan.as_ref(), values, reply))
            }
            None => (command.handler)(self, args, reply),
        };
        if let Err(error) = outcome {
            self.count_failure(command, error.as_ref());
            reply.rewind(mark);
            reply.error(error);
        }
        self.book_call(command, args, caller, mapping + platform.nanos().saturating_sub(began));
    }
}
