//! A document under a key and in files.
//!
//! | Version | Form |
//! |---|---|
//! | 4, which is written | One string of [CBOR](cbor) |
//! | 3 | One string of text |
//! | 2 | One string of text, and then the name of a search index, which is dropped |
//! | 0 | An item for each value's kind, and more for its content |

mod cbor;

use std::borrow::Cow;

use compact_str::CompactString;
use serde_json::Number;
use slotwise_engine::module::{Defrag, Input, Malformed, Output, Progress, Type, Value};

use crate::array::Array;
use crate::object::Object;
use crate::parse::parse_stored;
use crate::value::{Json, MAX_DEPTH, defrag_text};

const VERSION: u16 = 4;

/// A string of exactly this length is followed by another, so that a document can be of any size.
const PIECE_LEN: usize = 1 << 31;

/// Enough values to have a document dropped on another thread. Counting stops here.
const MANY_VALUES: usize = 256;

/// A document's weight is estimated from this many of its plain values.
const WEIGHED_PATHS: usize = 16;

const INVALID: Malformed = Malformed("a JSON document is not valid, or is nested too deeply");

pub(crate) static TYPE: Type = Type::new("ReJSON-RL", VERSION, &load);

impl Value for Json {
    fn value_type(&self) -> &'static Type {
        &TYPE
    }

    fn save(&self, out: &mut Output) {
        let bytes = cbor::encode(self);
        let pieces = bytes.chunks_exact(PIECE_LEN);
        let last = pieces.remainder();
        pieces.chain([last]).for_each(|piece| out.bytes(piece));
    }

    fn memory_usage(&self) -> usize {
        self.heap_size()
    }

    fn weight(&self) -> usize {
        self.estimate_weight(WEIGHED_PATHS)
    }

    fn free_effort(&self) -> usize {
        self.count_up_to(MANY_VALUES)
    }

    fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) => {}
            Self::String(text) => defrag_text(text, defrag),
            Self::Array(array) => {
                defrag.boxed(array);
                array.defrag(defrag)?;
            }
            Self::Object(object) => {
                defrag.boxed(object);
                object.defrag(defrag)?;
            }
        }
        Ok(())
    }
}

fn load(input: &mut Input) -> Result<Json, Malformed> {
    match input.version() {
        4 => cbor::decode(&pieces(input)?).ok_or(INVALID),
        3 => load_text(input),
        2 => {
            let document = load_text(input)?;
            if input.unsigned()? > 0 {
                input.bytes()?;
                input.bytes()?;
            }
            Ok(document)
        }
        0 => load_items(input, MAX_DEPTH),
        _ => Err(Malformed("a JSON document is in a form that RedisJSON never wrote")),
    }
}

fn pieces<'a>(input: &mut Input<'a>) -> Result<Cow<'a, [u8]>, Malformed> {
    let mut whole = input.bytes()?;
    let mut piece_len = whole.len();
    while piece_len == PIECE_LEN {
        let piece = input.bytes()?;
        piece_len = piece.len();
        whole.to_mut().extend_from_slice(&piece);
    }
    Ok(whole)
}

fn load_text(input: &mut Input) -> Result<Json, Malformed> {
    let bytes = pieces(input)?;
    let text = str::from_utf8(&bytes).map_err(|_| INVALID)?;
    parse_stored(text).map_err(|_| INVALID)
}

fn load_items(input: &mut Input, levels_left: usize) -> Result<Json, Malformed> {
    const NULL: u64 = 1;
    const STRING: u64 = 2;
    const FLOAT: u64 = 4;
    const INTEGER: u64 = 8;
    const BOOL: u64 = 16;
    const OBJECT: u64 = 32;
    const ARRAY: u64 = 64;
    const MEMBER: u64 = 128;

    let text = |input: &mut Input| CompactString::from_utf8(input.bytes()?).map_err(|_| INVALID);
    let child = |input: &mut Input| load_items(input, levels_left - 1);
    Ok(match input.unsigned()? {
        NULL => Json::Null,
        STRING => Json::String(text(input)?),
        FLOAT => Json::Number(Number::from_f64(input.double()?).ok_or(INVALID)?),
        INTEGER => Json::Number(input.signed()?.into()),
        BOOL => Json::Bool(input.bytes()?.starts_with(b"1")),
        OBJECT if levels_left > 0 => {
            let mut object = Object::default();
            for _ in 0..input.unsigned()? {
                if input.unsigned()? != MEMBER {
                    return Err(INVALID);
                }
                let name = text(input)?;
                *object.entry(name) = child(input)?;
            }
            object.shrink_to_fit();
            Json::Object(Box::new(object))
        }
        ARRAY if levels_left > 0 => {
            let mut array = Array::default();
            for _ in 0..input.unsigned()? {
                array.push(child(input)?);
            }
            array.shrink_to_fit();
            Json::Array(Box::new(array))
        }
        _ => return Err(INVALID),
    })
}
