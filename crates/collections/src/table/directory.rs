//! Which segment has a position: a cell for each value of the position's leading bits.
//!
//! In a table that is ordered by slot, one slot may have millions of keys and the others none. So the
//! cells there go no deeper than the slots, and a slot with several segments has *nested* cells of its
//! own. Within a slot positions are uniform, so there are only a few cells for each segment.

use super::POSITION_BITS;
use crate::defrag::Defrag;

/// Set in a cell that holds the depth and the offset of nested cells, in place of a segment.
const IS_NESTED: u32 = 1 << 31;
const OFFSET_BITS: u32 = 26;

#[derive(Clone)]
pub(super) struct Directory {
    cells: Vec<u32>,
    depth: u32,
    /// Segments that are deeper than this get nested cells.
    max_depth: u32,
    nested: Vec<u32>,
    /// How many of the nested cells no slot uses any more.
    unused: usize,
}

/// The nested cells of one slot.
#[derive(Clone, Copy)]
struct Nest {
    offset: usize,
    depth: u32,
}

impl Nest {
    #[inline(always)]
    fn of(cell: u32) -> Option<Self> {
        (cell & IS_NESTED != 0).then_some(Self {
            offset: (cell % (1 << OFFSET_BITS)) as usize,
            depth: (cell & !IS_NESTED) >> OFFSET_BITS,
        })
    }

    fn cell(self) -> u32 {
        assert!(self.offset < 1 << OFFSET_BITS, "so many segments fit in no memory");
        IS_NESTED | self.depth << OFFSET_BITS | self.offset as u32
    }

    #[inline(always)]
    fn len(self) -> usize {
        1 << self.depth
    }
}

impl Directory {
    /// Every position leads to segment 0.
    pub(super) fn new(max_depth: u32) -> Self {
        Self { cells: vec![0], depth: 0, max_depth, nested: Vec::new(), unused: 0 }
    }

    #[inline(always)]
    pub(super) fn segment_at(&self, position: u64) -> usize {
        let cell = self.cells[self.index_of(position)];
        Nest::of(cell).map_or(cell, |nest| self.nested[self.index_in(nest, position)]) as usize
    }

    /// How many leading bits it takes to tell apart the segments of the slot that has `position`.
    pub(super) fn depth_at(&self, position: u64) -> u32 {
        self.depth + Nest::of(self.cells[self.index_of(position)]).map_or(0, |nest| nest.depth)
    }

    /// Leads the positions that share `depth` leading bits with `base` to `segment`.
    pub(super) fn point(&mut self, base: u64, depth: u32, segment: usize) {
        while self.depth < depth.min(self.max_depth) {
            self.cells = self.cells.iter().flat_map(|&cell| [cell; 2]).collect();
            self.depth += 1;
        }
        let index = self.index_of(base);
        while self.depth_at(base) < depth {
            self.deepen_nest(index);
        }
        let count = 1 << (self.depth_at(base) - depth);
        let cells = match Nest::of(self.cells[index]) {
            Some(nest) => {
                let first = self.index_in(nest, base);
                &mut self.nested[first..]
            }
            None => &mut self.cells[index..],
        };
        cells[..count].fill(segment as u32);
    }

    /// Follows a merge at `position`, and drops the cells that no longer tell any segments apart.
    pub(super) fn trim(&mut self, position: u64) {
        let index = self.index_of(position);
        while let Some(nest) = Nest::of(self.cells[index])
            && halve(&mut self.nested[nest.offset..][..nest.len()])
        {
            let rest = Nest { depth: nest.depth - 1, ..nest };
            let is_gone = rest.depth == 0;
            self.cells[index] = if is_gone { self.nested[nest.offset] } else { rest.cell() };
            self.release(if is_gone { nest.len() } else { rest.len() });
        }
        while self.depth > 0 && halve(&mut self.cells) {
            self.depth -= 1;
            self.cells.truncate(1 << self.depth);
            self.cells.shrink_to_fit();
        }
    }

    pub(super) fn cell_count(&self) -> usize {
        self.cells.len() + self.nested.len()
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.vec(&mut self.cells);
        defrag.vec(&mut self.nested);
    }

    #[inline(always)]
    fn index_of(&self, position: u64) -> usize {
        (position >> (POSITION_BITS - self.depth)) as usize
    }

    #[inline(always)]
    fn index_in(&self, nest: Nest, position: u64) -> usize {
        nest.offset + (position >> (POSITION_BITS - self.depth - nest.depth)) as usize % nest.len()
    }

    fn deepen_nest(&mut self, index: usize) {
        let (old, offset) = (Nest::of(self.cells[index]), self.nested.len());
        match old {
            None => self.nested.extend([self.cells[index]; 2]),
            Some(old) => (old.offset..old.offset + old.len())
                .for_each(|cell| self.nested.extend([self.nested[cell]; 2])),
        }
        self.cells[index] = Nest { offset, depth: old.map_or(0, |old| old.depth) + 1 }.cell();
        self.release(old.map_or(0, Nest::len));
    }

    /// Notes that so many nested cells have fallen out of use, and closes the gaps once most have.
    fn release(&mut self, count: usize) {
        self.unused += count;
        if self.unused > self.nested.len() / 2 {
            let mut kept = Vec::with_capacity(self.nested.len() - self.unused);
            for cell in &mut self.cells {
                if let Some(nest) = Nest::of(*cell) {
                    *cell = Nest { offset: kept.len(), ..nest }.cell();
                    kept.extend_from_slice(&self.nested[nest.offset..][..nest.len()]);
                }
            }
            (self.nested, self.unused) = (kept, 0);
        }
    }
}

/// If the cells come in equal pairs, moves one of each pair to the first half, and says so.
fn halve(cells: &mut [u32]) -> bool {
    let are_paired = cells.as_chunks().0.iter().all(|[first, second]| first == second);
    if are_paired {
        (0..cells.len() / 2).for_each(|index| cells[index] = cells[index * 2]);
    }
    are_paired
}
