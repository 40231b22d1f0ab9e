//! One shard's thread: a task for each socket, and a ticker that drives the [`Worker`].
//!
//! Socket tasks hand their input to the worker and wake the ticker, which the executor queues behind
//! them. So one tick sees the input of every socket that was ready.
//!
//! - `ticker`, `socket_task`: the two kinds of task.
//! - `packing`, `meter`: serving a light load from few threads, and measuring that load.
//! - `guests`: the connections that are served for other threads.

mod guests;
mod meter;
mod packing;
mod socket_task;
mod ticker;

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use anyhow::Result;
use crossbeam_channel::bounded;
use guests::Guests;
use meter::Meter;
pub(crate) use packing::{Packing, host_of};
use slotwise_config::IoBackend;
use slotwise_dispatch::{Shards, Worker};
use slotwise_engine::Endpoints;
use tokio::sync::{mpsc, oneshot};

use crate::acceptor::Acceptor;
use crate::admission::Permit;
use crate::executor::{self, Executor};
use crate::tls::TlsConfig;

const READ_SIZE: usize = 64 * 1024;

/// A connection on its way to the thread that will serve it.
pub(crate) struct Accepted {
    pub(crate) id: u64,
    pub(crate) socket: OwnedFd,
    pub(crate) tls: Option<TlsConfig>,
    pub(crate) endpoints: Endpoints,
    pub(crate) permit: Permit,
}

pub(crate) enum Assignment {
    Serve(Accepted),
    /// Accept connections for as long as that pays, and then send the acceptor back.
    Accept(Box<Acceptor>, oneshot::Sender<Box<Acceptor>>),
}

pub(crate) type AcceptQueue = mpsc::UnboundedSender<Assignment>;

/// Returns once the thread's executor is up, or has failed to start.
pub(crate) fn start(
    shards: &Arc<Shards>,
    packing: &Arc<Packing>,
    shard: usize,
    backend: IoBackend,
) -> Result<AcceptQueue> {
    let (shards, packing) = (Arc::clone(shards), Arc::clone(packing));
    match backend {
        #[cfg(target_os = "linux")]
        IoBackend::Epoll => start_on::<executor::Epoll>(shards, packing, shard),
        #[cfg(not(target_os = "linux"))]
        IoBackend::Epoll => anyhow::bail!("io-backend epoll needs Linux; use io-backend tokio"),
        IoBackend::Tokio => start_on::<executor::Tokio>(shards, packing, shard),
        #[cfg(all(feature = "uring", target_os = "linux"))]
        IoBackend::Uring => start_on::<executor::Uring>(shards, packing, shard),
        #[cfg(not(all(feature = "uring", target_os = "linux")))]
        IoBackend::Uring => {
            anyhow::bail!("io-backend uring is not part of this build; use the default")
        }
    }
}

fn start_on<E: Executor>(
    shards: Arc<Shards>,
    packing: Arc<Packing>,
    shard: usize,
) -> Result<AcceptQueue> {
    if !E::CAN_RELEASE {
        packing.forbid();
    }
    // `maxclients` bounds this queue, since each connection in it has a permit.
    let (accept_queue, mut assignments) = mpsc::unbounded_channel();
    let (report, started) = bounded(1);
    std::thread::Builder::new().name(format!("shard-{shard}")).spawn(move || {
        slotwise_heap::count_as_shard(shard);
        let executor = match E::new() {
            Ok(executor) => executor,
            Err(error) => return drop(report.send(Err(error))),
        };
        _ = report.send(Ok(accept_queue));
        executor.run(async move {
            let shared = Rc::new(Shared::new(Arc::clone(&shards), packing, shard));
            // The worker must know the time before its first connection.
            shared.tick(&mut shared.worker.borrow_mut());
            E::spawn(ticker::run::<E>(Rc::clone(&shared), shards));
            while let Some(assignment) = assignments.recv().await {
                match assignment {
                    Assignment::Serve(accepted) => {
                        socket_task::spawn::<E>(Rc::clone(&shared), accepted)
                    }
                    Assignment::Accept(acceptor, back) => {
                        E::spawn(accept::<E>(Rc::clone(&shared), acceptor, back))
                    }
                }
            }
        });
    })?;
    started.recv()?
}

/// The acceptor counts as a guest, since no slow command may keep other threads' new connections waiting.
async fn accept<E: Executor>(
    shared: Rc<Shared>,
    mut acceptor: Box<Acceptor>,
    back: oneshot::Sender<Box<Acceptor>>,
) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let guest = (shared.packing.threads() > 1).then(|| shared.welcome_guest(waker));
    acceptor.accept_on_host::<E>().await;
    if let Some(guest) = guest {
        shared.guests.borrow_mut().remove(guest);
    }
    _ = back.send(acceptor);
}

/// What a thread's tasks share.
struct Shared {
    thread: usize,
    worker: RefCell<Worker>,
    /// One buffer for all sockets, so that an idle connection needs none.
    read_buffer: RefCell<Box<[u8]>>,
    needs_tick: Cell<bool>,
    /// A socket's task has stopped reading until a tick has taken its input.
    has_throttled: Cell<bool>,
    /// The bytes that have been read since the last tick.
    unticked: Cell<usize>,
    ticker: OnceCell<Waker>,
    meter: RefCell<Meter>,
    packing: Arc<Packing>,
    /// Whether this thread wakes up often enough for packing to be worth it.
    is_lively: Cell<bool>,
    guests: RefCell<Guests>,
}

impl Shared {
    fn new(shards: Arc<Shards>, packing: Arc<Packing>, thread: usize) -> Self {
        Self {
            thread,
            worker: RefCell::new(Worker::new(shards, thread, fastrand::u64(..))),
            read_buffer: RefCell::new(vec![0; READ_SIZE].into()),
            needs_tick: Cell::new(false),
            has_throttled: Cell::new(false),
            unticked: Cell::new(0),
            ticker: OnceCell::new(),
            meter: RefCell::new(Meter::new(ticker::unix_time())),
            packing,
            is_lively: Cell::new(false),
            guests: RefCell::default(),
        }
    }

    /// The number of threads that this thread's busy connections are to be packed onto, if they are.
    #[inline]
    fn hosts(&self) -> Option<usize> {
        self.is_lively.get().then(|| self.packing.hosts())?
    }

    /// A lively thread has sent a connection here, which this one must not send straight back.
    /// Returns the connection's number among the guests.
    fn welcome_guest(&self, waker: Waker) -> usize {
        self.meter.borrow_mut().expect_liveliness();
        self.is_lively.set(true);
        self.guests.borrow_mut().add(waker)
    }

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
