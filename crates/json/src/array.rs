//! An array's elements: plain values, or numbers packed in one type.
//!
//! The first number of an empty array picks the [`Packing`]. A number that does not fit widens the
//! packing, and any other value unpacks the array. Removing elements never narrows it again.
//!
//! Both ends change in constant time, so that an array can serve as a queue.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use serde_json::Number;
use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress, Value};

use crate::packing::Packing;
use crate::value::{Json, Spot};

#[derive(Debug)]
pub(crate) enum Array {
    Plain(VecDeque<Json>),
    Packed8(Packing, VecDeque<u8>),
    Packed16(Packing, VecDeque<u16>),
    Packed32(Packing, VecDeque<u32>),
    Packed64(Packing, VecDeque<u64>),
}

/// Evaluates `$body` with the array's deque, whatever the type of its items.
macro_rules! with_deque {
    ($array:expr, $deque:ident => $body:expr) => {
        match $array {
            Array::Plain($deque) => $body,
            Array::Packed8(_, $deque) => $body,
            Array::Packed16(_, $deque) => $body,
            Array::Packed32(_, $deque) => $body,
            Array::Packed64(_, $deque) => $body,
        }
    };
}

impl Array {
    pub(crate) fn new(packing: Option<Packing>, capacity: usize) -> Self {
        let Some(packing) = packing else { return Self::Plain(VecDeque::with_capacity(capacity)) };
        match packing.width() {
            1 => Self::Packed8(packing, VecDeque::with_capacity(capacity)),
            2 => Self::Packed16(packing, VecDeque::with_capacity(capacity)),
            4 => Self::Packed32(packing, VecDeque::with_capacity(capacity)),
            _ => Self::Packed64(packing, VecDeque::with_capacity(capacity)),
        }
    }

    pub(crate) fn packing(&self) -> Option<Packing> {
        match *self {
            Self::Plain(_) => None,
            Self::Packed8(packing, _)
            | Self::Packed16(packing, _)
            | Self::Packed32(packing, _)
            | Self::Packed64(packing, _) => Some(packing),
        }
    }

    pub(crate) fn len(&self) -> usize {
        with_deque!(self, deque => deque.len())
    }

    /// A plain element is borrowed, and a packed one is owned. The index must be in range.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> Cow<'_, Json> {
        let number = match self {
            Self::Plain(values) => return Cow::Borrowed(&values[index]),
            Self::Packed8(packing, bits) => packing.decode(bits[index].into()),
            Self::Packed16(packing, bits) => packing.decode(bits[index].into()),
            Self::Packed32(packing, bits) => packing.decode(bits[index].into()),
            Self::Packed64(packing, bits) => packing.decode(bits[index]),
        };
        Cow::Owned(Json::Number(number.expect("every element is finite")))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Cow<'_, Json>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The elements, unless they are packed.
    pub(crate) fn plain(&self) -> impl Iterator<Item = &Json> {
        if let Self::Plain(values) = self { values.iter() } else { Default::default() }
    }

    pub(crate) fn spot(&mut self, index: usize) -> Option<Spot<'_>> {
        match self {
            Self::Plain(values) => values.get_mut(index).map(Spot::Plain),
            _ => (index < self.len()).then_some(Spot::Packed(self, index)),
        }
    }

    /// Makes the elements plain values, and returns them.
    pub(crate) fn unpack(&mut self) -> &mut VecDeque<Json> {
        self.make_fit(&Json::Null, false);
        if let Self::Plain(values) = self { values } else { unreachable!("null is never packed") }
    }

    pub(crate) fn push(&mut self, value: Json) {
        self.make_fit(&value, self.len() == 0);
        self.push_unchecked(value);
    }

    /// Adds a value that the array's present form can hold.
    pub(crate) fn push_unchecked(&mut self, value: Json) {
        match (self, value) {
            (Self::Plain(values), value) => values.push_back(value),
            (array, Json::Number(number)) => {
                with_deque!(&mut *array, deque => deque.push_back(Default::default()));
                array.overwrite(array.len() - 1, number);
            }
            _ => unreachable!("only numbers are packed"),
        }
    }

    /// Replaces an element, as if it were removed and `value` then inserted.
    pub(crate) fn set(&mut self, index: usize, value: Json) {
        if self.len() == 1 {
            self.keep(0..0);
            return self.push(value);
        }
        self.make_fit(&value, false);
        match (self, value) {
            (Self::Plain(values), value) => values[index] = value,
            (array, Json::Number(number)) => array.overwrite(index, number),
            _ => unreachable!("only numbers are packed"),
        }
    }

    /// Replaces an element with a number that the array's present form can hold.
    pub(crate) fn overwrite(&mut self, index: usize, number: Number) {
        match self {
            Self::Plain(values) => values[index] = Json::Number(number),
            Self::Packed8(packing, bits) => bits[index] = packing.encode(&number) as u8,
            Self::Packed16(packing, bits) => bits[index] = packing.encode(&number) as u16,
            Self::Packed32(packing, bits) => bits[index] = packing.encode(&number) as u32,
            Self::Packed64(packing, bits) => bits[index] = packing.encode(&number),
        }
    }

    /// Takes back a change to the element at `index`, which was `number` in `packing`.
    pub(crate) fn restore(&mut self, index: usize, number: Number, packing: Packing) {
        if self.packing() == Some(packing) {
            return self.overwrite(index, number);
        }
        let changed = mem::replace(self, Self::new(Some(packing), self.len()));
        let old = Json::Number(number);
        for (at, element) in changed.iter().enumerate() {
            self.push_unchecked(if at == index { old.clone() } else { element.into_owned() });
        }
    }

    fn make_fit(&mut self, value: &Json, is_first: bool) {
        let packing = match (self.packing(), value) {
            (_, Json::Number(number)) if is_first => Some(Packing::of(number)),
            (Some(packing), Json::Number(number)) if packing.holds(number) => return,
            (Some(packing), Json::Number(number)) => packing.join(Packing::of(number)),
            _ => None,
        };
        if packing != self.packing() {
            let old = mem::replace(self, Self::new(packing, self.len() + 1));
            old.iter().for_each(|element| self.push_unchecked(element.into_owned()));
        }
    }

    pub(crate) fn insert(&mut self, index: usize, values: &[Json]) {
        // Rotating brings the gap to the end, and moves only the elements on its shorter side.
        let behind = self.len() - index;
        with_deque!(&mut *self, deque => deque.rotate_right(behind));
        values.iter().for_each(|value| self.push(value.clone()));
        with_deque!(self, deque => deque.rotate_left(behind));
    }

    /// Removes an element, and returns it.
    pub(crate) fn take(&mut self, index: usize) -> Json {
        let value = match self {
            Self::Plain(values) => mem::take(&mut values[index]),
            _ => self.get(index).into_owned(),
        };
        self.remove(&[index]);
        value
    }

    /// Removes the elements at `indexes`, which ascend.
    pub(crate) fn remove(&mut self, indexes: &[usize]) {
        with_deque!(self, deque => remove_from(deque, indexes));
    }

    /// Removes the elements outside `range`.
    pub(crate) fn keep(&mut self, range: Range<usize>) {
        with_deque!(self, deque => {
            deque.truncate(range.end);
            deque.drain(..range.start);
            release_spare_room(deque);
        });
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        with_deque!(self, deque => deque.shrink_to_fit());
    }

    /// The heap bytes of the array itself, without those of its values.
    pub(crate) fn own_heap_size(&self) -> usize {
        let width = self.packing().map_or(size_of::<Json>(), Packing::width);
        block_size(width * with_deque!(self, deque => deque.capacity()))
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        with_deque!(&mut *self, deque => defrag.deque(deque));
        let Self::Plain(values) = self else { return Ok(()) };
        defrag.each(values.iter_mut(), |defrag, value| value.defrag(defrag))
    }
}

/// As in Redis, a copy of an empty array is not packed.
impl Clone for Array {
    fn clone(&self) -> Self {
        match self {
            _ if self.len() == 0 => Self::default(),
            Self::Plain(values) => Self::Plain(values.clone()),
            Self::Packed8(packing, bits) => Self::Packed8(*packing, bits.clone()),
            Self::Packed16(packing, bits) => Self::Packed16(*packing, bits.clone()),
            Self::Packed32(packing, bits) => Self::Packed32(*packing, bits.clone()),
            Self::Packed64(packing, bits) => Self::Packed64(*packing, bits.clone()),
        }
    }
}

impl Default for Array {
    fn default() -> Self {
        Self::new(None, 0)
    }
}

/// The packing does not count.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other.iter())
    }
}

fn remove_from<T>(deque: &mut VecDeque<T>, indexes: &[usize]) {
    match *indexes {
        [] => {}
        [index] => _ = deque.remove(index),
        [first, ..] => {
            let mut doomed = indexes.iter().peekable();
            let mut kept = first;
            for index in (first..deque.len()).filter(|index| doomed.next_if_eq(&index).is_none()) {
                deque.swap(kept, index);
                kept += 1;
            }
            deque.truncate(kept);
        }
    }
    release_spare_room(deque);
}

fn release_spare_room<T>(deque: &mut VecDeque<T>) {
    if deque.len() < deque.capacity() / 4 {
        deque.shrink_to(deque.len() * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::parse;

    #[test]
    fn no_change_of_packing_changes_an_element() {
        let pools = [
            "0 -1 127 128 255 256 -129 65535 -40000 4294967295 -5000000000 18446744073709551615",
            "0.5 -0.0 65504.0 1e10 3e38 1.0009765625 100000.5 0.1 1267650600228229401496703205376.0",
            "1 200 0.5 null",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..600 {
            let pool: Vec<_> = pools[round % 3].split(' ').map(|it| parse(it).unwrap()).collect();
            let (mut array, mut model) = (Array::default(), Vec::new());
            for _ in 0..12 {
                let (value, at) = (random.choice(&pool).unwrap(), random.usize(..=model.len()));
                match random.u8(..4) {
                    0 if at < model.len() => assert_eq!(array.take(at), model.remove(at)),
                    1 if at < model.len() => {
                        array.set(at, value.clone());
                        model[at] = value.clone();
                    }
                    _ => {
                        array.insert(at, std::slice::from_ref(value));
                        model.insert(at, value.clone());
                    }
                }
                assert!(array.iter().map(Cow::into_owned).eq(model.iter().cloned()), "{array:?}");
            }
        }
    }
}
