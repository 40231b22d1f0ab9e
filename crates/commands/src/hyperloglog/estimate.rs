//! From elements to registers, and from registers to a count.
//!
//! The hash and its seed are part of the format: sketches that Redis filled must go on counting
//! the same element once. The count is the improved raw estimator of Ertl's "New cardinality
//! estimation algorithms for HyperLogLog sketches" (2017), which needs no table of corrections.

use std::f64::consts::LN_2;

use multiversion::multiversion;
use multiversion::target::match_target;

const INDEX_BITS: u32 = 14;
pub(super) const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left for its rank.
const RANK_BITS: usize = (u64::BITS - INDEX_BITS) as usize;
const HASH_SEED: u64 = 0xadc8_3b19;

/// All registers, a byte each. Each is below 64.
pub(super) type Registers = [u8; REGISTERS];

/// The register that `element` falls in, and the rank to which `element` raises that register.
pub(super) fn place(element: &[u8]) -> (usize, u8) {
    let hash = murmur64a(element);
    let rank = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() + 1;
    (hash as usize % REGISTERS, rank as u8)
}

fn murmur64a(bytes: &[u8]) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let fold = |value: u64| value ^ value >> 47;

    let (words, tail) = bytes.as_chunks();
    let mut hash = HASH_SEED ^ (bytes.len() as u64).wrapping_mul(FACTOR);
    for &word in words {
        let mixed = fold(u64::from_le_bytes(word).wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
        hash = (hash ^ mixed).wrapping_mul(FACTOR);
    }
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ word).wrapping_mul(FACTOR);
    }
    fold(fold(hash).wrapping_mul(FACTOR))
}

pub(super) fn count(registers: &Registers) -> i64 {
    histogram_of(registers).estimate()
}

#[multiversion(targets("x86_64+avx2"))]
fn histogram_of(registers: &Registers) -> Histogram {
    match_target! {
        "x86_64+avx2" => super::x86::histogram_of(registers),
        _ => plain_histogram_of(registers),
    }
}

/// Neighbours go to different tables, so that an increment seldom waits for the one before it.
fn plain_histogram_of(registers: &Registers) -> Histogram {
    let mut tables = [[0; 64]; 4];
    for ranks in registers.as_chunks::<4>().0 {
        for (table, &rank) in tables.iter_mut().zip(ranks) {
            table[usize::from(rank)] += 1;
        }
    }
    Histogram(std::array::from_fn(|rank| tables.iter().map(|table| table[rank]).sum()))
}

/// The index and rank of each register above zero.
pub(super) fn raised(registers: &Registers) -> impl Iterator<Item = (usize, u8)> {
    const LANES: usize = 16;
    let chunks = registers.as_chunks::<LANES>().0.iter().enumerate();
    chunks.filter(|(_, ranks)| **ranks != [0; LANES]).flat_map(|(chunk, ranks)| {
        // A bit of each byte that is not zero. Ranks are too low to carry into the next byte.
        let [high, rest] = [0x80, 0x7f].map(|byte| u128::from_ne_bytes([byte; LANES]));
        let mut hits = (u128::from_le_bytes(*ranks) + rest) & high;
        std::iter::from_fn(move || {
            let lane = (hits != 0).then(|| hits.trailing_zeros() as usize / 8)?;
            hits &= hits - 1;
            Some((chunk * LANES + lane, ranks[lane]))
        })
    })
}

/// How many registers hold each rank: all that the estimate depends on.
pub(super) struct Histogram([u32; 64]);

impl Histogram {
    pub(super) fn new() -> Self {
        Self([0; 64])
    }

    pub(super) fn add(&mut self, rank: u8, registers: usize) {
        self.0[usize::from(rank)] += registers as u32;
    }

    pub(super) fn estimate(&self) -> i64 {
        let m = REGISTERS as f64;
        let with_rank = |rank: usize| f64::from(self.0[rank]);
        let saturated = m * tau(1.0 - with_rank(RANK_BITS + 1) / m);
        let ranked = (1..=RANK_BITS).rfold(saturated, |z, rank| (z + with_rank(rank)) / 2.0);
        let z = ranked + m * sigma(with_rank(0) / m);
        (m * m / (2.0 * LN_2) / z).round() as i64
    }
}

/// The paper's correction for the share `x` of registers that are still zero.
fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut sum, mut weight) = (x, 1.0);
    loop {
        x *= x;
        let next = sum + x * weight;
        if next == sum {
            return sum;
        }
        (sum, weight) = (next, weight * 2.0);
    }
}

/// The paper's correction for the share `1 - x` of registers that have the highest rank.
fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let (mut sum, mut weight) = (1.0 - x, 0.5);
    loop {
        x = x.sqrt();
        let next = sum - (1.0 - x) * (1.0 - x) * weight;
        if next == sum {
            return sum / 3.0;
        }
        (sum, weight) = (next, weight / 2.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_instructions_count_as_plain_ones_do() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (usual, others) in [(0, 0), (63, 0), (0, 40), (9, 1), (30, 3000), (0, 50_000)] {
            let mut registers = [usual; REGISTERS];
            (0..others).for_each(|_| registers[rng.usize(..REGISTERS)] = rng.u8(..64));
            assert_eq!(histogram_of(&registers).0, plain_histogram_of(&registers).0);
        }
    }
}
