//! One shard's thread: a task for each socket, and a ticker that drives the [`Worker`].
//!
//! Socket tasks hand their input to the worker and wake the ticker, which the executor queues behind
//! them. So one tick sees the input of every socket that was ready.
//!
//! - `ticker`, `socket_task`: the two kinds of task.
//! - `packing`, `meter`: serving a light load from few threads, and measuring that load.

mod meter;
mod packing;
mod socket_task;
mod ticker;

use std::cell::{Cell, OnceCell, RefCell};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use anyhow::Result;
use crossbeam_channel::bounded;
use meter::Meter;
pub(crate) use packing::Packing;
use slotwise_config::IoBackend;
use slotwise_dispatch::{Shards, Worker};
use slotwise_engine::Endpoints;
use tokio::sync::mpsc;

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

pub(crate) type AcceptQueue = mpsc::UnboundedSender<Accepted>;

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
    let (accept_queue, mut accepted) = mpsc::unbounded_channel();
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
            while let Some(accepted) = accepted.recv().await {
                socket_task::spawn::<E>(Rc::clone(&shared), accepted);
            }
        });
    })?;
    started.recv()?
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
        }
    }

    /// The number of threads that this thread's busy connections are to be packed onto, if they are.
    #[inline]
    fn hosts(&self) -> Option<usize> {
        self.is_lively.get().then(|| self.packing.hosts())?
    }

    /// A lively thread has sent a connection here, which this one must not send straight back.
    fn welcome_guest(&self) {
        self.meter.borrow_mut().expect_liveliness();
        self.is_lively.set(true);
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
