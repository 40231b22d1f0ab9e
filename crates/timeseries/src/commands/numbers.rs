//! Values as text. The TS commands spell them otherwise than the rest of Redis.

use slotwise_engine::keyword;
use slotwise_resp::{Reply, parse_integer};

/// Whole numbers below this are written in full.
const MAX_PLAIN: f64 = 1e16;
/// The digits of the longest whole number that is written in full.
const MAX_DIGITS: usize = 17;

/// A sample's value: NaN, or a finite number as JSON spells it.
#[inline]
pub(super) fn parse_value(word: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_integer(word) {
        return Some(integer as f64);
    }
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let is_strict = matches!(unsigned, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..])
        && word
            .split(|&byte| byte == b'.')
            .skip(1)
            .all(|it| it.first().is_some_and(u8::is_ascii_digit));
    if is_strict {
        return str::from_utf8(word).ok()?.parse().ok().filter(|value: &f64| value.is_finite());
    }
    matches!(&*keyword(word), b"NAN" | b"+NAN" | b"-NAN").then_some(f64::NAN)
}

/// RESP2 gets the shortest digits that identify the value, with an exponent if it is below 1.
pub(super) fn write_value(reply: &mut Reply, value: f64) {
    match value.abs() {
        _ if reply.is_resp3() => reply.double(value),
        _ if value.is_nan() => reply.status("NaN"),
        f64::INFINITY => reply.status(if value < 0.0 { "-Infinity" } else { "Infinity" }),
        0.0 => reply.status(if value.is_sign_negative() { "-0" } else { "0" }),
        1.0..MAX_PLAIN => {
            reply.status(ryu::Buffer::new().format_finite(value).trim_end_matches(".0"))
        }
        _ => reply.status(scientific(value)),
    }
}

fn scientific(value: f64) -> arrayvec::ArrayVec<u8, 32> {
    let mut buffer = ryu::Buffer::new();
    let shortest = buffer.format_finite(value.abs());
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let digits = || mantissa.bytes().filter(u8::is_ascii_digit);
    let zeros = digits().take_while(|&digit| digit == b'0').count();
    let exponent = parse_integer(exponent.as_bytes()).unwrap_or(0) - zeros as i64;
    let len = digits().count() - zeros;

    let mut text = arrayvec::ArrayVec::new();
    text.extend((value < 0.0).then_some(b'-'));
    text.extend(digits().skip(zeros));
    if (len, exponent) != (MAX_DIGITS, MAX_DIGITS as i64 - 1) {
        if len > 1 {
            text.insert(text.len() + 1 - len, b'.');
        }
        text.push(b'E');
        text.extend(itoa::Buffer::new().format(exponent).bytes());
    }
    text
}
