//! Paths, in Redis's dialect of JSONPath and in its legacy form.
//!
//! The crates for RFC 9535 do not fit: they refuse much of the dialect (`=~`, `$.a-b`, `$.["a"]`),
//! and cannot be stopped in a search that takes exponential time. One of them is the reference in
//! `tests`, for what the two languages share.

mod expected;
mod filter;
mod old;
mod pattern;
mod places;
mod search;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Ordering;

use compact_str::CompactString;
pub(crate) use old::OldPath;
pub(crate) use places::{Place, Places};
use search::Search;
use slotwise_engine::{Error, Outcome};
use smallvec::SmallVec;

use crate::Origin;
use crate::value::Json;

pub(crate) struct Path<'a> {
    pub(crate) text: &'a str,
    /// Whether the path is in the legacy form, which does not start with `$` and gets one result
    /// instead of a list.
    pub(crate) is_legacy: bool,
    origin: Origin,
    /// As in Redis, a mistake in the syntax is reported only when there is a document to search.
    query: Outcome<Query<'a>>,
}

/// Most paths, and nearly all operands in a filter, match one value.
pub(crate) type Matches<'j> = SmallVec<[Cow<'j, Json>; 2]>;

#[derive(Default)]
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

impl Comparison {
    /// Whether the comparison holds for two values in this order, or in none.
    fn accepts(self, order: Option<Ordering>) -> bool {
        match self {
            Self::Equal => order.is_some_and(Ordering::is_eq),
            Self::NotEqual => order.is_none_or(Ordering::is_ne),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
            Self::Matches => false,
        }
    }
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
    pub(crate) fn new(text: &'a str, origin: Origin) -> Self {
        // A legacy name may start with a dollar sign.
        let is_legacy = !matches!(text.as_bytes(), [b'$'] | [b'$', b'.' | b'[', ..]);
        let query = match text {
            "$" | "." => Ok(Query::default()),
            _ => syntax::parse(text, is_legacy, origin),
        };
        Self { text, is_legacy, origin, query }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.query.as_ref().is_ok_and(|query| query.steps.is_empty())
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.query.is_ok()
    }

    /// Whether the path has only names and indexes, and so one match at most.
    pub(crate) fn is_single(&self) -> bool {
        let is_single = |step: &Step| matches!(step, Step::Name(_) | Step::Index(_));
        self.query.as_ref().is_ok_and(|query| query.steps.iter().all(is_single))
    }

    /// The values that the path matches, in order.
    pub(crate) fn select<'j>(&'j self, root: &'j Json) -> Outcome<Matches<'j>> {
        Search::new(root, self).select(self.query()?, Cow::Borrowed(root))
    }

    /// Shows `wants` each match, in order, with the number of containers around it. Returns the
    /// places of the matches that are wanted.
    pub(crate) fn locate(
        &self,
        root: &Json,
        mut wants: impl FnMut(&Json, usize) -> Outcome<bool>,
    ) -> Outcome<Places> {
        let query = self.query()?;
        let mut places = places::Builder::new(query.may_reenter());
        Search::new(root, self).visit(query, Cow::Borrowed(root), |way, value| {
            if wants(&value, way.len())? {
                places.add(way);
            }
            Ok(())
        })?;
        Ok(places.finish())
    }

    pub(crate) fn locate_all(&self, root: &Json) -> Outcome<Places> {
        self.locate(root, |_, _| Ok(true))
    }

    /// For adding a member: the place of the value that the path leads to before its last name, and
    /// that name. `None` if there is no such value, or the path ends with an element that exists.
    pub(crate) fn vacancy(&self, root: &Json) -> Outcome<Option<(Places, CompactString)>> {
        let steps = &self.query()?.steps[..];
        if !self.is_single() {
            return Err(Error::new("Err wrong static path"));
        }
        let [to_parent @ .., Step::Name(name)] = steps else {
            if self.select(root)?.is_empty() {
                return Err(Error::new("ERR array index out of range"));
            }
            return Ok(None);
        };
        let mut places = places::Builder::new(false);
        Search::new(root, self).follow(to_parent, Cow::Borrowed(root), &mut |_, way, _| {
            places.add(way);
            Ok(())
        })?;
        let places = places.finish();
        Ok((!places.matches().is_empty()).then(|| (places, name.as_ref().into())))
    }

    fn query(&self) -> Outcome<&Query<'a>> {
        self.query.as_ref().map_err(Error::clone)
    }
}
