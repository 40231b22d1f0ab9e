//! A page, and its content while that is in memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use parking_lot::Mutex;

use crate::Store;
use crate::cache::{Place, Queue};
use crate::files::Extent;

/// What a page holds.
pub trait Content: Send + Sync + Sized + 'static {
    fn encode(&self, out: &mut Vec<u8>);
    /// Gets exactly the bytes that `encode` wrote.
    fn decode(bytes: &[u8]) -> Self;
}

/// Why a page could not be read from its file.
#[derive(Clone, Debug)]
pub struct Unreadable(Arc<io::Error>);

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "stream entries cannot be read from disk: {}", self.0)
    }
}

impl From<Unreadable> for io::Error {
    fn from(failure: Unreadable) -> Self {
        Self::other(failure.to_string())
    }
}

pub struct Page<T: Content> {
    pub(crate) store: Arc<Store<T>>,
    pub(crate) id: u64,
    /// The memory that the content takes.
    pub(crate) size: usize,
    pub(crate) state: Mutex<State<T>>,
    /// Whether a reader is on its way to the page.
    pub(crate) is_expected: AtomicBool,
}

pub(crate) struct State<T> {
    /// The content and its place in the cache, unless the page is cold.
    pub(crate) cached: Option<(Pinned<T>, Place)>,
    /// Finds the content for as long as anyone has it.
    loaded: Weak<Loaded<T>>,
    /// Absent while the page is dirty.
    pub(crate) extent: Option<Extent>,
}

/// Keeps the outcome of reading a page in memory, where the page's other readers find it too.
pub type Pinned<T> = Arc<Loaded<T>>;

pub struct Loaded<T> {
    pub content: Result<T, Unreadable>,
    size: usize,
    /// Content that only readers keep is their working memory, and no data.
    is_exempt: AtomicBool,
    exempt: fn(isize),
}

impl<T> Loaded<T> {
    fn set_exempt(&self, is_exempt: bool) {
        let change = isize::from(is_exempt) - isize::from(self.is_exempt.swap(is_exempt, Relaxed));
        (self.exempt)(change * self.size as isize);
    }
}

impl<T> Drop for Loaded<T> {
    fn drop(&mut self) {
        self.set_exempt(false);
    }
}

impl<T: Content> Page<T> {
    /// `size` is the memory that `content` takes.
    pub fn new(store: &Arc<Store<T>>, content: T, size: usize) -> Arc<Self> {
        let page = Arc::new(Self {
            store: Arc::clone(store),
            id: store.cache.next_number(),
            size,
            state: Mutex::new(State { cached: None, loaded: Weak::new(), extent: None }),
            is_expected: AtomicBool::new(false),
        });
        store.pages.fetch_add(1, Relaxed);
        store.cold.fetch_add(size, Relaxed);
        page.admit(&page.share(Ok(content)));
        page
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The memory that the page takes now, apart from its readers' pins.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + if self.state.lock().cached.is_some() { self.size } else { 0 }
    }

    /// The content, if it can be had without waiting.
    pub(crate) fn in_memory(&self) -> Option<Pinned<T>> {
        self.state.lock().loaded.upgrade()
    }

    /// Reads the page if need be, in this thread, and leaves it in the cache.
    pub fn load(self: &Arc<Self>) -> Pinned<T> {
        let pinned = self.load_once();
        self.admit(&pinned);
        pinned
    }

    /// As [`load`](Self::load), for a reader that passes over everything, and would flush the cache.
    pub fn load_once(&self) -> Pinned<T> {
        let location = {
            let state = self.state.lock();
            match state.loaded.upgrade() {
                Some(pinned) => return pinned,
                None => state.extent.as_ref().expect("a cold page is in a file").location(),
            }
        };
        let content = self.store.files.read(&location).and_then(|stored| {
            let bytes =
                lz4_flex::block::decompress_size_prepended(&stored).map_err(io::Error::other)?;
            Ok(T::decode(&bytes))
        });
        self.share(content.map_err(|error| Unreadable(Arc::new(error))))
    }

    /// Has the page read in the background, or kept in memory for a while longer.
    pub fn expect(self: &Arc<Self>) {
        if !self.is_expected.load(Relaxed) {
            self.is_expected.store(true, Relaxed);
            if self.in_memory().is_none() {
                self.store.read_ahead(self);
            }
        }
    }

    /// Lets other readers find `content`, unless one of them has read the page meanwhile.
    fn share(&self, content: Result<T, Unreadable>) -> Pinned<T> {
        let mut state = self.state.lock();
        state.loaded.upgrade().unwrap_or_else(|| {
            let size = if content.is_ok() { self.size } else { 0 };
            let (is_exempt, exempt) = (AtomicBool::new(false), self.store.exempt);
            let pinned = Arc::new(Loaded { content, size, is_exempt, exempt });
            pinned.set_exempt(true);
            state.loaded = Arc::downgrade(&pinned);
            pinned
        })
    }

    fn admit(self: &Arc<Self>, pinned: &Pinned<T>) {
        let mut state = self.state.lock();
        if state.cached.is_some() || pinned.content.is_err() {
            return;
        }
        let queue = if state.extent.is_some() { Queue::Clean } else { Queue::Dirty };
        state.cached = Some((Arc::clone(pinned), self.store.cache.enter(self, queue)));
        pinned.set_exempt(false);
        self.store.cold.fetch_sub(self.size, Relaxed);
        drop(state);
        self.store.relieve();
    }

    /// Puts a cached page at the end of its queue.
    pub(crate) fn requeue(self: &Arc<Self>) {
        if let Some((_, place)) = &mut self.state.lock().cached {
            self.store.cache.requeue(self, place);
        }
    }

    /// Writes the page to a file unless it is in one, and takes it out of the cache.
    pub(crate) fn evict(self: &Arc<Self>) -> io::Result<()> {
        let dirty = match &*self.state.lock() {
            State { cached: Some((pinned, _)), extent: None, .. } => Some(Arc::clone(pinned)),
            _ => None,
        };
        if let Some(Ok(content)) = dirty.as_ref().map(|pinned| &pinned.content) {
            let mut bytes = Vec::with_capacity(self.size);
            content.encode(&mut bytes);
            let extent =
                self.store.files.write(self, &lz4_flex::block::compress_prepend_size(&bytes))?;
            self.state.lock().extent = Some(extent);
        }
        drop(dirty);
        let mut state = self.state.lock();
        if let Some((pinned, place)) = state.cached.take() {
            self.store.cache.leave(place, self.size);
            self.store.cold.fetch_add(self.size, Relaxed);
            self.is_expected.store(false, Relaxed);
            pinned.set_exempt(true);
            // Even a weak reference takes memory, and most pages stay cold.
            if Arc::strong_count(&pinned) == 1 {
                state.loaded = Weak::new();
            }
        }
        Ok(())
    }
}

impl<T: Content> Drop for Page<T> {
    fn drop(&mut self) {
        self.store.pages.fetch_sub(1, Relaxed);
        match self.state.get_mut().cached.take() {
            Some((pinned, place)) => {
                self.store.cache.leave(place, self.size);
                pinned.set_exempt(true);
            }
            None => _ = self.store.cold.fetch_sub(self.size, Relaxed),
        }
    }
}
