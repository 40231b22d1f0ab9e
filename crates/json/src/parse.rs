//! From text to values. `serde_json` does the reading; this module builds the tree and bounds its
//! depth.

use std::fmt;

use compact_str::CompactString;
use serde_core::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Deserializer, Number};
use slotwise_engine::{Error, Outcome};

use crate::object::Object;
use crate::value::{Array, Json, MAX_DEPTH};

pub(crate) fn parse(text: &[u8]) -> Outcome<Json> {
    let mut input = Deserializer::from_slice(text);
    // `serde_json`'s own limit is one level short of `MAX_DEPTH`.
    input.disable_recursion_limit();
    let value = Builder { levels_left: MAX_DEPTH }.deserialize(&mut input);
    value.and_then(|value| input.end().map(|()| value)).map_err(|why| Error::from(why.to_string()))
}

#[derive(Clone, Copy)]
struct Builder {
    levels_left: usize,
}

impl Builder {
    fn for_children<E: de::Error>(self) -> Result<Self, E> {
        let levels_left = self.levels_left.checked_sub(1);
        Ok(Self { levels_left: levels_left.ok_or_else(|| E::custom("recursion limit exceeded"))? })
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
        let mut array = Array::new();
        while let Some(element) = elements.next_element_seed(builder)? {
            array.push_back(element);
        }
        array.shrink_to_fit();
        Ok(Json::Array(Box::new(array)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        let builder = self.for_children()?;
        let mut object = Object::default();
        while let Some(name) = members.next_key::<CompactString>()? {
            *object.entry(&name) = members.next_value_seed(builder)?;
        }
        object.shrink_to_fit();
        Ok(Json::Object(Box::new(object)))
    }
}
