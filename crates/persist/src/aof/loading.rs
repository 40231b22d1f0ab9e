//! Starting with the AOF on. No file is changed until all files have loaded.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use crossbeam_channel::bounded;
use slotwise_config::Settings;
use slotwise_dispatch::Shards;
use slotwise_engine::rdb::Expired;

use super::appender::{Event, Loaded};
use super::base::Plan;
use super::folder::Folder;
use super::increment::Increment;
use super::reader::Tail;
use super::replay::{Replayed, replay};
use super::{Aof, annotation};
use crate::loader::{Ending, load_rdb};
use crate::progress::Progress;
use crate::{Input, Persistence, StoredPosition};

/// How a snapshot starts, if Redis or Valkey wrote it.
const MAGICS: [&[u8]; 2] = [b"REDIS", b"VALKE"];

/// Loads the AOF and opens it for writing. If there is no AOF, one is begun with whatever
/// `load_otherwise` loads.
pub(crate) fn load(
    shards: &Shards,
    settings: &Settings,
    load_otherwise: impl FnOnce() -> Result<StoredPosition>,
) -> Result<StoredPosition> {
    let server = shards.server();
    let manifest = Folder::manifest_path_in(settings);
    let mut folder = Folder::find_aof(Persistence::of(server).disk(), settings)
        .with_context(|| cannot_load(settings, &manifest))?;
    let cannot_write = || {
        format!(
            "cannot write in {}",
            Path::new(&settings.dir).join(&settings.appenddirname).display()
        )
    };
    let (position, file) = if folder.manifest().is_empty() {
        let position = load_otherwise()?;
        (position.clone(), begin(shards, &mut folder, position).with_context(cannot_write)?)
    } else {
        (load_parts(shards, settings, &folder)?, folder.resume().with_context(cannot_write)?)
    };
    let (size, base_size) =
        (folder.size(folder.manifest().parts())?, folder.size(&folder.manifest().base)?);
    let (done, adopted) = bounded(1);
    Aof::of(server).send(Event::Loaded(Box::new(Loaded { folder, file, size, base_size, done })));
    // Without an answer the server is stopping.
    _ = adopted.recv();
    Ok(position)
}

fn begin(shards: &Shards, folder: &mut Folder, position: StoredPosition) -> Result<Increment> {
    let base = shards.run_global(move |ctx| {
        let plan = Plan::new(ctx);
        let encoding = plan.encoding();
        plan.write(&position, |sink| ctx.save_all(encoding, sink))
    })?;
    let file = folder.add_increment(false)?;
    folder.replace(base, Some(&file.part))?;
    tracing::info!(file = file.part.name, "Began an append-only log");
    Ok(file)
}

fn load_parts(shards: &Shards, settings: &Settings, folder: &Folder) -> Result<StoredPosition> {
    let (server, manifest) = (shards.server(), folder.manifest());
    let disk = Persistence::of(server).disk();
    let mut files: Vec<(PathBuf, u64)> = Vec::new();
    for part in manifest.parts() {
        let path = folder.locate(part)?;
        let size = disk.read(&path).with_context(|| cannot_load(settings, &path))?.size;
        files.push((path, size));
    }
    Progress::of(server).total_bytes = files.iter().map(|(_, size)| size).sum();
    let (mut position, mut has_skipped) = (StoredPosition::default(), false);
    for (index, (path, size)) in files.iter().enumerate() {
        tracing::info!(file = %path.display(), bytes = size, "Loading the append-only log");
        let later = &files[index + 1..];
        let was_being_written = match manifest.base.as_ref().filter(|_| index == 0) {
            // A base file is complete before it is named, unless it is the single file of Redis 6.
            Some(base) => later.is_empty() && base.name == settings.appendfilename,
            // Later files may exist, but be empty, if a rewrite failed at its start.
            None => later.iter().all(|(_, size)| *size == 0),
        };
        let load = || -> Result<Replayed> {
            // An empty snapshot would pass for a file of no commands.
            if *size == 0 && path.to_string_lossy().ends_with(".base.rdb") {
                bail!("at offset 0: the file ends too early");
            }
            let replayed = load_file(shards, disk.read(path)?, position)?;
            if replayed.tail == Tail::Shortened {
                // Later writes must not pass for the rest of that group.
                let mut file = disk.append(path)?;
                file.write_all(annotation::GROUP_END.as_bytes())?;
                file.sync()?;
            } else if replayed.tail != Tail::Whole {
                let (offset, bytes) = (replayed.len, size - replayed.len);
                let state = check_tail(settings, &replayed, bytes, was_being_written)?;
                tracing::warn!(file = %path.display(), offset, bytes, "The log's tail is {state}, and is truncated to the last whole transaction");
                let mut file = disk.append(path)?;
                file.truncate(offset)?;
                file.sync()?;
            }
            Ok(replayed)
        };
        let replayed = load().with_context(|| cannot_load(settings, path))?;
        (position, has_skipped) = (replayed.position, has_skipped || replayed.skipped > 0);
    }
    let keys = shards.run_global(|ctx| ctx.key_count());
    Progress::of(server).keys.keys = keys as u64;
    Progress::of(server).log_end();
    // The commands that were skipped had an effect on the data that the position stands for.
    Ok(if has_skipped { position.departed() } else { position })
}

/// Fails unless the last `bytes` of a file, which cannot be loaded, may be cut off. Returns a word for them.
fn check_tail(
    settings: &Settings,
    Replayed { tail, len, .. }: &Replayed,
    bytes: u64,
    was_being_written: bool,
) -> Result<&'static str> {
    let limit = settings.aof_load_corrupt_tail_max_size;
    match tail {
        Tail::Zeros(damage) | Tail::Corrupt(damage) if !was_being_written => bail!("{damage}"),
        Tail::Zeros(_) | Tail::Corrupt(_) if bytes <= limit => Ok("corrupt"),
        // Some file systems store a file's new size before its new bytes, which then read as zeros.
        Tail::Zeros(_) if limit == 0 && settings.aof_load_truncated => Ok("zeros"),
        Tail::Zeros(damage) | Tail::Corrupt(damage) => {
            bail!("{damage} (aof-load-corrupt-tail-max-size {bytes} would cut the file back)")
        }
        _ if !was_being_written => bail!(
            "at offset {len}: the file ends inside a transaction, and is not the last incremental file"
        ),
        _ if !settings.aof_load_truncated => bail!(
            "at offset {len}: the file ends inside a transaction (aof-load-truncated yes would cut it back)"
        ),
        _ => Ok("torn"),
    }
}

/// A file is a snapshot, commands, or a snapshot followed by commands. The earlier files have led
/// to `start`.
fn load_file(shards: &Shards, input: Input, start: StoredPosition) -> Result<Replayed> {
    let (mut reader, mut magic) = (input.reader, Vec::new());
    reader.by_ref().take(MAGICS[0].len() as u64).read_to_end(&mut magic)?;
    let source = magic.chain(reader);
    Ok(if MAGICS.contains(&&magic[..]) {
        let Ending { rest, offset, position } = load_rdb(shards, source, Expired::Keep)?;
        replay(shards, rest, offset, position)?
    } else {
        replay(shards, source, 0, start)?
    })
}

fn cannot_load(settings: &Settings, path: &Path) -> String {
    format!("cannot load {}", Path::new(&settings.dir).join(path).display())
}
