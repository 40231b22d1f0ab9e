//! The process's memory, as the engine sees it.

use std::sync::Weak;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::{Server, SharedState};

/// More unwritten chunks than a snapshot's own walk leaves.
const MAX_CHUNKS_PER_SHARD: usize = 4;

/// [`Heap::data_at_most`] is too high by less than this for each shard.
const AMPLE_PER_SHARD: usize = 1 << 20;

/// The default methods describe a process that does not count its memory.
pub trait Heap {
    /// The bytes that `maxmemory` bounds: all allocated blocks but those of buffers.
    fn data(&self) -> usize {
        0
    }

    /// No less than [`data`](Self::data), and much cheaper where there are many threads.
    fn data_at_most(&self) -> usize {
        self.data()
    }

    /// A figure that rises and falls with the data that the calling thread allocates and frees.
    fn own_data(&self) -> isize {
        self.data() as isize
    }

    /// How many [disposed](crate::Platform::dispose) values have yet to be freed.
    fn pending_frees(&self) -> usize {
        0
    }

    /// Costs a system call.
    fn usage(&self) -> HeapUsage {
        HeapUsage::default()
    }

    /// Gives unused memory back to the system.
    fn purge(&self) {}

    /// The allocator's own statistics, in its own format.
    fn allocator_report(&self) -> String {
        String::new()
    }
}

#[derive(Clone, Copy, Default)]
pub struct HeapUsage {
    pub used: usize,
    /// The part of `used` that does not count for `maxmemory`.
    pub buffers: usize,
    pub peak: usize,
    /// When the peak was seen, as Unix time in seconds.
    pub peak_time: u64,
    /// What was in use before any data was loaded.
    pub at_startup: usize,
    pub resident: usize,
    /// The part of `resident` that no file backs: the allocator's pages, and a few for stacks.
    pub anonymous: usize,
    /// How many disposed values have been freed.
    pub finished_frees: usize,
}

/// Deleted data that the snapshot in progress still keeps in memory.
#[derive(Default)]
pub(crate) struct Retained {
    /// The number of flushed tables that have yet to be saved.
    pub(crate) tables: AtomicUsize,
    /// Each chunk that has yet to be written holds a strong reference.
    pub(crate) chunks: Mutex<Weak<()>>,
}

pub(crate) struct Uncounted;

impl Heap for Uncounted {}

impl Server {
    #[inline]
    pub fn heap(&self) -> &dyn Heap {
        self.platform.heap()
    }

    /// Whether deleted data still takes memory: on its way to be freed, or kept for a snapshot. A
    /// snapshot saves each victim first, so evicting faster than the file is written would free nothing.
    pub fn is_freeing(&self) -> bool {
        self.retains_flushed_tables()
            || self.heap().pending_frees() > 0
            || self.retained.chunks.lock().strong_count()
                > MAX_CHUNKS_PER_SHARD * (self.shard_count() + 1)
    }

    /// Whether flushed tables stay in memory until the snapshot in progress has walked them.
    pub fn retains_flushed_tables(&self) -> bool {
        self.retained.tables.load(Ordering::Acquire) > 0
    }

    /// How much more data `maxmemory` allows, or by how many bytes the data exceeds it. Far from the limit,
    /// the answer may be too low by half.
    #[inline]
    pub fn free_memory(&self, shared: &SharedState) -> Result<usize, usize> {
        if !shared.enforces_maxmemory() {
            return Ok(usize::MAX / 2);
        }
        let limit = shared.settings.maxmemory;
        match limit.saturating_sub(self.heap().data_at_most()) {
            free if free > self.shard_count() * AMPLE_PER_SHARD => Ok(free),
            _ => {
                // No key must go for streams' entries that are about to leave memory anyway.
                let data = self.heap().data().saturating_sub(self.spill().outgoing());
                limit.checked_sub(data).ok_or_else(|| data - limit)
            }
        }
    }

    #[inline]
    pub fn excess_memory(&self, shared: &SharedState) -> usize {
        self.free_memory(shared).err().unwrap_or(0)
    }
}
