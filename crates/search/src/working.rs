//! A query's working memory, which must not count as data: reading evicts no key and refuses no write.
//!
//! The engine sees to that only while a query runs. This covers its pauses, and the time in which
//! its plan and its shares are on their way between threads.

use std::cell::Cell;
use std::marker::PhantomData;

use slotwise_buffers::Exemption;
use slotwise_buffers::balance::own_data;
use slotwise_engine::{Args, Context, Outcome, PreparedGather};
use slotwise_resp::Reply;

/// The most bytes of results, rows and groups that one query holds.
pub(crate) const MAX_MEMORY: usize = 2 << 30;

thread_local! {
    /// What the thread's count of data would be without the phase that is running.
    static BASE: Cell<isize> = const { Cell::new(0) };
}

/// The gather `G`, with its memory counted as a buffer. Only such a gather may [`pause`].
pub(crate) struct Exempt<G>(PhantomData<G>);

impl<G: PreparedGather> PreparedGather for Exempt<G> {
    type Plan = (G::Plan, Exemption);
    type Share = (G::Share, Exemption);

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self::Plan> {
        BASE.set(own_data());
        Ok((G::prepare(ctx, args)?, exempt(own_data() - BASE.get())))
    }

    fn map(ctx: &mut Context, (plan, _): &Self::Plan) -> Outcome<Self::Share> {
        BASE.set(own_data());
        Ok((G::map(ctx, plan)?, exempt(own_data() - BASE.get())))
    }

    fn reduce(
        ctx: &mut Context,
        (plan, _): &Self::Plan,
        shares: Vec<Self::Share>,
        reply: &mut Reply,
    ) -> Outcome {
        // The shares lose their exemptions, and so count as this phase's own memory.
        BASE.set(own_data());
        G::reduce(ctx, plan, shares.into_iter().map(|(share, _)| share).collect(), reply)
    }
}

/// Lets the thread do other work, which may be a phase of another query.
pub(crate) fn pause(ctx: &Context) {
    let used = own_data() - BASE.get();
    let exemption = exempt(used);
    ctx.pause();
    drop(exemption);
    BASE.set(own_data() - used);
}

fn exempt(bytes: isize) -> Exemption {
    let mut exemption = Exemption::default();
    exemption.set(bytes.max(0) as usize);
    exemption
}

/// Refuses a query whose results have come to so many `bytes`, if that is too many.
pub(crate) fn check_size(bytes: usize) -> Outcome {
    if bytes > MAX_MEMORY {
        let megabytes = MAX_MEMORY >> 20;
        return Err(format!("SEARCH_LIMIT_OVER The results need more than {megabytes} MB").into());
    }
    Ok(())
}
