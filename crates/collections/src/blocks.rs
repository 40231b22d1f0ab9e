//! A fixed-length array, kept in allocations of one size.
//!
//! The segments of a hash table fill evenly, so they all outgrow a size at about the same time.
//! Were each segment one allocation, every such wave would leave a table's worth of memory behind
//! in a size class that nothing asks for again. What one segment frees here, the next one takes.
//!
//! The pointers to the blocks are thin, so that they share a cache line with the length.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ops::{Index, IndexMut};
use std::ptr::NonNull;

use crate::defrag::Defrag;
use crate::{block_size, prefetch};

/// Up to `COUNT` blocks of `LEN` items. The last block in use has the remaining items, however few
/// or many.
#[repr(C)]
pub(crate) struct Blocks<T, const LEN: usize, const COUNT: usize> {
    len: usize,
    /// The blocks. Each block is a boxed slice of [`Self::block_len`] items.
    starts: [NonNull<T>; COUNT],
}

// SAFETY: `Blocks` owns its items, as boxes would.
unsafe impl<T: Send, const LEN: usize, const COUNT: usize> Send for Blocks<T, LEN, COUNT> {}
// SAFETY: as above.
unsafe impl<T: Sync, const LEN: usize, const COUNT: usize> Sync for Blocks<T, LEN, COUNT> {}

impl<T, const LEN: usize, const COUNT: usize> Blocks<T, LEN, COUNT> {
    /// `item` is given each index.
    pub(crate) fn new(len: usize, item: impl Fn(usize) -> T) -> Self {
        let starts = std::array::from_fn(|block| {
            let indexes = block * LEN..block * LEN + Self::block_len(len, block);
            NonNull::from(Box::leak(indexes.map(&item).collect::<Box<[T]>>())).cast()
        });
        Self { len, starts }
    }

    fn block_len(len: usize, block: usize) -> usize {
        let rest = len.saturating_sub(block * LEN);
        if block + 1 == COUNT { rest } else { rest.min(LEN) }
    }

    fn blocks(&self) -> [NonNull<[T]>; COUNT] {
        std::array::from_fn(|block| {
            NonNull::slice_from_raw_parts(self.starts[block], Self::block_len(self.len, block))
        })
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// An item's address, which is within a block if `index` is below the length.
    #[inline(always)]
    fn address(&self, index: usize) -> *mut T {
        let block = (index / LEN).min(COUNT - 1);
        self.starts[block].as_ptr().wrapping_add(index - block * LEN)
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        // SAFETY: the address is that of an item, which `self` owns.
        (index < self.len).then(|| unsafe { &*self.address(index) })
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        // SAFETY: as in `get`, and `self` is borrowed exclusively.
        (index < self.len).then(|| unsafe { &mut *self.address(index) })
    }

    /// Starts loading an item, which need not exist.
    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        prefetch(self.address(index));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: each block is a slice that `self` owns.
        self.blocks().into_iter().flat_map(|block| unsafe { block.as_ref() })
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.blocks().iter().map(|block| block_size(block.len() * size_of::<T>())).sum()
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) {
        for (block, start) in self.starts.iter_mut().enumerate() {
            let layout = Layout::array::<T>(Self::block_len(self.len, block));
            // SAFETY: each block came from a boxed slice of this length, and `self` is borrowed
            // exclusively.
            unsafe { defrag.block(start, layout.expect("the block is already in memory")) }
        }
    }
}

impl<T, const LEN: usize, const COUNT: usize> Drop for Blocks<T, LEN, COUNT> {
    fn drop(&mut self) {
        for block in self.blocks() {
            // SAFETY: each block came from a box, and is not used again.
            drop(unsafe { Box::from_raw(block.as_ptr()) });
        }
    }
}

impl<T: Clone, const LEN: usize, const COUNT: usize> Clone for Blocks<T, LEN, COUNT> {
    fn clone(&self) -> Self {
        Self::new(self.len, |index| self[index].clone())
    }
}

impl<T, const LEN: usize, const COUNT: usize> Index<usize> for Blocks<T, LEN, COUNT> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        self.get(index).expect("the index is within the blocks")
    }
}

impl<T, const LEN: usize, const COUNT: usize> IndexMut<usize> for Blocks<T, LEN, COUNT> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.get_mut(index).expect("the index is within the blocks")
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn holds_any_number_of_items_in_order() {
        for len in 0..20 {
            let mut blocks = Blocks::<usize, 4, 3>::new(len, |_| 0);
            (0..len).for_each(|index| blocks[index] = index);
            assert_eq!((blocks.len(), blocks.get(len)), (len, None));
            assert!(blocks.iter().copied().eq(0..len));
        }
    }

    #[test]
    fn each_item_is_dropped_once() {
        let item = Rc::new(());
        let blocks = Blocks::<_, 4, 3>::new(14, |_| Rc::clone(&item));
        assert_eq!(blocks.clone().iter().count(), 14);
        assert_eq!(Rc::strong_count(&item), 15);
        drop(blocks);
        assert_eq!(Rc::strong_count(&item), 1);
    }
}
