//! Follows a path through a document, depth first, within a budget.
//!
//! Unions, descents and filters multiply one another, so a short path can ask for exponential work
//! or as many results. A search may do work in proportion to the document times the path's length,
//! and repeat results in proportion to the document. Both are counted in [`Json::weight`].

use std::borrow::Cow;

use ahash::{AHashMap, AHashSet};
use slotwise_engine::{Error, Outcome};
use smallvec::SmallVec;

use super::pattern::Pattern;
use super::places::Hop;
use super::{Matches, Path, Query, Step};
use crate::Origin;
use crate::value::{BYTES_PER_WEIGHT, Child, Json, from_start};

/// What any search may spend. Only a search that needs more has the document weighed.
const BASE_ALLOWANCE: usize = 1 << 20;
/// How many times over a search may read its document, and once more for each byte of its path.
const PASSES: usize = 32;
/// How many times over the results that a search repeats may hold the document.
const COPIES: usize = 8;

pub(super) const TOO_COSTLY: Error = Error::new("ERR the path is too costly for this document");

/// Takes the search's budget for work, the way to a match, and the match.
type Found<'f, 'j> = &'f mut dyn FnMut(&mut Budget<'j>, &mut [Hop<'j>], Cow<'j, Json>) -> Outcome;

#[derive(Clone, Copy)]
pub(super) struct Budget<'j> {
    left: usize,
    /// The document, and how many times its weight is still to be granted.
    reserve: Option<(&'j Json, usize)>,
}

impl<'j> Budget<'j> {
    fn new(document: &'j Json, times: usize, origin: Origin) -> Self {
        match origin {
            Origin::Client => Self { left: BASE_ALLOWANCE, reserve: Some((document, times)) },
            Origin::Replay => Self { left: usize::MAX, reserve: None },
        }
    }

    pub(super) fn spend(&mut self, amount: usize) -> Outcome {
        if let Some((document, times)) = self.reserve.take_if(|_| amount > self.left) {
            self.left = document.weight().saturating_mul(times).saturating_add(self.left);
        }
        self.left = self.left.checked_sub(amount).ok_or(TOO_COSTLY)?;
        Ok(())
    }

    pub(super) fn spend_on_text(&mut self, text: &str) -> Outcome {
        self.spend(text.len() / BYTES_PER_WEIGHT)
    }
}

pub(super) struct Search<'j> {
    /// What `$` means in a filter.
    pub(super) root: &'j Json,
    /// The way from the root to the current value. The way means nothing inside a filter.
    way: SmallVec<[Hop<'j>; 4]>,
    pub(super) work: Budget<'j>,
    /// What each query of the search may spend on results that it repeats.
    repeats: Budget<'j>,
    /// The compiled regular expressions, with `None` for a pattern that is not valid and so matches
    /// nothing. Most searches have no use for the map.
    pub(super) patterns: Option<AHashMap<&'j str, Option<Pattern>>>,
}

impl<'j> Search<'j> {
    pub(super) fn new(root: &'j Json, path: &Path) -> Self {
        let work = Budget::new(root, PASSES + path.text.len(), path.origin);
        let repeats = Budget::new(root, COPIES, path.origin);
        Self { root, way: SmallVec::new(), work, repeats, patterns: None }
    }

    pub(super) fn select(&mut self, query: &'j Query, from: Cow<'j, Json>) -> Outcome<Matches<'j>> {
        let mut matches = Matches::new();
        self.visit(query, from, |_, value| {
            matches.push(value);
            Ok(())
        })?;
        Ok(matches)
    }

    /// Shows `found` each match, as often as the query comes to it.
    pub(super) fn visit(
        &mut self,
        query: &'j Query,
        from: Cow<'j, Json>,
        mut found: impl FnMut(&mut [Hop<'j>], Cow<'j, Json>) -> Outcome,
    ) -> Outcome {
        let (mut seen, mut repeats) = (query.may_repeat.then(AHashSet::new), self.repeats);
        self.follow(&query.steps, from, &mut |work, way, value| {
            // A packed element has no address to be known by, so it always counts as a repeat.
            let is_new = seen.as_mut().is_none_or(|seen| {
                matches!(value, Cow::Borrowed(plain) if seen.insert(std::ptr::from_ref(plain)))
            });
            if !is_new {
                let weight = value.weight();
                work.spend(weight)?;
                repeats.spend(weight)?;
            }
            found(way, value)
        })
    }

    pub(super) fn follow(
        &mut self,
        steps: &'j [Step],
        value: Cow<'j, Json>,
        found: Found<'_, 'j>,
    ) -> Outcome {
        self.work.spend(1)?;
        match (steps, value) {
            ([], value) => found(&mut self.work, &mut self.way, value),
            // No step leads on from a packed number.
            (_, Cow::Owned(_)) => Ok(()),
            ([Step::Descent, rest @ ..], Cow::Borrowed(value)) => {
                self.follow(rest, Cow::Borrowed(value), found)?;
                value.children().try_for_each(|child| self.enter(child, steps, found))
            }
            ([step, rest @ ..], Cow::Borrowed(value)) => self.take(step, rest, value, found),
        }
    }

    fn enter(&mut self, child: Child<'j>, steps: &'j [Step], found: Found<'_, 'j>) -> Outcome {
        self.way.push(Hop::to(&child));
        self.follow(steps, child.value, found)?;
        self.way.pop();
        Ok(())
    }

    /// Follows `rest` from each child that `step` picks.
    fn take(
        &mut self,
        step: &'j Step,
        rest: &'j [Step],
        value: &'j Json,
        found: Found<'_, 'j>,
    ) -> Outcome {
        match (step, value) {
            (Step::Name(name), Json::Object(object)) => {
                self.work.spend_on_text(name)?;
                if let Some(position) = object.position(name) {
                    self.enter(value.child(position), rest, found)?;
                }
            }
            (&Step::Index(index), Json::Array(array)) => {
                let position = from_start(index, array.len());
                if position < array.len() {
                    self.enter(value.child(position), rest, found)?;
                }
            }
            (&Step::Slice { start, end, stride }, Json::Array(array)) => {
                for position in slice(start, end, stride, array.len()) {
                    self.enter(value.child(position), rest, found)?;
                }
            }
            (Step::Name(_) | Step::Index(_) | Step::Slice { .. }, _) => {}
            (Step::Wildcard, _) => {
                for child in value.children() {
                    self.enter(child, rest, found)?;
                }
            }
            (Step::Filter(condition), _) => {
                for child in value.children() {
                    if self.holds(condition, &child.value)? {
                        self.enter(child, rest, found)?;
                    }
                }
            }
            (Step::Union(steps), _) => {
                self.work.spend(steps.len())?;
                for step in steps {
                    self.take(step, rest, value, found)?;
                }
            }
            (Step::Descent, _) => unreachable!("brackets hold no descent"),
        }
        Ok(())
    }
}

/// The positions of a slice. `end` is left out, whichever way the stride goes.
pub(super) fn slice(
    start: Option<i64>,
    end: Option<i64>,
    stride: i64,
    len: usize,
) -> impl Iterator<Item = usize> {
    let len = len as i64;
    let (first, beyond) = if stride > 0 { (0, len) } else { (len - 1, -1) };
    let bound = |index: i64| {
        (if index < 0 { index + len } else { index }).clamp(first.min(beyond), first.max(beyond))
    };
    let (start, end) = (start.map_or(first, bound), end.map_or(beyond, bound));
    std::iter::successors(Some(start), move |position| position.checked_add(stride))
        .take_while(move |position| stride != 0 && end.cmp(position) == stride.cmp(&0))
        .map(|position| position as usize)
}
