//! SCANDUMP and LOADCHUNK: a filter in pieces.
//!
//! The first chunk, whose iterator is one, is the header. Each later one lies within a sub-filter,
//! and its iterator is one more than its end's offset among the bytes of all sub-filters.

use slotwise_engine::{Context, Outcome};
use slotwise_resp::Reply;

use super::{Filter, StoredFilter};

const MAX_CHUNK_SIZE: usize = 16 << 20;
pub(crate) const HEADER: i64 = 1;

/// Why a chunk has no place in a filter.
pub(crate) enum Misfit {
    Outside,
    TooLong,
}

/// The sub-filter with the first byte after `iterator`, and that byte's place in the sub-filter.
fn locate<T: AsRef<[u8]>>(contents: Vec<T>, iterator: i64) -> Option<(T, usize)> {
    let mut offset = usize::try_from(iterator.checked_sub(HEADER)?).ok()?;
    for bytes in contents {
        match offset.checked_sub(bytes.as_ref().len()) {
            Some(rest) => offset = rest,
            None => return Some((bytes, offset)),
        }
    }
    None
}

/// Replies with the chunk after `iterator` and its own iterator, or with zero and `end`.
pub(crate) fn write_next(
    filter: &dyn Filter,
    iterator: i64,
    end: Option<&[u8]>,
    reply: &mut Reply,
) {
    reply.array(2);
    if iterator == 0 {
        reply.integer(HEADER);
        reply.bulk(filter.header());
    } else if let Some((bytes, start)) = locate(filter.contents(), iterator) {
        let chunk = &bytes[start..bytes.len().min(start + MAX_CHUNK_SIZE)];
        reply.integer(iterator + chunk.len() as i64);
        reply.bulk(chunk);
    } else {
        reply.integer(0);
        reply.bulk_or_null(end);
    }
}

pub(crate) fn overwrite(
    filter: &mut dyn Filter,
    iterator: i64,
    chunk: &[u8],
) -> Result<(), Misfit> {
    let before = iterator.saturating_sub(chunk.len() as i64);
    let (bytes, start) = locate(filter.contents_mut(), before).ok_or(Misfit::Outside)?;
    bytes[start..].get_mut(..chunk.len()).ok_or(Misfit::TooLong)?.copy_from_slice(chunk);
    Ok(())
}

/// Puts the filter that a header describes in the place of any other.
pub(crate) fn begin(ctx: &mut Context, key: &[u8], filter: impl StoredFilter) -> Outcome {
    ctx.remove_value(key);
    ctx.value_or_insert_with(key, || filter).map(drop)
}
