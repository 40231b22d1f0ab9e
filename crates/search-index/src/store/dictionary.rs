//! Terms, by their text and in order.

use std::ops::ControlFlow;

use super::{HeapSize, Interner, Sorted};

#[derive(Debug)]
pub(crate) struct Dictionary<V> {
    terms: Interner<V>,
    order: Sorted<u32>,
    additions: u64,
}

impl<V: Clone + Default + HeapSize> Default for Dictionary<V> {
    fn default() -> Self {
        Self { terms: Interner::default(), order: Sorted::default(), additions: 0 }
    }
}

impl<V: Clone + Default + HeapSize> Dictionary<V> {
    pub(crate) fn len(&self) -> usize {
        self.terms.len()
    }

    /// How many times a term has been added.
    pub(crate) fn additions(&self) -> u64 {
        self.additions
    }

    #[inline]
    pub(crate) fn find(&self, term: &[u8]) -> Option<u32> {
        self.terms.find(term)
    }

    pub(crate) fn get(&self, term: &[u8]) -> Option<&V> {
        self.find(term).map(|id| self.value(id))
    }

    #[inline]
    pub(crate) fn find_or_add(&mut self, term: &[u8]) -> u32 {
        self.find(term).unwrap_or_else(|| {
            let id = self.terms.add(term);
            self.order.insert(id, |&other| self.terms.name(other) < term);
            self.additions += 1;
            id
        })
    }

    pub(crate) fn remove(&mut self, id: u32) {
        let term = self.terms.name(id);
        self.order.remove(|&other| self.terms.name(other) < term);
        self.terms.remove(id);
    }

    #[inline]
    pub(crate) fn value(&self, id: u32) -> &V {
        self.terms.value(id)
    }

    #[inline]
    pub(crate) fn update<R>(&mut self, id: u32, change: impl FnOnce(&mut V) -> R) -> R {
        self.terms.update(id, change)
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = &[u8]> {
        self.order.iter().map(|id| self.terms.name(id))
    }

    /// About so many terms, evenly spaced, or all of them.
    pub(crate) fn sample(&self, count: usize) -> impl Iterator<Item = &[u8]> {
        let step = self.len().div_ceil(count.max(1)).max(1);
        self.order.iter().step_by(step).take(count).map(|id| self.terms.name(id))
    }

    /// Visits the terms in order, from `first` on. To skip all the terms that begin as one does, `visit` gives the
    /// length of that beginning.
    pub(crate) fn scan<'a, B>(
        &'a self,
        first: &[u8],
        mut visit: impl FnMut(&'a [u8], &'a V) -> ControlFlow<B, Option<usize>>,
    ) -> ControlFlow<B> {
        let mut place = self.order.find(|&id| self.terms.name(id) < first);
        while let Some(id) = self.order.next(&mut place) {
            let term = self.terms.name(id);
            if let Some(len) = visit(term, self.terms.value(id))? {
                let is_skipped = |other: &[u8]| other[..len.min(other.len())] <= term[..len];
                place = self.order.find_from(place, |&id| is_skipped(self.terms.name(id)));
            }
        }
        ControlFlow::Continue(())
    }

    /// Includes the values.
    pub(crate) fn heap_size(&self) -> usize {
        self.terms.heap_size() + self.order.heap_size()
    }
}
