//! From a member's hash to its handle.
//!
//! The hash space is divided into segments of a few thousand members, each a linearly probed
//! table that resizes by itself, in small steps. Segments split and merge one at a time, in the
//! fixed order of linear hashing. So nothing ever rehashes more than a few thousand slots, and since
//! a slot holds its hash, rehashing never visits the arena.
//!
//! A hash's top bits choose the segment and the next ones the slot, so slots lie roughly in hash
//! order. A scan cursor is a hash, which means the same whatever has been resized. Its bits are
//! reversed, so that the round hashes at which a scan stops make small numbers.

use std::num::NonZeroU32;

use super::arena::Handle;
use crate::blocks::Blocks;
use crate::defrag::{Defrag, Progress};
use crate::prefetch;
use crate::prefetch::prefetch_all;

/// A member's hash. Zero marks an empty slot.
pub(super) type Hash = NonZeroU32;

/// The average number of members per segment above which one splits, and below which two merge.
const SPLIT_LOAD: usize = if cfg!(test) { 512 } else { 2048 };
const MERGE_LOAD: usize = SPLIT_LOAD / 4;
const MIN_SLOTS: usize = 8;
/// Most probes end within this many slots.
const WINDOW: usize = 8;
/// The slots in one allocation.
const BLOCK_LEN: usize = SPLIT_LOAD / 4;
/// The blocks that a segment needs just before its turn to split, when it has twice the average
/// load.
const BLOCKS: usize = 11;

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    handle: Handle,
}

/// The slots at which a probe begins.
#[derive(Clone, Copy, Default)]
pub(super) struct Window<'a>(&'a [Slot]);

impl Window<'_> {
    #[inline]
    pub(super) fn lines(self) -> [*const u8; 2] {
        [0, WINDOW - 1].map(|slot| self.0.as_ptr().wrapping_add(slot).cast())
    }

    /// A handle that is stored here under `hash`, or else [`Handle::NONE`]; and whether the probe
    /// ends here. Looking at all the slots costs less than mispredicting where to stop.
    #[inline(always)]
    pub(super) fn glance(self, hash: Hash) -> (Handle, bool) {
        let Some(slots) = self.0.first_chunk::<WINDOW>() else {
            return (Handle::NONE, false);
        };
        slots.iter().fold((Handle::NONE, false), |(found, ends), slot| {
            let is_match = slot.hash == hash.get();
            (std::hint::select_unpredictable(is_match, slot.handle, found), ends | (slot.hash == 0))
        })
    }
}

#[derive(Clone)]
pub(super) struct Index {
    /// A segment's position is its hashes' common prefix, read backwards.
    segments: Vec<Segment>,
    len: usize,
    slots: usize,
}

impl Index {
    /// An index of the handles, each under its hash.
    pub(super) fn of(hashes: &[Hash], handles: &[Handle]) -> Self {
        const PREFETCH_DISTANCE: usize = 16;
        let count = hashes.len().div_ceil(SPLIT_LOAD).max(1);
        let span = count.next_power_of_two();
        let segment = |position| {
            let unsplit = position < span / 2 && position + span / 2 >= count;
            let depth = span.ilog2() - u32::from(unsplit);
            Segment::new(depth, (hashes.len() >> depth) as u32, [])
        };
        let segments: Vec<_> = (0..count).map(segment).collect();
        let slots = segments.iter().map(|segment| segment.slots.len()).sum();
        let mut index = Self { segments, len: 0, slots };
        for (nth, (&hash, &handle)) in hashes.iter().zip(handles).enumerate() {
            if let Some(&later) = hashes.get(nth + PREFETCH_DISTANCE).filter(|_| count > 1) {
                index.prefetch(later);
            }
            index.insert(hash, handle);
        }
        index
    }

    pub(super) fn heap_size(&self) -> usize {
        self.slots * size_of::<Slot>() + self.segments.capacity() * size_of::<Segment>()
    }

    #[inline]
    pub(super) fn window(&self, hash: Hash) -> Window<'_> {
        let segment = &self.segments[self.segment_of(hash.get())];
        Window(segment.slots.onward(segment.home(hash.get())))
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: Hash) {
        self.window(hash).lines().into_iter().for_each(prefetch);
    }

    /// Starts loading what [`prefetch`](Self::prefetch) has to read.
    #[inline]
    pub(super) fn prefetch_segment(&self, hash: Hash) {
        prefetch_all(std::slice::from_ref(&self.segments[self.segment_of(hash.get())]));
    }

    /// The first result that `check` gives for a handle stored under `hash`.
    #[inline]
    pub(super) fn find<T>(&self, hash: Hash, check: impl Fn(Handle) -> Option<T>) -> Option<T> {
        let segment = &self.segments[self.segment_of(hash.get())];
        let mut at = segment.home(hash.get());
        loop {
            let slot = segment.slots[at];
            if slot.hash == hash.get()
                && let Some(found) = check(slot.handle)
            {
                return Some(found);
            }
            if slot.hash == 0 {
                return None;
            }
            at = segment.after(at);
        }
    }

    pub(super) fn insert(&mut self, hash: Hash, handle: Handle) {
        let hash = hash.get();
        let position = self.segment_of(hash);
        let segment = &mut self.segments[position];
        segment.insert(Slot { hash, handle });
        if segment.is_crowded() {
            self.resize(position);
        }
        self.len += 1;
        if self.len > self.segments.len() * SPLIT_LOAD {
            self.split();
        }
    }

    pub(super) fn remove(&mut self, hash: Hash, handle: Handle) {
        let position = self.segment_of(hash.get());
        let segment = &mut self.segments[position];
        segment.remove(segment.position(hash, handle));
        if segment.is_sparse() {
            self.resize(position);
        }
        self.len -= 1;
        if self.len < (self.segments.len() - 1) * MERGE_LOAD {
            self.merge();
        }
    }

    pub(super) fn replace(&mut self, hash: Hash, old: Handle, new: Handle) {
        let position = self.segment_of(hash.get());
        let segment = &mut self.segments[position];
        let at = segment.position(hash, old);
        segment.slots[at].handle = new;
    }

    /// Visits about `count` hashes from `cursor` on. Returns the cursor for the rest, or 0 at the end.
    pub(super) fn scan(&self, cursor: u64, count: usize, visit: impl FnMut(Handle)) -> u64 {
        let Ok(first) = u32::try_from(cursor).map(u32::reverse_bits) else {
            return 0;
        };
        let segment = &self.segments[self.segment_of(first)];
        let steps = (self.len / count.max(1)).max(1);
        let last = first | (u32::MAX >> steps.ilog2().max(segment.depth));
        segment.visit_between(first, last, visit);
        last.wrapping_add(1).reverse_bits().into()
    }

    #[inline]
    fn segment_of(&self, hash: u32) -> usize {
        let span = self.segments.len().next_power_of_two();
        let position = hash.reverse_bits() as usize & (span - 1);
        let unsplit = position >= self.segments.len();
        std::hint::select_unpredictable(unsplit, position & !(span / 2), position)
    }

    #[cold]
    fn resize(&mut self, position: usize) {
        let old = &self.segments[position];
        self.put(position, Segment::new(old.depth, old.len, old.entries()));
    }

    #[cold]
    fn split(&mut self) {
        let position = parent_of(self.segments.len());
        let old = &self.segments[position];
        let half = |bit: u32| {
            let in_half = move |slot: &Slot| (slot.hash << old.depth) >> 31 == bit;
            let len = old.entries().filter(in_half).count() as u32;
            Segment::new(old.depth + 1, len, old.entries().filter(in_half))
        };
        let (lower, upper) = (half(0), half(1));
        self.put(position, lower);
        self.slots += upper.slots.len();
        self.segments.push(upper);
    }

    #[cold]
    fn merge(&mut self) {
        let upper = self.segments.pop().expect("there are several segments");
        self.slots -= upper.slots.len();
        let position = parent_of(self.segments.len());
        let lower = &self.segments[position];
        let entries = lower.entries().chain(upper.entries());
        let merged = Segment::new(lower.depth - 1, lower.len + upper.len, entries);
        self.put(position, merged);
    }

    fn put(&mut self, position: usize, segment: Segment) {
        self.slots = self.slots + segment.slots.len() - self.segments[position].slots.len();
        self.segments[position] = segment;
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.segments);
        defrag.each_leaf(&mut self.segments, |defrag, segment| segment.slots.defrag(defrag))
    }
}

/// The segment from which the one at `position` splits off.
fn parent_of(position: usize) -> usize {
    position - (1 << position.ilog2())
}

/// The members whose hashes share their top `depth` bits. Some slots are always empty.
#[derive(Clone)]
#[repr(C, align(64))]
struct Segment {
    len: u32,
    depth: u32,
    slots: Blocks<Slot, BLOCK_LEN, BLOCKS>,
}

/// The slots for `len` entries and some more. An index's only segment is filled to four sevenths,
/// and any other segment grows by a block.
fn slots_for(len: u32, depth: u32) -> usize {
    match depth {
        0 => (len as usize * 7 / 4).max(MIN_SLOTS),
        _ => (len as usize * 13 / 10 + 1).next_multiple_of(BLOCK_LEN),
    }
}

impl Segment {
    fn new(depth: u32, len: u32, entries: impl IntoIterator<Item = Slot>) -> Self {
        let slots = Blocks::new(slots_for(len, depth), |_| Slot::default());
        let mut segment = Self { slots, len: 0, depth };
        entries.into_iter().for_each(|slot| segment.insert(slot));
        segment
    }

    /// A large set trades slightly longer probes for memory.
    fn is_crowded(&self) -> bool {
        let max_percent = if self.depth == 0 { 75 } else { 80 };
        self.len as usize * 100 > self.slots.len() * max_percent
    }

    fn is_sparse(&self) -> bool {
        self.slots.len() > (self.len as usize * 3).max(slots_for(0, self.depth))
    }

    fn entries(&self) -> impl Iterator<Item = Slot> {
        self.slots.iter().copied().filter(|slot| slot.hash != 0)
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash << self.depth) * self.slots.len() as u64) >> u32::BITS) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// Where an entry that is in the segment lies.
    fn position(&self, hash: Hash, handle: Handle) -> usize {
        let mut at = self.home(hash.get());
        while self.slots[at].handle != handle {
            assert!(self.slots[at].hash != 0, "a member is missing from the index");
            at = self.after(at);
        }
        at
    }

    #[inline]
    fn insert(&mut self, slot: Slot) {
        let mut at = self.home(slot.hash);
        while self.slots[at].hash != 0 {
            at = self.after(at);
        }
        self.slots[at] = slot;
        self.len += 1;
    }

    /// Empties a slot, and moves back whatever had probed past it.
    fn remove(&mut self, mut gap: usize) {
        let mut at = self.after(gap);
        while self.slots[at].hash != 0 {
            // Distances that wrap around the table compare correctly when they wrap around `usize`.
            let displacement = at.wrapping_sub(self.home(self.slots[at].hash));
            if displacement >= at.wrapping_sub(gap) {
                self.slots[gap] = self.slots[at];
                gap = at;
            }
            at = self.after(at);
        }
        self.slots[gap] = Slot::default();
        self.len -= 1;
    }

    /// Visits the entries with hashes in `first..=last`, which both belong to this segment.
    fn visit_between(&self, first: u32, last: u32, mut visit: impl FnMut(Handle)) {
        let start = self.home(first);
        let homes = self.home(last) - start;
        for (step, at) in (start..self.slots.len()).chain(0..start).enumerate() {
            let slot = self.slots[at];
            if slot.hash == 0 && step >= homes {
                break;
            }
            if (first.max(1)..=last).contains(&slot.hash) {
                visit(slot.handle);
            }
        }
    }
}
