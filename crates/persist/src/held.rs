//! The chunks that arrive while a big key's record is being written, and must not go inside it.
//!
//! Keys that change are saved at once, however long the record takes. So all but the first few chunks
//! wait in a temporary file. If that cannot be written, they stay in memory and in the snapshot's
//! backlog, as they do behind a slow disk.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use slotwise_engine::Chunk;

use crate::{Disk, Output, saves};

const MAX_IN_MEMORY: usize = 2 << 20;

/// Is filled, and then emptied before it is filled again.
pub(crate) struct Held {
    disk: Arc<dyn Disk>,
    in_memory: Vec<Chunk>,
    size: usize,
    /// The chunks in the file, in order and without their bytes, and how many bytes each has there.
    in_file: VecDeque<(Chunk, usize)>,
    file: File,
}

enum File {
    Absent,
    Writing(Box<dyn Output>),
    Failed,
    Reading(Box<dyn Read + Send>),
}

pub(crate) fn temporary_name() -> PathBuf {
    saves::temporary_name("held")
}

impl Held {
    pub(crate) fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, in_memory: Vec::new(), size: 0, in_file: VecDeque::new(), file: File::Absent }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.in_memory.is_empty() && self.in_file.is_empty()
    }

    pub(crate) fn push(&mut self, mut chunk: Chunk) {
        if self.size < MAX_IN_MEMORY {
            self.size += chunk.bytes.capacity();
            chunk.leave_backlog();
        } else if self.spill(&chunk.bytes) {
            let mut label = Chunk::new(chunk.db);
            label.keys = chunk.keys;
            return self.in_file.push_back((label, chunk.bytes.len()));
        }
        self.in_memory.push(chunk);
    }

    /// Takes out one held chunk, in no particular order.
    pub(crate) fn pop(&mut self) -> io::Result<Option<Chunk>> {
        let chunk = match self.in_memory.pop() {
            None => self.read_back()?,
            chunk => chunk,
        };
        if self.is_empty() {
            self.clear();
        }
        Ok(chunk)
    }

    pub(crate) fn clear(&mut self) {
        (self.in_memory, self.size, self.in_file) = Default::default();
        if !matches!(std::mem::replace(&mut self.file, File::Absent), File::Absent) {
            // The file may never have come to be.
            _ = self.disk.remove(&temporary_name());
        }
    }

    /// Says whether the bytes are in the file.
    fn spill(&mut self, bytes: &[u8]) -> bool {
        let file = match std::mem::replace(&mut self.file, File::Failed) {
            File::Absent => self.disk.create(&temporary_name()),
            File::Writing(file) => Ok(file),
            File::Failed => return false,
            File::Reading(_) => unreachable!("no chunk is added until all have been taken"),
        };
        match file.and_then(|mut file| file.write_all(bytes).map(|()| file)) {
            Ok(file) => self.file = File::Writing(file),
            Err(error) => tracing::warn!(%error, "A snapshot keeps changed keys in memory"),
        }
        matches!(self.file, File::Writing(_))
    }

    fn read_back(&mut self) -> io::Result<Option<Chunk>> {
        let Some((mut chunk, len)) = self.in_file.pop_front() else { return Ok(None) };
        let mut file = match std::mem::replace(&mut self.file, File::Failed) {
            File::Reading(file) => file,
            _ => self.disk.read(&temporary_name())?.reader,
        };
        chunk.append(|bytes| bytes.resize(len, 0));
        file.read_exact(&mut chunk.bytes)?;
        self.file = File::Reading(file);
        Ok(Some(chunk))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::SimulatedDisk;

    const CHUNK_SIZE: usize = 100_000;

    #[test]
    fn every_chunk_comes_back_and_few_stay_in_memory_unless_the_disk_fails() {
        let disk = SimulatedDisk::default();
        let mut held = Held::new(Arc::new(disk.clone()));
        for failing_from in [100, 50, 0, 100] {
            for number in 0..100 {
                disk.state().write_failures = f64::from(number >= failing_from);
                let mut chunk = Chunk::new(number.into());
                chunk.append(|bytes| bytes.resize(CHUNK_SIZE, number));
                chunk.keys = number.into();
                held.push(chunk);
            }
            let in_memory = MAX_IN_MEMORY.div_ceil(CHUNK_SIZE) + usize::from(100 - failing_from);
            assert_eq!(held.in_memory.len(), in_memory.min(100));

            let mut chunks = Vec::from_iter(std::iter::from_fn(|| held.pop().unwrap()));
            chunks.sort_by_key(|chunk| chunk.db);
            assert_eq!(chunks.len(), 100);
            for (chunk, number) in chunks.iter().zip(0_u8..) {
                assert!(chunk.keys == number.into() && chunk.bytes == [number; CHUNK_SIZE]);
            }
            assert!(disk.read(&temporary_name()).is_err());
        }
    }
}
