//! Reading a [frozen](crate::frozen) array.
//!
//! The reader goes up the indexes. An index ahead of the reader is *marked* once it has changed, and
//! is then passed over.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::{Array, Content, MAX_INDEX};
use crate::frozen::{Displaced, Portion};
use crate::{Gauge, Tally};

/// The indexes whose marks share a word.
const WORD: u64 = u128::BITS as u64;
/// A word's bytes, in a tree whose nodes are two thirds full.
const WORD_SIZE: usize = size_of::<(u64, u128)>() * 3 / 2;

pub(super) struct Unread {
    /// The indexes that the reader has yet to come to, of those that the array had.
    ahead: Range<u64>,
    marks: BTreeMap<u64, u128>,
    marks_tally: Tally,
    displaced: Displaced,
}

impl Unread {
    fn is_marked(&self, index: u64) -> bool {
        self.marks.get(&(index / WORD)).is_some_and(|word| word >> (index % WORD) & 1 == 1)
    }

    fn preserve(&mut self, index: u64, element: Option<Content>) {
        if self.ahead.contains(&index) && !self.is_marked(index) {
            *self.marks.entry(index / WORD).or_default() |= 1 << (index % WORD);
            self.marks_tally.set(self.marks.len() * WORD_SIZE);
            if let Some(element) = element {
                element.with_text(|text| self.displaced.push(text, index));
            }
        }
    }
}

impl Array {
    /// Fixes the elements as they are now, for [`read_frozen`](Self::read_frozen).
    pub fn freeze(&mut self, gauge: &Gauge) {
        self.frozen.begin(Unread {
            ahead: 0..self.len(),
            marks: BTreeMap::new(),
            marks_tally: Tally::new(gauge),
            displaced: Displaced::new(gauge),
        });
    }

    /// Visits a few more of the elements that were frozen, with their indexes. False once they have
    /// all been visited, which thaws the array.
    pub fn read_frozen(&mut self, mut visit: impl FnMut(u64, &[u8])) -> bool {
        let (mut unread, mut portion) =
            (self.frozen.take().expect("the array is frozen"), Portion::default());
        unread.displaced.take(&mut portion, |element, index| visit(index, element));
        let ahead = unread.ahead.clone();
        let mut elements = self
            .range(ahead.start.min(MAX_INDEX)..=MAX_INDEX)
            .take_while(|(index, _)| ahead.contains(index));
        unread.ahead.start = loop {
            match elements.next() {
                None => break ahead.end,
                Some((index, _)) if !portion.has_room() => break index,
                Some((index, _)) if unread.is_marked(index) => portion.count(0),
                Some((index, element)) => element.with_text(|text| {
                    portion.count(text.len());
                    visit(index, text);
                }),
            }
        };
        drop(elements);
        unread.marks.extract_if(..unread.ahead.start / WORD, |_, _| true).for_each(drop);
        unread.marks_tally.set(unread.marks.len() * WORD_SIZE);
        *self.frozen = (!unread.ahead.is_empty() || !unread.displaced.is_empty()).then_some(unread);
        self.frozen.is_some()
    }

    /// Takes the elements and the cursor of `other`. Unlike an assignment, this keeps an array frozen.
    pub fn replace(&mut self, other: Self) {
        self.preserve_range(0..=MAX_INDEX);
        let frozen = std::mem::take(&mut self.frozen);
        *self = Self { frozen, ..other };
        self.with_unread(|array, unread| {
            array.range(0..=MAX_INDEX).for_each(|(index, _)| unread.preserve(index, None));
        });
    }

    /// Must precede setting the element at `index`.
    #[inline(never)]
    pub(super) fn preserve(&mut self, index: u64) {
        self.with_unread(|array, unread| unread.preserve(index, array.get(index)));
    }

    /// Must precede removing the elements at `indexes`.
    #[inline(never)]
    pub(super) fn preserve_range(&mut self, indexes: RangeInclusive<u64>) {
        self.with_unread(|array, unread| {
            array.range(indexes).for_each(|(index, element)| unread.preserve(index, Some(element)));
        });
    }

    fn with_unread(&mut self, work: impl FnOnce(&Self, &mut Unread)) {
        if let Some(mut unread) = self.frozen.take() {
            work(self, &mut unread);
            *self.frozen = Some(unread);
        }
    }
}
