//! A scalable Bloom filter.
//!
//! An item sets `k` bits of the newest layer, which is sized so that at most half of its bits are
//! set once it is full. An item that was never added then passes the layer with a chance of at most
//! 2^-k. Each layer has one more `k` than the last, so all of them together let through less than
//! twice what the first does.

mod commands;
#[cfg(test)]
mod tests;

pub(crate) use commands::FAMILY;
use slotwise_engine::module::Type;
use slotwise_engine::{Error, Outcome};

use crate::common::halvings;
use crate::filter::{Filter, MAX_CAPACITY, MAX_EXPANSION, Shape};
use crate::hash::Hash;

pub(crate) static TYPE: Type = Type::new("SW-bloom-", 1, &Bloom::load).shown_as("MBbloom--");

/// With fewer hashes, so many items would pass as duplicates that a full layer had over half its
/// bits set.
const MIN_HASHES: u64 = 3;
/// The limit on hashes also bounds the number of layers.
const MAX_HASHES: u64 = 1200;

type Bloom = Filter<BloomShape>;

#[derive(Clone, Copy)]
struct BloomShape {
    /// The first layer's capacity. `hashes` is the first layer's too.
    capacity: u64,
    hashes: u64,
    /// Each layer's capacity as a multiple of the last one's, or zero if there is only one layer.
    expansion: u64,
    /// How many added items set at least one bit.
    items: u64,
}

impl BloomShape {
    fn new(error_rate: f64, capacity: u64, expansion: u64) -> Self {
        let hashes = (halvings(error_rate) + u64::from(expansion > 0)).max(MIN_HASHES);
        Self { capacity, hashes, expansion, items: 0 }
    }

    fn layer_capacity(&self, index: usize) -> u64 {
        self.capacity.saturating_mul(self.expansion.saturating_pow(index as u32))
    }

    /// An item's bits in a layer of `size` bytes, each as its byte's index and a mask.
    fn bits(self, index: usize, size: usize, hash: Hash) -> impl Iterator<Item = (usize, u8)> {
        let bits = (0..self.hashes + index as u64).map(move |round| hash.below(round, size * 8));
        bits.map(|bit| (bit / 8, 1 << (bit % 8)))
    }
}

impl Shape for BloomShape {
    const TYPE: &'static Type = &TYPE;
    const SIGNATURE: &'static [u8] = b"SWbloom1";
    const LAST_CHUNK: Option<&'static [u8]> = Some(b"");

    fn numbers(&self) -> impl Iterator<Item = u64> {
        [self.capacity, self.hashes, self.expansion, self.items].into_iter()
    }

    fn from_numbers(mut next: impl FnMut() -> Option<u64>) -> Option<Self> {
        Some(Self {
            capacity: next().filter(|capacity| (1..=MAX_CAPACITY).contains(capacity))?,
            hashes: next().filter(|hashes| (MIN_HASHES..=MAX_HASHES).contains(hashes))?,
            expansion: next().filter(|&expansion| expansion <= MAX_EXPANSION)?,
            items: next()?,
        })
    }

    fn layer_size(&self, index: usize) -> Option<u64> {
        let (capacity, hashes) = (self.layer_capacity(index), self.hashes + index as u64);
        // 1.45 k + 0.2 bits an item. That is k / ln 2, and room for the items taken as duplicates.
        let bits = capacity.checked_mul(29 * hashes + 4)? / 20;
        (capacity > 0 && hashes <= MAX_HASHES).then(|| (bits.div_ceil(64) + 1) * 8)
    }

    fn layer_contains(&self, index: usize, layer: &[u8], hash: Hash) -> bool {
        self.bits(index, layer.len(), hash).all(|(byte, mask)| layer[byte] & mask != 0)
    }
}

impl Bloom {
    /// The capacity of all layers so far.
    fn capacity(&self) -> u64 {
        (0..self.layers.len()).map(|index| self.shape.layer_capacity(index)).sum()
    }

    /// Adds an item. False if the item seems to be there already.
    fn add(&mut self, hash: Hash) -> Outcome<bool> {
        if self.contains(hash) {
            return Ok(false);
        }
        if self.shape.items >= self.capacity() && !self.grow() {
            return Err(Error::new(match self.shape.expansion {
                0 => "ERR non scaling filter is full",
                _ => "ERR Maximum expansions reached",
            }));
        }
        let newest = self.layers.len() - 1;
        let layer = &mut self.layers[newest];
        self.shape.bits(newest, layer.len(), hash).for_each(|(byte, mask)| layer[byte] |= mask);
        self.shape.items = self.shape.items.saturating_add(1);
        Ok(true)
    }
}
