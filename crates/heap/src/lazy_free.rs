//! The lazy free thread, which frees large values, gives unused memory back to the system, and has
//! memory in full use turned into huge pages.
//!
//! mimalloc returns pages only in the course of later calls, and only the thread that owns a page
//! can let go of it. So this thread watches for memory that has fallen out of use, asks the shard
//! threads to [release their pages](release_pages_if_asked), and then purges what they released.

use std::cell::Cell;
use std::ffi::c_long;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use parking_lot::Mutex;
use slotwise_buffers::balance;
use slotwise_engine::{Heap, HeapUsage};

use crate::allocator::bytes_in_use;
use crate::growth::Growth;
use crate::resident::{Resident, resident};

/// Longer than any shard thread sleeps, so that each has heard a request by the next check.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Less idle memory than this is not worth a purge.
const MIN_IDLE: usize = 4 << 20;
/// Free pages are left for some seconds, since they are often needed again.
const CHECKS_PER_PURGE: usize = 16;
/// The size of mimalloc's smallest page.
const MIN_PURGE_KILOBYTES: c_long = 64;

/// Held to purge, and to make huge pages. A huge page would take back what a purge has just freed.
static RESIDENCY: Mutex<()> = Mutex::new(());
static RELEASE_REQUESTS: AtomicUsize = AtomicUsize::new(0);
static PURGE_REQUESTS: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static PEAK_TIME: AtomicU64 = AtomicU64::new(0);
static AT_STARTUP: AtomicUsize = AtomicUsize::new(0);
static PENDING_FREES: AtomicUsize = AtomicUsize::new(0);
static FINISHED_FREES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static REQUESTS_HEARD: Cell<usize> = const { Cell::new(0) };
}

/// Each shard thread calls this at every tick.
#[inline]
pub fn release_pages_if_asked() {
    let requests = RELEASE_REQUESTS.load(Relaxed);
    if REQUESTS_HEARD.replace(requests) != requests {
        mimalloc::collect(false);
    }
}

/// Has each shard thread release its pages at its next tick, for the next purge.
pub(crate) fn ask_for_pages() {
    PURGE_REQUESTS.fetch_add(1, Relaxed);
    RELEASE_REQUESTS.fetch_add(1, Relaxed);
}

/// Gives the released pages back to the system.
pub(crate) fn purge() {
    let _residency = RESIDENCY.lock();
    mimalloc::collect(true);
}

/// Takes what is in use now as the cost of an empty server.
pub fn note_startup() {
    AT_STARTUP.store(balance::data(), Relaxed);
}

/// The way to the lazy free thread.
pub struct LazyFree(Sender<Box<dyn Send>>);

impl LazyFree {
    pub fn start() -> std::io::Result<Self> {
        // Unbounded, because a shard's thread must never wait.
        let (garbage, garbage_queue) = unbounded();
        std::thread::Builder::new().name("lazy-free".into()).spawn(move || run(&garbage_queue))?;
        Ok(Self(garbage))
    }

    pub fn dispose(&self, garbage: Box<dyn Send>) {
        PENDING_FREES.fetch_add(1, Relaxed);
        self.0.send(garbage).expect("the lazy free thread outlives its sender");
    }
}

impl Heap for LazyFree {
    fn data(&self) -> usize {
        balance::data()
    }

    fn data_at_most(&self) -> usize {
        balance::data_at_most()
    }

    fn own_data(&self) -> isize {
        balance::own_data()
    }

    fn pending_frees(&self) -> usize {
        PENDING_FREES.load(Acquire)
    }

    fn usage(&self) -> HeapUsage {
        usage()
    }

    fn purge(&self) {
        ask_for_pages();
        // A shard must not wait. The lazy free thread's next check purges in any case.
        if let Some(_residency) = RESIDENCY.try_lock() {
            mimalloc::collect(true);
        }
    }

    fn allocator_report(&self) -> String {
        mimalloc::stats_json().map_or_else(String::new, |json| json.as_str().to_owned())
    }
}

/// Returns the peak, `used` included.
fn note_peak(used: usize) -> usize {
    let before = PEAK.fetch_max(used, Relaxed);
    if used > before {
        PEAK_TIME.store(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(), Relaxed);
    }
    before.max(used)
}

fn usage() -> HeapUsage {
    let buffers = balance::buffers();
    let used = balance::data() + buffers;
    let Resident { total: resident, anonymous } = resident();
    HeapUsage {
        used,
        buffers,
        peak: note_peak(used),
        peak_time: PEAK_TIME.load(Relaxed),
        at_startup: AT_STARTUP.load(Relaxed),
        resident,
        anonymous,
        finished_frees: FINISHED_FREES.load(Relaxed),
    }
}

fn run(garbage_queue: &Receiver<Box<dyn Send>>) {
    let (mut purger, mut watch) = (Purger::take_over(), Watch::default());
    let mut last_check = Instant::now();
    let (mut growth, mut next_growth_check) = (Growth::default(), last_check);
    #[cfg(target_os = "linux")]
    let mut collapser = crate::huge_pages::Collapser::new();
    loop {
        match garbage_queue.recv_deadline(next_growth_check.min(last_check + CHECK_INTERVAL)) {
            Ok(garbage) => {
                note_peak(bytes_in_use());
                drop(garbage);
                FINISHED_FREES.fetch_add(1, Relaxed);
                PENDING_FREES.fetch_sub(1, Release);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if Instant::now() >= next_growth_check {
            let interval = growth.check(usage().resident);
            // The pages are about to be used again, so there is no purge.
            RELEASE_REQUESTS.fetch_add(interval.is_some().into(), Relaxed);
            next_growth_check = Instant::now() + interval.unwrap_or(CHECK_INTERVAL);
        }
        if last_check.elapsed() >= CHECK_INTERVAL {
            purger.check();
            watch.check();
            #[cfg(target_os = "linux")]
            if let Some(collapser) = &mut collapser {
                let _residency = RESIDENCY.lock();
                collapser.check(usage().resident);
            }
            last_check = Instant::now();
        }
    }
}

/// Returns free pages to the system: soon after a request, and otherwise now and then.
#[derive(Default)]
struct Purger {
    purged_requests: usize,
    checks_since_purge: usize,
}

impl Purger {
    /// mimalloc leaves an overdue purge to whichever thread allocates next, and a large one would
    /// hold up a shard for milliseconds. So no purge may ever fall due.
    fn take_over() -> Self {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, c_long::MAX);
        // By default mimalloc gives back only whole huge pages, of which defragmentation frees few.
        mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, MIN_PURGE_KILOBYTES);
        // A purge may be scheduled already.
        mimalloc::collect(true);
        Self::default()
    }

    fn check(&mut self) {
        let requests = PURGE_REQUESTS.load(Relaxed);
        self.checks_since_purge += 1;
        if requests != self.purged_requests || self.checks_since_purge == CHECKS_PER_PURGE {
            *self = Self { purged_requests: requests, checks_since_purge: 0 };
            purge();
        }
    }
}

/// What the lazy free thread has seen since it last asked for pages.
#[derive(Default)]
struct Watch {
    most_used: usize,
    /// The least resident memory that was not in use. This much is fragmentation, which no purge
    /// helps.
    least_idle: usize,
}

impl Watch {
    fn check(&mut self) {
        let HeapUsage { used, resident, .. } = usage();
        let idle = resident.saturating_sub(used);
        self.most_used = self.most_used.max(used);
        self.least_idle = self.least_idle.min(idle);
        let has_shrunk = self.most_used - used > self.most_used / 8;
        if idle > MIN_IDLE && (has_shrunk || idle - self.least_idle > MIN_IDLE.max(used / 16)) {
            (self.most_used, self.least_idle) = (used, idle);
            ask_for_pages();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_pages_are_purged_by_the_purger_alone() {
        const BLOCK: usize = 1 << 20;
        const FREED: usize = 128 * BLOCK;
        // As if mimalloc's own delay had already passed.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        let mut purger = Purger::take_over();
        let blocks = std::hint::black_box(vec![vec![1_u8; BLOCK]; FREED / BLOCK]);
        let halfway = usage().resident - FREED / 2;

        drop(blocks);
        // What a shard does when asked, and mimalloc does by itself every so many allocations.
        mimalloc::collect(false);
        assert!(usage().resident > halfway);

        (0..CHECKS_PER_PURGE).for_each(|_| purger.check());
        assert!(usage().resident < halfway);
    }
}
