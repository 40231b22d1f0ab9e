//! A document: a tree of values, edited in place.
//!
//! A container's children sit in numbered *slots*, and a value's *place* is the list of slots that
//! leads to it from the root. Functions here recurse freely, since no tree exceeds [`MAX_DEPTH`].

use std::collections::VecDeque;

use compact_str::CompactString;
use either::Either;
use serde_json::Number;
use slotwise_collections::block_size;
use slotwise_engine::module::Defrag;

use crate::object::Object;

/// The most arrays and objects that may lie inside one another.
pub(crate) const MAX_DEPTH: usize = 128;

/// The bytes of text that [weigh](Json::weight) as much as a value.
pub(crate) const BYTES_PER_WEIGHT: usize = 16;

/// Both ends change in constant time, so that an array can serve as a queue.
pub(crate) type Array = VecDeque<Json>;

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

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub(crate) fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The value must be a string. `array_mut` and `object_mut` likewise need their kinds.
    pub(crate) fn string_mut(&mut self) -> &mut CompactString {
        if let Self::String(text) = self { text } else { unreachable!("it is a string") }
    }

    pub(crate) fn array_mut(&mut self) -> &mut Array {
        if let Self::Array(array) = self { array } else { unreachable!("it is an array") }
    }

    pub(crate) fn object_mut(&mut self) -> &mut Object {
        if let Self::Object(object) = self { object } else { unreachable!("it is an object") }
    }

    /// The number of children, if this is a container.
    pub(crate) fn child_count(&self) -> Option<usize> {
        self.as_array().map(Array::len).or_else(|| self.as_object().map(Object::len))
    }

    /// Each child with its slot, in order.
    pub(crate) fn children(&self) -> impl Iterator<Item = (usize, &Self)> {
        match self {
            Self::Object(object) => Either::Left(object.slots()),
            _ => Either::Right(self.as_array().map(Array::iter).unwrap_or_default().enumerate()),
        }
    }

    pub(crate) fn child_mut(&mut self, slot: usize) -> &mut Self {
        match self {
            Self::Array(array) => &mut array[slot],
            Self::Object(object) => object.slot_mut(slot),
            _ => unreachable!("only a container has slots"),
        }
    }

    pub(crate) fn at_mut(&mut self, place: &[usize]) -> &mut Self {
        place.iter().fold(self, |parent, &slot| parent.child_mut(slot))
    }

    /// Removes the children in `slots`, which ascend. The others' slots may change.
    pub(crate) fn remove_children(&mut self, slots: &[usize]) {
        match (self, slots) {
            (Self::Object(object), _) => object.remove_slots(slots),
            (Self::Array(array), &[slot]) => {
                array.remove(slot);
                release_spare_room(array);
            }
            (Self::Array(array), &[first, ..]) => {
                let mut doomed = slots.iter().peekable();
                let mut kept = first;
                for slot in (first..array.len()).filter(|slot| doomed.next_if_eq(&slot).is_none()) {
                    array.swap(kept, slot);
                    kept += 1;
                }
                array.truncate(kept);
                release_spare_room(array);
            }
            _ => {}
        }
    }

    /// Applies a merge patch, as RFC 7396 defines it.
    pub(crate) fn merge(&mut self, patch: &Self) {
        let Self::Object(changes) = patch else {
            return self.clone_from(patch);
        };
        let Self::Object(object) = self else {
            *self = Self::Object(Box::default());
            return self.merge(patch);
        };
        for (name, change) in changes.iter() {
            if *change != Self::Null {
                object.entry(name).merge(change);
            } else if let Some((slot, _)) = object.find(name) {
                object.remove_slots(&[slot]);
            }
        }
    }

    /// How many containers lie inside one another here: zero for a scalar.
    pub(crate) fn depth(&self) -> usize {
        let below = self.children().map(|(_, child)| child.depth()).max().unwrap_or(0);
        below + usize::from(self.child_count().is_some())
    }

    /// The work of reading or copying the value. Unlike memory, the weight follows from the value's
    /// text alone, so a limit on weight gives the same verdict on a replica and in a replay.
    pub(crate) fn weight(&self) -> usize {
        let member = |(name, value): (&str, &Self)| name.len() / BYTES_PER_WEIGHT + value.weight();
        1 + match self {
            Self::String(text) => text.len() / BYTES_PER_WEIGHT,
            Self::Array(array) => array.iter().map(Self::weight).sum(),
            Self::Object(object) => object.iter().map(member).sum(),
            _ => 0,
        }
    }

    /// The number of values in this tree, or `limit` if there are more.
    pub(crate) fn count_up_to(&self, limit: usize) -> usize {
        let mut count = 1;
        for (_, child) in self.children() {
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
            Self::Array(array) => {
                block_size(size_of::<Array>()) + block_size(array.capacity() * size_of::<Self>())
            }
            Self::Object(object) => block_size(size_of::<Object>()) + object.own_heap_size(),
            _ => 0,
        };
        own + self.children().map(|(_, child)| child.heap_size()).sum::<usize>()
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

/// Shrinks an array that has much spare capacity. Must follow the removal of elements.
pub(crate) fn release_spare_room(array: &mut Array) {
    if array.len() < array.capacity() / 4 {
        array.shrink_to(array.len() * 2);
    }
}

/// The position that `index` means among `len` items, which may be out of range. A negative index
/// counts from the end.
pub(crate) fn from_start(index: i64, len: usize) -> i64 {
    if index < 0 { index + len as i64 } else { index }
}
