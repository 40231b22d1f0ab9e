//! Reading a command's arguments.

use std::ops::{Deref, Range};

use slotwise_resp::parse_integer;

use crate::{Error, Outcome};

/// A whole command, its name at index 0. Its arity has been checked.
pub type Args<'a> = &'a [&'a [u8]];

/// An argument in upper case, for matching: `match &*keyword(arg) { b"NX" => .. }`.
/// One that is too long to be an option becomes empty.
#[inline]
pub fn keyword(arg: &[u8]) -> impl Deref<Target = [u8]> + use<> {
    let mut word = Keyword { bytes: [0; _], len: arg.len() };
    match arg.len() {
        ..=8 => word.bytes[..8].copy_from_slice(&upper_case_word(arg).to_le_bytes()),
        9..=MAX_KEYWORD_LEN => {
            word.bytes.iter_mut().zip(arg).for_each(|(to, from)| *to = from.to_ascii_uppercase());
        }
        _ => word.len = 0,
    }
    word
}

const MAX_KEYWORD_LEN: usize = 24;

struct Keyword {
    bytes: [u8; MAX_KEYWORD_LEN],
    len: usize,
}

impl Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Up to eight bytes in upper case, the first one lowest. They are never stored one by one, since a
/// wider load would then have to wait for the stores.
#[inline]
fn upper_case_word(text: &[u8]) -> u64 {
    let each = |byte| u64::from_ne_bytes([byte; 8]);
    let placed = |at: usize| text.get(at).map_or(0, |&byte| u64::from(byte) << (8 * at));
    let word = match (text.first_chunk(), text.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] = [u32::from_le_bytes(first), u32::from_le_bytes(last)];
            u64::from(first) | u64::from(last) << (8 * (text.len() - 4))
        }
        _ => placed(0) | placed(1) | placed(2),
    };
    let ascii = word & each(0x7f);
    let is_lower = (ascii + each(0x80 - b'a')) & !(ascii + each(0x7f - b'z')) & !word & each(0x80);
    word ^ (is_lower >> 2)
}

#[inline]
pub fn integer(arg: &[u8]) -> Outcome<i64> {
    parse_integer(arg).ok_or(Error::NOT_INTEGER)
}

/// A cursor, or half of a stream ID. Beyond plain integers, Redis takes what C's `strtoull` does:
/// leading space, zeros and a sign.
#[inline]
pub fn unsigned(arg: &[u8]) -> Option<u64> {
    if let Some(plain) = parse_integer(arg) {
        return plain.try_into().ok();
    }
    let text = str::from_utf8(arg.trim_ascii_start()).ok()?;
    match text.strip_prefix('-') {
        Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
        _ => text.parse().ok(),
    }
}

/// An integer of zero or more.
pub fn count(arg: &[u8]) -> Outcome<usize> {
    parse_integer(arg).and_then(|count| count.try_into().ok()).ok_or(Error::NOT_POSITIVE)
}

/// The items from `first` to `last`, both included, among `len`. A negative index counts from the end.
#[inline]
pub fn index_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let absolute = |index: i64| if index < 0 { index + len as i64 } else { index };
    let ends = [absolute(first), absolute(last).saturating_add(1)];
    let [start, end] = ends.map(|index| index.clamp(0, len as i64) as usize);
    start..end.max(start)
}

/// Reads `numkeys key [key ...] end [COUNT count]` into the keys, the end and the count.
pub fn multi_pop<'a, End>(
    args: Args<'a>,
    parse_end: fn(&[u8]) -> Outcome<End>,
) -> Outcome<(Args<'a>, End, usize)> {
    let positive = |arg, error| count(arg).ok().filter(|&n| n > 0).ok_or(Error::new(error));
    let key_count = positive(args[0], "ERR numkeys should be greater than 0")?;
    let Some((keys, [end, options @ ..])) = args[1..].split_at_checked(key_count) else {
        return Err(Error::SYNTAX);
    };
    let end = parse_end(end)?;
    let (count, rest) = match options {
        [option, count, rest @ ..] if option.eq_ignore_ascii_case(b"COUNT") => {
            (positive(count, "ERR count should be greater than 0")?, rest)
        }
        _ => (1, options),
    };
    rest.is_empty().then_some((keys, end, count)).ok_or(Error::SYNTAX)
}

/// A float that is neither NaN nor beyond the range of a double.
#[inline]
pub fn float(arg: &[u8]) -> Outcome<f64> {
    if let Some(integer) = parse_integer(arg) {
        return Ok(integer as f64);
    }
    let in_range = |value: &f64| match value.abs() {
        f64::INFINITY => !arg.iter().any(u8::is_ascii_digit),
        0.0 => is_spelled_zero(arg),
        _ => true,
    };
    rounded_float(arg).filter(in_range).ok_or(Error::NOT_FLOAT)
}

/// A float in any of C's spellings but NaN. One out of range becomes zero or infinite.
pub fn rounded_float(arg: &[u8]) -> Option<f64> {
    let text = str::from_utf8(arg).ok()?;
    text.parse().ok().or_else(|| hex_float(text)).filter(|value: &f64| !value.is_nan())
}

fn is_spelled_zero(arg: &[u8]) -> bool {
    let exponent_mark =
        if arg.iter().any(|byte| byte.eq_ignore_ascii_case(&b'x')) { b'p' } else { b'e' };
    let mut significand = arg.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&exponent_mark));
    significand.all(|&byte| byte == b'0' || !byte.is_ascii_hexdigit())
}

/// Reads the likes of `-0x1.8p3`.
fn hex_float(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let text = text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .strip_prefix('0')?
        .strip_prefix(['x', 'X'])?;
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut significand = 0_u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if significand >> 60 == 0 {
            significand = significand << 4 | digit;
        } else {
            // Digits that no longer fit still decide which way a tie rounds.
            significand |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    // In two steps, since the power alone may be out of range where the product is not.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    Some(sign * significand as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

/// When a wait of `arg` seconds from `now` ends; `None` if it never does.
pub fn deadline_in_seconds(arg: &[u8], now: u64) -> Outcome<Option<u64>> {
    let seconds =
        rounded_float(arg).ok_or(Error::new("ERR timeout is not a float or out of range"))?;
    deadline((seconds * 1000.0).ceil() as i64, now)
}

/// When a wait of `arg` milliseconds from `now` ends; `None` if it never does.
pub fn deadline_in_millis(arg: &[u8], now: u64) -> Outcome<Option<u64>> {
    deadline(
        parse_integer(arg).ok_or(Error::new("ERR timeout is not an integer or out of range"))?,
        now,
    )
}

fn deadline(millis: i64, now: u64) -> Outcome<Option<u64>> {
    match millis {
        ..0 => Err(Error::new("ERR timeout is negative")),
        0 => Ok(None),
        _ => millis
            .checked_add_unsigned(now)
            .map(|at| Some(at as u64))
            .ok_or(Error::new("ERR timeout is out of range")),
    }
}

/// Whether `option` is among the `count` arguments before `index`.
pub fn follows(args: Args, index: usize, option: &[u8], count: usize) -> bool {
    let before = &args[index.saturating_sub(count)..index];
    before.iter().any(|arg| *keyword(arg) == *option)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_letters_of_a_keyword_change() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (0..=MAX_KEYWORD_LEN).cycle().take(3000) {
            let arg: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            assert_eq!(*keyword(&arg), arg.to_ascii_uppercase());
        }
        assert!(keyword(&[b'a'; MAX_KEYWORD_LEN + 1]).is_empty());
    }

    #[test]
    fn floats_are_read_as_c_reads_them() {
        for (text, value) in [
            ("+1", 1.0),
            (".5", 0.5),
            ("5.", 5.0),
            ("0e999", 0.0),
            ("5e-324", 5e-324),
            ("-Infinity", f64::NEG_INFINITY),
            ("0x10", 16.0),
            ("-0X1.8p1", -3.0),
        ] {
            assert_eq!(float(text.as_bytes()), Ok(value), "{text}");
        }
        for text in ["", " 1", "1 ", "nan", "1e", "1e400", "1e-400", "0x", "0xep-9999"] {
            assert_eq!(float(text.as_bytes()), Err(Error::NOT_FLOAT), "{text}");
        }
    }
}
