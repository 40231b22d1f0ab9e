//! The task that moves one connection's bytes, until the connection ends or goes to another thread.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use slotwise_dispatch::{ConnectionKey, Luggage, Worker};

use super::packing::host_of;
use super::{Accepted, Shared};
use crate::executor::Executor;
use crate::tls::Encrypted;
use crate::transport::{Plain, Released, Transport};

/// Reads from one socket before the others get their turn.
const MAX_READS_IN_A_ROW: usize = 4;
/// The pieces of output that one system call takes.
const MAX_SLICES: usize = 64;
/// The reads over which a connection's pipelining is judged.
const READS_JUDGED: u64 = 16;
/// A connection with more commands than this to a read pays for its own wake-ups, and is never packed.
const MAX_COMMANDS_PER_READ: u64 = 64;
/// So does one with longer requests than this, which would also leave big buffers on each thread.
const MAX_BYTES_PER_COMMAND: u64 = 256 * 1024;

struct Task<T> {
    shared: Rc<Shared>,
    key: ConnectionKey,
    transport: T,
    habits: Habits,
}

/// What decides the thread that should serve a connection.
#[derive(Default)]
struct Habits {
    /// The thread that the connection was accepted for.
    home: usize,
    is_packable: bool,
    /// Without this, threads that disagree could pass a request back and forth unread.
    has_read_here: bool,
    /// The reads since that was last judged, their bytes, and the connection's commands until then.
    reads: u64,
    bytes: u64,
    earlier_commands: u64,
}

/// Why the pump stops, other than for the socket.
enum Stop {
    Over,
    /// The socket has more input than it may read in a row.
    Flooded,
    MoveTo(usize),
}

/// Serves a new connection.
pub(super) fn spawn<E: Executor>(shared: Rc<Shared>, accepted: Accepted) {
    let Accepted { id, socket, tls, endpoints, permit } = accepted;
    // The acceptor may have packed the connection already.
    let (home, is_packable) = (permit.thread, permit.thread != shared.thread);
    let connect = move |shared: &Shared| {
        let worker = &mut *shared.worker.borrow_mut();
        let key = worker.connect(id, endpoints, Waker::noop().clone());
        worker.take_permit(key, permit);
        key
    };
    let habits = Habits { home, is_packable, ..Habits::default() };
    match (E::adopt(socket), tls) {
        (Ok(socket), None) => {
            let (key, transport) = (connect(&shared), Plain::<E>(socket));
            E::spawn(Task { shared, key, transport, habits }.run::<E>());
        }
        (Ok(socket), Some(tls_config)) => E::spawn(async move {
            match Encrypted::<E>::accept(socket, tls_config).await {
                Ok(transport) => {
                    Task { key: connect(&shared), shared, transport, habits }.run::<E>().await
                }
                Err(error) => tracing::debug!(client = id, %error, "a TLS handshake failed"),
            }
        }),
        (Err(error), _) => tracing::warn!(client = id, %error, "cannot serve a connection"),
    }
}

/// Serves a connection that another thread has handed over.
#[cold]
pub(super) fn resume<E: Executor>(shared: Rc<Shared>, key: ConnectionKey, luggage: Luggage) {
    let (Released { socket, tls }, habits) =
        *luggage.downcast::<(Released, Habits)>().expect("only a socket's task sends luggage");
    match (E::adopt(socket), tls) {
        (Ok(socket), None) => {
            E::spawn(Task { shared, key, transport: Plain::<E>(socket), habits }.run::<E>())
        }
        (Ok(socket), Some(session)) => E::spawn(
            Task { shared, key, transport: Encrypted::<E>::new(socket, session), habits }
                .run::<E>(),
        ),
        (Err(error), _) => disconnect(&shared, key, Some(error)),
    }
}

fn disconnect(shared: &Shared, key: ConnectionKey, error: Option<io::Error>) {
    let worker = &mut *shared.worker.borrow_mut();
    let (client, error) = (worker.id_of(key), error.map(tracing::field::display));
    tracing::debug!(client, error, "closed a connection");
    worker.disconnect(key);
    shared.request_tick();
}

impl<T: Transport> Task<T> {
    async fn run<E: Executor>(mut self) {
        self.habits.has_read_here = false;
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let is_guest = self.habits.home != self.shared.thread;
        let guest = is_guest.then(|| self.shared.welcome_guest(waker.clone()));
        self.shared.worker.borrow_mut().set_waker(self.key, waker);
        let end = loop {
            match poll_fn(|cx| self.pump(cx)).await {
                Ok(Stop::Flooded) => E::yield_to_sockets().await,
                end => break end,
            }
        };
        let Self { shared, key, transport, habits } = self;
        if let Some(guest) = guest {
            shared.guests.borrow_mut().remove(guest);
        }
        let Ok(Stop::MoveTo(thread)) = end else {
            disconnect(&shared, key, end.err());
            return transport.close();
        };
        match transport.release() {
            Ok(released) => {
                shared.worker.borrow_mut().hand_over(key, thread, Box::new((released, habits)))
            }
            Err(error) => disconnect(&shared, key, Some(error)),
        }
    }

    /// Moves bytes both ways until the socket would block.
    fn pump(&mut self, cx: &mut Context) -> Poll<io::Result<Stop>> {
        let Self { shared, key, transport, habits } = self;
        let (worker, key) = (&mut *shared.worker.borrow_mut(), *key);
        // A client that is only now being answered has seldom sent more.
        let has_likely_input = worker.output(key).is_empty();
        while !worker.output(key).is_empty() {
            let written = match worker.scattered_output(key) {
                None => transport.poll_write(cx, worker.output(key)),
                Some(slices) => write_slices(transport, cx, slices),
            };
            let Poll::Ready(written) = written? else {
                break;
            };
            worker.sent(key, written);
        }
        if worker.is_over(key) {
            return Poll::Ready(Ok(Stop::Over));
        }
        let thread = habits.best_thread(shared.hosts());
        let may_leave = habits.has_read_here || thread == habits.home;
        if thread != shared.thread && may_leave && worker.can_move(key) {
            return Poll::Ready(Ok(Stop::MoveTo(thread)));
        }
        let buffer = &mut shared.read_buffer.borrow_mut()[..];
        for _ in 0..MAX_READS_IN_A_ROW {
            if !worker.wants_input(key) {
                shared.has_throttled.set(true);
                return Poll::Pending;
            }
            let read = if worker.has_room_reserved(key)
                || (has_likely_input && worker.expects_long_input(key))
            {
                worker.receive_in_place(key, |room| read_into(room, transport, cx, buffer))
            } else {
                let most = buffer.len().min(worker.most_to_receive(key));
                transport.poll_read(cx, &mut buffer[..most]).map_ok(|len| {
                    if len > 0 {
                        worker.receive(key, &buffer[..len]);
                    }
                    len
                })
            };
            let len = ready!(read)?;
            if len == 0 {
                worker.end_input(key);
            }
            habits.count_read(worker, key, len);
            shared.note_input(worker, len);
        }
        Poll::Ready(Ok(Stop::Flooded))
    }
}

/// Reads no more than `room` can take without growing, through `buffer` if need be.
#[inline(never)]
fn read_into(
    room: &mut Vec<u8>,
    transport: &mut impl Transport,
    cx: &mut Context,
    buffer: &mut [u8],
) -> Poll<io::Result<usize>> {
    transport.poll_append(cx, room).unwrap_or_else(|| {
        let most = buffer.len().min(room.capacity() - room.len());
        let len = ready!(transport.poll_read(cx, &mut buffer[..most]))?;
        room.extend_from_slice(&buffer[..len]);
        Poll::Ready(Ok(len))
    })
}

#[inline(never)]
fn write_slices<'a>(
    transport: &mut impl Transport,
    cx: &mut Context,
    slices: impl Iterator<Item = &'a [u8]>,
) -> Poll<io::Result<usize>> {
    let slices: Vec<_> = slices.take(MAX_SLICES).map(IoSlice::new).collect();
    transport.poll_write_vectored(cx, &slices)
}

impl Habits {
    #[inline]
    fn count_read(&mut self, worker: &Worker, key: ConnectionKey, len: usize) {
        (self.reads, self.has_read_here) = (self.reads + 1, true);
        self.bytes += len as u64;
        if self.reads == READS_JUDGED {
            let total = worker.commands_of(key);
            let commands = total - std::mem::replace(&mut self.earlier_commands, total);
            self.is_packable = commands <= MAX_COMMANDS_PER_READ * self.reads
                && self.bytes <= MAX_BYTES_PER_COMMAND * commands;
            (self.reads, self.bytes) = (0, 0);
        }
    }

    #[inline]
    fn best_thread(&self, hosts: Option<usize>) -> usize {
        hosts.filter(|_| self.is_packable).map_or(self.home, |hosts| host_of(self.home, hosts))
    }
}
