//! Reading and changing a list by index or by value.

use slotwise_collections::list::{End, List};
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::block_limit;

pub(super) fn llen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.get(args[1])?.map_or(0, List::len));
    Ok(())
}

pub(super) fn lindex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let element = match ctx.get::<List>(args[1])? {
        Some(list) => {
            let index = args::integer(args[2])?;
            list.range(args::index_range(index, index, list.len()), End::Front).next()
        }
        None => None,
    };
    reply.bulk_or_null(element);
    Ok(())
}

pub(super) fn lrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (first, last) = (args::integer(args[2])?, args::integer(args[3])?);
    match ctx.get::<List>(args[1])? {
        Some(list) => {
            reply.bulks(list.range(args::index_range(first, last, list.len()), End::Front))
        }
        None => reply.array(0),
    }
    Ok(())
}

pub(super) fn lpos(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (mut from, mut rank, mut count, mut max_len) = (End::Front, 1, None, usize::MAX);
    let bound = |arg, error| args::count(arg).map(unlimited_if_zero).or(Err(Error::new(error)));
    for option in args[3..].chunks(2) {
        match (&*keyword(option[0]), option.get(1)) {
            (b"RANK", Some(value)) => {
                (from, rank) = directed_count(value)?;
                if rank == 0 {
                    return Err(Error::new(
                        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
                         second ... or use negative to start from the end of the list",
                    ));
                }
            }
            (b"COUNT", Some(value)) => count = Some(bound(value, "ERR COUNT can't be negative")?),
            (b"MAXLEN", Some(value)) => max_len = bound(value, "ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }

    let missing = List::default();
    let list = ctx.get(args[1])?.unwrap_or(&missing);
    let (mut searched, mut passed) = (list.range(from.span(max_len, list.len()), from), 0);
    let mut indexes = std::iter::from_fn(|| {
        passed += searched.find_equal(args[2])? + 1;
        Some(from.index(passed - 1, list.len()))
    })
    .skip(rank - 1);
    if let Some(count) = count {
        let mark = reply.mark();
        let found = indexes.take(count).inspect(|&index| reply.count(index)).count();
        reply.insert(mark, |reply| reply.array(found));
    } else if let Some(index) = indexes.next() {
        reply.count(index);
    } else {
        reply.null();
    }
    Ok(())
}

pub(super) fn lset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let limit = block_limit(ctx);
    let list = ctx.get_mut::<List>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let index = args::integer(args[2])?;
    let index = args::index_range(index, index, list.len()).next();
    list.replace(index.ok_or(Error::new("ERR index out of range"))?, args[3], limit);
    ctx.changed(args[1], Events::LIST, "lset");
    reply.ok();
    Ok(())
}

pub(super) fn linsert(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, pivot, element, limit) = (args[1], args[3], args[4], block_limit(ctx));
    let offset = match &*keyword(args[2]) {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let Some(list) = ctx.get_mut::<List>(key)? else {
        reply.count(0);
        return Ok(());
    };
    match list.iter(End::Front).find_equal(pivot) {
        Some(index) => {
            list.insert(index + offset, element, limit);
            reply.count(list.len());
            ctx.changed(key, Events::LIST, "linsert");
        }
        None => reply.integer(-1),
    }
    Ok(())
}

pub(super) fn lrem(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let ((from, count), limit) = (directed_count(args[2])?, block_limit(ctx));
    let (removed, empty) = ctx.get_mut::<List>(args[1])?.map_or((0, true), |list| {
        (list.remove_equal(args[3], from, unlimited_if_zero(count), limit), list.is_empty())
    });
    if removed > 0 {
        ctx.shrank(args[1], Events::LIST, "lrem", removed, empty);
    }
    reply.count(removed);
    Ok(())
}

pub(super) fn ltrim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (first, last, limit) = (args::integer(args[2])?, args::integer(args[3])?, block_limit(ctx));
    if let Some(list) = ctx.get_mut::<List>(args[1])? {
        let kept = args::index_range(first, last, list.len());
        let removed = list.len() - kept.len();
        // If nothing is kept the key goes whole, and a long list is freed on another thread.
        if !kept.is_empty() {
            list.remove_end(End::Back, list.len() - kept.end, limit);
            list.remove_end(End::Front, kept.start, limit);
        }
        // Redis announces even a trim that removes nothing.
        ctx.shrank(args[1], Events::LIST, "ltrim", removed, kept.is_empty());
    }
    reply.ok();
    Ok(())
}

/// A count whose sign chooses the end to start from.
fn directed_count(arg: &[u8]) -> Outcome<(End, usize)> {
    match args::integer(arg)? {
        i64::MIN => Err(Error::new(
            "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
        )),
        count @ ..0 => Ok((End::Back, -count as usize)),
        count => Ok((End::Front, count as usize)),
    }
}

fn unlimited_if_zero(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}
