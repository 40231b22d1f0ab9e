//! mimalloc, with a count of the bytes in use, each block at the size that it really takes.
//!
//! `build.rs` compiles mimalloc with size classes 8 bytes apart. The `mimalloc` crate still takes
//! every block to be aligned to 16, so stricter alignments than 8 go round it.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use mimalloc::{MiMalloc, sys};
use slotwise_buffers::balance::{self, count};
use slotwise_collections::{MAX_CLASS_SIZE, block_size};
use slotwise_config::{MAX_SHARDS, Settings};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

/// What every block is aligned to.
const WORD: usize = 8;

const _: () = assert!(MAX_SHARDS <= balance::MAX_THREADS);

pub(crate) fn bytes_in_use() -> usize {
    balance::data() + balance::buffers()
}

/// Huge pages speed up a large keyspace, but their unused ends cost each thread some megabytes,
/// which a small `maxmemory` cannot spare. Once switched off, huge pages stay off.
pub fn suit_limit(settings: &Settings) {
    const MIN_LIMIT_FOR_HUGE_PAGES: usize = 256 << 20;
    #[cfg(target_os = "linux")]
    if (1..MIN_LIMIT_FOR_HUGE_PAGES).contains(&settings.maxmemory) {
        crate::huge_pages::switch_off();
    }
}

#[inline]
fn taken(size: usize) -> isize {
    block_size(size) as isize
}

#[inline]
fn counted(block: *mut u8, bytes: isize) -> *mut u8 {
    if !block.is_null() {
        count(bytes);
    }
    block
}

// SAFETY: every block comes from mimalloc and goes back to it, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let block = unsafe {
            match layout.align() {
                ..=WORD => MiMalloc.alloc(layout),
                align => sys::mi_malloc_aligned(layout.size(), align).cast(),
            }
        };
        counted(block, taken(layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let block = unsafe {
            match layout.align() {
                ..=WORD => MiMalloc.alloc_zeroed(layout),
                align => sys::mi_zalloc_aligned(layout.size(), align).cast(),
            }
        };
        counted(block, taken(layout.size()))
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let growth = taken(size) - taken(layout.size());
        if growth >= 0 || layout.size() > MAX_CLASS_SIZE {
            // SAFETY: the caller's promises are passed on.
            let block = unsafe {
                match layout.align() {
                    ..=WORD => MiMalloc.realloc(block, layout, size),
                    align => sys::mi_realloc_aligned(block.cast(), size, align).cast(),
                }
            };
            return counted(block, growth);
        }
        // mimalloc would leave the block in the larger class, where it takes more than is counted.
        // SAFETY: the caller promises that the new layout is valid, and both blocks hold `size` bytes.
        unsafe {
            let smaller = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !smaller.is_null() {
                smaller.copy_from_nonoverlapping(block, size);
                self.dealloc(block, layout);
            }
            smaller
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-taken(layout.size()));
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// A free block that is set aside. It does not count as memory in use.
pub(crate) struct Spare(NonNull<u8>);

// SAFETY: nothing else points to the block, and any thread may free it.
unsafe impl Send for Spare {}

impl Spare {
    pub(crate) fn new(layout: Layout) -> Option<Self> {
        // SAFETY: a layout's alignment is a power of two.
        let block = unsafe { sys::mi_malloc_aligned(layout.size(), layout.align()) };
        NonNull::new(block.cast()).map(Self)
    }

    pub(crate) fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// Makes this a block of the global allocator's, for a `size` of the same class.
    pub(crate) fn put_to_use(self, size: usize) -> NonNull<u8> {
        count(taken(size));
        ManuallyDrop::new(self).0
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        // SAFETY: the block is mimalloc's, and is not used again.
        unsafe { sys::mi_free(self.0.as_ptr().cast()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_classes_are_the_allocators() {
        for size in 1..=MAX_CLASS_SIZE {
            assert_eq!(block_size(size), mimalloc::good_size(size), "for {size} bytes");
        }
    }

    #[test]
    fn blocks_are_aligned_as_asked() {
        for align in [8, 16, 64] {
            for size in (1..100).chain([1100, 3000, 20_000]) {
                let layout = Layout::from_size_align(size, align).unwrap();
                let longer = Layout::from_size_align(size + 8, align).unwrap();
                // SAFETY: no layout is empty, and each block is freed once, with its own.
                unsafe {
                    let blocks = [Counting.alloc(layout), Counting.alloc_zeroed(layout)];
                    assert!(blocks.iter().all(|block| block.addr() % align == 0), "{layout:?}");
                    for block in blocks.map(|block| Counting.realloc(block, layout, size + 8)) {
                        assert_eq!(block.addr() % align, 0, "{longer:?}");
                        Counting.dealloc(block, longer);
                    }
                }
            }
        }
    }
}
