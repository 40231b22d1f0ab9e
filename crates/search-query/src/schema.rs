//! An index's fields, and the options that say how they are indexed.

use std::collections::BTreeSet;

use rpds::RedBlackTreeMapSync;

/// A field's position in its schema. FT.ALTER only appends, so positions last.
pub type FieldId = u16;

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub fields: Vec<Field>,
    pub language: Language,
    /// In lower case. `None` stands for the usual English ones.
    pub stop_words: Option<BTreeSet<String>>,
    /// For each term in lower case, the groups of synonyms that it is in. Each update copies the
    /// schema, so the copies share this tree.
    pub synonyms: RedBlackTreeMapSync<String, Vec<String>>,
    /// False under NOOFFSETS, NOFIELDS, NOFREQS and NOHL.
    pub keeps_positions: bool,
    pub keeps_fields: bool,
    pub keeps_frequencies: bool,
    pub can_highlight: bool,
}

/// No fields, and none of FT.CREATE's options.
impl Default for Schema {
    fn default() -> Self {
        Self {
            fields: Vec::new(),
            language: Language::default(),
            stop_words: None,
            synonyms: Default::default(),
            keeps_positions: true,
            keeps_fields: true,
            keeps_frequencies: true,
            can_highlight: true,
        }
    }
}

impl Schema {
    pub fn field(&self, name: &[u8]) -> Option<(FieldId, &Field)> {
        (0..).zip(&self.fields).find(|(_, field)| field.name == name)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// What queries call the field.
    pub name: Vec<u8>,
    /// A hash's field, or a JSON path.
    pub path: Vec<u8>,
    pub kind: Kind,
    pub is_sortable: bool,
    /// UNF: text sorts as it is written.
    pub is_unnormalized: bool,
    /// False under NOINDEX.
    pub is_indexed: bool,
    pub indexes_empty: bool,
    pub indexes_missing: bool,
    pub has_suffix_trie: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Text { weight: f64, is_stemmed: bool, is_phonetic: bool },
    Tag { separator: Option<u8>, is_case_sensitive: bool },
    Numeric,
    Geo,
    GeoShape { is_spherical: bool },
    Vector(VectorOptions),
}

#[derive(Debug, Clone, PartialEq)]
pub struct VectorOptions {
    pub algorithm: Algorithm,
    pub element: Element,
    pub dimension: usize,
    pub metric: Metric,
    /// Whether a document may have several vectors, as a JSON path with a wildcard allows.
    pub is_multi_valued: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Algorithm {
    Flat,
    Hnsw {
        m: usize,
        ef_construction: usize,
        ef_runtime: usize,
        epsilon: f64,
    },
    /// Is served by HNSW. The options are kept for FT.INFO and for Redis.
    Vamana {
        compression: u32,
        training_threshold: u64,
        graph_degree: usize,
        construction_window: usize,
        reduced_dimension: usize,
        search_window: usize,
        epsilon: f64,
    },
}

/// In the order of their numbers in a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Float32,
    Float64,
    BFloat16,
    Float16,
    Int8,
    Uint8,
}

/// In the order of their numbers in a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    L2,
    InnerProduct,
    Cosine,
}

/// A language, by its number in a snapshot. The default is English.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Language(u8);

impl Language {
    #[rustfmt::skip]
    const NAMES: &[&str] = &[
        "english", "arabic", "basque", "catalan", "chinese", "danish", "dutch", "finnish", "french", "german",
        "greek", "hindi", "hungarian", "italian", "indonesian", "irish", "lithuanian", "nepali", "norwegian",
        "portuguese", "romanian", "russian", "spanish", "swedish", "tamil", "turkish", "armenian", "serbian",
        "yiddish", "tagalog",
    ];

    pub fn named(name: &[u8]) -> Option<Self> {
        let number = Self::NAMES.iter().position(|it| it.as_bytes().eq_ignore_ascii_case(name))?;
        Some(Self(number as u8))
    }

    pub fn numbered(number: u64) -> Option<Self> {
        (number < Self::NAMES.len() as u64).then_some(Self(number as u8))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[usize::from(self.0)]
    }

    pub fn number(self) -> u64 {
        self.0.into()
    }
}
