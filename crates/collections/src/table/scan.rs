//! Scans for clients, whose cursors must stay about as small as the table.
//!
//! Each step ends at a multiple of a power of two that is at least about a bucket wide. Such a position has
//! only as many leading bits as it takes to number the buckets, and the rest are zero. A cursor is
//! that position with its bits reversed. In a table that is ordered by slot, the slot's bits come on top of those.

use super::{Entry, POSITION_BITS, Table};

/// Turns a position into a cursor, and a cursor into a position.
fn reversed(bits: u64) -> u64 {
    bits.reverse_bits() >> (u64::BITS - POSITION_BITS)
}

impl<T: Entry> Table<T> {
    /// Visits a bucket or two's worth of entries from `cursor` on, or up to about `wanted` entries if
    /// that is more, and returns the cursor for the rest. A scan starts at zero, and is over when zero
    /// comes back.
    pub fn scan<'a>(&'a self, cursor: u64, wanted: usize, mut visit: impl FnMut(&'a T)) -> u64 {
        let mut start = reversed(cursor);
        if let Some(census) = self.census.as_deref().filter(|_| self.hidden_len() > 0) {
            let Some(next) = self.skip_to(start, |slot| !census.hidden.contains(slot)) else {
                return 0;
            };
            start = next;
        }
        let segment = &self.segments[self.segment_at(start)];
        let narrowest = segment.bucket_count().ilog2();
        let parts = segment.len.div_ceil(wanted.max(1)).next_power_of_two();
        let end = (start + 1).next_multiple_of(segment.span() >> parts.ilog2().min(narrowest));
        let (first, last) = (segment.home(start), segment.home(end - 1));
        // No entry is further from its home than the next bucket that none has passed. So between
        // such a bucket and the last, every entry has a position in the range.
        let (mut bucket, mut is_within) = (first, false);
        segment.prefetch_entries(first);
        for unwrapped in first..first + segment.bucket_count() {
            if unwrapped < last {
                segment.prefetch_entries(bucket + 1);
            }
            for entry in segment.slots_of(bucket).iter().flatten() {
                if ((is_within && unwrapped < last)
                    || (start..end).contains(&self.hash(entry.key()).position()))
                    && !self.is_hidden(entry.key())
                {
                    visit(entry);
                }
            }
            if !segment.was_passed(bucket) {
                if unwrapped >= last {
                    break;
                }
                is_within = true;
            }
            bucket = segment.after(bucket);
        }
        reversed(end)
    }
}
