//! The documents' keys, and what else belongs to no field.

use crate::fields::NumberIndex;
use crate::store::{Bits, Column, Interner, leading_bytes};
use crate::{DocId, Document, Statistics};

/// Bounds how often the common prefix can shrink, which takes a pass over all ranks.
const MAX_PREFIX_LEN: usize = 128;

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) keys: Interner<()>,
    pub(crate) live: Bits,
    /// What every key so far has begun with.
    prefix: Vec<u8>,
    /// Each key's eight bytes after that prefix. Ties go by key, and these settle nearly all without a look at it.
    pub(crate) ranks: Column<u64>,
    pub(crate) scores: Column<f32>,
    /// The first millisecond in which each document no longer matches.
    pub(crate) expiries: NumberIndex,
    pub(crate) payloads: Column<Box<[u8]>>,
}

impl Table {
    pub(crate) fn new() -> Self {
        Self {
            keys: Interner::default(),
            live: Bits::default(),
            prefix: Vec::new(),
            ranks: Column::default(),
            scores: Column::new(1.0),
            expiries: NumberIndex::new(true),
            payloads: Column::default(),
        }
    }

    pub(crate) fn put(&mut self, key: &[u8], document: &Document) -> DocId {
        let doc = self.keys.find(key).unwrap_or_else(|| self.add(key));
        self.scores.set(doc, document.score);
        self.expiries.put(doc, document.expiry.map(|last| last.saturating_add(1)).as_slice());
        self.payloads.set(doc, document.payload.as_deref().unwrap_or_default().into());
        doc
    }

    fn add(&mut self, key: &[u8]) -> DocId {
        if self.keys.len() == 0 {
            self.prefix = key[..key.len().min(MAX_PREFIX_LEN)].to_vec();
        } else if !key.starts_with(&self.prefix) {
            let dropped = self
                .prefix
                .split_off(self.prefix.iter().zip(key).take_while(|(old, new)| old == new).count());
            let (head, shift) = (leading_bytes(&dropped), 8 * dropped.len() as u32);
            self.ranks.update_all(|rank| *rank = head | rank.unbounded_shr(shift));
        }
        let doc = self.keys.add(key);
        self.live.insert(doc);
        self.ranks.update(doc, |rank| *rank = leading_bytes(&key[self.prefix.len()..]));
        doc
    }

    pub(crate) fn remove(&mut self, doc: DocId) {
        self.keys.remove(doc);
        self.live.remove(doc);
        self.expiries.put(doc, &[]);
        self.payloads.set(doc, Box::default());
    }

    pub(crate) fn count_into(&self, statistics: &mut Statistics) {
        statistics.documents += self.keys.len();
        statistics.max_doc_id += self.keys.end();
        statistics.key_table_size += self.keys.heap_size() + self.ranks.heap_size();
        statistics.document_table_size += self.live.heap_size()
            + self.scores.heap_size()
            + self.expiries.heap_size()
            + self.payloads.heap_size();
    }
}
