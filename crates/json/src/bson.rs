//! A value that is sent with `FORMAT BSON`: the first value of a BSON document, as JSON text.
//!
//! Only the types that JSON has are read. The argument must be UTF-8, which leaves room for little
//! else, so the format does not merit a dependency.

use slotwise_engine::{Error, Outcome};

use crate::array::Array;
use crate::object::Object;
use crate::print::compact;
use crate::value::{Json, MAX_DEPTH};

pub(crate) fn first_value(mut bytes: &[u8]) -> Outcome<String> {
    let members = document(&mut bytes, MAX_DEPTH);
    let members = members.ok_or(Error::new("ERR the value is not BSON, or not of JSON's types"))?;
    let first = members.iter().next().map_or(&Json::Null, |(_, value)| value);
    Ok(String::from_utf8(compact(first)).expect("JSON text is UTF-8"))
}

fn document(bytes: &mut &[u8], levels_left: usize) -> Option<Object> {
    let levels_left = levels_left.checked_sub(1)?;
    // The length counts its own bytes.
    let len = length(bytes)?.checked_sub(4)?;
    let mut body = bytes.split_off(..len)?.strip_suffix(b"\0")?;
    let mut members = Object::default();
    while let Some(&kind) = body.split_off_first() {
        let name_len = body.iter().position(|&byte| byte == 0)? + 1;
        let name = text(&mut body, name_len)?;
        *members.entry(name.into()) = value(&mut body, kind, levels_left)?;
    }
    Some(members)
}

fn value(bytes: &mut &[u8], kind: u8, levels_left: usize) -> Option<Json> {
    Some(match kind {
        0x01 => Json::Number(serde_json::Number::from_f64(f64::from_le_bytes(take(bytes)?))?),
        0x02 => {
            let len = length(bytes)?;
            Json::String(text(bytes, len)?.into())
        }
        0x03 => Json::Object(Box::new(document(bytes, levels_left)?)),
        0x04 => {
            let members = document(bytes, levels_left)?;
            Json::Array(Box::new(Array::Plain(members.iter().map(|(_, it)| it.clone()).collect())))
        }
        0x08 => Json::Bool(take(bytes)? != [0]),
        0x0a => Json::Null,
        0x10 => Json::Number(i32::from_le_bytes(take(bytes)?).into()),
        0x12 => Json::Number(i64::from_le_bytes(take(bytes)?).into()),
        _ => return None,
    })
}

/// `len` counts the NUL at the end.
fn text<'a>(bytes: &mut &'a [u8], len: usize) -> Option<&'a str> {
    str::from_utf8(bytes.split_off(..len)?.strip_suffix(b"\0")?).ok()
}

fn length(bytes: &mut &[u8]) -> Option<usize> {
    i32::from_le_bytes(take(bytes)?).try_into().ok()
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
