//! How a field's vectors are kept and compared.
//!
//! A vector is kept as clients send it, in little-endian elements. Two metrics also need its length:
//!
//! - **COSINE.** Floats of 32 and 64 bits are scaled to a length of one. Narrower elements, which
//!   scaling would round, are followed by a trailer: the length's inverse, as an `f64`.
//! - **IP.** The inner product is no distance, and a graph built on it leads everything to the
//!   longest vectors. So stored vectors are linked by the Euclidean distance between their
//!   inversions in the unit sphere, x/|x|². They all have the trailer. A query's is zero.

use half::{bf16, f16};
use slotwise_hnsw::kernels;
use slotwise_search_query::schema::{Element, Metric, VectorOptions};

use crate::{Raw, Rejection};

/// Stands for the inverse length of a vector of zeros.
const NO_LENGTH: f64 = f32::MAX as f64;

#[derive(Clone, Copy)]
pub(super) struct Codec {
    element: Element,
    metric: Metric,
    dimension: usize,
    blob_size: usize,
}

impl Codec {
    pub(super) fn new(options: &VectorOptions) -> Self {
        Self {
            element: options.element,
            metric: options.metric,
            dimension: options.dimension,
            blob_size: options.blob_size(),
        }
    }

    fn has_trailer(self) -> bool {
        match self.metric {
            Metric::L2 => false,
            Metric::InnerProduct => true,
            Metric::Cosine => !matches!(self.element, Element::Float32 | Element::Float64),
        }
    }

    /// The elements, and the trailer or else one.
    #[inline]
    fn split(self, vector: &[u8]) -> (&[u8], f64) {
        let (elements, trailer) = vector.split_at(self.blob_size);
        (elements, trailer.first_chunk().map_or(1.0, |&bytes| f64::from_le_bytes(bytes)))
    }

    /// The size of an encoded vector.
    pub(super) fn size(self) -> usize {
        self.blob_size + if self.has_trailer() { size_of::<f64>() } else { 0 }
    }

    /// Appends the encoded form of a blob or of a JSON array.
    pub(super) fn encode(self, value: &Raw, out: &mut Vec<u8>) -> Result<(), Rejection> {
        let start = out.len();
        match value {
            Raw::Text(blob) if blob.len() == self.blob_size => out.extend_from_slice(blob),
            Raw::Text(blob) => {
                return Err(Rejection::new(format!(
                    "Could not add vector with blob size {} (expected size {})",
                    blob.len(),
                    self.blob_size
                )));
            }
            Raw::Floats(numbers) if numbers.len() == self.dimension => {
                for (index, &number) in numbers.iter().enumerate() {
                    self.push_element(number, out).ok_or_else(|| {
                        Rejection::new(format!("Invalid vector element at index {index}"))
                    })?;
                }
            }
            Raw::Floats(numbers) => {
                return Err(Rejection::new(format!(
                    "Invalid vector length. Expected {}, got {}",
                    self.dimension,
                    numbers.len()
                )));
            }
            Raw::Number(_) => return Err(Rejection::new("A vector must be an array of numbers")),
        }
        if self.metric != Metric::L2 {
            self.normalize(out, start);
        }
        Ok(())
    }

    pub(super) fn encode_query(self, blob: &[u8]) -> Option<Vec<u8>> {
        let mut query = Vec::with_capacity(self.size());
        self.encode(&Raw::Text(blob.into()), &mut query).ok()?;
        if self.metric == Metric::InnerProduct {
            query[self.blob_size..].fill(0);
        }
        Some(query)
    }

    /// Fails if the elements are integers, and `number` is not one of them.
    fn push_element(self, number: f64, out: &mut Vec<u8>) -> Option<()> {
        let exactly = |integer: f64| (integer == number).then_some(());
        match self.element {
            Element::Float32 => out.extend((number as f32).to_le_bytes()),
            Element::Float64 => out.extend(number.to_le_bytes()),
            Element::BFloat16 => out.extend(bf16::from_f32(number as f32).to_le_bytes()),
            Element::Float16 => out.extend(f16::from_f32(number as f32).to_le_bytes()),
            Element::Int8 => {
                exactly((number as i8).into())?;
                out.push((number as i8).cast_unsigned());
            }
            Element::Uint8 => {
                exactly((number as u8).into())?;
                out.push(number as u8);
            }
        }
        Some(())
    }

    /// Finishes the vector at `start`. One that has no length is at right angles to all others.
    fn normalize(self, out: &mut Vec<u8>, start: usize) {
        let vector = &mut out[start..];
        match (self.metric, self.element) {
            (Metric::Cosine, Element::Float64) => {
                bring_near_one(vector, f64::from_le_bytes, f64::to_le_bytes);
            }
            (Metric::Cosine, Element::BFloat16) => bring_near_one(
                vector,
                |it| bf16::from_le_bytes(it).to_f64(),
                |it| bf16::from_f64(it).to_le_bytes(),
            ),
            _ => {}
        }
        let inverse_root =
            |squares: f64| if squares > 0.0 { squares.sqrt().recip() } else { NO_LENGTH };
        match self.element {
            Element::Float32 if !self.has_trailer() => {
                // The squares are summed in 64 bits, where they cannot overflow.
                let (elements, widen) =
                    (vector.as_chunks_mut().0, |it| f64::from(f32::from_le_bytes(it)));
                let scale = inverse_root(elements.iter().map(|&it| widen(it) * widen(it)).sum());
                elements
                    .iter_mut()
                    .for_each(|it| *it = ((widen(*it) * scale) as f32).to_le_bytes());
            }
            Element::Float64 if !self.has_trailer() => {
                let scale = inverse_root(self.dot(vector, vector));
                for element in vector.as_chunks_mut().0 {
                    *element = (f64::from_le_bytes(*element) * scale).to_le_bytes();
                }
            }
            _ => {
                let scale = inverse_root(self.dot(vector, vector));
                out.extend(scale.to_le_bytes());
            }
        }
    }

    /// The distance between encoded vectors, as precise as their elements. It is never NaN.
    #[inline]
    pub(super) fn measure(self, a: &[u8], b: &[u8]) -> f64 {
        let ((a, a_scale), (b, b_scale)) = (self.split(a), self.split(b));
        let scale = a_scale * b_scale;
        let distance = match self.metric {
            Metric::L2 => self.squared_distance(a, b),
            Metric::InnerProduct if scale == 0.0 => 1.0 - self.dot(a, b),
            Metric::InnerProduct => self.squared_distance(a, b) * scale * scale,
            // Rounding the cosine makes that of parallel vectors exactly one.
            Metric::Cosine => (1.0 - self.round(self.dot(a, b) * scale)).clamp(0.0, 2.0),
        };
        if distance.is_nan() { f64::INFINITY } else { self.round(distance) }
    }

    /// Whether distances have 32 bits, as those in a graph do.
    pub(super) fn is_single_precision(self) -> bool {
        self.element != Element::Float64
    }

    #[inline]
    pub(super) fn round(self, distance: f64) -> f64 {
        if self.is_single_precision() { f64::from(distance as f32) } else { distance }
    }

    #[inline]
    fn dot(self, a: &[u8], b: &[u8]) -> f64 {
        match self.element {
            Element::Float32 => kernels::dot_f32(a, b).into(),
            Element::Float64 => kernels::dot_f64(a, b),
            Element::BFloat16 => kernels::dot_bf16(a, b).into(),
            Element::Float16 => kernels::dot_f16(a, b).into(),
            Element::Int8 => kernels::dot_i8(a, b).into(),
            Element::Uint8 => kernels::dot_u8(a, b).into(),
        }
    }

    #[inline]
    fn squared_distance(self, a: &[u8], b: &[u8]) -> f64 {
        match self.element {
            Element::Float32 => kernels::squared_distance_f32(a, b).into(),
            Element::Float64 => kernels::squared_distance_f64(a, b),
            Element::BFloat16 => kernels::squared_distance_bf16(a, b).into(),
            Element::Float16 => kernels::squared_distance_f16(a, b).into(),
            Element::Int8 => kernels::squared_distance_i8(a, b).into(),
            Element::Uint8 => kernels::squared_distance_u8(a, b).into(),
        }
    }
}

/// Divides a vector by a power of two, which is exact, so that its squares neither overflow nor vanish.
fn bring_near_one<const N: usize>(
    vector: &mut [u8],
    read: impl Fn([u8; N]) -> f64,
    write: impl Fn(f64) -> [u8; N],
) {
    let elements = vector.as_chunks_mut().0;
    let largest = elements.iter().map(|&it| read(it).abs()).fold(0.0, f64::max);
    if largest.is_normal() {
        let power = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
        elements.iter_mut().for_each(|it| *it = write(read(*it) / power));
    }
}

impl slotwise_hnsw::Metric for Codec {
    fn vector_size(&self) -> usize {
        self.size()
    }

    #[inline]
    fn distance(&self, a: &[u8], b: &[u8]) -> f32 {
        match (self.element, self.metric) {
            // The usual cases skip the detour through 64 bits. `min` turns NaN into infinity.
            (Element::Float32, Metric::L2) => {
                kernels::squared_distance_f32(a, b).min(f32::INFINITY)
            }
            (Element::Float32, Metric::Cosine) => {
                (1.0 - kernels::dot_f32(a, b)).clamp(0.0, 2.0).min(f32::INFINITY)
            }
            _ => self.measure(a, b) as f32,
        }
    }
}
