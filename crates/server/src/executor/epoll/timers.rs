//! All of a thread's timers, behind one descriptor that is set for the earliest.
//!
//! A timeout given to `epoll_wait` instead would cost every sleep a reading of the clock, and the
//! kernel a timer to start and cancel.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::Core;

/// A time, and a number that tells timers with the same time apart.
type Deadline = (Instant, u64);

/// A century, which is as good as for ever and cannot overflow the clock.
const LONGEST_SLEEP: Duration = Duration::from_hours(100 * 365 * 24);

pub(super) struct Timers {
    alarm: OwnedFd,
    pending: RefCell<BTreeMap<Deadline, Waker>>,
    count: Cell<u64>,
}

impl Timers {
    pub(super) fn new() -> io::Result<Self> {
        let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self { alarm, pending: RefCell::default(), count: Cell::new(0) })
    }

    /// Wakes the tasks whose time has come. There are none if the alarm's timer was dropped.
    pub(super) fn fire(&self) {
        let (pending, now) = (&mut *self.pending.borrow_mut(), Instant::now());
        pending.extract_if(..=(now, u64::MAX), |_, _| true).for_each(|(_, waker)| waker.wake());
        if let Some(((next, _), _)) = pending.first_key_value() {
            self.set_alarm(*next - now);
        }
    }

    fn add(&self, duration: Duration) -> Deadline {
        let duration = duration.min(LONGEST_SLEEP);
        let deadline = (Instant::now() + duration, self.count.replace(self.count.get() + 1));
        let pending = &mut *self.pending.borrow_mut();
        if pending.first_key_value().is_none_or(|(first, _)| deadline < *first) {
            self.set_alarm(duration);
        }
        pending.insert(deadline, Waker::noop().clone());
        deadline
    }

    fn set_alarm(&self, delay: Duration) {
        // Zero would switch the alarm off.
        let it_value = delay.max(Duration::from_nanos(1)).try_into().expect("the delay is bounded");
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &setting)
            .expect("the delay is valid");
    }
}

impl AsFd for Timers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.alarm.as_fd()
    }
}

pub(super) struct Sleep {
    core: Rc<Core>,
    deadline: Deadline,
}

impl Sleep {
    pub(super) fn new(core: Rc<Core>, duration: Duration) -> Self {
        Self { deadline: core.timers.add(duration), core }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<()> {
        match self.core.timers.pending.borrow_mut().get_mut(&self.deadline) {
            Some(waker) => {
                waker.clone_from(cx.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.core.timers.pending.borrow_mut().remove(&self.deadline);
    }
}
