//! From text to values. `serde_json` does the reading; this module builds the tree and bounds its
//! depth.

use std::fmt;

use compact_str::CompactString;
use serde_core::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, Number};
use slotwise_engine::{Error, Outcome};

use crate::Origin;
use crate::array::Array;
use crate::number::as_float;
use crate::object::Object;
use crate::packing::Packing;
use crate::value::Json;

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

/// Reads a value that no document will hold.
pub(crate) fn parse(text: &str) -> Outcome<Json> {
    let value = parse_with(text, Origin::Client.max_depth(), Floats::Narrowest);
    value.map_err(|why| Error::join(&[b"ERR ", why.as_ref()]))
}

pub(crate) fn parse_with(text: &str, max_depth: usize, floats: Floats) -> Outcome<Json> {
    let mut input = Deserializer::from_str(text);
    // `serde_json`'s own limit is what Redis allows a client, and its error has Redis's position.
    if max_depth > Origin::Client.max_depth() {
        input.disable_recursion_limit();
    }
    let value = Builder { levels_left: max_depth, floats }.deserialize(&mut input);
    value.and_then(|value| input.end().map(|()| value)).map_err(|why| Error::from(why.to_string()))
}

#[derive(Clone, Copy)]
struct Builder {
    levels_left: usize,
    floats: Floats,
}

impl Builder {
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

impl<'de> DeserializeSeed<'de> for Builder {
    type Value = Json;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Json, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder {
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
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Json, E> {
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
