//! The seam between a shard's thread and the executor that runs it.

#[cfg(target_os = "linux")]
mod epoll;
mod tokio;
#[cfg(all(feature = "uring", target_os = "linux"))]
mod uring;

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};
use std::time::Duration;

#[cfg(target_os = "linux")]
pub(crate) use epoll::Epoll;
#[cfg(all(feature = "uring", target_os = "linux"))]
pub(crate) use uring::Uring;

pub(crate) use self::tokio::Tokio;

/// A single-threaded executor. The functions without `self` act on the one that is running.
pub(crate) trait Executor: Sized + 'static {
    type Socket;

    fn new() -> anyhow::Result<Self>;

    fn run(self, main: impl Future<Output = ()> + 'static);

    fn spawn(task: impl Future<Output = ()> + 'static);

    fn sleep(duration: Duration) -> impl Future;

    /// Lets other tasks run, those whose sockets have become ready included.
    fn yield_to_sockets() -> impl Future<Output = ()>;

    /// Takes over a non-blocking stream socket. Only reads and writes follow, which are the same
    /// for TCP and Unix sockets, so one type serves both.
    fn adopt(socket: OwnedFd) -> io::Result<Self::Socket>;

    fn poll_read(
        socket: &mut Self::Socket,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>>;

    fn poll_write(
        socket: &mut Self::Socket,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>>;
}
