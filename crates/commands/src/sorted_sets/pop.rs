//! Taking members from either end. A direction names the end at which it starts.

use slotwise_collections::sorted_set::Direction;
use slotwise_engine::keyspace::Wakes;
use slotwise_engine::{Args, Context, Error, Outcome, Wait, args, keyword};
use slotwise_resp::Reply;

use super::{Listing, TYPE_NAME, remove_ranks};

/// A pop from the first of several keys that has members.
struct FirstOf<'a> {
    keys: Args<'a>,
    direction: Direction,
    /// ZMPOP's count. Without one, a single member is popped and the reply is flat.
    count: Option<usize>,
}

impl<'a> FirstOf<'a> {
    /// Reads `numkeys key [key ...] <MIN | MAX> [COUNT count]`.
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let (keys, direction, count) = args::multi_pop(args, |end| match &*keyword(end) {
            b"MIN" => Ok(Direction::Ascending),
            b"MAX" => Ok(Direction::Descending),
            _ => Err(Error::SYNTAX),
        })?;
        Ok(Self { keys, direction, count: Some(count) })
    }

    /// Pops and replies, or returns false if no key has members to give.
    fn try_pop(&self, ctx: &mut Context, reply: &mut Reply) -> Outcome<bool> {
        let Self { keys, direction, count } = *self;
        for &key in keys {
            let popped = remove_ranks(ctx, key, pop_name(direction), |set| {
                let ranks = direction.window(0..set.len(), 0, count.unwrap_or(1));
                reply.array(if count.is_some() { 2 } else { 3 });
                reply.bulk(key);
                if count.is_some() {
                    Listing::Pairs.write(set.range(ranks.clone(), direction), reply);
                } else {
                    let (member, score) = set.at(ranks.start);
                    reply.bulk(member);
                    reply.double(score);
                }
                ranks
            })?;
            if let Some(popped) = popped {
                ctx.log_as(|log| {
                    let name = pop_name(direction).to_uppercase();
                    log.command(&[
                        name.as_bytes(),
                        key,
                        itoa::Buffer::new().format(popped).as_bytes(),
                    ]);
                });
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pop_or_wait(&self, ctx: &mut Context, timeout: &[u8], reply: &mut Reply) -> Outcome {
        let deadline = args::deadline_in_seconds(timeout, ctx.timeout_clock())?;
        let wait =
            Wait { keys: self.keys, wakes: Wakes::On(TYPE_NAME), deadline, retry_with: None };
        if !self.try_pop(ctx, reply)? && !ctx.block(wait) {
            reply.null_array();
        }
        Ok(())
    }
}

/// The plain command that pops from this end, which is also the name of its event.
fn pop_name(direction: Direction) -> &'static str {
    match direction {
        Direction::Ascending => "zpopmin",
        Direction::Descending => "zpopmax",
    }
}

pub(super) fn pop(
    ctx: &mut Context,
    args: Args,
    direction: Direction,
    reply: &mut Reply,
) -> Outcome {
    let (count, listing) = match &args[2..] {
        [] => (1, Listing::Flat),
        [count] => (args::count(count)?, Listing::new(true, reply)),
        _ => return Err(Error::SYNTAX),
    };
    let popped = remove_ranks(ctx, args[1], pop_name(direction), |set| {
        let ranks = direction.window(0..set.len(), 0, count);
        listing.write(set.range(ranks.clone(), direction), reply);
        ranks
    })?;
    if popped.is_none() {
        reply.array(0);
    }
    Ok(())
}

pub(super) fn blocking_pop(
    ctx: &mut Context,
    args: Args,
    direction: Direction,
    reply: &mut Reply,
) -> Outcome {
    let last = args.len() - 1;
    FirstOf { keys: &args[1..last], direction, count: None }.pop_or_wait(ctx, args[last], reply)
}

pub(super) fn zmpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    if !FirstOf::parse(&args[1..])?.try_pop(ctx, reply)? {
        reply.null_array();
    }
    Ok(())
}

pub(super) fn bzmpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    FirstOf::parse(&args[2..])?.pop_or_wait(ctx, args[1], reply)
}
