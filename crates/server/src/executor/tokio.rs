use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};

use super::Executor;

/// Task polls between looks for new events. Enough to read, tick and write for a few hundred sockets.
const EVENT_INTERVAL: u32 = 1024;

pub(crate) struct Tokio(LocalRuntime);

impl Executor for Tokio {
    type Socket = TcpStream;

    fn new() -> anyhow::Result<Self> {
        let mut builder = Builder::new_current_thread();
        Ok(Self(
            builder
                .enable_all()
                .event_interval(EVENT_INTERVAL)
                .build_local(LocalOptions::default())?,
        ))
    }

    fn run(self, main: impl Future<Output = ()> + 'static) {
        self.0.block_on(main);
    }

    fn spawn(task: impl Future<Output = ()> + 'static) {
        tokio::task::spawn_local(task);
    }

    fn sleep(duration: Duration) -> impl Future {
        tokio::time::sleep(duration)
    }

    /// Any wake-up would end a plain yield, such as the one for the task's own output. So a task that
    /// nothing else wakes does the yielding.
    async fn yield_to_sockets() {
        _ = tokio::task::spawn_local(tokio::task::yield_now()).await;
    }

    fn adopt(socket: OwnedFd) -> io::Result<TcpStream> {
        TcpStream::from_std(socket.into())
    }

    fn release(socket: TcpStream) -> io::Result<OwnedFd> {
        Ok(socket.into_std()?.into())
    }

    fn poll_read(
        socket: &mut TcpStream,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        Pin::new(socket).poll_read(cx, &mut buffer).map_ok(|()| buffer.filled().len())
    }

    fn poll_write(
        socket: &mut TcpStream,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        socket: &mut TcpStream,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(socket).poll_write_vectored(cx, slices)
    }
}
