//! The seam between a shard's thread and the executor that runs it.

#[cfg(target_os = "linux")]
mod epoll;
mod tokio;
#[cfg(all(feature = "uring", target_os = "linux"))]
mod uring;

use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::{Context, Poll};
use std::time::Duration;

#[cfg(target_os = "linux")]
pub(crate) use epoll::Epoll;
#[cfg(all(feature = "uring", target_os = "linux"))]
pub(crate) use uring::Uring;

pub(crate) use self::tokio::Tokio;

/// An executor's news of a listening socket that it does not own.
pub(crate) trait Watch {
    /// Whether a connection may be waiting. The task is woken when the next one comes.
    fn is_ready(&self, cx: &Context) -> bool;

    /// Notes that no connection is waiting.
    fn clear(&self);

    /// Has the executor stop watching `listener`, if it does.
    fn forget(&self, listener: BorrowedFd);
}

/// A single-threaded executor. The functions without `self` act on the one that is running.
pub(crate) trait Executor: Sized + 'static {
    type Socket;

    /// Whether [`release`](Self::release) works, so that connections can move between threads.
    const CAN_RELEASE: bool = true;

    fn new() -> anyhow::Result<Self>;

    fn run(self, main: impl Future<Output = ()> + 'static);

    fn spawn(task: impl Future<Output = ()> + 'static);

    fn sleep(duration: Duration) -> impl Future;

    /// Lets other tasks run, those whose sockets have become ready included.
    fn yield_to_sockets() -> impl Future<Output = ()>;

    /// Takes over a non-blocking stream socket. Only reads and writes follow, which are the same
    /// for TCP and Unix sockets, so one type serves both.
    fn adopt(socket: OwnedFd) -> io::Result<Self::Socket>;

    /// Gives a socket up, for another thread to adopt.
    fn release(socket: Self::Socket) -> io::Result<OwnedFd>;

    /// Watches a listening socket until that is closed or [forgotten](Watch::forget).
    fn watch(_listener: BorrowedFd) -> io::Result<Box<dyn Watch>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn poll_read(
        socket: &mut Self::Socket,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>>;

    /// Reads into the spare capacity of `vector`. `None` if the executor can only read into a slice.
    fn poll_append(
        _socket: &mut Self::Socket,
        _cx: &mut Context,
        _vector: &mut Vec<u8>,
    ) -> Option<Poll<io::Result<usize>>> {
        None
    }

    fn poll_write(
        socket: &mut Self::Socket,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>>;

    /// Writes in one system call where the executor can. No slice is empty, and there is at least one.
    fn poll_write_vectored(
        socket: &mut Self::Socket,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Self::poll_write(socket, cx, &slices[0])
    }
}
