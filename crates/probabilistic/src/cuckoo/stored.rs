//! A cuckoo filter as Redis stores it, and the header of its chunks.
//!
//! Before version 4, only the numbers of sub-filters, buckets and items came ahead of the slots, and
//! all sub-filters were of one size.

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use super::{Chain, Cuckoo, MAX_BUCKET_SIZE, MAX_ITERATIONS, MAX_SUB_FILTERS, Shape, SubFilter};
use crate::common::BYTES_PER_EFFORT;
use crate::fields::{Fields, put_fields};
use crate::filter::MAX_EXPANSION;

pub(crate) static TYPE: Type = Type::new("MBbloomCF", 4, &load).propagating_copies_whole();

pub(super) const HEADER_SIZE: usize = 38;

impl Shape {
    pub(crate) fn is_valid(&self) -> bool {
        self.buckets.is_power_of_two()
            && (1..=MAX_BUCKET_SIZE).contains(&self.bucket_size)
            && (1..=MAX_ITERATIONS).contains(&self.max_iterations)
            && self.expansion <= MAX_EXPANSION
    }

    fn allows(&self, sub_filters: u64) -> bool {
        self.is_valid() && (1..=MAX_SUB_FILTERS as u64).contains(&sub_filters)
    }
}

fn load(input: &mut Input) -> Result<Cuckoo, Malformed> {
    let is_early = input.version() < 4;
    let (count, buckets, items) = (input.unsigned()?, input.unsigned()?, input.unsigned()?);
    let mut or_early = |early| if is_early { Ok(early) } else { input.unsigned() };
    let shape = Shape {
        buckets,
        items,
        removals: or_early(0)?,
        bucket_size: or_early(2)?,
        max_iterations: or_early(20)?,
        expansion: or_early(1)?,
    };
    if !shape.allows(count) {
        return Err(Malformed("a cuckoo filter's parameters are out of range"));
    }
    let sub_filters = (0..count).map(|_| {
        let buckets = if is_early { buckets } else { input.unsigned()? };
        let slots: Box<[u8]> = input.bytes()?.into();
        if buckets == 0 || buckets.checked_mul(shape.bucket_size) != Some(slots.len() as u64) {
            return Err(Malformed("a cuckoo filter's sub-filter has the wrong size"));
        }
        Ok(SubFilter { buckets, bucket_size: shape.bucket_size as usize, slots })
    });
    let mut sub_filters: Vec<_> = sub_filters.collect::<Result<_, _>>()?;
    sub_filters.shrink_to_fit();
    Ok(Cuckoo::Redis(Chain { shape, sub_filters }))
}

impl Chain {
    pub(super) fn from_header(header: &[u8]) -> Option<Self> {
        let mut fields = Fields(header);
        let (items, buckets, removals) = (fields.take(8)?, fields.take(8)?, fields.take(8)?);
        let (count, bucket_size) = (fields.take(8)?, fields.take(2)?);
        let (max_iterations, expansion) = (fields.take(2)?, fields.take(2)?);
        let shape = Shape { buckets, bucket_size, max_iterations, expansion, items, removals };
        shape.allows(count).then(|| Self::new(shape, count))?
    }

    pub(super) fn to_header(&self) -> Vec<u8> {
        let Shape { buckets, bucket_size, max_iterations, expansion, items, removals } = self.shape;
        let (mut header, count) = (Vec::new(), self.sub_filters.len() as u64);
        put_fields(&mut header, &[(items, 8), (buckets, 8), (removals, 8), (count, 8)]);
        put_fields(&mut header, &[(bucket_size, 2), (max_iterations, 2), (expansion, 2)]);
        header
    }
}

impl Value for Chain {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        let Shape { buckets, bucket_size, max_iterations, expansion, items, removals } = self.shape;
        let count = self.sub_filters.len() as u64;
        for number in [count, buckets, items, removals, bucket_size, max_iterations, expansion] {
            out.unsigned(number);
        }
        for sub_filter in &self.sub_filters {
            out.unsigned(sub_filter.buckets);
            out.bytes(&sub_filter.slots);
        }
    }

    fn memory_usage(&self) -> usize {
        let blocks = self.sub_filters.iter().map(|sub_filter| block_size(sub_filter.slots.len()));
        block_size(size_of_val(&self.sub_filters[..])) + blocks.sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.sub_filters.len() + self.byte_count() / BYTES_PER_EFFORT
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.sub_filters);
        defrag.each_leaf(&mut self.sub_filters, |defrag, it| defrag.slice(&mut it.slots))
    }
}
