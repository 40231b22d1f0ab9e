//! A scan that is meant to get through the whole table, and may change the entries that it meets.

use super::segment::{LOOKAHEAD, MAX_BUCKETS};
use super::{Entry, EntryRef, Hash, POSITION_BITS, Table};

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
            segments => segments.len() * MAX_BUCKETS,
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
            if positions.contains(&Hash::of(&self.hasher, entry.key()).position()) {
                visit(entry);
            }
        });
        positions.end % (1 << POSITION_BITS)
    }

    /// About what share of the entries, from 0 to 1, a [`walk`](Self::walk) has visited by `cursor`.
    pub fn share_walked(cursor: u64) -> f64 {
        cursor as f64 / (1_u64 << POSITION_BITS) as f64
    }
}
