//! Where an item goes. Stored values depend on every bit of this hash, so the hash must never
//! change.

use xxhash_rust::xxh3::xxh3_128;

use crate::common::{SPLIT_MIX_STEP, split_mix};

/// An endless sequence of independent numbers that follow from an item: the SplitMix64 sequence
/// whose start and step are the halves of the item's XXH3.
#[derive(Clone, Copy)]
pub(crate) struct Hash {
    start: u64,
    step: u64,
}

impl Hash {
    /// A sequence that belongs to no item, for choices that are left to chance.
    pub(crate) const CHANCE: Self = Self { start: 0, step: SPLIT_MIX_STEP };

    pub(crate) fn of(item: &[u8]) -> Self {
        let hash = xxh3_128(item);
        Self { start: hash as u64, step: (hash >> 64) as u64 | 1 }
    }

    pub(crate) fn number(self, index: u64) -> u64 {
        split_mix(self.start.wrapping_add(index.wrapping_mul(self.step)))
    }

    /// The number at `index`, scaled to lie below `bound`.
    pub(crate) fn below(self, index: u64, bound: usize) -> usize {
        ((u128::from(self.number(index)) * bound as u128) >> 64) as usize
    }
}

#[test]
fn the_numbers_are_those_of_the_published_algorithms() {
    assert_eq!(Hash::CHANCE.number(1), 0xe220_a839_7b1d_cdaf);
    let Hash { start, step } = Hash::of(b"");
    assert_eq!((start, step), (0x6001_c324_468d_497f, 0x99aa_06d3_0147_98d8 | 1));
}
