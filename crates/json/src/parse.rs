//! From text to values. `serde_json` does the reading; this module builds the tree and bounds its
//! depth.
//!
//! Redis reads floats with `serde_json`'s quick method, which can miss the nearest double when there
//! are more than 15 digits or the exponent is large. Commands here use that method too, so that a
//! replica holds the same bits as its primary. Only text that was stored is read exactly.

use std::cell::Cell;
use std::fmt;

use compact_str::CompactString;
use serde_core::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::de::StrRead;
use serde_json::{Deserializer, Number};
use slotwise_engine::{Error, Outcome};

use crate::array::Array;
use crate::number::as_float;
use crate::object::Object;
use crate::packing::Packing;
use crate::value::{Json, MAX_DEPTH};

/// How arrays of floats are packed.
#[derive(Clone, Copy)]
pub(crate) enum Floats {
    /// In the narrowest type that holds them.
    Narrowest,
    /// As doubles, so that they print and calculate as plain values do.
    Doubles,
    /// Rounded to this type, as JSON.SET's FPHA asks. The integers of such an array become floats.
    Rounded(Packing),
}

/// Reads an operand, which no document will hold. Redis words these errors with a prefix.
pub(crate) fn parse(text: &str) -> Outcome<Json> {
    parse_with(text, Floats::Narrowest).map_err(|why| Error::join(&[b"ERR ", why.as_ref()]))
}

/// `serde_json`'s own limit on depth is Redis's, and its error has Redis's position.
pub(crate) fn parse_with(text: &str, floats: Floats) -> Outcome<Json> {
    build(Deserializer::from_str(text), floats, None)
}

/// Reads a text that was stored before arrays were packed, so that it prints and calculates as it
/// did then.
pub(crate) fn parse_stored(text: &str) -> Outcome<Json> {
    let mut input = Deserializer::from_str(text);
    input.disable_recursion_limit();
    build(input, Floats::Doubles, Some(&Cell::new(text)))
}

fn build(
    mut input: Deserializer<StrRead>,
    floats: Floats,
    unread: Option<&Cell<&str>>,
) -> Outcome<Json> {
    let value = Builder { levels_left: MAX_DEPTH, floats, unread }.deserialize(&mut input);
    value.and_then(|value| input.end().map(|()| value)).map_err(|why| Error::from(why.to_string()))
}

#[derive(Clone, Copy)]
struct Builder<'b, 't> {
    levels_left: usize,
    floats: Floats,
    /// For reading floats exactly: the text after the latest number.
    unread: Option<&'b Cell<&'t str>>,
}

impl<'t> Builder<'_, 't> {
    /// The text of the number that has just been read, if floats are to be exact.
    fn number_text(self) -> Option<&'t str> {
        let unread = self.unread?;
        let (mut in_string, mut is_escaped) = (false, false);
        let start = unread.get().bytes().position(|byte| {
            in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            !in_string && matches!(byte, b'-' | b'0'..=b'9')
        })?;
        let text = &unread.get()[start..];
        let rest =
            text.trim_start_matches(|c| matches!(c, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'));
        unread.set(rest);
        Some(&text[..text.len() - rest.len()])
    }

    fn for_children<E: de::Error>(self) -> Result<Self, E> {
        let levels_left = self.levels_left.checked_sub(1);
        let levels_left = levels_left.ok_or_else(|| E::custom("recursion limit exceeded"))?;
        Ok(Self { levels_left, ..self })
    }

    fn push<E: de::Error>(self, array: &mut Array, element: Json) -> Result<(), E> {
        let wanted = match (self.floats, element.as_number()) {
            (Floats::Rounded(packing), Some(number)) => Some((packing, as_float(number))),
            (Floats::Doubles, Some(number)) if number.is_f64() => {
                Some((Packing::F64, as_float(number)))
            }
            _ => None,
        };
        let is_open_to = |packing| array.len() == 0 || array.packing() == Some(packing);
        let Some((packing, value)) = wanted.filter(|&(packing, _)| is_open_to(packing)) else {
            array.push(element);
            return Ok(());
        };
        // Redis reaches the two half-width types by way of a single.
        let value = if packing == Packing::F64 { value } else { f64::from(value as f32) };
        let out_of_range = || E::custom(format_args!("value out of range for {packing:?}"));
        let number = packing.round(value).ok_or_else(out_of_range)?;
        if array.len() == 0 {
            *array = Array::new(Some(packing), 0);
        }
        array.push_unchecked(Json::Number(number));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_, '_> {
    type Value = Json;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Json, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_, '_> {
    type Value = Json;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        self.number_text();
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        self.number_text();
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Json, E> {
        let value = self.number_text().and_then(|text| text.parse().ok()).unwrap_or(value);
        Number::from_f64(value).map(Json::Number).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Json, A::Error> {
        let builder = self.for_children()?;
        let mut array = Array::default();
        while let Some(element) = elements.next_element_seed(builder)? {
            self.push(&mut array, element)?;
        }
        array.shrink_to_fit();
        Ok(Json::Array(Box::new(array)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        let builder = self.for_children()?;
        let mut object = Object::default();
        while let Some(name) = members.next_key::<CompactString>()? {
            *object.entry(name) = members.next_value_seed(builder)?;
        }
        object.shrink_to_fit();
        Ok(Json::Object(Box::new(object)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::print::compact;

    /// This fails if any crate turns on `serde_json`'s `float_roundtrip`.
    #[test]
    fn a_command_reads_a_float_as_redis_does() {
        assert_eq!(compact(&parse("9.441375732421875e-05").unwrap()), b"0.00009441375732421876");
    }

    #[test]
    fn stored_text_comes_back_exactly() {
        let mut random = fastrand::Rng::with_seed(754);
        let floats = (0..2000).map(|_| f64::from_bits(random.u64(..)));
        for float in floats.chain([f64::MAX, 5e-324, -0.0, 0.5]).filter(|float| float.is_finite()) {
            let number = format!("{float:e}");
            let text = format!(r#"{{"1\"2\\":[-3,"4.5",true,{number}],"6":[{number}]}}"#);
            let document = parse_stored(&text).unwrap();
            for member in document.children() {
                let last = member.value.children().last().unwrap().value;
                assert_eq!(as_float(last.as_number().unwrap()).to_bits(), float.to_bits());
            }
            assert_eq!(parse_stored(str::from_utf8(&compact(&document)).unwrap()), Ok(document));
        }
    }
}
