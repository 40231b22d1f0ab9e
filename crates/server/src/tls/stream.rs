//! A TLS session over any executor's socket. rustls does no I/O of its own, so this moves its records.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};

use rustls::ServerConnection;

use super::TlsConfig;
use crate::executor::Executor;
use crate::transport::{Released, Transport};

pub(crate) struct Encrypted<E: Executor> {
    socket: E::Socket,
    session: Box<ServerConnection>,
    /// Bytes of output that are encrypted, but not yet reported as written. These bytes are
    /// reported only once the kernel has them all, so that no connection is closed with a reply's
    /// end unsent.
    sealed: usize,
    has_input_ended: bool,
}

impl<E: Executor> Encrypted<E> {
    pub(crate) fn new(socket: E::Socket, session: Box<ServerConnection>) -> Self {
        Self { socket, session, sealed: 0, has_input_ended: false }
    }

    /// Completes the handshake, in the time that `tls_config` allows.
    pub(crate) async fn accept(socket: E::Socket, tls_config: TlsConfig) -> io::Result<Self> {
        let session = ServerConnection::new(tls_config.config).map_err(io::Error::other)?;
        let mut stream = Self::new(socket, Box::new(session));
        let mut deadline = pin!(E::sleep(tls_config.handshake_timeout));
        let outcome = poll_fn(|cx| match deadline.as_mut().poll(cx) {
            Poll::Ready(_) => Poll::Ready(Err(ErrorKind::TimedOut.into())),
            Poll::Pending => stream.poll_handshake(cx),
        });
        if let Err(error) = outcome.await {
            stream.close();
            return Err(error);
        }
        Ok(stream)
    }

    fn poll_handshake(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        loop {
            ready!(self.poll_send_records(cx))?;
            if !self.session.is_handshaking() {
                return Poll::Ready(Ok(()));
            }
            if ready!(self.poll_receive_records(cx))? == 0 {
                return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    fn poll_receive_records(&mut self, cx: &mut Context) -> Poll<io::Result<usize>> {
        let len =
            ready!(polled(self.session.read_tls(&mut NonBlocking::<E>(&mut self.socket, cx))))?;
        self.session.process_new_packets().map_err(io::Error::other)?;
        Poll::Ready(Ok(len))
    }

    fn poll_send_records(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.session.wants_write() {
            ready!(polled(self.session.write_tls(&mut NonBlocking::<E>(&mut self.socket, cx))))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl<E: Executor> Transport for Encrypted<E> {
    fn poll_read(&mut self, cx: &mut Context, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut has_received = false;
        loop {
            let len = match self.session.reader().read(buffer) {
                // Records without data could otherwise keep the thread here.
                Err(error) if error.kind() == ErrorKind::WouldBlock && has_received => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready!(self.poll_receive_records(cx))?;
                    has_received = true;
                    continue;
                }
                // Many clients leave without notice. Requests carry their lengths, so none is cut short unseen.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
                result => result?,
            };
            self.has_input_ended = len == 0;
            return Poll::Ready(Ok(len));
        }
    }

    fn poll_write(&mut self, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        &mut self,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.has_input_ended {
            // TLS announces the end ahead of the socket, and the executor must see the socket's end
            // too.
            _ = E::poll_read(&mut self.socket, cx, &mut [0]);
        }
        if self.sealed == 0 {
            ready!(self.poll_send_records(cx))?;
            self.sealed = self.session.writer().write_vectored(slices)?;
        }
        ready!(self.poll_send_records(cx))?;
        let len = slices.iter().map(|slice| slice.len()).sum();
        Poll::Ready(Ok(std::mem::take(&mut self.sealed).min(len)))
    }

    fn release(self) -> io::Result<Released> {
        Ok(Released { socket: E::release(self.socket)?, tls: Some(self.session) })
    }

    /// Sends `close_notify`, or the alert that says what went wrong, if the socket has room.
    fn close(mut self) {
        self.session.send_close_notify();
        _ = self.poll_send_records(&mut Context::from_waker(Waker::noop()));
    }
}

/// A socket as rustls wants it: one that fails with `WouldBlock`, having arranged to wake the task.
struct NonBlocking<'a, 'b, E: Executor>(&'a mut E::Socket, &'a mut Context<'b>);

impl<E: Executor> Read for NonBlocking<'_, '_, E> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        unpolled(E::poll_read(self.0, self.1, buffer))
    }
}

impl<E: Executor> Write for NonBlocking<'_, '_, E> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unpolled(E::poll_write(self.0, self.1, bytes))
    }

    fn write_vectored(&mut self, records: &[IoSlice]) -> io::Result<usize> {
        unpolled(match records {
            [record] => E::poll_write(self.0, self.1, record),
            _ => E::poll_write_vectored(self.0, self.1, records),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn unpolled(poll: Poll<io::Result<usize>>) -> io::Result<usize> {
    match poll {
        Poll::Ready(result) => result,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

fn polled(result: io::Result<usize>) -> Poll<io::Result<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}
