//! A cuckoo filter.
//!
//! A layer is a power of two of buckets, each a few one-byte slots. An item is a fingerprint in one
//! of its two buckets, and either bucket follows from the other and the fingerprint. So where both
//! are full, another fingerprint can be pushed to its other bucket to make room.
//!
//! Bucket numbers are the low bits of the same numbers in every layer. Items that a layer confuses
//! are therefore confused by all smaller ones too, and removing from the largest layer first never
//! takes away the only trace of another item.

mod commands;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use commands::FAMILY;
use slotwise_engine::module::Type;
use slotwise_engine::{Error, Outcome};

use crate::filter::{Filter, MAX_CAPACITY, MAX_EXPANSION, Shape};
use crate::hash::Hash;

pub(crate) static TYPE: Type = Type::new("SW-cuckoo", 1, &Cuckoo::load).shown_as("MBbloomCF");

const MAX_BUCKET_SIZE: u64 = 255;
const MAX_ITERATIONS: u64 = 65535;
/// Each layer adds to the error rate, so there may be only this many layers after the first.
const MAX_GROWTHS: usize = 32;
const EMPTY: u8 = 0;

type Cuckoo = Filter<CuckooShape>;

#[derive(Clone, Copy)]
struct CuckooShape {
    /// The first layer's number of buckets: a power of two, and at least two.
    buckets: u64,
    bucket_size: u64,
    /// How many fingerprints an insertion may push before it gives up on the layer.
    max_iterations: u64,
    /// Each layer's size as a multiple of the last one's: a power of two, or zero for one layer.
    expansion: u64,
    items: u64,
    removals: u64,
}

/// A fingerprint, and one of its buckets before the bucket's number is reduced to a layer's size.
#[derive(Clone, Copy)]
struct Candidate {
    fingerprint: u8,
    bucket: u64,
}

impl Candidate {
    fn of(hash: Hash) -> Self {
        Self { fingerprint: 1 + hash.below(0, 255) as u8, bucket: hash.number(1) }
    }

    /// The same fingerprint at its other bucket, which is never the same one.
    fn moved(self) -> Self {
        let distance = Hash::CHANCE.number(self.fingerprint.into()) | 1;
        Self { bucket: self.bucket ^ distance, ..self }
    }
}

impl CuckooShape {
    fn new(capacity: u64, bucket_size: u64, max_iterations: u64, expansion: u64) -> Self {
        Self {
            buckets: capacity.div_ceil(bucket_size).next_power_of_two(),
            bucket_size,
            max_iterations,
            expansion: if expansion == 0 { 0 } else { expansion.next_power_of_two() },
            items: 0,
            removals: 0,
        }
    }

    fn bucket(&self, layer: &[u8], candidate: Candidate) -> Range<usize> {
        let size = self.bucket_size as usize;
        let start = (candidate.bucket as usize & (layer.len() / size - 1)) * size;
        start..start + size
    }

    /// The slots of the candidate's two buckets that hold `wanted`.
    fn slots_with(
        &self,
        wanted: u8,
        layer: &[u8],
        candidate: Candidate,
    ) -> impl Iterator<Item = usize> {
        let slots = self.bucket(layer, candidate).chain(self.bucket(layer, candidate.moved()));
        slots.filter(move |&slot| layer[slot] == wanted)
    }

    /// Changes one of the candidate's slots from `old` to `new`, if any holds `old`.
    fn replace(&self, old: u8, new: u8, layer: &mut [u8], candidate: Candidate) -> bool {
        let slot = self.slots_with(old, layer, candidate).next();
        slot.map(|slot| layer[slot] = new).is_some()
    }

    fn settle(&self, layer: &mut [u8], candidate: Candidate) -> bool {
        self.replace(EMPTY, candidate.fingerprint, layer, candidate)
    }

    /// Pushes fingerprints along until one finds a free slot. If none does, the layer is as before.
    fn push_in(&self, layer: &mut [u8], hash: Hash) -> bool {
        let swap = |layer: &mut [u8], candidate: Candidate, round: u64| {
            let chosen = hash.below(2 + round, self.bucket_size as usize);
            let slot = self.bucket(layer, candidate).start + chosen;
            Candidate {
                fingerprint: std::mem::replace(&mut layer[slot], candidate.fingerprint),
                ..candidate
            }
        };
        let mut homeless = Candidate::of(hash);
        for round in 0..self.max_iterations {
            homeless = swap(layer, homeless, round).moved();
            if self.settle(layer, homeless) {
                return true;
            }
        }
        for round in (0..self.max_iterations).rev() {
            homeless = swap(layer, homeless.moved(), round);
        }
        false
    }
}

impl Shape for CuckooShape {
    const TYPE: &'static Type = &TYPE;
    const SIGNATURE: &'static [u8] = b"SWcucko1";
    const LAST_CHUNK: Option<&'static [u8]> = None;

    fn numbers(&self) -> impl Iterator<Item = u64> {
        let Self { buckets, bucket_size, max_iterations, expansion, items, removals } = *self;
        [buckets, bucket_size, max_iterations, expansion, items, removals].into_iter()
    }

    fn from_numbers(mut next: impl FnMut() -> Option<u64>) -> Option<Self> {
        let shape = Self {
            buckets: next().filter(|buckets| (2..=MAX_CAPACITY).contains(buckets))?,
            bucket_size: next().filter(|size| (1..=MAX_BUCKET_SIZE).contains(size))?,
            max_iterations: next().filter(|count| (1..=MAX_ITERATIONS).contains(count))?,
            expansion: next().filter(|&rate| rate <= MAX_EXPANSION && rate.count_ones() <= 1)?,
            items: next()?,
            removals: next()?,
        };
        shape.buckets.is_power_of_two().then_some(shape)
    }

    fn layer_size(&self, index: usize) -> Option<u64> {
        let size = self.expansion.checked_pow(index as u32)?;
        let size = size.checked_mul(self.buckets * self.bucket_size)?;
        (size > 0 && index <= MAX_GROWTHS).then_some(size)
    }

    fn layer_contains(&self, _: usize, layer: &[u8], hash: Hash) -> bool {
        let candidate = Candidate::of(hash);
        self.slots_with(candidate.fingerprint, layer, candidate).next().is_some()
    }
}

impl Cuckoo {
    fn add(&mut self, hash: Hash) -> Outcome {
        let (shape, candidate, newest) = (self.shape, Candidate::of(hash), self.layers.len() - 1);
        let found_room = self.layers.iter_mut().any(|layer| shape.settle(layer, candidate))
            || shape.push_in(&mut self.layers[newest], hash)
            || (self.grow() && shape.settle(&mut self.layers[newest + 1], candidate));
        if !found_room {
            return Err(Error::new(match shape.expansion {
                0 => "Filter is full",
                _ => "Maximum expansions reached",
            }));
        }
        self.shape.items = shape.items.saturating_add(1);
        Ok(())
    }

    fn remove(&mut self, hash: Hash) -> bool {
        let (shape, candidate) = (self.shape, Candidate::of(hash));
        let mut layers = self.layers.iter_mut().rev();
        let found =
            layers.any(|layer| shape.replace(candidate.fingerprint, EMPTY, layer, candidate));
        self.shape.items = shape.items.saturating_sub(found.into());
        self.shape.removals = shape.removals.saturating_add(found.into());
        found
    }

    fn count(&self, hash: Hash) -> usize {
        let candidate = Candidate::of(hash);
        let copies = |layer| self.shape.slots_with(candidate.fingerprint, layer, candidate).count();
        self.layers.iter().map(|layer| copies(layer)).sum()
    }
}
