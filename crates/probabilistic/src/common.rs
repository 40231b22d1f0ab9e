//! What the families share.

use std::ops::RangeInclusive;

use slotwise_engine::module::Value;
use slotwise_engine::{Args, Context, Error, Flags, KeySpec, Outcome, flags, float, integer};
use slotwise_resp::Reply;

/// The bytes whose freeing counts as one unit of effort.
pub(crate) const BYTES_PER_EFFORT: usize = 64 * 1024;

pub(crate) const READS: Flags = Flags::READONLY;
pub(crate) const WRITES: Flags = flags!(Flags: WRITE | DENYOOM);
pub(crate) const FAST_READS: Flags = READS.union(Flags::FAST);
// Redis's module declares neither `ACCESS` nor `UPDATE`, which lets a user write to read-only keys.
pub(crate) const READ: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];
pub(crate) const WRITTEN: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | UPDATE))];

/// What the state of the SplitMix64 generator grows by at each draw.
pub(crate) const SPLIT_MIX_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// The SplitMix64 generator's number for a state.
pub(crate) fn split_mix(mut state: u64) -> u64 {
    state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

pub(crate) fn integer_in(arg: &[u8], range: RangeInclusive<u64>) -> Option<u64> {
    integer(arg).ok()?.try_into().ok().filter(|number| range.contains(number))
}

/// A number above zero and below one.
pub(crate) fn fraction(arg: &[u8]) -> Option<f64> {
    float(arg).ok().filter(|&number| 0.0 < number && number < 1.0)
}

/// The arguments after the key, as items that each have an increment.
pub(crate) fn pairs<'a>(command: &str, args: Args<'a>) -> Outcome<&'a [[&'a [u8]; 2]]> {
    match args[2..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::wrong_arity(command)),
    }
}

/// Runs `write`, which says whether it has changed the key's value. As in Redis, the key's WATCHes
/// break even if it has not, or has failed.
#[inline]
pub(crate) fn write_key(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    write: impl FnOnce(&mut Context) -> Outcome<bool>,
) -> Outcome {
    let has_changed = write(ctx);
    match has_changed {
        Ok(true) => ctx.value_changed(key, event),
        _ => ctx.signal_change(key),
    }
    has_changed.map(drop)
}

/// Gives a key that does not exist its first value, and answers `OK`.
pub(crate) fn create_value<T: Value>(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    if_exists: Error,
    reply: &mut Reply,
    create: impl FnOnce(&Context) -> Outcome<T>,
) -> Outcome {
    write_key(ctx, key, event, |ctx| {
        if ctx.peek(key).is_some() {
            return Err(if_exists);
        }
        let value = create(ctx)?;
        ctx.value_or_insert_with(key, || value)?;
        reply.ok();
        Ok(true)
    })
}

/// Writes the pairs of a map, whose header the caller writes.
pub(crate) fn write_fields(reply: &mut Reply, fields: &[(&str, u64)]) {
    for &(name, value) in fields {
        reply.status(name);
        write_count(reply, value);
    }
}

/// As in Redis, a count beyond the integers of a reply wraps round.
pub(crate) fn write_count(reply: &mut Reply, count: u64) {
    reply.integer(count.cast_signed());
}
