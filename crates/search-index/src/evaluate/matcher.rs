//! A plan's steps, bound to one partition's data.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use slotwise_search_query::query::Proximity;

use super::filter::Filter;
use super::{Window, proximity};
use crate::fields::TextFields;
use crate::meter::Meter;
use crate::store::{Cursor, Mask, Occurrences, Posting, SHORT_FIELDS};
use crate::{DocId, Stopped};

/// Moves forward only. After `select`, it can tell how the window's documents matched, until the next `next`.
#[derive(Debug, Clone)]
pub(super) struct Matcher<'a> {
    pub(super) kind: Kind<'a>,
    pub(super) weight: f64,
    /// About how many documents match.
    pub(super) estimate: usize,
}

#[derive(Debug, Clone)]
pub(super) enum Kind<'a> {
    Filter(Filter<'a>, Merit<'a>),
    Term(Box<Term<'a>>),
    All(Box<All<'a>>),
    Any(Box<Any<'a>>),
    Not(Box<Matcher<'a>>),
    Optional(Box<Matcher<'a>>),
}

/// What a filter adds to the score of its matches.
#[derive(Debug, Clone, Copy)]
pub(super) enum Merit<'a> {
    None,
    /// That of a number or a place.
    Value,
    /// That of a tag or of `*`, which count as a term that occurs once.
    Term {
        name: &'a [u8],
        idf: f64,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Term<'a> {
    pub(super) text: &'a [u8],
    pub(super) idf: f64,
    pub(super) cursor: Cursor<'a>,
    pub(super) fields: &'a TextFields,
    /// The frequency of a single occurrence, by field. `None` under NOFREQS.
    pub(super) frequencies: Option<[u32; SHORT_FIELDS]>,
    /// Those of the window's matches.
    pub(super) postings: Vec<Posting<'a>>,
    /// Where in those the last look-up ended.
    pub(super) hint: Cell<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct All<'a> {
    /// In the query's order, so that every partition adds up scores alike.
    pub(super) children: Vec<Matcher<'a>>,
    /// The children's indexes, from the one with the fewest matches.
    pub(super) by_estimate: Vec<usize>,
    pub(super) proximity: Option<Proximity>,
    pub(super) matches: Mask,
}

#[derive(Debug, Clone)]
pub(super) struct Any<'a> {
    pub(super) children: Vec<Matcher<'a>>,
    /// Whether these are a pattern's terms, of which only the best scores.
    pub(super) is_expansion: bool,
    /// The indexes of the children that had a part in the window, in order.
    pub(super) active: Vec<usize>,
    /// Those of the other children, each after a document before which it has no match.
    pub(super) waiting: BinaryHeap<Reverse<(DocId, usize)>>,
}

impl Matcher<'_> {
    /// Skips the documents before `from`. No match lies between that and the result.
    pub(super) fn next(&mut self, from: DocId) -> Option<DocId> {
        match &mut self.kind {
            Kind::Filter(filter, _) => filter.next(from),
            Kind::Term(term) => {
                term.cursor.seek(from);
                Some(term.cursor.posting.doc).filter(|&doc| doc != DocId::MAX)
            }
            Kind::All(all) => {
                all.by_estimate.iter().try_fold(from, |from, &index| all.children[index].next(from))
            }
            Kind::Any(any) => any.next(from),
            Kind::Not(_) | Kind::Optional(_) => Some(from),
        }
    }

    /// Adds the candidates that match to `out`.
    pub(super) fn select(
        &mut self,
        window: Window,
        candidates: &Mask,
        out: &mut Mask,
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        match &mut self.kind {
            Kind::Filter(filter, _) => {
                filter.select(window, candidates, out);
                meter.charge(32 + self.estimate.min(window.len()) / 2)
            }
            Kind::Term(term) => meter.charge(32 + term.select(window, candidates, out)),
            Kind::All(all) => {
                all.select(window, candidates, meter)?;
                out.add(&all.matches);
                Ok(())
            }
            Kind::Any(any) => {
                any.activate(window);
                any.active.iter().try_for_each(|&index| {
                    any.children[index].select(window, candidates, out, meter)
                })
            }
            Kind::Not(child) => {
                let mut excluded = Mask::EMPTY;
                child.select(window, candidates, &mut excluded, meter)?;
                out.add_difference(candidates, &excluded);
                Ok(())
            }
            Kind::Optional(child) => {
                out.add(candidates);
                child.select(window, candidates, out, meter)
            }
        }
    }

    /// Whether one of the last `select`'s candidates matched.
    pub(super) fn has_matched(&self, window: Window, slot: usize) -> bool {
        match &self.kind {
            Kind::Filter(filter, _) => filter.contains(window.doc(slot)),
            Kind::Term(term) => term.posting(window.doc(slot)).is_some(),
            Kind::All(all) => all.matches.contains(slot),
            Kind::Any(any) => any.active().any(|child| child.has_matched(window, slot)),
            Kind::Not(child) => !child.has_matched(window, slot),
            Kind::Optional(_) => true,
        }
    }
}

impl<'a> Term<'a> {
    /// Gives the work that it took.
    fn select(&mut self, window: Window, candidates: &Mask, out: &mut Mask) -> usize {
        self.postings.clear();
        self.hint.set(0);
        let (mut cursor, base, mut work) = (self.cursor, window.doc(0), 0);
        cursor.seek(window.start);
        while cursor.posting.doc < window.end {
            let slot = (cursor.posting.doc - base) as usize;
            if candidates.contains(slot) {
                if self.fields.admit(&cursor.posting) {
                    self.postings.push(cursor.posting);
                    out.insert(slot);
                }
                cursor.step();
            } else {
                let Some(slot) = candidates.next(slot) else { break };
                cursor.seek(window.doc(slot));
            }
            work += 2;
        }
        self.cursor = cursor;
        work
    }

    /// Is quick for documents that are asked for in order.
    #[inline]
    pub(super) fn posting(&self, doc: DocId) -> Option<&Posting<'a>> {
        let mut index = self.hint.get();
        if index > 0 && self.postings[index - 1].doc >= doc {
            index = self.postings.partition_point(|posting| posting.doc < doc);
        }
        index += self.postings[index..].iter().take_while(|posting| posting.doc < doc).count();
        self.hint.set(index);
        self.postings.get(index).filter(|posting| posting.doc == doc)
    }

    #[inline]
    pub(super) fn frequency(&self, posting: &Posting) -> u32 {
        match (&self.frequencies, posting.occurrences) {
            (None, _) => 1,
            (Some(by_field), Occurrences::Short(only)) => by_field[usize::from(only.field)],
            (Some(_), Occurrences::Long { frequency, .. }) => frequency,
        }
    }
}

impl All<'_> {
    fn select(
        &mut self,
        window: Window,
        candidates: &Mask,
        meter: &mut Meter,
    ) -> Result<(), Stopped> {
        let mut masks = [Mask::EMPTY; 2];
        let [mut left, mut kept] = masks.each_mut();
        self.matches.clear();
        for (turn, &index) in self.by_estimate.iter().enumerate() {
            self.children[index].select(
                window,
                if turn == 0 { candidates } else { left },
                kept,
                meter,
            )?;
            if kept.is_empty() {
                return Ok(());
            }
            std::mem::swap(&mut left, &mut kept);
            kept.clear();
        }
        let Some(proximity) = self.proximity else {
            self.matches.add(left);
            return Ok(());
        };
        let mut positions = proximity::Positions::default();
        for slot in left.slots() {
            meter.charge(positions.load(&self.children, window, slot))?;
            if positions.are_near(proximity) {
                self.matches.insert(slot);
            }
        }
        Ok(())
    }
}

impl<'a> Any<'a> {
    pub(super) fn active(&self) -> impl Iterator<Item = &Matcher<'a>> {
        self.active.iter().map(|&index| &self.children[index])
    }

    fn next(&mut self, from: DocId) -> Option<DocId> {
        for index in self.active.drain(..) {
            if let Some(doc) = self.children[index].next(from) {
                self.waiting.push(Reverse((doc, index)));
            }
        }
        loop {
            let mut first = self.waiting.peek_mut()?;
            let Reverse((doc, index)) = *first;
            if doc >= from {
                return Some(doc);
            }
            match self.children[index].next(from) {
                Some(doc) => *first = Reverse((doc, index)),
                None => _ = PeekMut::pop(first),
            }
        }
    }

    fn activate(&mut self, window: Window) {
        self.next(window.start);
        while let Some(first) = self.waiting.peek_mut().filter(|first| first.0.0 < window.end) {
            self.active.push(PeekMut::pop(first).0.1);
        }
        self.active.sort_unstable();
    }
}
