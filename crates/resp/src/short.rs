//! Encoding short values in place, with no calls and no copies of a variable size.

use slotwise_collections::short;

/// The longest string for [`bulk`].
pub(crate) const MAX_BULK_LEN: usize = short::MAX_LEN;
/// The greatest number for [`header`].
pub(crate) const MAX_NUMBER: usize = 99_999_999;

/// Writes a bulk string, and gives its encoded length.
#[inline(always)]
pub(crate) fn bulk(room: &mut [u8; MAX_BULK_LEN + 8], bytes: &[u8]) -> usize {
    let len = bytes.len();
    let start = if len < 10 {
        room[..4].copy_from_slice(&[b'$', b'0' + len as u8, b'\r', b'\n']);
        4
    } else {
        let [tens, ones] = [len as u8 / 10, len as u8 % 10];
        room[..5].copy_from_slice(&[b'$', b'0' + tens, b'0' + ones, b'\r', b'\n']);
        5
    };
    let (body, end) = room[start..][..len + 2].split_at_mut(len);
    short::copy(body, bytes);
    end.copy_from_slice(b"\r\n");
    start + len + 2
}

/// Writes the line of a `number` above zero, and gives its length.
#[inline]
pub(crate) fn header(room: &mut [u8; 16], kind: u8, number: usize) -> usize {
    let digits = eight_digits(number as u64);
    let zeros = digits.trailing_zeros() as usize / 8 % 8;
    let text = (digits | u64::from_le_bytes([b'0'; 8])) >> (8 * zeros);
    room[0] = kind;
    room[1..9].copy_from_slice(&text.to_le_bytes());
    room[9 - zeros..][..2].copy_from_slice(b"\r\n");
    11 - zeros
}

/// Writes a number with a point before its last `decimals` digits, of which there are at most 22, as
/// a bulk string or else as RESP3's double. Gives the encoded length.
#[inline]
pub(crate) fn decimal(
    room: &mut [u8; 64],
    is_bulk: bool,
    is_negative: bool,
    digits: u64,
    decimals: usize,
) -> usize {
    const GROUP: u64 = 100_000_000;
    const WIDTH: usize = 24;
    let spell = |group: u64| (eight_digits(group) | u64::from_le_bytes([b'0'; 8])).to_le_bytes();
    if decimals == 0 && digits < GROUP * GROUP {
        // Reading digits back from memory would wait for them, so these stay in registers.
        let high = if digits < GROUP { 0 } else { eight_digits(digits / GROUP) };
        let text = u128::from(high) | u128::from(eight_digits(digits % GROUP)) << 64;
        let zeros = (text | 1 << 120).trailing_zeros() as usize / 8;
        let start = decimal_head(room, is_bulk, is_negative, 16 - zeros);
        let text = (text | u128::from_le_bytes([b'0'; 16])) >> (8 * zeros);
        room[start..][..16].copy_from_slice(&text.to_le_bytes());
        room[start + 16 - zeros..][..2].copy_from_slice(b"\r\n");
        return start + 18 - zeros;
    }
    // Each part is copied at the full width, and what follows overwrites the excess.
    let mut text = [b'0'; 2 * WIDTH];
    text[16..WIDTH].copy_from_slice(&spell(digits % GROUP));
    if digits >= GROUP {
        text[8..16].copy_from_slice(&spell(digits / GROUP % GROUP));
    }
    if digits >= GROUP * GROUP {
        text[..8].copy_from_slice(&spell(digits / GROUP / GROUP));
    }
    let count = decimals.max((digits | 1).ilog10() as usize) + 1;
    let mut end = decimal_head(room, is_bulk, is_negative, count + usize::from(decimals > 0));
    room[end..][..WIDTH].copy_from_slice(&text[WIDTH - count..][..WIDTH]);
    end += count - decimals;
    if decimals > 0 {
        room[end] = b'.';
        room[end + 1..][..WIDTH].copy_from_slice(&text[WIDTH - decimals..][..WIDTH]);
        end += 1 + decimals;
    }
    room[end..][..2].copy_from_slice(b"\r\n");
    end + 2
}

/// Writes what comes before a number's `len` digits and point, and gives its length.
#[inline(always)]
fn decimal_head(room: &mut [u8; 64], is_bulk: bool, is_negative: bool, len: usize) -> usize {
    let len = len as u8 + u8::from(is_negative);
    let (head, head_len) = match [len / 10, len % 10] {
        _ if !is_bulk => (*b",-----", 1),
        [0, ones] => ([b'$', b'0' + ones, b'\r', b'\n', b'-', b'-'], 4),
        [tens, ones] => ([b'$', b'0' + tens, b'0' + ones, b'\r', b'\n', b'-'], 5),
    };
    room[..head.len()].copy_from_slice(&head);
    head_len + usize::from(is_negative)
}

/// A digit in each byte, with the most significant in the lowest. Each step halves all groups of
/// digits at once, dividing by a multiplication and a shift.
#[inline]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

#[cfg(test)]
mod tests {
    use crate::{DoubleText, Protocol, Reply};

    #[test]
    fn doubles_and_integers_are_spelled_as_their_text_is() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let integer = rng.i64(..) >> rng.u32(..64);
            let fraction = integer as f64 / 10_f64.powi(rng.i32(0..25));
            let protocol = if rng.bool() { Protocol::Resp2 } else { Protocol::Resp3 };
            let (mut reply, mut plain) = (Reply::new(protocol), Reply::new(protocol));
            for value in [fraction, -fraction.trunc(), f64::from_bits(rng.u64(..))] {
                reply.double(value);
                plain.decimal(DoubleText::new(value).as_ref());
            }
            reply.bulk_integer(integer);
            plain.bulk(integer.to_string());
            assert_eq!(reply.as_bytes(), plain.as_bytes());
        }
    }

    #[test]
    fn strings_and_numbers_of_every_length_are_spelled_out() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..120 {
            let text: String = (0..len).map(|_| rng.alphanumeric()).collect();
            let mut reply = Reply::default();
            reply.bulk(&text);
            assert_eq!(reply.as_bytes(), format!("${len}\r\n{text}\r\n").as_bytes());
        }
        let powers = (0..19).flat_map(|power| [10_usize.pow(power) - 1, 10_usize.pow(power)]);
        let all_groups =
            (0..10_000).flat_map(|group| [group, group * 10_000 + rng.usize(..10_000)]);
        for number in powers.chain(all_groups) {
            let mut reply = Reply::default();
            reply.count(number);
            assert_eq!(reply.as_bytes(), format!(":{number}\r\n").as_bytes());
        }
    }
}
