//! An array's slices, by their first indexes, which are called bases.
//!
//! Most arrays have one slice. So the lowest is kept in place, and only the others are in a B-tree.

use std::collections::BTreeMap;
use std::mem;
use std::ops::RangeInclusive;

use super::slice::Slice;
use crate::block_size;
use crate::defrag::{Defrag, Progress};

#[derive(Clone, Default)]
pub(super) struct Directory {
    /// Empty only if the array is. No other slice is empty.
    lowest: Slice,
    lowest_base: u64,
    /// The slices are boxed, as even the smallest tree has room for eleven.
    higher: BTreeMap<u64, Box<Slice>>,
}

impl Directory {
    pub(super) fn len(&self) -> usize {
        usize::from(!self.lowest.is_empty()) + self.higher.len()
    }

    #[inline]
    pub(super) fn get(&self, base: u64) -> Option<&Slice> {
        if base == self.lowest_base {
            return Some(&self.lowest);
        }
        self.higher.get(&base).map(|slice| &**slice)
    }

    pub(super) fn last(&self) -> Option<(u64, &Slice)> {
        self.higher.last_key_value().map(|(&base, slice)| (base, &**slice)).or(self.first())
    }

    fn first(&self) -> Option<(u64, &Slice)> {
        (!self.lowest.is_empty()).then_some((self.lowest_base, &self.lowest))
    }

    pub(super) fn range(
        &self,
        bases: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, &Slice)> {
        let first = self.first().filter(|(base, _)| bases.contains(base));
        first.into_iter().chain(self.higher.range(bases).map(|(&base, slice)| (base, &**slice)))
    }

    /// The slice at `base`, to which the caller must add an element.
    #[inline]
    pub(super) fn get_or_insert(&mut self, base: u64) -> &mut Slice {
        if !self.lowest.is_empty() {
            if base > self.lowest_base {
                return self.higher.entry(base).or_default();
            } else if base < self.lowest_base {
                self.higher.insert(self.lowest_base, Box::new(mem::take(&mut self.lowest)));
            }
        }
        self.lowest_base = base;
        &mut self.lowest
    }

    /// Has `thin` take elements out of some slices, and drops the slices that it leaves empty.
    pub(super) fn thin_out(
        &mut self,
        bases: RangeInclusive<u64>,
        mut thin: impl FnMut(u64, &mut Slice),
    ) {
        if !self.lowest.is_empty() && bases.contains(&self.lowest_base) {
            thin(self.lowest_base, &mut self.lowest);
            if self.lowest.is_empty() {
                self.lowest = Slice::default();
            }
        }
        if self.higher.is_empty() {
            return;
        }
        let emptied = self.higher.extract_if(bases, |&base, slice| {
            thin(base, slice);
            slice.is_empty()
        });
        emptied.for_each(drop);
        if self.lowest.is_empty()
            && let Some((base, slice)) = self.higher.pop_first()
        {
            (self.lowest_base, self.lowest) = (base, *slice);
        }
        if self.higher.is_empty() {
            // An emptied tree keeps its root.
            self.higher = BTreeMap::new();
        }
    }

    /// The bytes that the directory points to, without the elements' own, judged by `samples` slices.
    pub(super) fn heap_size(&self, samples: usize) -> usize {
        let place = size_of::<(u64, Box<Slice>)>() + block_size(size_of::<Slice>());
        let sizes = self.higher.values().map(|slice| place + slice.heap_size());
        self.lowest.heap_size() + crate::extrapolate(sizes, self.higher.len(), samples)
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.small_tree(&mut self.higher, |_| &[]);
        defrag.each_position(|defrag, index| {
            if index <= u128::from(self.lowest_base) {
                self.lowest.defrag(defrag)?;
                return Ok(Some(u128::from(self.lowest_base) + 1));
            }
            let Some((&base, slice)) = self.higher.range_mut(index as u64..).next() else {
                return Ok(None);
            };
            defrag.boxed(slice);
            slice.defrag(defrag)?;
            Ok(Some(u128::from(base) + 1))
        })
    }
}
