//! Decides whether a filter's condition holds for a value.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::hash_map::Entry;
use std::mem;

use slotwise_engine::Outcome;
use smallvec::smallvec;

use super::pattern::Pattern;
use super::search::Search;
use super::{Comparison, Condition, Matches, Operand};
use crate::number;
use crate::value::Json;

const MAX_KEPT_PATTERNS: usize = 64;

#[expect(clippy::ptr_arg, reason = "a packed element, which is owned, differs from a plain value")]
impl<'j> Search<'j> {
    pub(super) fn holds(
        &mut self,
        condition: &'j Condition,
        current: &Cow<'j, Json>,
    ) -> Outcome<bool> {
        self.work.spend(1)?;
        match condition {
            Condition::Any(parts) => try_any(parts, |part| self.holds(part, current)),
            Condition::All(parts) => Ok(!try_any(parts, |part| Ok(!self.holds(part, current)?))?),
            Condition::Not(inner) => Ok(!self.holds(inner, current)?),
            Condition::Exists(operand) => Ok(!self.values(operand, current)?.is_empty()),
            Condition::Compare(left, comparison, right) => {
                let has_literal = [left, right].iter().any(|it| matches!(it, Operand::Literal(_)));
                let (left, right) = (self.values(left, current)?, self.values(right, current)?);
                let some_pair_passes = try_any(&left, |left| {
                    try_any(&right, |right| self.passes(left, *comparison, right, has_literal))
                })?;
                Ok(some_pair_passes != (*comparison == Comparison::NotEqual))
            }
        }
    }

    fn values(&mut self, operand: &'j Operand, current: &Cow<'j, Json>) -> Outcome<Matches<'j>> {
        match (operand, current) {
            (Operand::Literal(value), _) => Ok(smallvec![Cow::Borrowed(value)]),
            (Operand::FromRoot(query), _) => self.select(query, Cow::Borrowed(self.root)),
            (Operand::FromCurrent(query), Cow::Owned(_)) => self.select(query, current.clone()),
            (Operand::FromCurrent(query), &Cow::Borrowed(current)) => {
                // In Redis, a filter within this operand takes the operand's start for its root.
                let root = mem::replace(&mut self.root, current);
                let values = self.select(query, Cow::Borrowed(current));
                self.root = root;
                values
            }
        }
    }

    /// For `!=`, whether the values are equal: that comparison holds if no pair is.
    fn passes(
        &mut self,
        left: &Cow<'j, Json>,
        comparison: Comparison,
        right: &Cow<'j, Json>,
        has_literal: bool,
    ) -> Outcome<bool> {
        self.work.spend(if left.kind() == right.kind() { left.weight() } else { 1 })?;
        let is_packed = |value: &Cow<Json>| matches!(value, Cow::Owned(_));
        Ok(match comparison {
            // In Redis, a packed element equals no plain value of the document.
            Comparison::Equal | Comparison::NotEqual => {
                (has_literal || is_packed(left) == is_packed(right)) && are_equal(left, right)
            }
            Comparison::Matches => match (left.as_str(), right) {
                (Some(text), &Cow::Borrowed(Json::String(pattern))) => {
                    self.is_match(pattern, text)?
                }
                _ => false,
            },
            _ => comparison.accepts(order(left, right)),
        })
    }

    pub(super) fn is_match(&mut self, pattern: &'j str, text: &str) -> Outcome<bool> {
        self.work.spend_on_text(pattern)?;
        let patterns = self.patterns.get_or_insert_default();
        if patterns.len() == MAX_KEPT_PATTERNS && !patterns.contains_key(pattern) {
            patterns.clear();
        }
        let compiled = match patterns.entry(pattern) {
            Entry::Occupied(kept) => kept.into_mut(),
            Entry::Vacant(room) => room.insert(Pattern::compile(pattern, &mut self.work)?),
        };
        compiled.as_mut().map_or(Ok(false), |compiled| compiled.is_match(text, &mut self.work))
    }
}

/// Only scalars of one kind have an order.
fn order(left: &Json, right: &Json) -> Option<Ordering> {
    match (left, right) {
        (Json::Null, Json::Null) => Some(Ordering::Equal),
        (Json::Bool(left), Json::Bool(right)) => Some(left.cmp(right)),
        (Json::Number(left), Json::Number(right)) => number::compare(left, right),
        (Json::String(left), Json::String(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

/// Unlike `==` on [`Json`], takes 1 and 1.0 for equal, but not arrays that are packed differently.
fn are_equal(left: &Json, right: &Json) -> bool {
    match (left, right) {
        (Json::Array(left), Json::Array(right)) => {
            (left.len(), left.packing()) == (right.len(), right.packing())
                && left.iter().zip(right.iter()).all(|(left, right)| are_equal(&left, &right))
        }
        (Json::Object(left), Json::Object(right)) => {
            let is_shared =
                |(name, own)| right.get(name).is_some_and(|other| are_equal(own, other));
            left.len() == right.len() && left.iter().all(is_shared)
        }
        _ => order(left, right) == Some(Ordering::Equal),
    }
}

pub(super) fn try_any<'i, T>(
    items: &'i [T],
    mut test: impl FnMut(&'i T) -> Outcome<bool>,
) -> Outcome<bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}
