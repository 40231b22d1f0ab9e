//! Moving an element between lists. Every form is propagated as an LMOVE.

use slotwise_collections::list::{End, List};
use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Outcome, args};
use slotwise_resp::Reply;

use super::ends::push_all;
use super::{block_limit, parse_end, pop_name, wait_for_list};

const BACK_TO_FRONT: Args = &[b"RIGHT", b"LEFT"];

pub(super) fn lmove(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    Move::parse(args, &args[3..])?.run(ctx, reply)
}

pub(super) fn rpoplpush(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    Move::parse(args, BACK_TO_FRONT)?.run(ctx, reply)
}

pub(super) fn blmove(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    Move::parse(args, &args[3..])?.run_or_wait(ctx, args[5], reply)
}

pub(super) fn brpoplpush(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    Move::parse(args, BACK_TO_FRONT)?.run_or_wait(ctx, args[3], reply)
}

struct Move<'a> {
    source: &'a [u8],
    destination: &'a [u8],
    from: End,
    to: End,
    /// `from` and `to` as they were spelled.
    ends: Args<'a>,
}

impl<'a> Move<'a> {
    fn parse(args: Args<'a>, ends: Args<'a>) -> Outcome<Self> {
        let (from, to) = (parse_end(ends[0])?, parse_end(ends[1])?);
        Ok(Self { source: args[1], destination: args[2], from, to, ends })
    }

    fn run(&self, ctx: &mut Context, reply: &mut Reply) -> Outcome {
        if !self.try_move(ctx, reply)? {
            reply.null();
        }
        Ok(())
    }

    fn run_or_wait(&self, ctx: &mut Context, timeout: &[u8], reply: &mut Reply) -> Outcome {
        let deadline = args::deadline_in_seconds(timeout, ctx.timeout_clock())?;
        if !self.try_move(ctx, reply)? && !wait_for_list(ctx, &[self.source], deadline) {
            reply.null();
        }
        Ok(())
    }

    /// Moves an element and replies with it. False if there is no source.
    fn try_move(&self, ctx: &mut Context, reply: &mut Reply) -> Outcome<bool> {
        let Self { source, destination, from, to, ends } = *self;
        let limit = block_limit(ctx);
        let accepted = ctx.peek(destination).map(Item::get::<List>).transpose().map(drop);
        let Some(list) = ctx.get_mut::<List>(source)? else {
            return Ok(false);
        };
        accepted?;
        // The reply's copy of the element is the one that is pushed, so the move allocates nothing.
        let element = reply.kept_bulk(list.iter(from).next().expect("no list is empty"));
        list.remove_end(from, 1, limit);
        let empty = list.is_empty() && source != destination;
        push_all(ctx, destination, to, &[element])?;
        // The push has counted the element.
        ctx.shrank(source, Events::LIST, pop_name(from), 0, empty);
        ctx.log_as(|log| log.command(&[b"lmove", source, destination, ends[0], ends[1]]));
        Ok(true)
    }
}
