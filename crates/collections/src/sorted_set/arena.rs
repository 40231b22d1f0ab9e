//! Where a large set keeps its members: back to back in chunks, each known by a 32-bit handle.
//!
//! ```text
//! record: | score: f64 | length: varint | member | padding to 8 bytes |
//! ```
//!
//! A removed record stays in place with NaN for a score. Its space comes back in one of three ways:
//! a new record of the same size takes it, which covers steady churn; its whole chunk dies, which
//! covers queues; or, once a third of the arena is dead, a chunk's survivors move out.

use super::{Full, Scored};
use crate::defrag::{Defrag, Progress};
use crate::{prefetch, varint};

const ALIGN: usize = 8;
const SCORE_LEN: usize = size_of::<f64>();
const OFFSET_BITS: u32 = 11;
/// A chunk's size, which is small enough that emptying a chunk is no pause. A longer record has a
/// chunk to itself.
const CHUNK_LEN: usize = ALIGN << OFFSET_BITS;
pub(super) const HANDLES_PER_CHUNK: usize = 1 << OFFSET_BITS;
const MAX_CHUNKS: usize = 1 << (u32::BITS - OFFSET_BITS);
/// The least by which a chunk grows.
const MIN_GROWTH: usize = 256;
/// How many of the latest removals are remembered for reuse.
const MAX_HOLES: usize = 32;
/// Dead bytes that are never worth moving records for.
const TOLERATED_WASTE: usize = 4096;

/// A record's chunk, and its offset there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Handle(u32);

impl Handle {
    /// No record starts this near the end of a chunk.
    pub(super) const NONE: Self = Self(u32::MAX);

    fn new(chunk: usize, offset: usize) -> Self {
        Self(((chunk << OFFSET_BITS) | (offset / ALIGN)) as u32)
    }

    /// The chunk, and which of the chunk's handles this is.
    pub(super) fn place(self) -> (usize, usize) {
        (self.chunk(), self.offset() / ALIGN)
    }

    #[inline]
    fn chunk(self) -> usize {
        (self.0 >> OFFSET_BITS) as usize
    }

    #[inline]
    fn offset(self) -> usize {
        (self.0 as usize * ALIGN) % CHUNK_LEN
    }
}

#[derive(Clone, Default)]
struct Chunk {
    bytes: Vec<u8>,
    dead: usize,
}

#[derive(Clone, Default)]
pub(super) struct Arena {
    chunks: Vec<Chunk>,
    /// The chunk that new records are appended to.
    open: Option<usize>,
    /// Chunks that were released, and whose numbers are free.
    vacant: Vec<u32>,
    /// Dead records and their sizes.
    holes: Vec<(Handle, u32)>,
    /// The chunk last considered for emptying.
    hand: usize,
    live: usize,
    dead: usize,
}

impl Arena {
    /// An arena of chunks that are just long enough, and the entries' handles.
    pub(super) fn holding(mut entries: &[Scored]) -> Result<(Self, Vec<Handle>), Full> {
        let (mut arena, mut handles) = (Self::default(), Vec::with_capacity(entries.len()));
        while let [(first, _), others @ ..] = entries {
            if arena.is_full() {
                return Err(Full);
            }
            let (mut count, mut len) = (1, record_size(first));
            for (member, _) in others {
                if len + record_size(member) > CHUNK_LEN {
                    break;
                }
                (count, len) = (count + 1, len + record_size(member));
            }
            let (chunk, mut bytes, mut offset) = (arena.open_chunk(), vec![0; len], 0);
            for &(member, score) in &entries[..count] {
                write_record(&mut bytes[offset..], member, score);
                handles.push(Handle::new(chunk, offset));
                offset += record_size(member);
            }
            arena.chunks[chunk].bytes = bytes;
            arena.live += len;
            entries = &entries[count..];
        }
        Ok((arena, handles))
    }

    pub(super) fn heap_size(&self) -> usize {
        let open = self.open.map(|chunk| &self.chunks[chunk].bytes);
        let spare = open.map_or(0, |bytes| bytes.capacity().saturating_sub(bytes.len()));
        self.live + self.dead + spare + self.chunks.capacity() * size_of::<Chunk>()
    }

    /// As much of a record as is worth prefetching, or a little more than it has.
    #[inline]
    pub(super) fn head(&self, handle: Handle) -> *const [u8; 3 * ALIGN] {
        self.chunks[handle.chunk()].bytes.as_ptr().wrapping_add(handle.offset()).cast()
    }

    #[inline]
    pub(super) fn lines(&self, handle: Handle) -> [*const u8; 2] {
        let head = self.head(handle);
        // Even a short record may straddle two cache lines.
        [head.cast(), head.wrapping_add(1).cast::<u8>().wrapping_sub(1)]
    }

    #[inline]
    pub(super) fn prefetch(&self, handle: Handle) {
        self.lines(handle).into_iter().for_each(prefetch);
    }

    #[inline]
    pub(super) fn get(&self, handle: Handle) -> (&[u8], f64) {
        let record = &self.chunks[handle.chunk()].bytes[handle.offset()..];
        let (score, mut rest) = record.split_first_chunk().expect("a record has a score");
        let len = varint::read(&mut rest) as usize;
        (&rest[..len], f64::from_ne_bytes(*score))
    }

    #[inline]
    pub(super) fn member(&self, handle: Handle) -> &[u8] {
        self.get(handle).0
    }

    #[inline]
    pub(super) fn set_score(&mut self, handle: Handle, score: f64) {
        let record = &mut self.chunks[handle.chunk()].bytes[handle.offset()..];
        record[..SCORE_LEN].copy_from_slice(&score.to_ne_bytes());
    }

    pub(super) fn insert(&mut self, member: &[u8], score: f64) -> Result<Handle, Full> {
        if self.is_full() {
            return Err(Full);
        }
        Ok(self.store(member, score))
    }

    pub(super) fn remove(&mut self, handle: Handle) {
        let size = record_size(self.member(handle));
        self.set_score(handle, f64::NAN);
        self.live -= size;
        self.dead += size;
        let chunk = &mut self.chunks[handle.chunk()];
        chunk.dead += size;
        if chunk.dead == chunk.bytes.len() {
            self.release(handle.chunk());
            return;
        }
        if self.holes.len() == MAX_HOLES {
            self.holes.drain(..MAX_HOLES / 2);
        }
        self.holes.push((handle, size as u32));
    }

    /// Empties chunks for as long as too much is dead. `moved` is told each record's old and new
    /// handle while both can be read.
    #[inline]
    pub(super) fn compact(&mut self, mut moved: impl FnMut(&Self, Handle, Handle)) {
        while self.dead > self.live / 2 + TOLERATED_WASTE && !self.is_full() {
            // With a third dead overall, chunks that are a quarter dead are never far apart.
            self.hand = (self.hand + 1) % self.chunks.len();
            let chunk = &self.chunks[self.hand];
            if chunk.dead > chunk.bytes.len() / 4 {
                self.evacuate(self.hand, &mut moved);
            }
        }
    }

    #[cold]
    fn evacuate(&mut self, chunk: usize, moved: &mut impl FnMut(&Self, Handle, Handle)) {
        self.withdraw(chunk);
        let mut member = Vec::new();
        let mut offset = 0;
        while offset < self.chunks[chunk].bytes.len() {
            let old = Handle::new(chunk, offset);
            let (bytes, score) = self.get(old);
            offset += record_size(bytes);
            if !score.is_nan() {
                bytes.clone_into(&mut member);
                let new = self.store(&member, score);
                moved(self, old, new);
            }
        }
        self.release(chunk);
    }

    /// Whether the chunk numbers are used up. One more chunk is all that a record, or the survivors
    /// of a chunk, can need.
    fn is_full(&self) -> bool {
        self.chunks.len() == MAX_CHUNKS && self.vacant.is_empty()
    }

    fn store(&mut self, member: &[u8], score: f64) -> Handle {
        let size = record_size(member);
        let handle = self.take_hole(size).unwrap_or_else(|| self.append(size));
        self.live += size;
        write_record(&mut self.chunks[handle.chunk()].bytes[handle.offset()..], member, score);
        handle
    }

    fn take_hole(&mut self, size: usize) -> Option<Handle> {
        let fitting = self.holes.iter().rposition(|hole| hole.1 as usize == size)?;
        let (handle, _) = self.holes.swap_remove(fitting);
        self.chunks[handle.chunk()].dead -= size;
        self.dead -= size;
        Some(handle)
    }

    fn append(&mut self, size: usize) -> Handle {
        let chunk = match self.open {
            Some(open) if self.chunks[open].bytes.len() + size <= CHUNK_LEN => open,
            _ => self.open_chunk(),
        };
        let bytes = &mut self.chunks[chunk].bytes;
        let offset = bytes.len();
        if bytes.capacity() - offset < size {
            // In proportion to the whole set: little slack in a small one, whole chunks in a large.
            let growth = (self.live / 4).max(MIN_GROWTH).min(CHUNK_LEN - offset);
            bytes.reserve_exact(growth.max(size));
        }
        bytes.resize(offset + size, 0);
        Handle::new(chunk, offset)
    }

    fn open_chunk(&mut self) -> usize {
        if let Some(full) = self.open {
            self.chunks[full].bytes.shrink_to_fit();
        }
        let chunk = self.vacant.pop().map(|chunk| chunk as usize);
        let chunk = chunk.unwrap_or_else(|| {
            self.chunks.push(Chunk::default());
            self.chunks.len() - 1
        });
        *self.open.insert(chunk)
    }

    /// Keeps new records out of `chunk`.
    fn withdraw(&mut self, chunk: usize) {
        self.holes.retain(|(hole, _)| hole.chunk() != chunk);
        self.open.take_if(|open| *open == chunk);
    }

    fn release(&mut self, chunk: usize) {
        self.withdraw(chunk);
        let Chunk { bytes, dead } = std::mem::take(&mut self.chunks[chunk]);
        self.live -= bytes.len() - dead;
        self.dead -= dead;
        self.vacant.push(chunk as u32);
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.chunks);
        defrag.vec(&mut self.vacant);
        defrag.vec(&mut self.holes);
        defrag.each_leaf(&mut self.chunks, |defrag, chunk| defrag.vec(&mut chunk.bytes))
    }
}

#[inline]
fn write_record(room: &mut [u8], member: &[u8], score: f64) {
    room[..SCORE_LEN].copy_from_slice(&score.to_ne_bytes());
    let rest = varint::write_to(&mut room[SCORE_LEN..], member.len() as u64);
    rest[..member.len()].copy_from_slice(member);
}

fn record_size(member: &[u8]) -> usize {
    (SCORE_LEN + varint::len(member.len() as u64) + member.len()).next_multiple_of(ALIGN)
}
