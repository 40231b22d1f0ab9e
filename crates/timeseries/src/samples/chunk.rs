use slotwise_engine::module::Defrag;

use super::bits::{BitReader, Bits};
use super::codec::{Codec, MAX_SAMPLE_SIZE};
use super::{Encoding, Sample, Time};

/// Bounds what an edit must decode, whatever the chunk size. The default size holds no more.
const MAX_SAMPLES: usize = 16_384;

/// One or more consecutive samples. The last is not encoded yet, so a counter changes in place.
#[derive(Clone)]
pub(crate) struct Chunk {
    bits: Bits,
    codec: Codec,
    encoded: usize,
    pub(crate) first_time: Time,
    pub(crate) last: Sample,
}

impl Chunk {
    pub(super) fn new(encoding: Encoding, sample: Sample) -> Self {
        Self {
            bits: Bits::default(),
            codec: Codec::new(encoding),
            encoded: 0,
            first_time: sample.time,
            last: sample,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.encoded + 1
    }

    /// All samples but the last, as [`decode`] reads them.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.bits.as_bytes()
    }

    pub(super) fn capacity(&self) -> usize {
        self.bits.capacity()
    }

    pub(super) fn is_full(&self, size: usize) -> bool {
        self.bytes().len() + MAX_SAMPLE_SIZE > size || self.len() == MAX_SAMPLES
    }

    pub(super) fn push(&mut self, sample: Sample) {
        self.codec.write(std::mem::replace(&mut self.last, sample), &mut self.bits);
        self.encoded += 1;
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bits.shrink_to_fit();
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Sample> {
        decode(self.codec.encoding(), self.bytes()).take(self.encoded).chain([self.last])
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        self.bits.defrag(defrag);
    }
}

/// Any bytes will do. Those that pad the last byte may read as further samples.
pub(crate) fn decode(encoding: Encoding, bytes: &[u8]) -> impl Iterator<Item = Sample> {
    let (mut codec, mut bits) = (Codec::new(encoding), BitReader::new(bytes));
    std::iter::from_fn(move || codec.read(&mut bits))
}
