//! Checks a vector clause against its field, and reads its options.

use crate::error::{Result, SyntaxError, error};
use crate::parser::{integer, number};
use crate::query::{Clause, Nearest, Target};
use crate::schema::{Algorithm, Element, Kind, Schema, VectorOptions};
use crate::syntax::VectorClause;

#[derive(Clone, Copy, PartialEq)]
enum Search {
    Nearest,
    FilteredNearest,
    Range,
}

#[derive(Default)]
struct Tuning {
    ef_runtime: Option<usize>,
    epsilon: Option<f64>,
    is_exhaustive: Option<bool>,
    // These steer how Redis searches, and mean nothing to a search that filters as it walks the graph.
    batch_size: Option<usize>,
    buffer_capacity: Option<usize>,
    uses_history: Option<()>,
}

pub(crate) fn nearest(
    count: usize,
    clause: &VectorClause,
    is_filtered: bool,
    schema: &Schema,
) -> Result<Nearest> {
    let search = if is_filtered { Search::FilteredNearest } else { Search::Nearest };
    let (mut target, tuning) = check(clause, search, schema)?;
    target.distance_name.get_or_insert_with(|| default_distance_name(clause, schema));
    let is_exhaustive = tuning.is_exhaustive == Some(true);
    Ok(Nearest { target, count, ef_runtime: tuning.ef_runtime, is_exhaustive })
}

pub(crate) fn range(radius: f64, clause: &VectorClause, schema: &Schema) -> Result<Clause> {
    let (target, tuning) = check(clause, Search::Range, schema)?;
    if radius < 0.0 {
        return Err(error!(
            QUERY_BAD,
            "Error parsing vector similarity query: negative radius ({radius}) given in a range query"
        ));
    }
    Ok(Clause::VectorRange { target, radius, epsilon: tuning.epsilon })
}

pub(crate) fn default_distance_name(clause: &VectorClause, schema: &Schema) -> Vec<u8> {
    [b"__", &schema.fields[usize::from(clause.field)].name[..], b"_score"].concat()
}

fn check(clause: &VectorClause, search: Search, schema: &Schema) -> Result<(Target, Tuning)> {
    let Kind::Vector(field) = &schema.fields[usize::from(clause.field)].kind else {
        unreachable!("the parser has checked the field's type");
    };
    field.check_query(clause.vector)?;
    let target = Target {
        field: clause.field,
        vector: clause.vector.to_vec(),
        distance_name: clause.distance_name.map(<[u8]>::to_vec),
    };
    Ok((target, tuning(clause, search, &field.algorithm)?))
}

impl VectorOptions {
    /// The bytes in a vector, as clients send it.
    pub fn blob_size(&self) -> usize {
        self.dimension
            * match self.element {
                Element::Int8 | Element::Uint8 => 1,
                Element::BFloat16 | Element::Float16 => 2,
                Element::Float32 => 4,
                Element::Float64 => 8,
            }
    }

    pub fn check_query(&self, vector: &[u8]) -> Result<()> {
        let (size, expected) = (vector.len(), self.blob_size());
        if size != expected {
            return Err(error!(
                QUERY_BAD,
                "Error parsing vector similarity query: query vector blob size ({size}) does not match index's expected size ({expected})."
            ));
        }
        Ok(())
    }
}

fn tuning(clause: &VectorClause, search: Search, algorithm: &Algorithm) -> Result<Tuning> {
    let mut tuning = Tuning::default();
    for &(name, value) in &clause.options {
        let count = || integer(value).and_then(|it| usize::try_from(it).ok()).filter(|&it| it > 0);
        let is = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
        match (&name.to_ascii_lowercase()[..], algorithm) {
            (b"ef_runtime", Algorithm::Hnsw { .. }) if search != Search::Range => {
                set(&mut tuning.ef_runtime, count())?;
            }
            (b"search_window_size", Algorithm::Vamana { .. }) => {
                set(&mut tuning.ef_runtime, count())?
            }
            (b"search_buffer_capacity", Algorithm::Vamana { .. }) => {
                set(&mut tuning.buffer_capacity, count())?
            }
            (b"use_search_history", Algorithm::Vamana { .. }) => {
                set(&mut tuning.uses_history, (is("on") || is("off") || is("auto")).then_some(()))?;
            }
            (b"epsilon", Algorithm::Hnsw { .. } | Algorithm::Vamana { .. }) => {
                if search != Search::Range {
                    let message = "range query attributes were sent for a non-range query";
                    return Err(refusal("RANGE_ATTR_NON_RANGE", message));
                }
                set(&mut tuning.epsilon, number(value).filter(|&it| it > 0.0 && it.is_finite()))?;
            }
            (b"batch_size", _) => set(&mut tuning.batch_size, count())?,
            (b"hybrid_policy", _) if is("adhoc_bf") || is("batches") => {
                set(&mut tuning.is_exhaustive, Some(is("adhoc_bf")))?;
            }
            (b"hybrid_policy", _) => {
                return Err(refusal("HYBRID_POLICY_BAD", "invalid hybrid policy was given"));
            }
            _ => return Err(refusal("OPTION_INVALID", "Invalid option")),
        }
    }

    let (code, message) = match tuning {
        Tuning { is_exhaustive: Some(_), .. } | Tuning { batch_size: Some(_), .. }
            if search != Search::FilteredNearest =>
        {
            ("HYBRID_ATTR_NON_HYBRID", "hybrid query attributes were sent for a non-hybrid query")
        }
        Tuning { is_exhaustive: Some(true), batch_size: Some(_), .. } => {
            ("ADHOC_BATCH_SIZE_IRRELEVANT", "'batch size' is irrelevant for the selected policy")
        }
        Tuning { is_exhaustive: Some(true), ef_runtime: Some(_), .. }
            if matches!(algorithm, Algorithm::Hnsw { .. }) =>
        {
            ("ADHOC_EF_RUNTIME_IRRELEVANT", "'EF_RUNTIME' is irrelevant for the selected policy")
        }
        _ => return Ok(tuning),
    };
    Err(refusal(code, message))
}

/// `value` is `None` if it was invalid.
fn set<T>(option: &mut Option<T>, value: Option<T>) -> Result<()> {
    if option.is_some() {
        return Err(refusal("PARAM_DUP", "Parameter was specified twice"));
    }
    *option = Some(value.ok_or_else(|| refusal("VALUE_BAD", "Invalid value was given"))?);
    Ok(())
}

fn refusal(code: &str, message: &str) -> SyntaxError {
    SyntaxError::new(code, format_args!("{message} (Error parsing vector similarity parameters)"))
}
