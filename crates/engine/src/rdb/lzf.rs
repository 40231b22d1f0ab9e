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
const MAX_COPY: usize = 2 + 7 + 255;
const MAX_DISTANCE: usize = 1 << 13;
/// The most that is reserved on the word of a claimed length, unless there is input to back it.
const MAX_RESERVE: usize = 64 * 1024;
const USUAL_EXPANSION: usize = 8;
/// A copy up to this length is made as one of a fixed size.
const SHORT_COPY: usize = 16;

/// The most output that a byte of input gives.
pub(super) const MAX_EXPANSION: usize = MAX_COPY / 3;

pub(super) const INVALID: &str = "invalid compressed string";

/// Appends the compressed form, which can be longer than the input.
pub(super) fn compress(input: &[u8], out: &mut Vec<u8>) {
    out.reserve((input.len() + input.len() / MAX_LITERALS + 1).min(MAX_RESERVE));
    match input.len() {
        0..=128 => compress_with::<64>(input, out),
        129..=4096 => compress_with::<1024>(input, out),
        _ => compress_with::<8192>(input, out),
    }
}

fn compress_with<const SLOTS: usize>(input: &[u8], out: &mut Vec<u8>) {
    // Where each four bytes were last seen, modulo 2^16. Every match is checked against the input.
    // The format can copy three bytes, but that saves next to nothing.
    let mut seen = [0_u16; SLOTS];
    let word_at = |at: usize| input.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
    let (mut at, mut written, mut misses) = (0, 0, 0);
    while let Some(word) = word_at(at) {
        let hash = word.wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2());
        let last = std::mem::replace(&mut seen[hash as usize], at as u16);
        let distance = usize::from((at as u16).wrapping_sub(last));
        if word_at(at - distance) != Some(word) || !(1..=MAX_DISTANCE).contains(&distance) {
            // The longer nothing has matched, the less is tried.
            misses += 1;
            at += 1 + misses / 64;
            continue;
        }
        let earlier = &input[at - distance..];
        let len = common_len(earlier, &input[at..input.len().min(at + MAX_COPY)]);
        literals(&input[written..], at - written, out);
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        match len - 2 {
            short @ ..7 => out.extend_from_slice(&[(short as u8) << 5 | high, low]),
            long => out.extend_from_slice(&[7 << 5 | high, (long - 7) as u8, low]),
        }
        at += len;
        (written, misses) = (at, 0);
    }
    literals(&input[written..], input.len() - written, out);
}

/// How many bytes at the start of `later` are as in `earlier`, which is no shorter.
#[inline]
fn common_len(earlier: &[u8], later: &[u8]) -> usize {
    let mut len = 0;
    for (&old, &new) in earlier.as_chunks().0.iter().zip(later.as_chunks().0) {
        let difference = u64::from_le_bytes(old) ^ u64::from_le_bytes(new);
        if difference != 0 {
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
    len + earlier[len..].iter().zip(&later[len..]).take_while(|(old, new)| old == new).count()
}

/// Writes the first `len` bytes of `input` as they are.
#[inline(always)]
fn literals(input: &[u8], len: usize, out: &mut Vec<u8>) {
    let mut start = 0;
    while start < len {
        let count = MAX_LITERALS.min(len - start);
        out.push(count as u8 - 1);
        append_short(out, &input[start..], count);
        start += count;
    }
}

/// Appends the first `count` of `bytes`. Copying a fixed size and cutting it short spares a call.
#[inline(always)]
fn append_short(out: &mut Vec<u8>, bytes: &[u8], count: usize) {
    match bytes.first_chunk::<MAX_LITERALS>() {
        Some(chunk) if out.capacity() - out.len() >= MAX_LITERALS => {
            let end = out.len() + count;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[..count]),
    }
}

/// Fails unless the result has exactly `len` bytes.
pub(super) fn decompress(mut input: &[u8], len: usize) -> Decoded<Vec<u8>> {
    let mut out = Vec::with_capacity(len.min(MAX_RESERVE.max(input.len() * USUAL_EXPANSION)));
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
                append_short(out, rest, usize::from(token) + 1);
                *input = &rest[usize::from(token) + 1..];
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
        let (from, end) = (out.len() - distance, out.len() + count);
        if let Some(&chunk) = out[from..].first_chunk::<SHORT_COPY>()
            && count <= SHORT_COPY
            && out.capacity() - out.len() >= SHORT_COPY
        {
            out.extend_from_slice(&chunk);
            out.truncate(end);
        } else if distance == 1 {
            out.resize(end, out[from]);
        }
        // A copy may overlap its own output, and then repeats it.
        while out.len() < end {
            out.extend_from_within(from..out.len().min(from + end - out.len()));
        }
    }
}
