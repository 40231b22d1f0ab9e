//! What FT.CREATE says about an index.
//!
//! `parse` reads a definition from commands, and `recreate` turns it back into commands. `stored` has
//! its form in snapshots.

mod parse;
mod recreate;
mod stored;
pub(crate) mod vectors;

use std::sync::Arc;

use slotwise_search_query::schema::{Field, Kind, Schema};
pub(crate) use stored::{LATEST_VERSION, VERSION};

const MAX_FIELDS: usize = 1024;
const MAX_TEXT_FIELDS: usize = 128;
/// The most text fields of an index that is not [wide](Definition::is_wide).
const MAX_NARROW_TEXT_FIELDS: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Definition {
    pub(crate) name: Vec<u8>,
    pub(crate) key_type: KeyType,
    /// The empty prefix covers every key.
    pub(crate) prefixes: Vec<Vec<u8>>,
    /// An expression that a key must make true.
    pub(crate) filter: Option<Vec<u8>>,
    /// These three are a hash's fields, or JSON paths.
    pub(crate) language_field: Option<Vec<u8>>,
    pub(crate) score_field: Option<Vec<u8>>,
    pub(crate) payload_field: Option<Vec<u8>>,
    /// The score of a document that has none of its own.
    pub(crate) score: f64,
    pub(crate) schema: Arc<Schema>,
    /// TEMPORARY: the index and its documents go after so many milliseconds without use.
    pub(crate) lifetime: Option<u64>,
    /// MAXTEXTFIELDS, ASYNC, SKIPINITIALSCAN and INDEXALL, as FT.INFO shows them and Redis stores them.
    pub(crate) is_wide: bool,
    pub(crate) is_async: bool,
    pub(crate) skips_initial_scan: bool,
    pub(crate) indexes_all: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyType {
    Hash,
    Json,
}

impl KeyType {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        [Self::Hash, Self::Json]
            .into_iter()
            .find(|it| name.eq_ignore_ascii_case(it.name().as_bytes()))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hash => "HASH",
            Self::Json => "JSON",
        }
    }
}

impl Definition {
    /// An index with no options and no fields.
    pub(crate) fn new(name: &[u8]) -> Self {
        Self {
            name: name.into(),
            key_type: KeyType::Hash,
            prefixes: vec![Vec::new()],
            filter: None,
            language_field: None,
            score_field: None,
            payload_field: None,
            score: 1.0,
            schema: Arc::default(),
            lifetime: None,
            is_wide: false,
            is_async: false,
            skips_initial_scan: false,
            indexes_all: false,
        }
    }

    /// The fields of a hash that describe its document, and that replies leave out.
    pub(crate) fn special_fields(&self) -> impl Iterator<Item = &[u8]> {
        let named = [&self.language_field, &self.score_field, &self.payload_field];
        named.into_iter().filter_map(Option::as_deref).filter(|_| self.key_type == KeyType::Hash)
    }

    pub(crate) fn schema_mut(&mut self) -> &mut Schema {
        Arc::make_mut(&mut self.schema)
    }
}

fn is_indexed_text(field: &Field) -> bool {
    field.is_indexed && matches!(field.kind, Kind::Text { .. })
}
