//! The default executor on Linux: one loop around `epoll_wait`.
//!
//! An unpipelined request is two system calls and little else, so what a general executor adds to it
//! shows: atomic task states, several readings of the clock for each sleep, and deep calls, whose
//! returns are all mispredicted after the kernel has run. Here a task that is woken on its own thread
//! costs a push onto a queue, and the clock is read only for timers.
//!
//! - `tasks`: the tasks, and the queue of those that have been woken.
//! - `doorbell`: wake-ups from other threads.
//! - `sockets`, `timers`: what tasks wait for.

mod doorbell;
mod sockets;
mod tasks;
#[cfg(test)]
mod tests;
mod timers;

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use doorbell::Doorbell;
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;
use sockets::{Listening, Socket, Sockets};
use tasks::Tasks;
use timers::Timers;

use super::{Executor, Watch};

/// Events that are taken from the kernel at a time.
const MAX_EVENTS: usize = 1024;
/// Passes over the woken tasks between looks for new events: one each to read, tick and write.
const PASSES: usize = 3;
/// The tokens of the two descriptors that are no sockets.
const DOORBELL: u64 = u64::MAX;
const TIMERS: u64 = u64::MAX - 1;

thread_local! {
    static RUNNING: OnceCell<Rc<Core>> = const { OnceCell::new() };
}

pub(crate) struct Epoll(Rc<Core>);

struct Core {
    epoll: OwnedFd,
    tasks: Tasks,
    doorbell: Arc<Doorbell>,
    sockets: Sockets,
    timers: Timers,
}

impl Core {
    fn running() -> Rc<Self> {
        RUNNING.with(|core| Rc::clone(core.get().expect("only tasks use the executor")))
    }

    /// Registers a descriptor, edge-triggered: only changes are reported, so nothing has to be
    /// armed again, or read to clear an event.
    fn watch(&self, source: impl AsFd, token: u64, events: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, source, EventData::new_u64(token), events | EventFlags::ET)?)
    }

    /// Wakes the tasks that have something to do. If there are none, the thread sleeps until there
    /// are.
    fn take_events(&self, events: &mut Vec<Event>) {
        let may_sleep = self.tasks.is_idle() && self.doorbell.connect();
        let timeout = (!may_sleep).then(Timespec::default);
        match epoll::wait(&self.epoll, spare_capacity(events), timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => panic!("epoll_wait failed: {error}"),
        }
        for Event { data, flags, .. } in events.drain(..) {
            match data.u64() {
                DOORBELL => {}
                TIMERS => self.timers.fire(),
                socket => self.sockets.notify(socket as usize, flags),
            }
        }
        self.doorbell.answer(|task| self.tasks.wake(task));
        self.tasks.resume_yielded();
    }
}

impl Executor for Epoll {
    type Socket = Socket;

    fn new() -> anyhow::Result<Self> {
        let core = Core {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            tasks: Tasks::default(),
            doorbell: Arc::new(Doorbell::new()?),
            sockets: Sockets::default(),
            timers: Timers::new()?,
        };
        core.watch(&core.doorbell, DOORBELL, EventFlags::IN)?;
        core.watch(&core.timers, TIMERS, EventFlags::IN)?;
        Ok(Self(Rc::new(core)))
    }

    fn run(self, main: impl Future<Output = ()> + 'static) {
        let Self(core) = self;
        let is_first = RUNNING.with(|running| running.set(Rc::clone(&core)).is_ok());
        assert!(is_first, "a thread runs one executor");
        let is_done = Rc::new(Cell::new(false));
        let report = Rc::clone(&is_done);
        Self::spawn(async move {
            main.await;
            report.set(true);
        });
        let mut events = Vec::with_capacity(MAX_EVENTS);
        while !is_done.get() {
            core.take_events(&mut events);
            core.tasks.run(PASSES);
        }
        core.tasks.drop_all();
    }

    fn spawn(task: impl Future<Output = ()> + 'static) {
        let core = Core::running();
        core.tasks.spawn(Box::pin(task), &core.doorbell);
    }

    fn sleep(duration: Duration) -> impl Future {
        timers::Sleep::new(Core::running(), duration)
    }

    fn yield_to_sockets() -> impl Future<Output = ()> {
        let mut has_yielded = false;
        poll_fn(move |cx| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            Core::running().tasks.wake_after_events(cx.waker());
            Poll::Pending
        })
    }

    fn adopt(socket: OwnedFd) -> io::Result<Socket> {
        Socket::new(Core::running(), socket)
    }

    fn release(socket: Socket) -> io::Result<OwnedFd> {
        Ok(socket.release())
    }

    fn watch(listener: BorrowedFd) -> io::Result<Box<dyn Watch>> {
        Ok(Box::new(Listening::new(Core::running(), listener)?))
    }

    #[inline(always)]
    fn poll_read(
        socket: &mut Socket,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        socket.poll_read(cx, buffer)
    }

    fn poll_append(
        socket: &mut Socket,
        cx: &mut Context,
        vector: &mut Vec<u8>,
    ) -> Option<Poll<io::Result<usize>>> {
        Some(socket.poll_append(cx, vector))
    }

    #[inline(always)]
    fn poll_write(socket: &mut Socket, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        socket.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        socket: &mut Socket,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        socket.poll_write_vectored(cx, slices)
    }
}
