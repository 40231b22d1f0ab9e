//! Dot products and squared Euclidean distances for each type of element, left to the compiler to
//! vectorize.

#![allow(unreachable_pub, reason = "`multiversion` copies `pub` to its inner functions")]

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use multiversion::multiversion;

/// Enough separate sums to hide the latency of an addition.
const LANES: usize = 32;

/// Adds up `term` over the pairs of elements, of `SIZE` bytes each.
#[inline(always)]
fn sum<const SIZE: usize, T>(a: &[u8], b: &[u8], term: impl Fn([u8; SIZE], [u8; SIZE]) -> T) -> T
where
    T: Copy + Default + Add<Output = T> + AddAssign + Sum,
{
    let (a_chunks, a_rest) = a.as_chunks::<SIZE>().0.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<SIZE>().0.as_chunks::<LANES>();
    let mut sums = [T::default(); LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    a_rest.iter().zip(b_rest).fold(total(&sums), |sum, (&a, &b)| sum + term(a, b))
}

/// Inlined, this would lead the compiler to split the loop before it into narrow vectors.
#[inline(never)]
fn total<T: Copy + Add<Output = T> + Sum>(sums: &[T; LANES]) -> T {
    let quarter: [T; 8] =
        std::array::from_fn(|at| (sums[at] + sums[at + 8]) + (sums[at + 16] + sums[at + 24]));
    quarter.into_iter().sum()
}

macro_rules! float_kernels {
    ($element:literal, $dot:ident, $squared_distance:ident, $decode:path => $float:ty) => {
        #[doc = concat!("The dot product of two vectors of ", $element, ".")]
        #[multiversion(targets("x86_64+avx512f+avx512vl+avx512vbmi2", "x86_64+avx2"))]
        pub fn $dot(a: &[u8], b: &[u8]) -> $float {
            sum(a, b, |a, b| $decode(a) * $decode(b))
        }

        #[doc = concat!("The squared Euclidean distance between two vectors of ", $element, ".")]
        #[multiversion(targets("x86_64+avx512f+avx512vl+avx512vbmi2", "x86_64+avx2"))]
        pub fn $squared_distance(a: &[u8], b: &[u8]) -> $float {
            sum(a, b, |a, b| {
                let difference = $decode(a) - $decode(b);
                difference * difference
            })
        }
    };
}

float_kernels!("`f32`", dot_f32, squared_distance_f32, f32::from_le_bytes => f32);
float_kernels!("`f64`", dot_f64, squared_distance_f64, f64::from_le_bytes => f64);
float_kernels!("half-precision floats", dot_f16, squared_distance_f16, widen_f16 => f32);
float_kernels!("bfloat16", dot_bf16, squared_distance_bf16, widen_bf16 => f32);

#[inline(always)]
fn widen_bf16(bytes: [u8; 2]) -> f32 {
    f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)
}

/// Works out every case and then picks one, which can be done for a whole register at once.
#[inline(always)]
fn widen_f16(bytes: [u8; 2]) -> f32 {
    const SMALLEST_NORMAL: u32 = 0x0400;
    const INFINITY: u32 = 0x7c00;
    let bits = u32::from(u16::from_le_bytes(bytes));
    let magnitude = bits & 0x7fff;
    let bias = if magnitude < INFINITY { 127 - 15 } else { 255 - 31 };
    let normal = (magnitude << 13).wrapping_add(bias << 23);
    let subnormal = (magnitude.cast_signed() as f32 / (1 << 24) as f32).to_bits();
    let widened = if magnitude < SMALLEST_NORMAL { subnormal } else { normal };
    f32::from_bits(widened | (bits & 0x8000) << 16)
}

#[inline(always)]
fn sum_bytes(a: &[u8], b: &[u8], term: impl Fn(u8, u8) -> i32) -> u32 {
    a.iter().zip(b).fold(0, |sum, (&a, &b)| sum.wrapping_add_signed(term(a, b)))
}

#[inline(always)]
fn squared_difference(a: i32, b: i32) -> i32 {
    a.wrapping_sub(b).wrapping_mul(a.wrapping_sub(b))
}

/// The dot product of two vectors of `u8`, exact for up to 66,051 dimensions.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vnni", "x86_64+avx2"))]
pub fn dot_u8(a: &[u8], b: &[u8]) -> u32 {
    sum_bytes(a, b, |a, b| i32::from(a).wrapping_mul(b.into()))
}

/// The squared Euclidean distance between two vectors of `u8`, exact for up to 66,051 dimensions.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vnni", "x86_64+avx2"))]
pub fn squared_distance_u8(a: &[u8], b: &[u8]) -> u32 {
    sum_bytes(a, b, |a, b| squared_difference(a.into(), b.into()))
}

/// The squared Euclidean distance between two vectors of `i8`, exact for up to 66,051 dimensions.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl+avx512vnni", "x86_64+avx2"))]
pub fn squared_distance_i8(a: &[u8], b: &[u8]) -> u32 {
    sum_bytes(a, b, |a, b| squared_difference(a.cast_signed().into(), b.cast_signed().into()))
}
