//! The text fields. They share one dictionary, and a document's positions run on from one field into the next.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use ahash::RandomState;
use slotwise_search_query::schema::{Field, FieldId, Kind, Language, Schema};
use slotwise_search_query::words;

use crate::analysis::{self, Derived};
use crate::store::{
    Column, Dictionary, Draft, HeapSize, Occurrence, Occurrences, Posting, Postings, varint,
};
use crate::{DocId, Document, Raw, Settings, Statistics, Vocabulary};

/// What a stem counts for, beside the word as it is written.
const STEM_WEIGHT: f64 = 0.2;

/// The most tokens that the buffer keeps room for between documents.
const MAX_IDLE_TOKENS: usize = 1024;

#[derive(Debug, Clone, Default)]
pub(crate) struct Term {
    pub(crate) postings: Postings,
    /// How many documents have the term.
    pub(crate) count: u32,
    /// If it is known that so many of the word's first bytes are its stem in the schema's language. Most stems are
    /// such, and stemming would otherwise be the greater part of indexing.
    stem_len: Option<u8>,
}

impl HeapSize for Term {
    #[inline]
    fn heap_size(&self) -> usize {
        self.postings.heap_size()
    }
}

/// The text fields of a schema, each after its [`FieldId`]. Postings number them in this order.
pub(crate) fn text_fields(schema: &Schema) -> impl Iterator<Item = (FieldId, &Field)> {
    (0..=FieldId::MAX)
        .zip(&schema.fields)
        .filter(|(_, field)| matches!(field.kind, Kind::Text { .. }))
}

/// What one occurrence in a field adds to a term's frequency. As in Redis, it is a whole number.
pub(crate) fn frequency(field: &Field, is_stem: bool) -> u32 {
    let Kind::Text { weight, .. } = field.kind else { return 1 };
    ((if is_stem { weight * STEM_WEIGHT } else { weight }) as u32).max(1)
}

/// The text fields that a query looks in, by their numbers in postings.
#[derive(Debug, Clone)]
pub(crate) struct TextFields(Option<Arc<[bool]>>);

impl TextFields {
    pub(crate) fn new(schema: &Schema, fields: Option<&[FieldId]>) -> Self {
        let Some(fields) = fields else { return Self(None) };
        let mut is_named = vec![false; schema.fields.len()];
        fields.iter().for_each(|&id| is_named[usize::from(id)] = true);
        let included: Arc<[bool]> =
            text_fields(schema).map(|(id, _)| is_named[usize::from(id)]).collect();
        Self(included.contains(&false).then_some(included))
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn contains(&self, number: u16) -> bool {
        self.0.as_ref().is_none_or(|included| included.get(usize::from(number)) == Some(&true))
    }

    #[inline(always)]
    pub(crate) fn admit(&self, posting: &Posting) -> bool {
        match posting.occurrences {
            Occurrences::Short(only) => self.contains(only.field),
            Occurrences::Long { .. } => {
                self.is_all() || posting.occurrences().any(|it| self.contains(it.field))
            }
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Token {
    term: u32,
    occurrence: Occurrence,
    frequency: u32,
}

#[derive(Debug, Default)]
pub(crate) struct TextIndex {
    /// For each document with text, a hash of that text, and then the gaps between the numbers of its terms. A key's
    /// old value is gone by the time of an update, so this is how its postings are found.
    records: Column<Box<[u8]>>,
    /// Each document's number of words, weighted.
    pub(crate) lengths: Column<u32>,
    /// The frequency of each document's most frequent term.
    pub(crate) peaks: Column<u32>,
    /// Is replaced when the schema is, so that no text then counts as unchanged.
    hasher: RandomState,
    posting_count: usize,
    occurrence_count: usize,
    occurrences_size: usize,
    block_count: usize,
    postings_size: usize,
    tokens: Vec<Token>,
    draft: Draft,
}

/// The values of a document's indexed text fields, each after its field's number in postings.
fn texts<'a>(
    schema: &'a Schema,
    document: &'a Document,
) -> impl Iterator<Item = (u16, &'a Field, &'a [Raw<'a>])> {
    let fields = (0..=u16::MAX).zip(text_fields(schema)).filter(|(_, (_, field))| field.is_indexed);
    fields
        .map(|(number, (id, field))| (number, field, document.values(id.into())))
        .filter(|it| !it.2.is_empty())
}

impl TextIndex {
    pub(crate) fn alter(&mut self) {
        self.hasher = RandomState::new();
    }

    pub(crate) fn put(
        &mut self,
        doc: DocId,
        document: &Document,
        schema: &Schema,
        settings: Settings,
        vocabulary: &mut Vocabulary,
    ) {
        let language = document.language.unwrap_or(schema.language);
        let mut hasher = self.hasher.build_hasher();
        language.hash(&mut hasher);
        for (number, _, values) in texts(schema, document) {
            values.iter().for_each(|value| (number, value.text()).hash(&mut hasher));
        }
        let fingerprint = hasher.finish().to_le_bytes();
        if self.records.get(doc).starts_with(&fingerprint) {
            return;
        }
        self.remove(doc, vocabulary);

        let (terms, tokens) = (&mut vocabulary.terms, std::mem::take(&mut self.tokens));
        let mut reader = Reader {
            schema,
            settings,
            language,
            terms,
            tokens,
            position: 0,
            length: 0,
            buffer: vec![],
        };
        texts(schema, document)
            .for_each(|(number, field, values)| reader.read_field(number, field, values));
        let Reader { mut tokens, length, .. } = reader;
        if !tokens.is_empty() {
            self.add(doc, &mut tokens, &fingerprint, &mut vocabulary.terms);
            self.lengths.set(doc, length);
            vocabulary.total_length += u64::from(length);
        }
        if tokens.capacity() <= MAX_IDLE_TOKENS {
            tokens.clear();
            self.tokens = tokens;
        } else {
            self.draft = Draft::default();
        }
    }

    fn add(
        &mut self,
        doc: DocId,
        tokens: &mut [Token],
        fingerprint: &[u8],
        terms: &mut Dictionary<Term>,
    ) {
        tokens.sort_unstable_by_key(|token| {
            u64::from(token.term) << 32 | u64::from(token.occurrence.position)
        });
        let mut record = Vec::with_capacity(fingerprint.len() + 3 * tokens.len());
        record.extend_from_slice(fingerprint);
        let (mut previous, mut peak) = (0, 0);
        for group in tokens.chunk_by(|left, right| left.term == right.term) {
            let id = group[0].term;
            let frequency = group.iter().fold(0, |sum, token| token.frequency.saturating_add(sum));
            self.draft.set(frequency, group.iter().map(|token| token.occurrence));
            terms.update(id, |term| {
                self.block_count -= term.postings.block_count();
                self.postings_size -= term.heap_size();
                term.postings.insert(doc, &self.draft);
                term.count += 1;
                self.block_count += term.postings.block_count();
                self.postings_size += term.heap_size();
            });
            self.posting_count += 1;
            self.occurrences_size += self.draft.occurrences_size();
            varint::write(&mut record, (id - previous).into());
            (previous, peak) = (id, peak.max(frequency));
        }
        self.occurrence_count += tokens.len();
        self.records.set(doc, record.as_slice().into());
        self.peaks.set(doc, peak);
    }

    pub(crate) fn remove(&mut self, doc: DocId, vocabulary: &mut Vocabulary) {
        if self.records.get(doc).is_empty() {
            return;
        }
        let record = self.records.update(doc, std::mem::take);
        let (mut gaps, mut id) = (&record[size_of::<u64>()..], 0);
        while !gaps.is_empty() {
            id += varint::read(&mut gaps) as u32;
            let left = vocabulary.terms.update(id, |term| {
                self.block_count -= term.postings.block_count();
                self.postings_size -= term.heap_size();
                let (count, size) = term.postings.remove(doc);
                self.occurrence_count -= count;
                self.occurrences_size -= size;
                term.count -= 1;
                if term.count > 0 {
                    self.block_count += term.postings.block_count();
                    self.postings_size += term.heap_size();
                }
                term.count
            });
            if left == 0 {
                vocabulary.terms.remove(id);
            }
            self.posting_count -= 1;
        }
        vocabulary.total_length -= u64::from(self.lengths.update(doc, std::mem::take));
        self.peaks.set(doc, 0);
    }

    pub(crate) fn count_into(&self, statistics: &mut Statistics, vocabulary: &Vocabulary) {
        statistics.records += self.posting_count;
        statistics.offsets += self.occurrence_count;
        statistics.offsets_size += self.occurrences_size;
        statistics.blocks += self.block_count;
        statistics.inverted_size += self.postings_size;
        statistics.text_overhead_size += vocabulary.terms.heap_size() - self.postings_size;
        statistics.document_table_size +=
            self.records.heap_size() + self.lengths.heap_size() + self.peaks.heap_size();
    }
}

/// Turns a document's texts into tokens, and adds their terms to the dictionary.
struct Reader<'a> {
    schema: &'a Schema,
    settings: Settings,
    language: Language,
    terms: &'a mut Dictionary<Term>,
    tokens: Vec<Token>,
    position: u32,
    length: u32,
    buffer: Vec<u8>,
}

impl Reader<'_> {
    fn read_field(&mut self, number: u16, field: &Field, values: &[Raw]) {
        for (index, text) in values.iter().filter_map(Raw::text).enumerate() {
            if index > 0 {
                self.position =
                    self.position.saturating_add(self.settings.multi_text_slop.saturating_sub(1));
            }
            if text.is_empty() && field.indexes_empty {
                self.read_word(number, field, b"");
            }
            for range in analysis::split(text, self.language) {
                let word = words::normalize(&text[range]);
                if !word.is_empty() && !words::is_stop_word(self.schema, &word) {
                    self.read_word(number, field, &word);
                }
            }
        }
    }

    fn read_word(&mut self, number: u16, field: &Field, word: &[u8]) {
        let Kind::Text { is_stemmed, is_phonetic, .. } = field.kind else { return };
        self.position = self.position.saturating_add(1);
        let position = if self.schema.keeps_positions { self.position } else { 0 };
        let occurrence = Occurrence { position, field: number };
        let token = Token {
            term: self.terms.find_or_add(word),
            occurrence,
            frequency: frequency(field, false),
        };
        self.tokens.push(token);
        self.length = self.length.saturating_add(token.frequency);

        if is_stemmed && word.len() >= self.settings.min_stem_len {
            self.add_stem(word, Token { frequency: frequency(field, true), ..token });
        }
        if is_phonetic
            && word.len() >= self.settings.min_phonetic_len
            && let Some(sound) = analysis::sound(word)
        {
            self.add_derived(Derived::Sound, &sound, token);
        }
        for group in analysis::synonym_groups(word, self.schema) {
            self.add_derived(Derived::Synonym, group.as_bytes(), token);
        }
    }

    /// A word that is its own stem gets no second term, since a query looks for its stem as a word too.
    fn add_stem(&mut self, word: &[u8], token: Token) {
        let is_usual = self.language == self.schema.language;
        let stem = match self.terms.value(token.term).stem_len {
            Some(len) if is_usual => word[..len.into()].into(),
            _ => {
                let Some(stem) = analysis::stem(word, self.language) else { return };
                if is_usual && word.starts_with(&stem) {
                    self.terms
                        .update(token.term, |term| term.stem_len = stem.len().try_into().ok());
                }
                stem
            }
        };
        if *stem != *word {
            self.add_derived(Derived::Stem, &stem, token);
        }
    }

    fn add_derived(&mut self, kind: Derived, text: &[u8], token: Token) {
        let term = self.terms.find_or_add(kind.write(text, &mut self.buffer));
        self.tokens.push(Token { term, ..token });
    }
}
