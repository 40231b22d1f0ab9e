//! A query together with the statistics of the whole index.

mod census;
mod highlight;
mod planner;

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub use census::Census;
pub use highlight::Word;
use planner::Planner;
use slotwise_search_query::query::{Nearest, Pattern, Proximity, Query, Relation, Target};
use slotwise_search_query::schema::{FieldId, Language, Schema};

use crate::fields::{Key, TextFields};
use crate::geo::Shape;
use crate::meter::Meter;
use crate::scorer::Formula;
use crate::vocabulary::{Source, Stamp};
use crate::{Expander, Scorer, SharedVocabulary, Stopped};

#[derive(Debug, Clone)]
pub struct PlanOptions {
    /// `None` if nobody looks at the scores, which are then zero.
    pub scorer: Option<Scorer>,
    pub tanh_factor: u64,
    /// What HAMMING compares the documents' payloads with.
    pub payload: Vec<u8>,
    /// `None` stands for the schema's.
    pub language: Option<Language>,
    pub expander: Expander,
    /// The most terms that a pattern stands for.
    pub max_expansions: usize,
    /// INKEYS.
    pub keys: Option<Vec<Vec<u8>>>,
    pub deadline: Option<Instant>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            scorer: Some(Scorer::default()),
            tanh_factor: 4,
            payload: Vec::new(),
            language: None,
            expander: Expander::All,
            max_expansions: 200,
            keys: None,
            deadline: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PlanError {
    TimedOut,
    /// The text of the error reply.
    Invalid(String),
}

impl From<Stopped> for PlanError {
    fn from(_: Stopped) -> Self {
        Self::TimedOut
    }
}

/// Is shared by all partitions. It names terms by their text, so it stays good while they are written to.
#[derive(Debug)]
pub struct Plan {
    pub(crate) root: Step,
    /// With the place of its distance in `distance_names`.
    pub(crate) nearest: Option<(Nearest, Option<usize>)>,
    pub(crate) formula: Option<Formula>,
    pub(crate) options: PlanOptions,
    schema: Arc<Schema>,
    distance_names: Vec<Vec<u8>>,
    is_cut_short: bool,
    highlights: OnceLock<highlight::Terms>,
}

/// A query's node, with its words and patterns turned into terms.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) test: Test,
    pub(crate) weight: f64,
}

#[derive(Debug)]
pub(crate) enum Test {
    Everything,
    Nothing,
    Term(Scope, Rated),
    Expansion(Scope, Box<Expansion>),
    All(Vec<Step>, Option<Proximity>),
    Any(Vec<Step>),
    Not(Box<Step>),
    Optional(Box<Step>),
    Numeric(FieldId, RangeInclusive<Key>),
    Geo {
        field: FieldId,
        longitude: f64,
        latitude: f64,
        meters: f64,
    },
    Shape(FieldId, Relation, Box<Shape>),
    /// `distance` is a place in [`Plan::distance_names`].
    VectorRange {
        target: Box<Target>,
        radius: f64,
        epsilon: Option<f64>,
        distance: Option<usize>,
    },
    Missing(FieldId),
}

/// Where a term is looked for.
#[derive(Debug, Clone)]
pub(crate) struct Scope {
    pub(crate) source: Source,
    pub(crate) fields: TextFields,
    /// Counts the query's words and patterns, for highlights.
    clause: usize,
}

/// A term, and its inverse document frequency in the whole index.
#[derive(Debug)]
pub(crate) struct Rated {
    pub(crate) term: Vec<u8>,
    pub(crate) idf: f64,
}

/// The terms that matched a pattern at the time of planning.
#[derive(Debug)]
pub(crate) struct Expansion {
    pub(crate) pattern: Pattern,
    /// In byte order.
    pub(crate) terms: Vec<Rated>,
    /// Whether later terms matched too, which do not count.
    pub(crate) is_cut_short: bool,
    /// A dictionary that still has one of these stamps has no other matching term.
    pub(crate) stamps: Vec<Stamp>,
}

impl Plan {
    pub fn new(
        query: &Query,
        schema: &Arc<Schema>,
        options: PlanOptions,
        vocabularies: &[SharedVocabulary],
    ) -> Result<Self, PlanError> {
        let formula = options.scorer.map(|scorer| Formula::new(scorer, vocabularies));
        let deadline = options.deadline;
        let mut pace = || match deadline {
            Some(deadline) if Instant::now() > deadline => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        let mut planner =
            Planner::new(schema, &options, formula, vocabularies, Meter::new(&mut pace));
        let root = planner.step(&query.root)?;
        let nearest = query
            .nearest
            .as_ref()
            .map(|nearest| (nearest.clone(), planner.name_distance(&nearest.target)));
        let Planner { distance_names, is_cut_short, .. } = planner;
        let (schema, highlights) = (schema.clone(), OnceLock::new());
        Ok(Self {
            root,
            nearest,
            formula,
            options,
            schema,
            distance_names,
            is_cut_short,
            highlights,
        })
    }

    /// The names under which the query yields distances, in the order of [`Hit::distances`](crate::Hit::distances).
    pub fn distance_names(&self) -> &[Vec<u8>] {
        &self.distance_names
    }

    /// The K of a KNN query.
    pub fn nearest_count(&self) -> Option<usize> {
        self.nearest.as_ref().map(|(nearest, _)| nearest.count)
    }

    pub fn scorer(&self) -> Option<Scorer> {
        self.options.scorer
    }

    /// Whether a pattern had more than `max_expansions` terms.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }
}
