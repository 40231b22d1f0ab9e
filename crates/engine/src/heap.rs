//! The process's memory, as the engine sees it.

use std::sync::atomic::Ordering;

use crate::{Server, SharedState};

/// The default methods describe a process that does not count its memory.
pub trait Heap {
    /// The bytes of all blocks that the allocator has handed out.
    fn used(&self) -> usize {
        0
    }

    /// No less than [`used`](Self::used), and much cheaper where there are many threads.
    fn used_at_most(&self) -> usize {
        self.used()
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

#[derive(Default)]
pub struct HeapUsage {
    pub used: usize,
    pub peak: usize,
    /// What was in use before any data was loaded.
    pub at_startup: usize,
    pub resident: usize,
    /// How many disposed values have been freed.
    pub finished_frees: usize,
}

pub(crate) struct Uncounted;

impl Heap for Uncounted {}

impl Server {
    pub(crate) fn heap(&self) -> &dyn Heap {
        self.platform.heap()
    }

    /// By how many bytes the server exceeds `maxmemory`. No limit applies while it loads, nor
    /// during a pause, when the data must stay as it is, nor where the primary evicts.
    #[inline]
    pub fn excess_memory(&self, shared: &SharedState) -> usize {
        if shared.settings.maxmemory == 0
            || self.heap().used_at_most() <= shared.settings.maxmemory
            || shared.status.is_loading
            || shared.status.is_paused()
            || (shared.settings.replicaof.is_some() && shared.settings.replica_ignore_maxmemory)
        {
            return 0;
        }
        let unsent = self.unsent_to_replicas.load(Ordering::Relaxed);
        self.heap().used().saturating_sub(unsent).saturating_sub(shared.settings.maxmemory)
    }

    /// These bytes do not count for `maxmemory`, since evicting keys would only add to them.
    pub fn set_unsent_to_replicas(&self, bytes: usize) {
        self.unsent_to_replicas.store(bytes, Ordering::Relaxed);
    }
}
