//! The containers that an index is made of. Nothing here knows of schemas or queries.

mod bits;
mod column;
mod dictionary;
mod doc_set;
mod interner;
mod postings;
mod sorted;
pub(crate) mod varint;

pub(crate) use bits::{Bits, Mask};
pub(crate) use column::{Column, Lists};
pub(crate) use dictionary::Dictionary;
pub(crate) use doc_set::DocSet;
pub(crate) use interner::Interner;
pub(crate) use postings::{
    Cursor, Draft, Occurrence, Occurrences, Posting, Postings, SHORT_FIELDS,
};
pub(crate) use sorted::Sorted;

/// How many documents share a page of a [`Column`] or a [`Mask`], and are evaluated together.
pub(crate) const PAGE: usize = 4096;

/// The number of a document's page, and its slot in that page.
#[inline]
pub(crate) fn page_and_slot(id: u32) -> (usize, usize) {
    (id as usize / PAGE, id as usize % PAGE)
}

/// The bytes that a value owns beyond its own size. Takes constant time, so that a [`Column`] can keep a total.
pub(crate) trait HeapSize {
    fn heap_size(&self) -> usize {
        0
    }
}

impl HeapSize for () {}
impl HeapSize for u32 {}
impl HeapSize for u64 {}
impl HeapSize for f32 {}

impl<T: Copy> HeapSize for Box<[T]> {
    fn heap_size(&self) -> usize {
        slotwise_collections::block_size(size_of_val::<[T]>(self))
    }
}

/// The first eight bytes, as a number that is never greater for bytes that sort earlier.
#[inline]
pub(crate) fn leading_bytes(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => bytes
            .iter()
            .enumerate()
            .fold(0, |all, (at, &byte)| all | u64::from(byte) << (56 - 8 * at)),
    }
}
