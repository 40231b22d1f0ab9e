//! The latest bytes of the stream, held once for partial resyncs and for all replicas.
//!
//! ```text
//!            start     a slow replica        end - size            end
//!              ▼         ▼                       ▼                  ▼
//! blocks: [ copied ][ copied ][ a big string, shared ][ copied ]  tail
//! ```
//!
//! Small writes are copied into the tail, which becomes a block when it is full. Blocks never change,
//! so connections take them by reference. The backlog reaches back `repl-backlog-size` bytes, or to
//! the slowest replica if that is further.

use std::collections::VecDeque;

use slotwise_buffers::{Buffer, Bytes, Chunk, Rope, balance};

/// Nine such blocks fill one of the allocator's pages, where a power of two would waste an eighth.
const BLOCK_SIZE: usize = 56 * 1024;

struct Block {
    /// The offset of the first byte.
    start: u64,
    bytes: Bytes,
}

impl Block {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

pub(crate) struct Backlog {
    blocks: VecDeque<Block>,
    tail: Buffer,
    /// The offsets between which bytes can be read. The first block may begin before `start`.
    start: u64,
    end: u64,
    /// The bytes that count towards `maxmemory`.
    counted: usize,
}

impl Backlog {
    pub(crate) fn starting_at(offset: u64) -> Self {
        let (blocks, tail) = Default::default();
        Self { blocks, tail, start: offset, end: offset, counted: 0 }
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    fn tail_start(&self) -> u64 {
        self.end - self.tail.len() as u64
    }

    /// The memory that the backlog keeps from being freed.
    pub(crate) fn memory(&self) -> usize {
        let in_blocks = self.blocks.front().map_or(0, |first| self.tail_start() - first.start);
        in_blocks as usize + self.tail.capacity()
    }

    /// The part of the [`memory`](Self::memory) that partial resyncs would need with no replica behind.
    pub(crate) fn counted(&self) -> usize {
        self.counted
    }

    pub(crate) fn append(&mut self, chunk: Chunk) {
        match chunk {
            Chunk::Plain(bytes) => self.copy_in(bytes),
            Chunk::Shared(bytes) => {
                self.seal_tail();
                self.blocks.push_back(Block { start: self.end, bytes: bytes.clone() });
                self.end += bytes.len() as u64;
            }
        }
    }

    fn copy_in(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = BLOCK_SIZE - self.tail.len();
            let (fitting, rest) = bytes.split_at(bytes.len().min(room));
            self.tail.reserve(room);
            self.tail.extend_from_slice(fitting);
            self.end += fitting.len() as u64;
            if fitting.len() == room {
                self.seal_tail();
            }
            bytes = rest;
        }
    }

    fn seal_tail(&mut self) {
        let start = self.tail_start();
        let sealed = match self.tail.len() {
            0 => return,
            BLOCK_SIZE => std::mem::take(&mut self.tail),
            _ => Buffer::from(&self.tail[..]),
        };
        self.tail.clear();
        self.blocks.push_back(Block { start, bytes: Bytes::from_owner(sealed) });
    }

    /// Lets go of all but the last `size` bytes, and those from `needed` on.
    pub(crate) fn trim(&mut self, size: usize, needed: u64) {
        let recent = self.end.saturating_sub(size as u64);
        self.start = self.start.max(needed.min(recent));
        while self.blocks.pop_front_if(|block| block.end() <= self.start).is_some() {}
        // The end of a big string must not keep all of the string in memory.
        if let Some(first) = self.blocks.front_mut()
            && let unused = (self.start - first.start) as usize
            && self.start >= recent
            && unused > size.max(BLOCK_SIZE)
        {
            let bytes = Bytes::from_owner(Buffer::from(&first.bytes[unused..]));
            *first = Block { start: self.start, bytes };
        }
        self.count(self.memory().min(size));
    }

    /// As in Redis, the configured size counts towards `maxmemory`, since it is taken for good. What
    /// waits for a slow replica does not, since evicting keys would only add to that.
    fn count(&mut self, bytes: usize) {
        if bytes != self.counted {
            balance::exempt(std::mem::replace(&mut self.counted, bytes) as isize - bytes as isize);
        }
    }

    /// Adds the bytes from `offset` on to `out`, and returns their number. Only those of the tail are
    /// copied.
    pub(crate) fn read(&self, offset: u64, out: &mut Rope) -> u64 {
        assert!(offset >= self.start, "the backlog keeps what a replica needs");
        let skipped = |start: u64| offset.saturating_sub(start) as usize;
        let first = self.blocks.partition_point(|block| block.end() <= offset);
        for block in self.blocks.range(first..) {
            out.splice(block.bytes.slice(skipped(block.start)..));
        }
        out.extend_from_slice(&self.tail[skipped(self.tail_start())..]);
        self.end - offset
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.count(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 20_000;

    fn read(backlog: &Backlog, offset: usize) -> Rope {
        let mut out = Rope::default();
        backlog.read(offset as u64, &mut out);
        out
    }

    #[test]
    fn the_backlog_keeps_the_latest_bytes_and_what_a_replica_needs_and_little_else() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut backlog, mut stream, mut replica) = (Backlog::starting_at(0), Vec::new(), None);
        for _ in 0..400 {
            let most = if rng.u8(..10) == 0 { 5 * BLOCK_SIZE } else { 9000 };
            let mut bytes = vec![0; rng.usize(1..most)];
            rng.fill(&mut bytes);
            stream.extend_from_slice(&bytes);
            match rng.u8(..4) {
                0 => backlog.append(Chunk::Shared(&bytes.into())),
                _ => backlog.append(Chunk::Plain(&bytes)),
            }
            if rng.u8(..10) == 0 {
                replica = rng.bool().then(|| rng.usize(backlog.start() as usize..=stream.len()));
            }
            backlog.trim(SIZE, replica.unwrap_or(stream.len()) as u64);

            let start = stream.len().saturating_sub(SIZE).min(replica.unwrap_or(usize::MAX));
            assert_eq!(backlog.start(), start as u64);
            assert!(replica.is_some() || backlog.memory() <= SIZE + 2 * BLOCK_SIZE);
            for offset in [start, rng.usize(start..=stream.len()), stream.len()] {
                let bytes = read(&backlog, offset);
                assert!(bytes.plain().len() < BLOCK_SIZE);
                assert!(bytes.into_buffer()[..] == stream[offset..]);
            }
        }
    }

    #[test]
    fn a_big_string_is_shared_while_a_replica_needs_it_and_then_let_go() {
        let (mut backlog, string) = (Backlog::starting_at(0), Bytes::from(vec![7; 1 << 20]));
        backlog.append(Chunk::Shared(&string));
        backlog.trim(SIZE, 900_000);
        let sent = read(&backlog, 900_000).first_piece().map(|(_, piece)| piece.as_ptr());
        assert_eq!(sent, Some(string[900_000..].as_ptr()));
        backlog.trim(SIZE, 1 << 20);
        assert!(string.is_unique());
        assert_eq!(backlog.memory(), SIZE);
    }
}
