//! Growing, splitting, shrinking and merging segments.
//!
//! A segment divides its buckets evenly among its positions. So slots can *share* a segment only while
//! they have about as many entries each, as they do unless keys have hash tags. Otherwise the segment gets
//! *crowded*: many entries lie far from their homes. It is then split, if need be until each slot has a
//! small segment of its own. Neighbours that turn out to be alike are joined again.

use std::ops::Range;

use super::segment::{BLOCK_LEN, MAX_BUCKETS, MAX_CAPACITY, MAX_LOAD, Segment};
use super::{Entry, EntryRef, Hash, Table};

/// Two halves of a split that hold fewer entries than this together are joined again.
pub(super) const MERGE_LEN: usize = MAX_CAPACITY / 4;
/// The same, for halves that were split for being crowded and have filled up since.
const REJOIN_LEN: usize = MAX_CAPACITY * 3 / 4;
/// A few entries in one place do not make a small segment crowded.
const CROWD_ALLOWANCE: usize = 48;

/// How far from home a shared segment's entries may lie on average, as one bucket divided by this. The
/// gaps between the limits keep a segment from being split and merged by turns.
#[derive(Clone, Copy)]
enum Tolerance {
    InUse = 1,
    Rebuilt = 2,
    ToMerge = 3,
}

impl Tolerance {
    fn allows(self, displacement: usize, len: usize) -> bool {
        displacement * self as usize <= len + CROWD_ALLOWANCE
    }
}

impl<T: Entry> Table<T> {
    #[inline(always)]
    pub(super) fn place(&mut self, hash: Hash, entry: T) -> EntryRef {
        let mut segment = self.segment_at(hash.position());
        if self.segments[segment].is_full() {
            self.grow(segment);
            segment = self.segment_at(hash.position());
        }
        EntryRef { hash, segment, place: self.segments[segment].insert(hash, entry) }
    }

    /// Comes before an insertion into a table that is ordered by slot.
    #[inline(never)]
    pub(super) fn make_room_among_slots(&mut self, position: u64) {
        let index = self.segment_at(position);
        let segment = &self.segments[index];
        let (is_full, positions) = (segment.is_full(), segment.positions());
        let must_grow = is_full && segment.depth <= self.hashing.rank_bits;
        if must_grow || self.is_crowded(index, Tolerance::InUse) {
            // Removals leave entries further from home than need be, so a rebuild may be enough.
            if is_full {
                self.grow(index)
            } else {
                self.refit(index)
            }
            self.spread(positions.clone());
            self.rejoin_before(positions.start);
        }
    }

    pub(super) fn shrink(&mut self, mut index: usize) {
        while let Some(twin) = self.joinable_twin(index, MERGE_LEN) {
            index = self.merge(index.min(twin), index.max(twin));
        }
        let segment = &self.segments[index];
        if segment.len < segment.capacity() / 8
            && self.buckets_for(segment.len, segment.depth) < segment.bucket_count()
        {
            self.refit(index);
        }
        self.spread_if_crowded(index);
    }

    /// The buckets for `len` entries and some more. A table's only segment grows by half, a small one of
    /// whole slots by less, a larger one of whole slots by a tenth, and any other by a fifth, in whole blocks.
    fn buckets_for(&self, len: usize, depth: u32) -> usize {
        let (tenths, step) = match depth {
            0 => (15, 1),
            _ if depth <= self.hashing.rank_bits && len < MAX_CAPACITY / 3 => (13, 1),
            _ if depth <= self.hashing.rank_bits => (11, BLOCK_LEN),
            _ => (12, BLOCK_LEN),
        };
        (len * tenths).div_ceil(MAX_LOAD).next_multiple_of(step).clamp(step, MAX_BUCKETS)
    }

    fn segment_for(&self, len: usize, base: u64, depth: u32) -> Segment<T> {
        Segment::new(self.buckets_for(len, depth), base, depth)
    }

    #[cold]
    fn grow(&mut self, index: usize) {
        let may_widen = self.segments[index].bucket_count() < MAX_BUCKETS;
        if may_widen { self.refit(index) } else { self.split(index) }
    }

    fn refit(&mut self, index: usize) {
        let Segment { base, depth, len, .. } = self.segments[index];
        self.rebuild(index, self.segment_for(len, base, depth));
    }

    fn split(&mut self, index: usize) {
        let Segment { base, depth, len, .. } = self.segments[index];
        let middle = base + self.segments[index].span() / 2;
        let lower = match self.census.as_deref().filter(|_| depth < self.hashing.rank_bits) {
            Some(census) => census.sum(self.hashing.rank_at(base)..self.hashing.rank_at(middle)),
            None => len / 2,
        };
        self.segments.push(self.segment_for(len.saturating_sub(lower), middle, depth + 1));
        self.point_directory_at(self.segments.len() - 1);
        self.rebuild(index, self.segment_for(lower, base, depth + 1));
    }

    #[inline]
    fn is_crowded(&self, index: usize, tolerance: Tolerance) -> bool {
        let segment = &self.segments[index];
        segment.depth < self.hashing.rank_bits
            && !tolerance.allows(segment.displacement.into(), segment.len)
    }

    #[inline]
    fn spread_if_crowded(&mut self, index: usize) {
        if self.is_crowded(index, Tolerance::InUse) {
            self.spread(self.segments[index].positions());
        }
    }

    /// Splits the segments at `positions` until none is crowded.
    #[cold]
    fn spread(&mut self, mut positions: Range<u64>) {
        while !positions.is_empty() {
            let index = self.segment_at(positions.start);
            if self.is_crowded(index, Tolerance::Rebuilt) {
                self.split(index);
            } else {
                positions.start = self.segments[index].positions().end;
            }
        }
    }

    /// Loading and resharding fill one slot after another, which splits each from its empty neighbours.
    /// This joins those that end at `position`, and so have had their turn.
    fn rejoin_before(&mut self, position: u64) {
        let Some(last) = position.checked_sub(1) else { return };
        let mut index = self.segment_at(last);
        while self.segments[index].depth <= self.hashing.rank_bits
            && let Some(twin) = self.joinable_twin(index, REJOIN_LEN)
            && self.segments[twin].base < position
        {
            index = self.merge(index.min(twin), index.max(twin));
        }
        self.spread_if_crowded(index);
    }

    /// The other half of the split that made this segment, if the two are worth joining.
    fn joinable_twin(&self, index: usize, max_len: usize) -> Option<usize> {
        let segment = self.segments.get(index).filter(|segment| segment.depth > 0)?;
        let twin_index = self.segment_at(segment.base ^ segment.span());
        let twin = &self.segments[twin_index];
        let len = segment.len + twin.len;
        let may_share = || {
            // Lengths that differ only by chance are within three standard deviations.
            let displacement = usize::from(segment.displacement) + usize::from(twin.displacement);
            segment.len.abs_diff(twin.len).pow(2) <= 9 * len
                && Tolerance::ToMerge.allows(displacement, len)
        };
        let is_within_slot = segment.depth > self.hashing.rank_bits;
        (twin.depth == segment.depth && len < max_len && (is_within_slot || may_share()))
            .then_some(twin_index)
    }

    #[cold]
    fn merge(&mut self, kept: usize, dropped: usize) -> usize {
        let twin = self.segments.swap_remove(dropped);
        if dropped < self.segments.len() {
            self.point_directory_at(dropped);
            self.volatile.insert(dropped);
        }
        if self.segments.len() < self.segments.capacity() / 4 {
            self.segments.shrink_to(self.segments.len() * 2);
        }
        let Segment { base, depth, len, .. } = self.segments[kept];
        self.rebuild(kept, self.segment_for(len + twin.len, base.min(twin.base), depth - 1));
        self.take_in(twin);
        self.directory.trim(base);
        kept
    }

    /// Puts an empty segment at `index`, and moves the old segment's entries to where they now
    /// belong.
    fn rebuild(&mut self, index: usize, empty: Segment<T>) {
        let old = std::mem::replace(&mut self.segments[index], empty);
        self.point_directory_at(index);
        self.take_in(old);
    }

    fn take_in(&mut self, old: Segment<T>) {
        let has_deadlines = old.has_deadlines();
        old.dissolve(|entry| {
            let entry_ref = self.place(self.hash(entry.key()), entry);
            if has_deadlines {
                self.note_deadline(entry_ref);
            }
        });
    }

    fn point_directory_at(&mut self, index: usize) {
        let Segment { base, depth, .. } = self.segments[index];
        self.directory.point(base, depth, index);
    }
}
