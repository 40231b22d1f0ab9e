//! The limit on memory, and keeping to it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::Content;
use crate::background::Background;
use crate::cache::{Cache, Queue};
use crate::files::Files;

/// Eviction begins this far below the limit, and ends twice as far below, so that writers rarely
/// wait and the evicting thread is rarely woken.
const MAX_HEADROOM: usize = 8 << 20;
/// Nobody waits for the eviction of less than this, whatever the limit.
const MIN_BACKLOG: usize = 1 << 20;
/// The most pages that a writer evicts at a time, or others could keep it at that for ever.
const MAX_CATCH_UP: usize = 8;
/// Pages that have been read back may keep one in so many bytes of the limit.
const CLEAN_SHARE_DIVISOR: usize = 4;
/// A reader gets a page of read-ahead for so many bytes of the limit, up to the most.
const LIMIT_PER_PAGE_AHEAD: usize = 4 << 20;
const MAX_PAGES_AHEAD: usize = 8;

/// In bytes. Zero means no limit.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub memory: usize,
    pub disk: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// What counts towards the limit: the cached pages, and all [`Share`]s.
    pub memory: usize,
    /// The memory that the cold pages would take.
    pub cold: usize,
    /// The size of the files.
    pub disk: u64,
    /// The pages read, and those among them for which a reader has waited in place.
    pub reads: u64,
    pub reads_in_place: u64,
    pub read_errors: u64,
    pub write_errors: u64,
    /// The latest write has failed or met the limit, so pages stay in memory.
    pub is_stuck: bool,
}

pub struct Store<T: Content> {
    pub(crate) cache: Cache<T>,
    pub(crate) files: Files<T>,
    pub(crate) background: Background<T>,
    limit: AtomicUsize,
    /// The sum of all [`Share`]s.
    unpaged: AtomicUsize,
    /// The part of that which has come out of pages, and is about to go back into them.
    reopened: AtomicUsize,
    pub(crate) pages: AtomicUsize,
    pub(crate) cold: AtomicUsize,
    pub(crate) reads_in_place: AtomicU64,
    pub(crate) is_stuck: AtomicBool,
    pub(crate) exempt: fn(isize),
}

impl<T: Content> Store<T> {
    /// A store with no limits. `exempt` is told of the memory that only readers keep.
    pub fn new(exempt: fn(isize)) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::new(),
            files: Files::new(),
            background: Background::new(),
            limit: AtomicUsize::new(usize::MAX),
            unpaged: AtomicUsize::new(0),
            reopened: AtomicUsize::new(0),
            pages: AtomicUsize::new(0),
            cold: AtomicUsize::new(0),
            reads_in_place: AtomicU64::new(0),
            is_stuck: AtomicBool::new(false),
            exempt,
        })
    }

    pub fn set_limits(&self, Limits { memory, disk }: Limits) {
        self.limit.store(if memory == 0 { usize::MAX } else { memory }, Relaxed);
        self.files.limit.store(if disk == 0 { u64::MAX } else { disk }, Relaxed);
        self.background.wake_writer();
    }

    pub fn stats(&self) -> Stats {
        Stats {
            memory: self.memory(),
            cold: self.cold.load(Relaxed),
            disk: self.files.size.load(Relaxed),
            reads: self.files.reads.load(Relaxed),
            reads_in_place: self.reads_in_place.load(Relaxed),
            read_errors: self.files.read_errors.load(Relaxed),
            write_errors: self.files.write_errors.load(Relaxed),
            is_stuck: self.is_stuck.load(Relaxed),
        }
    }

    /// Sets the counts of reads and errors back to zero.
    pub fn reset_stats(&self) {
        let Files { reads, read_errors, write_errors, .. } = &self.files;
        for count in [reads, &self.reads_in_place, read_errors, write_errors] {
            count.store(0, Relaxed);
        }
    }

    #[inline]
    pub fn has_limit(&self) -> bool {
        self.limit.load(Relaxed) != usize::MAX
    }

    #[inline]
    pub fn has_pages(&self) -> bool {
        self.pages.load(Relaxed) > 0
    }

    #[inline]
    pub fn has_cold_pages(&self) -> bool {
        self.cold.load(Relaxed) > 0
    }

    /// How many pages to [expect](crate::Page::expect) ahead of a reader.
    pub fn pages_ahead(&self) -> usize {
        MAX_PAGES_AHEAD.min(self.limit.load(Relaxed) / LIMIT_PER_PAGE_AHEAD)
    }

    /// Whether eviction is short of pages, so that owners should make even small ones.
    #[inline]
    pub fn wants_pages(&self) -> bool {
        self.has_limit() && self.is_above(-1) && self.cache.size(Queue::Dirty) < MAX_HEADROOM
    }

    /// The memory beyond the limit that is on its way to the disk.
    #[inline]
    pub fn outgoing(&self) -> usize {
        if !self.has_limit() || self.is_stuck.load(Relaxed) {
            return 0;
        }
        let queued = self.cache.size(Queue::Dirty) + self.reopened.load(Relaxed);
        queued.min(self.memory().saturating_sub(self.limit.load(Relaxed)))
    }

    /// Whether the disk has so little to do that pages can be made of old data without holding up writers.
    pub fn is_idle(&self) -> bool {
        self.cache.size(Queue::Dirty) < MIN_BACKLOG / 2
    }

    /// Whether writers should wait for eviction.
    #[inline]
    pub fn is_behind(&self) -> bool {
        self.is_behind_by(0)
    }

    /// For a writer that cannot wait elsewhere: if eviction is far behind, evicts in this thread.
    pub fn catch_up(&self) {
        (0..MAX_CATCH_UP).find(|_| !(self.is_behind_by(1) && self.evict_one()));
    }

    #[inline]
    fn is_behind_by(&self, headrooms: isize) -> bool {
        let backlog = MIN_BACKLOG << headrooms;
        self.has_limit()
            && self.cache.size(Queue::Dirty) > backlog
            && self.is_above(headrooms)
            && !self.is_stuck.load(Relaxed)
    }

    fn memory(&self) -> usize {
        self.unpaged.load(Relaxed) + self.cache.size(Queue::Dirty) + self.cache.size(Queue::Clean)
    }

    /// Whether the memory is above the limit plus so many times its headroom.
    pub(crate) fn is_above(&self, headrooms: isize) -> bool {
        let limit = self.limit.load(Relaxed);
        let headroom = MAX_HEADROOM.min(limit / 16) as isize;
        self.memory() > limit.saturating_add_signed(headrooms * headroom)
    }

    /// Follows a page's coming into the cache. Does what takes no disk, and has the rest done.
    pub(crate) fn relieve(&self) {
        while self.is_above(-1) && self.has_spare_clean_pages() && self.evict_from(Queue::Clean) {}
        if self.is_above(-1) && !self.is_stuck.load(Relaxed) {
            self.background.wake_writer();
        }
    }

    fn has_spare_clean_pages(&self) -> bool {
        self.cache.size(Queue::Clean) > self.limit.load(Relaxed) / CLEAN_SHARE_DIVISOR
    }

    /// False if no page could go.
    pub(crate) fn evict_one(&self) -> bool {
        (!self.has_spare_clean_pages() && self.evict_from(Queue::Dirty))
            || self.evict_from(Queue::Clean)
    }

    fn evict_from(&self, queue: Queue) -> bool {
        let Some(page) = self.cache.take_oldest(queue) else { return false };
        if let Queue::Clean = queue {
            return page.evict().is_ok();
        }
        if page.is_expected.swap(false, Relaxed) {
            page.requeue();
            return true;
        }
        let outcome = page.evict().inspect_err(|_| page.requeue());
        match (&outcome, self.is_stuck.swap(outcome.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "Stream entries stay in memory"),
            (Ok(()), true) => tracing::info!("Stream entries go to disk again"),
            _ => {}
        }
        outcome.is_ok()
    }
}

/// Memory that is in no page, and counts towards a store's limit until it is dropped.
pub struct Share<T: Content> {
    store: Option<Arc<Store<T>>>,
    bytes: usize,
    reopened: usize,
}

impl<T: Content> Share<T> {
    pub fn new(store: Option<&Arc<Store<T>>>) -> Self {
        Self { store: store.cloned(), bytes: 0, reopened: 0 }
    }

    #[inline]
    pub fn store(&self) -> Option<&Arc<Store<T>>> {
        self.store.as_ref()
    }

    /// Notes that something which took `old` bytes now takes `new`.
    #[inline]
    pub fn resize(&mut self, old: usize, new: usize) {
        if let Some(store) = self.store.as_ref().filter(|_| old != new) {
            self.bytes = self.bytes + new - old;
            store.unpaged.fetch_add(new.wrapping_sub(old), Relaxed);
        }
    }

    /// Notes that so many bytes are about to come out of a page, until [`close`](Self::close).
    pub fn reopen(&mut self, bytes: usize) {
        if let Some(store) = &self.store {
            self.reopened += bytes;
            store.reopened.fetch_add(bytes, Relaxed);
        }
    }

    pub fn close(&mut self) {
        if let Some(store) = self.store.as_ref().filter(|_| self.reopened > 0) {
            store.reopened.fetch_sub(std::mem::take(&mut self.reopened), Relaxed);
        }
    }
}

impl<T: Content> Default for Share<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T: Content> Drop for Share<T> {
    fn drop(&mut self) {
        self.resize(self.bytes, 0);
        self.close();
    }
}
