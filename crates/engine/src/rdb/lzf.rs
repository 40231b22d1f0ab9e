//! LZF, the compression that the format uses for single strings.
//!
//! A token's top three bits say what it is. Zero: up to 32 literal bytes follow. Otherwise it
//! copies earlier output: those bits, and one more byte if they are all set, give the length, and
//! the low five bits and a last byte give the distance.
//!
//! Most strings have a few dozen bytes, so the compressor's table is sized to its input: clearing
//! one of the customary size would take a hundred times as long as the work.

use super::fault::{Decoded, Fault, ensure};

const MAX_LITERALS: usize = 32;
const MIN_COPY: usize = 3;
const MAX_COPY: usize = 2 + 7 + 255;
const MAX_DISTANCE: usize = 1 << 13;
/// The most that is reserved on the word of a claimed length.
const MAX_RESERVE: usize = 64 * 1024;

const INVALID: &str = "invalid compressed string";

/// Appends the compressed form, which can be longer than the input.
pub(super) fn compress(input: &[u8], out: &mut Vec<u8>) {
    match input.len() {
        0..=128 => compress_with::<64>(input, out),
        129..=4096 => compress_with::<1024>(input, out),
        _ => compress_with::<8192>(input, out),
    }
}

fn compress_with<const SLOTS: usize>(input: &[u8], out: &mut Vec<u8>) {
    // Where each three bytes were last seen, modulo 2^16. Every match is checked against the input.
    let mut seen = [0_u16; SLOTS];
    let (mut at, mut written) = (0, 0);
    while let Some(&[a, b, c]) = input.get(at..).and_then(<[u8]>::first_chunk) {
        let hash =
            u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2());
        let last = std::mem::replace(&mut seen[hash as usize], at as u16);
        let distance = usize::from((at as u16).wrapping_sub(last));
        let earlier = &input[at - distance..];
        if !(1..=MAX_DISTANCE).contains(&distance) || !earlier.starts_with(&[a, b, c]) {
            // The longer nothing has matched, the less is tried.
            at += 1 + (at - written) / 256;
            continue;
        }
        let pairs = earlier.iter().zip(&input[at..]).take(MAX_COPY);
        let len = MIN_COPY + pairs.skip(MIN_COPY).take_while(|(old, new)| old == new).count();
        literals(&input[written..at], out);
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        match len - 2 {
            short @ ..7 => out.extend_from_slice(&[(short as u8) << 5 | high, low]),
            long => out.extend_from_slice(&[7 << 5 | high, (long - 7) as u8, low]),
        }
        at += len;
        written = at;
    }
    literals(&input[written..], out);
}

fn literals(bytes: &[u8], out: &mut Vec<u8>) {
    for run in bytes.chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

/// Fails unless the result has exactly `len` bytes.
pub(super) fn decompress(mut input: &[u8], len: usize) -> Decoded<Vec<u8>> {
    let mut out = Vec::with_capacity(len.min(MAX_RESERVE));
    while let Some(&token) = input.split_off_first() {
        let (kind, low_bits) = (usize::from(token >> 5), usize::from(token & 31));
        if kind == 0 {
            out.extend_from_slice(input.split_off(..=low_bits).ok_or(Fault::Invalid(INVALID))?);
        } else {
            let mut next = || {
                input
                    .split_off_first()
                    .map(|&byte| usize::from(byte))
                    .ok_or(Fault::Invalid(INVALID))
            };
            let count = 2 + kind + if kind == 7 { next()? } else { 0 };
            let distance = 1 + (low_bits << 8 | next()?);
            ensure(distance <= out.len(), INVALID)?;
            // A copy may overlap its own output, and then repeats it.
            let (from, end) = (out.len() - distance, out.len() + count);
            while out.len() < end {
                out.extend_from_within(from..out.len().min(from + end - out.len()));
            }
        }
        ensure(out.len() <= len, INVALID)?;
    }
    ensure(out.len() == len, INVALID)?;
    out.shrink_to_fit();
    Ok(out)
}
