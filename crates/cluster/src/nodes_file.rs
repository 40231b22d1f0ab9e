//! `cluster-config-file` on the disk: locked against a second process, and replaced at once.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

pub(crate) struct NodesFileStore {
    path: PathBuf,
    /// The file that has the name now, and its version. Keeping it open keeps it locked.
    current: Mutex<(File, u64)>,
}

/// The text of a file that need not exist.
pub(crate) fn read(path: &str) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        text => text.context("cannot read it"),
    }
}

fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

impl NodesFileStore {
    /// Locks the file, which is created if need be, and gives its text.
    pub(crate) fn open(path: &str) -> Result<(Self, String)> {
        loop {
            let mut file = options().open(path).context("cannot write it")?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    bail!("another node is using it; each needs a file of its own")
                }
                outcome => outcome.context("cannot lock it")?,
            }
            // Its holder may have replaced the file, and so unlocked this one.
            if file.metadata()?.ino() == fs::metadata(path)?.ino() {
                let mut text = String::new();
                file.read_to_string(&mut text).context("cannot read it")?;
                let store = Self { path: fs::canonicalize(path)?, current: Mutex::new((file, 0)) };
                return Ok((store, text));
            }
        }
    }

    /// Has the file hold `version` or a later one and, with `sync`, the disk too. Threads that may
    /// write at the same time give different extensions for their drafts, and never wait for each
    /// other's syncs.
    pub(crate) fn write(
        &self,
        version: u64,
        text: &str,
        sync: bool,
        draft_extension: &str,
    ) -> io::Result<()> {
        let draft_path = self.path.with_added_extension(draft_extension);
        let outcome = self.replace(&draft_path, version, text, sync);
        if outcome.is_err() {
            _ = fs::remove_file(draft_path);
        }
        outcome
    }

    fn replace(&self, draft_path: &Path, version: u64, text: &str, sync: bool) -> io::Result<()> {
        let mut draft = options().truncate(true).open(draft_path)?;
        draft.try_lock()?;
        if let Ok(former) = fs::metadata(&self.path) {
            draft.set_permissions(former.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        if sync {
            draft.sync_all()?;
        }
        let mut current = self.current.lock();
        if version >= current.1 {
            fs::rename(draft_path, &self.path)?;
            *current = (draft, version);
            drop(current);
        } else {
            drop(current);
            fs::remove_file(draft_path)?;
        }
        if sync { self.sync() } else { Ok(()) }
    }

    /// Puts what has been written on the disk.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let file = self.current.lock().0.try_clone()?;
        file.sync_all()?;
        self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
}
