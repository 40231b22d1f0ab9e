//! A run of elements in one allocation, with room to grow at either end.
//!
//! ```text
//! | gap | len element nel | len element nel | spare capacity |
//!       ^ start
//! ```
//!
//! An element's length is a varint before it and the same bytes reversed after it, so a block reads
//! the same way in both directions. Taking from an end only moves a boundary.

use std::ops::Range;

use super::{BlockLimit, End};
use crate::defrag::Defrag;
use crate::varint;

/// Allocators round up to this anyway.
const ALLOCATION_STEP: usize = 16;
/// Unused bytes that are never worth a reallocation.
const IGNORED_SLACK: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Block {
    bytes: Vec<u8>,
    /// Where the first entry starts. A `u32` is enough, because an element that is large has a
    /// block to itself.
    start: u32,
    len: u32,
}

impl Block {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub(super) fn entries(&self) -> &[u8] {
        &self.bytes[self.start as usize..]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.entries();
        (0..self.len).map(move |_| take(&mut rest, End::Front))
    }

    pub(super) fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub(super) fn has_room(&self, element: &[u8], limit: BlockLimit) -> bool {
        limit.allows(self.len() + 1, self.entries().len() + entry_size(element.len()))
    }

    pub(super) fn can_absorb(&self, other: &Block, limit: BlockLimit) -> bool {
        limit.allows(self.len() + other.len(), self.entries().len() + other.entries().len())
    }

    /// Where in [`Self::entries`] the element at `index` starts, found from the nearer end.
    #[inline]
    pub(super) fn offset(&self, index: usize) -> usize {
        let mut rest = self.entries();
        if index <= self.len() / 2 {
            (0..index).for_each(|_| _ = take(&mut rest, End::Front));
            self.entries().len() - rest.len()
        } else {
            (index..self.len()).for_each(|_| _ = take(&mut rest, End::Back));
            rest.len()
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, index: usize, element: &[u8]) {
        let size = entry_size(element.len());
        let offset = self.offset(index);
        if index == 0 && self.len > 0 {
            self.make_room(End::Front, size);
            self.start -= size as u32;
        } else {
            self.make_room(End::Back, size);
            let behind = self.start as usize + offset..self.bytes.len();
            self.bytes.resize(behind.end + size, 0);
            self.bytes.copy_within(behind.clone(), behind.start + size);
        }
        let entry = &mut self.bytes[self.start as usize + offset..][..size];
        let (body, tail) =
            varint::write_to(entry, element.len() as u64).split_at_mut(element.len());
        body.copy_from_slice(element);
        varint::write_to(tail, element.len() as u64);
        tail.reverse();
        self.len += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, indexes: Range<usize>) {
        let offsets = self.offset(indexes.start)..self.offset(indexes.end);
        self.remove_bytes(offsets, indexes.len());
    }

    /// Removes up to `at_most` elements equal to `element`, nearest to `from` first, in one pass.
    pub(super) fn remove_equal(&mut self, element: &[u8], from: End, at_most: usize) -> usize {
        let start = self.start as usize;
        // The entries that stay move outwards over the entries that go, leaving one hole further
        // in.
        let (mut unread, mut hole, mut removed) = (start..self.bytes.len(), 0, 0);
        while !unread.is_empty() && removed < at_most {
            let mut rest = &self.bytes[unread.clone()];
            let goes = take(&mut rest, from) == element;
            let size = unread.len() - rest.len();
            let (entry, moved) = match from {
                End::Front => {
                    unread.start += size;
                    (unread.start - size, unread.start - size - hole)
                }
                End::Back => {
                    unread.end -= size;
                    (unread.end, unread.end + hole)
                }
            };
            if goes {
                (hole, removed) = (hole + size, removed + 1);
            } else if hole > 0 {
                self.bytes.copy_within(entry..entry + size, moved);
            }
        }
        if removed > 0 {
            let offset = match from {
                End::Front => unread.start - hole - start,
                End::Back => unread.end - start,
            };
            self.remove_bytes(offset..offset + hole, removed);
        }
        removed
    }

    /// Moves the elements from `index` on to a new block.
    pub(super) fn split_off(&mut self, index: usize) -> Block {
        let offsets = self.offset(index)..self.entries().len();
        let bytes = self.entries()[offsets.clone()].to_vec();
        let back = Block { bytes, start: 0, len: self.len - index as u32 };
        self.remove_bytes(offsets, back.len());
        back
    }

    pub(super) fn absorb(&mut self, next: &Block) {
        self.make_room(End::Back, next.entries().len());
        self.bytes.extend_from_slice(next.entries());
        self.len += next.len;
    }

    /// Gives up the room to grow.
    pub(super) fn tighten(&mut self) {
        if self.bytes.capacity() > self.entries().len() + IGNORED_SLACK {
            self.reallocate(0, self.entries().len());
        }
    }

    #[inline]
    fn remove_bytes(&mut self, offsets: Range<usize>, elements: usize) {
        self.len -= elements as u32;
        let start = self.start as usize;
        if self.len == 0 {
            self.bytes.clear();
            self.start = 0;
        } else if offsets.start == 0 {
            self.start += offsets.end as u32;
        } else {
            self.bytes.drain(start + offsets.start..start + offsets.end);
        }
        if self.entries().len() < self.bytes.capacity() / 4 {
            self.tighten();
        }
    }

    #[inline]
    fn make_room(&mut self, end: End, size: usize) {
        if self.room(end) < size {
            self.grow(end, size);
        }
    }

    #[inline]
    fn room(&self, end: End) -> usize {
        match end {
            End::Front => self.start as usize,
            End::Back => self.bytes.capacity() - self.bytes.len(),
        }
    }

    /// Leaves half the block's size free, so that copying costs a constant per byte pushed. The
    /// other end keeps some of the room that it has, or pushes to alternate ends would each copy.
    #[cold]
    fn grow(&mut self, end: End, size: usize) {
        let used = self.entries().len();
        let capacity = (used + size + used / 2).next_multiple_of(ALLOCATION_STEP);
        let kept = self.room(end.opposite()).min(used / 4);
        let start = match end {
            End::Front => capacity - used - kept,
            End::Back => kept,
        };
        self.reallocate(start, capacity);
    }

    fn reallocate(&mut self, start: usize, capacity: usize) {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.resize(start, 0);
        bytes.extend_from_slice(self.entries());
        (self.bytes, self.start) = (bytes, start as u32);
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.vec(&mut self.bytes);
    }
}

#[inline]
fn entry_size(element_len: usize) -> usize {
    element_len + 2 * varint::len(element_len as u64)
}

/// Takes the element at one end of `entries`.
#[inline]
pub(super) fn take<'a>(entries: &mut &'a [u8], from: End) -> &'a [u8] {
    let (len, entry);
    match from {
        End::Front => {
            len = varint::read(&mut &**entries) as usize;
            (entry, *entries) = entries.split_at(entry_size(len));
        }
        End::Back => {
            len = trailing_len(entries);
            (*entries, entry) = entries.split_at(entries.len() - entry_size(len));
        }
    }
    &entry[(entry.len() - len) / 2..][..len]
}

#[inline]
fn trailing_len(entries: &[u8]) -> usize {
    let mut len = 0;
    for (place, &byte) in entries.iter().rev().enumerate() {
        len |= usize::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            break;
        }
    }
    len
}
