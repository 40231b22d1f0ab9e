//! The process's memory. A program that uses this crate gets its global allocator, and can give
//! the engine a [`LazyFree`] as its [`Heap`](slotwise_engine::Heap).
//!
//! - `allocator`: mimalloc, with the count that `maxmemory` is compared with.
//! - `lazy_free`: the thread that frees large values and gives memory back to the system.
//! - `defrag`: the thread that has keys and values moved out of sparse pages.
//! - `growth`: when threads look for pages that other threads have emptied.
//! - `huge_pages`: turning memory in full use into huge pages.
//! - `resident`: how much of the process is in memory.

mod allocator;
pub mod defrag;
mod growth;
#[cfg(target_os = "linux")]
mod huge_pages;
mod lazy_free;
mod resident;

pub use allocator::suit_limit;
pub use lazy_free::{LazyFree, note_startup, release_pages_if_asked};
pub use slotwise_buffers::balance::count_as_shard;
