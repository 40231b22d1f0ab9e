//! A table that is ordered by Redis Cluster's slots: a position begins with its key's slot.
//!
//! So a slot's entries lie together, and need no index. Small slots share a segment, and a big one has
//! many. Slots may be *hidden*: lookups, [`iter`](Table::iter) and [`walk`](Table::walk) still find
//! their entries, but scans, random picks and the search for due entries do not.

use std::ops::Range;

use either::Either;
use slotwise_slots::{SlotSet, slot_of};

use super::{Among, Census, Directory, Entry, EntryRef, Hash, Hashing, Table};

impl<T: Entry> Table<T> {
    /// A table for the keys whose slot, modulo `shard_count`, is `shard`.
    pub fn by_slot(shard: usize, shard_count: usize) -> Self {
        let hashing = Hashing::by_slot(shard_count);
        Self {
            directory: Directory::new(hashing.rank_bits),
            hashing,
            census: Some(Box::new(Census::new(shard, shard_count))),
            ..Self::default()
        }
    }

    /// An empty table with the same order, and the same slots hidden.
    pub fn emptied(&self) -> Self {
        self.census.as_deref().map_or_else(Self::default, |census| {
            let mut table = Self::by_slot(census.shard, census.shard_count);
            table.set_hidden(&census.hidden);
            table
        })
    }

    /// As [`hash`](Self::hash), for a caller that knows the key's slot.
    #[inline(always)]
    pub fn hash_in_slot(&self, slot: usize, key: &[u8]) -> Hash {
        self.hashing.hash_in_slot(slot, key)
    }

    /// The slots that have entries, if the table is ordered by slot.
    pub fn occupied_slots(&self) -> Option<&SlotSet> {
        self.census.as_deref().map(|census| &census.occupied)
    }

    /// A table that is not ordered by slot reads all its keys for this.
    pub fn len_of_slot(&self, slot: usize) -> usize {
        self.count_in(slot, Among::All).unwrap_or_else(|| self.in_slot(slot).count())
    }

    /// As [`len_of_slot`](Self::len_of_slot), for the volatile entries.
    pub fn volatile_len_of_slot(&self, slot: usize) -> usize {
        let count = || self.in_slot(slot).filter(|entry| entry.is_volatile()).count();
        self.count_in(slot, Among::Volatile).unwrap_or_else(count)
    }

    /// A slot's entries, even if it is hidden. Removing the first few leaves little to pass over, since
    /// emptied segments merge.
    pub fn in_slot(&self, slot: usize) -> impl Iterator<Item = &T> {
        let positions = match self.count_in(slot, Among::All) {
            Some(0) => 0..0,
            _ => self.positions_of(self.hashing.rank_of(slot)),
        };
        let segments = self.segments_in(positions.clone()).map(|index| &self.segments[index]);
        segments.filter(|segment| segment.len > 0).flat_map(move |segment| {
            let has_others = self.census.is_none() || segment.depth < self.hashing.rank_bits;
            let entries = segment.chains(positions.clone());
            entries.filter(move |entry| !has_others || slot_of(entry.key()) == slot)
        })
    }

    /// Hides these slots, and no others. Only a table that is ordered by slot hides any.
    pub fn set_hidden(&mut self, slots: &SlotSet) {
        let Some(census) = &mut self.census else { return };
        let revealed = &(&census.hidden - slots) & &census.occupied;
        census.set_hidden(slots);
        let positions = revealed.iter().map(|slot| self.positions_of(self.hashing.rank_of(slot)));
        let mut segments: Vec<_> = positions.flat_map(|range| self.segments_in(range)).collect();
        segments.dedup();
        // The searches for due and for volatile entries have passed over the hidden ones.
        for index in segments {
            if self.segments[index].suspect_all_buckets() {
                self.earliest = 0;
                self.volatile.insert(index);
            }
        }
    }

    /// Whether the entry with this key is hidden.
    #[inline]
    pub fn is_hidden(&self, key: &[u8]) -> bool {
        hides(self.census.as_deref(), key)
    }

    #[inline]
    pub fn hidden_len(&self) -> usize {
        self.census.as_deref().map_or(0, |census| census.hidden_count(Among::All))
    }

    pub fn hidden_volatile_len(&self) -> usize {
        self.census.as_deref().map_or(0, |census| census.hidden_count(Among::Volatile))
    }

    pub fn visible_len(&self) -> usize {
        self.len - self.hidden_len()
    }

    /// The entries that are not hidden.
    pub fn visible(&self) -> impl Iterator<Item = &T> {
        let Some(census) = self.census.as_deref().filter(|_| self.hidden_len() > 0) else {
            return Either::Left(self.iter());
        };
        let slots = census.occupied.iter().filter(|&slot| !census.hidden.contains(slot));
        Either::Right(slots.flat_map(|slot| self.in_slot(slot)))
    }

    /// Moves a [walk](Self::walk)'s cursor past the slots that are not among `slots`. `None` if no
    /// entry of those is left. A step may still visit entries of other slots.
    pub fn skip_to_slots(&self, cursor: u64, slots: &SlotSet) -> Option<u64> {
        self.skip_to(cursor, |slot| slots.contains(slot))
    }

    /// Must follow a change in place to whether an entry is volatile.
    #[inline]
    pub fn recount_volatile(&mut self, entry_ref: EntryRef, was_volatile: bool) {
        if self.census.is_some() {
            let change = isize::from(self[entry_ref].is_volatile()) - isize::from(was_volatile);
            self.adjust_census(entry_ref.hash, [0, change]);
        }
    }

    #[inline(never)]
    pub(super) fn adjust_census(&mut self, hash: Hash, change: [isize; 2]) {
        if let Some(census) = self.census.as_deref_mut().filter(|_| change != [0; 2]) {
            census.adjust(self.hashing.rank_at(hash.position()), change);
        }
    }

    /// The first position from `position` on in a wanted slot that has entries.
    pub(super) fn skip_to(&self, position: u64, is_wanted: impl Fn(usize) -> bool) -> Option<u64> {
        let Some(census) = &self.census else { return Some(position) };
        let rank = (self.hashing.rank_at(position)..census.rank_count())
            .find(|&rank| census.count(rank, Among::All) > 0 && is_wanted(census.slot(rank)))?;
        Some(position.max(self.hashing.start_of(rank)))
    }

    pub(super) fn positions_of(&self, rank: usize) -> Range<u64> {
        self.hashing.start_of(rank)..self.hashing.start_of(rank + 1)
    }

    /// The segments that have any of these positions, in order.
    fn segments_in(&self, mut positions: Range<u64>) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let index = (!positions.is_empty()).then(|| self.segment_at(positions.start))?;
            positions.start = self.segments[index].positions().end;
            Some(index)
        })
    }

    fn count_in(&self, slot: usize, among: Among) -> Option<usize> {
        let census = self.census.as_deref()?;
        let is_occupied = census.occupied.contains(slot);
        Some(if is_occupied { census.count(self.hashing.rank_of(slot), among) } else { 0 })
    }
}

/// [`Table::is_hidden`], for code that has borrowed the table's segments.
#[inline]
pub(super) fn hides(census: Option<&Census>, key: &[u8]) -> bool {
    census.is_some_and(|it| it.hidden_count(Among::All) > 0 && it.hidden.contains(slot_of(key)))
}
