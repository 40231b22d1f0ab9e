//! `malloc` and its kin over the server's own allocator, so that `maxmemory` counts modules' data.
//!
//! C frees without saying how much, so each block starts with its size.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// The room for a block's size, which keeps the bytes after it aligned for any type.
const HEADER: usize = 16;

/// Memory that the module got from here, and has not yet freed.
#[repr(transparent)]
pub(crate) struct Block(NonNull<u8>);

fn layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(HEADER)?, HEADER).ok()
}

/// # Safety
/// `start` must be null, or a new allocation with the layout for `size`.
unsafe fn label(start: *mut u8, size: usize) -> Option<NonNull<u8>> {
    let start = NonNull::new(start)?;
    // SAFETY: the allocation is aligned, and at least as long as the header.
    unsafe {
        start.cast().write(size);
        Some(start.add(HEADER))
    }
}

pub(crate) fn allocate(size: usize) -> Option<NonNull<u8>> {
    // SAFETY: the layout is not empty.
    unsafe { label(alloc::alloc(layout(size)?), size) }
}

pub(crate) fn allocate_zeroed(size: usize) -> Option<NonNull<u8>> {
    // SAFETY: the layout is not empty.
    unsafe { label(alloc::alloc_zeroed(layout(size)?), size) }
}

/// A block with `bytes`, and a zero after them.
pub(crate) fn copy(bytes: &[u8]) -> Option<NonNull<u8>> {
    let block = allocate(bytes.len() + 1)?;
    // SAFETY: the block is new, and has room for both.
    unsafe {
        block.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        block.add(bytes.len()).write(0);
    }
    Some(block)
}

impl Block {
    pub(crate) fn size(&self) -> usize {
        // SAFETY: `label` has put the size there.
        unsafe { self.0.sub(HEADER).cast().read() }
    }

    /// On failure the block stays as it was.
    pub(crate) fn resize(self, size: usize) -> Option<NonNull<u8>> {
        let (old, new) = (layout(self.size())?, layout(size)?);
        // SAFETY: that is the allocation's start and layout, and the new layout is valid.
        unsafe { label(alloc::realloc(self.0.sub(HEADER).as_ptr(), old, new.size()), size) }
    }

    pub(crate) fn free(self) {
        let layout = layout(self.size()).expect("it was allocated with this layout");
        // SAFETY: that is the allocation's start and layout.
        unsafe { alloc::dealloc(self.0.sub(HEADER).as_ptr(), layout) }
    }
}
