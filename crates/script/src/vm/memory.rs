//! Where a Lua state's memory comes from, and how much all states have. `build/heap.c` enforces the
//! limit and recycles small blocks.
//!
//! Blocks come from the global allocator, but are not data, and so do not count towards `maxmemory`.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_buffers::balance::{exempt, taken};

/// How many bytes of freed small blocks a state keeps.
const MAX_SPARE: usize = 256 << 10;

/// How far a state's use may drift from what it has added to the total, which all threads share.
const MAX_UNREPORTED: usize = 32 << 10;

/// The memory of the states for EVAL and of those for libraries, as of the end of their latest calls.
pub(crate) static EVAL_MEMORY: AtomicUsize = AtomicUsize::new(0);
pub(crate) static FUNCTION_MEMORY: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn total_memory() -> usize {
    EVAL_MEMORY.load(Relaxed) + FUNCTION_MEMORY.load(Relaxed)
}

/// Recycling would hide a use after free from valgrind, so under tests/memcheck there is no room for it.
pub(super) fn spare_room() -> usize {
    let is_checked = cfg!(debug_assertions) && std::env::var_os("SLOTWISE_MEMCHECK").is_some();
    if is_checked { 0 } else { MAX_SPARE }
}

/// Follows the contract of `lua_Alloc`.
///
/// # Safety
/// `block` must be null with an `old` size of 0, or have come from here with that size.
pub(super) unsafe extern "C" fn allocate(
    _: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    let layout = |size| Layout::from_size_align(size, align_of::<f64>());
    let (Ok(old_layout), Ok(new_layout)) = (layout(old), layout(new)) else {
        return ptr::null_mut();
    };
    exempt(taken::<u8>(new));
    // SAFETY: the caller's promise, and no block is asked for with a size of 0.
    let resized = unsafe {
        match (old, new) {
            (0, 0) => ptr::null_mut(),
            (0, _) => alloc::alloc(new_layout),
            (_, 0) => {
                alloc::dealloc(block.cast(), old_layout);
                ptr::null_mut()
            }
            _ => alloc::realloc(block.cast(), old_layout, new),
        }
    };
    let has_failed = new != 0 && resized.is_null();
    exempt(-taken::<u8>(if has_failed { new } else { old }));
    resized.cast()
}

/// One state's share of a total.
pub(super) struct Share {
    total: &'static AtomicUsize,
    reported: usize,
}

impl Share {
    pub(super) fn of(total: &'static AtomicUsize) -> Self {
        Self { total, reported: 0 }
    }

    #[inline]
    pub(super) fn report(&mut self, used: usize) {
        if self.reported == 0 || used.abs_diff(self.reported) > MAX_UNREPORTED {
            self.total.fetch_add(used.wrapping_sub(self.reported), Relaxed);
            self.reported = used;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.total.fetch_sub(self.reported, Relaxed);
    }
}
