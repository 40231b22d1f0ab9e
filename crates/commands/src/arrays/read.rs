//! Reading by index, and describing an array.

use std::ops::ControlFlow;

use slotwise_collections::array::{Array, SliceShape};
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::cursor::next_index;
use super::index::{Span, parse_index, parse_limit, reply_content, reply_elements, reply_index};

/// ARGETRANGE replies for empty indexes too, so the data does not bound its reply.
const MAX_RANGE: u64 = 1_000_000;

pub(super) fn arget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply_at(reply, ctx.get(args[1])?, args[2])
}

pub(super) fn armget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let array = ctx.get(args[1])?;
    reply.array(args.len() - 2);
    args[2..].iter().try_for_each(|index| reply_at(reply, array, index))
}

fn reply_at(reply: &mut Reply, array: Option<&Array>, index: &[u8]) -> Outcome {
    let index = parse_index(index)?;
    reply_content(reply, array.and_then(|array| array.get(index)));
    Ok(())
}

pub(super) fn argetrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let span = Span::parse(args[2], args[3])?;
    let array = ctx.get(args[1])?;
    let len = span.start.abs_diff(span.end) + 1;
    if len > MAX_RANGE {
        return Err(format!("ERR range exceeds maximum of {MAX_RANGE} items").into());
    }
    reply.array(len as usize);
    let mut answered = 0;
    span.walk(array, |index, value| {
        let distance = index.abs_diff(span.start);
        (answered..distance).for_each(|_| reply.null());
        reply_content(reply, Some(value));
        answered = distance + 1;
        ControlFlow::Continue(())
    });
    (answered..len).for_each(|_| reply.null());
    Ok(())
}

pub(super) fn arscan(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let span = Span::parse(args[2], args[3])?;
    let limit = match args[4..] {
        [] => usize::MAX,
        [option, limit] if option.eq_ignore_ascii_case(b"LIMIT") => parse_limit(limit)?,
        [_, _] => return Err(Error::SYNTAX),
        _ => return Err(Error::wrong_arity("arscan")),
    };
    reply_elements(reply, (ctx.get(args[1])?, span), |_| true, limit, true);
    Ok(())
}

pub(super) fn arlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply_index(reply, ctx.get(args[1])?.map_or(0, Array::len));
    Ok(())
}

pub(super) fn arcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.get(args[1])?.map_or(0, Array::count));
    Ok(())
}

pub(super) fn arinfo(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let full = match args[2..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"FULL") => true,
        _ => return Err(Error::SYNTAX),
    };
    let array = ctx.get::<Array>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let slices = array.slice_count() as u64;
    let fields = [
        ("count", array.count() as u64),
        ("len", array.len()),
        ("next-insert-index", next_index(array).unwrap_or(0)),
        ("slices", slices),
        // The directory is one tree with an entry for each slice, and nothing stands above it.
        ("directory-size", slices),
        ("super-dir-entries", 0),
        ("slice-size", array.slice_size() as u64),
    ];
    reply.map(fields.len() + if full { 5 } else { 0 });
    for (name, value) in fields {
        reply.bulk(name);
        reply_index(reply, value);
    }
    if full {
        reply_slice_statistics(reply, array);
    }
    Ok(())
}

fn reply_slice_statistics(reply: &mut Reply, array: &Array) {
    let total = |is_dense, measure: fn(SliceShape) -> usize| -> usize {
        array.slices().filter(|slice| slice.is_dense == is_dense).map(measure).sum()
    };
    let [dense, sparse] = [true, false].map(|is_dense| total(is_dense, |_| 1));
    let [dense_cells, sparse_cells] =
        [true, false].map(|is_dense| total(is_dense, |slice| slice.capacity));
    for (name, count) in [("dense-slices", dense), ("sparse-slices", sparse)] {
        reply.bulk(name);
        reply.count(count);
    }
    for (name, sum, count) in [
        ("avg-dense-size", dense_cells, dense),
        ("avg-dense-fill", total(true, |slice| slice.count), dense_cells),
        ("avg-sparse-size", sparse_cells, sparse),
    ] {
        reply.bulk(name);
        reply.double(sum as f64 / count.max(1) as f64);
    }
}
