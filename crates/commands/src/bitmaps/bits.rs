//! Strings read as bits. Bit 0 is the first byte's highest, and zeros follow the last byte.

use std::ops::Range;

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

/// Splits a range into the whole 64-bit words in it, and the bits before and after them.
fn split(bytes: &[u8], range: Range<u64>) -> (Range<u64>, &[[u8; 8]], Range<u64>) {
    let words_start = range.start.next_multiple_of(8).min(range.end);
    let (words, _) = bytes[byte_of(words_start)..byte_of(range.end)].as_chunks();
    let words_end = words_start + 64 * words.len() as u64;
    (range.start..words_start, words, words_end..range.end)
}

/// The number of ones in `range`, which lies within `bytes`.
pub(super) fn count(bytes: &[u8], range: Range<u64>) -> u64 {
    let (head, words, tail) = split(bytes, range);
    let at_edges = head.chain(tail).filter(|&offset| get(bytes, offset)).count() as u64;
    let ones = |&word| u64::from(u64::from_ne_bytes(word).count_ones());
    at_edges + words.iter().map(ones).sum::<u64>()
}

/// The offset of the first `bit` in `range`, which lies within `bytes`.
pub(super) fn find(bytes: &[u8], range: Range<u64>, bit: bool) -> Option<u64> {
    let (head, words, tail) = split(bytes, range);
    let without = [if bit { 0 } else { u8::MAX }; 8];
    let skipped = words.iter().take_while(|&&word| word == without).count() as u64;
    let rest = head.end + 64 * skipped..tail.end;
    head.chain(rest).find(|&offset| get(bytes, offset) == bit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_agree_with_single_bits() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut bytes = vec![if rng.bool() { 0 } else { u8::MAX }; rng.usize(1..40)];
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
