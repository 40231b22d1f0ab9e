use std::ops::Range;

use slotwise_engine::Args;

/// A buffer larger than this is freed after use instead of being kept for the next.
pub(crate) const MAX_KEPT_CAPACITY: usize = 1 << 20;

/// The arguments of many commands, copied end to end so that they can leave their connection.
#[derive(Default)]
pub(crate) struct Requests {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Requests {
    /// The number of arguments so far, which is the index that the next one gets.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    #[inline]
    pub(crate) fn push(&mut self, args: Args) -> Range<usize> {
        let first = self.ends.len();
        for arg in args {
            self.bytes.extend_from_slice(arg);
            self.ends.push(self.bytes.len());
        }
        first..self.ends.len()
    }

    /// The arguments from index `first` on.
    pub(crate) fn slices_from(&self, first: usize) -> Vec<&[u8]> {
        let mut start = self.offset(first);
        self.ends[first..]
            .iter()
            .map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end])
            .collect()
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.offset(len));
        self.ends.truncate(len);
    }

    fn offset(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous])
    }
}
