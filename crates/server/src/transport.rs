//! What a connection's bytes travel through. The pump is compiled once for each kind, so a plain
//! connection pays nothing for TLS.

use std::io;
use std::task::{Context, Poll};

use crate::executor::Executor;

pub(crate) trait Transport {
    /// Gives 0 at the end of input.
    fn poll_read(&mut self, cx: &mut Context, buffer: &mut [u8]) -> Poll<io::Result<usize>>;

    /// Gives how many of `bytes` the kernel now has. After `Pending`, the next call's bytes must
    /// start with these bytes.
    fn poll_write(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>>;
}

/// A TCP or Unix socket, as it is.
pub(crate) struct Plain<E: Executor>(pub(crate) E::Socket);

impl<E: Executor> Transport for Plain<E> {
    fn poll_read(&mut self, cx: &mut Context, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        E::poll_read(&mut self.0, cx, buffer)
    }

    fn poll_write(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        E::poll_write(&mut self.0, cx, bytes)
    }
}
