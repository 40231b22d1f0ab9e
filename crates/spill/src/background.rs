//! A store's own threads: one evicts and gives disk space back, and the others read.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::Mutex;

use crate::{Content, Disk, Fetch, Page, Store};

/// More than one, so that a slow read holds up no other.
const READERS: usize = 2;
/// How often dead files are looked for, and a write that has failed is tried again.
const INTERVAL: Duration = Duration::from_millis(100);
/// The most pages that are evicted before disk space has its turn.
const MAX_ROUND: usize = 1024;

type Done<T> = Box<dyn FnOnce(Fetch<T>) + Send>;

enum Read<T: Content> {
    Fetch(Fetch<T>, Done<T>),
    Ahead(Weak<Page<T>>),
}

pub(crate) struct Background<T: Content> {
    writer: OnceLock<Thread>,
    /// Unbounded, because a shard must never wait. A page or a client has one read here at most.
    reads: (Sender<Read<T>>, Receiver<Read<T>>),
    /// The writers that wait until eviction has caught up.
    waiting: Mutex<Vec<(Fetch<T>, Done<T>)>>,
}

impl<T: Content> Background<T> {
    pub(crate) fn new() -> Self {
        Self { writer: OnceLock::new(), reads: unbounded(), waiting: Mutex::default() }
    }

    pub(crate) fn wake_writer(&self) {
        self.writer.get().into_iter().for_each(Thread::unpark);
    }

    fn send(&self, read: Read<T>) {
        self.reads.0.send(read).expect("the store has a receiver itself");
    }
}

impl<T: Content> Store<T> {
    /// Gives the store its disk, and leaves the background work to [`work`](Self::work).
    pub fn attach(&self, disk: Arc<dyn Disk>) {
        assert!(self.files.disk.set(disk).is_ok(), "a store has one disk");
    }

    /// Starts the threads, which keep the store for as long as the process lives.
    pub fn start_threads(self: &Arc<Self>) -> io::Result<()> {
        let store = Arc::clone(self);
        let writer = thread::Builder::new().name("spill-writer".into()).spawn(move || {
            loop {
                while store.write_behind() {}
                match store.has_limit() || store.files.size.load(Relaxed) > 0 {
                    true => thread::park_timeout(INTERVAL),
                    false => thread::park(),
                }
            }
        })?;
        self.background.writer.get_or_init(|| writer.thread().clone()).unpark();
        for store in vec![Arc::clone(self); READERS] {
            let read = move || store.background.reads.1.iter().for_each(|read| store.read(read));
            thread::Builder::new().name("spill-reader".into()).spawn(read)?;
        }
        Ok(())
    }

    /// Does in this thread all that the store's threads would.
    pub fn work(&self) {
        self.background.reads.1.try_iter().for_each(|read| self.read(read));
        while self.write_behind() {}
    }

    /// Reads the missing pages on another thread, and then calls `done`. If none is missing, that
    /// happens once eviction is not [behind](Self::is_behind).
    pub fn fetch(&self, fetch: Fetch<T>, done: impl FnOnce(Fetch<T>) + Send + 'static) {
        if fetch.is_complete() {
            self.background.waiting.lock().push((fetch, Box::new(done)));
            self.background.wake_writer();
        } else {
            self.background.send(Read::Fetch(fetch, Box::new(done)));
        }
    }

    pub(crate) fn read_ahead(&self, page: &Arc<Page<T>>) {
        self.background.send(Read::Ahead(Arc::downgrade(page)));
    }

    /// Reads one page, so that a long fetch takes turns with the others.
    fn read(&self, read: Read<T>) {
        match read {
            Read::Ahead(page) => drop(page.upgrade().map(|page| page.load())),
            Read::Fetch(mut fetch, done) => {
                fetch.advance(Page::load);
                match fetch.is_complete() {
                    true => done(fetch),
                    false => self.background.send(Read::Fetch(fetch, done)),
                }
            }
        }
    }

    /// One round of the writer's work. True if another should follow at once.
    fn write_behind(&self) -> bool {
        let (may_reclaim_more, mut evicted) = (self.files.reclaim(), 0);
        if self.is_above(-1) {
            while evicted < MAX_ROUND && self.is_above(-2) && self.evict_one() {
                evicted += 1;
                self.release_writers();
            }
        } else {
            self.is_stuck.store(false, Relaxed);
        }
        self.release_writers();
        may_reclaim_more || evicted == MAX_ROUND
    }

    fn release_writers(&self) {
        if !self.is_behind() {
            let waiting = std::mem::take(&mut *self.background.waiting.lock());
            waiting.into_iter().for_each(|(fetch, done)| done(fetch));
        }
    }
}
