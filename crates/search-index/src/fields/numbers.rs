//! A NUMERIC field, and the documents' expiries.

use std::ops::{Bound, RangeInclusive};

use crate::store::{Lists, Sorted};
use crate::{DocId, Raw, Rejection, Statistics};

/// A number, as an integer of the same order. None is zero.
pub(crate) type Key = u64;

#[inline]
pub(crate) fn key_of(number: f64) -> Key {
    // Adding zero turns a negative zero into zero.
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

#[inline]
pub(crate) fn number_of(key: Key) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key & !(1 << 63) } else { !key })
}

pub(crate) fn key_range(min: Bound<f64>, max: Bound<f64>) -> RangeInclusive<Key> {
    let key = |bound, step, unbounded| match bound {
        Bound::Included(number) => key_of(number),
        Bound::Excluded(number) => key_of(number).saturating_add_signed(step),
        Bound::Unbounded => key_of(unbounded),
    };
    key(min, 1, f64::NEG_INFINITY).max(1)..=key(max, -1, f64::INFINITY)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub(crate) struct Entry {
    key: Key,
    pub(crate) doc: DocId,
}

#[derive(Debug)]
pub(crate) struct NumberIndex {
    pub(crate) keys: Lists<Key>,
    /// `None` under NOINDEX.
    order: Option<Sorted<Entry>>,
}

impl NumberIndex {
    pub(crate) fn new(is_indexed: bool) -> Self {
        Self { keys: Lists::new(0), order: is_indexed.then(Sorted::default) }
    }

    pub(crate) fn parse(values: &[Raw]) -> Result<Vec<Key>, Rejection> {
        const MAX_SHOWN_LEN: usize = 256;
        let mut keys = Vec::with_capacity(values.len());
        for value in values {
            match value {
                Raw::Number(number) => keys.push(key_of(*number)),
                Raw::Floats(numbers) => keys.extend(numbers.iter().copied().map(key_of)),
                Raw::Text(text) => {
                    let number =
                        str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
                    keys.push(key_of(number.filter(|number| !number.is_nan()).ok_or_else(
                        || {
                            let shown =
                                String::from_utf8_lossy(&text[..text.len().min(MAX_SHOWN_LEN)]);
                            Rejection::new(format!("Invalid numeric value: '{shown}'"))
                        },
                    )?));
                }
            }
        }
        Ok(keys)
    }

    pub(crate) fn put(&mut self, doc: DocId, keys: &[Key]) {
        if self.keys.get(doc).eq(keys.iter().copied()) {
            return;
        }
        if let Some(order) = &mut self.order {
            for entry in self.keys.get(doc).map(|key| Entry { key, doc }) {
                order.remove(|other| *other < entry);
            }
            for entry in keys.iter().map(|&key| Entry { key, doc }) {
                order.insert(entry, |other| *other < entry);
            }
        }
        self.keys.set(doc, keys);
    }

    /// The entries in a range, a block at a time. A document has one for each of its numbers.
    pub(crate) fn between(
        &self,
        range: &RangeInclusive<Key>,
    ) -> impl Iterator<Item = &[Entry]> + use<'_> {
        let (min, max) = (*range.start(), *range.end());
        self.order.iter().flat_map(move |order| {
            order.between(
                order.find(|entry| { entry.key } < min),
                order.find(|entry| { entry.key } <= max),
            )
        })
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.keys.heap_size() + self.order.as_ref().map_or(0, Sorted::heap_size)
    }

    pub(crate) fn count_into(&self, statistics: &mut Statistics) {
        statistics.records += self.order.as_ref().map_or(0, Sorted::len);
        statistics.inverted_size += self.order.as_ref().map_or(0, Sorted::heap_size);
        statistics.sortable_size += self.keys.heap_size();
    }
}
