//! One shard's documents, and how they come and go.

use std::sync::Arc;

use parking_lot::RwLock;
use slotwise_search_query::schema::{FieldId, Schema};

use crate::fields::{FieldIndex, Parsed, TextIndex};
use crate::store::PAGE;
use crate::table::Table;
use crate::{DocId, Document, Rejection, SharedVocabulary, SortValue, Statistics, Vocabulary};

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

pub struct Partition {
    schema: Arc<Schema>,
    settings: Settings,
    /// Only this partition writes to it.
    vocabulary: SharedVocabulary,
    pub(crate) table: Table,
    pub(crate) text: TextIndex,
    fields: Vec<FieldIndex>,
    pub(crate) exclusion: Option<crate::Exclusion>,
}

impl Partition {
    pub fn new(schema: Arc<Schema>, settings: Settings) -> Self {
        Self {
            vocabulary: Arc::new(RwLock::new(Vocabulary::new(schema.clone()))),
            table: Table::new(),
            text: TextIndex::default(),
            fields: schema.fields.iter().map(FieldIndex::new).collect(),
            schema,
            settings,
            exclusion: None,
        }
    }

    /// Takes a schema with more fields or synonyms. A document gains them when it is next put.
    pub fn alter(&mut self, schema: Arc<Schema>) {
        self.fields.extend(schema.fields.iter().skip(self.fields.len()).map(FieldIndex::new));
        self.text.alter();
        self.vocabulary.write().alter(schema.clone());
        self.schema = schema;
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn vocabulary(&self) -> &SharedVocabulary {
        &self.vocabulary
    }

    /// Adds or updates a document. A rejected one is removed.
    pub fn put(&mut self, key: &[u8], document: &Document) -> Result<(), Rejection> {
        let parsed = self.parse(document).inspect_err(|_| _ = self.remove(key))?;
        let doc = self.table.put(key, document);
        {
            // Other shards' queries wait for this, so it leaves out the slow work on vectors.
            let mut vocabulary = self.vocabulary.write();
            vocabulary.document_count = self.table.keys.len();
            self.text.put(doc, document, &self.schema, self.settings, &mut vocabulary);
            for (id, (index, field)) in self.fields.iter_mut().zip(&self.schema.fields).enumerate()
            {
                index.put_tags(doc, id, field, document.values(id), &mut vocabulary);
            }
        }
        for (id, (index, parsed)) in self.fields.iter_mut().zip(parsed).enumerate() {
            index.put(doc, &self.schema.fields[id], document.values(id), parsed);
        }
        Ok(())
    }

    /// Whether [`put`](Self::put) would take the document.
    pub fn accepts(&self, document: &Document) -> bool {
        self.parse(document).is_ok()
    }

    fn parse(&self, document: &Document) -> Result<Vec<Parsed>, Rejection> {
        let mut parsed = Vec::with_capacity(self.fields.len());
        for (id, index) in (0..=FieldId::MAX).zip(&self.fields) {
            let blame = |rejection| Rejection { field: Some(id), ..rejection };
            parsed.push(index.parse(document.values(id.into())).map_err(blame)?);
        }
        Ok(parsed)
    }

    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Some(doc) = self.find(key) else { return false };
        self.table.remove(doc);
        {
            let mut vocabulary = self.vocabulary.write();
            vocabulary.document_count = self.table.keys.len();
            self.text.remove(doc, &mut vocabulary);
            for (id, (index, field)) in self.fields.iter_mut().zip(&self.schema.fields).enumerate()
            {
                index.put_tags(doc, id, field, &[], &mut vocabulary);
            }
        }
        self.fields.iter_mut().for_each(|index| index.remove(doc));
        if self.is_empty() && self.table.keys.end() > PAGE {
            self.start_afresh();
        }
        true
    }

    /// Gives back the room that columns and tables keep for new documents.
    fn start_afresh(&mut self) {
        let mut fresh = Self::new(self.schema.clone(), self.settings);
        std::mem::swap(&mut *fresh.vocabulary.write(), &mut *self.vocabulary.write());
        fresh.vocabulary = self.vocabulary.clone();
        *self = fresh;
    }

    pub fn len(&self) -> usize {
        self.table.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn find(&self, key: &[u8]) -> Option<DocId> {
        self.table.keys.find(key)
    }

    #[inline]
    pub fn key(&self, doc: DocId) -> &[u8] {
        self.table.keys.name(doc)
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.table.live.iter().map(|doc| self.key(doc))
    }

    pub fn payload(&self, doc: DocId) -> Option<&[u8]> {
        Some(&**self.table.payloads.get(doc)).filter(|payload| !payload.is_empty())
    }

    /// Whether `sort_value` and `Order::Field` serve the field: it is NUMERIC, or SORTABLE.
    pub fn has_column(&self, field: FieldId) -> bool {
        self.field(field).is_some_and(FieldIndex::has_column)
    }

    /// The field's first value. Text is in lower case, unless the field is UNF.
    #[inline]
    pub fn sort_value(&self, field: FieldId, doc: DocId) -> Option<SortValue<'_>> {
        self.field(field)?.sort_value(doc)
    }

    #[inline]
    pub(crate) fn field(&self, field: FieldId) -> Option<&FieldIndex> {
        self.fields.get(usize::from(field))
    }

    pub fn statistics(&self) -> Statistics {
        let (mut statistics, vocabulary) = (Statistics::default(), self.vocabulary.read());
        self.table.count_into(&mut statistics);
        self.text.count_into(&mut statistics, &vocabulary);
        for (id, index) in (0..=FieldId::MAX).zip(&self.fields) {
            index.count_into(&mut statistics, id, &vocabulary);
        }
        statistics
    }
}
