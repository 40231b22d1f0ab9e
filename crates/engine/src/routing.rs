//! Which shard a key lives on: its Redis Cluster slot, modulo the number of shards.
//!
//! Slots interleave over the shards, so any range of slots uses all cores.

use std::ops::{BitOr, BitOrAssign};

use slotwise_config::{MAX_SHARDS, Settings};
use slotwise_slots::slot_of;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ShardSet(u128);

impl ShardSet {
    pub const EMPTY: Self = Self(0);

    #[inline]
    pub fn only(shard: usize) -> Self {
        Self(1 << shard)
    }

    /// Bit `n` stands for shard `n`.
    #[inline]
    pub fn from_bits(bits: u128) -> Self {
        Self(bits)
    }

    pub fn all(shard_count: usize) -> Self {
        Self(u128::MAX >> (MAX_SHARDS - shard_count))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The member, if there is exactly one.
    #[inline]
    pub fn single(self) -> Option<usize> {
        (self.0 != 0 && self.0 & (self.0 - 1) == 0).then(|| self.0.trailing_zeros() as usize)
    }

    pub fn contains(self, shard: usize) -> bool {
        self.covers(Self::only(shard))
    }

    pub fn covers(self, other: Self) -> bool {
        other.without(self).is_empty()
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// How many members are below `shard`.
    pub(crate) fn rank(self, shard: usize) -> usize {
        Self(self.0 & ((1 << shard) - 1)).len()
    }

    /// The members, in ascending order.
    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lowest = (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(lowest)
        })
    }
}

impl FromIterator<usize> for ShardSet {
    fn from_iter<I: IntoIterator<Item = usize>>(shards: I) -> Self {
        shards.into_iter().fold(Self::EMPTY, |set, shard| set | Self::only(shard))
    }
}

impl BitOr for ShardSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for ShardSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Where a key lives.
#[derive(Clone, Copy)]
pub struct Location {
    /// Zero on a server with one shard and no cluster, where nothing depends on it.
    pub slot: usize,
    pub shard: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Router {
    pub(crate) shard_count: usize,
    /// 2³² / `shard_count`, rounded up. Multiplying by it is quicker than dividing, and exact for slots.
    reciprocal: u64,
    needs_slots: bool,
}

impl Router {
    pub(crate) fn new(settings: &Settings) -> Self {
        let shard_count = settings.shards;
        Self {
            shard_count,
            reciprocal: (1_u64 << 32).div_ceil(shard_count as u64),
            needs_slots: shard_count > 1 || settings.in_cluster_mode(),
        }
    }

    #[inline]
    pub(crate) fn locate(self, key: &[u8]) -> Location {
        if !self.needs_slots {
            return Location { slot: 0, shard: 0 };
        }
        let slot = slot_of(key);
        Location { slot, shard: self.shard_of_slot(slot) }
    }

    #[inline]
    pub(crate) fn shard_of_slot(self, slot: usize) -> usize {
        slot - ((slot as u64 * self.reciprocal) >> 32) as usize * self.shard_count
    }
}

#[cfg(test)]
mod tests {
    use slotwise_slots::SLOTS;

    use super::*;

    #[test]
    fn slots_interleave_over_any_number_of_shards() {
        for shard_count in 1..=MAX_SHARDS {
            let mut settings = Settings::default();
            settings.shards = shard_count;
            let router = Router::new(&settings);
            assert!((0..SLOTS).all(|slot| router.shard_of_slot(slot) == slot % shard_count));
        }
    }

    #[test]
    fn a_set_ranks_and_lists_its_members() {
        let set = ShardSet::only(127) | ShardSet::only(3) | ShardSet::only(64);
        assert_eq!(
            set.iter().map(|shard| (shard, set.rank(shard))).collect::<Vec<_>>(),
            [(3, 0), (64, 1), (127, 2)]
        );
        assert!(ShardSet::all(MAX_SHARDS).covers(set) && !ShardSet::all(127).covers(set));
    }
}
