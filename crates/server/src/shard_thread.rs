//! One shard's thread: a task for each socket, and a ticker that drives the [`Worker`].
//!
//! Socket tasks hand their input to the worker and wake the ticker, which the executor queues behind
//! them. So one tick sees the input of every socket that was ready.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use crossbeam_channel::bounded;
use slotwise_config::IoBackend;
use slotwise_dispatch::{ConnectionKey, NextTick, Shards, Worker};
use slotwise_engine::Endpoints;
use tokio::sync::mpsc;

use crate::admission::Permit;
use crate::executor::{self, Executor};
use crate::tls::{Encrypted, TlsConfig};
use crate::transport::{Plain, Transport};

const READ_SIZE: usize = 64 * 1024;
/// Reads from one socket before the others get their turn.
const MAX_READS_IN_A_ROW: usize = 4;

/// A connection on its way to the thread that will serve it.
pub(crate) struct Accepted {
    pub(crate) id: u64,
    pub(crate) socket: OwnedFd,
    pub(crate) tls: Option<TlsConfig>,
    pub(crate) endpoints: Endpoints,
    pub(crate) permit: Permit,
}

pub(crate) type AcceptQueue = mpsc::UnboundedSender<Accepted>;

/// Returns once the thread's executor is up, or has failed to start.
pub(crate) fn start(shards: &Arc<Shards>, shard: usize, backend: IoBackend) -> Result<AcceptQueue> {
    match backend {
        #[cfg(target_os = "linux")]
        IoBackend::Epoll => start_on::<executor::Epoll>(Arc::clone(shards), shard),
        #[cfg(not(target_os = "linux"))]
        IoBackend::Epoll => anyhow::bail!("io-backend epoll needs Linux; use io-backend tokio"),
        IoBackend::Tokio => start_on::<executor::Tokio>(Arc::clone(shards), shard),
        #[cfg(all(feature = "uring", target_os = "linux"))]
        IoBackend::Uring => start_on::<executor::Uring>(Arc::clone(shards), shard),
        #[cfg(not(all(feature = "uring", target_os = "linux")))]
        IoBackend::Uring => {
            anyhow::bail!("io-backend uring is not part of this build; use the default")
        }
    }
}

fn start_on<E: Executor>(shards: Arc<Shards>, shard: usize) -> Result<AcceptQueue> {
    // `maxclients` bounds this queue, since each connection in it has a permit.
    let (accept_queue, accepted) = mpsc::unbounded_channel();
    let (report, started) = bounded(1);
    std::thread::Builder::new().name(format!("shard-{shard}")).spawn(move || {
        slotwise_heap::count_as_shard(shard);
        match E::new() {
            Ok(executor) => {
                _ = report.send(Ok(accept_queue));
                executor.run(serve::<E>(Worker::new(shards, shard, fastrand::u64(..)), accepted));
            }
            Err(error) => _ = report.send(Err(error)),
        }
    })?;
    started.recv()?
}

/// What a thread's tasks share.
struct Shared {
    worker: RefCell<Worker>,
    /// One buffer for all sockets, so that an idle connection needs none.
    read_buffer: RefCell<Box<[u8]>>,
    needs_tick: Cell<bool>,
    /// A socket had more input than it may read in a row.
    is_flooded: Cell<bool>,
    ticker: OnceCell<Waker>,
}

impl Shared {
    fn request_tick(&self) {
        if !self.needs_tick.replace(true)
            && let Some(ticker) = self.ticker.get()
        {
            ticker.wake_by_ref();
        }
    }

    /// A tick follows anyway, so no request may wake the ticker before new events have been seen.
    fn yield_until_tick<E: Executor>(&self) -> impl Future<Output = ()> {
        self.needs_tick.set(true);
        E::yield_to_sockets()
    }
}

async fn serve<E: Executor>(worker: Worker, mut accepted: mpsc::UnboundedReceiver<Accepted>) {
    let shared = Rc::new(Shared {
        worker: RefCell::new(worker),
        read_buffer: RefCell::new(vec![0; READ_SIZE].into()),
        needs_tick: Cell::new(false),
        is_flooded: Cell::new(false),
        ticker: OnceCell::new(),
    });
    // The worker must know the time before its first connection.
    shared.worker.borrow_mut().tick(unix_time().as_micros() as u64);
    E::spawn(tick::<E>(Rc::clone(&shared)));
    while let Some(Accepted { id, socket, tls, endpoints, permit }) = accepted.recv().await {
        let shared = Rc::clone(&shared);
        match (E::adopt(socket), tls) {
            (Ok(socket), None) => {
                E::spawn(serve_connection(shared, id, endpoints, permit, Plain::<E>(socket)))
            }
            (Ok(socket), Some(tls_config)) => E::spawn(async move {
                match Encrypted::<E>::accept(socket, tls_config).await {
                    Ok(stream) => serve_connection(shared, id, endpoints, permit, stream).await,
                    Err(error) => tracing::debug!(client = id, %error, "a TLS handshake failed"),
                }
            }),
            (Err(error), _) => tracing::warn!(client = id, %error, "cannot serve a connection"),
        }
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

async fn tick<E: Executor>(shared: Rc<Shared>) {
    let mut alarm = pin!(E::sleep(Duration::ZERO));
    let mut alarm_at = None;
    loop {
        let now = unix_time();
        slotwise_heap::release_pages_if_asked();
        shared.needs_tick.set(false);
        let next = shared.worker.borrow_mut().tick(now.as_micros() as u64);
        let NextTick::At(at) = next else {
            shared.yield_until_tick::<E>().await;
            continue;
        };
        // An alarm that rings too early only causes a spare tick, which is cheaper than moving it.
        if alarm_at.is_none_or(|set_for| at < set_for) {
            alarm.set(E::sleep(Duration::from_millis(at).saturating_sub(now)));
            alarm_at = Some(at);
        }
        let mut has_waited = false;
        poll_fn(|cx| {
            if shared.needs_tick.get() || shared.worker.borrow().has_mail(cx.waker()) {
                return Poll::Ready(());
            }
            if alarm.as_mut().poll(cx).is_ready() {
                alarm_at = None;
                return Poll::Ready(());
            }
            has_waited = true;
            shared.ticker.get_or_init(|| cx.waker().clone());
            Poll::Pending
        })
        .await;
        if shared.is_flooded.take() || !has_waited {
            // One socket, or other threads, could otherwise keep this thread from all other
            // sockets.
            shared.yield_until_tick::<E>().await;
        }
    }
}

async fn serve_connection(
    shared: Rc<Shared>,
    id: u64,
    endpoints: Endpoints,
    permit: Permit,
    mut transport: impl Transport,
) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let key = shared.worker.borrow_mut().connect(id, endpoints, waker);
    shared.worker.borrow().take_permit(key, permit);
    let outcome = poll_fn(|cx| pump(&shared, key, &mut transport, cx)).await;
    tracing::debug!(
        client = id,
        error = outcome.err().map(tracing::field::display),
        "closed a connection"
    );
    shared.worker.borrow_mut().disconnect(key);
    shared.request_tick();
}

/// Moves bytes both ways until the socket would block. Ready when the connection is over.
fn pump(
    shared: &Shared,
    key: ConnectionKey,
    transport: &mut impl Transport,
    cx: &mut Context,
) -> Poll<std::io::Result<()>> {
    let worker = &mut *shared.worker.borrow_mut();
    while !worker.output(key).is_empty() {
        let Poll::Ready(written) = transport.poll_write(cx, worker.output(key))? else {
            break;
        };
        worker.sent(key, written);
    }
    if worker.is_over(key) {
        return Poll::Ready(Ok(()));
    }
    let buffer = &mut shared.read_buffer.borrow_mut()[..];
    for _ in 0..MAX_READS_IN_A_ROW {
        if !worker.wants_input(key) {
            return Poll::Pending;
        }
        match std::task::ready!(transport.poll_read(cx, buffer))? {
            0 => worker.end_input(key),
            len => worker.receive(key, &buffer[..len]),
        }
        shared.request_tick();
    }
    shared.is_flooded.set(true);
    cx.waker().wake_by_ref();
    Poll::Pending
}
