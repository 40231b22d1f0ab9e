//! One shard's documents.

use std::ops::ControlFlow;
use std::sync::Arc;

use slotwise_search_query::schema::{FieldId, Schema};

use crate::*;

/// The server's settings that decide how text is indexed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    /// Shorter words, in bytes, get no stem.
    pub min_stem_len: usize,
    /// Shorter words, in bytes, get no phonetic code.
    pub min_phonetic_len: usize,
    /// How far apart the texts of a field with several values are.
    pub multi_text_slop: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { min_stem_len: 4, min_phonetic_len: 3, multi_text_slop: 100 }
    }
}

/// Figures for FT.INFO, which add up over partitions. Sizes are in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Statistics {
    pub documents: usize,
    /// How many document numbers have been handed out.
    pub max_doc_id: usize,
    /// Entries in the postings of terms, tags and numbers.
    pub records: usize,
    pub blocks: usize,
    /// Positions of words.
    pub offsets: usize,
    pub inverted_size: usize,
    pub text_overhead_size: usize,
    pub tag_overhead_size: usize,
    pub document_table_size: usize,
    pub key_table_size: usize,
    pub sortable_size: usize,
    pub vector_size: usize,
    pub shape_size: usize,
}

impl Statistics {
    pub fn total_size(&self) -> usize { todo!() }
}
impl std::ops::AddAssign for Statistics { fn add_assign(&mut self, other: Self) { todo!() } }

pub struct Partition {}

/// How many different terms the vocabularies have between them (FT.INFO's `num_terms`).
impl Vocabulary { pub fn distinct_terms(vocabularies: &[SharedVocabulary]) -> usize { todo!() } }

impl Partition {
    pub fn new(schema: Arc<Schema>, settings: Settings) -> Self { todo!() }
    /// Takes a schema with more fields or synonyms. A document gains them when it is next put.
    pub fn alter(&mut self, schema: Arc<Schema>) { todo!() }
    pub fn schema(&self) -> &Arc<Schema> { todo!() }
    pub fn vocabulary(&self) -> &SharedVocabulary { todo!() }
    /// Adds or updates a document. A rejected one is removed.
    pub fn put(&mut self, key: &[u8], document: &Document) -> Result<(), Rejection> { todo!() }
    pub fn remove(&mut self, key: &[u8]) -> bool { todo!() }
    pub fn len(&self) -> usize { todo!() }
    pub fn is_empty(&self) -> bool { todo!() }
    pub fn find(&self, key: &[u8]) -> Option<DocId> { todo!() }
    pub fn key(&self, doc: DocId) -> &[u8] { todo!() }
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> { std::iter::empty() }
    pub fn payload(&self, doc: DocId) -> Option<&[u8]> { todo!() }
    /// Whether `sort_value` and `Order::Field` serve the field: it is NUMERIC, or SORTABLE.
    pub fn has_column(&self, field: FieldId) -> bool { todo!() }
    /// The field's first value. Text is in lower case, unless the field is UNF.
    pub fn sort_value(&self, field: FieldId, doc: DocId) -> Option<SortValue<'_>> { todo!() }
    pub fn statistics(&self) -> Statistics { todo!() }

    /// Counts the matches, and gives the first `limit` in `order`. A KNN query gives its K nearest,
    /// nearest first, whatever the order and the limit.
    pub fn search(&self, plan: &Plan, now: u64, order: Order, limit: usize, pace: Pace) -> Result<Found, Stopped> { todo!() }
    /// Visits the matches in no stated order, until `visit` breaks. Those of a KNN query are its K nearest.
    pub fn visit(&self, plan: &Plan, now: u64, pace: Pace, visit: &mut dyn FnMut(&Hit) -> ControlFlow<()>) -> Result<(), Stopped> { todo!() }
    /// How the score of each hit comes about.
    pub fn explain(&self, plan: &Plan, hits: &[Hit], pace: Pace) -> Result<Vec<Explanation>, Stopped> { todo!() }
}
