//! The index of a VECTOR field.
//!
//! FLAT keeps the vectors in rows, and HNSW also links them in a graph. A document may have
//! several vectors, and is then as near to a query as the nearest of them.

mod codec;
mod search;
mod storage;
#[cfg(test)]
mod tests;

use codec::Codec;
use slotwise_hnsw::Id;
use slotwise_search_query::schema::VectorOptions;
use storage::{Owner, Storage};

use crate::store::{Bits, Lists};
use crate::{DocId, Raw, Rejection};

/// The documents that a search may find.
#[derive(Clone, Copy)]
pub(crate) enum Among<'a> {
    All,
    Only(&'a Bits),
    Except(&'a Bits),
}

/// A document, and the distance of its nearest vector from a query.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Near {
    pub(crate) doc: DocId,
    pub(crate) distance: f64,
}

/// A document's vectors, checked and encoded. The default has none.
#[derive(Default)]
pub(crate) struct Vectors(Vec<u8>);

pub(crate) struct VectorIndex {
    codec: Codec,
    storage: Storage,
    /// The vectors of each document.
    ids: Lists<Id>,
    /// How many documents have any.
    documents: usize,
}

impl VectorIndex {
    pub(crate) fn new(options: &VectorOptions) -> Self {
        let codec = Codec::new(options);
        let storage = Storage::new(codec, &options.algorithm);
        Self { codec, storage, ids: Lists::new(Id::MAX), documents: 0 }
    }

    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Vectors, Rejection> {
        let mut encoded = Vec::new();
        values.iter().try_for_each(|value| self.codec.encode(value, &mut encoded))?;
        Ok(Vectors(encoded))
    }

    /// Replaces the document's vectors. Those that have not changed cost only a comparison.
    pub(crate) fn put(&mut self, doc: DocId, vectors: Vectors) {
        let vectors = vectors.0.chunks_exact(self.codec.size());
        let mut ids = Vec::from_iter(self.ids.get(doc));
        self.documents += usize::from(vectors.len() > 0);
        self.documents -= usize::from(!ids.is_empty());
        while ids.len() > vectors.len() {
            self.remove_vector(doc, ids.len() - 1, &mut ids);
            ids.pop();
        }
        for (position, vector) in vectors.enumerate() {
            match ids.get(position) {
                Some(&id) if self.storage.vector(id) == vector => continue,
                Some(_) => self.remove_vector(doc, position, &mut ids),
                None => ids.push(Id::MAX),
            }
            ids[position] = self.storage.push(vector, Owner { doc, position: position as u32 });
        }
        self.ids.set(doc, &ids);
    }

    /// The document need not be there.
    pub(crate) fn remove(&mut self, doc: DocId) {
        self.put(doc, Vectors::default());
    }

    /// `ids` are the document's, which the caller stores afterwards.
    fn remove_vector(&mut self, doc: DocId, position: usize, ids: &mut [Id]) {
        let id = ids[position];
        let Some(moved) = self.storage.swap_remove(id) else { return };
        match moved.position as usize {
            position if moved.doc == doc => ids[position] = id,
            0 => self.ids.first.set(moved.doc, id),
            position => self.ids.rest.update(moved.doc, |rest| rest[position - 1] = id),
        }
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.storage.heap_size() + self.ids.heap_size()
    }
}
