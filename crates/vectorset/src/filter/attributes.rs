//! Finding one field in an element's attributes.
//!
//! A JSON parser would not do. As in Redis, the text is read only as far as the field, the first of
//! two fields with one name counts, and `\u` escapes are not decoded.

use std::borrow::Cow;

use super::value::{Value, parse_number};
use super::{skip_past, skip_space, take_quoted, take_while};

/// How deep the arrays in a field's value may nest.
const MAX_DEPTH: usize = 32;

/// The value of a top-level field, unless that is or holds an object.
pub(super) fn field<'a>(mut json: &'a [u8], name: &[u8]) -> Option<Value<'a>> {
    let json = &mut json;
    let mut separator = b'{';
    while skip_past(json, separator) {
        skip_space(json);
        let key = json.starts_with(b"\"").then(|| take_quoted(json))??;
        skip_past(json, b':').then_some(())?;
        if key == name {
            return take_value(json, MAX_DEPTH);
        }
        skip_value(json)?;
        separator = b',';
    }
    None
}

fn take_value<'a>(json: &mut &'a [u8], depth: usize) -> Option<Value<'a>> {
    if skip_past(json, b'[') {
        let (depth, mut items) = (depth.checked_sub(1)?, Vec::new());
        while !skip_past(json, b']') {
            (items.is_empty() || skip_past(json, b',')).then_some(())?;
            items.push(take_value(json, depth)?);
        }
        return Some(Value::List(items.into()));
    }
    match json.first()? {
        b'"' => Some(Value::Text(unescape(take_quoted(json)?))),
        b'0'..=b'9' | b'-' | b'+' => {
            parse_number(take_while(json, is_in_number)).map(Value::Number)
        }
        _ => take_literal(json)
            .filter(|_| matches!(json, [] | [b',' | b']' | b'}' | b' ' | b'\t'..=b'\r', ..])),
    }
}

fn take_literal(json: &mut &[u8]) -> Option<Value<'static>> {
    match take_while(json, |byte| byte.is_ascii_lowercase()) {
        b"true" => Some(true.into()),
        b"false" => Some(false.into()),
        b"null" => Some(Value::Null),
        _ => None,
    }
}

fn is_in_number(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')
}

fn skip_value(json: &mut &[u8]) -> Option<()> {
    skip_space(json);
    match json.first()? {
        b'"' => take_quoted(json).map(drop),
        b'[' => skip_nested(json, b'[', b']'),
        b'{' => skip_nested(json, b'{', b'}'),
        b't' | b'f' | b'n' => take_literal(json).map(drop),
        _ => take_while(json, is_in_number).first().map(drop),
    }
}

/// Skips from an opening bracket to its closing one, and checks nothing in between.
fn skip_nested(json: &mut &[u8], open: u8, close: u8) -> Option<()> {
    let mut depth = 0_usize;
    loop {
        *json = &json[memchr::memchr3(b'"', open, close, json)?..];
        if json[0] == b'"' {
            take_quoted(json)?;
            continue;
        }
        depth = if json[0] == open { depth + 1 } else { depth - 1 };
        *json = &json[1..];
        if depth == 0 {
            return Some(());
        }
    }
}

fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let mut bytes = text.iter().copied();
    let next = || match bytes.next()? {
        b'\\' => bytes.next().map(|escaped| match escaped {
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
