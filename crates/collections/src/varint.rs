//! LEB128 integers, for the packed forms. The readers only ever see what the writers here wrote.

/// Appends `value` in one to ten bytes.
#[inline]
pub(crate) fn write(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes `value` over the front of `out`, and returns the rest.
#[inline]
pub(crate) fn write_to(out: &mut [u8], value: u64) -> &mut [u8] {
    if value < 0x80 {
        out[0] = value as u8;
        return &mut out[1..];
    }
    let (bytes, rest) = out.split_at_mut(len(value));
    for (index, byte) in bytes.iter_mut().enumerate() {
        let bits = value >> (7 * index);
        *byte = bits as u8 | if bits >= 0x80 { 0x80 } else { 0 };
    }
    rest
}

/// Writes `value`, with its bytes reversed, over the back of `out`, and returns the rest.
#[inline]
pub(crate) fn write_back(out: &mut [u8], value: u64) -> &mut [u8] {
    let (rest, bytes) = out.split_at_mut(out.len() - len(value));
    write_to(bytes, value);
    bytes.reverse();
    rest
}

/// Takes one integer off the front of `input`.
#[inline]
pub(crate) fn read(input: &mut &[u8]) -> u64 {
    if let [byte @ ..0x80, ref rest @ ..] = **input {
        *input = rest;
        return byte.into();
    }
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = input[0];
        *input = &input[1..];
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}

/// Takes one integer, whose bytes were reversed, off the back of `input`.
#[inline]
pub(crate) fn read_back(input: &mut &[u8]) -> u64 {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = *input.split_off_last().expect("a varint is whole");
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value;
        }
        shift += 7;
    }
}

/// The bytes that [`write`] spends on `value`.
#[inline]
pub(crate) fn len(value: u64) -> usize {
    if value < 0x80 { 1 } else { value.ilog2() as usize / 7 + 1 }
}
