//! Consecutive samples, and the size that Redis would give them.

use either::Either;
use slotwise_collections::block_size;
use slotwise_engine::module::Defrag;

use super::{Compressed, Encoding, Order, Sample, Span, Time};

/// The bytes of an uncompressed sample.
pub(crate) const SAMPLE_SIZE: usize = 16;
/// The bytes by which a compressed chunk grows when an edit overfills it.
const GROWTH: usize = 32;

#[derive(Clone)]
pub(crate) struct Chunk {
    /// The bytes that the samples may take. Only those in use are allocated.
    pub(crate) size: usize,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Plain(Vec<Sample>),
    Compressed(Compressed),
}

impl Chunk {
    pub(super) fn new(encoding: Encoding, size: usize) -> Self {
        let body = match encoding {
            Encoding::Uncompressed => Body::Plain(Vec::new()),
            Encoding::Compressed => Body::Compressed(Compressed::default()),
        };
        Self { size, body }
    }

    pub(super) fn encoding(&self) -> Encoding {
        match self.body {
            Body::Plain(_) => Encoding::Uncompressed,
            Body::Compressed(_) => Encoding::Compressed,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.body {
            Body::Plain(samples) => samples.len(),
            Body::Compressed(stream) => stream.len(),
        }
    }

    /// Zero if the chunk is empty.
    pub(crate) fn first_time(&self) -> Time {
        match &self.body {
            Body::Plain(samples) => samples.first().map_or(0, |first| first.time),
            Body::Compressed(stream) => stream.parts().0.time,
        }
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<Sample> {
        match &self.body {
            Body::Plain(samples) => samples.last().copied(),
            Body::Compressed(stream) => stream.last(),
        }
    }

    /// Negative if the chunk is empty.
    pub(crate) fn last_time(&self) -> Time {
        self.last().map_or(-1, |last| last.time)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Sample> {
        match &self.body {
            Body::Plain(samples) => Either::Left(samples.iter().copied()),
            Body::Compressed(stream) => Either::Right(stream.iter()),
        }
    }

    pub(super) fn range(&self, span: Span, order: Order) -> impl Iterator<Item = Sample> {
        let samples = match (&self.body, order) {
            (Body::Plain(samples), _) => {
                let samples = &samples[..samples.partition_point(|it| it.time <= span.to)];
                let samples = &samples[samples.partition_point(|it| it.time < span.from)..];
                Either::Left(order.arrange(samples.iter().copied()))
            }
            (Body::Compressed(stream), _) => Either::Right(match order {
                Order::Forward => Either::Left(stream.since(span.from)),
                Order::Reverse => Either::Right(stream.back_from(span.to)),
            }),
        };
        samples.take_while(move |sample| span.contains(sample.time))
    }

    /// Appends a sample, unless the chunk is full.
    #[inline]
    pub(super) fn try_push(&mut self, sample: Sample) -> bool {
        match &mut self.body {
            Body::Plain(samples) => {
                let fits = samples.len() < self.size / SAMPLE_SIZE;
                samples.extend(fits.then_some(sample));
                fits
            }
            Body::Compressed(stream) => stream.try_push(sample, self.size * 8),
        }
    }

    /// Adds a sample, in place of any at the same time. The chunk is not empty, and grows if need be.
    pub(super) fn put(&mut self, sample: Sample) {
        match &mut self.body {
            Body::Plain(samples) => {
                match samples.binary_search_by_key(&sample.time, |sample| sample.time) {
                    Ok(found) => samples[found] = sample,
                    Err(place) => samples.insert(place, sample),
                }
            }
            Body::Compressed(stream) => stream.put(sample),
        }
        self.grow_to_fit();
    }

    /// A chunk like this one, with other samples.
    pub(super) fn refilled(&self, samples: impl Iterator<Item = Sample>) -> Self {
        let mut chunk = Self::new(self.encoding(), self.size);
        for sample in samples {
            while !chunk.try_push(sample) {
                chunk.size += chunk.growth();
            }
        }
        chunk
    }

    /// Each half has little or no room to spare.
    pub(super) fn halves(&self) -> [Self; 2] {
        let (mut samples, middle) = (self.iter(), self.len().div_ceil(2));
        [middle, self.len() - middle].map(|len| {
            let mut half = self.refilled(samples.by_ref().take(len));
            half.size = match half.body {
                Body::Plain(_) => half.used(),
                Body::Compressed(_) if half.size < half.used() + 2 => half.size,
                Body::Compressed(_) => (half.used() + 2).next_multiple_of(8),
            };
            half.shrink_to_fit();
            half
        })
    }

    /// In bytes.
    fn used(&self) -> usize {
        match &self.body {
            Body::Plain(samples) => samples.len() * SAMPLE_SIZE,
            Body::Compressed(stream) => stream.parts().1.len().div_ceil(8),
        }
    }

    fn growth(&self) -> usize {
        if self.encoding() == Encoding::Compressed { GROWTH } else { SAMPLE_SIZE }
    }

    fn grow_to_fit(&mut self) {
        self.size += self.used().saturating_sub(self.size).next_multiple_of(self.growth());
    }

    pub(super) fn shrink_to_fit(&mut self) {
        match &mut self.body {
            Body::Plain(samples) => samples.shrink_to_fit(),
            Body::Compressed(stream) => stream.shrink_to_fit(),
        }
    }

    pub(super) fn memory_usage(&self) -> usize {
        match &self.body {
            Body::Plain(samples) => block_size(samples.capacity() * size_of::<Sample>()),
            Body::Compressed(stream) => stream.memory_usage(),
        }
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        match &mut self.body {
            Body::Plain(samples) => defrag.vec(samples),
            Body::Compressed(stream) => stream.defrag(defrag),
        }
    }
}
