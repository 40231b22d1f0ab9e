//! The index of a VECTOR field.

use std::cmp::Ordering;

use slotwise_search_query::query::Nearest;
use slotwise_search_query::schema::VectorOptions;

use crate::store::Bits;
use crate::{DocId, Pace, Raw, Rejection, Stopped};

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

pub(crate) struct VectorIndex {}

impl VectorIndex {
    pub(crate) fn new(options: &VectorOptions) -> Self { todo!() }
    pub(crate) fn parse(&self, values: &[Raw]) -> Result<Vectors, Rejection> { todo!() }
    /// Replaces the document's vectors. Those that have not changed cost only a comparison.
    pub(crate) fn put(&mut self, doc: DocId, vectors: Vectors) { todo!() }
    /// The document need not be there.
    pub(crate) fn remove(&mut self, doc: DocId) { todo!() }
    pub(crate) fn heap_size(&self) -> usize { todo!() }
    /// The K nearest documents, the nearest first. `break_tie` orders those at the same distance (by key).
    pub(crate) fn nearest(&self, query: &Nearest, among: Among, break_tie: &dyn Fn(DocId, DocId) -> Ordering, pace: Pace) -> Result<Vec<Near>, Stopped> { todo!() }
    /// The documents within `radius` of `vector`, in the order of their numbers.
    pub(crate) fn within(&self, vector: &[u8], radius: f64, epsilon: Option<f64>, pace: Pace) -> Result<Vec<Near>, Stopped> { todo!() }
}
