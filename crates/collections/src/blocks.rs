//! A fixed-length array, kept in allocations of one size.
//!
//! The segments of a hash table fill evenly, so they all outgrow a size at about the same time.
//! Were each segment one allocation, every such wave would leave a table's worth of memory behind
//! in a size class that nothing asks for again. What one segment frees here, the next one takes.
//!
//! The pointers to the blocks are short, so that they share a cache line with the length.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::ptr::{self, NonNull};

use crate::defrag::Defrag;
use crate::short_pointer::ShortPointer;
use crate::{block_size, prefetch};

/// Up to `COUNT` blocks of `LEN` items. The last block in use has the remaining items, however few
/// or many.
#[repr(C)]
pub(crate) struct Blocks<T, const LEN: usize, const COUNT: usize> {
    len: u16,
    /// The blocks. Each block is a boxed slice of [`Self::block_len`] items.
    starts: [ShortPointer; COUNT],
    owns: PhantomData<T>,
}

impl<T, const LEN: usize, const COUNT: usize> Blocks<T, LEN, COUNT> {
    /// `item` is given each index.
    pub(crate) fn new(len: usize, item: impl Fn(usize) -> T) -> Self {
        let starts = std::array::from_fn(|block| {
            let indexes = block * LEN..block * LEN + Self::block_len(len, block);
            ShortPointer::new(Box::into_raw(indexes.map(&item).collect::<Box<[T]>>()).cast::<T>())
        });
        Self { len: len.try_into().expect("a segment is small"), starts, owns: PhantomData }
    }

    fn block_len(len: usize, block: usize) -> usize {
        let rest = len.saturating_sub(block * LEN);
        if block + 1 == COUNT { rest } else { rest.min(LEN) }
    }

    fn blocks(&self) -> [*mut [T]; COUNT] {
        std::array::from_fn(|block| {
            ptr::slice_from_raw_parts_mut(
                self.starts[block].get(),
                Self::block_len(self.len(), block),
            )
        })
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len.into()
    }

    /// An item's address, which is within a block if `index` is below the length.
    #[inline(always)]
    fn address(&self, index: usize) -> *mut T {
        let block = (index / LEN).min(COUNT - 1);
        self.starts[block].get::<T>().wrapping_add(index - block * LEN)
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        // SAFETY: the address is that of an item, which `self` owns.
        (index < self.len()).then(|| unsafe { &*self.address(index) })
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        // SAFETY: as in `get`, and `self` is borrowed exclusively.
        (index < self.len()).then(|| unsafe { &mut *self.address(index) })
    }

    /// The items from `index` to the end of its block, which are none if there is no such item.
    #[inline(always)]
    pub(crate) fn onward(&self, index: usize) -> &[T] {
        if index >= self.len() {
            return &[];
        }
        let block = (index / LEN).min(COUNT - 1);
        let len = block * LEN + Self::block_len(self.len(), block) - index;
        // SAFETY: the address is that of an item which `self` owns, and its block has `len` from there on.
        unsafe { std::slice::from_raw_parts(self.address(index), len) }
    }

    /// Starts loading an item, which need not exist.
    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        prefetch(self.address(index));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: each block is a slice that `self` owns.
        self.blocks().into_iter().flat_map(|block| unsafe { &*block })
    }

    pub(crate) fn heap_size(&self) -> usize {
        let (whole, size) = ((self.len() / LEN).min(COUNT - 1), size_of::<T>());
        whole * block_size(LEN * size) + block_size((self.len() - whole * LEN) * size)
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) {
        for (block, items) in self.blocks().into_iter().enumerate() {
            let mut start = NonNull::new(items.cast::<T>()).expect("a box is not null");
            let layout = Layout::array::<T>(items.len()).expect("the block is already in memory");
            // SAFETY: each block came from a boxed slice of this length, and `self` is borrowed
            // exclusively.
            unsafe { defrag.block(&mut start, layout) }
            self.starts[block] = ShortPointer::new(start.as_ptr());
        }
    }
}

impl<T, const LEN: usize, const COUNT: usize> Drop for Blocks<T, LEN, COUNT> {
    fn drop(&mut self) {
        for block in self.blocks() {
            // SAFETY: each block came from a box, and is not used again.
            drop(unsafe { Box::from_raw(block) });
        }
    }
}

impl<T: Clone, const LEN: usize, const COUNT: usize> Clone for Blocks<T, LEN, COUNT> {
    fn clone(&self) -> Self {
        Self::new(self.len(), |index| self[index].clone())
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
            for index in 0..=len {
                let end = if index < 8 { (index + 1).next_multiple_of(4).min(len) } else { len };
                assert!(blocks.onward(index).iter().copied().eq(index..end));
            }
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
