//! What all four families share.

use std::ops::RangeInclusive;

use slotwise_engine::module::Value;
use slotwise_engine::{Args, Context, Error, Flags, KeySpec, Outcome, flags, float, integer};
use slotwise_resp::Reply;

/// The most that a value's bits or counters may take, which is as much as a string may.
pub(crate) const MAX_BYTES: usize = 512 << 20;
pub(crate) const TOO_LARGE: Error = Error::new("ERR the value would be larger than 512 MB");
/// The bytes whose freeing counts as one unit of effort.
pub(crate) const BYTES_PER_EFFORT: usize = 64 * 1024;

pub(crate) const READS: Flags = Flags::READONLY;
pub(crate) const WRITES: Flags = flags!(Flags: WRITE | DENYOOM);
pub(crate) const FAST_READS: Flags = READS.union(Flags::FAST);
pub(crate) const FAST_WRITES: Flags = WRITES.union(flags!(Flags: FAST | RESERVES));
pub(crate) const READ: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RO | ACCESS))];
pub(crate) const WRITTEN: &[KeySpec] = &[KeySpec::at(1, flags!(KeyFlags: RW | ACCESS | UPDATE))];

pub(crate) fn integer_in(arg: &[u8], range: RangeInclusive<u64>) -> Option<u64> {
    integer(arg).ok()?.try_into().ok().filter(|number| range.contains(number))
}

/// A number above zero and below one.
pub(crate) fn fraction(arg: &[u8]) -> Option<f64> {
    float(arg).ok().filter(|&number| 0.0 < number && number < 1.0)
}

/// How often 1 must be halved to be at most `fraction`.
pub(crate) fn halvings(fraction: f64) -> u64 {
    let powers = std::iter::successors(Some(1.0), |power| Some(power / 2.0));
    powers.take_while(|&power| power > fraction).count() as u64
}

/// The arguments after the key, as items that each have an increment.
pub(crate) fn increments<'a>(
    command: &str,
    args: Args<'a>,
    parse: fn(&[u8]) -> Outcome<u32>,
) -> Outcome<impl ExactSizeIterator<Item = (&'a [u8], u32)> + use<'a>> {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::wrong_arity(command));
    };
    // All increments are checked first, so that a bad increment changes nothing.
    pairs.iter().try_for_each(|[_, increment]| parse(increment).map(drop))?;
    Ok(pairs.iter().map(move |&[item, increment]| (item, parse(increment).unwrap_or_default())))
}

/// Gives a key that does not exist its first value, and answers `OK`.
pub(crate) fn reserve<T: Value>(
    ctx: &mut Context,
    key: &[u8],
    event: &str,
    if_exists: Error,
    create: impl FnOnce() -> T,
    reply: &mut Reply,
) -> Outcome {
    if ctx.peek_value::<T>(key)?.is_some() {
        return Err(if_exists);
    }
    ctx.value_or_insert_with(key, create)?;
    ctx.value_changed(key, event);
    reply.ok();
    Ok(())
}

/// Writes the pairs of a map, whose header the caller writes.
pub(crate) fn write_fields(reply: &mut Reply, fields: &[(&str, u64)]) {
    for &(name, value) in fields {
        reply.status(name);
        write_count(reply, value);
    }
}

pub(crate) fn write_count(reply: &mut Reply, count: u64) {
    reply.integer(count.try_into().unwrap_or(i64::MAX));
}
