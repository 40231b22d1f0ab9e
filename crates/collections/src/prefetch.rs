//! A hint that memory is about to be read.
#![allow(unsafe_code)]

pub(crate) const CACHE_LINE: usize = 64;

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and has no effect that the program can observe.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and has no effect that the program can observe.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Starts loading every cache line of `items`.
#[inline(always)]
pub fn prefetch_all<T>(items: &[T]) {
    for offset in (0..size_of_val(items)).step_by(CACHE_LINE) {
        prefetch(items.as_ptr().wrapping_byte_add(offset));
    }
}

/// Starts loading items that will be read from the front.
#[inline(always)]
pub(crate) fn prefetch_front<T>(items: &[T]) {
    /// Past this many bytes, the processor's own prefetcher has caught on.
    const MAX_BYTES: usize = 512;
    prefetch_all(&items[..items.len().min(MAX_BYTES / size_of::<T>())]);
}
