//! Passes over all registers in x86 intrinsics, since the compiler does not vectorise them.
//!
//! A dense group's three bytes are spread over two 16-bit lanes, so that each register lies within one lane:
//!
//! ```text
//! lane     | byte 2, byte 1          | byte 1, byte 0          |
//! register | 333333 222222 ....      | .... 111111 000000      |
//! ```

use std::arch::x86_64::*;

use bytemuck::{must_cast, must_cast_ref};

use super::dense::Body;
use super::estimate::{Histogram, REGISTERS, Registers};

/// The bytes of the 32 registers that fill a vector.
type Stretch = [u8; 24];
/// How many stretches of each sketch are merged at a time.
const BATCH: usize = 4;

#[inline]
#[target_feature(enable = "avx2")]
fn spread(stretch: &Stretch) -> __m256i {
    let halves: [[u8; 16]; 2] = [
        *stretch.first_chunk().expect("16 of 24 bytes"),
        *stretch.last_chunk().expect("16 of 24 bytes"),
    ];
    const ORDER: [[u8; 16]; 2] = [
        [0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11],
        [4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12, 13, 14, 14, 15],
    ];
    _mm256_shuffle_epi8(
        _mm256_set_m128i(must_cast(halves[1]), must_cast(halves[0])),
        must_cast(ORDER),
    )
}

/// Undoes [`spread`], for lanes that hold nothing but their registers.
#[inline]
#[target_feature(enable = "avx2")]
fn gather(lanes: __m256i) -> Stretch {
    const LOW: [i8; 16] = [0, 1, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, -1, -1, -1, -1];
    const HIGH: [i8; 16] = [-1, 2, -1, -1, 6, -1, -1, 10, -1, -1, 14, -1, -1, -1, -1, -1];
    let low = _mm256_shuffle_epi8(lanes, must_cast([LOW; 2]));
    let halves = _mm256_or_si256(low, _mm256_shuffle_epi8(lanes, must_cast([HIGH; 2])));
    let joined = _mm256_permutevar8x32_epi32(halves, must_cast([0, 1, 2, 4, 5, 6, 3, 7_u32]));
    let bytes: [u8; 32] = must_cast(joined);
    *bytes.first_chunk().expect("24 of 32 bytes")
}

#[inline]
#[target_feature(enable = "avx2")]
fn masked(lanes: __m256i, mask: u32) -> __m256i {
    _mm256_and_si256(lanes, _mm256_set1_epi32(mask.cast_signed()))
}

/// Registers are compared where they lie, one of each lane at a time.
#[target_feature(enable = "avx2")]
pub(super) fn union(bodies: &[&Body], out: &mut Body) {
    for (index, batch) in out.as_chunks_mut().0.as_chunks_mut::<BATCH>().0.iter_mut().enumerate() {
        let mut highest = [[_mm256_setzero_si256(); 2]; BATCH];
        for body in bodies {
            let stretches = &body.as_chunks().0.as_chunks::<BATCH>().0[index];
            for ([even, odd], stretch) in highest.iter_mut().zip(stretches) {
                let lanes = spread(stretch);
                *even = _mm256_max_epu16(*even, masked(lanes, 0x03f0_003f));
                *odd = _mm256_max_epu16(*odd, masked(lanes, 0xfc00_0fc0));
            }
        }
        for (stretch, [even, odd]) in batch.iter_mut().zip(highest) {
            *stretch = gather(_mm256_or_si256(even, odd));
        }
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn decode(body: &Body, registers: &mut Registers) {
    for (ranks, stretch) in registers.as_chunks_mut::<32>().0.iter_mut().zip(body.as_chunks().0) {
        let lanes = spread(stretch);
        let first =
            _mm256_or_si256(masked(lanes, 0x3f), masked(_mm256_slli_epi16::<2>(lanes), 0x3f00));
        let third = masked(_mm256_srli_epi16::<4>(lanes), 0x3f_0000);
        let fourth = masked(_mm256_srli_epi16::<2>(lanes), 0x3f00_0000);
        *ranks = must_cast(_mm256_or_si256(first, _mm256_or_si256(third, fourth)));
    }
}

/// Few ranks occur, so a pass of comparisons for each is quicker than one pass of increments. A
/// pass leaves out the chunks that have only lower ranks.
#[target_feature(enable = "avx2")]
pub(super) fn histogram_of(registers: &Registers) -> Histogram {
    /// As many chunks as a word has bits.
    type Half = [[[u8; 32]; BATCH]; 64];
    let mut lowest = _mm256_set1_epi8(i8::MAX);
    for &chunk in registers.as_chunks::<{ 32 * BATCH }>().0 {
        let [a, b, c, d]: [__m256i; BATCH] = must_cast(chunk);
        let least = _mm256_min_epu8(_mm256_min_epu8(a, b), _mm256_min_epu8(c, d));
        lowest = _mm256_min_epu8(lowest, least);
    }
    let mut rank = must_cast::<_, [u8; 32]>(lowest).into_iter().fold(u8::MAX, u8::min);
    let (mut histogram, mut left, mut remaining) = (Histogram::new(), REGISTERS, [u64::MAX; 2]);
    while left > 0 {
        let (limit, mut counts) = (_mm256_set1_epi8(rank.cast_signed()), _mm256_setzero_si256());
        for (chunks, remaining) in
            must_cast_ref::<_, [Half; 2]>(registers).iter().zip(&mut remaining)
        {
            let (mut unread, mut kept) = (*remaining, 0);
            while unread != 0 {
                let index = unread.trailing_zeros() as usize;
                unread &= unread - 1;
                let [a, b, c, d]: [__m256i; BATCH] = must_cast(chunks[index]);
                // A lane that is higher becomes minus one.
                let front =
                    _mm256_add_epi8(_mm256_cmpgt_epi8(a, limit), _mm256_cmpgt_epi8(b, limit));
                let back =
                    _mm256_add_epi8(_mm256_cmpgt_epi8(c, limit), _mm256_cmpgt_epi8(d, limit));
                let higher = _mm256_add_epi8(front, back);
                counts =
                    _mm256_add_epi16(counts, _mm256_maddubs_epi16(_mm256_set1_epi8(1), higher));
                kept |= u64::from(_mm256_movemask_epi8(higher) != 0) << index;
            }
            *remaining = kept;
        }
        let higher =
            usize::from(must_cast::<_, [i16; 16]>(counts).iter().sum::<i16>().unsigned_abs());
        histogram.add(rank, left - higher);
        (rank, left) = (rank + 1, higher);
    }
    histogram
}
