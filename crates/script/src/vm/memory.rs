//! A Lua state's allocator. It enforces the memory limit, and recycles small blocks, because a
//! typical script spends much of its time making and freeing a few tables and short strings.
//!
//! Blocks come from the C heap, so that, as in Redis, Lua's garbage is no part of `maxmemory`.

use std::ffi::c_void;
use std::ptr;

/// Small blocks are rounded up to a multiple of this.
const STEP: usize = 16;
const MAX_SMALL: usize = 128;
/// How many bytes of freed small blocks are kept.
const MAX_SPARE: usize = 256 << 10;

pub(super) struct Memory {
    pub(super) used: usize,
    pub(super) limit: usize,
    /// By size class, a list of free blocks, each of which begins with the address of the next.
    spare: [*mut c_void; MAX_SMALL / STEP + 1],
    spare_bytes: usize,
}

impl Memory {
    pub(super) fn new() -> Self {
        Self {
            used: 0,
            limit: usize::MAX,
            spare: [ptr::null_mut(); _],
            spare_bytes: 0,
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
        if new > old && new - old > self.limit.saturating_sub(self.used) {
            return ptr::null_mut();
        }
        // SAFETY: every block is from `malloc`, and a small one has its class's full size.
        let resized = unsafe {
            match (old, new) {
                (0, 0) => ptr::null_mut(),
                (0, _) => self.allocate(new),
                (_, 0) => {
                    self.free(block, old);
                    ptr::null_mut()
                }
                _ => libc::realloc(block, new.next_multiple_of(STEP)),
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
        // SAFETY: a spare block holds the address of the next.
        unsafe {
            match self.spare.get_mut(class) {
                Some(first) if !first.is_null() => {
                    self.spare_bytes -= class * STEP;
                    ptr::replace(first, *first.cast())
                }
                _ => libc::malloc(class * STEP),
            }
        }
    }

    #[inline]
    unsafe fn free(&mut self, block: *mut c_void, size: usize) {
        let class = size.div_ceil(STEP);
        // SAFETY: the block is from `malloc`, unused from here on, and large enough for an address.
        unsafe {
            match self.spare.get_mut(class) {
                Some(first) if self.spare_bytes < MAX_SPARE => {
                    self.spare_bytes += class * STEP;
                    *block.cast() = ptr::replace(first, block);
                }
                _ => libc::free(block),
            }
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for mut block in self.spare {
            while !block.is_null() {
                // SAFETY: a spare block is from `malloc`, and holds the address of the next.
                unsafe { libc::free(ptr::replace(&mut block, *block.cast())) };
            }
        }
    }
}
