//! An array of rows of equal width, kept in blocks so that growing never copies more than one block.

use slotwise_collections::block_size;
use slotwise_collections::defrag::{Defrag, Progress};

use crate::Id;

/// A full block has more than half of this size, where the allocator rounds up least.
const MAX_BLOCK_SIZE: usize = 256 * 1024;

/// Also holds vectors that are searched with no graph.
#[derive(Clone)]
pub struct Rows<T> {
    /// All but the last are full, and none is empty.
    blocks: Vec<Vec<T>>,
    width: usize,
    /// A full block has two to this power of rows.
    shift: u32,
    len: Id,
}

impl<T> Rows<T> {
    pub fn new(width: usize) -> Self {
        let rows_per_block = MAX_BLOCK_SIZE / (width * size_of::<T>()).max(1);
        Self { blocks: Vec::new(), width, shift: rows_per_block.max(1).ilog2(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The row's block, and where the row starts in that block.
    #[inline]
    fn locate(&self, id: Id) -> (usize, usize) {
        ((id >> self.shift) as usize, (id & ((1 << self.shift) - 1)) as usize * self.width)
    }

    #[inline]
    pub fn row(&self, id: Id) -> &[T] {
        let (block, start) = self.locate(id);
        &self.blocks[block][start..start + self.width]
    }

    #[inline]
    pub(crate) fn row_mut(&mut self, id: Id) -> &mut [T] {
        let (block, start) = self.locate(id);
        &mut self.blocks[block][start..start + self.width]
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        let (block, start) = self.locate(self.len);
        if start == 0 {
            self.blocks.push(Vec::new());
        }
        let block = &mut self.blocks[block];
        if block.capacity() < start + self.width {
            block.reserve_exact(start.clamp(self.width, (self.width << self.shift) - start));
        }
        block.extend(row);
        assert_eq!(block.len(), start + self.width, "a row has the array's width");
        self.len += 1;
    }

    /// Removes a row, and puts the last row in its place.
    pub fn swap_remove(&mut self, id: Id) -> Vec<T> {
        self.len -= 1;
        let (block, start) = self.locate(self.len);
        let block = &mut self.blocks[block];
        let mut row: Vec<T> = block.drain(start..).collect();
        if block.is_empty() {
            self.blocks.pop();
        } else if block.len() <= block.capacity() / 4 {
            block.shrink_to(2 * block.len());
        }
        if id != self.len {
            self.row_mut(id).swap_with_slice(&mut row);
        }
        row
    }

    pub fn heap_size(&self) -> usize {
        heap_size_of(&self.blocks) + self.blocks.iter().map(heap_size_of).sum::<usize>()
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.blocks);
        defrag.each_leaf(&mut self.blocks, Defrag::vec)
    }

    /// As [`defrag`](Self::defrag), for cells that have allocations of their own.
    pub(crate) fn defrag_with(
        &mut self,
        defrag: &mut Defrag,
        mut defrag_cell: impl FnMut(&mut Defrag, &mut T),
    ) -> Progress {
        defrag.vec(&mut self.blocks);
        defrag.each(&mut self.blocks, |defrag, block| {
            defrag.vec(block);
            defrag.each_leaf(block, &mut defrag_cell)
        })
    }
}

pub(crate) fn heap_size_of<T>(vec: &Vec<T>) -> usize {
    block_size(vec.capacity() * size_of::<T>())
}
