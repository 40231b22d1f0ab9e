//! How a vector is kept: scaled to unit length, quantized, and followed by what undoes both.
//!
//! ```text
//! | components: f32, i8 or bits in 64-bit words | length: f32 | range: f32 |
//! ```
//!
//! All is little-endian. The order of the float operations is part of the format, since a replica
//! must arrive at its primary's bits.

use slotwise_hnsw::{Metric, kernels};

pub(crate) const MAX_DIMENSION: usize = 65_536;

/// The value of an `i8` component that stands for the whole range.
const Q8_MAX: f32 = 127.0;
/// The distance between vectors at right angles, and from a vector that has no direction.
const UNRELATED: f32 = 1.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantization {
    F32,
    Q8,
    Binary,
}

impl Quantization {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Q8 => "int8",
            Self::Binary => "bin",
        }
    }
}

/// The parts of an encoded vector.
pub(crate) struct Encoded<'a> {
    pub(crate) components: &'a [u8],
    /// The Euclidean length before scaling.
    pub(crate) length: f32,
    /// Under Q8, the largest magnitude among the unit vector's components. Otherwise zero.
    pub(crate) range: f32,
}

impl<'a> Encoded<'a> {
    const TRAILER_SIZE: usize = 2 * size_of::<f32>();

    #[inline]
    pub(crate) fn split(vector: &'a [u8]) -> Self {
        let (rest, range) = vector.split_last_chunk().expect("a vector has a range");
        let (components, length) = rest.split_last_chunk().expect("a vector has a length");
        Self { components, length: f32::from_le_bytes(*length), range: f32::from_le_bytes(*range) }
    }

    pub(crate) fn join(&self) -> Vec<u8> {
        [self.components, &self.length.to_le_bytes(), &self.range.to_le_bytes()].concat()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Codec {
    pub(crate) quantization: Quantization,
    pub(crate) dimension: usize,
}

impl Codec {
    pub(crate) fn components_size(self) -> usize {
        match self.quantization {
            Quantization::F32 => self.dimension * size_of::<f32>(),
            Quantization::Q8 => self.dimension,
            Quantization::Binary => self.dimension.div_ceil(64) * size_of::<u64>(),
        }
    }

    pub(crate) fn encode(self, mut values: Vec<f32>) -> Vec<u8> {
        let length = normalize(&mut values);
        let mut components = vec![0; self.components_size()];
        let mut range = 0.0;
        match self.quantization {
            Quantization::F32 => components = bytes_of(&values),
            Quantization::Q8 => {
                range = values.iter().fold(0.0, |range, value| value.abs().max(range));
                let scale = Q8_MAX / range;
                if scale.is_finite() {
                    for (component, value) in components.iter_mut().zip(values) {
                        *component = ((value * scale).round() as i8).cast_unsigned();
                    }
                }
            }
            Quantization::Binary => {
                for (at, value) in values.into_iter().enumerate() {
                    components[at / 8] |= u8::from(value > 0.0) << (at % 8);
                }
            }
        }
        Encoded { components: &components, length, range }.join()
    }

    /// As near to the encoded values as the quantization allows. Bits give only 1 and -1.
    pub(crate) fn decode(self, vector: &[u8]) -> Vec<f32> {
        let Encoded { components, length, range } = Encoded::split(vector);
        let from_q8 = |byte: &u8| f32::from(byte.cast_signed()) * range / Q8_MAX * length;
        let from_bit = |at: usize| if components[at / 8] >> (at % 8) & 1 == 1 { 1.0 } else { -1.0 };
        match self.quantization {
            Quantization::F32 => floats_of(components).map(|value| value * length).collect(),
            Quantization::Q8 => components.iter().map(from_q8).collect(),
            Quantization::Binary => (0..self.dimension).map(from_bit).collect(),
        }
    }
}

/// The cosine distance: 0 for the same direction, and 2 for the opposite one.
impl Metric for Codec {
    fn vector_size(&self) -> usize {
        self.components_size() + Encoded::TRAILER_SIZE
    }

    #[inline]
    fn distance(&self, a: &[u8], b: &[u8]) -> f32 {
        let (a, b) = (Encoded::split(a), Encoded::split(b));
        let distance = match self.quantization {
            Quantization::F32 => 1.0 - kernels::dot_f32(a.components, b.components),
            Quantization::Q8 => {
                let scale = (a.range / Q8_MAX) * (b.range / Q8_MAX);
                (1.0 - kernels::dot_i8(a.components, b.components) as f32 * scale).clamp(0.0, 2.0)
            }
            Quantization::Binary => {
                kernels::hamming(a.components, b.components) as f32 * 2.0 / self.dimension as f32
            }
        };
        if distance.is_nan() { UNRELATED } else { distance }
    }
}

/// Scales a vector to unit length, and returns the divisor. That is 1 for a vector of zeros.
fn normalize(values: &mut [f32]) -> f32 {
    let (quads, rest) = values.as_chunks();
    let quads = quads.iter().map(|[a, b, c, d]| a * a + b * b + c * c + d * d);
    let squares: f32 = quads.chain(rest.iter().map(|value| value * value)).sum();
    let length = if squares == 0.0 { 1.0 } else { squares.sqrt() };
    values.iter_mut().for_each(|value| *value /= length);
    length
}

pub(crate) fn floats_of(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes)
}

pub(crate) fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
