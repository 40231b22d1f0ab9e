//! Reading data as a start would, only to learn what would stop the start.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use slotwise_dispatch::Shards;

use crate::aof::loading;
use crate::inspection::{Inspection, Intent};
use crate::progress::Progress;
use crate::{Disk, FileSystem, Input, Output, cron};

/// Stored data.
pub enum Data {
    /// Whatever the settings have a start load.
    Configured,
    Snapshot(PathBuf),
    /// An AOF, by the path of its manifest.
    Manifest(PathBuf),
    /// One file of an AOF.
    Commands(PathBuf),
}

/// Everything about `data` that would stop a start. The server must have been
/// [prepared](crate::prepare), and must never serve.
pub fn check(shards: &Shards, data: &Data) -> Vec<Error> {
    let settings = shards.server().settings();
    shards.run_global(|ctx| ctx.clear());
    *Progress::of(shards.server()) = Progress::default();
    let snapshot =
        |path: &Path| inspect(false, |intent| cron::load_snapshot(shards, path, intent).map(drop));
    // Only running a command on the data shows that it fails, and by default that stops no start.
    let keeps_keys = !settings.aof_skips_errors;
    match data {
        Data::Configured if settings.appendonly && loading::exists(shards, &settings) => {
            inspect(keeps_keys, |intent| loading::check(shards, &settings, intent))
        }
        Data::Configured => snapshot(settings.dbfilename.as_ref()),
        Data::Snapshot(path) => snapshot(path),
        Data::Manifest(path) => {
            let mut settings = (*settings).clone();
            settings.appenddirname = path.parent().unwrap_or(path).display().to_string();
            settings.appendfilename = path.file_stem().unwrap_or_default().display().to_string();
            inspect(keeps_keys, |intent| loading::check(shards, &settings, intent))
        }
        Data::Commands(path) => {
            inspect(keeps_keys, |intent| loading::check_file(shards, &settings, path, intent))
        }
    }
}

fn inspect(keeps_keys: bool, load: impl FnOnce(&Intent) -> Result<()>) -> Vec<Error> {
    let inspection = Inspection::new(keeps_keys);
    let outcome = load(&Intent::Checking(inspection.clone()));
    inspection.take_problems().into_iter().chain(outcome.err()).collect()
}

/// The operating system's files, with every change refused.
pub struct ReadOnly;

fn refuse<T>() -> io::Result<T> {
    Err(ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for ReadOnly {
    fn read(&self, path: &Path) -> io::Result<Input> {
        FileSystem.read(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        FileSystem.list(path)
    }

    fn create(&self, _: &Path) -> io::Result<Box<dyn Output>> {
        refuse()
    }

    fn append(&self, _: &Path) -> io::Result<Box<dyn Output>> {
        refuse()
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        refuse()
    }
}
