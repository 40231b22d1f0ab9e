//! The inner loops of metrics, over vectors of little-endian bytes.
//!
//! Each loop is compiled for several sets of vector instructions, and `multiversion` picks one at
//! run time. On Arm, NEON is part of the baseline. The source fixes the order of all float
//! operations, so every version gives the same bits.

#[cfg(target_arch = "x86_64")]
mod x86;

use multiversion::multiversion;
use multiversion::target::match_target;

/// The dot product of two vectors of `f32`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vbmi2", "x86_64+avx2"))]
pub fn dot_f32(a: &[u8], b: &[u8]) -> f32 {
    /// Enough separate sums to hide the latency of an addition.
    const LANES: usize = 32;
    let (a_chunks, a_rest) = a.as_chunks::<4>().0.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<4>().0.as_chunks::<LANES>();
    let product = |a: [u8; 4], b: [u8; 4]| f32::from_le_bytes(a) * f32::from_le_bytes(b);

    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += product(a[lane], b[lane]);
        }
    }
    a_rest.iter().zip(b_rest).fold(total(&sums), |sum, (&a, &b)| sum + product(a, b))
}

/// Inlined, this would lead the compiler to split the loop before it into narrow vectors.
#[inline(never)]
fn total(sums: &[f32; 32]) -> f32 {
    let quarter: [f32; 8] =
        std::array::from_fn(|at| (sums[at] + sums[at + 8]) + (sums[at + 16] + sums[at + 24]));
    quarter.iter().sum()
}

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
