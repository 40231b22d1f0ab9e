//! Storing and deleting by index. Every index is checked before the first is written.

use slotwise_collections::array::{Array, MAX_INDEX};
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::index::{Span, parse_index};
use super::{get_or_create, limits};

pub(super) fn arset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let indexes = parse_index(args[2])?..=MAX_INDEX;
    let values = &args[3..];
    if indexes.clone().nth(values.len() - 1).is_none() {
        return Err(Error::new("ERR array index overflow"));
    }
    reply.count(store(ctx, args[1], "arset", indexes.zip(values.iter().copied()))?);
    Ok(())
}

pub(super) fn armset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::wrong_arity("armset"));
    };
    let elements = pairs.iter().map(|&[index, value]| Ok((parse_index(index)?, value)));
    reply.count(store(ctx, args[1], "armset", all_valid(elements)?)?);
    Ok(())
}

pub(super) fn ardel(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let spans = args[2..]
        .iter()
        .map(|index| parse_index(index).map(|index| Span { start: index, end: index }));
    reply.count(delete(ctx, args[1], "ardel", all_valid(spans)?)?);
    Ok(())
}

pub(super) fn ardelrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::wrong_arity("ardelrange"));
    };
    let spans = pairs.iter().map(|[start, end]| Span::parse(start, end));
    reply.count(delete(ctx, args[1], "ardelrange", all_valid(spans)?)?);
    Ok(())
}

/// Checks all arguments first. So everything is parsed twice, which costs less than keeping the
/// results.
fn all_valid<T>(
    parsed: impl Iterator<Item = Outcome<T>> + Clone,
) -> Outcome<impl Iterator<Item = T>> {
    parsed.clone().try_for_each(|item| item.map(drop))?;
    Ok(parsed.flatten())
}

/// Stores elements, and returns how many of the indexes were empty.
fn store<'a>(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    elements: impl Iterator<Item = (u64, &'a [u8])>,
) -> Outcome<usize> {
    let limits = limits(ctx);
    let array = get_or_create(ctx, key)?;
    let (mut added, mut stored) = (0, 0);
    for (index, value) in elements {
        added += usize::from(array.set(index, value, limits));
        stored += 1;
    }
    ctx.changed_elements(key, Events::ARRAY, event, stored);
    Ok(added)
}

/// Deletes elements, and returns how many were deleted.
fn delete(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    spans: impl Iterator<Item = Span>,
) -> Outcome<usize> {
    let limits = limits(ctx);
    let Some(array) = ctx.get_mut::<Array>(key)? else {
        return Ok(0);
    };
    let removed = spans.map(|span| array.remove(span.ascending(), limits)).sum();
    if removed > 0 {
        let empty = array.is_empty();
        ctx.shrank(key, Events::ARRAY, event, removed, empty);
    }
    Ok(removed)
}
