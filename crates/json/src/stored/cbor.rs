//! A document as one CBOR item (RFC 8949) with definite lengths.
//!
//! A packed array is a tag (RFC 8746) on a byte string of little-endian elements. Decoding keeps
//! each array's packing as it was, since the packing decides how later writes round.

use std::io;

use ciborium_ll::{Decoder, Encoder, Header, simple};
use compact_str::CompactString;
use serde_json::Number;

use crate::array::Array;
use crate::number::as_float;
use crate::object::Object;
use crate::packing::Packing;
use crate::value::{Json, MAX_DEPTH};

fn tag_of(packing: Packing) -> u64 {
    match packing {
        Packing::U8 => 64,
        Packing::U16 => 69,
        Packing::U32 => 70,
        Packing::U64 => 71,
        Packing::I8 => 72,
        Packing::I16 => 77,
        Packing::I32 => 78,
        Packing::I64 => 79,
        Packing::F16 => 84,
        Packing::F32 => 85,
        Packing::F64 => 86,
        // Redis's own, since the RFC has no tag for this type.
        Packing::BF16 => 1 << 16,
    }
}

pub(super) fn encode(document: &Json) -> Vec<u8> {
    let mut out = Vec::new();
    write_value(&mut out, document).expect("writing to memory cannot fail");
    out
}

fn write_value(out: &mut Vec<u8>, value: &Json) -> io::Result<()> {
    let mut encoder = Encoder::from(&mut *out);
    match value {
        Json::Null => encoder.push(Header::Simple(simple::NULL)),
        Json::Bool(true) => encoder.push(Header::Simple(simple::TRUE)),
        Json::Bool(false) => encoder.push(Header::Simple(simple::FALSE)),
        Json::Number(number) => encoder.push(match (number.as_u64(), number.as_i64()) {
            (Some(positive), _) => Header::Positive(positive),
            (_, Some(negative)) => Header::Negative(!negative as u64),
            _ => Header::Float(as_float(number)),
        }),
        Json::String(text) => encoder.text(text, None),
        Json::Array(array) => {
            let Some(packing) = array.packing() else {
                encoder.push(Header::Array(Some(array.len())))?;
                return array.plain().try_for_each(|element| write_value(out, element));
            };
            encoder.push(Header::Tag(tag_of(packing)))?;
            encoder.push(Header::Bytes(Some(array.len() * packing.width())))?;
            for element in array.iter() {
                let bits = packing.encode(element.as_number().expect("only numbers are packed"));
                out.extend_from_slice(&bits.to_le_bytes()[..packing.width()]);
            }
            Ok(())
        }
        Json::Object(object) => {
            encoder.push(Header::Map(Some(object.len())))?;
            object.iter().try_for_each(|(name, value)| {
                Encoder::from(&mut *out).text(name, None)?;
                write_value(out, value)
            })
        }
    }
}

/// `None` unless the bytes are exactly one document.
pub(super) fn decode(bytes: &[u8]) -> Option<Json> {
    let mut reader = Reader { rest: bytes };
    reader.value(MAX_DEPTH).filter(|_| reader.rest.is_empty())
}

/// Reserves no memory for a length that is only claimed.
struct Reader<'a> {
    rest: &'a [u8],
}

impl Reader<'_> {
    fn value(&mut self, levels_left: usize) -> Option<Json> {
        Some(match self.header()? {
            Header::Simple(simple::NULL) => Json::Null,
            Header::Simple(simple::TRUE) => Json::Bool(true),
            Header::Simple(simple::FALSE) => Json::Bool(false),
            Header::Positive(positive) => Json::Number(positive.into()),
            Header::Negative(inverse) => Json::Number((!i64::try_from(inverse).ok()?).into()),
            Header::Float(float) => Json::Number(Number::from_f64(float)?),
            Header::Text(Some(len)) => Json::String(self.text(len)?),
            _ if levels_left == 0 => return None,
            Header::Tag(tag) => Json::Array(Box::new(self.packed(tag)?)),
            Header::Array(Some(len)) => {
                let mut array = Array::default();
                for _ in 0..len {
                    array.push_unchecked(self.value(levels_left - 1)?);
                }
                array.shrink_to_fit();
                Json::Array(Box::new(array))
            }
            Header::Map(Some(len)) => {
                let mut object = Object::default();
                for _ in 0..len {
                    let Header::Text(Some(name_len)) = self.header()? else { return None };
                    let name = self.text(name_len)?;
                    *object.entry(name) = self.value(levels_left - 1)?;
                }
                object.shrink_to_fit();
                Json::Object(Box::new(object))
            }
            _ => return None,
        })
    }

    fn packed(&mut self, tag: u64) -> Option<Array> {
        let mut packings = Packing::INTEGERS.into_iter().chain(Packing::FLOATS);
        let packing = packings.find(|&packing| tag_of(packing) == tag)?;
        let Header::Bytes(Some(len)) = self.header()? else { return None };
        let elements = self.rest.split_off(..len)?.chunks_exact(packing.width());
        if !elements.remainder().is_empty() {
            return None;
        }
        let mut array = Array::new(Some(packing), elements.len());
        for element in elements {
            let bits = element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            array.push_unchecked(Json::Number(packing.decode(bits)?));
        }
        Some(array)
    }

    fn header(&mut self) -> Option<Header> {
        Decoder::from(&mut self.rest).pull().ok()
    }

    fn text(&mut self, len: usize) -> Option<CompactString> {
        CompactString::from_utf8(self.rest.split_off(..len)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::parse;
    use crate::print::compact;

    const SAMPLE: &str = r#"{"a":[null,true,false,"é",-9223372036854775808,0.1,2.0,{}],"packed":[
        [-1],[200],[-300],[60000],[-70000],[4000000000],[-5000000000],[18446744073709551615],
        [0.5,-0.0],[1099511627776.0],[100000.5],[0.1],[]]}"#;

    #[test]
    fn mangled_bytes_are_refused_or_make_a_sound_document() {
        let sample = parse(SAMPLE).unwrap();
        let intact = encode(&sample);
        assert_eq!(decode(&intact), Some(sample));
        assert!((0..intact.len()).all(|len| decode(&intact[..len]).is_none()));

        let mut random = fastrand::Rng::with_seed(8949);
        let mut loaded = 0;
        for _ in 0..5000 {
            let mut bytes = intact.clone();
            for _ in 0..random.u8(1..4) {
                bytes[random.usize(..intact.len())] =
                    random.u8(..) | random.choice([0, 0x7c]).unwrap();
            }
            if let Some(document) = decode(&bytes) {
                loaded += 1;
                let copy = decode(&encode(&document)).unwrap();
                assert_eq!(
                    (encode(&copy), compact(&copy)),
                    (encode(&document), compact(&document))
                );
            }
        }
        assert!(loaded > 300, "{loaded}");
    }

    #[test]
    fn what_json_cannot_hold_is_refused() {
        for bytes in [
            &b"\xf9\x7c\x00"[..],
            b"\xd8\x54\x42\x00\x7e",
            b"\xd8\x54\x41\x00",
            b"\x3b\x80\0\0\0\0\0\0\0",
            b"\xa1\x01\x01",
            b"\x61\xff",
            b"\x9b\x7f\xff\xff\xff\xff\xff\xff\xff",
            b"\x01\x01",
            &[0x81; 100_000],
        ] {
            assert_eq!(decode(bytes), None, "{:x?}", &bytes[..2]);
        }
    }
}
