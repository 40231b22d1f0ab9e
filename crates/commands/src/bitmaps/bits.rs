//! Strings read as bits. Bit 0 is the first byte's highest, and zeros follow the last byte.

use std::ops::Range;

use super::scans;

/// How many bytes hold the bits before `end`.
pub(super) fn bytes_for(end: u64) -> usize {
    end.div_ceil(8) as usize
}

fn byte_of(offset: u64) -> usize {
    (offset / 8) as usize
}

fn mask_of(offset: u64) -> u8 {
    0x80 >> (offset % 8)
}

pub(super) fn get(bytes: &[u8], offset: u64) -> bool {
    bytes.get(byte_of(offset)).is_some_and(|byte| byte & mask_of(offset) != 0)
}

pub(super) fn set(bytes: &mut [u8], offset: u64, bit: bool) {
    let (byte, mask) = (&mut bytes[byte_of(offset)], mask_of(offset));
    *byte = if bit { *byte | mask } else { *byte & !mask };
}

/// The bytes that hold a range that is not empty, and the bits of the first and of the last of
/// them that are outside the range.
fn covering(bytes: &[u8], range: Range<u64>) -> (&[u8], u8, u8) {
    let (before, after) = (!(u8::MAX >> (range.start % 8)), mask_of(range.end - 1) - 1);
    (&bytes[byte_of(range.start)..bytes_for(range.end)], before, after)
}

/// The number of ones in `range`, which lies within `bytes`.
pub(super) fn count(bytes: &[u8], range: Range<u64>) -> u64 {
    if range.is_empty() {
        return 0;
    }
    let (bytes, before, after) = covering(bytes, range);
    let outside = (bytes[0] & before).count_ones() + (bytes[bytes.len() - 1] & after).count_ones();
    scans::count_ones(bytes) - u64::from(outside)
}

/// The offset of the first `bit` in `range`, which lies within `bytes`.
pub(super) fn find(bytes: &[u8], range: Range<u64>, bit: bool) -> Option<u64> {
    if range.is_empty() {
        return None;
    }
    let (bytes, before, _) = covering(bytes, range.clone());
    let without = if bit { 0 } else { u8::MAX };
    let (at, hits) = match (bytes[0] ^ without) & !before {
        0 => {
            let at = 1 + scans::count_leading(&bytes[1..], without);
            (at, bytes.get(at)? ^ without)
        }
        hits => (0, hits),
    };
    let offset = 8 * (range.start / 8 + at as u64) + u64::from(hits.leading_zeros());
    (offset < range.end).then_some(offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_agree_with_single_bits() {
        for seed in 0..600 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut bytes = vec![
                if rng.bool() { 0 } else { u8::MAX };
                rng.usize(1..[40, 400][seed as usize % 2])
            ];
            let len = 8 * bytes.len() as u64;
            for _ in 0..rng.usize(..4) {
                set(&mut bytes, rng.u64(..len), rng.bool());
            }
            let start = rng.u64(..=len);
            let range = start..rng.u64(start..=len);
            let ones = range.clone().filter(|&offset| get(&bytes, offset)).count();
            assert_eq!(count(&bytes, range.clone()), ones as u64, "seed {seed}");
            for bit in [false, true] {
                let first = range.clone().find(|&offset| get(&bytes, offset) == bit);
                assert_eq!(find(&bytes, range.clone(), bit), first, "seed {seed}");
            }
        }
    }
}
