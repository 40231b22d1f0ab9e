//! Data that outlives the process: snapshots and the AOF, in Redis's own formats.
//!
//! Files are read and written by threads of their own, which post jobs to the shards. Only SAVE,
//! FLUSHALL and SHUTDOWN keep shards waiting for a file. All file work goes through a [`Disk`], so
//! that tests can supply one that fails and forgets.
//!
//! - `cron`, `loader`, `progress`: starting up.
//! - `check`, `inspection`: reading the files as a start would, for `slotwise --check`.
//! - `background`, `held`, `rdb_file`: a consistent copy of the data, and the file that is made of it.
//! - `saves`, `shutdown`, `commands`: when a snapshot is saved.
//! - `slot_snapshot`: a copy of some slots, for another node of a cluster.
//! - `reload`: saving and loading in one step, for DEBUG RELOAD.
//! - `aof`: the append-only file.
//! - `full_sync`, `position`, `replicas`: where persistence meets replication.

pub mod aof;
mod background;
mod check;
mod commands;
mod cron;
mod disk;
pub mod full_sync;
mod held;
mod inspection;
mod loader;
mod position;
mod progress;
mod rdb_file;
mod reload;
mod replicas;
mod saves;
mod shutdown;
pub mod slot_snapshot;
pub mod testing;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};

pub use check::{Data, ReadOnly, check};
pub use commands::FAMILIES;
pub use cron::{prepare, start};
pub use disk::{Disk, Draft, FileSystem, Input, Output};
use parking_lot::Mutex;
pub use position::{ReplicationPosition, StoredPosition};
pub use reload::{Reload, reload};
pub use replicas::{FinishShutdown, Replicas, attach};
pub use shutdown::{is_stopping, shut_down};
use slotwise_dispatch::Shards;
use slotwise_engine::Server;

/// The state of persistence, which the command family keeps in the [`Server`].
#[derive(Default)]
struct Persistence {
    handles: OnceLock<(Weak<Shards>, Arc<dyn Disk>)>,
    running_snapshot: Mutex<Option<Arc<background::RunningSnapshot>>>,
    saves: Mutex<saves::Saves>,
    /// The number of the snapshot that is in the file. Held while the file is replaced.
    published: Mutex<u64>,
    /// Work that waits for a snapshot's replication position, in the order of the markers.
    pending: Mutex<VecDeque<position::Pending>>,
    progress: Mutex<progress::Progress>,
    aof: aof::Aof,
    is_stopping: AtomicBool,
    replicas: OnceLock<&'static dyn Replicas>,
}

impl Persistence {
    fn of(server: &Server) -> &Self {
        server.state()
    }

    fn shards(&self) -> Arc<Shards> {
        let (shards, _) = self.handles.get().expect("persistence has been started");
        shards.upgrade().expect("the shards own this state")
    }

    fn disk(&self) -> Arc<dyn Disk> {
        let (_, disk) = self.handles.get().expect("persistence has been started");
        Arc::clone(disk)
    }
}
