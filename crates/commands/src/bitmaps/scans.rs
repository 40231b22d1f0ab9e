//! Passes over long strings, in shapes that the compiler turns into vector instructions.
//! `multiversion` picks the instructions at run time.

#![allow(unreachable_pub, reason = "`multiversion` copies `pub` to its inner functions")]

use multiversion::multiversion;

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt"))]
pub(super) fn count_ones(bytes: &[u8]) -> u64 {
    let ((words, rest), mut count) = (bytes.as_chunks(), 0);
    for &word in words {
        count += u64::from(u64::from_ne_bytes(word).count_ones());
    }
    count + rest.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>()
}

/// How many bytes at the start are `byte`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn count_leading(bytes: &[u8], byte: u8) -> usize {
    #[inline(always)]
    fn in_chunks<const N: usize>(bytes: &[u8], byte: u8) -> usize {
        let is_all = |chunk: &&[u8; N]| chunk.iter().fold(0, |odd, other| odd | other ^ byte) == 0;
        N * bytes.as_chunks().0.iter().take_while(is_all).count()
    }
    let mut count = in_chunks::<256>(bytes, byte);
    count += in_chunks::<16>(&bytes[count..], byte);
    count + in_chunks::<1>(&bytes[count..], byte)
}
