//! Sorted integers in one allocation, all as wide as the widest needs.

use crate::defrag::Defrag;

#[derive(Clone)]
pub(super) enum Integers {
    Short(Box<[i16]>),
    Medium(Box<[i32]>),
    Long(Box<[i64]>),
}

/// Evaluates `$body` on the slice, whatever its width.
macro_rules! each_width {
    ($integers:expr, $items:ident => $body:expr) => {
        match $integers {
            Integers::Short($items) => $body,
            Integers::Medium($items) => $body,
            Integers::Long($items) => $body,
        }
    };
}

impl Default for Integers {
    fn default() -> Self {
        Self::Short(Box::default())
    }
}

impl Integers {
    pub(super) fn len(&self) -> usize {
        each_width!(self, items => items.len())
    }

    pub(super) fn heap_size(&self) -> usize {
        crate::block_size(match self {
            Self::Short(values) => size_of_val(&**values),
            Self::Medium(values) => size_of_val(&**values),
            Self::Long(values) => size_of_val(&**values),
        })
    }

    pub(super) fn get(&self, index: usize) -> i64 {
        each_width!(self, items => widen(items[index]))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Where `value` is, or else where it belongs.
    pub(super) fn search(&self, value: i64) -> Result<usize, usize> {
        each_width!(self, items => items.binary_search_by_key(&value, |&item| widen(item)))
    }

    pub(super) fn insert(&mut self, index: usize, value: i64) {
        while each_width!(self, items => insert_if_it_fits(items, index, value)).is_none() {
            *self = match self {
                Self::Short(items) => Self::Medium(items.iter().map(|&item| item.into()).collect()),
                _ => Self::Long(self.iter().collect()),
            };
        }
    }

    pub(super) fn remove(&mut self, index: usize) {
        each_width!(self, items => edit(items, |items| {
            items.remove(index);
        }));
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        each_width!(self, items => defrag.slice(items));
    }
}

fn widen(item: impl Into<i64>) -> i64 {
    item.into()
}

fn insert_if_it_fits<T: TryFrom<i64>>(
    items: &mut Box<[T]>,
    index: usize,
    value: i64,
) -> Option<()> {
    let value = T::try_from(value).ok()?;
    edit(items, |items| {
        items.reserve_exact(1);
        items.insert(index, value);
    });
    Some(())
}

fn edit<T>(items: &mut Box<[T]>, change: impl FnOnce(&mut Vec<T>)) {
    let mut growable = Vec::from(std::mem::take(items));
    change(&mut growable);
    *items = growable.into_boxed_slice();
}
