//! Sorted integers in one allocation, all as wide as the widest needs.

use std::ops::Range;

use crate::defrag::Defrag;
use crate::prefetch::prefetch_front;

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
    pub(super) fn from_sorted(values: &[i64]) -> Self {
        let mut ends = values.first().into_iter().chain(values.last());
        if ends.clone().all(|&end| i16::try_from(end).is_ok()) {
            Self::Short(values.iter().map(|&value| value as i16).collect())
        } else if ends.all(|&end| i32::try_from(end).is_ok()) {
            Self::Medium(values.iter().map(|&value| value as i32).collect())
        } else {
            Self::Long(values.into())
        }
    }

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

    pub(super) fn prefetch(&self) {
        each_width!(self, items => prefetch_front(items));
    }

    pub(super) fn get(&self, index: usize) -> i64 {
        each_width!(self, items => widen(items[index]))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(super) fn append_to(&self, values: &mut Vec<i64>, indexes: Range<usize>) {
        each_width!(self, items => values.extend(items[indexes].iter().map(|&item| widen(item))));
    }

    /// Keeps the values that are here if `inside`, or else those that are not. The searches have no
    /// branch to mispredict, so several run at once, which is quicker than a merge.
    pub(super) fn sift(&self, values: &mut Vec<i64>, inside: bool) {
        let mut kept = 0;
        each_width!(self, items => for index in 0..values.len() {
            let value = values[index];
            values[kept] = value;
            let is_here = items.binary_search_by_key(&value, |&item| widen(item)).is_ok();
            kept += usize::from(is_here == inside);
        });
        values.truncate(kept);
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
