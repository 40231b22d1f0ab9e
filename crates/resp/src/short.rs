//! Encoding short values in place, with no calls and no copies of a variable size.

use slotwise_collections::short;

use crate::double::Decimal;

/// The longest string for [`bulk`].
pub(crate) const MAX_BULK_LEN: usize = short::MAX_LEN;
/// The greatest number for [`header`].
pub(crate) const MAX_NUMBER: usize = 99_999_999;
/// The greatest integer for [`pair`].
pub(crate) const MAX_INTEGER: u64 = GROUP * GROUP - 1;
/// Digits are spelled in groups of eight.
const GROUP: u64 = 100_000_000;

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

/// Writes a number of at most 22 decimals, as a bulk string or else as RESP3's double. Gives the
/// encoded length.
#[inline]
pub(crate) fn decimal(
    room: &mut [u8; 64],
    is_bulk: bool,
    is_negative: bool,
    Decimal { digits, decimals, power }: Decimal,
) -> usize {
    const WIDTH: usize = 24;
    let spell = |group: u64| (eight_digits(group) | u64::from_le_bytes([b'0'; 8])).to_le_bytes();
    if decimals == 0 && power == 0 && digits <= MAX_INTEGER {
        let len = digit_count(digits);
        let start = decimal_head(room, is_bulk, is_negative, len);
        write_digits(room, start, digits, len);
        room[start + len..][..2].copy_from_slice(b"\r\n");
        return start + len + 2;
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
    let count = decimals.max(digit_count(digits) - 1) + 1;
    let power_len = if power == 0 { 0 } else { 2 + digit_count(power.unsigned_abs().into()) };
    let len = count + usize::from(decimals > 0) + power_len;
    let mut end = decimal_head(room, is_bulk, is_negative, len);
    room[end..][..WIDTH].copy_from_slice(&text[WIDTH - count..][..WIDTH]);
    end += count - decimals;
    if decimals > 0 {
        room[end] = b'.';
        room[end + 1..][..WIDTH].copy_from_slice(&text[WIDTH - decimals..][..WIDTH]);
        end += 1 + decimals;
    }
    if power != 0 {
        room[end..][..2].copy_from_slice(if power < 0 { b"e-" } else { b"e+" });
        write_digits(room, end + 2, power.unsigned_abs().into(), power_len - 2);
        end += power_len;
    }
    room[end..][..2].copy_from_slice(b"\r\n");
    end + 2
}

/// Writes two integers and the byte between them as one bulk string. Gives the encoded length.
#[inline]
pub(crate) fn pair(room: &mut [u8; 64], first: u64, separator: u8, second: u64) -> usize {
    let (first_len, second_len) = (digit_count(first), digit_count(second));
    let start = decimal_head(room, true, false, first_len + 1 + second_len);
    write_digits(room, start, first, first_len);
    room[start + first_len] = separator;
    let start = start + first_len + 1;
    write_digits(room, start, second, second_len);
    room[start + second_len..][..2].copy_from_slice(b"\r\n");
    start + second_len + 2
}

/// Counted apart from spelling, so that what follows a number need not wait for its digits.
#[inline(always)]
fn digit_count(number: u64) -> usize {
    (number | 1).ilog10() as usize + 1
}

/// Writes the `len` digits of a number up to [`MAX_INTEGER`], and perhaps a few bytes after them.
#[inline(always)]
fn write_digits(room: &mut [u8; 64], start: usize, number: u64, len: usize) {
    let mut write = |at: usize, group: u64, len: usize| {
        let digits = if group < 10 { group << 56 } else { eight_digits(group) };
        let text = (digits | u64::from_le_bytes([b'0'; 8])) >> (64 - 8 * len);
        room[at..][..8].copy_from_slice(&text.to_le_bytes());
    };
    if number < GROUP {
        write(start, number, len);
    } else {
        write(start, number / GROUP, len - 8);
        write(start + len - 8, number % GROUP, 8);
    }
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
            let round = f64::from(rng.u8(..20)) * 10_f64.powi(rng.i32(-30..30));
            for value in [round, fraction, -fraction.trunc(), f64::from_bits(rng.u64(..))] {
                reply.double(value);
                plain.decimal(DoubleText::new(value).as_ref());
            }
            reply.bulk_integer(integer);
            plain.bulk(integer.to_string());
            let [first, second] = [(); 2].map(|()| rng.u64(..) >> rng.u32(..64));
            reply.bulk_pair(first, b'-', second);
            plain.bulk(format!("{first}-{second}"));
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
