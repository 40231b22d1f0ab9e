//! Which shard a key lives on: its Redis Cluster slot, modulo the number of shards.
//!
//! Slots interleave over the shards, so any range of slots uses all cores.

use std::ops::{BitOr, BitOrAssign};

use slotwise_config::MAX_SHARDS;

pub const SLOTS: usize = 16384;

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
    /// Zero on a server with one shard, where nothing depends on it.
    pub slot: usize,
    pub shard: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Router {
    pub(crate) shard_count: usize,
    /// 2³² / `shard_count`, rounded up. Multiplying by it is quicker than dividing, and exact for slots.
    reciprocal: u64,
}

impl Router {
    pub(crate) fn new(shard_count: usize) -> Self {
        Self { shard_count, reciprocal: (1_u64 << 32).div_ceil(shard_count as u64) }
    }

    #[inline]
    pub(crate) fn locate(self, key: &[u8]) -> Location {
        if self.shard_count == 1 {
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

/// A key's slot in Redis Cluster.
#[inline]
pub fn slot_of(key: &[u8]) -> usize {
    usize::from(crc16(hash_tag(key).unwrap_or(key))) % SLOTS
}

#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    // Most keys are short and have none, which their two ends show sooner than a search can start.
    if let (Some(head), Some(tail), ..=16) =
        (key.first_chunk::<8>(), key.last_chunk::<8>(), key.len())
        && !head.iter().chain(tail).fold(false, |found, &byte| found | (byte == b'{'))
    {
        return None;
    }
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

/// `CRC_TABLES[n][byte]` is the checksum of `byte` followed by `n` zeros.
static CRC_TABLES: [[u16; 256]; 4] = {
    let mut tables = [[0; 256]; 4];
    let mut byte = 0;
    while byte < 256 {
        let (mut crc, mut bit) = ((byte as u16) << 8, 0);
        while bit < 32 {
            crc = if crc & 0x8000 == 0 { crc << 1 } else { (crc << 1) ^ 0x1021 };
            tables[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

/// CRC-16/XMODEM, four bytes a step: keys are too short for the wide tables of general crates,
/// and a byte a step is a chain of dependent loads on every command.
#[inline]
fn crc16(bytes: &[u8]) -> u16 {
    let table = |zeros: usize, byte: u8| CRC_TABLES[zeros][usize::from(byte)];
    let (steps, tail) = bytes.as_chunks();
    let crc = steps.iter().fold(0_u16, |crc, &[a, b, c, d]| {
        let [high, low] = crc.to_be_bytes();
        table(3, a ^ high) ^ table(2, b ^ low) ^ table(1, c) ^ table(0, d)
    });
    tail.iter().fold(crc, |crc, &byte| (crc << 8) ^ table(0, byte ^ (crc >> 8) as u8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_agree_with_a_cluster_client() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let key: Vec<u8> =
                (0..rng.usize(..20)).map(|_| b"{}abcdefg0123456"[rng.usize(..16)]).collect();
            assert_eq!(
                slot_of(&key),
                usize::from(redis_protocol::redis_keyslot(&key)),
                "{}",
                key.escape_ascii()
            );
        }
    }

    #[test]
    fn slots_interleave_over_any_number_of_shards() {
        for shard_count in 1..=MAX_SHARDS {
            let router = Router::new(shard_count);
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
