//! The seam between persistence and the file system.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

/// What persistence asks of a file system. Bytes survive a power cut only once their file is
/// synced, and a new, changed or removed name only once its folder is.
pub trait Disk: Send + Sync {
    /// Opens an empty file in place of any of that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>>;
    /// Opens a file for writing at its end, creating it if need be.
    fn append(&self, path: &Path) -> io::Result<Box<dyn Output>>;
    fn read(&self, path: &Path) -> io::Result<Input>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Succeeds if the folder exists already.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    /// The names in a folder.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
}

/// A file whose writes, which are not buffered, go to its end.
pub trait Output: Write + Send {
    fn sync(&mut self) -> io::Result<()>;
    fn truncate(&mut self, size: u64) -> io::Result<()>;
}

/// A file to read from its start.
pub struct Input {
    pub reader: Box<dyn Read + Send>,
    pub size: u64,
}

/// The operating system's files.
pub struct FileSystem;

impl Disk for FileSystem {
    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        let mut file = self.append(path)?;
        file.truncate(0)?;
        Ok(file)
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        let file = OpenOptions::new().create(true).append(true).open(path)?;
        Ok(Box::new(file))
    }

    fn read(&self, path: &Path) -> io::Result<Input> {
        let file = File::open(path)?;
        Ok(Input { size: file.metadata()?.len(), reader: Box::new(file) })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(path)?.map(|entry| entry.map(name)).collect()
    }
}

impl Output for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }
}

/// A file written under a temporary name, which takes its real name whole or not at all. A draft
/// that is dropped unpublished is removed.
pub struct Draft {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    file: Box<dyn Output>,
    /// Opened at once: if the file were removed meanwhile, opening it later would create an empty
    /// one, which would be published.
    sync_handle: Arc<Mutex<Box<dyn Output>>>,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
    published: bool,
}

impl Draft {
    /// Syncing along the way keeps a big file from flooding the disk at the end, which would stall
    /// the AOF's own syncs.
    const SYNC_EVERY: usize = 16 << 20;

    pub(crate) fn create(disk: Arc<dyn Disk>, temporary: PathBuf) -> io::Result<Self> {
        Ok(Self {
            file: disk.create(&temporary)?,
            sync_handle: Arc::new(Mutex::new(disk.append(&temporary)?)),
            disk,
            path: temporary,
            unsynced: 0,
            syncing: None,
            published: false,
        })
    }

    /// Does the slow part of publishing in advance.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.file.sync()
    }

    /// Replaces `path` durably.
    pub(crate) fn publish(mut self, path: &Path) -> io::Result<()> {
        self.finish_syncing()?;
        self.file.sync()?;
        self.disk.rename(&self.path, path)?;
        self.published = true;
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        self.disk.sync_folder(folder.unwrap_or(Path::new(".")))
    }

    /// Syncs on another thread, because a snapshot's changed keys pile up in memory while its
    /// writer waits.
    fn start_syncing(&mut self) -> io::Result<()> {
        self.finish_syncing()?;
        let file = Arc::clone(&self.sync_handle);
        self.syncing =
            Some(thread::Builder::new().name("syncer".into()).spawn(move || file.lock().sync())?);
        self.unsynced = 0;
        Ok(())
    }

    fn finish_syncing(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |thread| thread.join().expect("a panic aborts"))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= Self::SYNC_EVERY
            && self.syncing.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.start_syncing()?;
        }
        let written = self.file.write(bytes)?;
        self.unsynced += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.published
            && let Err(error) = self.disk.remove(&self.path)
        {
            tracing::warn!("Could not remove {}: {error}", self.path.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_that_was_removed_meanwhile_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [temporary, path] = ["temp", "dump"].map(|name| folder.path().join(name));
        fs::write(&path, "old").unwrap();
        let mut draft = Draft::create(Arc::new(FileSystem), temporary.clone()).unwrap();
        fs::remove_file(temporary).unwrap();
        draft.unsynced = Draft::SYNC_EVERY;
        draft.write_all(b"new").unwrap();
        assert!(draft.publish(&path).is_err());
        assert_eq!(fs::read(path).unwrap(), b"old");
    }
}
