//! The dot product of `i8` vectors in x86 intrinsics. From a plain loop, the compiler fills only
//! half of each register.

use std::arch::x86_64::*;

use bytemuck::must_cast;

use super::plain_dot_i8;

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn dot_i8_avx2(a: &[u8], b: &[u8]) -> i32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = _mm256_setzero_si256();
    for (&a, &b) in a_chunks.iter().zip(b_chunks) {
        let (a, b) = (_mm256_cvtepi8_epi16(must_cast(a)), _mm256_cvtepi8_epi16(must_cast(b)));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
    }
    let sums: [i32; 8] = must_cast(sums);
    sums.into_iter().fold(plain_dot_i8(a_rest, b_rest), i32::wrapping_add)
}

/// The instruction multiplies unsigned bytes by signed ones, so this computes (a + 128)·b − 128·b.
#[inline]
#[target_feature(enable = "avx512f,avx512vnni")]
pub(super) fn dot_i8_vnni(a: &[u8], b: &[u8]) -> i32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<64>(), b.as_chunks::<64>());
    let offset = _mm512_set1_epi8(i8::MIN);
    let (mut sums, mut excess) = (_mm512_setzero_si512(), _mm512_setzero_si512());
    for (&a, &b) in a_chunks.iter().zip(b_chunks) {
        sums = _mm512_dpbusd_epi32(sums, _mm512_xor_si512(must_cast(a), offset), must_cast(b));
        excess = _mm512_dpbusd_epi32(excess, offset, must_cast(b));
    }
    let sum = _mm512_reduce_add_epi32(_mm512_sub_epi32(sums, excess));
    sum.wrapping_add(plain_dot_i8(a_rest, b_rest))
}

#[test]
fn avx2_is_right_even_where_it_is_not_the_first_choice() {
    #[multiversion::multiversion(targets("x86_64+avx2"))]
    fn dot(a: &[u8], b: &[u8]) -> i32 {
        multiversion::target::match_target! {
            "x86_64+avx2" => dot_i8_avx2(a, b),
            _ => plain_dot_i8(a, b),
        }
    }
    let bytes = Vec::from_iter((0..=u8::MAX).map(|byte| byte.wrapping_mul(73)));
    for len in 0..bytes.len() {
        let (a, b) = (&bytes[..len], &bytes[bytes.len() - len..]);
        assert_eq!(dot(a, b), plain_dot_i8(a, b));
    }
}
