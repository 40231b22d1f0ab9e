//! Scatter-gather: commands that visit every shard without holding them all.
//!
//! The maps are queued on all shards at once, so they have one place in the order and together see
//! one state of the data. Each shard goes on with its other work as soon as its map is done.

use std::any::Any;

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

type Erased = Box<dyn Any + Send>;

#[derive(Clone, Copy)]
pub(super) struct Phases {
    map: fn(&mut Context, Args) -> Outcome<Erased>,
    reduce: fn(&mut Context, Args, Vec<Erased>, &mut Reply) -> Outcome,
}

/// What one shard's map has found, on its way to the sender.
pub struct Share {
    value: Outcome<Erased>,
    nanos: u64,
}

impl Command {
    /// A command whose handler is `G`.
    pub const fn gather<G: Gather>(name: &'static str, arity: isize, flags: Flags) -> Self {
        let phases = Phases {
            map: |ctx, args| Ok(Box::new(G::map(ctx, args)?)),
            reduce: |ctx, args, shares, reply| {
                let typed = |share: Erased| *share.downcast().expect("the same `G` has made it");
                G::reduce(ctx, args, shares.into_iter().map(typed).collect(), reply)
            },
        };
        let whole = Self::new(name, arity, flags, |ctx, args, reply| {
            let share = G::map(ctx, args)?;
            G::reduce(ctx, args, vec![share], reply)
        });
        Self { phases: Some(phases), reach: Reach::Gather, ..whole }
    }
}

impl DispatchContext<'_> {
    /// Does the held shard's part of a call that is routed as a gather.
    pub fn map(&mut self, command: &Command, args: Args) -> Share {
        let platform = &self.server().platform;
        let began = platform.nanos();
        let value = match command.phases {
            Some(phases) => (phases.map)(self, args),
            None => Ok(Box::new(()) as Erased),
        };
        self.act_on_seen();
        let nanos = platform.nanos().saturating_sub(began);
        self.add_busy_time(nanos);
        Share { value, nanos }
    }

    /// Ends a gather, and counts it as one call.
    pub fn reduce(&mut self, command: &Command, args: Args, shares: Vec<Share>, reply: &mut Reply) {
        let platform = &self.server().platform;
        let (began, caller, mark) = (platform.nanos(), self.caller(), reply.mark());
        let mapping: u64 = shares.iter().map(|share| share.nanos).sum();
        let values: Outcome<_> = shares.into_iter().map(|share| share.value).collect();
        let outcome = match command.phases {
            Some(phases) => values.and_then(|values| (phases.reduce)(self, args, values, reply)),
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
