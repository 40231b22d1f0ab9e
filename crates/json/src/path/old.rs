//! Paths as Slotwise 0.1.0 followed them, for [its logs](crate::old_log).
//!
//! A value is matched at most once, an index before the start matches nothing, `$` in a filter is
//! always the root, and packing plays no part in a comparison. There is no budget.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use slotwise_engine::Outcome;

use super::filter::try_any;
use super::search::{Search, slice};
use super::syntax::{Dialect, Parser};
use super::{Comparison, Condition, Operand, Path, Step};
use crate::Origin;
use crate::number::as_float;
use crate::value::Json;

/// The positions that lead from the root to a value.
type Way = Vec<usize>;

type Values<'j> = BTreeMap<Way, Cow<'j, Json>>;

pub(crate) struct OldPath<'a>(Path<'a>);

impl<'a> OldPath<'a> {
    pub(crate) fn new(text: &'a str) -> Outcome<Self> {
        let mut path = Path::new(text, Origin::Replay);
        if !path.is_root() {
            path.query = Ok(Parser::read(text, path.is_legacy, Dialect::Old)?);
        }
        Ok(Self(path))
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_root()
    }

    /// The ways to the matches, last first, so that editing one match moves none that follows.
    pub(crate) fn ways(&self, root: &Json) -> Outcome<Vec<Way>> {
        let search = &mut Search::new(root, &self.0);
        let matches = follow(search, &self.0.query()?.steps, Cow::Borrowed(root))?;
        Ok(matches.into_keys().rev().collect())
    }

    /// If the path ends with a name: the way to the value before that, and the name.
    pub(crate) fn vacancy(&self, root: &Json) -> Outcome<Option<(Way, &str)>> {
        let [to_parent @ .., Step::Name(name)] = &self.0.query()?.steps[..] else {
            return Ok(None);
        };
        let parents = follow(&mut Search::new(root, &self.0), to_parent, Cow::Borrowed(root))?;
        Ok(parents.into_keys().next().map(|way| (way, &**name)))
    }
}

fn follow<'j>(
    search: &mut Search<'j>,
    steps: &'j [Step],
    from: Cow<'j, Json>,
) -> Outcome<Values<'j>> {
    let mut values = Values::from([(Way::new(), from)]);
    for step in steps {
        let mut next = Values::new();
        for (way, value) in values {
            // No step leads on from a packed number.
            if let Cow::Borrowed(value) = value {
                take(search, step, &way, value, &mut next)?;
            }
        }
        values = next;
    }
    Ok(values)
}

/// Adds to `found` what `step` leads to from `value`.
fn take<'j>(
    search: &mut Search<'j>,
    step: &'j Step,
    way: &[usize],
    value: &'j Json,
    found: &mut Values<'j>,
) -> Outcome {
    let way_to = |position| [way, &[position]].concat();
    let mut add = |position| _ = found.insert(way_to(position), value.child(position).value);
    match (step, value) {
        (Step::Name(name), Json::Object(object)) => object.position(name).into_iter().for_each(add),
        (&Step::Index(index), Json::Array(array)) => {
            let position =
                usize::try_from(if index < 0 { index + array.len() as i64 } else { index });
            position.into_iter().filter(|&position| position < array.len()).for_each(add);
        }
        (&Step::Slice { start, end, stride }, Json::Array(array)) => {
            slice(start, end, stride, array.len()).for_each(add);
        }
        (Step::Name(_) | Step::Index(_) | Step::Slice { .. }, _) => {}
        (Step::Wildcard, _) => (0..value.child_count().unwrap_or(0)).for_each(add),
        (Step::Filter(condition), _) => {
            for child in value.children() {
                if holds(search, condition, &child.value)? {
                    add(child.position);
                }
            }
        }
        (Step::Union(steps), _) => {
            steps.iter().try_for_each(|step| take(search, step, way, value, found))?;
        }
        (Step::Descent, _) => {
            if found.insert(way.to_vec(), Cow::Borrowed(value)).is_none() {
                for child in value.children() {
                    if let Cow::Borrowed(inner) = child.value {
                        take(search, step, &way_to(child.position), inner, found)?;
                    }
                }
            }
        }
    }
    Ok(())
}

#[expect(clippy::ptr_arg, reason = "a borrowed value outlives the `Cow`")]
fn holds<'j>(
    search: &mut Search<'j>,
    condition: &'j Condition,
    current: &Cow<'j, Json>,
) -> Outcome<bool> {
    let mut values = |operand: &'j Operand| -> Outcome<Vec<Cow<'j, Json>>> {
        let (steps, from) = match operand {
            Operand::Literal(value) => (&[][..], Cow::Borrowed(value)),
            Operand::FromCurrent(query) => (&query.steps[..], current.clone()),
            Operand::FromRoot(query) => (&query.steps[..], Cow::Borrowed(search.root)),
        };
        Ok(follow(search, steps, from)?.into_values().collect())
    };
    match condition {
        Condition::Any(parts) => try_any(parts, |part| holds(search, part, current)),
        Condition::All(parts) => Ok(!try_any(parts, |part| Ok(!holds(search, part, current)?))?),
        Condition::Not(inner) => Ok(!holds(search, inner, current)?),
        Condition::Exists(operand) => Ok(!values(operand)?.is_empty()),
        Condition::Compare(left, comparison, right) => {
            let (left, right) = (values(left)?, values(right)?);
            if left.is_empty() || right.is_empty() {
                return Ok(*comparison == Comparison::NotEqual);
            }
            try_any(&left, |left| {
                try_any(&right, |right| match (left.as_str(), comparison, right) {
                    (Some(text), Comparison::Matches, &Cow::Borrowed(Json::String(pattern))) => {
                        search.is_match(pattern, text)
                    }
                    _ => Ok(comparison.accepts(order(left, right))),
                })
            })
        }
    }
}

fn order(left: &Json, right: &Json) -> Option<Ordering> {
    match (left, right) {
        (Json::Number(left), Json::Number(right)) => match left.as_i128().zip(right.as_i128()) {
            Some((left, right)) => Some(left.cmp(&right)),
            None => as_float(left).partial_cmp(&as_float(right)),
        },
        (Json::String(left), Json::String(right)) => Some(left.cmp(right)),
        _ => (left == right).then_some(Ordering::Equal),
    }
}
