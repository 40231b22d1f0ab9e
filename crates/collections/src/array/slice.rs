//! The elements of one aligned span of indexes, addressed by their offset in it.
//!
//! Both forms keep cells in order of offset, and differ only in how a cell's offset is known. The
//! first and the last cell are never empty.

use std::collections::VecDeque;
use std::ops::Range;

use super::element::Element;
use super::{ArrayLimits, SliceShape};
use crate::defrag::{Defrag, Progress};
use crate::prefetch::{prefetch, prefetch_front};

/// A slice becomes dense when it would need at most this many cells per element.
const DENSE_SPREAD: usize = 2;
/// A slice becomes sparse when it needs more than this many cells per element.
const SPARSE_SPREAD: usize = 4;

#[derive(Clone)]
enum Form {
    /// The offset of each cell. No cell is empty.
    Sparse(Vec<u16>),
    /// A cell for every offset from `first` on.
    Dense { first: usize },
}

#[derive(Clone)]
pub(super) struct Slice {
    cells: VecDeque<Option<Element>>,
    form: Form,
    count: usize,
}

impl Default for Slice {
    fn default() -> Self {
        Self { cells: VecDeque::new(), form: Form::Sparse(Vec::new()), count: 0 }
    }
}

impl Slice {
    /// The bytes that the slice points to, without its elements' allocations.
    pub(super) fn heap_size(&self) -> usize {
        let offsets = match &self.form {
            Form::Sparse(offsets) => offsets.capacity() * size_of::<u16>(),
            Form::Dense { .. } => 0,
        };
        let cells = self.cells.capacity() * size_of::<Option<Element>>();
        crate::block_size(offsets) + crate::block_size(cells)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn shape(&self) -> SliceShape {
        SliceShape {
            is_dense: matches!(self.form, Form::Dense { .. }),
            count: self.count,
            capacity: self.cells.capacity(),
        }
    }

    /// The slice must not be empty.
    pub(super) fn last_offset(&self) -> usize {
        self.offset_of(self.cells.len() - 1)
    }

    #[inline]
    pub(super) fn get(&self, offset: usize) -> Option<&Element> {
        let position = match &self.form {
            Form::Sparse(offsets) => offsets.binary_search(&(offset as u16)).ok()?,
            Form::Dense { first } => offset.checked_sub(*first)?,
        };
        self.cells.get(position)?.as_ref()
    }

    /// Starts loading what a lookup of `offset` reads.
    pub(super) fn prefetch(&self, offset: usize) {
        match &self.form {
            Form::Sparse(offsets) => {
                prefetch_front(offsets);
                prefetch_front(self.cells.as_slices().0);
            }
            Form::Dense { first } => {
                if let Some(cell) = self.cells.get(offset.wrapping_sub(*first)) {
                    prefetch(cell);
                }
            }
        }
    }

    pub(super) fn range(&self, offsets: Range<usize>) -> impl Iterator<Item = (usize, &Element)> {
        self.positions(offsets).filter_map(|position| self.at(position))
    }

    /// The cells at `offsets`, in the two pieces that a ring has.
    pub(super) fn cells(&self, offsets: Range<usize>) -> [&[Option<Element>]; 2] {
        let (Range { start, end }, (front, back)) =
            (self.positions(offsets), self.cells.as_slices());
        let turn = front.len();
        [
            &front[start.min(turn)..end.min(turn)],
            &back[start.saturating_sub(turn)..end.saturating_sub(turn)],
        ]
    }

    /// A cell's offset and element, unless the cell is empty.
    #[inline]
    pub(super) fn at(&self, position: usize) -> Option<(usize, &Element)> {
        self.cells[position].as_ref().map(|element| (self.offset_of(position), element))
    }

    /// Sets an element, and returns the element that was there.
    #[inline]
    pub(super) fn set(
        &mut self,
        offset: usize,
        element: Element,
        limits: ArrayLimits,
    ) -> Option<Element> {
        if let Form::Dense { first } = self.form {
            let span = self.last_offset().max(offset) - first.min(offset) + 1;
            if span > SPARSE_SPREAD * (self.count + 1) {
                self.make_sparse();
            }
        }
        let old = self.make_cell(offset).replace(element);
        self.count += usize::from(old.is_none());
        if matches!(self.form, Form::Sparse(_))
            && self.count > limits.sparse_up_to
            && self.last_offset() - self.offset_of(0) < DENSE_SPREAD * self.count
        {
            self.make_dense();
        }
        old
    }

    /// Hands each removed element to `removed`.
    pub(super) fn remove(
        &mut self,
        offsets: Range<usize>,
        limits: ArrayLimits,
        mut removed: impl FnMut(Element),
    ) {
        let positions = self.positions(offsets);
        let taken = self.cells.range_mut(positions.clone()).filter_map(Option::take);
        for element in taken {
            self.count -= 1;
            removed(element);
        }
        match &mut self.form {
            Form::Sparse(offsets) => {
                offsets.drain(positions.clone());
                self.cells.drain(positions);
            }
            Form::Dense { first } => {
                while self.cells.pop_front_if(|cell| cell.is_none()).is_some() {
                    *first += 1;
                }
                while self.cells.pop_back_if(|cell| cell.is_none()).is_some() {}
                if self.count < limits.dense_down_to
                    || self.cells.len() > SPARSE_SPREAD * self.count
                {
                    self.make_sparse();
                }
            }
        }
        if !self.is_empty() && self.cells.len() < self.cells.capacity() / 4 {
            self.cells.shrink_to(2 * self.cells.len());
            if let Form::Sparse(offsets) = &mut self.form {
                offsets.shrink_to(2 * offsets.len());
            }
        }
    }

    #[inline]
    fn offset_of(&self, position: usize) -> usize {
        match &self.form {
            Form::Sparse(offsets) => offsets[position].into(),
            Form::Dense { first } => first + position,
        }
    }

    /// Which cells have these offsets.
    pub(super) fn positions(&self, offsets: Range<usize>) -> Range<usize> {
        let cells_before = |offset: usize| match &self.form {
            Form::Sparse(offsets) => offsets.partition_point(|&other| usize::from(other) < offset),
            Form::Dense { first } => offset.saturating_sub(*first).min(self.cells.len()),
        };
        cells_before(offsets.start)..cells_before(offsets.end)
    }

    #[inline]
    fn make_cell(&mut self, offset: usize) -> &mut Option<Element> {
        let position = match &mut self.form {
            Form::Sparse(offsets) => {
                offsets.binary_search(&(offset as u16)).unwrap_or_else(|position| {
                    offsets.insert(position, offset as u16);
                    self.cells.insert(position, None);
                    position
                })
            }
            Form::Dense { first } => {
                while offset < *first {
                    self.cells.push_front(None);
                    *first -= 1;
                }
                let position = offset - *first;
                if position >= self.cells.len() {
                    self.cells.resize_with(position + 1, || None);
                }
                position
            }
        };
        &mut self.cells[position]
    }

    fn make_sparse(&mut self) {
        let offsets = self.range(0..usize::MAX).map(|(offset, _)| offset as u16).collect();
        self.form = Form::Sparse(offsets);
        self.cells.retain(Option::is_some);
        self.cells.shrink_to_fit();
    }

    fn make_dense(&mut self) {
        let first = self.offset_of(0);
        // A power of two, so that doubling ends at exactly the size of a full slice.
        let mut cells =
            VecDeque::with_capacity((self.last_offset() - first + 1).next_power_of_two());
        for position in 0..self.cells.len() {
            cells.resize_with(self.offset_of(position) - first, || None);
            cells.push_back(self.cells[position].take());
        }
        self.cells = cells;
        self.form = Form::Dense { first };
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        if let Form::Sparse(offsets) = &mut self.form {
            defrag.vec(offsets);
        }
        defrag.deque(&mut self.cells);
        defrag.each_leaf(&mut self.cells, |defrag, cell| {
            if let Some(element) = cell {
                element.defrag(defrag);
            }
        })
    }
}
