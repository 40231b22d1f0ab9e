//! The AOF's folder. A file is durable before the manifest names it, and removed only once a
//! durable manifest has stopped naming it, so a crash at any step leaves something to load.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use slotwise_config::Settings;

use super::base::Base;
use super::increment::Increment;
use super::manifest::{Manifest, Part};
use crate::{Disk, Draft, Input};

pub(super) struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    prefix: String,
    /// The manifest's history also lists the files of failed attempts.
    manifest: Manifest,
    /// The last sequence numbers taken. After a failed attempt either manifest may be on the disk,
    /// so no name is used twice.
    last_base: u64,
    last_increment: u64,
}

impl Folder {
    /// Reads the manifest and changes nothing.
    pub(super) fn open(disk: Arc<dyn Disk>, settings: &Settings) -> io::Result<Self> {
        let mut folder = Self {
            disk,
            path: settings.appenddirname.clone().into(),
            prefix: settings.appendfilename.clone(),
            manifest: Manifest::default(),
            last_base: 0,
            last_increment: 0,
        };
        if let Some(mut input) = folder.find(&folder.manifest_path())? {
            let mut text = Vec::new();
            input.reader.read_to_end(&mut text)?;
            folder.manifest = Manifest::parse(&text).map_err(io::Error::other)?;
        }
        let Manifest { base, increments, .. } = &folder.manifest;
        folder.last_base = base.as_ref().map_or(0, |base| base.sequence);
        folder.last_increment = increments.last().map_or(0, |last| last.sequence);
        Ok(folder)
    }

    /// As [`open`](Self::open), in order to load the AOF. The single file of Redis 6 counts as a
    /// base.
    pub(super) fn find_aof(disk: Arc<dyn Disk>, settings: &Settings) -> io::Result<Self> {
        let mut folder = Self::open(disk, settings)?;
        if !folder.manifest.is_empty() {
            return Ok(folder);
        }
        let names = match folder.disk.list(&folder.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names?,
        };
        let is_base = |name: &&String| {
            name.strip_prefix(&folder.prefix).is_some_and(|rest| rest.contains(".base."))
        };
        if let Some(base) = names.iter().find(is_base)
            && folder.find(&folder.beginning_path())?.is_none()
        {
            return Err(io::Error::other(format!("it is missing, although {base} is there")));
        }
        if folder.find(folder.prefix.as_ref())?.is_some() {
            folder.manifest.base =
                Some(Part { name: folder.prefix.clone(), sequence: 1, is_bare: true });
            folder.last_base = 1;
        }
        Ok(folder)
    }

    pub(super) fn manifest_path_in(settings: &Settings) -> PathBuf {
        manifest_path(settings.appenddirname.as_ref(), &settings.appendfilename)
    }

    pub(super) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Where a part is. An old single file is outside the folder until it has been moved in.
    pub(super) fn locate(&self, part: &Part) -> io::Result<PathBuf> {
        let inside = self.path.join(&part.name);
        let is_outside = part.name == self.prefix && self.find(&inside)?.is_none();
        Ok(if is_outside { part.name.clone().into() } else { inside })
    }

    pub(super) fn size<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> io::Result<u64> {
        let size = |part| Ok(self.disk.read(&self.locate(part)?)?.size);
        parts.into_iter().map(size).sum()
    }

    /// Readies a loaded AOF for more writes, and opens the file that takes them.
    pub(super) fn resume(&mut self) -> io::Result<Increment> {
        // New writes must not pass for those of a legacy log.
        let last = self.manifest.increments.last().filter(|last| !last.is_bare);
        // After a rewrite that failed at its start, the last writes are not in the last file.
        for earlier in self.manifest.increments.iter().filter(|&part| Some(part) != last) {
            self.disk.append(&self.path.join(&earlier.name))?.sync()?;
        }
        let increment = match last {
            Some(last) => Increment::open(&*self.disk, &self.path, last.clone())?,
            None => self.add_increment(true)?,
        };
        if let Some(base) = &self.manifest.base
            && let (from, to) = (self.locate(base)?, self.path.join(&base.name))
            && from != to
        {
            self.disk.rename(&from, &to)?;
            self.disk.sync_folder(&self.path)?;
            self.disk.sync_folder(".".as_ref())?;
        }
        // The last process may have died between replacing the manifest and syncing that.
        self.disk.sync_folder(&self.path)?;
        // This file is there only after a crash, and would excuse the loss of the manifest.
        _ = self.disk.remove(&self.beginning_path());
        self.clear_history();
        Ok(increment)
    }

    /// Creates the next incremental file. The manifest names the file only if it `continues` the
    /// earlier files.
    pub(super) fn add_increment(&mut self, continues: bool) -> io::Result<Increment> {
        create(&*self.disk, &self.path)?;
        self.last_increment += 1;
        let part = Part {
            name: format!("{}.{}.incr.aof", self.prefix, self.last_increment),
            sequence: self.last_increment,
            is_bare: false,
        };
        self.manifest.history.push(part.clone());
        self.disk.create(&self.path.join(&part.name))?;
        let increment = Increment::open(&*self.disk, &self.path, part.clone())?;
        self.disk.sync_folder(&self.path)?;
        if continues {
            let mut next = self.manifest.clone();
            next.increments.extend(next.history.pop());
            self.publish(next)?;
        }
        Ok(increment)
    }

    /// Makes `base`, and the `increment` that began at the base's snapshot, the whole AOF.
    pub(super) fn replace(&mut self, base: Base, increment: Option<&Part>) -> io::Result<()> {
        self.last_base += 1;
        let part = Part {
            name: format!("{}.{}.base.{}", self.prefix, self.last_base, base.extension),
            sequence: self.last_base,
            is_bare: true,
        };
        let mut history: Vec<_> =
            self.manifest.history.iter().chain(self.manifest.parts()).cloned().collect();
        history.retain(|old| old.name != part.name && Some(old) != increment);
        self.manifest.history.push(part.clone());
        let is_first = self.manifest.is_empty();
        if is_first {
            self.disk.create(&self.beginning_path())?;
            self.disk.sync_folder(&self.path)?;
        }
        base.draft.publish(&self.path.join(&part.name))?;
        self.publish(Manifest {
            base: Some(part),
            increments: increment.into_iter().cloned().collect(),
            history,
        })?;
        if is_first {
            // Next to a manifest this file means nothing.
            _ = self.disk.remove(&self.beginning_path());
        }
        self.clear_history();
        Ok(())
    }

    /// Removes a file that no manifest has named as part of the AOF.
    pub(super) fn discard(&mut self, part: &Part) {
        if self.remove(part).is_ok() {
            self.manifest.history.retain(|known| known != part);
        }
    }

    /// Removes replaced files. A file that cannot be removed stays listed, for the next time.
    fn clear_history(&mut self) {
        let mut next = self.manifest.clone();
        next.history.retain(|part| {
            let is_live = self.manifest.parts().any(|live| live.name == part.name);
            let warn = |error: &io::Error| tracing::warn!(file = part.name, %error, "Could not remove an old file");
            !is_live && self.remove(part).inspect_err(warn).is_err()
        });
        if next != self.manifest
            && let Err(error) = self.publish(next)
        {
            tracing::warn!(%error, "Could not drop old files from the manifest");
        }
    }

    fn remove(&self, part: &Part) -> io::Result<()> {
        let path = self.path.join(&part.name);
        if let Some(input) = self.find(&path)? {
            self.disk.remove(&path)?;
            // Freeing a big file's blocks is slow, and falls to whoever closes it last.
            _ = std::thread::Builder::new().name("aof-cleaner".into()).spawn(|| drop(input));
        }
        Ok(())
    }

    fn publish(&mut self, manifest: Manifest) -> io::Result<()> {
        let temporary = self.path.join(format!("temp-{}.manifest", self.prefix));
        let mut draft = Draft::create(Arc::clone(&self.disk), temporary)?;
        draft.write_all(manifest.to_string().as_bytes())?;
        draft.publish(&self.manifest_path())?;
        self.manifest = manifest;
        Ok(())
    }

    fn manifest_path(&self) -> PathBuf {
        manifest_path(&self.path, &self.prefix)
    }

    /// An empty file that tells an AOF whose first manifest is yet to come from an AOF that has
    /// lost its manifest.
    fn beginning_path(&self) -> PathBuf {
        self.path.join(format!("temp-{}.beginning", self.prefix))
    }

    fn find(&self, path: &Path) -> io::Result<Option<Input>> {
        match self.disk.read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            input => input.map(Some),
        }
    }
}

fn manifest_path(folder: &Path, prefix: &str) -> PathBuf {
    folder.join(format!("{prefix}.manifest"))
}

/// Makes sure, durably, that the folder exists.
pub(super) fn create(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    disk.create_folder(path)?;
    disk.sync_folder(".".as_ref())
}
