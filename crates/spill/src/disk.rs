//! The seam between a store and the file system.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

const PREFIX: &str = "stream-spill-";

/// Makes scratch files. Nothing is synced, since nothing is read after a restart.
pub trait Disk: Send + Sync {
    fn create(&self) -> io::Result<Box<dyn DiskFile>>;
}

/// A file that is removed when it is dropped.
pub trait DiskFile: Send + Sync {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// A folder in the working directory, which is made when the first file is.
///
/// Servers may share a directory. So each has a folder of its own, and keeps it locked.
#[derive(Default)]
pub struct Folder {
    /// Where the folder is made, if not in the working directory.
    parent: PathBuf,
    /// The last is in use. There are others only if one has been removed from under the server.
    made: Mutex<Vec<(PathBuf, File)>>,
}

impl Folder {
    #[cfg(test)]
    pub(crate) fn under(parent: &Path) -> Self {
        Self { parent: parent.into(), made: Mutex::default() }
    }

    /// Removes the folders that servers have left behind in `parent`.
    pub fn remove_leftovers(parent: &Path) -> io::Result<()> {
        for entry in fs::read_dir(parent)? {
            let entry = entry?;
            let name = entry.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix(PREFIX));
            if number.is_some_and(|it| it.len() == 16 && u64::from_str_radix(it, 16).is_ok())
                && File::open(entry.path())?.try_lock().is_ok()
            {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }

    /// For a process that is about to end.
    pub fn remove(&self) {
        for (path, _lock) in self.made.lock().drain(..) {
            // Whatever stays is removed at the next start.
            _ = fs::remove_dir_all(path);
        }
    }

    fn path(&self) -> io::Result<PathBuf> {
        let mut made = self.made.lock();
        if let Some((path, _)) = made.last().filter(|(path, _)| path.exists()) {
            return Ok(path.clone());
        }
        // Absolute, because CONFIG SET can change the working directory.
        let name = format!("{PREFIX}{:016x}", fastrand::u64(..));
        let path = std::path::absolute(self.parent.join(name))?;
        DirBuilder::new().mode(0o700).create(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        made.push((path.clone(), lock));
        Ok(path)
    }
}

impl Disk for Folder {
    fn create(&self) -> io::Result<Box<dyn DiskFile>> {
        let path = self.path()?.join(format!("{:016x}", fastrand::u64(..)));
        File::create_new(&path)?;
        Ok(Box::new(ScratchFile(path)))
    }
}

/// Is opened for each use, so that thousands of files take no descriptors from clients.
struct ScratchFile(PathBuf);

impl DiskFile for ScratchFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        OpenOptions::new().write(true).open(&self.0)?.write_all_at(bytes, offset)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        File::open(&self.0)?.read_exact_at(bytes, offset)
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.0) {
            tracing::warn!("Could not remove {}: {error}", self.0.display());
        }
    }
}
