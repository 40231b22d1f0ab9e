//! Samples in order of time, in chunks.
//!
//! Chunks fill, grow and split exactly as Redis's do. Their bounds can be seen: expired samples
//! linger until their whole chunk goes, and come back if the retention period is raised.

mod bits;
mod chunk;
mod codec;
mod compressed;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

pub(crate) use bits::Bits;
pub(crate) use chunk::{Body, Chunk, SAMPLE_SIZE};
pub(crate) use compressed::Compressed;
use either::Either;
use slotwise_collections::block_size;
pub(crate) use slotwise_config::time_series::Encoding;
use slotwise_engine::module::{Defrag, Progress};

pub(crate) const MIN_CHUNK_SIZE: usize = 48;
pub(crate) const MAX_CHUNK_SIZE: usize = 1 << 20;
/// A chunk that has outgrown the series' chunk size by this factor is halved before an edit.
const MAX_OVERSIZE: f64 = 1.2;

/// Milliseconds. No sample's time is negative.
pub(crate) type Time = i64;

#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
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
    pub(crate) fn pair<T>(self, [a, b]: [T; 2]) -> [T; 2] {
        if self == Self::Forward { [a, b] } else { [b, a] }
    }

    pub(crate) fn arrange<I: DoubleEndedIterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        match self {
            Self::Forward => Either::Left(items),
            Self::Reverse => Either::Right(items.rev()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Samples {
    /// At least one. A chunk is empty only if it is the only one.
    chunks: VecDeque<Chunk>,
    len: usize,
    /// The size of new chunks.
    pub(crate) chunk_size: usize,
}

impl Samples {
    pub(crate) fn new(encoding: Encoding, chunk_size: usize) -> Self {
        Self::of_chunks(vec![Chunk::new(encoding, chunk_size)], chunk_size)
    }

    /// The chunks must be as this type keeps them.
    pub(crate) fn of_chunks(chunks: Vec<Chunk>, chunk_size: usize) -> Self {
        Self { len: chunks.iter().map(Chunk::len).sum(), chunks: chunks.into(), chunk_size }
    }

    pub(crate) fn is_chunk_size(size: usize) -> bool {
        (MIN_CHUNK_SIZE..=MAX_CHUNK_SIZE).contains(&size) && size.is_multiple_of(8)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.chunks[0].encoding()
    }

    pub(crate) fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.chunks.iter()
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<Sample> {
        self.chunks.back()?.last()
    }

    pub(crate) fn memory_usage(&self) -> usize {
        let bodies: usize = self.chunks().map(Chunk::memory_usage).sum();
        block_size(self.chunks.capacity() * size_of::<Chunk>()) + bodies
    }

    pub(crate) fn range(&self, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        let chunks = order.arrange(self.chunks.range(self.overlapping(span)));
        chunks.flat_map(move |chunk| chunk.range(span, order))
    }

    /// Adds a sample after all others. If that takes a new chunk, those before `horizon` go.
    #[inline]
    pub(crate) fn append(&mut self, sample: Sample, horizon: Time) {
        if !self.chunks.back_mut().is_some_and(|chunk| chunk.try_push(sample)) {
            self.begin_chunk(sample, horizon);
        }
        self.len += 1;
    }

    #[cold]
    fn begin_chunk(&mut self, sample: Sample, horizon: Time) {
        let chunk = Chunk::new(self.encoding(), self.chunk_size).refilled([sample].into_iter());
        self.chunks.back_mut().into_iter().for_each(Chunk::shrink_to_fit);
        while let Some(expired) = self.chunks.pop_front_if(|chunk| chunk.last_time() < horizon) {
            self.len -= expired.len();
        }
        self.chunks.push_back(chunk);
    }

    /// Adds a sample in place of any at the same time, within the chunks that there are.
    pub(crate) fn put(&mut self, sample: Sample) {
        if self.len == 0 {
            return self.append(sample, 0);
        }
        let mut index = self.chunks.partition_point(|it| it.first_time() <= sample.time).max(1) - 1;
        let chunk = &mut self.chunks[index];
        if chunk.size as f64 > self.chunk_size as f64 * MAX_OVERSIZE && chunk.len() > 1 {
            let [early, late] = chunk.halves();
            let is_late = sample.time >= late.first_time();
            *chunk = early;
            self.chunks.insert(index + 1, late);
            index += usize::from(is_late);
        }
        let chunk = &mut self.chunks[index];
        self.len -= chunk.len();
        chunk.put(sample);
        self.len += chunk.len();
    }

    /// Says how many there were.
    pub(crate) fn remove(&mut self, span: Span) -> usize {
        let (before, overlapping) = (self.len, self.overlapping(span));
        let mut emptied = overlapping.end..overlapping.end;
        for index in overlapping {
            let chunk = &mut self.chunks[index];
            let is_covered = span.contains(chunk.first_time()) && span.contains(chunk.last_time());
            self.len -= chunk.len();
            if is_covered {
                *chunk = Chunk::new(chunk.encoding(), chunk.size);
                emptied = emptied.start.min(index)..index + 1;
            } else {
                *chunk = chunk.refilled(chunk.iter().filter(|it| !span.contains(it.time)));
                self.len += chunk.len();
            }
        }
        if emptied.len() == self.chunks.len() {
            emptied.end -= 1;
        }
        self.chunks.drain(emptied);
        before - self.len
    }

    /// Removes the last sample of the last chunk that begins before `time`, and gives its time.
    pub(crate) fn pop_chunk_end_before(&mut self, time: Time) -> Option<Time> {
        let index = self.chunks.partition_point(|it| it.first_time() < time).checked_sub(1)?;
        let last = self.chunks[index].last()?.time;
        self.remove(Span::at(last));
        Some(last)
    }

    fn overlapping(&self, span: Span) -> Range<usize> {
        if span.is_empty() || self.len == 0 {
            return 0..0;
        }
        self.chunks.partition_point(|chunk| chunk.last_time() < span.from)
            ..self.chunks.partition_point(|chunk| chunk.first_time() <= span.to)
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.deque(&mut self.chunks);
        defrag.each_leaf(&mut self.chunks, |defrag, chunk| chunk.defrag(defrag))
    }
}
