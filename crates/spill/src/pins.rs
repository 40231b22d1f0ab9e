//! The pages that one reader uses.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use elsa::FrozenBTreeMap;

use crate::{Content, Page, Pinned, Unreadable};

/// Keeps each page that is read through it in memory. A page that cannot be had reads as absent, so
/// a reader must [`check`](Self::check) before it relies on what it has read.
pub struct Pins<T: Content> {
    pinned: FrozenBTreeMap<u64, Pinned<T>>,
    /// The cold pages that were asked for. `None` if those are read at once.
    missing: Option<RefCell<BTreeMap<u64, Arc<Page<T>>>>>,
    failure: OnceCell<Unreadable>,
}

impl<T: Content> Pins<T> {
    /// For a reader that waits for the disk.
    #[inline]
    pub fn new() -> Self {
        Self { pinned: FrozenBTreeMap::new(), missing: None, failure: OnceCell::new() }
    }

    /// For a trial of a read, which only finds out what to [fetch](Self::into_fetch).
    pub fn without_waiting() -> Self {
        Self { missing: Some(RefCell::default()), ..Self::new() }
    }

    pub fn get(&self, page: &Arc<Page<T>>) -> Option<&T> {
        let loaded = match self.pinned.get(&page.id) {
            Some(loaded) => loaded,
            None => self.pinned.insert(page.id, page.in_memory().or_else(|| self.miss(page))?),
        };
        let note = |failure: &&Unreadable| _ = self.failure.set(Unreadable::clone(failure));
        loaded.content.as_ref().inspect_err(note).ok()
    }

    fn miss(&self, page: &Arc<Page<T>>) -> Option<Pinned<T>> {
        if let Some(missing) = &self.missing {
            missing.borrow_mut().insert(page.id, Arc::clone(page));
            return None;
        }
        page.store.reads_in_place.fetch_add(1, Relaxed);
        Some(page.load())
    }

    /// Whether a trial has met a cold page.
    pub fn lacks_pages(&self) -> bool {
        self.missing.as_ref().is_some_and(|missing| !missing.borrow().is_empty())
    }

    #[inline]
    pub fn check(&self) -> Result<(), Unreadable> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn into_fetch(self) -> Fetch<T> {
        let missing = self.missing.unwrap_or_default().into_inner().into_values().rev().collect();
        Fetch { pinned: self.pinned.into_map().into_values().collect(), missing }
    }
}

impl<T: Content> Default for Pins<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The pages that a read will need. Once [fetched](crate::Store::fetch), they are in memory until
/// this is dropped.
pub struct Fetch<T: Content> {
    pinned: Vec<Pinned<T>>,
    /// The first to be read is last.
    missing: Vec<Arc<Page<T>>>,
}

impl<T: Content> Fetch<T> {
    /// Reads one more page with `load`. False if there was none left.
    pub(crate) fn advance(&mut self, load: impl Fn(&Arc<Page<T>>) -> Pinned<T>) -> bool {
        self.missing.pop().map(|page| self.pinned.push(load(&page))).is_some()
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.missing.is_empty()
    }

    /// Reads the pages in this thread, past the cache.
    pub fn complete(&mut self) {
        while self.advance(|page| page.load_once()) {}
    }
}
