//! Deputies: threads that each run one heavy command for a thread that has connections to serve.
//!
//! Starting a thread costs little beside such a command, and an idle server keeps none.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use slotwise_buffers::balance;

/// Work that is done sooner has not been worth a thread.
const WORTHWHILE: Duration = Duration::from_micros(100);

thread_local! {
    static NEEDLESS: Cell<u32> = const { Cell::new(0) };
}

/// See [`Platform::delegate`](slotwise_engine::Platform::delegate).
pub(crate) fn run(shard: usize, work: &mut (dyn FnMut() + Send), wait: &mut dyn FnMut()) {
    let mut outcome = None;
    thread::scope(|scope| {
        let timed_work = || {
            let started = Instant::now();
            outcome = Some((balance::count_apart(shard, &mut *work), started.elapsed()));
        };
        if thread::Builder::new().name("deputy".into()).spawn_scoped(scope, timed_work).is_ok() {
            wait();
        }
    });
    let is_needless = match outcome {
        Some((tally, took)) => {
            tally.settle();
            took < WORTHWHILE
        }
        // The system has no thread to spare.
        None => {
            work();
            false
        }
    };
    NEEDLESS.set(NEEDLESS.get().saturating_add(is_needless.into()));
}

/// How many of the calling thread's deputies have had next to nothing to do, since the last call.
#[inline]
pub(crate) fn take_needless() -> u32 {
    NEEDLESS.take()
}
