//! From a key to its position.

use slotwise_slots::{SLOTS, slot_of};

use super::POSITION_BITS;
use crate::hash_bytes::hash_bytes;

/// A key's hash, good only for the table that made it.
#[derive(Clone, Copy, Default)]
pub struct Hash(pub(super) u64);

impl Hash {
    #[inline(always)]
    pub(super) fn position(self) -> u64 {
        self.0 >> (u64::BITS - POSITION_BITS)
    }

    #[inline(always)]
    pub(super) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }
}

#[derive(Clone, Default)]
pub(super) struct Hashing {
    pub(super) state: ahash::RandomState,
    /// How many leading bits of a hash are the slot's *rank*: its number among the shard's slots.
    /// Zero unless the table is ordered by slot.
    pub(super) rank_bits: u32,
    /// 2³¹ / the number of shards, rounded up. Multiplying by it is quicker than dividing, and exact
    /// for slots.
    reciprocal: u32,
}

impl Hashing {
    pub(super) fn by_slot(shard_count: usize) -> Self {
        Self {
            state: ahash::RandomState::new(),
            rank_bits: SLOTS.div_ceil(shard_count).next_power_of_two().ilog2().max(1),
            reciprocal: (1_u32 << 31).div_ceil(shard_count as u32),
        }
    }

    #[inline(always)]
    pub(super) fn hash(&self, key: &[u8]) -> Hash {
        if self.rank_bits == 0 { Hash(self.bits_of(key)) } else { self.hash_with_slot(key) }
    }

    #[inline(never)]
    fn hash_with_slot(&self, key: &[u8]) -> Hash {
        self.hash_in_slot(slot_of(key), key)
    }

    #[inline(always)]
    pub(super) fn hash_in_slot(&self, slot: usize, key: &[u8]) -> Hash {
        let rank = self.rank_of(slot) as u64;
        Hash(rank.rotate_right(self.rank_bits) | self.bits_of(key) >> self.rank_bits)
    }

    #[inline(always)]
    pub(super) fn rank_of(&self, slot: usize) -> usize {
        ((slot as u64 * u64::from(self.reciprocal)) >> 31) as usize
    }

    #[inline(always)]
    pub(super) fn rank_at(&self, position: u64) -> usize {
        (position >> (POSITION_BITS - self.rank_bits)) as usize
    }

    /// The first position of the slot with this rank.
    pub(super) fn start_of(&self, rank: usize) -> u64 {
        (rank as u64) << (POSITION_BITS - self.rank_bits)
    }

    #[inline(always)]
    fn bits_of(&self, key: &[u8]) -> u64 {
        hash_bytes(&self.state, key)
    }
}
