//! Counts of runs. Each thread writes its own, and INFO adds them up.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::per_thread::{Generation, Slot};

#[derive(Default)]
pub(crate) struct Statistics {
    threads: Mutex<Vec<Arc<Counts>>>,
    generation: Generation,
}

/// Unproven runs, then proven ones, on a cache line of their own.
#[derive(Default)]
#[repr(align(128))]
struct Counts([AtomicU64; 2]);

thread_local! {
    static COUNTS: Slot<Arc<Counts>> = const { RefCell::new(None) };
}

impl Statistics {
    #[inline]
    pub(crate) fn count_run(&self, proven: bool) {
        let counts = self
            .generation
            .view(&COUNTS, || Arc::clone(self.threads.lock().push_mut(Arc::default())));
        let count = &counts.0[usize::from(proven)];
        count.store(count.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    pub(crate) fn runs(&self, proven: bool) -> u64 {
        self.threads
            .lock()
            .iter()
            .map(|counts| counts.0[usize::from(proven)].load(Ordering::Relaxed))
            .sum()
    }
}
