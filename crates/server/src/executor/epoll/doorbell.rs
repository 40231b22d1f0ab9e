//! How other threads wake a task. A wake-up makes a system call only if the task's thread is
//! asleep.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

pub(super) struct Doorbell {
    /// The eventfd is never read: its count would take centuries to overflow.
    bell: OwnedFd,
    callers: Mutex<Callers>,
}

#[derive(Default)]
struct Callers {
    tasks: Vec<usize>,
    /// Whether the next caller must write to the eventfd.
    is_connected: bool,
}

impl Doorbell {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { bell: eventfd(0, EventfdFlags::CLOEXEC)?, callers: Mutex::default() })
    }

    pub(super) fn ring_for(&self, task: usize) {
        let mut callers = self.callers.lock();
        callers.tasks.push(task);
        let must_sound = std::mem::take(&mut callers.is_connected);
        drop(callers);
        if must_sound {
            rustix::io::write(&self.bell, &1_u64.to_ne_bytes()).expect("the count has room");
        }
    }

    /// Announces a sleep. Returns false if another thread has rung already, so that this thread
    /// must not sleep.
    pub(super) fn connect(&self) -> bool {
        let mut callers = self.callers.lock();
        callers.is_connected = callers.tasks.is_empty();
        callers.is_connected
    }

    /// Hands over the tasks that others have rung for.
    pub(super) fn answer(&self, wake: impl FnMut(usize)) {
        let mut callers = self.callers.lock();
        callers.is_connected = false;
        callers.tasks.drain(..).for_each(wake);
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
