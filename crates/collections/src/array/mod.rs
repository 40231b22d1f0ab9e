//! A sparse array of byte strings, with 64-bit indexes.
//!
//! The indexes are cut into aligned slices, and a B-tree holds the slices that have elements. So a
//! high index costs no more than a low one, and work on a range skips its gaps. A slice that is
//! well filled is dense: a word per index. Any other lists the offsets that it uses. Numbers, and
//! strings shorter than a word, sit in the word itself.

mod content;
mod directory;
mod element;
mod frozen;
mod runs;
mod slice;
#[cfg(test)]
mod tests;

use std::ops::{ControlFlow, Range, RangeInclusive};

pub use content::{Content, Decimal};
use directory::Directory;
use element::Element;
use frozen::Unread;
pub use runs::Run;

use crate::Frozen;
use crate::defrag::{Defrag, Progress};
use crate::prefetch::{prefetch, prefetch_all};

/// The highest index, which leaves the length room in a `u64`.
pub const MAX_INDEX: u64 = u64::MAX - 1;

/// The counts of elements at which a slice may change form.
#[derive(Debug, Clone, Copy)]
pub struct ArrayLimits {
    /// A sparse slice with no more elements than this stays sparse.
    pub sparse_up_to: usize,
    /// A dense slice that is left with fewer than this becomes sparse.
    pub dense_down_to: usize,
}

/// How one slice is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SliceShape {
    pub is_dense: bool,
    pub count: usize,
    /// The cells allocated.
    pub capacity: usize,
}

#[derive(Clone)]
pub struct Array {
    slices: Directory,
    slice_size: u64,
    count: usize,
    element_heap_size: usize,
    frozen: Frozen<Unread>,
    /// Where the owner will append next. The array only stores it.
    pub cursor: u64,
}

impl Array {
    /// `slice_size` must be a power of two, up to 65,536.
    pub fn new(slice_size: usize) -> Self {
        assert!(slice_size.is_power_of_two() && slice_size <= 1 << u16::BITS);
        Self {
            slices: Directory::default(),
            slice_size: slice_size as u64,
            count: 0,
            element_heap_size: 0,
            frozen: Frozen::default(),
            cursor: 0,
        }
    }

    /// How many indexes have an element.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// One more than the highest index in use.
    pub fn len(&self) -> u64 {
        self.slices.last().map_or(0, |(base, slice)| base + slice.last_offset() as u64 + 1)
    }

    /// The bytes that the array points to, judged by `samples` of its slices.
    pub fn heap_size(&self, samples: usize) -> usize {
        self.element_heap_size + self.slices.heap_size(samples)
    }

    pub fn slice_size(&self) -> usize {
        self.slice_size as usize
    }

    pub fn slice_count(&self) -> usize {
        self.slices.len()
    }

    pub fn slices(&self) -> impl Iterator<Item = SliceShape> {
        self.slices.range(0..=MAX_INDEX).map(|(_, slice)| slice.shape())
    }

    /// The bytes of the elements that are too long for their cells.
    pub fn element_heap_size(&self) -> usize {
        self.element_heap_size
    }

    #[inline]
    pub fn get(&self, index: u64) -> Option<Content<'_>> {
        let base = self.base_of(index);
        self.slices.get(base)?.get((index - base) as usize).map(Element::content)
    }

    /// Starts loading the array's own fields, and reads none of them.
    pub fn prefetch(&self) {
        prefetch_all(std::slice::from_ref(self));
        prefetch(std::ptr::from_ref(self).wrapping_add(1).wrapping_byte_sub(1));
    }

    /// Starts loading the cell at `index`.
    pub fn prefetch_cell(&self, index: u64) {
        let base = self.base_of(index);
        if let Some(slice) = self.slices.get(base) {
            slice.prefetch((index - base) as usize);
        }
    }

    /// Sets an element. True if the index had no element. The index must not exceed [`MAX_INDEX`].
    #[inline]
    pub fn set(&mut self, index: u64, bytes: &[u8], limits: ArrayLimits) -> bool {
        assert!(index <= MAX_INDEX);
        if self.frozen.is_some() {
            self.preserve(index);
        }
        let (base, element) = (self.base_of(index), Element::new(bytes));
        self.element_heap_size += element.heap_size();
        let slice = self.slices.get_or_insert(base);
        let old = slice.set((index - base) as usize, element, limits);
        match &old {
            Some(old) => self.element_heap_size -= old.heap_size(),
            None => self.count += 1,
        }
        old.is_none()
    }

    /// Returns how many elements went. The range must not run backwards.
    pub fn remove(&mut self, indexes: RangeInclusive<u64>, limits: ArrayLimits) -> usize {
        if self.frozen.is_some() {
            self.preserve_range(indexes.clone());
        }
        let before = self.count;
        self.slices.thin_out(self.bases(&indexes), |base, slice| {
            slice.remove(offsets(base, &indexes), limits, |element| {
                self.count -= 1;
                self.element_heap_size -= element.heap_size();
            });
        });
        before - self.count
    }

    /// The elements in a range, with their indexes. The range must not run backwards.
    pub fn range(&self, indexes: RangeInclusive<u64>) -> impl Iterator<Item = (u64, Content<'_>)> {
        self.slices.range(self.bases(&indexes)).flat_map(move |(base, slice)| {
            slice
                .range(offsets(base, &indexes))
                .map(move |(offset, element)| (base + offset as u64, element.content()))
        })
    }

    /// Visits the elements from index `start` to `end`, both included, upwards or downwards.
    #[inline]
    pub fn walk<'a>(
        &'a self,
        [start, end]: [u64; 2],
        mut visit: impl FnMut(u64, Content<'a>) -> ControlFlow<()>,
    ) {
        let (indexes, is_upwards) = (start.min(end)..=start.max(end), start <= end);
        let mut slices = self.slices.range(self.bases(&indexes));
        while let Some((base, slice)) = if is_upwards { slices.next() } else { slices.next_back() }
        {
            let positions = slice.positions(offsets(base, &indexes));
            for step in 0..positions.len() {
                let at = if is_upwards { positions.start + step } else { positions.end - 1 - step };
                if let Some((offset, element)) = slice.at(at)
                    && visit(base + offset as u64, element.content()).is_break()
                {
                    return;
                }
            }
        }
    }

    #[inline]
    fn base_of(&self, index: u64) -> u64 {
        index & !(self.slice_size - 1)
    }

    /// The first indexes of the slices that overlap `indexes`.
    fn bases(&self, indexes: &RangeInclusive<u64>) -> RangeInclusive<u64> {
        self.base_of(*indexes.start())..=*indexes.end()
    }

    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.slices.defrag(defrag)
    }
}

/// What `indexes` covers of the slice at `base`, and perhaps offsets past its end.
fn offsets(base: u64, indexes: &RangeInclusive<u64>) -> Range<usize> {
    let last = (indexes.end() - base).min(u16::MAX.into());
    indexes.start().saturating_sub(base) as usize..last as usize + 1
}
