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
use crate::prefetch::prefetch;
use crate::short::{self, same_bytes};
use crate::varint;

/// Allocators round up to this anyway.
const ALLOCATION_STEP: usize = 16;
/// Unused bytes that are never worth a reallocation.
const IGNORED_SLACK: usize = 64;
pub(super) const USUAL_ENTRY_SIZE: usize = 24;

#[derive(Clone, Default)]
pub(super) struct Block {
    bytes: Vec<u8>,
    /// Where the first entry starts. A `u32` is enough, because an element that is large has a
    /// block to itself.
    start: u32,
    len: u32,
}

impl Block {
    pub(super) fn of_entries(entries: &[u8], len: usize) -> Self {
        Self { bytes: entries.to_vec(), start: 0, len: len as u32 }
    }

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

    /// Starts loading what a push or a pop at `end` touches.
    pub(super) fn prefetch(&self, end: End) {
        let Range { start, end: limit } = self.entries().as_ptr_range();
        let edge = if end == End::Front { start } else { limit };
        prefetch(edge.wrapping_sub(USUAL_ENTRY_SIZE));
        prefetch(edge.wrapping_add(USUAL_ENTRY_SIZE));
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
        if index == self.len() && element.len() < 0x80 {
            self.make_room(End::Back, size);
            let len = [element.len() as u8];
            short::append(&mut self.bytes, len, element, len);
        } else if index == 0 && self.len > 0 {
            self.make_room(End::Front, size);
            self.start -= size as u32;
            self.write(0, element);
        } else {
            let offset = self.offset(index);
            self.widen(offset, size);
            self.write(offset, element);
        }
        self.len += 1;
    }

    /// Overwrites the element at `index`, unless the block would then exceed the limit.
    pub(super) fn replace(&mut self, index: usize, element: &[u8], limit: BlockLimit) -> bool {
        let offset = self.offset(index);
        let old = entry_size(take(&mut &self.entries()[offset..], End::Front).len());
        let new = entry_size(element.len());
        if !limit.allows(self.len(), self.entries().len() - old + new) {
            return false;
        }
        if new > old {
            self.widen(offset + old, new - old);
        } else if new < old {
            self.remove_bytes(offset + new..offset + old, 0);
        }
        self.write(offset, element);
        true
    }

    /// Opens a gap of `size` bytes at `offset`.
    fn widen(&mut self, offset: usize, size: usize) {
        self.make_room(End::Back, size);
        let behind = self.start as usize + offset..self.bytes.len();
        self.bytes.resize(behind.end + size, 0);
        self.bytes.copy_within(behind.clone(), behind.start + size);
    }

    #[inline]
    fn write(&mut self, offset: usize, element: &[u8]) {
        write(
            &mut self.bytes[self.start as usize + offset..][..entry_size(element.len())],
            element,
        );
    }

    #[inline]
    pub(super) fn remove(&mut self, indexes: Range<usize>) {
        let offsets = self.offset(indexes.start)..self.offset(indexes.end);
        self.remove_bytes(offsets, indexes.len());
    }

    /// Removes up to `at_most` elements equal to `element`, nearest to `from` first, in one pass.
    pub(super) fn remove_equal(&mut self, element: &[u8], from: End, at_most: usize) -> usize {
        let start = self.start as usize;
        // The stretches that stay move outwards over the entries that go, leaving one hole further
        // in.
        let (mut unread, mut hole, mut removed) = (start..self.bytes.len(), 0, 0);
        while removed < at_most {
            let mut rest = &self.bytes[unread.clone()];
            if take_through(&mut rest, element, from, usize::MAX).is_err() {
                break;
            }
            let (left, size) = (rest.len(), entry_size(element.len()));
            let stay = unread.len() - left - size;
            let (stretch, moved);
            (stretch, moved, unread) = match from {
                End::Front => (unread.start, unread.start - hole, unread.end - left..unread.end),
                End::Back => {
                    let stretch = unread.end - stay;
                    (stretch, stretch + hole, unread.start..unread.start + left)
                }
            };
            if hole > 0 {
                self.bytes.copy_within(stretch..stretch + stay, moved);
            }
            (hole, removed) = (hole + size, removed + 1);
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

/// Fills `entry`, which has the element's [`entry_size`].
#[inline(always)]
pub(super) fn write(entry: &mut [u8], element: &[u8]) {
    if let [head, body @ .., tail] = entry
        && element.len() <= short::MAX_LEN
    {
        (*head, *tail) = (element.len() as u8, element.len() as u8);
        return short::copy(body, element);
    }
    let (body, tail) = varint::write_to(entry, element.len() as u64).split_at_mut(element.len());
    body.copy_from_slice(element);
    varint::write_to(tail, element.len() as u64);
    tail.reverse();
}

#[inline]
pub(super) fn entry_size(element_len: usize) -> usize {
    if element_len < 0x80 {
        return element_len + 2;
    }
    std::hint::cold_path();
    element_len + 2 * varint::len(element_len as u64)
}

/// A short entry is copied with whatever follows it, as a piece of this fixed size.
pub(super) const WINDOW: usize = 32;

/// The front of `bytes` and the length in its first byte, if an entry of that length fits the window.
#[inline(always)]
pub(super) fn short_entry(bytes: &[u8]) -> Option<(&[u8; WINDOW], usize)> {
    let window = bytes.first_chunk::<WINDOW>()?;
    Some((window, window[0].into())).filter(|&(_, len)| len + 2 <= WINDOW)
}

/// Takes the element at one end of `entries`.
#[inline(always)]
pub(super) fn take<'a>(entries: &mut &'a [u8], from: End) -> &'a [u8] {
    let (element, rest) = match (from, *entries) {
        (End::Front, &[len @ ..0x80, ref rest @ ..]) => {
            (&rest[..len.into()], &rest[usize::from(len) + 1..])
        }
        (End::Back, &[ref rest @ .., len @ ..0x80]) => {
            let start = rest.len() - usize::from(len);
            (&rest[start..], &rest[..start - 1])
        }
        _ => split_long(entries, from),
    };
    *entries = rest;
    element
}

/// The element at one end of `entries`, and the other entries.
fn split_long(entries: &[u8], from: End) -> (&[u8], &[u8]) {
    let (len, entry, rest);
    match from {
        End::Front => {
            len = varint::read(&mut { entries }) as usize;
            (entry, rest) = entries.split_at(entry_size(len));
        }
        End::Back => {
            len = varint::read_back(&mut { entries }) as usize;
            (rest, entry) = entries.split_at(entries.len() - entry_size(len));
        }
    }
    (&entry[(entry.len() - len) / 2..][..len], rest)
}

/// Takes up to `at_most` elements, and stops after one that equals `element`. Gives the number of
/// other elements taken, as an error if none was equal.
pub(super) fn take_through(
    entries: &mut &[u8],
    element: &[u8],
    from: End,
    at_most: usize,
) -> Result<usize, usize> {
    let (mut rest, mut passed) = (*entries, 0);
    let outcome = loop {
        if rest.is_empty() || passed == at_most {
            break Err(passed);
        }
        if same_bytes(take(&mut rest, from), element) {
            break Ok(passed);
        }
        passed += 1;
    };
    *entries = rest;
    outcome
}
