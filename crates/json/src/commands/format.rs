//! Values as nested replies instead of text: for JSON.RESP, and for the FORMAT option.

use serde_json::Number;
use slotwise_engine::{Error, Outcome};
use slotwise_resp::Reply;

use super::arguments::text;
use crate::number::as_float;
use crate::value::Json;

pub(super) const WRONG_FORMAT: Error = Error::new("ERR wrong reply format");
pub(super) const NEEDS_RESP3: Error = Error::new("ERR FORMAT argument is not supported on RESP2");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// One text for the whole reply.
    String,
    /// A text for each value.
    Strings,
    /// RESP3's types for numbers, booleans and null, and a text for any other value.
    Expand1,
    /// RESP3's types throughout.
    Expand,
}

impl Format {
    pub(super) fn named(arg: &[u8]) -> Outcome<Self> {
        match text(arg)? {
            "STRING" => Ok(Self::String),
            "STRINGS" => Ok(Self::Strings),
            "EXPAND1" => Ok(Self::Expand1),
            "EXPAND" => Ok(Self::Expand),
            _ => Err(WRONG_FORMAT),
        }
    }

    /// Whether `value` is written in RESP3's types, and not as a text.
    pub(super) fn expands(self, value: &Json) -> bool {
        let is_simple = matches!(value, Json::Null | Json::Bool(_) | Json::Number(_));
        self == Self::Expand || (self == Self::Expand1 && is_simple)
    }
}

pub(super) fn write_expanded(reply: &mut Reply, value: &Json) {
    match value {
        Json::Null => reply.null(),
        Json::Bool(value) => reply.boolean(*value),
        Json::Number(number) => write_number(reply, number),
        Json::String(text) => reply.bulk(text),
        Json::Array(array) => {
            reply.array(array.len());
            array.iter().for_each(|element| write_expanded(reply, &element));
        }
        Json::Object(object) => {
            reply.map(object.len());
            for (name, value) in object.iter() {
                reply.bulk(name);
                write_expanded(reply, value);
            }
        }
    }
}

/// JSON.RESP's form, in which a container is an array that starts with its bracket.
pub(super) fn write_bracketed(reply: &mut Reply, value: &Json) {
    match value {
        Json::Bool(value) => reply.status(if *value { "true" } else { "false" }),
        Json::Array(array) => {
            reply.array(1 + array.len());
            reply.status("[");
            array.iter().for_each(|element| write_bracketed(reply, &element));
        }
        Json::Object(object) => {
            reply.array(1 + 2 * object.len());
            reply.status("{");
            for (name, value) in object.iter() {
                reply.bulk(name);
                write_bracketed(reply, value);
            }
        }
        _ => write_expanded(reply, value),
    }
}

fn write_number(reply: &mut Reply, number: &Number) {
    match number.as_i64() {
        Some(integer) => reply.integer(integer),
        None => reply.double(as_float(number)),
    }
}
