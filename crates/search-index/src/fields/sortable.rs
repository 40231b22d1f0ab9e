//! The text by which a SORTABLE field sorts.

use crate::DocId;
use crate::store::{Column, Interner};

const NONE: u32 = u32::MAX;

/// Keeps each text once, since a field that is sorted or grouped by often has few.
#[derive(Debug)]
pub(crate) struct SortableTexts {
    ids: Column<u32>,
    /// With the number of documents that have each.
    texts: Interner<u32>,
}

impl SortableTexts {
    pub(crate) fn new() -> Self {
        Self { ids: Column::new(NONE), texts: Interner::default() }
    }

    #[inline]
    pub(crate) fn get(&self, doc: DocId) -> Option<&[u8]> {
        let id = *self.ids.get(doc);
        (id != NONE).then(|| self.texts.name(id))
    }

    pub(crate) fn put(&mut self, doc: DocId, text: Option<&[u8]>) {
        if self.get(doc) == text {
            return;
        }
        let old = *self.ids.get(doc);
        if old != NONE {
            self.texts.update(old, |count| *count -= 1);
            if *self.texts.value(old) == 0 {
                self.texts.remove(old);
            }
        }
        let new = text.map(|text| self.texts.find(text).unwrap_or_else(|| self.texts.add(text)));
        if let Some(new) = new {
            self.texts.update(new, |count| *count += 1);
        }
        self.ids.set(doc, new.unwrap_or(NONE));
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.ids.heap_size() + self.texts.heap_size()
    }
}
