//! A partition's terms and tags, which other shards read when they plan a query.

use std::ops::ControlFlow::{self, Continue};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use slotwise_search_query::query::Pattern;
use slotwise_search_query::schema::{FieldId, Kind, Schema};

use crate::analysis::FIRST_WORD;
use crate::fields::{Term, TextFields};
use crate::meter::Meter;
use crate::store::{Dictionary, DocSet};
use crate::{DocId, Pace, Stopped, pattern};

pub type SharedVocabulary = Arc<RwLock<Vocabulary>>;

#[derive(Debug)]
pub struct Vocabulary {
    id: u64,
    schema: Arc<Schema>,
    pub(crate) terms: Dictionary<Term>,
    /// By field, for the tag fields.
    tags: Vec<Option<Dictionary<DocSet>>>,
    pub(crate) document_count: usize,
    /// The sum of the documents' lengths, in weighted words.
    pub(crate) total_length: u64,
}

/// One of a vocabulary's dictionaries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Text,
    Tags(FieldId),
}

/// Stays the same as long as one dictionary of one vocabulary gains no term.
pub(crate) type Stamp = (u64, u64);

impl Vocabulary {
    pub(crate) fn new(schema: Arc<Schema>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let (terms, tags) = (Dictionary::default(), Vec::new());
        let mut vocabulary =
            Self { id, schema: schema.clone(), terms, tags, document_count: 0, total_length: 0 };
        vocabulary.alter(schema);
        vocabulary
    }

    pub(crate) fn alter(&mut self, schema: Arc<Schema>) {
        let added = schema.fields.iter().skip(self.tags.len());
        self.tags.extend(
            added.map(|field| matches!(field.kind, Kind::Tag { .. }).then(Dictionary::default)),
        );
        self.schema = schema;
    }

    pub fn document_count(&self) -> usize {
        self.document_count
    }

    /// Whether some document has the word in one of `fields`, or in any.
    pub fn has_word(&self, word: &[u8], fields: Option<&[FieldId]>) -> bool {
        let Some(term) = self.terms.get(word).filter(|_| word >= FIRST_WORD) else { return false };
        let (fields, mut cursor) = (TextFields::new(&self.schema, fields), term.postings.cursor());
        while cursor.posting.doc != DocId::MAX && !fields.admit(&cursor.posting) {
            cursor.step();
        }
        cursor.posting.doc != DocId::MAX
    }

    /// Visits the words that match, in byte order, each with its number of documents.
    pub fn words(
        &self,
        pattern: &Pattern,
        pace: Pace,
        mut visit: impl FnMut(&[u8], usize),
    ) -> Result<(), Stopped> {
        self.expand(Source::Text, pattern, &mut Meter::new(pace), |word, documents| {
            visit(word, documents);
            Continue(())
        })
    }

    /// A field's tags, in byte order.
    pub fn tags(&self, field: FieldId) -> impl Iterator<Item = &[u8]> {
        self.tag_dictionary(field).into_iter().flat_map(Dictionary::terms)
    }

    /// How many different terms some vocabularies have between them. Past some thousands, that is an estimate, made by
    /// looking up a sample of each one's terms in those before it.
    pub fn distinct_terms(vocabularies: &[SharedVocabulary]) -> usize {
        const SAMPLES: usize = 4096;
        let count_new = |(index, vocabulary): (usize, &SharedVocabulary)| {
            // No two are locked at once, since a writer that waits for one would hold up its readers.
            let (len, mut sample) = {
                let terms = &vocabulary.read().terms;
                (
                    terms.len(),
                    Vec::from_iter(
                        terms.sample(if index == 0 { 0 } else { SAMPLES }).map(<[u8]>::to_vec),
                    ),
                )
            };
            let sampled = sample.len();
            for earlier in &vocabularies[..index] {
                let earlier = earlier.read();
                sample.retain(|term| earlier.terms.find(term).is_none());
            }
            (len * sample.len()).checked_div(sampled).unwrap_or(len)
        };
        vocabularies.iter().enumerate().map(count_new).sum()
    }

    pub(crate) fn tag_dictionary(&self, field: FieldId) -> Option<&Dictionary<DocSet>> {
        self.tags.get(usize::from(field))?.as_ref()
    }

    pub(crate) fn tag_dictionary_mut(&mut self, field: usize) -> &mut Dictionary<DocSet> {
        self.tags[field].as_mut().expect("a tag field has a dictionary")
    }

    /// How many documents have a term.
    pub(crate) fn count(&self, source: Source, term: &[u8]) -> usize {
        match source {
            Source::Text => self.terms.get(term).map_or(0, |term| term.count as usize),
            Source::Tags(field) => {
                self.tag_dictionary(field).and_then(|tags| tags.get(term)).map_or(0, DocSet::len)
            }
        }
    }

    pub(crate) fn stamp(&self, source: Source) -> Stamp {
        match source {
            Source::Text => (self.id, self.terms.additions()),
            Source::Tags(field) => {
                (self.id, self.tag_dictionary(field).map_or(0, Dictionary::additions))
            }
        }
    }

    /// Visits the terms that match, in byte order, each with its number of documents.
    pub(crate) fn expand<'a>(
        &'a self,
        source: Source,
        pattern: &Pattern,
        meter: &mut Meter,
        mut visit: impl FnMut(&'a [u8], usize) -> ControlFlow<()>,
    ) -> Result<(), Stopped> {
        match source {
            Source::Text => {
                pattern::expand(&self.terms, pattern, FIRST_WORD, meter, |text, term| {
                    visit(text, term.count as usize)
                })
            }
            Source::Tags(field) => self.tag_dictionary(field).map_or(Ok(()), |tags| {
                pattern::expand(tags, pattern, b"", meter, |tag, docs| visit(tag, docs.len()))
            }),
        }
    }
}
