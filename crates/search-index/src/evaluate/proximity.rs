//! How close together a document has the words of a query.

use std::ops::Range;

use slotwise_search_query::query::Proximity;

use super::Window;
use super::matcher::{Kind, Matcher};

/// For each of a node's children that matched by words, where those are in one document.
#[derive(Debug, Default)]
pub(super) struct Positions {
    all: Vec<u32>,
    /// Each is sorted, and not empty.
    lists: Vec<Range<usize>>,
}

impl Positions {
    /// Gives a bound on the work of this and of what is then asked.
    pub(super) fn load<'a, 'b: 'a>(
        &mut self,
        children: impl IntoIterator<Item = &'a Matcher<'b>>,
        window: Window,
        slot: usize,
    ) -> usize {
        self.all.clear();
        self.lists.clear();
        let mut work = 0;
        for child in children {
            let start = self.all.len();
            work += self.add(child, window, slot);
            if self.all.len() > start {
                self.all[start..].sort_unstable();
                self.lists.push(start..self.all.len());
            }
        }
        work + self.all.len() * self.lists.len()
    }

    /// Gives the number of nodes that it visited.
    fn add(&mut self, matcher: &Matcher, window: Window, slot: usize) -> usize {
        1 + match &matcher.kind {
            Kind::Term(term) => {
                if let Some(posting) = term.posting(window.doc(slot)) {
                    self.all.extend(
                        posting
                            .occurrences()
                            .filter(|it| term.fields.contains(it.field))
                            .map(|it| it.position),
                    );
                }
                0
            }
            Kind::All(all) if all.matches.contains(slot) => {
                all.children.iter().map(|it| self.add(it, window, slot)).sum()
            }
            Kind::Any(any) => any.active().map(|child| self.add(child, window, slot)).sum(),
            Kind::Optional(child) => self.add(child, window, slot),
            Kind::All(_) | Kind::Filter(..) | Kind::Not(_) => 0,
        }
    }

    /// Uses up the lists.
    pub(super) fn are_near(&mut self, proximity: Proximity) -> bool {
        if self.lists.len() < 2 {
            return true;
        }
        let widest = proximity.slop.unwrap_or(u32::MAX).saturating_add(self.lists.len() as u32 - 1);
        if proximity.is_ordered { self.follow_within(widest) } else { self.lie_within(widest) }
            .is_some()
    }

    /// For each start, takes from each later list the first position after the one before.
    fn follow_within(&mut self, widest: u32) -> Option<()> {
        let (first, later) = self.lists.split_first_mut()?;
        for &start in &self.all[first.clone()] {
            let mut last = start;
            for list in later.iter_mut() {
                list.start = list.clone().find(|&index| self.all[index] > last)?;
                last = self.all[list.start];
            }
            if last - start <= widest {
                return Some(());
            }
        }
        None
    }

    /// Slides over the lists, always dropping the earliest position. One word alone does not match for all of them.
    fn lie_within(&mut self, widest: u32) -> Option<()> {
        let mut latest = self.lists.iter().map(|list| self.all[list.start]).max()?;
        loop {
            let earliest =
                (0..self.lists.len()).min_by_key(|&index| self.all[self.lists[index].start])?;
            let first = self.all[self.lists[earliest].start];
            let is_near = |position: &u32| (1..=widest).contains(&(position - first));
            // If all lists are at the same word, one of them must have another close by.
            let has_another = |list: &Range<usize>| {
                self.all[list.clone()].iter().find(|&&it| it > first).is_some_and(is_near)
            };
            if is_near(&latest) || latest == first && self.lists.iter().any(has_another) {
                return Some(());
            }
            self.lists[earliest].start += 1;
            latest = latest.max(self.all[self.lists[earliest].clone().next()?]);
        }
    }

    /// The root of the sum of the squared distances between neighbouring lists.
    pub(super) fn spread(&self) -> u32 {
        let distance = |pair: &[Range<usize>]| {
            let (mut left, mut right, mut least) =
                (&self.all[pair[0].clone()], &self.all[pair[1].clone()], u32::MAX);
            while let ([first, ..], [second, ..], 2..) = (left, right, least) {
                least = least.min(first.abs_diff(*second));
                if first < second { left = &left[1..] } else { right = &right[1..] }
            }
            u64::from(least)
        };
        self.lists.windows(2).map(distance).fold(0, |sum, it| (it * it).saturating_add(sum)).isqrt()
            as u32
    }
}
