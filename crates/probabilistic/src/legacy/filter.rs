//! What the legacy filters share: layers of bytes, whose sizes follow from a few numbers.
//!
//! A filter is stored as those numbers, its number of layers and their bytes. The header of its
//! chunks is a signature and the same numbers in little-endian order.

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use super::Hash;
use crate::common::BYTES_PER_EFFORT;
use crate::filter::{Copies, Filter, Refusal};

const MAX_BYTES: u64 = 512 << 20;

/// All of a filter but its layers.
pub(crate) trait Layout: Copy + Send + 'static {
    const TYPE: &'static Type;
    const SIGNATURE: &'static [u8];

    fn numbers(&self) -> impl Iterator<Item = u64>;

    /// `None` if the numbers run out, or one is out of range.
    fn from_numbers(next: impl FnMut() -> Option<u64>) -> Option<Self>;

    /// A layer's size in bytes, which is never zero. `None` if the filter may not have so many
    /// layers.
    fn layer_size(&self, index: usize) -> Option<u64>;

    fn layer_contains(&self, index: usize, layer: &[u8], hash: Hash) -> bool;

    fn add(filter: &mut Layers<Self>, hash: Hash, copies: Copies) -> Result<bool, Refusal>;
}

#[derive(Clone)]
pub(crate) struct Layers<S> {
    pub(crate) shape: S,
    /// Oldest first. There is at least one layer.
    pub(super) layers: Vec<Box<[u8]>>,
}

impl<S: Layout> Layers<S> {
    /// `None` if the first layer would be too large.
    pub(crate) fn new(shape: S) -> Option<Self> {
        let mut filter = Self { shape, layers: Vec::with_capacity(1) };
        filter.grow().then_some(filter)
    }

    fn next_size(&self) -> Option<usize> {
        let room = MAX_BYTES - self.layers.iter().map(|layer| layer.len() as u64).sum::<u64>();
        let size = self.shape.layer_size(self.layers.len()).filter(|&size| size <= room)?;
        Some(size as usize)
    }

    /// Adds an empty layer, unless that would pass a limit.
    pub(super) fn grow(&mut self) -> bool {
        self.next_size().map(|size| self.layers.push(vec![0; size].into())).is_some()
    }

    pub(super) fn has(&self, hash: Hash) -> bool {
        let mut layers = self.layers.iter().enumerate().rev();
        layers.any(|(index, layer)| self.shape.layer_contains(index, layer, hash))
    }

    fn numbers(&self) -> impl Iterator<Item = u64> {
        self.shape.numbers().chain([self.layers.len() as u64])
    }

    /// A filter that has no layers yet, and how many it is to have.
    fn from_numbers(mut next: impl FnMut() -> Option<u64>) -> Option<(Self, u64)> {
        let shape = S::from_numbers(&mut next)?;
        Some((Self { shape, layers: Vec::new() }, next().filter(|&count| count > 0)?))
    }

    pub(crate) fn is_header(chunk: &[u8]) -> bool {
        chunk.starts_with(S::SIGNATURE)
    }

    pub(crate) fn from_header(chunk: &[u8]) -> Option<Self> {
        let (numbers, []) = chunk.strip_prefix(S::SIGNATURE)?.as_chunks() else {
            return None;
        };
        let mut numbers = numbers.iter().copied().map(u64::from_le_bytes);
        let (mut filter, count) = Self::from_numbers(|| numbers.next())?;
        (numbers.next().is_none() && (0..count).all(|_| filter.grow())).then_some(filter)
    }

    pub(super) fn load(input: &mut Input) -> Result<Self, Malformed> {
        let (mut filter, count) = Self::from_numbers(|| input.unsigned().ok())
            .ok_or(Malformed("a filter's parameters are out of range"))?;
        for _ in 0..count {
            let layer = input.bytes()?;
            if filter.next_size() != Some(layer.len()) {
                return Err(Malformed("a filter's layer has the wrong size"));
            }
            filter.layers.push(layer.into());
        }
        Ok(filter)
    }
}

impl<S: Layout> Filter for Layers<S> {
    fn contains(&self, item: &[u8]) -> bool {
        self.has(Hash::of(item))
    }

    fn add(&mut self, item: &[u8], copies: Copies) -> Result<bool, Refusal> {
        S::add(self, Hash::of(item), copies)
    }

    fn size(&self) -> u64 {
        (size_of::<Self>() + self.memory_usage()) as u64
    }

    fn header(&self) -> Vec<u8> {
        S::SIGNATURE.iter().copied().chain(self.numbers().flat_map(u64::to_le_bytes)).collect()
    }

    fn contents(&self) -> Vec<&[u8]> {
        self.layers.iter().map(|layer| &**layer).collect()
    }

    fn contents_mut(&mut self) -> Vec<&mut [u8]> {
        self.layers.iter_mut().map(|layer| &mut **layer).collect()
    }
}

impl<S: Layout> Value for Layers<S> {
    fn value_type(&self) -> &'static Type {
        S::TYPE
    }

    fn save(&self, out: &mut Output) {
        self.numbers().for_each(|number| out.unsigned(number));
        self.layers.iter().for_each(|layer| out.bytes(layer));
    }

    fn memory_usage(&self) -> usize {
        let layers = self.layers.iter().map(|layer| block_size(layer.len()));
        block_size(size_of_val(&self.layers[..])) + layers.sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.layers.len() + self.memory_usage() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.layers);
        defrag.each_leaf(&mut self.layers, |defrag, layer| defrag.slice(layer))
    }
}
