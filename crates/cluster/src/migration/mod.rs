//! Atomic slot migration, in the protocol of Redis 8.4 and later.
//!
//! The destination opens two connections to the source. One brings a snapshot of the slots, as
//! commands, and the other every later write to them. When the destination has nearly caught up, the
//! source pauses writes and ends that stream, and the destination claims the slots over the bus.
//!
//! A node runs one *task* at a time, on one thread. An import that fails makes another *attempt*.
//! Attempts begin and end only while all shards are held, so an end falls between two writes.
//!
//! - `task`, `lifecycle`, `driver`: what a task is, how it ends, and the thread that works on it.
//! - `commands`, `syncslots`, `report`: what clients, peers and primaries send, and what they see.
//! - `export`, `tap`, `outlet`, `audit`, `handover`, `doubt`: the source.
//! - `import`, `catch_up`, `applier`: the destination.
//! - `channel`: a connection to the other node.
//! - `trim`: hiding and removing the keys of slots that are not this node's.

mod applier;
mod audit;
mod catch_up;
mod channel;
mod commands;
mod doubt;
mod driver;
mod export;
mod handover;
mod import;
mod lifecycle;
mod outlet;
mod report;
mod syncslots;
mod tap;
mod task;
mod trim;

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

pub(crate) use commands::{FLUSHSLOT, MIGRATION};
pub(crate) use doubt::{after_promotion, after_start};
pub(crate) use driver::start;
pub(crate) use lifecycle::{check_setslot, reconcile};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use report::info_fields;
use slotwise_engine::{Acl, Client, Family, Server};
pub(crate) use syncslots::SYNCSLOTS;
pub(crate) use tap::sink;
use task::{Plan, Task};

pub(crate) static FAMILY: Family = Family::new("server", Acl::empty(), &[commands::TRIMSLOTS])
    .state::<Migrations>()
    .info(report::info)
    .metrics(report::metrics)
    .after_flush(lifecycle::after_flush)
    .internal_secret(crate::secret)
    .snapshot_field(&trim::TASK_FIELD);

#[derive(Default)]
struct Migrations {
    state: Mutex<State>,
    tap: Mutex<tap::Tap>,
    driver: OnceLock<Thread>,
    /// The bytes that a source has yet to send, and that a destination has yet to apply.
    output: AtomicUsize,
    input: AtomicUsize,
    input_peak: AtomicUsize,
}

/// The lock is taken with shards held, so its holder must not wait for any.
#[derive(Default)]
struct State {
    task: Option<Task>,
    /// The tasks that have ended, latest first.
    archive: VecDeque<Task>,
    /// How many attempts have begun.
    attempts: u64,
    /// The connections that have said which node they come from.
    introduced: Vec<(Arc<Client>, String)>,
    /// What must be done before another attempt begins.
    trims: VecDeque<trim::Trim>,
    /// The task that this node's primary is running, or was when the loaded snapshot was taken.
    inherited: Option<Arc<Plan>>,
    counts: report::Counts,
}

impl Migrations {
    fn of(server: &Server) -> &Self {
        server.state()
    }

    /// Has the driver look at the state again.
    fn wake(server: &Server) {
        Self::of(server).driver.get().inspect(|driver| driver.unpark());
    }
}

impl State {
    fn of(server: &Server) -> MutexGuard<'_, Self> {
        Migrations::of(server).state.lock()
    }
}
