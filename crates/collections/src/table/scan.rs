//! Scans for clients, whose cursors must stay about as small as the table.
//!
//! Each step ends at a multiple of a power of two that is about a bucket wide. Such a position has
//! only as many leading bits as it takes to number the buckets, and the rest are zero. A cursor is
//! that position with its bits reversed. In a table that is ordered by slot, the slot's bits come on top of those.

use super::{Entry, POSITION_BITS, Table};

/// Turns a position into a cursor, and a cursor into a position.
fn reversed(bits: u64) -> u64 {
    bits.reverse_bits() >> (u64::BITS - POSITION_BITS)
}

impl<T: Entry> Table<T> {
    /// Visits a bucket or two's worth of entries from `cursor` on, and returns the cursor for the
    /// rest. A scan starts at zero, and is over when zero comes back.
    pub fn scan<'a>(&'a self, cursor: u64, mut visit: impl FnMut(&'a T)) -> u64 {
        let mut start = reversed(cursor);
        if let Some(census) = self.census.as_deref().filter(|_| self.hidden_len() > 0) {
            let Some(next) = self.skip_to(start, |slot| !census.hidden.contains(slot)) else {
                return 0;
            };
            start = next;
        }
        let segment = &self.segments[self.segment_at(start)];
        let width = segment.span() >> segment.bucket_count().ilog2();
        let end = (start + 1).next_multiple_of(width);
        while start < end {
            let home = segment.home(start);
            let positions = start..segment.end_of(home).min(end);
            segment
                .chain(home)
                .filter(|entry| positions.contains(&self.hash(entry.key()).position()))
                .filter(|entry| !self.is_hidden(entry.key()))
                .for_each(&mut visit);
            start = positions.end;
        }
        reversed(end)
    }
}
