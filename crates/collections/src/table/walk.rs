//! A scan that is meant to get through the whole table, and may change the entries that it meets.

use super::segment::{BLOCK_LEN, LOOKAHEAD, MAX_BUCKETS};
use super::{Entry, EntryRef, POSITION_BITS, Table};

impl EntryRef {
    /// Whether a walk that goes on at `cursor` has yet to meet this entry.
    #[inline]
    pub fn is_ahead_of(self, cursor: u64) -> bool {
        self.hash.position() >= cursor
    }
}

impl<T: Entry> Table<T> {
    /// A whole walk takes at most this many steps, unless the table grows meanwhile.
    pub fn max_walk_steps(&self) -> usize {
        match &self.segments[..] {
            [only] => only.bucket_count(),
            // A segment shrinks long before it has two buckets for each entry.
            segments => {
                (segments.len() * MAX_BUCKETS).min(segments.len() * BLOCK_LEN + self.len * 2)
            }
        }
    }

    /// As [`scan`](Self::scan), but a step is one bucket and the cursor is a plain position. The
    /// entries' keys and deadlines must stay as they are.
    pub fn walk(&mut self, cursor: u64, mut visit: impl FnMut(&mut T)) -> u64 {
        let index = self.segment_at(cursor);
        let segment = &mut self.segments[index];
        let home = segment.home(cursor);
        let positions = cursor..segment.end_of(home);
        segment.prefetch_entries(home + LOOKAHEAD);
        segment.visit_chain(home, |entry| {
            if positions.contains(&self.hashing.hash(entry.key()).position()) {
                visit(entry);
            }
        });
        positions.end % (1 << POSITION_BITS)
    }

    /// About what share of the entries, from 0 to 1, a [`walk`](Self::walk) has visited by `cursor`.
    pub fn share_walked(&self, cursor: u64) -> f64 {
        let (rank, span) = (self.hashing.rank_at(cursor), self.hashing.start_of(1));
        let share_of_slot = (cursor % span) as f64 / span as f64;
        self.census.as_deref().map_or(share_of_slot, |census| {
            let walked =
                census.sum(0..rank) as f64 + census.sum(rank..rank + 1) as f64 * share_of_slot;
            walked / self.len.max(1) as f64
        })
    }
}
