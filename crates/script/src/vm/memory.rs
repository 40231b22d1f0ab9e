//! A Lua state's allocator. It enforces the memory limit, and recycles small blocks, because a
//! typical script spends much of its time making and freeing a few tables and short strings.
//!
//! Blocks come from the global allocator, but are not data, and so do not count towards `maxmemory`.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_buffers::balance::{exempt, taken};

/// Small blocks are rounded up to a multiple of this.
const STEP: usize = 16;
const MAX_SMALL: usize = 128;
/// How many bytes of freed small blocks are kept.
const MAX_SPARE: usize = 256 << 10;

/// How far a state's use may drift from what it has added to the total, which all threads share.
const MAX_UNREPORTED: usize = 32 << 10;

/// The memory of the states for EVAL and of those for libraries, as of the end of their latest calls.
pub(crate) static EVAL_MEMORY: AtomicUsize = AtomicUsize::new(0);
pub(crate) static FUNCTION_MEMORY: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn total_memory() -> usize {
    EVAL_MEMORY.load(Relaxed) + FUNCTION_MEMORY.load(Relaxed)
}

/// Larger requests fail, which keeps every layout valid.
const MAX_BLOCK: usize = isize::MAX as usize / 2;

#[inline]
fn layout(size: usize) -> Layout {
    Layout::from_size_align(size.next_multiple_of(STEP), align_of::<f64>())
        .expect("blocks are at most MAX_BLOCK")
}

/// Replaces a block of `old` bytes with one of `new` bytes by `change`. `old` is 0 for a new block.
#[inline]
fn as_buffer(old: usize, new: usize, change: impl FnOnce() -> *mut u8) -> *mut c_void {
    let [old, new] = [old, new].map(|size| taken::<u8>(layout(size).size()));
    exempt(new);
    let block = change();
    exempt(if block.is_null() { -new } else { -old });
    block.cast()
}

/// # Safety
/// `block` must have been allocated with the `layout` of `size`, and be unused from here on.
#[inline]
unsafe fn deallocate(block: *mut c_void, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(block.cast(), layout(size)) };
    exempt(-taken::<u8>(layout(size).size()));
}

pub(super) struct Memory {
    pub(super) used: usize,
    pub(super) limit: usize,
    /// By size class, a list of free blocks, each of which begins with the address of the next.
    spare: [*mut c_void; MAX_SMALL / STEP + 1],
    spare_bytes: usize,
    /// The total that this state counts in, and its share of that.
    total: &'static AtomicUsize,
    reported: usize,
}

impl Memory {
    pub(super) fn new(total: &'static AtomicUsize) -> Self {
        // Recycling would hide a use after free from valgrind, so tests/memcheck starts with no room for it.
        let is_checked = cfg!(debug_assertions) && std::env::var_os("SLOTWISE_MEMCHECK").is_some();
        Self {
            used: 0,
            limit: usize::MAX,
            spare: [ptr::null_mut(); _],
            spare_bytes: if is_checked { MAX_SPARE } else { 0 },
            total,
            reported: 0,
        }
    }

    #[inline]
    pub(super) fn report(&mut self) {
        if self.reported == 0 || self.used.abs_diff(self.reported) > MAX_UNREPORTED {
            self.total.fetch_add(self.used.wrapping_sub(self.reported), Relaxed);
            self.reported = self.used;
        }
    }

    /// Follows the contract of `lua_Alloc`.
    ///
    /// # Safety
    /// `block` must be null with an `old` size of 0, or have come from here with that size.
    #[inline]
    pub(super) unsafe fn resize(
        &mut self,
        block: *mut c_void,
        old: usize,
        new: usize,
    ) -> *mut c_void {
        if new > old && (new > MAX_BLOCK || new - old > self.limit.saturating_sub(self.used)) {
            return ptr::null_mut();
        }
        // SAFETY: every block was allocated with the `layout` of its size, and `new` is not 0 there.
        let resized = unsafe {
            match (old, new) {
                (0, 0) => ptr::null_mut(),
                (0, _) => self.allocate(new),
                (_, 0) => {
                    self.free(block, old);
                    ptr::null_mut()
                }
                _ => as_buffer(old, new, || {
                    alloc::realloc(block.cast(), layout(old), layout(new).size())
                }),
            }
        };
        if new == 0 || !resized.is_null() {
            self.used = self.used - old + new;
        }
        resized
    }

    #[inline]
    fn allocate(&mut self, size: usize) -> *mut c_void {
        let class = size.div_ceil(STEP);
        // SAFETY: a spare block holds the address of the next, and the size is not 0.
        unsafe {
            match self.spare.get_mut(class) {
                Some(first) if !first.is_null() => {
                    self.spare_bytes -= class * STEP;
                    ptr::replace(first, *first.cast())
                }
                _ => as_buffer(0, size, || alloc::alloc(layout(size))),
            }
        }
    }

    #[inline]
    unsafe fn free(&mut self, block: *mut c_void, size: usize) {
        let class = size.div_ceil(STEP);
        // SAFETY: the block has this layout, is unused from here on, and has room for an address.
        unsafe {
            match self.spare.get_mut(class) {
                Some(first) if self.spare_bytes < MAX_SPARE => {
                    self.spare_bytes += class * STEP;
                    *block.cast() = ptr::replace(first, block);
                }
                _ => deallocate(block, size),
            }
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.total.fetch_sub(self.reported, Relaxed);
        for (class, mut block) in self.spare.into_iter().enumerate() {
            while !block.is_null() {
                // SAFETY: a spare block has its class's size, and holds the address of the next.
                unsafe {
                    let spare = ptr::replace(&mut block, *block.cast());
                    deallocate(spare, class * STEP);
                }
            }
        }
    }
}
