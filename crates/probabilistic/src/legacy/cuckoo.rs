//! The legacy cuckoo filter. Unlike Redis's, it fills its oldest layer first, lets an item's hash
//! choose which fingerprints to push, and never drops a layer.

use std::ops::Range;

use slotwise_engine::module::{Input, Malformed, Type};

use super::filter::{Layers, Layout};
use super::{Form, Hash};
use crate::cuckoo::{self, EMPTY, Shape};
use crate::filter::{Copies, MAX_CAPACITY, Refusal};

const MAX_GROWTHS: usize = 32;

pub(crate) type Cuckoo = Layers<Shape>;

pub(super) fn load(input: &mut Input) -> Result<cuckoo::Cuckoo, Malformed> {
    Cuckoo::load(input).map(Form::Legacy)
}

/// A fingerprint, and one of its buckets before the bucket's number is reduced to a layer's size.
#[derive(Clone, Copy)]
struct Candidate {
    fingerprint: u8,
    bucket: u64,
    bucket_size: usize,
}

impl Candidate {
    fn of(hash: Hash, shape: &Shape) -> Self {
        let (fingerprint, bucket) = (1 + hash.below(0, 255) as u8, hash.number(1));
        Self { fingerprint, bucket, bucket_size: shape.bucket_size as usize }
    }

    /// The same fingerprint at its other bucket, which is never the same one.
    fn moved(self) -> Self {
        let distance = Hash::CHANCE.number(self.fingerprint.into()) | 1;
        Self { bucket: self.bucket ^ distance, ..self }
    }

    fn slots(self, layer: &[u8]) -> Range<usize> {
        let size = self.bucket_size;
        let start = (self.bucket as usize & (layer.len() / size - 1)) * size;
        start..start + size
    }

    /// The slots of both buckets that hold `wanted`.
    fn slots_with(self, wanted: u8, layer: &[u8]) -> impl Iterator<Item = usize> {
        let slots = self.slots(layer).chain(self.moved().slots(layer));
        slots.filter(move |&slot| layer[slot] == wanted)
    }

    /// Changes one slot from `old` to `new`, if any holds `old`.
    fn replace(self, old: u8, new: u8, layer: &mut [u8]) -> bool {
        let slot = self.slots_with(old, layer).next();
        slot.map(|slot| layer[slot] = new).is_some()
    }

    fn settle(self, layer: &mut [u8]) -> bool {
        self.replace(EMPTY, self.fingerprint, layer)
    }

    /// Pushes fingerprints along until one finds a free slot. If none does, the layer is as before.
    fn push_in(mut self, layer: &mut [u8], hash: Hash, rounds: u64) -> bool {
        let swap = |layer: &mut [u8], candidate: Self, round: u64| {
            let slot = candidate.slots(layer).start + hash.below(2 + round, candidate.bucket_size);
            let fingerprint = std::mem::replace(&mut layer[slot], candidate.fingerprint);
            Self { fingerprint, ..candidate }
        };
        for round in 0..rounds {
            self = swap(layer, self, round).moved();
            if self.settle(layer) {
                return true;
            }
        }
        for round in (0..rounds).rev() {
            self = swap(layer, self.moved(), round);
        }
        false
    }
}

impl Layout for Shape {
    const TYPE: &'static Type = &super::CUCKOO;
    const SIGNATURE: &'static [u8] = b"SWcucko1";

    fn numbers(&self) -> impl Iterator<Item = u64> {
        let Self { buckets, bucket_size, max_iterations, expansion, items, removals } = *self;
        [buckets, bucket_size, max_iterations, expansion, items, removals].into_iter()
    }

    fn from_numbers(mut next: impl FnMut() -> Option<u64>) -> Option<Self> {
        let shape = Self {
            buckets: next().filter(|buckets| (2..=MAX_CAPACITY).contains(buckets))?,
            bucket_size: next()?,
            max_iterations: next()?,
            expansion: next().filter(|rate| rate.count_ones() <= 1)?,
            items: next()?,
            removals: next()?,
        };
        shape.is_valid().then_some(shape)
    }

    fn layer_size(&self, index: usize) -> Option<u64> {
        let size = self.expansion.checked_pow(index as u32)?;
        let size = size.checked_mul(self.buckets * self.bucket_size)?;
        (size > 0 && index <= MAX_GROWTHS).then_some(size)
    }

    fn layer_contains(&self, _: usize, layer: &[u8], hash: Hash) -> bool {
        let candidate = Candidate::of(hash, self);
        candidate.slots_with(candidate.fingerprint, layer).next().is_some()
    }

    fn add(filter: &mut Cuckoo, hash: Hash, copies: Copies) -> Result<bool, Refusal> {
        if copies == Copies::One && filter.has(hash) {
            return Ok(false);
        }
        let (shape, newest) = (filter.shape, filter.layers.len() - 1);
        let candidate = Candidate::of(hash, &shape);
        let found_room = filter.layers.iter_mut().any(|layer| candidate.settle(layer))
            || candidate.push_in(&mut filter.layers[newest], hash, shape.max_iterations)
            || (filter.grow() && candidate.settle(&mut filter.layers[newest + 1]));
        if !found_room {
            return Err(if shape.expansion == 0 { Refusal::Full } else { Refusal::Exhausted });
        }
        filter.shape.items = shape.items.saturating_add(1);
        Ok(true)
    }
}

impl Cuckoo {
    pub(crate) fn remove(&mut self, item: &[u8]) -> bool {
        let candidate = Candidate::of(Hash::of(item), &self.shape);
        let mut layers = self.layers.iter_mut().rev();
        let found = layers.any(|layer| candidate.replace(candidate.fingerprint, EMPTY, layer));
        self.shape.items = self.shape.items.saturating_sub(found.into());
        self.shape.removals = self.shape.removals.saturating_add(found.into());
        found
    }

    pub(crate) fn count(&self, item: &[u8]) -> usize {
        let candidate = Candidate::of(Hash::of(item), &self.shape);
        let layers = self.layers.iter();
        layers.map(|layer| candidate.slots_with(candidate.fingerprint, layer).count()).sum()
    }
}
