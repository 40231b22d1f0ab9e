//! The documents that have one tag.

use roaring::RoaringBitmap;

use super::HeapSize;
use crate::DocId;

/// A bitmap spends some fifty bytes on each of its containers, which only a larger set repays.
const MAX_LIST_LEN: usize = 256;

#[derive(Debug, Clone)]
pub(crate) enum DocSet {
    One(DocId),
    List(Box<[DocId]>),
    Bitmap { len: u32, docs: Box<RoaringBitmap> },
}

impl Default for DocSet {
    fn default() -> Self {
        Self::List(Box::default())
    }
}

impl DocSet {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::List(docs) => docs.len(),
            Self::Bitmap { len, .. } => *len as usize,
        }
    }

    /// Adds a document that is not in the set.
    pub(crate) fn insert(&mut self, doc: DocId) {
        let list = match self {
            Self::One(other) => std::slice::from_ref(other),
            Self::List(docs) => docs,
            Self::Bitmap { len, docs } => return *len += u32::from(docs.insert(doc)),
        };
        let (before, after) = list.split_at(list.partition_point(|&other| other < doc));
        *self = if list.is_empty() {
            Self::One(doc)
        } else {
            Self::of([before, &[doc], after].concat())
        };
    }

    /// Removes a document that is in the set.
    pub(crate) fn remove(&mut self, doc: DocId) {
        match self {
            Self::One(_) => *self = Self::default(),
            Self::List(docs) => {
                *self = Self::of(docs.iter().copied().filter(|&other| other != doc).collect())
            }
            Self::Bitmap { len, docs } => {
                *len -= u32::from(docs.remove(doc));
                if *len as usize <= MAX_LIST_LEN / 2 {
                    *self = Self::of(docs.iter().collect());
                }
            }
        }
    }

    fn of(list: Vec<DocId>) -> Self {
        match list.len() {
            1 => Self::One(list[0]),
            ..=MAX_LIST_LEN => Self::List(list.into()),
            len => Self::Bitmap { len: len as u32, docs: Box::new(list.into_iter().collect()) },
        }
    }
}

impl HeapSize for DocSet {
    fn heap_size(&self) -> usize {
        match self {
            Self::One(_) => 0,
            Self::List(docs) => docs.heap_size(),
            // A container takes two bytes for each document, or a bit for each that it could hold.
            Self::Bitmap { len, docs } => {
                (2 * *len as usize).min((docs.max().unwrap_or(0) as usize | 0xffff) / 8)
            }
        }
    }
}
