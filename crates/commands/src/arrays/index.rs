//! Indexes and ranges of them, in arguments and in replies.

use std::iter;
use std::ops::RangeInclusive;

use slotwise_collections::array::{Array, MAX_INDEX};
use slotwise_engine::{Error, Outcome, args};
use slotwise_resp::Reply;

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

/// An array of the elements' indexes, or of pairs of index and value.
pub(super) fn reply_elements<'a>(
    reply: &mut Reply,
    elements: impl Iterator<Item = (u64, &'a [u8])>,
    with_values: bool,
) {
    let (mark, mut count) = (reply.mark(), 0);
    for (index, value) in elements {
        if with_values {
            reply.array(2);
            reply_index(reply, index);
            reply.bulk(value);
        } else {
            reply_index(reply, index);
        }
        count += 1;
    }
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

    /// The elements in this span, in its direction.
    pub(super) fn elements(self, array: Option<&Array>) -> impl Iterator<Item = (u64, &[u8])> {
        let mut elements = array.map(|array| array.range(self.ascending()));
        iter::from_fn(move || {
            let elements = elements.as_mut()?;
            if self.start <= self.end { elements.next() } else { elements.next_back() }
        })
    }
}
