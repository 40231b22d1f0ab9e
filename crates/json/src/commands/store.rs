//! Commands that put values of any kind into a document, or take them out.

use std::{iter, mem, slice};

use ahash::AHashMap;
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::growth::Growth;
use super::{NO_KEY, document_mut, last_path};
use crate::number::{Precision, as_float};
use crate::parse::parse;
use crate::path::{Path, Place, Places};
use crate::value::Json;

const NOT_AT_ROOT: Error = Error::new("ERR new objects must be created at the root");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Always,
    IfMissing,
    IfPresent,
}

/// Where a value is to be stored.
enum Target<'p> {
    /// In place of these matches.
    Matches(Places),
    /// As a new member of the object at this place.
    Member(Place, &'p str),
}

/// How to take back a change.
enum Undo {
    /// Puts these values back in place of the outermost matches.
    Put(Places, Vec<Json>),
    PopMember(Place),
}

pub(super) fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (mut condition, mut precision) = (Condition::Always, None);
    let mut options = args[4..].iter();
    while let Some(option) = options.next() {
        match (&*keyword(option), condition) {
            (b"NX", Condition::Always) => condition = Condition::IfMissing,
            (b"XX", Condition::Always) => condition = Condition::IfPresent,
            (b"FPHA", _) => {
                precision = Some(Precision::named(options.next().ok_or(Error::SYNTAX)?)?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut value = parse(args[3])?;
    if let Some(precision) = precision {
        precision.round_arrays(&mut value)?;
    }
    store(ctx, args, reply, value, condition, "json.set", |root, target, value| {
        target.fill(root, value);
    })
}

pub(super) fn merge(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let patch = parse(args[3])?;
    store(ctx, args, reply, patch, Condition::Always, "json.merge", |root, target, patch| {
        match target {
            Target::Matches(places) => places.edit_all(root, |value, ()| value.merge(&patch)),
            Target::Member(..) => _ = target.fill(root, patch),
        }
    })
}

/// Makes `value` a new document, or has `write` put it into the one that exists.
fn store(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
    value: Json,
    condition: Condition,
    event: &str,
    write: fn(&mut Json, Target, Json),
) -> Outcome {
    let (key, path) = (args[1], Path::parse(args[2])?);
    let stored = match document_mut(ctx, key)? {
        Some(root) => {
            let target = Target::find(root, &path, &value, condition, &mut Growth::default())?;
            target.map(|target| write(root, target, value))
        }
        None if condition == Condition::IfPresent => None,
        None if path.is_root() => Some(_ = ctx.value_or_insert_with(key, || value)?),
        None => return Err(NOT_AT_ROOT),
    };
    if stored.is_some() {
        ctx.value_changed(key, event);
        reply.ok();
    } else {
        reply.null();
    }
    Ok(())
}

/// Each value is stored in the document that the earlier values left, so only trying tells whether
/// all can be stored. If one value cannot be stored, the earlier changes are undone.
pub(super) fn mset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (triplets, []) = args[1..].as_chunks() else {
        return Err(Error::wrong_arity("json.mset"));
    };
    let (mut created, mut changes, mut growth) = (AHashMap::new(), Vec::new(), Growth::default());
    let outcome = triplets.iter().try_for_each(|&[key, path, value]| {
        let (path, value) = (Path::parse(path)?, parse(value)?);
        let root = match document_mut(ctx, key)? {
            Some(root) => root,
            None if path.is_root() => created.entry(key).or_default(),
            None => created.get_mut(key).ok_or(NOT_AT_ROOT)?,
        };
        let target = Target::find(root, &path, &value, Condition::Always, &mut growth)?;
        changes.push((key, target.ok_or_else(|| path.missing(""))?.fill(root, value)));
        Ok(())
    });
    if outcome.is_err() {
        for (key, undo) in changes.into_iter().rev() {
            if let Some(root) = document_mut(ctx, key)? {
                undo.apply(root);
            }
        }
        return outcome;
    }
    for &[key, _, _] in triplets {
        if let Some(root) = created.remove(key) {
            ctx.value_or_insert_with(key, || root)?;
        }
        ctx.value_changed(key, "json.mset");
    }
    reply.ok();
    Ok(())
}

impl<'p> Target<'p> {
    /// Finds where to store a value. `None` if `condition` is not met, or there is no object to add
    /// a member to.
    fn find(
        root: &Json,
        path: &'p Path,
        value: &Json,
        condition: Condition,
        growth: &mut Growth,
    ) -> Outcome<Option<Self>> {
        growth.turn_to(slice::from_ref(value));
        let places = path.locate(root, |_, level| {
            if condition != Condition::IfMissing {
                growth.admit(level)?;
            }
            Ok(Some(()))
        })?;
        match (places.is_empty(), condition) {
            (true, Condition::IfPresent) | (false, Condition::IfMissing) => Ok(None),
            (true, _) => {
                let Some((parent, name)) = path.vacancy(root)? else { return Ok(None) };
                growth.admit(parent.len() + 1)?;
                Ok(Some(Self::Member(parent, name)))
            }
            (false, _) => Ok(Some(Self::Matches(places))),
        }
    }

    fn fill(self, root: &mut Json, value: Json) -> Undo {
        match self {
            Self::Matches(places) => {
                let old = replace(root, &places, iter::repeat_n(value, places.len()));
                Undo::Put(places, old)
            }
            Self::Member(parent, name) => {
                *root.at_mut(&parent).object_mut().entry(name) = value;
                Undo::PopMember(parent)
            }
        }
    }
}

impl Undo {
    fn apply(self, root: &mut Json) {
        match self {
            Self::Put(places, old) => _ = replace(root, &places, old.into_iter()),
            Self::PopMember(parent) => root.at_mut(&parent).object_mut().pop(),
        }
    }
}

/// Replaces the matches, and returns their old values. A match inside another goes with the outer
/// match, and takes none of `values`.
fn replace(root: &mut Json, places: &Places, mut values: impl Iterator<Item = Json>) -> Vec<Json> {
    let mut old = Vec::new();
    places.edit_outermost(root, |value| {
        old.push(mem::replace(value, values.next().expect("there is a value for each match")));
    });
    old
}

pub(super) fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = (args[1], last_path(args, 2)?);
    let (count, is_gone) = match document_mut(ctx, key)? {
        None => (0, false),
        Some(_) if path.is_root() => (1, true),
        Some(root) => {
            let count = path.locate(root, |_, _| Ok(Some(())))?.remove(root);
            (count, count > 0 && root.child_count() == Some(0))
        }
    };
    if is_gone {
        ctx.remove_value(key);
    }
    if count > 0 {
        ctx.value_changed(key, "json.del");
    }
    reply.count(count);
    Ok(())
}

pub(super) fn clear(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = (args[1], last_path(args, 2)?);
    let root = document_mut(ctx, key)?.ok_or(NO_KEY)?;
    let has_content = |value: &Json| match value {
        Json::Number(number) => as_float(number) != 0.0,
        _ => value.child_count().is_some_and(|count| count > 0),
    };
    let places = path.locate(root, |value, _| Ok(has_content(value).then_some(())))?;
    let mut count = 0;
    places.edit_outermost(root, |value| {
        count += 1;
        *value = match value {
            Json::Array(_) => Json::Array(Box::default()),
            Json::Object(_) => Json::Object(Box::default()),
            _ => Json::Number(0.into()),
        };
    });
    if count > 0 {
        ctx.value_changed(key, "json.clear");
    }
    reply.count(count);
    Ok(())
}
