//! A query together with the statistics of the whole index.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use slotwise_search_query::query::Query;
use slotwise_search_query::schema::{FieldId, Language, Schema};

use crate::{Scorer, SharedVocabulary};

#[derive(Debug, Clone)]
pub struct PlanOptions {
    /// `None` if nobody looks at the scores, which are then zero.
    pub scorer: Option<Scorer>,
    pub tanh_factor: u64,
    /// What HAMMING compares the documents' payloads with.
    pub payload: Vec<u8>,
    /// `None` stands for the schema's.
    pub language: Option<Language>,
    /// The most terms that a pattern stands for.
    pub max_expansions: usize,
    /// INKEYS.
    pub keys: Option<Vec<Vec<u8>>>,
    pub deadline: Option<Instant>,
}

impl Default for PlanOptions {
    fn default() -> Self { todo!() }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PlanError {
    TimedOut,
    /// The text of the error reply.
    Invalid(String),
}

/// A word of a text, for highlights and summaries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    pub range: Range<usize>,
    pub is_stop_word: bool,
    /// Which of the query's terms the word matches, if any.
    pub term: Option<usize>,
}

/// Is `Send` and `Sync`.
pub struct Plan {}

impl Plan {
    pub fn new(query: &Query, schema: &Arc<Schema>, options: PlanOptions, vocabularies: &[SharedVocabulary]) -> Result<Self, PlanError> { todo!() }
    /// The names under which the query yields distances, in the order of [`Hit::distances`](crate::Hit::distances).
    pub fn distance_names(&self) -> &[Vec<u8>] { todo!() }
    /// The K of a KNN query.
    pub fn nearest_count(&self) -> Option<usize> { todo!() }
    pub fn scorer(&self) -> Option<Scorer> { todo!() }
    /// Whether a pattern had more than `max_expansions` terms.
    pub fn is_cut_short(&self) -> bool { todo!() }
    /// The words of a text in `field`.
    pub fn words(&self, field: FieldId, text: &[u8], language: Option<Language>) -> Vec<Word> { todo!() }
}
