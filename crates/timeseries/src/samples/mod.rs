//! Samples in order of time, in encoded chunks.
//!
//! Appending, and changing the last sample, take constant time. Any other edit finds its chunk by
//! binary search, decodes it and encodes it again. A long chunk is halved meanwhile, so chunks are
//! short where edits are frequent, and an edit adds at most one chunk.

mod bits;
mod chunk;
mod codec;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

pub(crate) use chunk::{Chunk, decode};
pub(crate) use codec::Encoding;
use either::Either;
use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress};

/// An edited chunk with more samples than this is halved.
const MAX_EDITED_LEN: usize = 128;

/// Milliseconds. No sample's time is negative.
pub(crate) type Time = i64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Sample {
    pub(crate) time: Time,
    pub(crate) value: f64,
}

impl Sample {
    /// NaN stands for a reading that is missing.
    pub(crate) fn is_number(&self) -> bool {
        !self.value.is_nan()
    }
}

/// A stretch of time, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) from: Time,
    pub(crate) to: Time,
}

impl Span {
    pub(crate) const ALL: Self = Self { from: 0, to: Time::MAX };
    const NONE: Self = Self { from: 0, to: -1 };

    pub(crate) fn at(time: Time) -> Self {
        Self { from: time, to: time }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.from > self.to
    }

    pub(crate) fn contains(self, time: Time) -> bool {
        (self.from..=self.to).contains(&time)
    }

    pub(crate) fn within(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }

    /// All time before it.
    pub(crate) fn before(self) -> Self {
        Self { from: 0, to: self.from - 1 }
    }

    /// All time after it.
    pub(crate) fn after(self) -> Self {
        self.to.checked_add(1).map_or(Self::NONE, |from| Self { from, ..Self::ALL })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Forward,
    Reverse,
}

impl Order {
    pub(crate) fn arrange<I: DoubleEndedIterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        match self {
            Self::Forward => Either::Left(items),
            Self::Reverse => Either::Right(items.rev()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Samples {
    chunks: VecDeque<Chunk>,
    len: usize,
    encoding: Encoding,
    /// The bytes at which a chunk is full.
    pub(crate) chunk_size: usize,
}

impl Samples {
    pub(crate) fn new(encoding: Encoding, chunk_size: usize) -> Self {
        Self { chunks: VecDeque::new(), len: 0, encoding, chunk_size }
    }

    pub(crate) fn is_chunk_size(size: usize) -> bool {
        (48..=1 << 20).contains(&size) && size.is_multiple_of(8)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub(crate) fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.chunks.iter()
    }

    pub(crate) fn last(&self) -> Option<Sample> {
        self.chunks.back().map(|chunk| chunk.last)
    }

    pub(crate) fn memory_usage(&self) -> usize {
        let encoded: usize = self.chunks().map(|chunk| block_size(chunk.capacity())).sum();
        block_size(self.chunks.capacity() * size_of::<Chunk>()) + encoded
    }

    pub(crate) fn range(&self, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        order.arrange(self.chunks.range(self.overlapping(span))).flat_map(move |chunk| {
            // The last sample alone is often all that is wanted, and takes no decoding.
            let last = Some(chunk.last).filter(|last| span.contains(last.time));
            let encoded = if span.from < chunk.last.time { chunk.len() - 1 } else { 0 };
            let others = chunk
                .iter()
                .take(encoded)
                .skip_while(move |sample| sample.time < span.from)
                .take_while(move |sample| sample.time <= span.to);
            match order {
                Order::Forward => Either::Left(others.chain(last)),
                Order::Reverse => {
                    let others = std::iter::once_with(|| others.collect::<Vec<_>>());
                    Either::Right(
                        last.into_iter().chain(others.flat_map(|all| all.into_iter().rev())),
                    )
                }
            }
        })
    }

    /// Adds a sample, in place of any at the same time.
    pub(crate) fn put(&mut self, sample: Sample) {
        match self.chunks.back_mut() {
            Some(chunk) if sample.time == chunk.last.time => chunk.last = sample,
            Some(chunk) if sample.time < chunk.last.time => {
                let index = self.chunks.partition_point(|chunk| chunk.last.time < sample.time);
                self.edit(index, |samples| {
                    match samples.binary_search_by_key(&sample.time, |sample| sample.time) {
                        Ok(found) => samples[found] = sample,
                        Err(place) => samples.insert(place, sample),
                    }
                });
            }
            Some(chunk) if !chunk.is_full(self.chunk_size) => {
                chunk.push(sample);
                self.len += 1;
            }
            full => {
                match full {
                    Some(chunk) => chunk.shrink_to_fit(),
                    None => self.chunks.reserve_exact(1),
                }
                self.chunks.push_back(Chunk::new(self.encoding, sample));
                self.len += 1;
            }
        }
    }

    /// Says how many there were.
    pub(crate) fn remove(&mut self, span: Span) -> usize {
        let before = self.len;
        let overlapping = self.overlapping(span);
        let mut covered = overlapping.clone();
        let remove = |samples: &mut Vec<Sample>| samples.retain(|it| !span.contains(it.time));
        // The later end goes first, as an edit may move the chunks behind it.
        if !covered.is_empty() && self.chunks[covered.end - 1].last.time > span.to {
            covered.end -= 1;
            self.edit(covered.end, remove);
        }
        let has_head = !covered.is_empty() && self.chunks[covered.start].first_time < span.from;
        covered.start += usize::from(has_head);
        self.len -= self.chunks.drain(covered).map(|chunk| chunk.len()).sum::<usize>();
        if has_head {
            self.edit(overlapping.start, remove);
        }
        before - self.len
    }

    /// Drops the chunks that end before `time`, which takes no decoding.
    pub(crate) fn drop_chunks_before(&mut self, time: Time) {
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.last.time < time) {
            self.len -= chunk.len();
        }
    }

    fn overlapping(&self, span: Span) -> Range<usize> {
        if span.is_empty() {
            return 0..0;
        }
        self.chunks.partition_point(|chunk| chunk.last.time < span.from)
            ..self.chunks.partition_point(|chunk| chunk.first_time <= span.to)
    }

    fn edit(&mut self, index: usize, change: impl FnOnce(&mut Vec<Sample>)) {
        let mut samples: Vec<_> = self.chunks[index].iter().collect();
        self.len -= samples.len();
        change(&mut samples);
        self.len += samples.len();
        let whole = (samples.len() <= MAX_EDITED_LEN).then(|| self.pack(&samples));
        let mut packed = whole.filter(|packed| packed.len() != 2).unwrap_or_else(|| {
            // Halves leave room on both sides, where a full chunk would split at every insertion.
            let (head, tail) = samples.split_at(samples.len() / 2);
            self.pack(head).into_iter().chain(self.pack(tail)).collect()
        });
        packed.iter_mut().for_each(Chunk::shrink_to_fit);
        match packed.pop_back() {
            Some(last) => self.chunks[index] = last,
            None => _ = self.chunks.remove(index),
        }
        for (offset, chunk) in packed.into_iter().enumerate() {
            self.chunks.insert(index + offset, chunk);
        }
    }

    fn pack(&self, samples: &[Sample]) -> VecDeque<Chunk> {
        let mut packed = Self::new(self.encoding, self.chunk_size);
        samples.iter().for_each(|&sample| packed.put(sample));
        packed.chunks
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.deque(&mut self.chunks);
        defrag.each_leaf(&mut self.chunks, |defrag, chunk| chunk.defrag(defrag))
    }
}
