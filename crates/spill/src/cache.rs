//! The pages that are in memory, in the order in which they came there.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Content, Page};

#[derive(Clone, Copy)]
pub(crate) enum Queue {
    /// Pages that are in no file yet.
    Dirty,
    /// Pages that have been read back.
    Clean,
}

pub(crate) struct Place(Queue, u64);

/// A page's lock is taken before a queue's, and no page is dropped under a queue's lock.
pub(crate) struct Cache<T: Content> {
    queues: [Mutex<BTreeMap<u64, Weak<Page<T>>>>; 2],
    sizes: [AtomicUsize; 2],
    numbers: AtomicU64,
}

impl<T: Content> Cache<T> {
    pub(crate) fn new() -> Self {
        Self { queues: Default::default(), sizes: Default::default(), numbers: AtomicU64::new(0) }
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    #[inline]
    pub(crate) fn size(&self, queue: Queue) -> usize {
        self.sizes[queue as usize].load(Relaxed)
    }

    pub(crate) fn enter(&self, page: &Arc<Page<T>>, queue: Queue) -> Place {
        let mut place = Place(queue, u64::MAX);
        self.sizes[queue as usize].fetch_add(page.size, Relaxed);
        self.requeue(page, &mut place);
        place
    }

    pub(crate) fn requeue(&self, page: &Arc<Page<T>>, Place(queue, number): &mut Place) {
        let mut pages = self.queues[*queue as usize].lock();
        pages.remove(&std::mem::replace(number, self.next_number()));
        pages.insert(*number, Arc::downgrade(page));
    }

    pub(crate) fn leave(&self, Place(queue, number): Place, size: usize) {
        self.queues[queue as usize].lock().remove(&number);
        self.sizes[queue as usize].fetch_sub(size, Relaxed);
    }

    /// The page that has been in a queue the longest. No other thread gets it, but it counts as
    /// cached until it [leaves](Self::leave).
    pub(crate) fn take_oldest(&self, queue: Queue) -> Option<Arc<Page<T>>> {
        let mut pages = self.queues[queue as usize].lock();
        std::iter::from_fn(|| pages.pop_first()).find_map(|(_, page)| page.upgrade())
    }
}
