//! The arguments of commands, once they have left their connection's buffer.

use std::ops::Range;

use slotwise_buffers::{Blob, Buffer, MIN_SHARED_LEN};
use slotwise_engine::Args;

/// A buffer larger than this is freed after use instead of being kept for the next.
pub(crate) const MAX_KEPT_CAPACITY: usize = 1 << 20;

/// The bytes that a vector takes, used or not.
pub(crate) fn capacity_of<T>(vector: &Vec<T>) -> usize {
    vector.capacity() * size_of::<T>()
}

/// The arguments of many commands. They are copied, unless they are big and lie in a blob.
#[derive(Default)]
pub(crate) struct Requests {
    bytes: Buffer,
    spans: Buffer<Range<usize>>,
    /// `None` unless there are any.
    shared: Option<Box<SharedArguments>>,
}

/// The arguments that are held by reference. Their spans are empty.
#[derive(Default)]
struct SharedArguments {
    indexes: Vec<usize>,
    blobs: Vec<Blob>,
    len: usize,
}

impl Requests {
    /// The number of arguments so far, which is the index that the next one gets.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn size(&self) -> usize {
        let shared = self.shared.as_ref().map_or(0, |shared| shared.len);
        self.bytes.len() + size_of_val(&self.spans[..]) + shared
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes.size() + self.spans.size()
    }

    #[inline]
    pub(crate) fn blobs(&self) -> &[Blob] {
        self.shared.as_ref().map_or(&[], |shared| &shared.blobs)
    }

    /// If the arguments lie in `source`, they must do so in order, and are then copied in one piece.
    #[inline(always)]
    pub(crate) fn push(&mut self, source: &[u8], blobs: &[Blob], args: Args) -> Range<usize> {
        let (first, start) = (self.spans.len(), self.bytes.len());
        let offset = |at: *const u8| at.addr().wrapping_sub(source.as_ptr().addr());
        let (Some(head), Some(last)) = (args.first(), args.last()) else {
            return first..first;
        };
        let (from, to) = (offset(head.as_ptr()), offset(last.as_ptr_range().end));
        let Some(piece) = source.get(from..to).filter(|_| blobs.is_empty()) else {
            std::hint::cold_path();
            return self.push_each(blobs, args);
        };
        self.bytes.extend_from_slice(piece);
        self.spans.extend(args.iter().map(|arg| {
            let at = start + (offset(arg.as_ptr()) - from);
            at..at + arg.len()
        }));
        first..self.spans.len()
    }

    #[inline(always)]
    pub(crate) fn push_each(&mut self, blobs: &[Blob], args: Args) -> Range<usize> {
        let first = self.spans.len();
        for arg in args {
            if arg.len() >= MIN_SHARED_LEN
                && let Some(blob) = Blob::find(blobs, arg)
            {
                self.push_shared(blob);
                continue;
            }
            self.spans.push(self.bytes.len()..self.bytes.len() + arg.len());
            self.bytes.extend_from_slice(arg);
        }
        first..self.spans.len()
    }

    #[cold]
    fn push_shared(&mut self, blob: Blob) {
        let shared = self.shared.get_or_insert_default();
        shared.len += blob.len();
        shared.indexes.push(self.spans.len());
        shared.blobs.push(blob);
        self.spans.push(self.bytes.len()..self.bytes.len());
    }

    /// The arguments from index `first` on.
    pub(crate) fn slices_from(&self, first: usize) -> Buffer<&[u8]> {
        self.slices(first..self.spans.len())
    }

    pub(crate) fn slices(&self, indexes: Range<usize>) -> Buffer<&[u8]> {
        let mut slices = Buffer::with_capacity(indexes.len());
        slices.extend(self.spans[indexes.clone()].iter().map(|span| &self.bytes[span.clone()]));
        if let Some(shared) = &self.shared {
            let found = shared.indexes.iter().zip(&shared.blobs);
            for (index, blob) in found.filter(|(index, _)| indexes.contains(index)) {
                slices[index - indexes.start] = blob;
            }
        }
        slices
    }

    /// Writes to every cache line that is in use. The arguments are lost.
    pub(crate) fn overwrite(&mut self) {
        self.bytes.fill(0);
        self.spans.fill(0..0);
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.spans.truncate(len);
        self.bytes.truncate(self.spans.last().map_or(0, |span| span.end));
        if let Some(shared) = &mut self.shared {
            let kept = shared.indexes.partition_point(|&index| index < len);
            shared.indexes.truncate(kept);
            shared.len -= shared.blobs.drain(kept..).map(|blob| blob.len()).sum::<usize>();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_come_back_as_they_were_wherever_they_lay() {
        let mut rng = fastrand::Rng::with_seed(1);
        let [source, other]: [Vec<u8>; 2] =
            [(); 2].map(|()| (0..300).map(|_| rng.u8(..)).collect());
        let (mut requests, mut expected) = (Requests::default(), Vec::new());
        for _ in 0..2000 {
            let mut rest = &[&source, &source, &other][rng.usize(..3)][rng.usize(..=300)..];
            let mut take = |_| {
                let arg = rest.split_off(..rng.usize(..=rest.len().min(40))).unwrap();
                rest = &rest[rest.len().min(2)..];
                arg
            };
            let args: Vec<_> = (0..expected.len() % 4 + 1).map(&mut take).collect();
            assert_eq!(
                requests.push(&source, &[], &args),
                expected.len()..expected.len() + args.len()
            );
            expected.extend(args);
            if rng.u8(..50) == 0 {
                assert_eq!(*requests.slices_from(0), expected);
                expected.truncate(rng.usize(..=expected.len()));
                requests.truncate(expected.len());
            }
        }
    }
}
