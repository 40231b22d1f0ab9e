//! Full copies of the data, on their way to a replica or from a primary.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Result;
use slotwise_dispatch::Cluster;
use slotwise_engine::rdb::{Checksum, Expired, Writer};
use slotwise_engine::{Context, Encoding, Server};

use crate::cut::{Cut, Purpose, Running};
use crate::loader::load_rdb;
use crate::progress::Progress;
use crate::rdb_file::{Preamble, RdbFile};
use crate::{Bookmark, Draft, Input, Persistence, ReplicationPosition, saves};

/// The data as it was at [`start`].
pub struct Snapshot<'a> {
    cut: &'a mut Cut,
    preamble: Preamble,
}

impl Snapshot<'_> {
    /// Writes it as an RDB file.
    pub fn write_to<W: Write>(self, out: W, bookmark: &Bookmark) -> io::Result<W> {
        self.write_at_pace(out, bookmark, || true)
    }

    /// While `out` has no room, it is given only the keys that are about to change.
    pub fn write_at_pace<W: Write>(
        self,
        out: W,
        bookmark: &Bookmark,
        has_room: impl Fn() -> bool,
    ) -> io::Result<W> {
        let position = ReplicationPosition::At(bookmark.clone());
        let mut file = RdbFile::begin(out, self.preamble.at(&position))?;
        self.cut.copy_at_pace(has_room, |chunk| file.add(chunk))?;
        file.finish()
    }
}

/// False while a snapshot of any kind is being saved, or the data is being loaded.
pub fn can_start(server: &Server) -> bool {
    Running::can_start(server)
}

/// Fixes the data as it is now, and has a new thread `write` it. All shards must be held.
pub fn start(ctx: &mut Context, write: impl FnOnce(Snapshot) + Send + 'static) -> io::Result<()> {
    let preamble = Preamble::new(ctx, false);
    let write = |cut: &mut Cut| write(Snapshot { cut, preamble });
    Cut::start(ctx, Purpose::Transfer, Encoding::RDB, write, |_, ()| {})
}

/// An RDB file with no keys.
pub fn without_keys(ctx: &Context, has_libraries: bool) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, ctx.settings());
    writer.header(ctx.now());
    if has_libraries {
        writer.libraries(ctx.server());
    }
    let mut checksum = Checksum::new(ctx.settings());
    checksum.update(&file);
    file.extend(checksum.footer());
    file
}

/// Has clients told LOADING, until the caller lifts that condition. All shards must be held.
pub fn begin_loading(ctx: &mut Context, size: u64) {
    // It would save data that is out of date, and keep it in memory.
    if let Some(cut) = Running::of(ctx.server()) {
        cut.cancel();
    }
    let mut progress = Progress::of(ctx.server());
    *progress = Progress::default();
    progress.total_bytes = size;
    drop(progress);
    ctx.change_condition(|condition| condition.is_loading = true);
}

/// Writes a primary's copy to a temporary file, and opens that for loading.
pub fn store(server: &Server, path: &Path, mut copy: impl Read) -> io::Result<(Draft, Input)> {
    let disk = Persistence::of(server).disk();
    let mut draft = Draft::create(disk.clone(), path.into())?;
    io::copy(&mut copy, &mut draft)?;
    Ok((draft, disk.read(path)?))
}

/// Adds an RDB file's keys and libraries, and gives the position that the file records.
pub fn load(cluster: &Cluster, input: impl Read) -> Result<ReplicationPosition> {
    let position = load_rdb(cluster, input, Expired::Keep)?.position;
    Progress::of(cluster.server()).log_end();
    Ok(position)
}

/// Makes a copy that has just been loaded this server's snapshot.
pub fn keep(cluster: &Cluster, copy: Draft) -> io::Result<()> {
    let snapshot = cluster.run(cluster.server().all_shards(), |ctx| saves::Snapshot::take(ctx));
    snapshot.publish(cluster.server(), copy)
}
