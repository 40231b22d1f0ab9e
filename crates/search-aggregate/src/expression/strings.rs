//! Functions of texts. As in Redis, they count bytes, and only ASCII letters have a case.

use smallvec::{SmallVec, smallvec};

use super::functions::Call;
use crate::error::{Error, Result, quoted};
use crate::{Text, Value, number};

/// `split` drops any further pieces, as Redis's does.
const MAX_PIECES: usize = 1024;

pub(super) fn recase(call: &Call, convert: fn(&[u8]) -> Vec<u8>) -> Result<Value> {
    Ok(call.arguments[0].as_text().map_or(Value::Null, |text| Value::text(convert(text))))
}

/// A negative offset counts from the end, and a negative length leaves out so many bytes there.
pub(super) fn substr(call: &Call) -> Result<Value> {
    let (offset, len, text) = (call.number(1)? as isize, call.number(2)? as isize, call.text(0)?);
    let position = |text: &[u8], at: isize| match usize::try_from(at) {
        Ok(at) => at.min(text.len()),
        Err(_) => text.len().saturating_sub(at.unsigned_abs()),
    };
    let rest = &text[position(text, offset)..];
    Ok(Value::text(&rest[..position(rest, len)]))
}

pub(super) fn to_number(call: &Call) -> Result<Value> {
    let value = &call.arguments[0];
    value.to_number().map(Value::Number).ok_or_else(|| {
        let text = spelling(value);
        Error::arguments(format_args!("to_number: cannot convert string '{}'", quoted(&text)))
    })
}

/// Is empty for anything but a text or a number.
pub(super) fn spelling(value: &Value) -> Text {
    match value.plain() {
        Value::Text(text) => text.clone(),
        Value::Number(value) => Text::new(number::text(*value).as_bytes()),
        _ => Text::new(b""),
    }
}

pub(super) fn format(call: &Call) -> Result<Value> {
    let (mut bytes, mut values) = (call.text(0)?.iter(), call.arguments[1..].iter());
    let mut text = Vec::new();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let specifier = *bytes.next().ok_or_else(|| Error::arguments("Bad format string!"))?;
        if specifier == b'%' {
            text.push(b'%');
            continue;
        }
        match values.next() {
            None => return Err(Error::arguments("Not enough arguments for format")),
            _ if specifier != b's' => {
                return Err(Error::arguments("Unknown format specifier passed"));
            }
            Some(value) if value.is_null() => text.extend_from_slice(b"(null)"),
            Some(value) => text.extend_from_slice(&spelling(value)),
        }
    }
    Ok(Value::text(text))
}

/// Splits at any byte of the second argument, and strips those of the third from each piece.
pub(super) fn split(call: &Call) -> Result<Value> {
    let text = call.text(0)?;
    let (separates, pads) = (byte_set(call.text_or(1, b",")?), byte_set(call.text_or(2, b" ")?));
    let pieces = text.split(separates).filter_map(|piece| {
        let first = piece.iter().position(|byte| !pads(byte))?;
        let last = piece.iter().rposition(|byte| !pads(byte))?;
        Some(Value::text(&piece[first..=last]))
    });
    Ok(Value::List(pieces.take(MAX_PIECES).collect()))
}

fn byte_set(bytes: &[u8]) -> impl Fn(&u8) -> bool {
    let mut set = [false; 256];
    bytes.iter().for_each(|&byte| set[usize::from(byte)] = true);
    move |&byte| set[usize::from(byte)]
}

pub(super) fn contains(call: &Call) -> Result<Value> {
    Ok(Value::Number(occurrences(call.text(0)?, call.text(1)?) as f64))
}

/// Counts those that overlap too. Knuth-Morris-Pratt keeps that linear.
fn occurrences(text: &[u8], needle: &[u8]) -> usize {
    if needle.is_empty() {
        return text.len() + 1;
    } else if needle.len() > text.len() {
        return 0;
    }
    // For each prefix of the needle, the length of the longest proper prefix that is also its suffix.
    let mut borders: SmallVec<[u32; 32]> = smallvec![0; needle.len()];
    let extend = |borders: &[u32], mut len: usize, byte: u8| {
        while len > 0 && needle.get(len) != Some(&byte) {
            len = borders[len - 1] as usize;
        }
        len + usize::from(needle[len] == byte)
    };
    for end in 1..needle.len() {
        borders[end] = extend(&borders, borders[end - 1] as usize, needle[end]) as u32;
    }
    let (mut len, mut count) = (0, 0);
    for &byte in text {
        len = extend(&borders, len, byte);
        count += usize::from(len == needle.len());
    }
    count
}
