//! How events reach the appender, and which thread then runs it.
//!
//! Usually that is the AOF's own thread. But waking it, and being woken by it, costs more than a small
//! write does. So a shard's thread may [`hold_back`] the entries of a tick, and then write them itself.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};
use parking_lot::Mutex;
use slotwise_dispatch::Shards;

use super::Aof;
use super::appender::{Appender, Event};

/// Writing more than this is worth another thread, since the shard's can go on meanwhile.
const MAX_HELD_BYTES: usize = 16 * 1024;

thread_local! {
    /// While this thread holds entries back, their bytes.
    static HELD: Cell<Option<usize>> = const { Cell::new(None) };
}

pub(super) struct Queue {
    /// Unbounded, because the effect log's sink must never wait.
    events: Sender<Event>,
    /// `None` once the AOF has been stopped.
    appender: Mutex<Option<Appender>>,
    thread: Thread,
}

/// Entries that are in the queue, and that no thread has been woken for.
#[must_use]
pub struct Unwritten(());

/// Runs `work`, during which this thread's small entries do not wake the AOF's thread.
#[inline]
pub fn hold_back<T>(work: impl FnOnce() -> T) -> (T, Option<Unwritten>) {
    HELD.set(Some(0));
    let result = work();
    (result, HELD.take().filter(|&bytes| bytes > 0).map(|_| Unwritten(())))
}

impl Unwritten {
    /// Writes the entries and delivers their replies, or else leaves that to the AOF's thread.
    pub fn write(self, shards: &Shards) {
        let queue = Aof::of(shards.server()).queue();
        let mut appender = queue.appender.try_lock();
        let appender = appender.as_deref_mut().and_then(Option::as_mut);
        if !appender.is_some_and(|appender| appender.write_plain_group(shards)) {
            queue.thread.unpark();
        }
    }
}

impl Queue {
    pub(super) fn start(shards: &Arc<Shards>) -> io::Result<Self> {
        let (events, received) = unbounded();
        let appender = Mutex::new(Some(Appender::new(shards, received)?));
        let shards = Arc::downgrade(shards);
        let thread = thread::Builder::new().name("aof".into()).spawn(move || serve(&shards))?;
        Ok(Self { events, appender, thread: thread.thread().clone() })
    }

    pub(super) fn send(&self, event: Event) {
        // An entry without writes counts too, since its replies wait in the queue.
        let held = HELD.get().zip(event.plain_len()).map(|(held, len)| held + len.max(1));
        // The appender is gone only once the server is stopping.
        _ = self.events.send(event);
        // Once the thread is woken, nothing more is held back in this tick.
        HELD.set(held.filter(|&bytes| bytes <= MAX_HELD_BYTES));
        if HELD.get().is_none() {
            self.thread.unpark();
        }
    }
}

impl Drop for Queue {
    /// The thread then finds the server gone.
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

fn serve(shards: &Weak<Shards>) {
    let mut timeout = Duration::MAX;
    loop {
        thread::park_timeout(timeout);
        let Some(shards) = shards.upgrade() else {
            return;
        };
        let mut appender = Aof::of(shards.server()).queue.wait().appender.lock();
        match appender.as_mut().and_then(|appender| appender.write_group(&shards)) {
            Some(next) => timeout = next,
            None => return *appender = None,
        }
    }
}
