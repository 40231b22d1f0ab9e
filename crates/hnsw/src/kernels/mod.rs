//! The inner loops of metrics, over vectors of little-endian bytes.
//!
//! Each loop is compiled for several sets of vector instructions, and `multiversion` picks one at
//! run time. On Arm, NEON is part of the baseline. The source fixes the order of all float
//! operations, so every version gives the same bits.

mod elements;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use elements::*;
use multiversion::multiversion;
use multiversion::target::match_target;

/// The dot product of two vectors of `i8`, exact for up to 131,071 dimensions.
#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512vl+avx512vnni",
    "x86_64+avx2",
    "aarch64+dotprod"
))]
pub fn dot_i8(a: &[u8], b: &[u8]) -> i32 {
    match_target! {
        "x86_64+avx512f+avx512vnni" => x86::dot_i8_vnni(a, b),
        "x86_64+avx2" => x86::dot_i8_avx2(a, b),
        _ => plain_dot_i8(a, b),
    }
}

#[inline(always)]
fn plain_dot_i8(a: &[u8], b: &[u8]) -> i32 {
    let product = |a: u8, b: u8| i32::from(a.cast_signed()).wrapping_mul(b.cast_signed().into());
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add(product(a, b)))
}

/// How many bits differ between two vectors of whole 64-bit words.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt", "x86_64+popcnt"))]
pub fn hamming(a: &[u8], b: &[u8]) -> u32 {
    let differing = |a, b| (u64::from_ne_bytes(a) ^ u64::from_ne_bytes(b)).count_ones();
    let words = a.as_chunks().0.iter().zip(b.as_chunks().0);
    words.fold(0, |sum, (&a, &b)| sum.wrapping_add(differing(a, b)))
}
