//! Taking [`Partial`]s and [`Record`]s to another server, which has made the same pipeline.
//!
//! What arrives there is checked, so that no sender can make the merge panic.

use std::cell::Cell;

use ahash::AHashSet;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::pipeline::End;
use crate::{Partial, Pipeline, Record, Text, Value};

/// Larger counts are false, and could overflow.
pub(crate) const MAX_COUNT: usize = 1 << 48;
/// No document nests as deeply.
const MAX_DEPTH: usize = 160;

/// A [`Partial`] on its way.
#[derive(Serialize, Deserialize)]
pub struct Portable {
    partial: Partial,
    group_count: usize,
}

impl From<Partial> for Portable {
    fn from(partial: Partial) -> Self {
        Self { group_count: partial.groups.len(), partial }
    }
}

impl Pipeline {
    /// `None` if this pipeline cannot have made it.
    pub fn admit(&self, Portable { mut partial, group_count }: Portable) -> Option<Partial> {
        let stage = &self.stages[0];
        let fits = match &stage.end {
            End::Group(by) => partial.groups.restore(by, group_count, stage.width),
            End::Arrange(order) => {
                partial.top.fits(order, stage.width) && partial.top.len() <= partial.passed
            }
        };
        (fits && partial.passed <= MAX_COUNT).then_some(partial)
    }

    /// Whether this pipeline can have set the record aside.
    pub fn admits(&self, record: &Record) -> bool {
        record.values.len() == self.sources().len()
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::new)
    }
}

/// A [`Value`] with its parts borrowed, or owned.
#[derive(Serialize, Deserialize)]
enum Form<T, L, M, S> {
    Null,
    Number(f64),
    Text(T),
    List(L),
    Map(M),
    Shown(S),
}

type Owned = Form<Text, Vec<Value>, Vec<(Text, Value)>, (Value, Value)>;

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let form = match self {
            Self::Null => Form::Null,
            Self::Number(number) => Form::Number(*number),
            Self::Text(text) => Form::Text(text),
            Self::List(items) => Form::List(&items[..]),
            Self::Map(pairs) => Form::Map(&pairs[..]),
            Self::Shown(pair) => Form::Shown(&**pair),
        };
        form.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        thread_local! {
            static DEPTH: Cell<usize> = const { Cell::new(0) };
        }
        let depth = DEPTH.get();
        if depth >= MAX_DEPTH {
            return Err(D::Error::custom("a value nests too deeply"));
        }
        DEPTH.set(depth + 1);
        let form = Owned::deserialize(deserializer);
        DEPTH.set(depth);
        Ok(match form? {
            Form::Null => Self::Null,
            Form::Number(number) => Self::Number(number),
            Form::Text(text) => Self::Text(text),
            Form::List(items) => Self::List(items.into()),
            Form::Map(pairs) => Self::Map(pairs.into()),
            Form::Shown((plain, shown)) => plain.shown_as(shown),
        })
    }
}

/// A reducer's set of values, as a list.
pub(crate) mod set {
    use super::*;

    type Set = Option<Box<AHashSet<Value>>>;

    pub(crate) fn serialize<S: Serializer>(set: &Set, serializer: S) -> Result<S::Ok, S::Error> {
        Vec::from_iter(set.iter().flat_map(|set| set.iter())).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Set, D::Error> {
        Vec::<Value>::deserialize(from).map(|values| Some(Box::new(values.into_iter().collect())))
    }
}
