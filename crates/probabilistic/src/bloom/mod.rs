//! A scalable Bloom filter (Almeida and others, 2007), with the sizes and the hashes of Redis's.
//!
//! An item sets some bits of the newest sub-filter. Once that has its capacity of items, a larger
//! one with half the error rate follows. So all sub-filters together let through less than twice
//! what the first does.

mod commands;
mod stored;
#[cfg(test)]
mod tests;

use bitflags::bitflags;
pub(crate) use commands::FAMILY;
use murmur2::{murmur2, murmur64a};
pub(crate) use stored::TYPE;

use crate::filter::{Chunked, Copies, Filter, Refusal};
use crate::legacy::{self, Form};
use crate::memory::zeroed;

pub(crate) type Bloom = Form<Chain, legacy::Bloom>;

/// ln 2 and its square, cut to the digits that decide Redis's sizes.
#[expect(clippy::approx_constant)]
const LN_2: f64 = 0.693_147_180_559_945;
const LN_2_SQUARED: f64 = 0.480_453_013_918_201;

const WIDE_SEED: u64 = 0xc6a4_a793_5bd1_e995;
const NARROW_SEED: u32 = 0x9747_b28c;

bitflags! {
    /// Filters of Redis's early releases lack `EXACT_SIZE` and `WIDE_HASH`.
    #[derive(Clone, Copy)]
    struct Options: u32 {
        /// A sub-filter's bits are not rounded up to a power of two.
        const EXACT_SIZE = 1;
        /// No command sets this, and such a filter cannot grow.
        const CAPACITY_IN_BITS = 1 << 1;
        const WIDE_HASH = 1 << 2;
        const NONSCALING = 1 << 3;
    }
}

/// What a client chooses for a new filter.
#[derive(Clone, Copy)]
pub(crate) struct Parameters {
    pub(crate) error_rate: f64,
    pub(crate) capacity: u64,
    pub(crate) expansion: u64,
    pub(crate) scales: bool,
}

/// A sub-filter, as BF.DEBUG shows it.
pub(crate) struct Summary {
    pub(crate) bytes: usize,
    pub(crate) bits: u64,
    pub(crate) hashes: u64,
    pub(crate) hash_width: u32,
    pub(crate) capacity: u64,
    pub(crate) items: u64,
    pub(crate) error_rate: f64,
}

/// An item's bits are at `start`, `start + step` and so on (Kirsch and Mitzenmacher, 2006).
#[derive(Clone, Copy)]
struct Hash {
    start: u64,
    step: u64,
}

#[derive(Clone)]
struct SubFilter {
    capacity: u64,
    error_rate: f64,
    bits_per_item: f64,
    hashes: u64,
    bits: u64,
    /// Unless this is zero, only the first two to the power of this many bits are in use.
    log2_bits: u64,
    items: u64,
    bytes: Box<[u8]>,
}

fn hashes_for(bits_per_item: f64) -> u64 {
    (LN_2 * bits_per_item).ceil() as u64
}

impl SubFilter {
    /// An empty sub-filter, for a filter that takes `taken` bytes already.
    fn new(
        mut capacity: u64,
        error_rate: f64,
        options: Options,
        taken: usize,
    ) -> Result<Self, Refusal> {
        if capacity == 0 || error_rate == 0.0 || options.contains(Options::CAPACITY_IN_BITS) {
            return Err(Refusal::Exhausted);
        }
        let bits_per_item = -(error_rate.ln() / LN_2_SQUARED);
        let needed = capacity as f64 * bits_per_item;
        let (mut bits, mut log2_bits) = ((needed as u64).max(1), 0);
        if !options.contains(Options::EXACT_SIZE) {
            log2_bits = bits.ilog2() + 1;
            bits = 1_u64.checked_shl(log2_bits).ok_or(Refusal::Exhausted)?;
            let spare_items = (bits as f64 - needed).trunc() / bits_per_item;
            capacity = capacity.saturating_add(spare_items as u64);
        }
        let bytes = zeroed(bits.div_ceil(64) * 8, taken).ok_or(Refusal::NoMemory)?;
        Ok(Self {
            capacity,
            error_rate,
            bits_per_item,
            hashes: hashes_for(bits_per_item),
            bits: bytes.len() as u64 * 8,
            log2_bits: log2_bits.into(),
            items: 0,
            bytes,
        })
    }

    fn bits_in_use(&self) -> u64 {
        if self.log2_bits == 0 { self.bits } else { 1 << self.log2_bits }
    }

    /// An item's bits, each as its byte's index and a mask.
    fn places(&self, Hash { start, step }: Hash) -> impl Iterator<Item = (usize, u8)> + use<> {
        let bits = self.bits_in_use();
        (0..self.hashes).map(move |round| {
            let bit = start.wrapping_add(round.wrapping_mul(step)) % bits;
            ((bit / 8) as usize, 1 << (bit % 8))
        })
    }

    fn contains(&self, hash: Hash) -> bool {
        self.places(hash).all(|(byte, mask)| self.bytes[byte] & mask != 0)
    }

    /// Sets an item's bits, and says whether any was clear. No branch depends on a bit, so the
    /// cache misses of a large filter overlap.
    fn add(&mut self, hash: Hash) -> bool {
        let mut clear = 0;
        for (byte, mask) in self.places(hash) {
            clear |= mask & !self.bytes[byte];
            self.bytes[byte] |= mask;
        }
        self.items = self.items.wrapping_add((clear != 0).into());
        clear != 0
    }
}

fn any_contains(sub_filters: &[SubFilter], hash: Hash) -> bool {
    // The newest sub-filter is the largest, so the likeliest to have the item.
    sub_filters.iter().rev().any(|sub_filter| sub_filter.contains(hash))
}

#[derive(Clone)]
pub(crate) struct Chain {
    /// Oldest first. There is at least one.
    sub_filters: Vec<SubFilter>,
    options: Options,
    /// Each sub-filter's capacity as a multiple of the last one's.
    expansion: u32,
    /// How many added items set at least one bit.
    items: u64,
}

impl Chain {
    fn new(
        Parameters { error_rate, capacity, expansion, scales }: Parameters,
    ) -> Result<Self, Refusal> {
        let mut options = Options::EXACT_SIZE | Options::WIDE_HASH;
        options.set(Options::NONSCALING, !scales);
        let error_rate = if scales { error_rate / 2.0 } else { error_rate };
        let sub_filters = vec![SubFilter::new(capacity, error_rate, options, 0)?];
        Ok(Self { sub_filters, options, expansion: expansion as u32, items: 0 })
    }

    fn hash(&self, item: &[u8]) -> Hash {
        if self.options.contains(Options::WIDE_HASH) {
            let start = murmur64a(item, WIDE_SEED);
            Hash { start, step: murmur64a(item, start) }
        } else {
            let start = murmur2(item, NARROW_SEED);
            Hash { start: start.into(), step: murmur2(item, start).into() }
        }
    }

    fn newest(&mut self) -> &mut SubFilter {
        self.sub_filters.last_mut().expect("there is a sub-filter")
    }

    fn byte_count(&self) -> usize {
        self.sub_filters.iter().map(|sub_filter| sub_filter.bytes.len()).sum()
    }

    #[cold]
    fn grow(&mut self) -> Result<(), Refusal> {
        if self.options.contains(Options::NONSCALING) {
            return Err(Refusal::Full);
        }
        let SubFilter { capacity, error_rate, .. } = *self.newest();
        let capacity = capacity.saturating_mul(self.expansion.into());
        let next = SubFilter::new(capacity, error_rate / 2.0, self.options, self.byte_count())?;
        self.sub_filters.reserve_exact(1);
        self.sub_filters.push(next);
        Ok(())
    }

    fn summaries(&self) -> Vec<Summary> {
        let hash_width = if self.options.contains(Options::WIDE_HASH) { 64 } else { 32 };
        let summary = |sub_filter: &SubFilter| {
            let SubFilter { bits, hashes, capacity, items, error_rate, .. } = *sub_filter;
            let bytes = sub_filter.bytes.len();
            Summary { bytes, bits, hashes, hash_width, capacity, items, error_rate }
        };
        self.sub_filters.iter().map(summary).collect()
    }
}

impl Filter for Chain {
    fn contains(&self, item: &[u8]) -> bool {
        any_contains(&self.sub_filters, self.hash(item))
    }

    fn add(&mut self, item: &[u8], _: Copies) -> Result<bool, Refusal> {
        let hash = self.hash(item);
        let has_room = self.newest().items < self.newest().capacity;
        let full = &self.sub_filters[..self.sub_filters.len() - usize::from(has_room)];
        if any_contains(full, hash) {
            return Ok(false);
        }
        if !has_room {
            self.grow()?;
        }
        let is_new = self.newest().add(hash);
        self.items = self.items.wrapping_add(is_new.into());
        Ok(is_new)
    }

    fn size(&self) -> u64 {
        // Redis counts its own structures: 32 bytes, and 64 for each sub-filter.
        (32 + 64 * self.sub_filters.len() + self.byte_count()) as u64
    }

    fn header(&self) -> Vec<u8> {
        self.to_header()
    }

    fn contents(&self) -> Vec<&[u8]> {
        self.sub_filters.iter().map(|sub_filter| &*sub_filter.bytes).collect()
    }

    fn contents_mut(&mut self) -> Vec<&mut [u8]> {
        self.sub_filters.iter_mut().map(|sub_filter| &mut *sub_filter.bytes).collect()
    }
}

impl Chunked for Chain {
    const LOADCHUNK: &[u8] = b"BF.LOADCHUNK";
}

impl Bloom {
    fn items(&self) -> u64 {
        match self {
            Self::Redis(chain) => chain.items,
            Self::Legacy(filter) => filter.shape.items,
        }
    }

    /// `None` if the filter does not scale.
    fn expansion(&self) -> Option<u64> {
        match self {
            Self::Redis(chain) if chain.options.contains(Options::NONSCALING) => None,
            Self::Redis(chain) => Some(chain.expansion.into()),
            Self::Legacy(filter) => Some(filter.shape.expansion).filter(|&rate| rate > 0),
        }
    }

    fn summaries(&self) -> Vec<Summary> {
        match self {
            Self::Redis(chain) => chain.summaries(),
            Self::Legacy(filter) => filter.summaries(),
        }
    }
}
