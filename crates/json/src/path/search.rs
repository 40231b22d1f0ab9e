//! Follows a path through a document, depth first, within a budget.
//!
//! Unions, descents and filters multiply one another, so a short path can ask for exponential work
//! or as many results. A search may do work in proportion to the document times the path's length,
//! and repeat results in proportion to the document. Both are counted in [`Json::weight`].

use std::cmp::Ordering;
use std::collections::hash_map::Entry;

use ahash::{AHashMap, AHashSet};
use slotwise_engine::{Error, Outcome};

use super::pattern::Pattern;
use super::places::Hop;
use super::{Comparison, Condition, Operand, Query, Step};
use crate::number;
use crate::value::{BYTES_PER_WEIGHT, Json, from_start};

/// What any search may spend. Only a search that needs more has the document weighed.
const BASE_ALLOWANCE: usize = 1 << 20;
/// How many times over a search may read its document, and once more for each byte of its path.
const PASSES: usize = 32;
/// How many times over the results that a search repeats may hold the document.
const COPIES: usize = 8;

const MAX_KEPT_PATTERNS: usize = 64;

pub(super) const TOO_COSTLY: Error = Error::new("ERR the path is too costly for this document");

/// Takes each match with the way to it.
type Found<'f, 'j> = &'f mut dyn FnMut(&mut [Hop], &'j Json) -> Outcome;

pub(super) struct Budget<'j> {
    left: usize,
    /// The document, and how many times its weight is still to be granted.
    reserve: Option<(&'j Json, usize)>,
}

impl<'j> Budget<'j> {
    fn new(document: &'j Json, times: usize) -> Self {
        Self { left: BASE_ALLOWANCE, reserve: Some((document, times)) }
    }

    pub(super) fn spend(&mut self, amount: usize) -> Outcome {
        if let Some((document, times)) = self.reserve.take_if(|_| amount > self.left) {
            self.left = document.weight().saturating_mul(times).saturating_add(self.left);
        }
        self.left = self.left.checked_sub(amount).ok_or(TOO_COSTLY)?;
        Ok(())
    }

    fn spend_on_text(&mut self, text: &str) -> Outcome {
        self.spend(text.len() / BYTES_PER_WEIGHT)
    }
}

pub(super) struct Search<'j> {
    root: &'j Json,
    /// The way from the root to the current value. The way means nothing inside a filter.
    way: Vec<Hop>,
    work: Budget<'j>,
    /// The compiled regular expressions, with `None` for a pattern that is not valid and so matches
    /// nothing.
    patterns: AHashMap<&'j str, Option<Pattern>>,
}

impl<'j> Search<'j> {
    pub(super) fn new(root: &'j Json, path_len: usize) -> Self {
        let work = Budget::new(root, PASSES + path_len);
        Self { root, way: Vec::new(), work, patterns: AHashMap::new() }
    }

    pub(super) fn with_repeats(&mut self, query: &'j Query) -> Outcome<Vec<&'j Json>> {
        let mut is_new = first_sightings(query);
        let mut repeats = Budget::new(self.root, COPIES);
        let mut matches = Vec::new();
        self.follow(&query.steps, self.root, &mut |_, value| {
            matches.push(value);
            if is_new(value) { Ok(()) } else { repeats.spend(value.weight()) }
        })?;
        Ok(matches)
    }

    pub(super) fn distinct(
        &mut self,
        query: &'j Query,
        from: &'j Json,
        mut found: impl FnMut(&mut [Hop], &'j Json) -> Outcome,
    ) -> Outcome {
        let mut is_new = first_sightings(query);
        self.follow(&query.steps, from, &mut |way, value| {
            if is_new(value) { found(way, value) } else { Ok(()) }
        })
    }

    fn follow(&mut self, steps: &'j [Step], value: &'j Json, found: Found<'_, 'j>) -> Outcome {
        self.work.spend(1)?;
        match steps {
            [] => found(&mut self.way, value),
            [Step::Descent, rest @ ..] => {
                self.follow(rest, value, found)?;
                for child in value.children() {
                    self.enter(child, steps, found)?;
                }
                Ok(())
            }
            [step, rest @ ..] => self.take(step, rest, value, found),
        }
    }

    fn enter(
        &mut self,
        (slot, child): (usize, &'j Json),
        steps: &'j [Step],
        found: Found<'_, 'j>,
    ) -> Outcome {
        self.way.push(Hop::new(slot));
        self.follow(steps, child, found)?;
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
        match step {
            Step::Name(_) | Step::Index(_) => {
                if let Step::Name(name) = step {
                    self.work.spend_on_text(name)?;
                }
                if let Some(child) = only_child(step, value) {
                    self.enter(child, rest, found)?;
                }
            }
            Step::Wildcard => {
                for child in value.children() {
                    self.enter(child, rest, found)?;
                }
            }
            Step::Filter(condition) => {
                for child in value.children() {
                    if self.holds(condition, child.1)? {
                        self.enter(child, rest, found)?;
                    }
                }
            }
            &Step::Slice { start, end, stride } => {
                let Some(array) = value.as_array() else { return Ok(()) };
                for slot in slice(start, end, stride, array.len()) {
                    self.enter((slot, &array[slot]), rest, found)?;
                }
            }
            Step::Union(steps) => {
                self.work.spend(steps.len())?;
                for step in steps {
                    self.take(step, rest, value, found)?;
                }
            }
            Step::Descent => unreachable!("brackets hold no descent"),
        }
        Ok(())
    }

    fn holds(&mut self, condition: &'j Condition, current: &'j Json) -> Outcome<bool> {
        self.work.spend(1)?;
        match condition {
            Condition::Any(parts) => try_any(parts, |part| self.holds(part, current)),
            Condition::All(parts) => Ok(!try_any(parts, |part| Ok(!self.holds(part, current)?))?),
            Condition::Not(inner) => Ok(!self.holds(inner, current)?),
            Condition::Exists(operand) => Ok(!self.values(operand, current)?.is_empty()),
            Condition::Compare(left, comparison, right) => {
                let (left, right) = (self.values(left, current)?, self.values(right, current)?);
                if left.is_empty() || right.is_empty() {
                    return Ok(*comparison == Comparison::NotEqual);
                }
                try_any(&left, |a| try_any(&right, |b| self.compare(a, *comparison, b)))
            }
        }
    }

    fn values(&mut self, operand: &'j Operand, current: &'j Json) -> Outcome<Values<'j>> {
        let (query, from) = match operand {
            Operand::Literal(value) => return Ok(smallvec::smallvec![value]),
            Operand::FromCurrent(query) => (query, current),
            Operand::FromRoot(query) => (query, self.root),
        };
        let mut values = Values::new();
        self.distinct(query, from, |_, value| {
            values.push(value);
            Ok(())
        })?;
        Ok(values)
    }

    fn compare(&mut self, left: &'j Json, how: Comparison, right: &'j Json) -> Outcome<bool> {
        self.work.spend(if left.kind() == right.kind() { left.weight() } else { 1 })?;
        let order = || match (left, right) {
            (Json::Number(left), Json::Number(right)) => number::compare(left, right),
            (Json::String(left), Json::String(right)) => Some(left.cmp(right)),
            _ => (left == right).then_some(Ordering::Equal),
        };
        Ok(match how {
            Comparison::Equal => order() == Some(Ordering::Equal),
            Comparison::NotEqual => order() != Some(Ordering::Equal),
            Comparison::Less => order().is_some_and(Ordering::is_lt),
            Comparison::LessOrEqual => order().is_some_and(Ordering::is_le),
            Comparison::Greater => order().is_some_and(Ordering::is_gt),
            Comparison::GreaterOrEqual => order().is_some_and(Ordering::is_ge),
            Comparison::Matches => match left.as_str().zip(right.as_str()) {
                Some((text, pattern)) => self.is_match(pattern, text)?,
                None => false,
            },
        })
    }

    fn is_match(&mut self, pattern: &'j str, text: &str) -> Outcome<bool> {
        self.work.spend_on_text(pattern)?;
        if self.patterns.len() == MAX_KEPT_PATTERNS && !self.patterns.contains_key(pattern) {
            self.patterns.clear();
        }
        let compiled = match self.patterns.entry(pattern) {
            Entry::Occupied(kept) => kept.into_mut(),
            Entry::Vacant(room) => room.insert(Pattern::compile(pattern, &mut self.work)?),
        };
        compiled.as_mut().map_or(Ok(false), |compiled| compiled.is_match(text, &mut self.work))
    }
}

/// Nearly every operand has one value, and a filter finds its operands anew for each child.
type Values<'j> = smallvec::SmallVec<[&'j Json; 2]>;

/// Gives a filter that accepts each match of `query` only the first time.
fn first_sightings(query: &Query) -> impl FnMut(&Json) -> bool + use<> {
    let mut seen = query.may_repeat.then(AHashSet::new);
    move |value| seen.as_mut().is_none_or(|seen| seen.insert(std::ptr::from_ref(value)))
}

fn try_any<'i, T>(items: &'i [T], mut test: impl FnMut(&'i T) -> Outcome<bool>) -> Outcome<bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The child that a name or an index picks, with its slot.
pub(super) fn only_child<'j>(step: &Step, value: &'j Json) -> Option<(usize, &'j Json)> {
    match (step, value) {
        (Step::Name(name), Json::Object(object)) => object.find(name),
        (&Step::Index(index), Json::Array(array)) => {
            let slot = usize::try_from(from_start(index, array.len())).ok()?;
            Some((slot, array.get(slot)?))
        }
        _ => None,
    }
}

/// The slots of a slice. `end` is left out, whichever way the stride goes.
fn slice(
    start: Option<i64>,
    end: Option<i64>,
    stride: i64,
    len: usize,
) -> impl Iterator<Item = usize> {
    let (first, beyond) = if stride > 0 { (0, len as i64) } else { (len as i64 - 1, -1) };
    let bound = |index| from_start(index, len).clamp(first.min(beyond), first.max(beyond));
    let (start, end) = (start.map_or(first, bound), end.map_or(beyond, bound));
    std::iter::successors(Some(start), move |slot| slot.checked_add(stride))
        .take_while(move |slot| stride != 0 && end.cmp(slot) == stride.cmp(&0))
        .map(|slot| slot as usize)
}
