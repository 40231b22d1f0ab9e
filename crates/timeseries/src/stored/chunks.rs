//! Stored samples.
//!
//! - An uncompressed chunk is its first time, its length, its size, and so many bytes.
//! - A compressed chunk is its size, its length, the bits in use, its first value and time, the
//!   five numbers of the codec, and then the bytes.
//! - Before version 2 there are no chunks, only samples.

use slotwise_engine::module::{Input, Output};

use super::{BAD_SAMPLES, Loaded, load_all, load_len, load_sample};
use crate::samples::{Bits, Body, Chunk, Compressed, Encoding, SAMPLE_SIZE, Sample, Samples};

pub(super) fn save(out: &mut Output, chunk: &Chunk) {
    let (size, len) = (chunk.size as u64, chunk.len() as u64);
    let mut bytes = match &chunk.body {
        Body::Plain(samples) => {
            out.signed(chunk.first_time());
            out.unsigned(len);
            out.unsigned(size);
            samples
                .iter()
                .flat_map(|it| [it.time.to_le_bytes(), it.value.to_le_bytes()])
                .flatten()
                .collect()
        }
        Body::Compressed(stream) => {
            let (first, bits, codec) = stream.parts();
            for number in [size, len, bits.len() as u64, first.value.to_bits()] {
                out.unsigned(number);
            }
            for time in [first.time, codec.time, codec.interval] {
                out.signed(time);
            }
            for number in [codec.value, codec.leading.into(), codec.trailing.into()] {
                out.unsigned(number);
            }
            bits.to_bytes()
        }
    };
    bytes.resize(chunk.size, 0);
    out.bytes(&bytes);
}

pub(super) fn load_samples(
    input: &mut Input,
    encoding: Encoding,
    chunk_size: usize,
) -> Loaded<Samples> {
    if input.version() < 2 {
        return Ok(repacked(load_all(input, load_sample)?, encoding, chunk_size));
    }
    let load = if encoding == Encoding::Compressed { load_compressed } else { load_plain };
    let (mut chunks, sorted): (Vec<_>, Vec<_>) = load_all(input, load)?.into_iter().unzip();
    if chunks.len() > 1 {
        chunks.retain(|chunk| chunk.len() > 0);
    }
    let is_sound = !chunks.is_empty()
        && !sorted.contains(&false)
        && chunks.is_sorted_by(|a, b| a.last_time() < b.first_time());
    if is_sound {
        return Ok(Samples::of_chunks(chunks, chunk_size));
    }
    Ok(repacked(chunks.iter().flat_map(Chunk::iter).collect(), encoding, chunk_size))
}

/// Some writes make Redis store samples out of order, or at negative times that no range includes.
/// Of several samples at one time, the last is kept.
fn repacked(mut all: Vec<Sample>, encoding: Encoding, chunk_size: usize) -> Samples {
    all.sort_by_key(|sample| sample.time);
    let mut samples = Samples::new(encoding, chunk_size);
    let distinct = all.chunk_by(|a, b| a.time == b.time).filter_map(<[_]>::last);
    distinct.filter(|it| it.time >= 0).for_each(|&sample| samples.append(sample, 0));
    samples
}

/// A chunk, and whether its times are valid and rising.
fn load_plain(input: &mut Input) -> Loaded<(Chunk, bool)> {
    let (_first_time, len, _size) = (input.unsigned()?, load_len(input)?, input.unsigned()?);
    let bytes = input.bytes()?;
    let pairs = bytes.as_chunks().0.as_chunks().0.get(..len).ok_or(BAD_SAMPLES)?;
    let sample = |&[time, value]: &[[u8; 8]; 2]| Sample {
        time: i64::from_le_bytes(time),
        value: f64::from_le_bytes(value),
    };
    let samples: Vec<_> = pairs.iter().map(sample).collect();
    let is_sorted = samples.first().is_none_or(|first| first.time >= 0)
        && samples.is_sorted_by(|a, b| a.time < b.time);
    Ok((Chunk { size: bytes.len().max(SAMPLE_SIZE), body: Body::Plain(samples) }, is_sorted))
}

/// A chunk, and whether its times are valid and rising.
fn load_compressed(input: &mut Input) -> Loaded<(Chunk, bool)> {
    const CODEC_NUMBERS: usize = 5;
    let (_size, len, used) = (input.unsigned()?, load_len(input)?, load_len(input)?);
    let first = Sample { value: f64::from_bits(input.unsigned()?), time: input.signed()? };
    (0..CODEC_NUMBERS).try_for_each(|_| input.unsigned().map(drop))?;
    let bytes = input.bytes()?;
    let bits = Bits::from_bytes(&bytes, used).ok_or(BAD_SAMPLES)?;
    let (stream, is_sorted) = match len {
        0 => (Compressed::default(), true),
        _ => Compressed::adopt(first, bits, len).ok_or(BAD_SAMPLES)?,
    };
    let size = bytes.len().max(1).next_multiple_of(8);
    Ok((Chunk { size, body: Body::Compressed(stream) }, is_sorted))
}
