//! The thread that loads the data at the start, and from then on starts saves and rewrites when they are due.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use slotwise_dispatch::Shards;
use slotwise_engine::rdb::Expired;

use crate::inspection::Intent;
use crate::loader::{cannot_load, load_rdb};
use crate::progress::Progress;
use crate::saves::{self, Saves};
use crate::{Disk, Persistence, StoredPosition, aof, replicas};

const INTERVAL: Duration = Duration::from_millis(100);

/// Starts persistence for a server that has [`FAMILIES`](crate::FAMILIES) and [`aof::sink`], and
/// was made with the status of loading. `before_serving` is the last step of loading. `on_loaded`
/// learns when loading has ended, or why the server must not go on.
pub fn start(
    shards: &Arc<Shards>,
    disk: Arc<dyn Disk>,
    before_serving: fn(&Shards),
    on_loaded: impl FnOnce(Result<()>) + Send + 'static,
) -> io::Result<()> {
    prepare(shards, disk)?;
    let (weak, shards) = (Arc::downgrade(shards), Arc::clone(shards));
    thread::Builder::new().name("persistence".into()).spawn(move || {
        if let Err(error) = load(&shards, before_serving) {
            return on_loaded(Err(error));
        }
        on_loaded(Ok(()));
        drop(shards);
        while let Some(shards) = weak.upgrade() {
            saves::start_if_due(&shards, now());
            aof::rewrite::start_if_due(&shards);
            aof::record_position(&shards);
            drop(shards);
            thread::sleep(INTERVAL);
        }
    })?;
    Ok(())
}

/// The first half of [`start`], for a server whose settings change before its data is loaded.
pub fn prepare(shards: &Arc<Shards>, disk: Arc<dyn Disk>) -> io::Result<()> {
    let handles = &Persistence::of(shards.server()).handles;
    if handles.set((Arc::downgrade(shards), disk)).is_ok() {
        Saves::of(shards.server()).last_time = now() / 1000;
        aof::start(shards)?;
    }
    Ok(())
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn load(shards: &Shards, before_serving: fn(&Shards)) -> Result<()> {
    let settings = shards.server().settings();
    let snapshot = || load_snapshot(shards, settings.dbfilename.as_ref(), &Intent::Serving);
    let position = if settings.appendonly {
        aof::loading::load(shards, &settings, snapshot)?
    } else {
        snapshot()?
    };
    before_serving(shards);
    shards.run_global(|ctx| {
        Saves::of(ctx.server()).note_loaded(ctx);
        if let Some(replicas) = replicas::of(ctx.server()) {
            replicas.resume(ctx, position);
        }
        ctx.change_status(|status| status.is_loading = false);
    });
    Ok(())
}

pub(crate) fn load_snapshot(
    shards: &Shards,
    path: &Path,
    intent: &Intent,
) -> Result<StoredPosition> {
    let context = cannot_load(&shards.server().settings(), path);
    Ok(intent.conclude(read_snapshot(shards, path, intent), context)?.unwrap_or_default())
}

fn read_snapshot(shards: &Shards, path: &Path, intent: &Intent) -> Result<StoredPosition> {
    let server = shards.server();
    let input = match Persistence::of(server).disk().read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Ok(StoredPosition::default());
        }
        input => input?,
    };
    tracing::info!(file = %path.display(), bytes = input.size, "Loading a snapshot");
    Progress::of(server).total_bytes = input.size;
    let ending = load_rdb(shards, input.reader, Expired::Drop, intent)?;
    Progress::of(server).log_end();
    Ok(ending.position)
}
