//! Picking entries at random.
//!
//! In a table that is ordered by slot, segments differ widely in size. So a slot is drawn first, by its
//! number of entries.

use std::ops::Range;

use super::segment::{MAX_BUCKETS, Place, SLOTS, Segment};
use super::slots::hides;
use super::{Among, Entry, POSITION_BITS, Table};

impl<T: Entry> Table<T> {
    /// Picks an entry that is not hidden, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<&T> {
        let positions = match &self.census {
            None if self.is_empty() => return None,
            None => 0..1 << POSITION_BITS,
            Some(census) => self.positions_of(census.draw(Among::All, rng)?),
        };
        let first = &self.segments[self.segment_at(positions.start)];
        let is_alone = first.depth <= self.hashing.rank_bits;
        // Drawing among all slots that a segment could have, until one is taken, favours no
        // segment. Shrinking keeps the expected number of draws small.
        let buckets = if is_alone { first.bucket_count() } else { MAX_BUCKETS };
        loop {
            let segment = if is_alone { Some(first) } else { self.draw_segment(&positions, rng) };
            let place = Place { bucket: rng.usize(..buckets), slot: rng.usize(..SLOTS) };
            if let Some(entry) = segment.and_then(|segment| segment.get(place))
                && !self.is_hidden(entry.key())
            {
                return Some(entry);
            }
        }
    }

    /// One try at picking among the segments that divide `positions`, each with the same chance.
    fn draw_segment(&self, positions: &Range<u64>, rng: &mut fastrand::Rng) -> Option<&Segment<T>> {
        let cell_bits = POSITION_BITS - self.directory.depth_at(positions.start);
        let cells = (positions.end - positions.start) >> cell_bits;
        if cells < self.segments.len() as u64 {
            let position = positions.start + (rng.u64(..cells) << cell_bits);
            Some(&self.segments[self.segment_at(position)]).filter(|it| it.base == position)
        } else {
            let segment = &self.segments[rng.usize(..self.segments.len())];
            Some(segment).filter(|it| positions.contains(&it.base))
        }
    }

    /// Picks one of the volatile entries that are not hidden, however rare they are. The chances are
    /// only roughly even.
    pub fn random_volatile(&mut self, rng: &mut fastrand::Rng) -> Option<&T> {
        let (index, place) = match &self.census {
            Some(census) => {
                let positions = self.positions_of(census.draw(Among::Volatile, rng)?);
                self.find_volatile_in(positions, rng)?
            }
            None => self.find_volatile(rng)?,
        };
        self.segments[index].get(place)
    }

    fn find_volatile(&mut self, rng: &mut fastrand::Rng) -> Option<(usize, Place)> {
        let start = rng.usize(..self.segments.len());
        loop {
            let index = self.volatile.next_from(start)?;
            if let Some(place) = self.try_volatile(index, rng) {
                return Some((index, place));
            }
        }
    }

    /// Searches the segments of one slot, from a random one on.
    fn find_volatile_in(
        &mut self,
        slot: Range<u64>,
        rng: &mut fastrand::Rng,
    ) -> Option<(usize, Place)> {
        let start = rng.u64(slot.clone());
        for mut positions in [start..slot.end, slot.start..start] {
            while !positions.is_empty() {
                let index = self.segment_at(positions.start);
                if self.volatile.contains(index)
                    && let Some(place) = self.try_volatile(index, rng)
                {
                    return Some((index, place));
                }
                positions.start = self.segments[index].positions().end;
            }
        }
        None
    }

    /// Clears the segment's mark if there is nothing to pick.
    fn try_volatile(&mut self, index: usize, rng: &mut fastrand::Rng) -> Option<Place> {
        let is_hidden = |entry: &T| hides(self.census.as_deref(), entry.key());
        let place = self.segments.get_mut(index).and_then(|it| it.random_volatile(rng, is_hidden));
        if place.is_none() {
            self.volatile.remove(index);
        }
        place
    }
}
