//! A Bloom filter as Redis stores it, and the header of its chunks.
//!
//! | Version | Adds |
//! |---|---|
//! | 1 | Each sub-filter's number of bits, and its logarithm |
//! | 2 | The options |
//! | 4 | The expansion, which was 2 before |

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use super::{Bloom, Chain, Options, SubFilter, hashes_for};
use crate::common::BYTES_PER_EFFORT;
use crate::fields::{Fields, put_fields};
use crate::memory::zeroed;

pub(crate) static TYPE: Type = Type::new("MBbloom--", 4, &load).propagating_copies_whole();

/// What the least error rate needs. The limit bounds the time of each operation.
const MAX_HASHES: u64 = 1075;
const INVALID: Malformed = Malformed("a Bloom filter's parameters are out of range");

fn load(input: &mut Input) -> Result<Bloom, Malformed> {
    let (items, count) = (input.unsigned()?, input.unsigned()?);
    let options = if input.version() >= 2 { input.unsigned()? } else { 0 };
    let expansion = if input.version() >= 4 { input.unsigned()? } else { 2 };
    let sub_filters = (0..count).map(|_| SubFilter::load(input)).collect::<Result<_, _>>()?;
    Chain::checked(sub_filters, options, expansion, items).map(Bloom::Redis).ok_or(INVALID)
}

impl SubFilter {
    fn load(input: &mut Input) -> Result<Self, Malformed> {
        let (capacity, error_rate) = (input.unsigned()?, input.double()?);
        let (hashes, bits_per_item) = (input.unsigned()?, input.double()?);
        let (bits, log2_bits) = match input.version() {
            0 => ((capacity as f64 * bits_per_item) as u64, 0),
            _ => (input.unsigned()?, input.unsigned()?),
        };
        let (bytes, items) = (input.bytes()?.into(), input.unsigned()?);
        Self { capacity, error_rate, bits_per_item, hashes, bits, log2_bits, items, bytes }
            .checked()
            .ok_or(INVALID)
    }

    fn from_header(fields: &mut Fields, taken: usize) -> Option<Self> {
        let size = fields.take(8)?;
        Self {
            bits: fields.take(8)?,
            items: fields.take(8)?,
            error_rate: fields.take(8).map(f64::from_bits)?,
            bits_per_item: fields.take(8).map(f64::from_bits)?,
            hashes: fields.take(4)?,
            capacity: fields.take(8)?,
            log2_bits: fields.take(1)?,
            bytes: zeroed(size, taken)?,
        }
        .checked()
    }

    fn checked(mut self) -> Option<Self> {
        let room = self.bytes.len() as u64 * 8;
        // Early releases gave only the logarithm.
        if self.log2_bits > 0 {
            self.bits = room;
        }
        let is_valid = (0.0 < self.error_rate && self.error_rate < 1.0)
            && (self.hashes <= MAX_HASHES && self.hashes == hashes_for(self.bits_per_item))
            && (self.log2_bits < 64 && (1..=room).contains(&self.bits_in_use()));
        is_valid.then_some(self)
    }
}

impl Chain {
    fn checked(
        mut sub_filters: Vec<SubFilter>,
        options: u64,
        expansion: u64,
        items: u64,
    ) -> Option<Self> {
        sub_filters.shrink_to_fit();
        let options = Options::from_bits(options.try_into().ok()?)?;
        let expansion = expansion.try_into().ok()?;
        (!sub_filters.is_empty()).then_some(Self { sub_filters, options, expansion, items })
    }

    pub(super) fn from_header(header: &[u8]) -> Option<Self> {
        let mut fields = Fields(header);
        let (items, count) = (fields.take(8)?, fields.take(4)?);
        let (options, expansion) = (fields.take(4)?, fields.take(4)?);
        let (mut sub_filters, mut taken, mut unplaced) = (Vec::new(), 0, items);
        for _ in 0..count {
            let sub_filter = SubFilter::from_header(&mut fields, taken)?;
            taken += sub_filter.bytes.len();
            unplaced = unplaced.checked_sub(sub_filter.items)?;
            sub_filters.push(sub_filter);
        }
        Self::checked(sub_filters, options, expansion, items)
            .filter(|_| fields.0.is_empty() && unplaced == 0)
    }

    /// The numbers that come first in both forms, with their sizes in a header.
    fn leading_fields(&self) -> [(u64, usize); 4] {
        [
            (self.items, 8),
            (self.sub_filters.len() as u64, 4),
            (self.options.bits().into(), 4),
            (self.expansion.into(), 4),
        ]
    }

    pub(super) fn to_header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        put_fields(&mut header, &self.leading_fields());
        for sub_filter in &self.sub_filters {
            let fields = [
                (sub_filter.bytes.len() as u64, 8),
                (sub_filter.bits, 8),
                (sub_filter.items, 8),
                (sub_filter.error_rate.to_bits(), 8),
                (sub_filter.bits_per_item.to_bits(), 8),
                (sub_filter.hashes, 4),
                (sub_filter.capacity, 8),
                (sub_filter.log2_bits, 1),
            ];
            put_fields(&mut header, &fields);
        }
        header
    }
}

impl Value for Chain {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        self.leading_fields().into_iter().for_each(|(number, _)| out.unsigned(number));
        for sub_filter in &self.sub_filters {
            out.unsigned(sub_filter.capacity);
            out.double(sub_filter.error_rate);
            out.unsigned(sub_filter.hashes);
            out.double(sub_filter.bits_per_item);
            out.unsigned(sub_filter.bits);
            out.unsigned(sub_filter.log2_bits);
            out.bytes(&sub_filter.bytes);
            out.unsigned(sub_filter.items);
        }
    }

    fn memory_usage(&self) -> usize {
        let blocks = self.sub_filters.iter().map(|sub_filter| block_size(sub_filter.bytes.len()));
        block_size(size_of_val(&self.sub_filters[..])) + blocks.sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.sub_filters.len() + self.byte_count() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.sub_filters);
        defrag.each_leaf(&mut self.sub_filters, |defrag, it| defrag.slice(&mut it.bytes))
    }
}
