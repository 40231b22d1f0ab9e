//! What is put into an index, and why it may be refused.

use std::borrow::Cow;

use slotwise_search_query::schema::{FieldId, Kind, Language, Schema};

/// A document's number in its partition. Numbers are dense, and those of removed documents are used again.
pub type DocId = u32;

#[derive(Debug, Clone, PartialEq)]
pub struct Document<'a> {
    pub score: f32,
    /// `None` stands for the schema's.
    pub language: Option<Language>,
    /// The last millisecond in which the document matches.
    pub expiry: Option<u64>,
    pub payload: Option<Cow<'a, [u8]>>,
    /// The values of each field, by [`FieldId`]. A field with none is missing.
    pub fields: Vec<Vec<Raw<'a>>>,
}

impl Default for Document<'_> {
    fn default() -> Self {
        Self { score: 1.0, language: None, expiry: None, payload: None, fields: Vec::new() }
    }
}

impl<'a> Document<'a> {
    /// The bytes of its values, apart from vectors.
    pub fn text_size(&self, schema: &Schema) -> usize {
        let fields = schema.fields.iter().zip(&self.fields);
        let texts = fields.filter(|(field, _)| !matches!(field.kind, Kind::Vector(_)));
        texts.flat_map(|(_, values)| values).filter_map(Raw::text).map(<[u8]>::len).sum()
    }

    pub(crate) fn values(&self, field: usize) -> &[Raw<'a>] {
        self.fields.get(field).map_or(&[], Vec::as_slice)
    }
}

/// A value as its key holds it. A hash has only text.
#[derive(Debug, Clone, PartialEq)]
pub enum Raw<'a> {
    Text(Cow<'a, [u8]>),
    Number(f64),
    Floats(Vec<f64>),
}

impl Raw<'_> {
    pub(crate) fn text(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// Why a document is not indexed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    /// The field at fault, which the partition fills in.
    pub field: Option<FieldId>,
    pub reason: String,
}

impl Rejection {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { field: None, reason: reason.into() }
    }
}
