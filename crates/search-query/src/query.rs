//! A parsed query. Its fields are resolved, its parameters filled in, its escapes undone, its words
//! in lower case and its stop words dropped. Stems and synonyms are left to the index.

use std::ops::Bound;

use crate::schema::FieldId;

#[derive(Debug, Clone, PartialEq)]
pub struct Query {
    pub root: Node,
    /// `=>[KNN ...]`, for which `root` is the filter.
    pub nearest: Option<Nearest>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub clause: Clause,
    /// `$weight`, which scales the node's share of the score.
    pub weight: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Clause {
    Everything,
    Nothing,
    /// `fields` is `None` for all text fields. `is_phonetic` is `$phonetic`.
    Text {
        fields: Option<Vec<FieldId>>,
        pattern: Pattern,
        is_verbatim: bool,
        is_phonetic: Option<bool>,
    },
    /// With a `proximity`, the words of the children must lie close together. A phrase has a slop of zero, in order.
    All {
        children: Vec<Node>,
        proximity: Option<Proximity>,
    },
    Any(Vec<Node>),
    Not(Box<Node>),
    /// `~`: matches everything, and adds to the score of what its child matches.
    Optional(Box<Node>),
    /// The patterns are in lower case unless the field is case-sensitive.
    Tag {
        field: FieldId,
        patterns: Vec<Pattern>,
    },
    Numeric {
        field: FieldId,
        min: Bound<f64>,
        max: Bound<f64>,
    },
    Geo {
        field: FieldId,
        longitude: f64,
        latitude: f64,
        meters: f64,
    },
    /// `shape` is well-known text.
    Shape {
        field: FieldId,
        relation: Relation,
        shape: String,
    },
    VectorRange {
        target: Target,
        radius: f64,
        epsilon: Option<f64>,
    },
    Missing(FieldId),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    Exact(Vec<u8>),
    Prefix(Vec<u8>),
    Suffix(Vec<u8>),
    Infix(Vec<u8>),
    /// `w'...'`, in which `*` and `?` are wild unless a backslash precedes them.
    Wildcard(Vec<u8>),
    /// Within so many edits.
    Fuzzy(Vec<u8>, u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Proximity {
    /// The most other words in between, or `None` for any number.
    pub slop: Option<u32>,
    pub is_ordered: bool,
}

/// How a document's shape stands to the query's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Within,
    Contains,
    Intersects,
    Disjoint,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub field: FieldId,
    /// Has the size of the field's vectors.
    pub vector: Vec<u8>,
    /// The name under which results show their distance, if they do.
    pub distance_name: Option<Vec<u8>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Nearest {
    pub target: Target,
    pub count: usize,
    pub ef_runtime: Option<usize>,
    /// `HYBRID_POLICY ADHOC_BF`: measure every match of the filter.
    pub is_exhaustive: bool,
}
