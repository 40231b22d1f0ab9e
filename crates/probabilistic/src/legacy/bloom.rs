//! The legacy Bloom filter.
//!
//! An item sets `k` bits of the newest layer, which is sized so that at most half of its bits are
//! set once it is full. Each layer has one more `k` than the last.

use slotwise_engine::module::{Input, Malformed, Type};

use super::filter::{Layers, Layout};
use super::{Form, Hash, halvings};
use crate::bloom::{self, Parameters, Summary};
use crate::filter::{Copies, MAX_CAPACITY, MAX_EXPANSION, Refusal};

const MIN_HASHES: u64 = 3;
const MAX_HASHES: u64 = 1200;

pub(crate) type Bloom = Layers<Shape>;

pub(super) fn load(input: &mut Input) -> Result<bloom::Bloom, Malformed> {
    Bloom::load(input).map(Form::Legacy)
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The first layer's capacity. `hashes` is the first layer's too.
    capacity: u64,
    hashes: u64,
    /// Each layer's capacity as a multiple of the last one's, or zero if there is only one layer.
    pub(crate) expansion: u64,
    pub(crate) items: u64,
}

impl Shape {
    fn layer_capacity(&self, index: usize) -> u64 {
        self.capacity.saturating_mul(self.expansion.saturating_pow(index as u32))
    }

    /// An item's bits in a layer of `size` bytes, each as its byte's index and a mask.
    fn bits(self, index: usize, size: usize, hash: Hash) -> impl Iterator<Item = (usize, u8)> {
        let bits = (0..self.hashes + index as u64).map(move |round| hash.below(round, size * 8));
        bits.map(|bit| (bit / 8, 1 << (bit % 8)))
    }
}

impl Layout for Shape {
    const TYPE: &'static Type = &super::BLOOM;
    const SIGNATURE: &'static [u8] = b"SWbloom1";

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

    fn add(filter: &mut Bloom, hash: Hash, _: Copies) -> Result<bool, Refusal> {
        let shape = filter.shape;
        if filter.has(hash) {
            return Ok(false);
        }
        let capacity: u64 = (0..filter.layers.len()).map(|index| shape.layer_capacity(index)).sum();
        if shape.items >= capacity && !filter.grow() {
            return Err(if shape.expansion == 0 { Refusal::Full } else { Refusal::Exhausted });
        }
        let newest = filter.layers.len() - 1;
        let layer = &mut filter.layers[newest];
        shape.bits(newest, layer.len(), hash).for_each(|(byte, mask)| layer[byte] |= mask);
        filter.shape.items = shape.items.saturating_add(1);
        Ok(true)
    }
}

impl Bloom {
    pub(crate) fn create(
        Parameters { error_rate, capacity, expansion, scales }: Parameters,
    ) -> Option<Self> {
        let hashes = (halvings(error_rate) + u64::from(scales)).max(MIN_HASHES);
        Self::new(Shape {
            capacity,
            hashes,
            expansion: if scales { expansion } else { 0 },
            items: 0,
        })
    }

    pub(crate) fn summaries(&self) -> Vec<Summary> {
        let mut unplaced = self.shape.items;
        let summaries = self.layers.iter().enumerate().map(|(index, layer)| {
            let (bytes, hashes) = (layer.len(), self.shape.hashes + index as u64);
            let (capacity, bits) = (self.shape.layer_capacity(index), bytes as u64 * 8);
            let (items, error_rate) = (capacity.min(unplaced), 0.5_f64.powi(hashes as i32));
            unplaced -= items;
            Summary { bytes, bits, hashes, hash_width: 128, capacity, items, error_rate }
        });
        summaries.collect()
    }
}
