//! The incremental file that is taking writes.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use slotwise_buffers::Rope;

use super::annotation;
use super::manifest::Part;
use crate::{Disk, Output, StoredPosition};

/// A second handle of the file, through which another thread can sync it while writes go on.
pub(super) type SyncHandle = Arc<Mutex<Box<dyn Output>>>;

pub(super) struct Increment {
    pub(super) part: Part,
    file: Box<dyn Output>,
    sync_handle: SyncHandle,
    size: u64,
    /// The database that is selected after the last write that was meant for this file.
    pub(super) selected: Option<u16>,
    /// The latest position that this process has written to the file.
    pub(super) recorded: StoredPosition,
    /// The latest second that this process has noted in the file.
    timestamp: Option<u64>,
}

pub(super) enum WriteError {
    /// The file is as it was before, so the same bytes can be tried again.
    Undone(io::Error),
    /// The file may end in a part of the bytes.
    Torn(io::Error),
}

impl Increment {
    pub(super) fn open(disk: &dyn Disk, folder: &Path, part: Part) -> io::Result<Self> {
        let path = folder.join(&part.name);
        let mut file = disk.append(&path)?;
        // What the last process wrote has been loaded, and so must now last.
        file.sync()?;
        Ok(Self {
            part,
            file,
            sync_handle: Arc::new(Mutex::new(disk.append(&path)?)),
            size: disk.read(&path)?.size,
            selected: None,
            recorded: StoredPosition::None,
            timestamp: None,
        })
    }

    /// Writes `commands`, which lead to `position`, in one call unless they have big strings.
    /// Returns how much the file has grown.
    pub(super) fn write_group(
        &mut self,
        commands: &mut Rope,
        position: &StoredPosition,
        timestamp: Option<u64>,
    ) -> Result<u64, WriteError> {
        let start = self.size;
        // The time goes first, so that a cut at the time leaves whole groups.
        let new_second = timestamp.filter(|_| timestamp > self.timestamp);
        let mut line = new_second.map_or_else(String::new, annotation::for_time);
        let group_start = start + line.len() as u64;
        line += &annotation::for_group(position, &self.recorded, group_start, commands.len());
        commands.extend_from_slice(line.as_bytes());
        commands.move_end_to(0, line.len());
        self.write(commands).inspect_err(|_| commands.drop_front(line.len()))?;
        self.recorded.clone_from(position);
        self.timestamp = self.timestamp.max(timestamp);
        commands.clear();
        Ok(self.size - start)
    }

    fn write(&mut self, bytes: &Rope) -> Result<(), WriteError> {
        if let Err(error) = bytes.chunks().try_for_each(|chunk| self.file.write_all(&chunk)) {
            return Err(match self.file.truncate(self.size) {
                Ok(()) => WriteError::Undone(error),
                Err(_) => WriteError::Torn(error),
            });
        }
        self.size += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.file.sync()
    }

    pub(super) fn sync_handle(&self) -> SyncHandle {
        Arc::clone(&self.sync_handle)
    }
}
