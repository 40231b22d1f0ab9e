//! Reading and writing parts of a string.

use std::ops::Range;

use slotwise_config::Events;
use slotwise_engine::keyspace::{Item, RawString};
use slotwise_engine::{Args, Context, Entry, Error, Outcome, args};
use slotwise_resp::Reply;

const TOO_LONG: Error = Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");

/// A key's string as a buffer that can be edited in place and will be at least `len` bytes long. It is
/// created empty if need be.
pub(crate) fn buffer_of<'c>(mut entry: Entry<'c, '_>, len: usize) -> Outcome<&'c mut Vec<u8>> {
    if let Some(inline) = entry.item().filter(|item| item.value().is_none()) {
        entry.update(RawString::from(inline.as_string()?.to_vec()));
    }
    entry.or_insert_with(|| RawString::from(Vec::new())).map(|string| string.to_mut(len))
}

/// Pads with zero bytes up to `len`, and tells whether that took any.
pub(crate) fn grow_to(bytes: &mut Vec<u8>, len: usize) -> bool {
    let grows = bytes.len() < len;
    if grows {
        bytes.resize(len, 0);
    }
    grows
}

/// The positions from `first` to `last` among `len`. Negative ones count from the end, and those
/// that still lie before the start mean the first position.
pub(crate) fn range_between(first: i64, last: i64, len: u64) -> Range<u64> {
    let place =
        |index: i64| u64::try_from(index).unwrap_or_else(|_| len.saturating_add_signed(index));
    let end = len.min(place(last) + 1);
    place(first).min(end)..end
}

pub(super) fn getrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (first, last) = (args::integer(args[2])?, args::integer(args[3])?);
    let item = ctx.read(args[1]);
    let bytes = item.map(Item::as_string).transpose()?.unwrap_or_default();
    let range = if last < first && first < 0 {
        0..0
    } else {
        range_between(first, last, bytes.len() as u64)
    };
    let part = &bytes[range.start as usize..range.end as usize];
    match item.and_then(|item| item.get::<RawString>().ok()) {
        Some(string) => string.reply_part(part, reply),
        None => reply.bulk(part),
    }
    Ok(())
}

pub(super) fn append(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, tail, max_len) = (args[1], args[2], ctx.max_string_len());
    let mut entry = ctx.entry(key);
    let len = length_of(entry.item())? + tail.len();
    if entry.item().is_none() {
        entry.update_string(tail);
    } else if len <= max_len {
        buffer_of(entry, len)?.extend_from_slice(tail);
    } else {
        return Err(TOO_LONG);
    }
    ctx.changed(key, Events::STRING, "append");
    reply.count(len);
    Ok(())
}

pub(super) fn setrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, patch, max_len) = (args[1], args[3], ctx.max_string_len());
    let offset = usize::try_from(args::integer(args[2])?)
        .map_err(|_| Error::new("ERR offset is out of range"))?;
    let entry = ctx.entry(key);
    let mut len = length_of(entry.item())?;
    if !patch.is_empty() {
        let end = offset.checked_add(patch.len()).filter(|&end| end <= max_len).ok_or(TOO_LONG)?;
        let bytes = buffer_of(entry, end)?;
        grow_to(bytes, end);
        bytes[offset..end].copy_from_slice(patch);
        len = bytes.len();
        ctx.changed(key, Events::STRING, "setrange");
    }
    reply.count(len);
    Ok(())
}

fn length_of(item: Option<&Item>) -> Outcome<usize> {
    item.map_or(Ok(0), |item| Ok(item.as_string()?.len()))
}
