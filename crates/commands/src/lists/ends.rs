//! Pushing and popping. A pop that chooses among keys is propagated as a plain pop of the one it
//! chose.

use slotwise_collections::list::{End, Iter, List};
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, args};
use slotwise_resp::Reply;

use super::{block_limit, parse_end, pop_name, push_name, wait_for_list};

pub(super) fn push(ctx: &mut Context, args: Args, reply: &mut Reply, end: End) -> Outcome {
    reply.count(push_all(ctx, args[1], end, &args[2..])?);
    Ok(())
}

pub(super) fn push_if_exists(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
    end: End,
) -> Outcome {
    if ctx.peek(args[1]).is_some() {
        return push(ctx, args, reply, end);
    }
    reply.count(0);
    Ok(())
}

/// Creates the list if need be, and returns its new length.
#[inline]
pub(super) fn push_all(ctx: &mut Context, key: &[u8], end: End, elements: Args) -> Outcome<usize> {
    let limit = block_limit(ctx);
    let list = ctx.get_or_insert_with(key, List::default)?;
    elements.iter().for_each(|element| list.push(end, element, limit));
    let len = list.len();
    ctx.changed_elements(key, Events::LIST, push_name(end), elements.len());
    Ok(len)
}

pub(super) fn pop(ctx: &mut Context, args: Args, reply: &mut Reply, end: End) -> Outcome {
    let count = match args[2..] {
        [] => None,
        [count] => Some(args::count(count)?),
        _ => return Err(Error::wrong_arity(pop_name(end))),
    };
    let pop = Pop { end, count };
    match (pop.take(ctx, args[1], |elements| pop.write(elements, reply))?, count) {
        (Some(_), _) => {}
        (None, None) => reply.null(),
        (None, Some(_)) => reply.null_array(),
    }
    Ok(())
}

pub(super) fn lmpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (keys, end, count) = args::multi_pop(&args[1..], parse_end)?;
    let pop = Pop { end, count: Some(count) };
    for key in keys {
        if pop.take_and_name(ctx, key, reply)? {
            return Ok(());
        }
    }
    reply.null_array();
    Ok(())
}

pub(super) fn blmpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (keys, end, count) = args::multi_pop(&args[2..], parse_end)?;
    Pop { end, count: Some(count) }.take_or_wait(ctx, keys, args[1], reply)
}

pub(super) fn blocking_pop(ctx: &mut Context, args: Args, reply: &mut Reply, end: End) -> Outcome {
    let last = args.len() - 1;
    Pop { end, count: None }.take_or_wait(ctx, &args[1..last], args[last], reply)
}

#[derive(Clone, Copy)]
struct Pop {
    end: End,
    /// Without a count, one element is taken, and it is not wrapped in an array.
    count: Option<usize>,
}

impl Pop {
    /// Shows the elements to `read`, removes them and counts them. `None` if there is no list.
    #[inline]
    fn take(
        self,
        ctx: &mut Context,
        key: &[u8],
        read: impl FnOnce(Iter),
    ) -> Outcome<Option<usize>> {
        let limit = block_limit(ctx);
        let Some(list) = ctx.get_mut::<List>(key)? else {
            return Ok(None);
        };
        let indexes = self.end.span(self.count.unwrap_or(1), list.len());
        let taken = indexes.len();
        read(list.range(indexes, self.end));
        if taken > 0 {
            list.remove_end(self.end, taken, limit);
            let empty = list.is_empty();
            ctx.shrank(key, Events::LIST, pop_name(self.end), taken, empty);
        }
        Ok(Some(taken))
    }

    #[inline]
    fn write(self, mut elements: Iter, reply: &mut Reply) {
        match self.count {
            Some(_) => reply.bulks(elements),
            None => reply.bulk_or_null(elements.next()),
        }
    }

    /// Replies with the key and what was taken from it. False if there is no list.
    fn take_and_name(self, ctx: &mut Context, key: &[u8], reply: &mut Reply) -> Outcome<bool> {
        let taken = self.take(ctx, key, |elements| {
            reply.array(2);
            reply.bulk(key);
            self.write(elements, reply);
        })?;
        let Some(taken) = taken else {
            return Ok(false);
        };
        let name = pop_name(self.end).as_bytes();
        ctx.log_as(|log| match self.count {
            Some(_) => log.command(&[name, key, itoa::Buffer::new().format(taken).as_bytes()]),
            None => log.command(&[name, key]),
        });
        Ok(true)
    }

    fn take_or_wait(
        self,
        ctx: &mut Context,
        keys: Args,
        timeout: &[u8],
        reply: &mut Reply,
    ) -> Outcome {
        let deadline = args::deadline_in_seconds(timeout, ctx.timeout_clock())?;
        for key in keys {
            if self.take_and_name(ctx, key, reply)? {
                return Ok(());
            }
        }
        if !wait_for_list(ctx, keys, deadline) {
            reply.null_array();
        }
        Ok(())
    }
}
