//! A walk that moves the table's allocations. No entry changes its slot, so hints stay right.

use super::segment::LOOKAHEAD;
use super::{Entry, POSITION_BITS, Table};
use crate::defrag::{Defrag, Progress};

impl<T: Entry> Table<T> {
    /// `visit` offers an entry's allocations. The entries' keys and deadlines must stay as they are.
    pub fn defrag(
        &mut self,
        defrag: &mut Defrag,
        mut visit: impl FnMut(&mut Defrag, &mut T),
    ) -> Progress {
        self.directory.defrag(defrag);
        defrag.vec(&mut self.segments);
        self.volatile.defrag(defrag);
        defrag.each_position(|defrag, position| {
            // The cursor may be that of a value which this table has replaced.
            let position = position as u64 % (1 << POSITION_BITS);
            let index = self.segment_at(position);
            let segment = &mut self.segments[index];
            let bucket = segment.home(position);
            if bucket == 0 {
                segment.defrag(defrag);
            }
            segment.prefetch_entries(bucket + LOOKAHEAD);
            segment.entries_in(bucket).for_each(|entry| visit(defrag, entry));
            let next = segment.end_of(bucket);
            Ok((next < 1 << POSITION_BITS).then_some(next.into()))
        })
    }
}
