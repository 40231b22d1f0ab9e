//! What a block would weigh as a listpack, the form that streams have in snapshots.
//!
//! Approximate trimming removes whole blocks, so clients can see where blocks end. The byte limit
//! therefore applies to this weight, not to the smaller form that is really stored.

use super::Id;

/// A listpack's header and end mark.
const FRAME: usize = 7;

/// The frame, and the list of field names that entries share.
pub(super) fn of_names(strings: &[&[u8]]) -> usize {
    let names: usize = strings.iter().step_by(2).map(|name| of_string(name)).sum();
    FRAME + of_count(strings.len() / 2) + names + of_count(0)
}

/// An entry of the block that starts at `base`.
#[inline]
pub(super) fn of_entry(base: Id, id: Id, strings: &[&[u8]], shares_names: bool) -> usize {
    let fields = strings.len() / 2;
    let flags_and_id = of_count(0)
        + of_integer(id.ms.wrapping_sub(base.ms) as i64)
        + of_integer(id.seq.wrapping_sub(base.seq) as i64);
    let values: usize = strings.chunks_exact(2).map(|pair| of_string(pair[1])).sum();
    if shares_names {
        return flags_and_id + values + of_count(fields + 3);
    }
    let names: usize = strings.iter().step_by(2).map(|name| of_string(name)).sum();
    flags_and_id + of_count(fields) + names + values + of_count(2 * fields + 4)
}

#[inline]
pub(super) fn of_count(count: usize) -> usize {
    of_integer(count as i64)
}

#[inline]
fn of_integer(value: i64) -> usize {
    match value {
        0..=127 => 2,
        -0x1000..=0xfff => 3,
        -0x8000..=0x7fff => 4,
        -0x80_0000..=0x7f_ffff => 5,
        -0x8000_0000..=0x7fff_ffff => 6,
        _ => 10,
    }
}

#[inline]
fn of_string(string: &[u8]) -> usize {
    if let Some(value) = canonical_integer(string) {
        return of_integer(value);
    }
    let len = string.len();
    len + match len {
        0..=63 => 2,
        64..=125 => 3,
        126..=4095 => 4,
        4096..=16_377 => 7,
        16_378..=2_097_145 => 8,
        2_097_146..=268_435_449 => 9,
        _ => 10,
    }
}

/// The integer that prints as exactly `string`.
#[inline]
fn canonical_integer(string: &[u8]) -> Option<i64> {
    match string {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if string.len() <= 20 => {
            str::from_utf8(string).ok()?.parse().ok()
        }
        _ => None,
    }
}
