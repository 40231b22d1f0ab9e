//! Starting with the AOF on. No file is changed until all files have loaded.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::path::Path;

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
use super::{Aof, annotation, legacy};
use crate::inspection::Intent;
use crate::loader::{Ending, cannot_load, load_rdb};
use crate::progress::Progress;
use crate::{Input, Persistence, StoredPosition};

/// How a snapshot starts, if Redis or Valkey wrote it.
pub(super) const MAGICS: [&[u8]; 2] = [b"REDIS", b"VALKE"];

/// Loads the AOF and opens it for writing. If there is no AOF, one is begun with whatever
/// `load_otherwise` loads.
pub(crate) fn load(
    shards: &Shards,
    settings: &Settings,
    load_otherwise: impl FnOnce() -> Result<StoredPosition>,
) -> Result<StoredPosition> {
    let server = shards.server();
    let mut folder = find(shards, settings)?;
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
        let position = load_parts(shards, settings, &folder, &Intent::Serving)?;
        (position, folder.resume().with_context(cannot_write)?)
    };
    let (size, base_size) =
        (folder.size(folder.manifest().parts())?, folder.size(&folder.manifest().base)?);
    let (done, adopted) = bounded(1);
    Aof::of(server).send(Event::Loaded(Box::new(Loaded { folder, file, size, base_size, done })));
    // Without an answer the server is stopping.
    _ = adopted.recv();
    Ok(position)
}

/// Whether a start would load an AOF, or fail to, rather than begin one.
pub(crate) fn exists(shards: &Shards, settings: &Settings) -> bool {
    !find(shards, settings).is_ok_and(|folder| folder.manifest().is_empty())
}

/// Reads the AOF, and changes nothing.
pub(crate) fn check(shards: &Shards, settings: &Settings, intent: &Intent) -> Result<()> {
    load_parts(shards, settings, &find(shards, settings)?, intent).map(drop)
}

/// Reads one file as if it were a whole AOF, and changes nothing.
pub(crate) fn check_file(
    shards: &Shards,
    settings: &Settings,
    path: &Path,
    intent: &Intent,
) -> Result<()> {
    let input = Persistence::of(shards.server()).disk().read(path);
    let input = input.with_context(|| cannot_load(settings, path))?;
    Progress::of(shards.server()).total_bytes = input.size;
    let is_base = path.file_name().unwrap_or_default().to_string_lossy().contains(".base.");
    let file = File { path, input, was_being_written: !is_base };
    let outcome = load_part(shards, settings, file, StoredPosition::default(), intent);
    intent.conclude(outcome, cannot_load(settings, path)).map(drop)
}

fn find(shards: &Shards, settings: &Settings) -> Result<Folder> {
    Folder::find_aof(Persistence::of(shards.server()).disk(), settings)
        .with_context(|| cannot_load(settings, &Folder::manifest_path_in(settings)))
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

fn load_parts(
    shards: &Shards,
    settings: &Settings,
    folder: &Folder,
    intent: &Intent,
) -> Result<StoredPosition> {
    let (server, manifest) = (shards.server(), folder.manifest());
    let disk = Persistence::of(server).disk();
    // All are opened first, since a server that runs beside a check may rewrite its AOF.
    let mut files = VecDeque::new();
    for part in manifest.parts() {
        let path = folder.locate(part)?;
        let input = disk.read(&path).map_err(Into::into);
        let input = intent.conclude(input, cannot_load(settings, &path))?;
        files.extend(input.map(|input| (part, path, input)));
    }
    Progress::of(server).total_bytes = files.iter().map(|(.., input)| input.size).sum();
    let (mut position, mut has_skipped) = (StoredPosition::default(), false);
    while let Some((part, path, input)) = files.pop_front() {
        let was_being_written = if manifest.base.as_ref() == Some(part) {
            // A base file is complete before it is named, unless it is the single file of Redis 6.
            manifest.increments.is_empty() && part.name == settings.appendfilename
        } else {
            // Later files may exist, but be empty, if a rewrite failed at its start.
            files.iter().all(|(.., later)| later.size == 0)
        };
        let file = File { path: &path, input, was_being_written };
        let load = || load_part(shards, settings, file, position.clone(), intent);
        let outcome = legacy::noting_writer(shards, folder, part, load);
        if let Some(replayed) = intent.conclude(outcome, cannot_load(settings, &path))? {
            (position, has_skipped) = (replayed.position, has_skipped || replayed.skipped > 0);
        }
    }
    if intent.keeps_keys() {
        let keys = shards.run_global(|ctx| ctx.key_count());
        Progress::of(server).keys.keys = keys as u64;
        Progress::of(server).log_end();
    }
    // The commands that were skipped had an effect on the data that the position stands for.
    Ok(if has_skipped { position.departed() } else { position })
}

/// One of the AOF's files.
struct File<'a> {
    path: &'a Path,
    input: Input,
    /// Whether a crash may have torn the file's tail.
    was_being_written: bool,
}

/// Loads a file, and mends its tail unless this is a check.
fn load_part(
    shards: &Shards,
    settings: &Settings,
    File { path, input, was_being_written }: File,
    start: StoredPosition,
    intent: &Intent,
) -> Result<Replayed> {
    let (disk, size) = (Persistence::of(shards.server()).disk(), input.size);
    tracing::info!(file = %path.display(), bytes = size, "Loading the append-only log");
    // An empty snapshot would pass for a file of no commands.
    if size == 0 && path.to_string_lossy().ends_with(".base.rdb") {
        bail!("at offset 0: the file ends too early");
    }
    let replayed = load_file(shards, input, start, intent)?;
    let (offset, bytes) = (replayed.len, size - replayed.len);
    match (&replayed.tail, intent) {
        (Tail::Whole, _) | (Tail::Shortened, Intent::Checking(_)) => {}
        (Tail::Shortened, Intent::Serving) => {
            // Later writes must not pass for the rest of that group.
            let mut file = disk.append(path)?;
            file.write_all(annotation::GROUP_END.as_bytes())?;
            file.sync()?;
        }
        (_, Intent::Checking(_)) => {
            let state = check_tail(settings, &replayed, bytes, was_being_written)?;
            tracing::warn!(file = %path.display(), offset, bytes, "The log's tail is {state}, and a start would truncate it");
        }
        (_, Intent::Serving) => {
            let state = check_tail(settings, &replayed, bytes, was_being_written)?;
            tracing::warn!(file = %path.display(), offset, bytes, "The log's tail is {state}, and is truncated to the last whole transaction");
            let mut file = disk.append(path)?;
            file.truncate(offset)?;
            file.sync()?;
        }
    }
    Ok(replayed)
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
fn load_file(
    shards: &Shards,
    input: Input,
    start: StoredPosition,
    intent: &Intent,
) -> Result<Replayed> {
    // The file may be growing, if a server runs beside a check.
    let (mut reader, mut magic) = (input.reader.take(input.size), Vec::new());
    reader.by_ref().take(MAGICS[0].len() as u64).read_to_end(&mut magic)?;
    let source = magic.chain(reader);
    Ok(if MAGICS.contains(&&magic[..]) {
        let Ending { rest, offset, position } = load_rdb(shards, source, Expired::Keep, intent)?;
        replay(shards, rest, offset, position, intent)?
    } else {
        replay(shards, source, 0, start, intent)?
    })
}
