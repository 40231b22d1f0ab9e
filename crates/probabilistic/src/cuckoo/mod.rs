//! A cuckoo filter (Fan and others, 2014), with the hashes and the order of search of Redis's.
//!
//! A sub-filter is a power of two of buckets, each a few one-byte slots. An item is a fingerprint in
//! one of its two buckets, and either bucket follows from the other and the fingerprint. So where
//! both are full, another fingerprint can be pushed to its other bucket to make room.
//!
//! Bucket numbers are the low bits of the same numbers in every sub-filter. Items that a sub-filter
//! confuses are therefore confused by all smaller ones too. So removing from the newest first never
//! takes away the only trace of another item, and a fingerprint can move to an older sub-filter.

mod commands;
mod stored;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use commands::FAMILY;
use murmur2::murmur64a;
pub(crate) use stored::TYPE;

use crate::filter::{Chunked, Copies, Filter, Refusal};
use crate::legacy::{self, Form};
use crate::memory::zeroed;

pub(crate) type Cuckoo = Form<Chain, legacy::Cuckoo>;

pub(crate) const MAX_BUCKET_SIZE: u64 = u8::MAX as u64;
pub(crate) const MAX_ITERATIONS: u64 = u16::MAX as u64;
const MAX_SUB_FILTERS: usize = u16::MAX as usize;
pub(crate) const EMPTY: u8 = 0;

/// All of a filter but its sub-filters.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The first sub-filter's number of buckets.
    pub(crate) buckets: u64,
    pub(crate) bucket_size: u64,
    /// How many fingerprints an insertion may push before it gives up on the sub-filter.
    pub(crate) max_iterations: u64,
    /// Each sub-filter's size as a multiple of the last one's, or zero if there is only one.
    pub(crate) expansion: u64,
    pub(crate) items: u64,
    pub(crate) removals: u64,
}

impl Shape {
    /// Rounds `buckets` and `expansion` up to powers of two.
    pub(crate) fn new(buckets: u64, bucket_size: u64, max_iterations: u64, expansion: u64) -> Self {
        Self {
            buckets: buckets.next_power_of_two(),
            bucket_size,
            max_iterations,
            expansion: if expansion == 0 { 0 } else { expansion.next_power_of_two() },
            items: 0,
            removals: 0,
        }
    }
}

/// A fingerprint, and one of its buckets before that is reduced to a sub-filter's size.
#[derive(Clone, Copy)]
struct Candidate {
    fingerprint: u8,
    bucket: u64,
}

impl Candidate {
    fn of(item: &[u8]) -> Self {
        let hash = murmur64a(item, 0);
        Self { fingerprint: (hash % 255) as u8 + 1, bucket: hash }
    }

    /// The same fingerprint at its other bucket, which in a small sub-filter may be the same one.
    fn moved(self) -> Self {
        Self { bucket: self.bucket ^ (u64::from(self.fingerprint) * 0x5bd1_e995), ..self }
    }
}

#[derive(Clone)]
struct SubFilter {
    buckets: u64,
    bucket_size: usize,
    slots: Box<[u8]>,
}

impl SubFilter {
    /// The empty sub-filter at `index`, for a filter that takes `taken` bytes already.
    fn new(shape: Shape, index: usize, taken: usize) -> Result<Self, Refusal> {
        let buckets = shape.buckets.saturating_mul(shape.expansion.saturating_pow(index as u32));
        if buckets == 0 {
            return Err(Refusal::Full);
        } else if index == MAX_SUB_FILTERS {
            return Err(Refusal::Exhausted);
        }
        let slots = zeroed(buckets.saturating_mul(shape.bucket_size), taken);
        let slots = slots.ok_or(Refusal::NoMemory)?;
        Ok(Self { buckets, bucket_size: shape.bucket_size as usize, slots })
    }

    fn bucket(&self, candidate: Candidate) -> Range<usize> {
        let start = (candidate.bucket % self.buckets) as usize * self.bucket_size;
        start..start + self.bucket_size
    }

    /// The slots of the candidate's two buckets that hold `wanted`.
    fn slots_with(&self, wanted: u8, candidate: Candidate) -> impl Iterator<Item = usize> {
        let slots = self.bucket(candidate).chain(self.bucket(candidate.moved()));
        slots.filter(move |&slot| self.slots[slot] == wanted)
    }

    /// Changes the first of the candidate's slots that holds `old` to `new`, if there is one.
    fn replace(&mut self, old: u8, new: u8, candidate: Candidate) -> bool {
        let slot = self.slots_with(old, candidate).next();
        slot.map(|slot| self.slots[slot] = new).is_some()
    }

    fn settle(&mut self, candidate: Candidate) -> bool {
        self.replace(EMPTY, candidate.fingerprint, candidate)
    }

    /// Puts the candidate in its full bucket, and gives the fingerprint that had to leave.
    fn swap(&mut self, candidate: Candidate, round: u64) -> Candidate {
        let slot = self.bucket(candidate).start + round as usize % self.bucket_size;
        let fingerprint = std::mem::replace(&mut self.slots[slot], candidate.fingerprint);
        Candidate { fingerprint, ..candidate }
    }

    /// Pushes fingerprints along until one finds a free slot. If none does, all slots are as before.
    fn push_in(&mut self, mut homeless: Candidate, rounds: u64) -> bool {
        for round in 0..rounds {
            homeless = self.swap(homeless, round).moved();
            if self.settle(homeless) {
                return true;
            }
        }
        for round in (0..rounds).rev() {
            homeless = self.swap(homeless.moved(), round);
        }
        false
    }

    /// Moves each fingerprint that finds room to the oldest of `older`, and says whether all did.
    fn drain_into(&mut self, older: &mut [Self]) -> bool {
        let mut is_empty = true;
        for (bucket, slots) in (0..).zip(self.slots.chunks_mut(self.bucket_size)) {
            for slot in slots.iter_mut().filter(|slot| **slot != EMPTY) {
                let candidate = Candidate { fingerprint: *slot, bucket };
                if older.iter_mut().any(|sub_filter| sub_filter.settle(candidate)) {
                    *slot = EMPTY;
                } else {
                    is_empty = false;
                }
            }
        }
        is_empty
    }
}

/// Which sub-filters a compaction tries to empty, from the newest down.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Compaction {
    UntilOneStays,
    All,
}

#[derive(Clone)]
pub(crate) struct Chain {
    shape: Shape,
    /// Oldest first. There is at least one.
    sub_filters: Vec<SubFilter>,
}

impl Chain {
    /// A filter with `count` empty sub-filters.
    fn new(shape: Shape, count: u64) -> Option<Self> {
        let (mut sub_filters, mut taken) = (Vec::with_capacity(count as usize), 0);
        for index in 0..count as usize {
            sub_filters.push(SubFilter::new(shape, index, taken).ok()?);
            taken += sub_filters[index].slots.len();
        }
        Some(Self { shape, sub_filters })
    }

    fn byte_count(&self) -> usize {
        self.sub_filters.iter().map(|sub_filter| sub_filter.slots.len()).sum()
    }

    fn grow(&mut self) -> Result<(), Refusal> {
        let next = SubFilter::new(self.shape, self.sub_filters.len(), self.byte_count())?;
        self.sub_filters.reserve_exact(1);
        self.sub_filters.push(next);
        Ok(())
    }

    fn newest(&mut self) -> &mut SubFilter {
        self.sub_filters.last_mut().expect("there is a sub-filter")
    }

    /// The slots that hold the fingerprint. As in Redis, a bucket that is both of the candidate's
    /// comes twice.
    fn matches(&self, candidate: Candidate) -> impl Iterator<Item = usize> {
        let sub_filters = self.sub_filters.iter();
        sub_filters.flat_map(move |it| it.slots_with(candidate.fingerprint, candidate))
    }

    fn remove(&mut self, item: &[u8]) -> bool {
        let (candidate, mut newest_first) =
            (Candidate::of(item), self.sub_filters.iter_mut().rev());
        if !newest_first.any(|it| it.replace(candidate.fingerprint, EMPTY, candidate)) {
            return false;
        }
        let Shape { items, removals, .. } = &mut self.shape;
        (*items, *removals) = (items.wrapping_sub(1), removals.wrapping_add(1));
        if self.sub_filters.len() > 1 && *removals as f64 > *items as f64 * 0.1 {
            self.compact(Compaction::UntilOneStays);
        }
        true
    }

    /// Moves fingerprints to older sub-filters, and drops the newest ones that this empties.
    fn compact(&mut self, compaction: Compaction) {
        for index in (1..self.sub_filters.len()).rev() {
            let (older, later) = self.sub_filters.split_at_mut(index);
            let is_empty = later[0].drain_into(older);
            if is_empty && later.len() == 1 {
                self.sub_filters.pop();
            } else if compaction == Compaction::UntilOneStays {
                break;
            }
        }
        self.sub_filters.shrink_to_fit();
        self.shape.removals = 0;
    }
}

impl Filter for Chain {
    fn contains(&self, item: &[u8]) -> bool {
        self.matches(Candidate::of(item)).next().is_some()
    }

    fn add(&mut self, item: &[u8], copies: Copies) -> Result<bool, Refusal> {
        let (candidate, rounds) = (Candidate::of(item), self.shape.max_iterations);
        if copies == Copies::One && self.matches(candidate).next().is_some() {
            return Ok(false);
        }
        let has_settled = self.sub_filters.iter_mut().rev().any(|it| it.settle(candidate));
        if !has_settled && !self.newest().push_in(candidate, rounds) {
            self.grow()?;
            self.newest().settle(candidate);
        }
        self.shape.items = self.shape.items.wrapping_add(1);
        Ok(true)
    }

    fn size(&self) -> u64 {
        // Redis counts its own structures: 40 bytes, and 16 for each sub-filter.
        (40 + 16 * self.sub_filters.len() + self.byte_count()) as u64
    }

    fn header(&self) -> Vec<u8> {
        self.to_header()
    }

    fn contents(&self) -> Vec<&[u8]> {
        self.sub_filters.iter().map(|sub_filter| &*sub_filter.slots).collect()
    }

    fn contents_mut(&mut self) -> Vec<&mut [u8]> {
        self.sub_filters.iter_mut().map(|sub_filter| &mut *sub_filter.slots).collect()
    }
}

impl Chunked for Chain {
    const LOADCHUNK: &[u8] = b"CF.LOADCHUNK";
}

impl Cuckoo {
    fn shape(&self) -> Shape {
        match self {
            Self::Redis(chain) => chain.shape,
            Self::Legacy(filter) => filter.shape,
        }
    }

    fn count(&self, item: &[u8]) -> usize {
        match self {
            Self::Redis(chain) => chain.matches(Candidate::of(item)).count(),
            Self::Legacy(filter) => filter.count(item),
        }
    }

    fn remove(&mut self, item: &[u8]) -> bool {
        match self {
            Self::Redis(chain) => chain.remove(item),
            Self::Legacy(filter) => filter.remove(item),
        }
    }
}
