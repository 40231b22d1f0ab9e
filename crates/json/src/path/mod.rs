//! Paths, in Redis's dialect of JSONPath and in its legacy form.
//!
//! The crates for RFC 9535 do not fit: they refuse much of the dialect (`=~`, `$.a-b`, `$.["a"]`),
//! and cannot be stopped in a search that takes exponential time. One of them is the reference in
//! `tests`, for what the two languages share.

mod pattern;
mod places;
mod search;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(crate) use places::Places;
use search::Search;
use slotwise_engine::{Error, Outcome};

use crate::value::Json;

pub(crate) struct Path<'a> {
    pub(crate) text: &'a str,
    /// Whether the path is in the legacy form, which does not start with `$` and gets one result
    /// instead of a list.
    pub(crate) is_legacy: bool,
    query: Query<'a>,
}

/// The slots that lead from the root to a value.
pub(crate) type Place = Vec<usize>;

struct Query<'a> {
    steps: Vec<Step<'a>>,
    /// Whether the query can reach a value in more than one way.
    may_repeat: bool,
}

/// A way from one value to others.
enum Step<'a> {
    Name(Cow<'a, str>),
    Index(i64),
    Wildcard,
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        stride: i64,
    },
    Filter(Box<Condition<'a>>),
    Union(Vec<Self>),
    /// To the value itself, and to all values inside it.
    Descent,
}

enum Condition<'a> {
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
    Exists(Operand<'a>),
    Compare(Operand<'a>, Comparison, Operand<'a>),
}

enum Operand<'a> {
    Literal(Json),
    FromCurrent(Query<'a>),
    FromRoot(Query<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Matches,
}

impl<'a> Query<'a> {
    fn new(steps: Vec<Step<'a>>) -> Self {
        let may_repeat = steps.iter().any(|step| matches!(step, Step::Union(_)))
            || steps.iter().filter(|step| matches!(step, Step::Descent)).count() > 1;
        Self { steps, may_repeat }
    }

    /// Whether the query can pass through a value more than once, even if it ends there only once.
    fn may_reenter(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Union(_) | Step::Descent))
    }
}

impl<'a> Path<'a> {
    pub(crate) fn parse(arg: &'a [u8]) -> Outcome<Self> {
        syntax::parse(str::from_utf8(arg).map_err(|_| Error::new("ERR the path is not UTF-8"))?)
    }

    /// A path that a command may leave out, which then means the root in the legacy form.
    pub(crate) fn optional(arg: Option<&'a [u8]>) -> Outcome<Self> {
        Self::parse(arg.unwrap_or(b"."))
    }

    pub(crate) fn is_root(&self) -> bool {
        self.query.steps.is_empty()
    }

    /// The values that the path matches, in order.
    pub(crate) fn select<'j>(&'j self, root: &'j Json) -> Outcome<Vec<&'j Json>> {
        Search::new(root, self.text.len()).with_repeats(&self.query)
    }

    /// Shows `plan` each match once, in order, with the number of containers around it. Returns the
    /// places of the matches that `plan` has a plan for.
    pub(crate) fn locate<P>(
        &self,
        root: &Json,
        mut plan: impl FnMut(&Json, usize) -> Outcome<Option<P>>,
    ) -> Outcome<Places<P>> {
        let mut places = places::Builder::new(self.query.may_reenter());
        Search::new(root, self.text.len()).distinct(&self.query, root, |way, value| {
            if let Some(plan) = plan(value, way.len())? {
                places.add(way, plan);
            }
            Ok(())
        })?;
        Ok(places.finish())
    }

    /// For a path that matches nothing: the place of the object that lacks its last name, if there
    /// is one, and that name.
    pub(crate) fn vacancy(&self, root: &Json) -> Outcome<Option<(Place, &str)>> {
        let steps = &self.query.steps[..];
        if !steps.iter().all(|step| matches!(step, Step::Name(_) | Step::Index(_))) {
            return Err(Error::new("ERR wrong static path"));
        }
        let Some((last, to_parent)) = steps.split_last() else {
            return Ok(None);
        };
        let parent = to_parent.iter().try_fold((Place::new(), root), |(mut place, value), step| {
            let (slot, child) = search::only_child(step, value)?;
            place.push(slot);
            Some((place, child))
        });
        match (last, parent) {
            (Step::Name(name), Some((place, Json::Object(_)))) => Ok(Some((place, name))),
            (Step::Index(_), Some((_, Json::Array(_)))) => {
                Err(Error::new("ERR index out of bounds"))
            }
            _ => Ok(None),
        }
    }

    /// The error for a legacy path that matches nothing fit. `or` names the other possible reason.
    pub(crate) fn missing(&self, or: &str) -> Error {
        let prefix = match self.text.as_bytes() {
            _ if self.is_root() || !self.is_legacy => "",
            [b'.', ..] => "$",
            _ => "$.",
        };
        format!("ERR Path '{prefix}{}' does not exist{or}", self.text).into()
    }
}
