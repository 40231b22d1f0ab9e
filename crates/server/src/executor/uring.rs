use std::io;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use futures_io::{AsyncRead, AsyncWrite};
use glommio::net::TcpStream;
use glommio::timer::Timer;
use glommio::{LocalExecutor, LocalExecutorBuilder};

use super::Executor;

const UNAVAILABLE: &str =
    "io_uring is not available here (container profiles often deny it); use io-backend epoll";

/// How often a write is tried again once the client has closed its sending side.
const WRITE_RETRY: Duration = Duration::from_millis(5);

/// glommio polls sockets when it runs out of tasks, and else only every 100 ms. So a yield is a sleep,
/// about as long as that poll takes.
const YIELD: Duration = Duration::from_micros(5);

pub(crate) struct Uring(LocalExecutor);

pub(crate) struct Socket {
    stream: TcpStream,
    /// Present after the end of input. From then on io_uring reports the socket as ready at once,
    /// even if it is full, so waiting for that would spin.
    retry: Option<Timer>,
}

impl Executor for Uring {
    type Socket = Socket;

    /// glommio closes every descriptor that it has been given.
    const CAN_RELEASE: bool = false;

    fn new() -> anyhow::Result<Self> {
        // glommio panics where io_uring is denied, so ask the kernel first.
        io_uring::IoUring::new(1).context(UNAVAILABLE)?;
        // glommio's pool of buffers is for files, and would count against the limit on locked
        // memory.
        let executor = LocalExecutorBuilder::default().io_memory(0).make();
        executor.map(Self).map_err(|error| anyhow!("{UNAVAILABLE}: {error}"))
    }

    fn run(self, main: impl Future<Output = ()> + 'static) {
        self.0.run(main);
    }

    fn spawn(task: impl Future<Output = ()> + 'static) {
        glommio::spawn_local(task).detach();
    }

    fn sleep(duration: Duration) -> impl Future {
        Timer::new(duration)
    }

    async fn yield_to_sockets() {
        Timer::new(YIELD).await;
    }

    #[expect(unsafe_code)]
    fn adopt(socket: OwnedFd) -> io::Result<Socket> {
        // SAFETY: the descriptor is an open socket, and its only owner has just given it up.
        let stream = unsafe { TcpStream::from_raw_fd(socket.into_raw_fd()) };
        Ok(Socket { stream, retry: None })
    }

    fn release(_: Socket) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn poll_read(
        socket: &mut Socket,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let len = ready!(Pin::new(&mut socket.stream).poll_read(cx, buffer))?;
        if len == 0 {
            socket.retry = Some(Timer::new(WRITE_RETRY));
        }
        Poll::Ready(Ok(len))
    }

    fn poll_write(socket: &mut Socket, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let stream = Pin::new(&mut socket.stream);
        let Some(retry) = &mut socket.retry else {
            return stream.poll_write(cx, bytes);
        };
        let written = stream.poll_write(&mut Context::from_waker(Waker::noop()), bytes);
        if written.is_pending() {
            *retry = Timer::new(WRITE_RETRY);
            if Pin::new(retry).poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        written
    }
}
