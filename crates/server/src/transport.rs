//! What a connection's bytes travel through. The pump is compiled once for each kind, so a plain
//! connection pays nothing for TLS.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};

use rustls::ServerConnection;

use crate::executor::Executor;

pub(crate) trait Transport: Sized {
    /// Gives 0 at the end of input.
    fn poll_read(&mut self, cx: &mut Context, buffer: &mut [u8]) -> Poll<io::Result<usize>>;

    /// As [`poll_read`](Self::poll_read), into the spare capacity of `vector`. `None` if only a slice will do.
    fn poll_append(
        &mut self,
        _: &mut Context,
        _vector: &mut Vec<u8>,
    ) -> Option<Poll<io::Result<usize>>> {
        None
    }

    /// Gives how many of `bytes` the kernel now has. After `Pending`, the next call's bytes must
    /// start with these bytes.
    fn poll_write(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>>;

    /// As [`poll_write`](Self::poll_write). No slice is empty, and there is at least one.
    fn poll_write_vectored(
        &mut self,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>>;

    /// For another thread to go on with. No write may be pending.
    fn release(self) -> io::Result<Released>;

    fn close(self) {}
}

/// A transport that belongs to no thread.
pub(crate) struct Released {
    pub(crate) socket: OwnedFd,
    pub(crate) tls: Option<Box<ServerConnection>>,
}

/// A TCP or Unix socket, as it is.
pub(crate) struct Plain<E: Executor>(pub(crate) E::Socket);

impl<E: Executor> Transport for Plain<E> {
    fn poll_read(&mut self, cx: &mut Context, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        E::poll_read(&mut self.0, cx, buffer)
    }

    fn poll_append(
        &mut self,
        cx: &mut Context,
        vector: &mut Vec<u8>,
    ) -> Option<Poll<io::Result<usize>>> {
        E::poll_append(&mut self.0, cx, vector)
    }

    fn poll_write(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        E::poll_write(&mut self.0, cx, bytes)
    }

    fn poll_write_vectored(
        &mut self,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        E::poll_write_vectored(&mut self.0, cx, slices)
    }

    fn release(self) -> io::Result<Released> {
        Ok(Released { socket: E::release(self.0)?, tls: None })
    }
}
