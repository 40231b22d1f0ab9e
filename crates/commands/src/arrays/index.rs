//! Indexes and ranges of them, in arguments and in replies.

use std::ops::{ControlFlow, RangeInclusive};

use slotwise_collections::array::{Array, Content, Decimal, MAX_INDEX};
use slotwise_engine::{Error, Outcome, args};
use slotwise_resp::{Reply, parse_integer};

const INVALID: Error = Error::new("ERR invalid array index");

#[inline]
pub(super) fn parse_index(arg: &[u8]) -> Outcome<u64> {
    match parse_cursor(arg)? {
        index @ ..=MAX_INDEX => Ok(index),
        _ => Err(INVALID),
    }
}

/// An index, or the place after the last. As in Redis, leading spaces, zeros and a plus sign pass.
#[inline]
pub(super) fn parse_cursor(arg: &[u8]) -> Outcome<u64> {
    if let Some(cursor @ 0..) = parse_integer(arg) {
        return Ok(cursor as u64);
    }
    let text = str::from_utf8(arg.trim_ascii_start()).map_err(|_| INVALID)?;
    text.parse().or_else(|_| {
        text.parse::<i8>().ok().filter(|&minus_zero| minus_zero == 0).map(|_| 0).ok_or(INVALID)
    })
}

pub(super) fn parse_limit(arg: &[u8]) -> Outcome<usize> {
    match args::integer(arg)? {
        ..=0 => Err(Error::new("ERR LIMIT must be positive")),
        limit => Ok(limit as usize),
    }
}

/// An integer if it fits the protocol's, and otherwise a big number.
#[inline]
pub(super) fn reply_index(reply: &mut Reply, index: u64) {
    match index.try_into() {
        Ok(index) => reply.integer(index),
        Err(_) => reply.big_number(itoa::Buffer::new().format(index).as_bytes()),
    }
}

#[inline]
pub(super) fn reply_content(reply: &mut Reply, content: Option<Content>) {
    match content {
        Some(Content::Number(Decimal { digits, scale: 0 })) => reply.bulk_integer(digits),
        Some(content) => content.with_text(|text| reply.bulk(text)),
        None => reply.null(),
    }
}

/// An array of up to `limit` of the elements that are `wanted`: their indexes, or pairs of index and
/// value. `limit` is not zero.
pub(super) fn reply_elements(
    reply: &mut Reply,
    (array, span): (Option<&Array>, Span),
    mut wanted: impl FnMut(Content) -> bool,
    limit: usize,
    with_values: bool,
) {
    let (mark, mut count) = (reply.mark(), 0);
    span.walk(array, |index, value| {
        if wanted(value) {
            if with_values {
                reply.array(2);
                reply_index(reply, index);
                reply_content(reply, Some(value));
            } else {
                reply_index(reply, index);
            }
            count += 1;
        }
        if count < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    reply.insert(mark, |reply| reply.array(count));
}

/// The indexes from `start` to `end`, both included, upwards or downwards.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Span {
    pub(super) fn parse(start: &[u8], end: &[u8]) -> Outcome<Self> {
        Ok(Self { start: parse_index(start)?, end: parse_index(end)? })
    }

    pub(super) fn ascending(self) -> RangeInclusive<u64> {
        self.start.min(self.end)..=self.start.max(self.end)
    }

    /// Visits the elements in this span, in its direction.
    #[inline]
    pub(super) fn walk<'a>(
        self,
        array: Option<&'a Array>,
        visit: impl FnMut(u64, Content<'a>) -> ControlFlow<()>,
    ) {
        if let Some(array) = array {
            array.walk([self.start, self.end], visit);
        }
    }
}
