//! Picking entries at random.
//!
//! In a table that is ordered by slot, segments differ widely in size. So a slot is drawn first, by its
//! number of entries.

use std::ops::Range;

use super::segment::{MAX_BUCKETS, MAX_LOAD, Place, SLOTS};
use super::slots::hides;
use super::{Among, Entry, Hint, POSITION_BITS, Table};

/// How many buckets of a sample are on their way from memory at once.
const PARALLEL_BUCKETS: usize = 16;
/// A sample is made of whole buckets if that takes at most so many draws for an entry.
const MAX_DRAWS_PER_ENTRY: usize = 8;

impl<T: Entry> Table<T> {
    /// Picks an entry that is not hidden, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<&T> {
        self.hinted(self.pick(rng)?)
    }

    /// Adds `count` random entries that are not hidden to `picks`, and starts loading them. Entries may
    /// repeat, and neighbours come together, which spares most cache misses.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng, picks: &mut Vec<Hint>) {
        let buckets =
            if let [only] = &self.segments[..] { only.bucket_count() } else { MAX_BUCKETS };
        if self.hidden_len() > 0 || self.len * MAX_DRAWS_PER_ENTRY < self.segments.len() * buckets {
            return picks.extend((0..count).filter_map(|_| self.pick(rng)));
        }
        let (start, end) = (picks.len(), picks.len() + count);
        while picks.len() < end {
            let wanted = ((end - picks.len()) * 10).div_ceil(MAX_LOAD).min(PARALLEL_BUCKETS);
            let drawn = &mut [(0, 0); PARALLEL_BUCKETS][..wanted];
            drawn.fill_with(|| self.draw_bucket(buckets, rng));
            for &mut (index, bucket) in drawn {
                for (slot, entry) in self.segments[index].occupants(bucket) {
                    entry.prefetch();
                    picks.push(Hint::at(index, Place { bucket, slot }));
                }
            }
        }
        // Dropping the last picks would favour the first slots of a bucket.
        while picks.len() > end {
            picks.swap_remove(rng.usize(start..picks.len()));
        }
    }

    /// Any segment's bucket, each with the same chance, which starts loading. No segment may have more
    /// than so many `buckets`.
    fn draw_bucket(&self, buckets: usize, rng: &mut fastrand::Rng) -> (usize, usize) {
        loop {
            let (index, bucket) = (rng.usize(..self.segments.len()), rng.usize(..buckets));
            if bucket < self.segments[index].bucket_count() {
                self.segments[index].prefetch_bucket(bucket);
                return (index, bucket);
            }
        }
    }

    fn pick(&self, rng: &mut fastrand::Rng) -> Option<Hint> {
        let positions = match &self.census {
            None if self.is_empty() => return None,
            None => 0..1 << POSITION_BITS,
            Some(census) => self.positions_of(census.draw(Among::All, rng)?),
        };
        let first = self.segment_at(positions.start);
        let is_alone = self.segments[first].depth <= self.hashing.rank_bits;
        // Drawing among all slots that a segment could have, until one is taken, favours no
        // segment. Shrinking keeps the expected number of draws small.
        let buckets = if is_alone { self.segments[first].bucket_count() } else { MAX_BUCKETS };
        loop {
            let segment = if is_alone { Some(first) } else { self.draw_segment(&positions, rng) };
            let place = Place { bucket: rng.usize(..buckets), slot: rng.usize(..SLOTS) };
            if let Some(index) = segment
                && let Some(entry) = self.segments[index].get(place)
                && !self.is_hidden(entry.key())
            {
                return Some(Hint::at(index, place));
            }
        }
    }

    /// One try at picking among the segments that divide `positions`, each with the same chance.
    fn draw_segment(&self, positions: &Range<u64>, rng: &mut fastrand::Rng) -> Option<usize> {
        let cell_bits = POSITION_BITS - self.directory.depth_at(positions.start);
        let cells = (positions.end - positions.start) >> cell_bits;
        if cells < self.segments.len() as u64 {
            let position = positions.start + (rng.u64(..cells) << cell_bits);
            Some(self.segment_at(position)).filter(|&index| self.segments[index].base == position)
        } else {
            let index = rng.usize(..self.segments.len());
            positions.contains(&self.segments[index].base).then_some(index)
        }
    }

    /// Picks one of the volatile entries that are not hidden, however rare they are. The chances are
    /// only roughly even.
    pub fn random_volatile(&mut self, rng: &mut fastrand::Rng) -> Option<Hint> {
        let (index, place) = match &self.census {
            Some(census) => {
                let positions = self.positions_of(census.draw(Among::Volatile, rng)?);
                self.find_volatile_in(positions, rng)?
            }
            None => self.find_volatile(rng)?,
        };
        Some(Hint::at(index, place))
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
