//! A document: a tree of values, edited in place.
//!
//! Functions here recurse freely, since no tree exceeds [`MAX_DEPTH`].

use std::borrow::Cow;

use compact_str::CompactString;
use either::Either;
use serde_json::Number;
use slotwise_collections::block_size;
use slotwise_engine::module::Defrag;

use crate::array::Array;
use crate::object::Object;

/// The most arrays and objects that may lie inside one another. Slotwise 0.1.0 stored this many.
pub(crate) const MAX_DEPTH: usize = 128;

/// The most that a write may nest, since Redis loads no deeper document.
pub(crate) const MAX_WRITTEN_DEPTH: usize = MAX_DEPTH - 1;

/// The bytes of text that [weigh](Json::weight) as much as a value.
pub(crate) const BYTES_PER_WEIGHT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(CompactString),
    Array(Box<Array>),
    Object(Box<Object>),
}

// The boxes keep a value to the size of its inline string.
const _: () = assert!(size_of::<Json>() <= 24);

/// A value in its container.
pub(crate) struct Child<'j> {
    pub(crate) position: usize,
    /// `None` in an array.
    pub(crate) name: Option<&'j str>,
    /// Owned only if it is an element of a packed array.
    pub(crate) value: Cow<'j, Json>,
}

/// A value that can be changed.
pub(crate) enum Spot<'j> {
    Plain(&'j mut Json),
    /// The element at this index of a packed array.
    Packed(&'j mut Array, usize),
}

impl<'j> Spot<'j> {
    pub(crate) fn plain(self) -> Option<&'j mut Json> {
        if let Self::Plain(value) = self { Some(value) } else { None }
    }

    pub(crate) fn edit(self, change: impl FnOnce(&mut Json)) {
        match self {
            Self::Plain(value) => change(value),
            Self::Packed(array, index) => {
                let mut value = array.get(index).into_owned();
                change(&mut value);
                array.set(index, value);
            }
        }
    }
}

impl Json {
    /// As JSON.TYPE shows it.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(number) if number.is_f64() => "number",
            Self::Number(_) => "integer",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    pub(crate) fn as_number(&self) -> Option<&Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub(crate) fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The value must be a string.
    pub(crate) fn string_mut(&mut self) -> &mut CompactString {
        if let Self::String(text) = self { text } else { unreachable!("it is a string") }
    }

    /// The value must be an array.
    pub(crate) fn array_mut(&mut self) -> &mut Array {
        if let Self::Array(array) = self { array } else { unreachable!("it is an array") }
    }

    /// The number of children, if this is a container.
    pub(crate) fn child_count(&self) -> Option<usize> {
        self.as_array().map(Array::len).or_else(|| self.as_object().map(Object::len))
    }

    /// The value must be a container with a child at `position`.
    pub(crate) fn child(&self, position: usize) -> Child<'_> {
        match self {
            Self::Array(array) => Child { position, name: None, value: array.get(position) },
            Self::Object(object) => {
                let (name, value) = object.member(position);
                Child { position, name: Some(name), value: Cow::Borrowed(value) }
            }
            _ => unreachable!("only a container has children"),
        }
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = Child<'_>> {
        (0..self.child_count().unwrap_or(0)).map(|position| self.child(position))
    }

    /// The children, without the elements of a packed array.
    pub(crate) fn plain_children(&self) -> impl Iterator<Item = &Self> {
        match self {
            Self::Object(object) => Either::Left(object.iter().map(|(_, value)| value)),
            _ => Either::Right(self.as_array().into_iter().flat_map(Array::plain)),
        }
    }

    /// Applies a merge patch, as RFC 7396 defines it. `remove` takes a member out of an object.
    pub(crate) fn merge(&mut self, patch: &Self, remove: fn(&mut Object, &str) -> bool) {
        let Self::Object(changes) = patch else {
            return self.clone_from(patch);
        };
        let Self::Object(object) = self else {
            *self = Self::Object(Box::default());
            return self.merge(patch, remove);
        };
        for (name, change) in changes.iter() {
            match change {
                Self::Null => _ = remove(object, name),
                _ => object.entry(name.into()).merge(change, remove),
            }
        }
    }

    /// How many containers lie inside one another here: zero for a scalar.
    pub(crate) fn depth(&self) -> usize {
        self.child_count()
            .map_or(0, |_| 1 + self.plain_children().map(Self::depth).max().unwrap_or(0))
    }

    /// The work of reading or copying the value. Unlike memory, the weight follows from the value's
    /// text alone, so a limit on weight gives the same verdict on every server.
    pub(crate) fn weight(&self) -> usize {
        let member = |(name, value): (&str, &Self)| name.len() / BYTES_PER_WEIGHT + value.weight();
        1 + match self {
            Self::String(text) => text.len() / BYTES_PER_WEIGHT,
            Self::Array(array) if array.packing().is_some() => array.len(),
            Self::Array(array) => array.plain().map(Self::weight).sum(),
            Self::Object(object) => object.iter().map(member).sum(),
            _ => 0,
        }
    }

    /// About the [`weight`](Self::weight), from no more than so many `paths` down the tree.
    pub(crate) fn estimate_weight(&self, paths: usize) -> usize {
        let Some(len @ 1..) = self.child_count() else {
            return 1 + self.as_str().map_or(0, |text| text.len() / BYTES_PER_WEIGHT);
        };
        let samples = len.min(paths);
        let children = self.plain_children().take(samples);
        let sampled = children.map(|child| child.estimate_weight(paths / samples));
        len.max(sampled.fold(0, usize::saturating_add).saturating_mul(len) / samples)
    }

    /// The effort of dropping the tree: one for each plain value, and for each 64 KiB of an array.
    /// Counting stops at about `limit`.
    pub(crate) fn count_up_to(&self, limit: usize) -> usize {
        let mut count = 1 + self.as_array().map_or(0, |array| array.own_heap_size() >> 16);
        for child in self.plain_children() {
            if count >= limit {
                break;
            }
            count += child.count_up_to(limit - count);
        }
        count
    }

    /// The heap bytes that the value owns.
    pub(crate) fn heap_size(&self) -> usize {
        let own = match self {
            Self::String(text) => text_heap_size(text),
            Self::Array(array) => block_size(size_of::<Array>()) + array.own_heap_size(),
            Self::Object(object) => block_size(size_of::<Object>()) + object.own_heap_size(),
            _ => 0,
        };
        own + self.plain_children().map(Self::heap_size).sum::<usize>()
    }
}

pub(crate) fn text_heap_size(text: &CompactString) -> usize {
    if text.is_heap_allocated() { block_size(text.capacity()) } else { 0 }
}

pub(crate) fn defrag_text(text: &mut CompactString, defrag: &mut Defrag) {
    if text.is_heap_allocated() {
        // Neither conversion copies.
        let mut string = std::mem::take(text).into_string();
        defrag.string(&mut string);
        *text = CompactString::from_string_buffer(string);
    }
}

/// The position that `index` means among `len` items. A negative index counts from the end, and
/// stops at the start. The position may lie past the end.
pub(crate) fn from_start(index: i64, len: usize) -> usize {
    let distance = usize::try_from(index.unsigned_abs()).unwrap_or(usize::MAX);
    if index < 0 { len.saturating_sub(distance) } else { distance }
}
