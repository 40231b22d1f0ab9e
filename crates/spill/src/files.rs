//! Where pages lie on disk.
//!
//! Pages are appended to one file until that is full. A file goes when the last of its pages has.
//! Once there is much dead space, the sparsest file's pages are moved to the newest file.

use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use crc_fast::{CrcAlgorithm, checksum};
use parking_lot::Mutex;

use crate::{Content, Disk, DiskFile, Page};

const MAX_FILE_SIZE: u64 = 16 << 20;
/// A limit on disk space allows for at least this many files, so that trimming soon frees one.
const MIN_FILES: u64 = 16;

struct File {
    handle: Box<dyn DiskFile>,
    /// The bytes that pages still refer to.
    live: AtomicU64,
}

#[derive(Clone)]
pub(crate) struct Location {
    file: Arc<File>,
    offset: u64,
    len: u64,
    /// Kept in memory, so that bytes from the wrong place fail the check too.
    checksum: u64,
}

/// A page's claim on its [`Location`].
pub(crate) struct Extent(Location);

impl Extent {
    pub(crate) fn location(&self) -> Location {
        self.0.clone()
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.0.file.live.fetch_sub(self.0.len, Relaxed);
    }
}

/// What has been written to a file.
struct Contents<T: Content> {
    file: Arc<File>,
    size: u64,
    pages: Vec<Weak<Page<T>>>,
    is_closed: bool,
}

impl<T: Content> Contents<T> {
    fn live(&self) -> u64 {
        self.file.live.load(Relaxed)
    }
}

pub(crate) struct Files<T: Content> {
    pub(crate) disk: OnceLock<Arc<dyn Disk>>,
    /// Oldest first. The lock is held while a page is written.
    all: Mutex<Vec<Contents<T>>>,
    pub(crate) size: AtomicU64,
    pub(crate) limit: AtomicU64,
    pub(crate) reads: AtomicU64,
    pub(crate) read_errors: AtomicU64,
    pub(crate) write_errors: AtomicU64,
}

impl<T: Content> Files<T> {
    pub(crate) fn new() -> Self {
        Self {
            disk: OnceLock::new(),
            all: Mutex::default(),
            size: AtomicU64::new(0),
            limit: AtomicU64::new(u64::MAX),
            reads: AtomicU64::new(0),
            read_errors: AtomicU64::new(0),
            write_errors: AtomicU64::new(0),
        }
    }

    fn file_size(&self) -> u64 {
        MAX_FILE_SIZE.min(self.limit.load(Relaxed) / MIN_FILES)
    }

    pub(crate) fn read(&self, location: &Location) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; location.len as usize];
        self.reads.fetch_add(1, Relaxed);
        let outcome = location.file.handle.read_at(location.offset, &mut bytes).and_then(|()| {
            let is_intact = sum(&bytes) == location.checksum;
            is_intact.then_some(bytes).ok_or_else(|| io::Error::other("the checksum is wrong"))
        });
        // A client can repeat a read at any rate, so the log gets ever fewer of the errors.
        outcome.inspect_err(|error| {
            let errors = self.read_errors.fetch_add(1, Relaxed) + 1;
            if errors.is_power_of_two() {
                tracing::warn!(%error, errors, "Stream entries cannot be read from disk");
            }
        })
    }

    /// Leaves one file's worth of the limit unused, which compaction needs.
    pub(crate) fn write(&self, page: &Arc<Page<T>>, bytes: &[u8]) -> io::Result<Extent> {
        self.append(page, bytes, self.limit.load(Relaxed) - self.file_size())
    }

    fn append(&self, page: &Arc<Page<T>>, bytes: &[u8], limit: u64) -> io::Result<Extent> {
        let (mut all, len) = (self.all.lock(), bytes.len() as u64);
        if self.size.load(Relaxed) + len > limit {
            return Err(io::Error::new(ErrorKind::QuotaExceeded, "stream-max-disk is used up"));
        }
        let count = |_: &io::Error| _ = self.write_errors.fetch_add(1, Relaxed);
        if all.last().is_none_or(|newest| newest.is_closed) {
            let disk = self.disk.get().ok_or(ErrorKind::Unsupported)?;
            let handle = disk.create().inspect_err(count)?;
            let file = Arc::new(File { handle, live: AtomicU64::new(0) });
            all.push(Contents { file, size: 0, pages: Vec::new(), is_closed: false });
        }
        let newest = all.last_mut().expect("a file is open");
        let (file, offset) = (Arc::clone(&newest.file), newest.size);
        // After a failure, another file may fare better.
        newest.is_closed = true;
        file.handle.write_at(offset, bytes).inspect_err(count)?;
        newest.size += len;
        newest.is_closed = newest.size >= self.file_size();
        newest.pages.push(Arc::downgrade(page));
        file.live.fetch_add(len, Relaxed);
        self.size.fetch_add(len, Relaxed);
        Ok(Extent(Location { file, offset, len, checksum: sum(bytes) }))
    }

    /// Gives disk space back. True if a further call may give back more.
    pub(crate) fn reclaim(&self) -> bool {
        let dead = Vec::from_iter(self.all.lock().extract_if(.., |it| it.live() == 0));
        self.size.fetch_sub(dead.into_iter().map(|contents| contents.size).sum(), Relaxed);
        self.take_sparsest().is_some_and(|(file, pages)| self.move_out(&file, pages))
    }

    /// Streams are mostly trimmed from the front, where a half-dead file is soon all dead. So pages
    /// are moved only if much space is dead, or space is short.
    #[expect(clippy::type_complexity)]
    fn take_sparsest(&self) -> Option<(Arc<File>, Vec<Weak<Page<T>>>)> {
        let (mut all, size) = (self.all.lock(), self.size.load(Relaxed));
        let dead = size.saturating_sub(all.iter().map(Contents::live).sum());
        let is_short = size + 2 * self.file_size() > self.limit.load(Relaxed);
        if !is_short && dead <= (size / 4).max(2 * self.file_size()) {
            return None;
        }
        let sparse = all.iter_mut().filter(|it| !it.pages.is_empty() && it.live() <= it.size / 2);
        let sparsest = sparse.min_by_key(|it| it.live())?;
        sparsest.is_closed = true;
        Some((Arc::clone(&sparsest.file), std::mem::take(&mut sparsest.pages)))
    }

    /// A page that cannot be read stays, and keeps its file. False if the pages cannot be written.
    fn move_out(&self, file: &Arc<File>, mut pages: Vec<Weak<Page<T>>>) -> bool {
        while let Some(page) = pages.last() {
            if let Some(page) = page.upgrade()
                && let Some(location) = { page.state.lock().extent.as_ref().map(Extent::location) }
                && let Ok(bytes) = self.read(&location)
            {
                let Ok(extent) = self.append(&page, &bytes, self.limit.load(Relaxed)) else {
                    let mut all = self.all.lock();
                    let contents = all.iter_mut().find(|it| Arc::ptr_eq(&it.file, file));
                    contents.into_iter().for_each(|it| it.pages.append(&mut pages));
                    return false;
                };
                page.state.lock().extent = Some(extent);
            }
            pages.pop();
        }
        true
    }
}

fn sum(bytes: &[u8]) -> u64 {
    checksum(CrcAlgorithm::Crc64Nvme, bytes)
}
