//! mimalloc, with a count of the bytes in use. Each shard thread counts in a cache line of its own.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use mimalloc::MiMalloc;
use slotwise_engine::MAX_SHARDS;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

/// Bytes allocated less bytes freed, which for one thread may well be negative.
#[repr(align(128))]
struct Balance(AtomicIsize);

static SHARD_BALANCES: [Balance; MAX_SHARDS] = [const { Balance(AtomicIsize::new(0)) }; MAX_SHARDS];
static OTHERS_BALANCE: Balance = Balance(AtomicIsize::new(0));

thread_local! {
    static OWN_BALANCE: Cell<Option<&'static Balance>> = const { Cell::new(None) };
}

/// Gives the calling thread the balance of `shard`, which no other thread may take.
pub(crate) fn count_as_shard(shard: usize) {
    OWN_BALANCE.set(Some(&SHARD_BALANCES[shard]));
}

pub(crate) fn bytes_in_use() -> usize {
    SHARD_BALANCES
        .iter()
        .chain([&OTHERS_BALANCE])
        .map(|balance| balance.0.load(Relaxed))
        .sum::<isize>()
        .max(0) as usize
}

#[inline]
fn count(bytes: isize) {
    match OWN_BALANCE.get() {
        Some(Balance(own)) => own.store(own.load(Relaxed) + bytes, Relaxed),
        None => _ = OTHERS_BALANCE.0.fetch_add(bytes, Relaxed),
    }
}

#[inline]
fn counted(block: *mut u8, bytes: isize) -> *mut u8 {
    if !block.is_null() {
        count(bytes);
    }
    block
}

// SAFETY: every call goes to `MiMalloc` unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        counted(unsafe { MiMalloc.alloc(layout) }, layout.size() as isize)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        counted(
            unsafe { MiMalloc.alloc_zeroed(layout) },
            layout.size() as isize,
        )
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        counted(
            unsafe { MiMalloc.realloc(block, layout, size) },
            size as isize - layout.size() as isize,
        )
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
