//! The RDB file of a full sync, on its way to a replica or from a primary.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Result;
use slotwise_dispatch::Shards;
use slotwise_engine::rdb::{Checksum, Expired, Writer};
use slotwise_engine::{Context, Encoding, GlobalContext, Server};

use crate::background::{BackgroundSnapshot, Purpose, RunningSnapshot};
use crate::inspection::Intent;
use crate::loader::load_rdb;
use crate::progress::Progress;
use crate::rdb_file::{Preamble, RdbFile};
use crate::{Draft, Input, Persistence, ReplicationPosition, StoredPosition, saves};

/// The data as it was at [`start`].
pub struct Snapshot<'a> {
    background: &'a mut BackgroundSnapshot,
    preamble: Preamble,
}

impl Snapshot<'_> {
    /// Writes the snapshot as an RDB file.
    pub fn write_to<W: Write>(self, out: W, repl_position: &ReplicationPosition) -> io::Result<W> {
        self.write_at_pace(out, repl_position, || true)
    }

    /// While `out` has no room, it is given only the keys that are about to change.
    pub fn write_at_pace<W: Write>(
        self,
        out: W,
        repl_position: &ReplicationPosition,
        has_room: impl Fn() -> bool,
    ) -> io::Result<W> {
        let position = StoredPosition::At(repl_position.clone());
        let mut file = RdbFile::begin(out, self.preamble.at(&position))?;
        self.background.copy_at_pace(has_room, |chunk| file.add(chunk))?;
        file.finish()
    }
}

/// False while a snapshot of any kind is being saved, or the data is being loaded.
pub fn can_start(server: &Server) -> bool {
    RunningSnapshot::can_start(server)
}

/// Fixes the data as it is now, and has a new thread `write` it.
pub fn start(
    ctx: &mut GlobalContext,
    write: impl FnOnce(Snapshot) + Send + 'static,
) -> io::Result<()> {
    let preamble = Preamble::new(ctx, false);
    let write = |background: &mut BackgroundSnapshot| write(Snapshot { background, preamble });
    BackgroundSnapshot::start(ctx, Purpose::FullSync, Encoding::RDB, write, |_, ()| {})
}

/// An RDB file with no keys.
pub fn without_keys(ctx: &Context, has_functions: bool) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, ctx.settings());
    writer.header(ctx.now());
    if has_functions {
        writer.libraries(ctx.server());
    }
    let mut checksum = Checksum::new(ctx.settings());
    checksum.update(&file);
    file.extend(checksum.footer());
    file
}

/// Has clients answered with LOADING, until the caller clears that status.
pub fn begin_loading(ctx: &mut GlobalContext, size: u64) {
    // A running snapshot would save data that is out of date, and keep that data in memory.
    if let Some(running) = RunningSnapshot::of(ctx.server()) {
        running.cancel();
    }
    let mut progress = Progress::of(ctx.server());
    *progress = Progress::default();
    progress.total_bytes = size;
    drop(progress);
    ctx.change_status(|status| status.is_loading = true);
}

/// Writes a primary's RDB file to a temporary file, and opens that file for loading.
pub fn store(server: &Server, path: &Path, mut rdb: impl Read) -> io::Result<(Draft, Input)> {
    let disk = Persistence::of(server).disk();
    let mut draft = Draft::create(disk.clone(), path.into())?;
    io::copy(&mut rdb, &mut draft)?;
    Ok((draft, disk.read(path)?))
}

/// Adds an RDB file's keys and function libraries, and gives the position that the file records.
pub fn load(shards: &Shards, input: impl Read) -> Result<StoredPosition> {
    let position = load_rdb(shards, input, Expired::Keep, &Intent::Serving)?.position;
    Progress::of(shards.server()).log_end();
    Ok(position)
}

/// Makes a primary's RDB file, which has just been loaded, this server's snapshot file.
pub fn keep(shards: &Shards, rdb: Draft) -> io::Result<()> {
    let snapshot = shards.run_global(|ctx| saves::Snapshot::take(ctx));
    snapshot.publish(shards.server(), rdb)
}
