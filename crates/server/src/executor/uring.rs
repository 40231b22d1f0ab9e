use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use futures_io::{AsyncRead, AsyncWrite};
use glommio::net::TcpStream;
use glommio::{LocalExecutor, LocalExecutorBuilder};

use super::Executor;

const UNAVAILABLE: &str =
    "io_uring is not available here (container profiles often deny it); use io-backend tokio";

pub(crate) struct Uring(LocalExecutor);

impl Executor for Uring {
    type Socket = TcpStream;

    fn new() -> anyhow::Result<Self> {
        // glommio panics where io_uring is denied, so ask the kernel first.
        io_uring::IoUring::new(1).context(UNAVAILABLE)?;
        // Its pool of buffers is for files, and would count against the limit on locked memory.
        let executor = LocalExecutorBuilder::default().io_memory(0).make();
        executor
            .map(Self)
            .map_err(|error| anyhow!("{UNAVAILABLE}: {error}"))
    }

    fn run(self, main: impl Future<Output = ()>) {
        self.0.run(main);
    }

    fn spawn(task: impl Future<Output = ()> + 'static) {
        glommio::spawn_local(task).detach();
    }

    fn sleep(duration: Duration) -> impl Future {
        glommio::timer::Timer::new(duration)
    }

    async fn yield_to_sockets() {
        glommio::executor().yield_task_queue_now().await;
    }

    #[expect(unsafe_code)]
    fn adopt(socket: std::net::TcpStream) -> io::Result<TcpStream> {
        // SAFETY: the descriptor is an open socket, and its only owner has just given it up.
        Ok(unsafe { TcpStream::from_raw_fd(socket.into_raw_fd()) })
    }

    fn poll_read(
        socket: &mut TcpStream,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(socket).poll_read(cx, buffer)
    }

    fn poll_write(
        socket: &mut TcpStream,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(socket).poll_write(cx, bytes)
    }
}
