//! A partition's terms and tags, which other shards read when they plan a query.

use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::RwLock;
use slotwise_search_query::query::Pattern;
use slotwise_search_query::schema::FieldId;

pub type SharedVocabulary = Arc<RwLock<Vocabulary>>;

pub struct Vocabulary {}

impl Vocabulary {
    pub fn document_count(&self) -> usize { todo!() }
    /// How many documents have the word in one of `fields`, or in any.
    pub fn word_count(&self, word: &[u8], fields: Option<&[FieldId]>) -> usize { todo!() }
    /// Visits the words that match, in byte order, each with its number of documents. `Prefix(vec![])` gives all.
    pub fn words(&self, pattern: &Pattern, visit: &mut dyn FnMut(&[u8], usize) -> ControlFlow<()>) { todo!() }
    /// A field's tags, in byte order.
    pub fn tags(&self, field: FieldId) -> impl Iterator<Item = &[u8]> { std::iter::empty() }
}
