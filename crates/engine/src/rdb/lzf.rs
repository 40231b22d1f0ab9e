//! LZF, the compression that the format uses for single strings.
//!
//! A token's top three bits say what it is. Zero: up to 32 literal bytes follow. Otherwise it
//! copies earlier output: those bits, and one more byte if they are all set, give the length, and
//! the low five bits and a last byte give the distance.
//!
//! Most strings have a few dozen bytes, so the compressor's table is sized to its input: clearing
//! one of the customary size would take a hundred times as long as the work.

use super::fault::{Decoded, ensure};

const MAX_LITERALS: usize = 32;
const MIN_COPY: usize = 3;
const MAX_COPY: usize = 2 + 7 + 255;
const MAX_DISTANCE: usize = 1 << 13;
/// The most that is reserved on the word of a claimed length.
const MAX_RESERVE: usize = 64 * 1024;

/// The most output that a byte of input gives.
pub(super) const MAX_EXPANSION: usize = MAX_COPY / 3;

pub(super) const INVALID: &str = "invalid compressed string";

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
    expand(&mut input, &mut out, len)?;
    ensure(input.is_empty() && out.len() == len, INVALID)?;
    out.shrink_to_fit();
    Ok(out)
}

/// Takes the whole tokens of `input`. Fails if `out` grows beyond `len`.
pub(super) fn expand(input: &mut &[u8], out: &mut Vec<u8>, len: usize) -> Decoded {
    loop {
        ensure(out.len() <= len, INVALID)?;
        let (token, extra, low, rest) = match **input {
            [token @ ..0x20, ref rest @ ..] if rest.len() > token.into() => {
                let literals;
                (literals, *input) = rest.split_at(usize::from(token) + 1);
                out.extend_from_slice(literals);
                continue;
            }
            [token @ 0x20..0xe0, low, ref rest @ ..] => (token, 0, low, rest),
            [token @ 0xe0..=0xff, extra, low, ref rest @ ..] => (token, extra, low, rest),
            _ => return Ok(()),
        };
        *input = rest;
        let count = 2 + usize::from(token >> 5) + usize::from(extra);
        let distance = 1 + usize::from(u16::from_be_bytes([token & 31, low]));
        ensure(distance <= out.len(), INVALID)?;
        // A copy may overlap its own output, and then repeats it.
        let (from, end) = (out.len() - distance, out.len() + count);
        while out.len() < end {
            out.extend_from_within(from..out.len().min(from + end - out.len()));
        }
    }
}
