//! What a search is asked for, and what it gives back.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use slotwise_search_query::schema::FieldId;

use crate::DocId;

/// Is called at least once for each millisecond of work, and may stop it.
pub type Pace<'a> = &'a mut dyn FnMut() -> ControlFlow<()>;

/// The [`Pace`] stopped the search.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stopped;

/// Which hits come first. Ties go by key, in byte order, whatever the direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The highest first.
    Score,
    Key,
    /// By [`Partition::sort_value`](crate::Partition::sort_value). Documents with none come last.
    Field {
        field: FieldId,
        is_descending: bool,
    },
    /// By one of [`Hit::distances`]. Documents with none come last.
    Distance {
        index: usize,
        is_descending: bool,
    },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Found {
    /// How many documents match.
    pub total: usize,
    pub hits: Vec<Hit>,
    /// The highest score of any match, under [`Scorer::Bm25StdNorm`](crate::Scorer::Bm25StdNorm).
    pub best_score: f64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hit {
    pub doc: DocId,
    pub score: f64,
    /// The distance from the vector of a KNN query.
    pub nearness: Option<f64>,
    /// One for each of [`Plan::distance_names`](crate::Plan::distance_names).
    pub distances: Vec<Option<f64>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SortValue<'a> {
    Number(f64),
    Text(&'a [u8]),
}

impl SortValue<'_> {
    /// The order of hits, in which those with no value come last in both directions.
    pub fn compare(left: Option<Self>, right: Option<Self>, is_descending: bool) -> Ordering {
        let ascending = match (left, right) {
            (Some(Self::Number(left)), Some(Self::Number(right))) => {
                (left + 0.0).total_cmp(&(right + 0.0))
            }
            (Some(Self::Text(left)), Some(Self::Text(right))) => left.cmp(right),
            (Some(Self::Number(_)), Some(Self::Text(_))) => Ordering::Less,
            (Some(Self::Text(_)), Some(Self::Number(_))) => Ordering::Greater,
            _ => return left.is_none().cmp(&right.is_none()),
        };
        if is_descending { ascending.reverse() } else { ascending }
    }
}

/// A step in working out a score, as EXPLAINSCORE shows it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Explanation {
    pub text: String,
    pub children: Vec<Explanation>,
}
