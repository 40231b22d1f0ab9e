//! What a pipeline reads its first rows from.

use std::cmp::Ordering;

use crate::{Text, Value};

/// Something that a pipeline wants to know of each document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// One of [`Inputs::given`](crate::Inputs::given). These are the first sources, in their order.
    Given(usize),
    /// What the index keeps of a SORTABLE field.
    Sortable(Text),
    /// What the key holds: a field of the schema, a hash's field, a JSON path or `__key`.
    Stored(Text),
    /// `LOAD *`, as a [`Value::Map`].
    Everything,
    /// The document's words that the query matches, as a [`Value::List`].
    MatchedTerms,
}

pub trait Document {
    fn key(&self) -> &[u8];

    /// Where no step orders them, documents with lower ranks come first, and ties go by key.
    fn rank(&self) -> f64;

    /// The value of `Pipeline::sources()[source]`. It is asked for only when a step needs it.
    fn read(&mut self, source: usize) -> Option<Value>;
}

/// A document that has been read whole, so that it can leave its shard.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Record {
    pub key: Text,
    pub rank: f64,
    /// One for each source.
    pub values: Vec<Option<Value>>,
}

impl Record {
    /// Reads all of a document, for a pipeline with so many sources.
    pub fn of(document: &mut impl Document, sources: usize) -> Self {
        let values = (0..sources).map(|source| document.read(source)).collect();
        Self { key: Text::new(document.key()), rank: document.rank(), values }
    }

    /// By rank, and then by key.
    pub fn compare(&self, other: &Self) -> Ordering {
        compare_places(self, other)
    }
}

impl Document for Record {
    fn key(&self) -> &[u8] {
        &self.key
    }

    fn rank(&self) -> f64 {
        self.rank
    }

    fn read(&mut self, source: usize) -> Option<Value> {
        self.values.get(source)?.clone()
    }
}

/// Where a row stands if no step orders it.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place {
    rank: f64,
    key: Text,
}

impl Place {
    pub(crate) fn of(document: &impl Document) -> Self {
        Self { rank: document.rank(), key: Text::new(document.key()) }
    }

    /// The place of a row whose order an earlier step has settled.
    pub(crate) fn numbered(position: usize) -> Self {
        Self { rank: position as f64, key: Text::new(b"") }
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.key.heap_size()
    }
}

impl Document for Place {
    fn key(&self) -> &[u8] {
        &self.key
    }

    fn rank(&self) -> f64 {
        self.rank
    }

    fn read(&mut self, _: usize) -> Option<Value> {
        None
    }
}

pub(crate) fn compare_places(a: &impl Document, b: &impl Document) -> Ordering {
    a.rank().total_cmp(&b.rank()).then_with(|| a.key().cmp(b.key()))
}
