//! XLEN, XRANGE and XREVRANGE, and how entries look in a reply.

use std::ops::RangeInclusive;

use slotwise_collections::stream::{Direction, Entry, Id, Pins};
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
    range(ctx, args, Direction::Forward, reply)
}

pub(super) fn xrevrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    range(ctx, args, Direction::Backward, reply)
}

/// The IDs, and the most entries.
#[inline]
pub(super) fn parse(args: Args, way: Direction) -> Outcome<(RangeInclusive<Id>, usize)> {
    let (start, end) =
        if way == Direction::Forward { (args[2], args[3]) } else { (args[3], args[2]) };
    let (ids, mut count) = (id::range_start(start)?..=id::range_end(end)?, usize::MAX);
    for option in args[4..].chunks(2) {
        count = match option {
            [name, count] if name.eq_ignore_ascii_case(b"COUNT") => integer(count)?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        };
    }
    Ok((ids, count))
}

pub(super) fn pin(ctx: &Context, args: Args, way: Direction, pins: &Pins) -> Option<()> {
    let list = &ctx.paged_stream(args[1])?.entries.list;
    parse(args, way).ok().map(|(ids, count)| list.pin_range(ids, way, count, pins))
}

fn range(ctx: &mut Context, args: Args, way: Direction, reply: &mut Reply) -> Outcome {
    let ((ids, count), pins) = (parse(args, way)?, Pins::new());
    match ctx.get::<Stream>(args[1])?.map(|stream| &stream.entries.list) {
        None => reply.array(0),
        Some(_) if count == 0 => reply.null_array(),
        Some(list) => {
            let (len, last) = match way {
                Direction::Forward => write_entries(reply, list.range(ids, &pins).take(count)),
                Direction::Backward => {
                    write_entries(reply, list.range_back(ids, &pins).take(count))
                }
            };
            // A client that has got a full batch is likely to ask for the next.
            if len == count && count > 1 {
                list.read_ahead(last, way);
            }
        }
    }
    Ok(pins.check()?)
}

/// Writes an array of entries. Returns their number and the last ID.
#[inline]
pub(super) fn write_entries<'e>(
    reply: &mut Reply,
    entries: impl Iterator<Item = Entry<'e>>,
) -> (usize, Id) {
    let (mut len, mut last) = (0, Id::MIN);
    write_array(reply, entries, |reply, entry| {
        (len, last) = (len + 1, entry.id);
        write_entry(reply, entry);
    });
    (len, last)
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
    id::write(reply, entry.id);
    let fields = entry.fields();
    reply.array(2 * fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
