//! The efforts of reads. Most reads of a long stream take only its latest entries, and their IDs tell which.

use std::ops::RangeInclusive;

use slotwise_collections::stream::{Direction, Id};
use slotwise_engine::keyspace::Value;
use slotwise_engine::types::stream::Stream;
use slotwise_engine::{Args, Context, Effort};

use super::read::Request;
use super::{id, range};

pub(super) const FORWARD: Effort =
    Effort::Custom(|ctx, args| of_range(ctx, args, Direction::Forward));
pub(super) const BACKWARD: Effort =
    Effort::Custom(|ctx, args| of_range(ctx, args, Direction::Backward));
pub(super) const READ: Effort = Effort::Custom(|ctx, args| of_read(ctx, args, false));
pub(super) const GROUP_READ: Effort = Effort::Custom(|ctx, args| of_read(ctx, args, true));

fn of_range(ctx: &Context, args: Args, way: Direction) -> usize {
    let found = stream(ctx, args[1]).zip(range::parse(args, way).ok());
    found.map_or(0, |(stream, (ids, count))| weight_within(stream, ids).min(count))
}

fn of_read(ctx: &Context, args: Args, for_group: bool) -> usize {
    let Ok(request) = Request::parse(args, 0, for_group) else { return 0 };
    let weight = |(key, arg): (&&[u8], &&[u8])| {
        let stream = stream(ctx, key)?;
        let seen = match *arg {
            b">" => stream.groups.get(request.group)?.last_delivered,
            // `$` and `+` are no exact IDs, and take one entry at most.
            _ => id::exact(arg).ok()?,
        };
        Some(weight_within(stream, seen.successor()?..=Id::MAX).min(request.count))
    };
    request.keys.iter().zip(request.ids).filter_map(weight).sum()
}

fn stream<'c>(ctx: &'c Context, key: &[u8]) -> Option<&'c Stream> {
    ctx.glimpse(key)?.get().ok()
}

/// Takes the entries to be spread evenly over time.
fn weight_within(stream: &Stream, ids: RangeInclusive<Id>) -> usize {
    let last = stream.entries.last_id;
    let first = stream.entries.first_id();
    let (start, end) = (first.max(*ids.start()), last.min(*ids.end()));
    if start > end {
        return 0;
    }
    let span = |from: Id, to: Id| (to.ms - from.ms) as f64 + 1.0;
    (stream.weight() as f64 * span(start, end) / span(first, last)) as usize
}
