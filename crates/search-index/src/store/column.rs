//! Values by dense number.

use super::{HeapSize, page_and_slot};

/// A value for every number, which is blank until it is set. It grows a page at a time, so nothing large is ever
/// copied, and a page of blanks takes no memory.
#[derive(Debug)]
pub(crate) struct Column<T> {
    pages: Vec<Vec<T>>,
    blank: T,
    heap_size: usize,
}

impl<T: Clone + Default + HeapSize> Default for Column<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Clone + HeapSize> Column<T> {
    pub(crate) fn new(blank: T) -> Self {
        Self { pages: Vec::new(), blank, heap_size: 0 }
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> &T {
        let (page, slot) = page_and_slot(id);
        self.page(page).get(slot).unwrap_or(&self.blank)
    }

    /// The start of a page. The rest of it is blank.
    #[inline]
    pub(crate) fn page(&self, page: usize) -> &[T] {
        self.pages.get(page).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub(crate) fn update<R>(&mut self, id: u32, change: impl FnOnce(&mut T) -> R) -> R {
        let (page, slot) = page_and_slot(id);
        if slot >= self.page(page).len() {
            self.grow(page, slot + 1);
        }
        let value = &mut self.pages[page][slot];
        self.heap_size -= value.heap_size();
        let result = change(value);
        self.heap_size += value.heap_size();
        result
    }

    fn grow(&mut self, page: usize, len: usize) {
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, Vec::new);
        }
        let values = &mut self.pages[page];
        let old_capacity = values.capacity();
        values.reserve_exact(len.next_power_of_two() - values.len());
        values.resize(len, self.blank.clone());
        self.heap_size += (values.capacity() - old_capacity) * size_of::<T>();
    }

    pub(crate) fn set(&mut self, id: u32, value: T)
    where
        T: PartialEq,
    {
        if *self.get(id) != value {
            self.update(id, |old| *old = value);
        }
    }

    /// Changes every value that has memory of its own.
    pub(crate) fn update_all(&mut self, change: impl FnMut(&mut T))
    where
        T: Copy,
    {
        self.pages.iter_mut().flatten().for_each(change);
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.heap_size
    }
}

/// A list for every number, made for lists that mostly have one item.
#[derive(Debug)]
pub(crate) struct Lists<T> {
    pub(crate) first: Column<T>,
    pub(crate) rest: Column<Box<[T]>>,
}

impl<T: Copy + PartialEq + HeapSize> Lists<T> {
    /// `none` is a value that no list contains.
    pub(crate) fn new(none: T) -> Self {
        Self { first: Column::new(none), rest: Column::default() }
    }

    #[inline]
    pub(crate) fn first(&self, id: u32) -> Option<T> {
        Some(*self.first.get(id)).filter(|first| *first != self.first.blank)
    }

    #[inline]
    pub(crate) fn get(&self, id: u32) -> impl Iterator<Item = T> {
        self.first(id).into_iter().chain(self.rest.get(id).iter().copied())
    }

    pub(crate) fn set(&mut self, id: u32, list: &[T]) {
        let (first, rest) =
            list.split_first().map_or((self.first.blank, list), |(first, rest)| (*first, rest));
        self.first.set(id, first);
        self.rest.set(id, rest.into());
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.first.heap_size() + self.rest.heap_size()
    }
}
