//! A definition as Redis stores it.
//!
//! | Version | Brought |
//! |---|---|
//! | 17 | The first form with no documents in it, of RediSearch 2.0 |
//! | 18 | A field's path |
//! | 19 to 22 | Vectors; their size; several to a document; an outer algorithm around HNSW |
//! | 23, 24 | Shapes; INDEXALL |
//! | 25 | SVS-VAMANA and EPSILON, and no more capacities |
//! | 26, which is written | Nothing for an index in memory |
//! | 27 | Whether HNSW ranks again |

use std::collections::BTreeSet;

use slotwise_engine::module::{Input, Malformed, Output};
use slotwise_json::read::Selection;
use slotwise_search_query::schema::{Algorithm, Field, Kind, Language, VectorOptions};

use super::vectors::{
    DEFAULT_EPSILON, DEFAULT_WINDOW, ELEMENTS, MAX_DEGREE, MAX_DIMENSION, MAX_WINDOW, METRICS,
};
use super::{Definition, KeyType, MAX_FIELDS, MAX_TEXT_FIELDS, is_indexed_text};
use crate::stored::{Read, load_list, load_text, save_text};

const FIRST_VERSION: u16 = 17;
pub(crate) const VERSION: u16 = 26;
pub(crate) const LATEST_VERSION: u16 = 27;

mod index_flag {
    pub(super) const POSITIONS: u64 = 0x1;
    pub(super) const FIELDS: u64 = 0x2;
    pub(super) const STOP_WORDS: u64 = 0x8;
    pub(super) const FREQUENCIES: u64 = 0x10;
    pub(super) const HIGHLIGHTS: u64 = 0x40;
    pub(super) const WIDE: u64 = 0x80;
    pub(super) const SYNONYMS: u64 = 0x100;
    pub(super) const TEMPORARY: u64 = 0x200;
    pub(super) const ASYNC: u64 = 0x800;
    pub(super) const SKIPS_SCAN: u64 = 0x1000;
    // These say that some field is of that kind.
    pub(super) const PHONETIC: u64 = 0x400;
    pub(super) const RENAMED: u64 = 0x4000;
    pub(super) const VECTOR: u64 = 0x8000;
    pub(super) const SUFFIX_TRIE: u64 = 0x1_0000;
    pub(super) const UNORDERED: u64 = 0x2_0000;
    pub(super) const SHAPE: u64 = 0x4_0000;
    pub(super) const NEVER_EMPTY: u64 = 0x8_0000;
}

mod field_type {
    pub(super) const TEXT: u64 = 1;
    pub(super) const NUMERIC: u64 = 2;
    pub(super) const GEO: u64 = 4;
    pub(super) const TAG: u64 = 8;
    pub(super) const VECTOR: u64 = 16;
    pub(super) const SHAPE: u64 = 32;
}

mod field_flag {
    pub(super) const SORTABLE: u64 = 0x1;
    pub(super) const NO_STEM: u64 = 0x2;
    pub(super) const NO_INDEX: u64 = 0x4;
    pub(super) const PHONETIC: u64 = 0x8;
    /// Of no one type. No command makes such a field.
    pub(super) const DYNAMIC: u64 = 0x10;
    pub(super) const UNNORMALIZED: u64 = 0x20;
    pub(super) const SUFFIX_TRIE: u64 = 0x40;
    pub(super) const UNORDERED: u64 = 0x80;
    pub(super) const EMPTY: u64 = 0x100;
    pub(super) const MISSING: u64 = 0x200;
}

mod algorithm {
    pub(super) const FLAT: u64 = 0;
    pub(super) const HNSW: u64 = 1;
    /// Wraps one of the others.
    pub(super) const TIERED: u64 = 2;
    pub(super) const VAMANA: u64 = 3;
}

const CASE_SENSITIVE_TAGS: u64 = 0x1;
/// Trimming spaces and removing accents, which Redis marks on every tag field.
const USUAL_TAG_FLAGS: u64 = 0x6;
/// The number of a text field that is not indexed.
const NO_TEXT_NUMBER: u64 = u16::MAX as u64;

fn bits<const N: usize>(flags: [(u64, bool); N]) -> u64 {
    flags.iter().filter(|(_, is_set)| *is_set).map(|(bit, _)| bit).sum()
}

impl Definition {
    pub(crate) fn save(&self, out: &mut Output) {
        let schema = &self.schema;
        save_text(out, &self.name);
        out.unsigned(self.flags());
        out.unsigned(schema.fields.len() as u64);
        let (mut texts, mut sortables) = (0, 0);
        for field in &schema.fields {
            let text_number = if is_indexed_text(field) { texts } else { NO_TEXT_NUMBER };
            self.save_field(
                field,
                text_number,
                if field.is_sortable { sortables } else { -1 },
                out,
            );
            texts += u64::from(is_indexed_text(field));
            sortables += i64::from(field.is_sortable);
        }
        save_text(out, self.key_type.name());
        out.unsigned(self.prefixes.len() as u64);
        self.prefixes.iter().for_each(|prefix| save_text(out, prefix));
        for option in [&self.filter, &self.language_field, &self.score_field, &self.payload_field] {
            save_optional_text(out, option.as_deref());
        }
        out.double(self.score);
        out.unsigned(schema.language.number());
        out.unsigned(self.indexes_all.into());
        if let Some(stop_words) = &schema.stop_words {
            out.unsigned(stop_words.len() as u64);
            stop_words.iter().for_each(|word| out.bytes(word.as_bytes()));
        }
        if !schema.synonyms.is_empty() {
            out.unsigned(schema.synonyms.size() as u64);
            for (term, groups) in &schema.synonyms {
                save_text(out, term);
                out.unsigned(groups.len() as u64);
                groups.iter().for_each(|group| save_text(out, group));
            }
        }
        out.unsigned(self.lifetime.unwrap_or(0));
    }

    fn flags(&self) -> u64 {
        use index_flag::*;
        let schema = &self.schema;
        let any = |test: &dyn Fn(&Field) -> bool| schema.fields.iter().any(test);
        let is_text = |field: &Field| matches!(field.kind, Kind::Text { .. });
        let is_tag = |field: &Field| matches!(field.kind, Kind::Tag { .. });
        bits([
            (POSITIONS, schema.keeps_positions),
            (FIELDS, schema.keeps_fields),
            (STOP_WORDS, schema.stop_words.is_some()),
            (FREQUENCIES, schema.keeps_frequencies),
            (HIGHLIGHTS, schema.can_highlight),
            (WIDE, self.is_wide),
            (SYNONYMS, !schema.synonyms.is_empty()),
            (TEMPORARY, self.lifetime.is_some()),
            (ASYNC, self.is_async),
            (SKIPS_SCAN, self.skips_initial_scan),
            (PHONETIC, any(&|it| matches!(it.kind, Kind::Text { is_phonetic: true, .. }))),
            (RENAMED, any(&|it| it.name != it.path)),
            (VECTOR, any(&|it| matches!(it.kind, Kind::Vector(_)))),
            (SUFFIX_TRIE, any(&|it| is_text(it) && it.has_suffix_trie)),
            (UNORDERED, any(&|it| self.is_unordered(it))),
            (SHAPE, any(&|it| matches!(it.kind, Kind::GeoShape { .. }))),
            (NEVER_EMPTY, any(&|it| (is_text(it) || is_tag(it)) && !it.indexes_empty)),
        ])
    }

    /// Whether Redis would refuse SLOP and INORDER on the field, since its texts have no set order.
    fn is_unordered(&self, field: &Field) -> bool {
        self.key_type == KeyType::Json
            && self.schema.keeps_positions
            && is_indexed_text(field)
            && !Selection::new(&field.path).is_some_and(|path| path.is_single())
    }

    fn save_field(&self, field: &Field, text_number: u64, sort_slot: i64, out: &mut Output) {
        use field_flag::*;
        save_text(out, &field.name);
        save_optional_text(out, Some(&field.path[..]).filter(|path| *path != field.name));
        out.unsigned(match field.kind {
            Kind::Text { .. } => field_type::TEXT,
            Kind::Numeric => field_type::NUMERIC,
            Kind::Geo => field_type::GEO,
            Kind::Tag { .. } => field_type::TAG,
            Kind::Vector(_) => field_type::VECTOR,
            Kind::GeoShape { .. } => field_type::SHAPE,
        });
        out.unsigned(bits([
            (SORTABLE, field.is_sortable),
            (NO_STEM, matches!(field.kind, Kind::Text { is_stemmed: false, .. })),
            (NO_INDEX, !field.is_indexed),
            (PHONETIC, matches!(field.kind, Kind::Text { is_phonetic: true, .. })),
            (UNNORMALIZED, field.is_unnormalized),
            (SUFFIX_TRIE, field.has_suffix_trie),
            (UNORDERED, self.is_unordered(field)),
            (EMPTY, field.indexes_empty),
            (MISSING, field.indexes_missing),
        ]));
        out.signed(sort_slot);
        match field.kind {
            Kind::Text { weight, .. } => {
                out.unsigned(text_number);
                out.double(weight);
            }
            Kind::Tag { separator, is_case_sensitive } => {
                out.unsigned(USUAL_TAG_FLAGS | bits([(CASE_SENSITIVE_TAGS, is_case_sensitive)]));
                out.bytes(&[separator.unwrap_or(0)]);
            }
            Kind::Vector(ref options) => save_vector(options, out),
            Kind::GeoShape { is_spherical } => out.unsigned(is_spherical.into()),
            Kind::Numeric | Kind::Geo => {}
        }
    }

    pub(crate) fn load(input: &mut Input) -> Read<Self> {
        use index_flag::*;
        if input.version() < FIRST_VERSION {
            return Err(Malformed("a search index is of RediSearch 1"));
        }
        let mut definition = Self::new(&load_text(input)?);
        let flags = input.unsigned()?;
        let has = |flag| flags & flag != 0;
        let fields: Vec<Field> = load_list(input, load_field)?;
        let key_type = KeyType::named(&load_text(input)?);
        definition.key_type =
            key_type.ok_or(Malformed("a search index is for no known type of key"))?;
        definition.prefixes = load_list(input, load_text)?;
        definition.filter = load_optional_text(input)?;
        definition.language_field = load_optional_text(input)?;
        definition.score_field = load_optional_text(input)?;
        definition.payload_field = load_optional_text(input)?;
        definition.score = input.double()?;
        let language = Language::numbered(input.unsigned()?);
        definition.indexes_all = since(24, input)? != 0;
        definition.is_wide = has(WIDE) && has(FIELDS);
        (definition.is_async, definition.skips_initial_scan) = (has(ASYNC), has(SKIPS_SCAN));

        let schema = definition.schema_mut();
        schema.fields = fields;
        schema.language = language.ok_or(Malformed("a search index has no known language"))?;
        (schema.keeps_positions, schema.keeps_fields) = (has(POSITIONS), has(FIELDS));
        (schema.keeps_frequencies, schema.can_highlight) = (has(FREQUENCIES), has(HIGHLIGHTS));
        if has(STOP_WORDS) {
            let load_word =
                |input: &mut Input| Ok(String::from_utf8_lossy(&input.bytes()?).into_owned());
            schema.stop_words = Some(load_list(input, load_word)?);
        }
        if has(SYNONYMS) {
            let load_term =
                |input: &mut Input| Ok((load_string(input)?, load_list(input, load_string)?));
            schema.synonyms = load_list(input, load_term)?;
        }
        definition.lifetime = Some(input.unsigned()?).filter(|_| has(TEMPORARY));
        definition.check().map(|()| definition)
    }

    fn check(&self) -> Read {
        let fields = &self.schema.fields;
        let names: BTreeSet<_> = fields.iter().map(|field| &field.name).collect();
        if !(1..=MAX_FIELDS).contains(&fields.len()) || self.text_field_count() > MAX_TEXT_FIELDS {
            Err(Malformed("a search index has no fields, or too many"))
        } else if names.len() < fields.len() {
            Err(Malformed("a search index has a field twice"))
        } else if self.prefixes.is_empty() || !(0.0..=1.0).contains(&self.score) {
            Err(Malformed("a search index has no prefix, or an invalid score"))
        } else {
            Ok(())
        }
    }
}

fn save_vector(options: &VectorOptions, out: &mut Output) {
    let VectorOptions { element, dimension, metric, is_multi_valued, .. } = *options;
    let common = [element as usize, dimension, metric as usize, is_multi_valued.into()];
    let (kinds, tuning, epsilon) = match options.algorithm {
        Algorithm::Flat => (vec![algorithm::FLAT], Vec::new(), None),
        Algorithm::Hnsw { m, ef_construction, ef_runtime, epsilon } => {
            // Zero leaves it to Redis when to clear its graph of deleted vectors.
            let kinds = vec![algorithm::TIERED, algorithm::HNSW, 0];
            (kinds, vec![m, ef_construction, ef_runtime], Some(epsilon))
        }
        Algorithm::Vamana {
            compression,
            training_threshold,
            graph_degree,
            construction_window,
            reduced_dimension,
            search_window,
            epsilon,
        } => (
            vec![algorithm::TIERED, algorithm::VAMANA, training_threshold],
            vec![
                compression as usize,
                graph_degree,
                construction_window,
                reduced_dimension,
                search_window,
            ],
            Some(epsilon),
        ),
    };
    out.unsigned(options.blob_size() as u64);
    kinds.into_iter().for_each(|number| out.unsigned(number));
    common.into_iter().chain(tuning).for_each(|number| out.unsigned(number as u64));
    epsilon.into_iter().for_each(|epsilon| out.double(epsilon));
}

fn load_field(input: &mut Input) -> Read<Field> {
    use field_flag::*;
    let name = load_text(input)?;
    let path = if input.version() >= 18 { load_optional_text(input)? } else { None };
    let (types, flags, _sort_slot) = (input.unsigned()?, input.unsigned()?, input.signed()?);
    let has = |flag| flags & flag != 0;
    let kind = match types {
        _ if has(DYNAMIC) => return Err(Malformed("a search field has several types")),
        field_type::TEXT => {
            let (_number, weight) = (input.unsigned()?, input.double()?);
            if weight.is_nan() {
                return Err(Malformed("a search field's weight is no number"));
            }
            Kind::Text { weight, is_stemmed: !has(NO_STEM), is_phonetic: has(PHONETIC) }
        }
        field_type::NUMERIC => Kind::Numeric,
        field_type::GEO => Kind::Geo,
        field_type::TAG => {
            let is_case_sensitive = input.unsigned()? & CASE_SENSITIVE_TAGS != 0;
            let separator = input.bytes()?.first().copied().filter(|&byte| byte != 0);
            Kind::Tag { separator, is_case_sensitive }
        }
        field_type::VECTOR => Kind::Vector(load_vector(input)?),
        field_type::SHAPE => Kind::GeoShape { is_spherical: since(23, input)? != 0 },
        _ => return Err(Malformed("a search field has no known type")),
    };
    Ok(Field {
        path: path.unwrap_or_else(|| name.clone()),
        name,
        kind,
        is_sortable: has(SORTABLE),
        is_unnormalized: has(UNNORMALIZED),
        is_indexed: !has(NO_INDEX),
        indexes_empty: has(EMPTY),
        indexes_missing: has(MISSING),
        has_suffix_trie: has(SUFFIX_TRIE),
    })
}

fn load_vector(input: &mut Input) -> Read<VectorOptions> {
    const INVALID: Malformed =
        Malformed("a vector field has an option that is unknown or too large");
    // Redis stores zero for an option that was left to its default.
    let size = |input: &mut Input, default: usize, max: usize| match input.unsigned()? {
        0 => Ok(default),
        number => usize::try_from(number).ok().filter(|&it| it <= max).ok_or(INVALID),
    };
    let epsilon = |input: &mut Input| {
        let epsilon = Some(input.double()?).filter(|it| (0.0..f64::INFINITY).contains(it));
        epsilon.map(|it| if it == 0.0 { DEFAULT_EPSILON } else { it }).ok_or(INVALID)
    };
    let (_vector_size, mut kind, mut threshold) = (since(20, input)?, input.unsigned()?, 0);
    if kind == algorithm::TIERED {
        (kind, threshold) = (input.unsigned()?, input.unsigned()?);
    }
    let (_, element) = ELEMENTS[size(input, 0, ELEMENTS.len() - 1)?];
    let dimension = Some(size(input, 0, MAX_DIMENSION)?).filter(|&it| it > 0).ok_or(INVALID)?;
    let (_, metric) = METRICS[size(input, 0, METRICS.len() - 1)?];
    let is_multi_valued = since(21, input)? != 0;
    let has_capacity = input.version() < 25;
    if has_capacity {
        input.unsigned()?;
    }
    let algorithm = match kind {
        algorithm::FLAT => {
            let _block_size = has_capacity.then(|| input.unsigned()).transpose()?;
            Algorithm::Flat
        }
        algorithm::HNSW => {
            let hnsw = Algorithm::Hnsw {
                m: size(input, 16, MAX_DEGREE)?,
                ef_construction: size(input, 200, MAX_WINDOW)?,
                ef_runtime: size(input, DEFAULT_WINDOW, MAX_WINDOW)?,
                epsilon: if has_capacity { DEFAULT_EPSILON } else { epsilon(input)? },
            };
            let _ranks_again = since(27, input)?;
            hnsw
        }
        algorithm::VAMANA => Algorithm::Vamana {
            training_threshold: threshold,
            compression: input.unsigned()?.try_into().map_err(|_| INVALID)?,
            graph_degree: size(input, 32, MAX_DEGREE)?,
            construction_window: size(input, 200, MAX_WINDOW)?,
            reduced_dimension: size(input, 0, MAX_DIMENSION)?,
            search_window: size(input, DEFAULT_WINDOW, MAX_WINDOW)?,
            epsilon: epsilon(input)?,
        },
        _ => return Err(INVALID),
    };
    Ok(VectorOptions { algorithm, element, dimension, metric, is_multi_valued })
}

/// A number that earlier versions lack, and is then zero.
fn since(version: u16, input: &mut Input) -> Read<u64> {
    if input.version() >= version { input.unsigned() } else { Ok(0) }
}

fn load_string(input: &mut Input) -> Read<String> {
    load_text(input).map(|text| String::from_utf8_lossy(&text).into())
}

fn load_optional_text(input: &mut Input) -> Read<Option<Vec<u8>>> {
    (input.unsigned()? != 0).then(|| load_text(input)).transpose()
}

fn save_optional_text(out: &mut Output, text: Option<&[u8]>) {
    out.unsigned(text.is_some().into());
    text.into_iter().for_each(|text| save_text(out, text));
}
