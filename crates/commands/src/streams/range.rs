//! XLEN, XRANGE and XREVRANGE, and how entries look in a reply.

use slotwise_collections::stream::Entry;
use slotwise_engine::args::integer;
use slotwise_engine::types::stream::Stream;
use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;

use super::id;

pub(super) fn xlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    reply.count(ctx.get::<Stream>(args[1])?.map_or(0, |stream| stream.entries.list.len()));
    Ok(())
}

pub(super) fn xrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    range(ctx, args, reply, false)
}

pub(super) fn xrevrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    range(ctx, args, reply, true)
}

fn range(ctx: &mut Context, args: Args, reply: &mut Reply, backwards: bool) -> Outcome {
    let (start, end) = if backwards { (args[3], args[2]) } else { (args[2], args[3]) };
    let (start, end, mut count) = (id::range_start(start)?, id::range_end(end)?, usize::MAX);
    for option in args[4..].chunks(2) {
        count = match option {
            [name, count] if name.eq_ignore_ascii_case(b"COUNT") => integer(count)?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        };
    }
    match ctx.get::<Stream>(args[1])?.map(|stream| &stream.entries.list) {
        None => reply.array(0),
        Some(_) if count == 0 => reply.null_array(),
        Some(list) if backwards => {
            write_array(
                reply,
                list.iter_back_from(end).take_while(|entry| entry.id >= start).take(count),
                write_entry,
            );
        }
        Some(list) => write_array(
            reply,
            list.iter_from(start).take_while(|entry| entry.id <= end).take(count),
            write_entry,
        ),
    }
    Ok(())
}

/// An array of however many `items` there turn out to be.
pub(super) fn write_array<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) {
    let mark = reply.mark();
    let len = items.map(|item| write(reply, item)).count();
    reply.insert(mark, |reply| reply.array(len));
}

#[inline]
pub(super) fn write_entry(reply: &mut Reply, entry: Entry) {
    reply.array(2);
    write_id_and_fields(reply, entry);
}

#[inline]
pub(super) fn write_id_and_fields(reply: &mut Reply, entry: Entry) {
    reply.bulk(id::text(entry.id));
    let fields = entry.fields();
    reply.array(2 * fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
