//! Sockets that remember whether a read or a write is worth trying.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, send, sendmsg};
use slab::Slab;

use super::Core;
use crate::executor::Watch;

/// Once one of these events has been reported, every call is tried. No further event need follow
/// the end of a connection, and a read stops short at urgent data even if more is there.
const ALWAYS_READ: EventFlags = EventFlags::RDHUP.union(EventFlags::PRI).union(ALWAYS_WRITE);
const ALWAYS_WRITE: EventFlags = EventFlags::HUP.union(EventFlags::ERR);

#[derive(Default)]
pub(super) struct Sockets(RefCell<Slab<Readiness>>);

struct Readiness {
    events: EventFlags,
    /// The waker of the one task that uses the socket. Every event wakes that task.
    waker: Waker,
}

impl Sockets {
    #[inline]
    pub(super) fn notify(&self, token: usize, events: EventFlags) {
        if let Some(readiness) = self.0.borrow_mut().get_mut(token) {
            readiness.events |= events;
            readiness.waker.wake_by_ref();
        }
    }
}

pub(crate) struct Socket {
    core: Rc<Core>,
    token: usize,
    /// `None` only on the way out of [`release`](Self::release).
    descriptor: Option<OwnedFd>,
}

impl Socket {
    pub(super) fn new(core: Rc<Core>, descriptor: OwnedFd) -> io::Result<Self> {
        let readiness = Readiness { events: EventFlags::OUT, waker: Waker::noop().clone() };
        let token = core.sockets.0.borrow_mut().insert(readiness);
        let socket = Self { core, token, descriptor: Some(descriptor) };
        let events = EventFlags::IN | EventFlags::OUT | ALWAYS_READ;
        socket.core.watch(socket.descriptor(), token as u64, events)?;
        Ok(socket)
    }

    pub(super) fn release(mut self) -> OwnedFd {
        self.stop_watching().expect("a socket has its descriptor")
    }

    fn stop_watching(&mut self) -> Option<OwnedFd> {
        // Closing is not enough if a child process has the descriptor too.
        self.descriptor.take().inspect(|descriptor| _ = epoll::delete(&self.core.epoll, descriptor))
    }

    #[inline(always)]
    fn descriptor(&self) -> &OwnedFd {
        self.descriptor.as_ref().expect("a socket has its descriptor")
    }

    #[inline(always)]
    pub(super) fn poll_read(&self, cx: &Context, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        self.transfer(cx, (EventFlags::IN, ALWAYS_READ), buffer.len(), || {
            recv(self.descriptor(), buffer, RecvFlags::empty()).map(|(len, _)| len)
        })
    }

    pub(super) fn poll_append(
        &self,
        cx: &Context,
        vector: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        self.transfer(cx, (EventFlags::IN, ALWAYS_READ), vector.capacity() - vector.len(), || {
            recv(self.descriptor(), spare_capacity(vector), RecvFlags::empty()).map(|(len, _)| len)
        })
    }

    #[inline(always)]
    pub(super) fn poll_write(&self, cx: &Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.transfer(cx, (EventFlags::OUT, ALWAYS_WRITE), bytes.len(), || {
            send(self.descriptor(), bytes, SendFlags::NOSIGNAL)
        })
    }

    pub(super) fn poll_write_vectored(
        &self,
        cx: &Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let len = slices.iter().map(|slice| slice.len()).sum();
        self.transfer(cx, (EventFlags::OUT, ALWAYS_WRITE), len, || {
            let no_control = &mut SendAncillaryBuffer::default();
            sendmsg(self.descriptor(), slices, no_control, SendFlags::NOSIGNAL)
        })
    }

    /// Moving less than `wanted` shows that the next call would block, which saves making that
    /// call.
    #[inline(always)]
    fn transfer(
        &self,
        cx: &Context,
        (direction, always): (EventFlags, EventFlags),
        wanted: usize,
        call: impl FnOnce() -> Result<usize, Errno>,
    ) -> Poll<io::Result<usize>> {
        let readiness = &mut self.core.sockets.0.borrow_mut()[self.token];
        if readiness.events.intersects(direction | always) {
            let moved = call();
            if moved != Ok(wanted) {
                readiness.events.remove(direction);
            }
            if moved != Err(Errno::AGAIN) {
                return Poll::Ready(moved.map_err(io::Error::from));
            }
        }
        readiness.waker.clone_from(cx.waker());
        Poll::Pending
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.stop_watching();
        self.core.sockets.0.borrow_mut().remove(self.token);
    }
}

pub(super) struct Listening {
    core: Rc<Core>,
    token: usize,
}

impl Listening {
    pub(super) fn new(core: Rc<Core>, listener: BorrowedFd) -> io::Result<Self> {
        let readiness = Readiness { events: EventFlags::IN, waker: Waker::noop().clone() };
        let token = core.sockets.0.borrow_mut().insert(readiness);
        let listening = Self { core, token };
        listening.core.watch(listener, token as u64, EventFlags::IN)?;
        Ok(listening)
    }
}

impl Watch for Listening {
    fn is_ready(&self, cx: &Context) -> bool {
        let readiness = &mut self.core.sockets.0.borrow_mut()[self.token];
        readiness.waker.clone_from(cx.waker());
        !readiness.events.is_empty()
    }

    fn clear(&self) {
        self.core.sockets.0.borrow_mut()[self.token].events = EventFlags::empty();
    }

    fn forget(&self, listener: BorrowedFd) {
        _ = epoll::delete(&self.core.epoll, listener);
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.core.sockets.0.borrow_mut().remove(self.token);
    }
}
