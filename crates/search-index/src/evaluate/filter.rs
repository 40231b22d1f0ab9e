//! Sets of documents that need no cursor: tags, ranges, circles and the like.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use roaring::RoaringBitmap;

use super::Window;
use crate::DocId;
use crate::fields::{Key, NumberIndex};
use crate::store::{Bits, DocSet, Mask, PAGE};

#[derive(Debug, Clone)]
pub(super) enum Filter<'a> {
    Everything,
    /// Sorted.
    List(Cow<'a, [DocId]>),
    /// `per_page` is how many documents it has in an average page.
    Bitmap {
        docs: &'a RoaringBitmap,
        per_page: usize,
    },
    Bits(Bits),
    /// Looks at each candidate's numbers, which for a wide range is quicker than to list the matches.
    Scan(&'a NumberIndex, RangeInclusive<Key>),
}

impl<'a> Filter<'a> {
    pub(super) fn of_set(set: &'a DocSet) -> Self {
        match set {
            DocSet::One(doc) => Self::List(std::slice::from_ref(doc).into()),
            DocSet::List(docs) => Self::List(Cow::Borrowed(docs)),
            DocSet::Bitmap { len, docs } => Self::of_bitmap(docs, *len as usize),
        }
    }

    pub(super) fn of_bitmap(docs: &'a RoaringBitmap, len: usize) -> Self {
        Self::Bitmap { docs, per_page: len / (docs.max().unwrap_or(0) as usize / PAGE + 1) }
    }

    pub(super) fn of_docs(docs: impl Iterator<Item = DocId>) -> Self {
        let mut docs: Vec<_> = docs.collect();
        docs.sort_unstable();
        docs.dedup();
        Self::List(docs.into())
    }

    /// No match lies between `from` and the result.
    #[inline]
    pub(super) fn next(&self, from: DocId) -> Option<DocId> {
        match self {
            Self::Everything | Self::Scan(..) => Some(from),
            Self::List(docs) => docs.get(docs.partition_point(|&doc| doc < from)).copied(),
            Self::Bitmap { docs, .. } => docs.range(from..).next(),
            Self::Bits(bits) => bits.next(from),
        }
    }

    pub(super) fn contains(&self, doc: DocId) -> bool {
        match self {
            Self::Scan(numbers, range) => numbers.keys.get(doc).any(|key| range.contains(&key)),
            Self::Bits(bits) => bits.contains(doc),
            _ => self.next(doc) == Some(doc),
        }
    }

    /// Adds the candidates that match to `out`.
    pub(super) fn select(&self, window: Window, candidates: &Mask, out: &mut Mask) {
        let base = window.doc(0);
        match self {
            Self::Everything => out.add(candidates),
            Self::List(docs) => {
                let docs = docs[docs.partition_point(|&doc| doc < window.start)..].iter();
                let slots =
                    docs.take_while(|&&doc| doc < window.end).map(|&doc| (doc - base) as usize);
                slots.filter(|&slot| candidates.contains(slot)).for_each(|slot| out.insert(slot));
            }
            Self::Bitmap { docs, per_page }
                if *per_page > 64 && candidates.len() < per_page / 8 =>
            {
                out.add_filtered(candidates, |slot| docs.contains(window.doc(slot)));
            }
            Self::Bitmap { docs, .. } => {
                let mut members = Mask::EMPTY;
                docs.range(window.start..window.end)
                    .for_each(|doc| members.insert((doc - base) as usize));
                out.add_intersection(candidates, &members);
            }
            Self::Bits(bits) => out.add_intersection(candidates, bits.page(window.page())),
            Self::Scan(numbers, range) => scan(numbers, range, window, candidates, out),
        }
    }
}

fn scan(
    numbers: &NumberIndex,
    range: &RangeInclusive<Key>,
    window: Window,
    candidates: &Mask,
    out: &mut Mask,
) {
    let Some(width) = range.end().checked_sub(*range.start()) else { return };
    let is_within = |key: Key| key.wrapping_sub(*range.start()) <= width;
    if !numbers.keys.rest.page(window.page()).is_empty() {
        return out
            .add_filtered(candidates, |slot| numbers.keys.get(window.doc(slot)).any(is_within));
    }
    let keys = numbers.keys.first.page(window.page());
    out.add_filtered(candidates, |slot| keys.get(slot).is_some_and(|&key| is_within(key)));
}
