//! The part of a full sync's RDB that the replicas have no room for yet.
//!
//! A snapshot must save a key before the key changes, and a flushed table before its memory is
//! freed, whether or not the replicas are reading. Those bytes wait here: a little in memory, and
//! the rest in a file without a name. So writes never wait for a replica, and a stalled one does not
//! cost a second copy of the data in memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use slotwise_buffers::{Buffer, Bytes};

/// The most bytes that leave the spool at a time.
pub(super) const PIECE_SIZE: usize = 256 * 1024;

enum Piece {
    InMemory(Buffer),
    InFile(Range<u64>),
}

#[derive(Default)]
pub(super) struct Spool {
    pieces: VecDeque<Piece>,
    /// The bytes in memory, and how many there may be before the file is used.
    in_memory: usize,
    allowance: usize,
    /// `None` while no piece is in a file.
    file: Option<File>,
    file_len: u64,
    /// Once the disk has failed, all further pieces stay in memory.
    has_disk_failed: bool,
}

impl Spool {
    pub(super) fn new(allowance: usize) -> Self {
        Self { allowance, ..Self::default() }
    }

    /// A spool that holds `header` and then the first `len` bytes of `file`.
    pub(super) fn of_file(header: &[u8], file: File, len: u64) -> Self {
        Self {
            pieces: [Piece::InMemory(header.into()), Piece::InFile(0..len)].into(),
            in_memory: header.len(),
            file: Some(file),
            file_len: len,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// The bytes that are in memory only because the disk has failed.
    pub(super) fn overflow(&self) -> usize {
        self.in_memory.saturating_sub(self.allowance)
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if self.in_memory + bytes.len() > self.allowance && !self.has_disk_failed {
            let Err(error) = self.push_to_file(bytes) else {
                return;
            };
            tracing::warn!(%error, "Cannot use a file for what a slow replica has yet to read");
            self.has_disk_failed = true;
        }
        self.in_memory += bytes.len();
        self.pieces.push_back(Piece::InMemory(bytes.into()));
    }

    fn push_to_file(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(".")?),
        };
        file.write_all_at(bytes, self.file_len)?;
        let range = self.file_len..self.file_len + bytes.len() as u64;
        self.file_len = range.end;
        match self.pieces.back_mut() {
            Some(Piece::InFile(last)) => last.end = range.end,
            _ => self.pieces.push_back(Piece::InFile(range)),
        }
        Ok(())
    }

    /// Takes the oldest bytes. A failure leaves the spool as it was.
    pub(super) fn pop(&mut self) -> io::Result<Option<Bytes>> {
        let bytes = match self.pieces.front_mut() {
            None => return Ok(None),
            Some(Piece::InMemory(bytes)) => {
                self.in_memory -= bytes.len();
                std::mem::take(bytes)
            }
            Some(Piece::InFile(range)) => {
                let len = (range.end - range.start).min(PIECE_SIZE as u64) as usize;
                let mut bytes = Buffer::from(vec![0; len]);
                let file = self.file.as_ref().expect("the file outlasts its pieces");
                file.read_exact_at(&mut bytes, range.start)?;
                range.start += len as u64;
                if !range.is_empty() {
                    return Ok(Some(Bytes::from_owner(bytes)));
                } else if range.end == self.file_len {
                    (self.file, self.file_len) = (None, 0);
                }
                bytes
            }
        };
        self.pieces.pop_front();
        Ok(Some(Bytes::from_owner(bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_leave_in_order_and_few_stay_in_memory_while_the_disk_works() {
        const ALLOWANCE: usize = PIECE_SIZE;
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut spool, mut pushed, mut popped) = (Spool::new(ALLOWANCE), Vec::new(), Vec::new());
        for round in 0..400 {
            spool.has_disk_failed = round >= 300;
            if rng.bool() {
                let bytes = vec![round as u8; rng.usize(1..PIECE_SIZE)];
                spool.push(&bytes);
                pushed.extend_from_slice(&bytes);
            } else if let Some(bytes) = spool.pop().unwrap() {
                popped.extend_from_slice(&bytes);
            }
            assert!(spool.in_memory <= ALLOWANCE || spool.has_disk_failed);
        }
        while let Some(bytes) = spool.pop().unwrap() {
            popped.extend_from_slice(&bytes);
        }
        assert!(popped == pushed);
        assert!(spool.file.is_none() && spool.in_memory == 0);
    }
}
