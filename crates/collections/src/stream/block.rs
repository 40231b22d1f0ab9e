//! A block: consecutive entries packed into one allocation.
//!
//! ```text
//! block   = field count, name..., entry...
//! entry   = head, ms, seq, strings, tail
//! head    = (bytes from ms to the end of strings) << 2 | OWN_NAMES | DELETED
//! ms      = milliseconds since the block's first ID
//! seq     = the sequence number, less the first ID's while ms is 0
//! strings = value...                           with the block's field names
//!         | field count, (name, value)...      with OWN_NAMES
//! tail    = bytes from head to the end of strings, written backwards
//! ```
//!
//! Numbers are varints, and a name or value is its length and its bytes. The last value has no
//! length, since the head says where it ends. A short entry costs four bytes beside its values.
//! Deleting sets a flag; the memory goes when the whole block does.

use super::{BlockLimits, Id, weight};
use crate::defrag::Defrag;
use crate::short::{self, same_bytes};
use crate::varint;

const DELETED: u8 = 1;
const OWN_NAMES: u8 = 2;
const FLAG_BITS: u32 = 2;

/// The listpack weight at which a block ends whatever the limits say.
const MAX_WEIGHT: usize = 1 << 30;

/// The most entries in a piece of a block, which is a node in a snapshot.
pub const PIECE_LEN: usize = 256;

#[derive(Clone)]
pub(super) struct Block {
    bytes: Vec<u8>,
    /// The first and the last ID ever added, deleted or not.
    base: Id,
    last: Id,
    /// The offset of the first entry that is not deleted.
    start: usize,
    live: usize,
    deleted: usize,
    /// The block's size as a listpack, without the two counters, whose size varies.
    weight: usize,
}

/// An entry, read in place.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    /// The field count and names, if the entry shares its block's.
    shared: Option<&'a [u8]>,
    strings: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Whether the entry has the names of the first entry that was added to its block.
    pub fn has_block_names(&self) -> bool {
        self.shared.is_some()
    }

    /// The names and values, in the order given.
    #[inline]
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (mut shared, mut own) = (self.shared, self.strings);
        let count = varint::read(shared.as_mut().unwrap_or(&mut own)) as usize;
        (0..count).map(move |index| {
            let name = read_string(shared.as_mut().unwrap_or(&mut own));
            (name, if index + 1 == count { own } else { read_string(&mut own) })
        })
    }
}

/// What is found at an offset of a block.
pub(super) struct Cell<'a> {
    pub(super) entry: Entry<'a>,
    pub(super) is_live: bool,
    /// The offset of the next cell.
    pub(super) end: usize,
}

impl Block {
    /// A block of one entry, whose field names later entries may share.
    pub(super) fn new(id: Id, strings: &[&[u8]], capacity: usize) -> Block {
        let mut bytes = Vec::with_capacity(capacity);
        varint::write(&mut bytes, (strings.len() / 2) as u64);
        strings.iter().step_by(2).for_each(|name| write_string(&mut bytes, name));
        let (start, weight) = (bytes.len(), weight::of_names(strings));
        let mut block = Block { bytes, base: id, last: id, start, live: 0, deleted: 0, weight };
        block.push(id, strings);
        block
    }

    pub(super) fn base(&self) -> Id {
        self.base
    }

    pub(super) fn last(&self) -> Id {
        self.last
    }

    pub(super) fn live(&self) -> usize {
        self.live
    }

    /// The first ID that is not deleted.
    pub(super) fn first(&self) -> Id {
        self.cell(self.start).entry.id
    }

    pub(super) fn pieces(&self) -> usize {
        self.live.div_ceil(PIECE_LEN)
    }

    /// The entries that are not deleted.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let cell = |at| (at < self.end()).then(|| self.cell(at));
        let cells = std::iter::successors(cell(self.start), move |previous| cell(previous.end));
        cells.filter(|cell| cell.is_live).map(|cell| cell.entry)
    }

    pub(super) fn start(&self) -> usize {
        self.start
    }

    pub(super) fn end(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn allocated(&self) -> usize {
        size_of::<Block>() + self.bytes.capacity()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    #[inline]
    pub(super) fn has_room(&self, strings: &[&[u8]], limits: BlockLimits) -> bool {
        let max_weight = if limits.bytes == 0 { MAX_WEIGHT } else { limits.bytes.min(MAX_WEIGHT) };
        let weight = self.weight + weight::of_count(self.live) + weight::of_count(self.deleted);
        let added: usize = strings.iter().map(|string| string.len()).sum();
        weight + added < max_weight
            && (limits.entries == 0 || self.live + self.deleted < limits.entries)
    }

    #[inline]
    pub(super) fn push(&mut self, id: Id, strings: &[&[u8]]) {
        let shares_names = self.has_names_of(strings);
        let ms = id.ms - self.base.ms;
        let seq = if ms == 0 { id.seq - self.base.seq } else { id.seq };
        let fields = (strings.len() / 2) as u64;

        let mut size = varint::len(ms) + varint::len(seq);
        if !shares_names {
            size += varint::len(fields);
        }
        for pair in strings.chunks_exact(2) {
            size += string_size(pair[1]) + if shares_names { 0 } else { string_size(pair[0]) };
        }
        size -= strings.last().map_or(0, |last| varint::len(last.len() as u64));
        let head = (size as u64) << FLAG_BITS | u64::from(if shares_names { 0 } else { OWN_NAMES });
        let tail = varint::len(head) + size;

        let out = &mut self.bytes;
        out.reserve(tail + varint::len(tail as u64));
        varint::write(out, head);
        varint::write(out, ms);
        varint::write(out, seq);
        if !shares_names {
            varint::write(out, fields);
        }
        for (pair, number) in strings.chunks_exact(2).zip(1..) {
            if !shares_names {
                write_string(out, pair[0]);
            }
            if number < fields {
                varint::write(out, pair[1].len() as u64);
            }
            short::append(out, [], pair[1], []);
        }
        let tail_start = out.len();
        varint::write(out, tail as u64);
        out[tail_start..].reverse();

        self.last = id;
        self.live += 1;
        self.weight += weight::of_entry(self.base, id, strings, shares_names);
    }

    #[inline]
    fn has_names_of(&self, strings: &[&[u8]]) -> bool {
        let mut names = &self.bytes[..];
        varint::read(&mut names) as usize == strings.len() / 2
            && strings.chunks_exact(2).all(|pair| same_bytes(read_string(&mut names), pair[0]))
    }

    #[inline]
    pub(super) fn cell(&self, at: usize) -> Cell<'_> {
        let mut rest = &self.bytes[at..];
        let head = varint::read(&mut rest);
        let size = (head >> FLAG_BITS) as usize;
        let tail = varint::len(head) + size;
        let mut strings = &rest[..size];
        let (ms, seq) = (varint::read(&mut strings), varint::read(&mut strings));
        let id = Id::new(self.base.ms + ms, if ms == 0 { self.base.seq + seq } else { seq });
        let shared = (head as u8 & OWN_NAMES == 0).then_some(&self.bytes[..]);
        Cell {
            entry: Entry { id, shared, strings },
            is_live: head as u8 & DELETED == 0,
            end: at + tail + varint::len(tail as u64),
        }
    }

    /// The offset of the cell that ends at `end`.
    #[inline]
    pub(super) fn previous(&self, mut end: usize) -> usize {
        let (mut tail, mut shift) = (0, 0);
        loop {
            end -= 1;
            tail |= usize::from(self.bytes[end] & 0x7f) << shift;
            if self.bytes[end] < 0x80 {
                return end - tail;
            }
            shift += 7;
        }
    }

    /// The offset of the first cell at or above `id`, searched from the end that seems nearer.
    #[inline]
    pub(super) fn seek(&self, id: Id) -> usize {
        if id <= self.base {
            return self.start;
        }
        if id > self.last {
            return self.end();
        }
        if id.ordinal() - self.base.ordinal() < self.last.ordinal() - id.ordinal() {
            let mut at = self.start;
            while at < self.end() {
                let cell = self.cell(at);
                if cell.entry.id >= id {
                    break;
                }
                at = cell.end;
            }
            return at;
        }
        let mut at = self.end();
        while at > self.start {
            let previous = self.previous(at);
            if self.cell(previous).entry.id < id {
                break;
            }
            at = previous;
        }
        at
    }

    /// The offset of the live entry with this ID.
    pub(super) fn find(&self, id: Id) -> Option<usize> {
        let at = self.seek(id);
        let cell = (at < self.end()).then(|| self.cell(at))?;
        (cell.is_live && cell.entry.id == id).then_some(at)
    }

    /// Forgets the cells at or above `id`, all of which are deleted. Some earlier cell is not
    /// deleted.
    pub(super) fn truncate(&mut self, id: Id) {
        self.bytes.truncate(self.seek(id));
        self.last = self.cell(self.previous(self.end())).entry.id;
        assert!(self.last < id, "IDs must ascend");
    }

    /// Deletes the live entry at this offset.
    pub(super) fn delete(&mut self, at: usize) {
        self.bytes[at] |= DELETED;
        self.live -= 1;
        self.deleted += 1;
        while self.start < self.end() && self.bytes[self.start] & DELETED != 0 {
            self.start = self.cell(self.start).end;
        }
    }

    /// The form in a scratch file, which only this process reads.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let ids = [self.base.ms, self.base.seq, self.last.ms, self.last.seq];
        let sizes = [self.start, self.live, self.deleted, self.weight].map(|size| size as u64);
        ids.into_iter().chain(sizes).for_each(|number| varint::write(out, number));
        write_string(out, &self.bytes);
    }

    pub(super) fn decode(input: &mut &[u8]) -> Block {
        let [base, last] = [(); 2].map(|()| Id::new(varint::read(input), varint::read(input)));
        let [start, live, deleted, weight] = [(); 4].map(|()| varint::read(input) as usize);
        Block { bytes: read_string(input).to_vec(), base, last, start, live, deleted, weight }
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.vec(&mut self.bytes);
    }
}

#[inline]
fn string_size(string: &[u8]) -> usize {
    varint::len(string.len() as u64) + string.len()
}

#[inline]
fn write_string(out: &mut Vec<u8>, string: &[u8]) {
    varint::write(out, string.len() as u64);
    out.extend_from_slice(string);
}

#[inline]
fn read_string<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let len = varint::read(input) as usize;
    let (string, rest) = input.split_at(len);
    *input = rest;
    string
}
