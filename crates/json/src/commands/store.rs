//! Commands that put values of any kind into a document, or take them out.

use std::{iter, slice};

use compact_str::CompactString;
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::arguments::{self, path_or_root, text, wrong_arity};
use super::limits::{Copies, TOO_DEEP};
use super::{NO_KEY, document_mut};
use crate::number::as_float;
use crate::object::Object;
use crate::packing::Packing;
use crate::parse::{Floats, parse_with};
use crate::path::{Path, Places};
use crate::value::{Json, MAX_WRITTEN_DEPTH, Spot};
use crate::{Origin, bson, prefetch};

const NOT_AT_ROOT: Error = Error::new("ERR new objects must be created at the root");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Always,
    IfMissing,
    IfPresent,
}

/// The options of JSON.SET. JSON.MERGE takes only FORMAT.
struct Options {
    condition: Condition,
    floats: Floats,
    is_bson: bool,
}

/// Where a value is to be stored.
enum Target {
    Nowhere,
    /// In place of the document, or as a new one.
    Root,
    Matches(Places),
    /// As a new member of the one match, if that is an object which lacks the name.
    Member(Places, CompactString),
}

impl Options {
    fn parse(args: Args, is_set: bool) -> Outcome<Self> {
        let mut options =
            Self { condition: Condition::Always, floats: Floats::Narrowest, is_bson: false };
        let mut rest = args[4..].iter();
        while let Some(option) = rest.next() {
            let mut value = || text(rest.next().ok_or_else(|| wrong_arity(args))?);
            match (&*keyword(text(option)?.as_bytes()), options.condition) {
                (b"FORMAT", _) => match value()? {
                    name @ ("JSON" | "STRING" | "BSON") => options.is_bson = name == "BSON",
                    _ => return Err(Error::new("ERR wrong format")),
                },
                _ if !is_set => return Err(Error::SYNTAX),
                (b"NX", Condition::Always) => options.condition = Condition::IfMissing,
                (b"XX", Condition::Always) => options.condition = Condition::IfPresent,
                (b"FPHA", _) => {
                    options.floats = Floats::Rounded(match &*keyword(value()?.as_bytes()) {
                        b"FP16" => Packing::F16,
                        b"BF16" => Packing::BF16,
                        b"FP32" => Packing::F32,
                        b"FP64" => Packing::F64,
                        _ => return Err(Error::new("ERR invalid FPHA type")),
                    });
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    fn read(&self, value: &str) -> Outcome<Json> {
        let converted = self.is_bson.then(|| bson::first_value(value.as_bytes())).transpose()?;
        parse_with(converted.as_deref().unwrap_or(value), self.floats)
    }
}

impl Target {
    /// `root` is `None` if the key does not exist.
    fn find(root: Option<&Json>, path: &Path, condition: Condition) -> Outcome<Self> {
        let root = match (root, condition) {
            (None, Condition::IfPresent) => return Ok(Self::Nowhere),
            (Some(_), Condition::IfMissing) if path.is_root() => return Ok(Self::Nowhere),
            _ if path.is_root() => return Ok(Self::Root),
            (root, _) => root.ok_or(NOT_AT_ROOT)?,
        };
        if condition != Condition::IfMissing {
            let places = path.locate_all(root)?;
            if !places.matches().is_empty() || condition == Condition::IfPresent {
                return Ok(Self::Matches(places));
            }
        }
        Ok(path.vacancy(root)?.map_or(Self::Nowhere, |(parent, name)| Self::Member(parent, name)))
    }

    /// As [`find`](Self::find), for a value that replaces its matches, and so all matches in them.
    fn to_replace(root: Option<&Json>, path: &Path, condition: Condition) -> Outcome<Self> {
        let mut target = Self::find(root, path, condition)?;
        if let Self::Matches(places) = &mut target {
            places.keep_outermost();
        }
        Ok(target)
    }

    fn admit(&self, value: &Json, copies: &mut Copies) -> Outcome {
        let Self::Matches(places) = self else { return Ok(()) };
        copies.admit(slice::from_ref(value), places.matches().len())
    }

    /// Stores `value`, with `write` where it meets another value. Returns whether it went anywhere.
    /// A match is skipped if `value` would lie too deep there.
    fn fill(&self, root: &mut Json, value: Json, write: fn(&mut Json, Json)) -> Outcome<bool> {
        match self {
            Self::Nowhere => Ok(false),
            Self::Root => {
                write(root, value);
                Ok(true)
            }
            Self::Matches(places) => {
                let depth = value.depth();
                let fits = |place| places.level(place) + depth <= MAX_WRITTEN_DEPTH;
                let copies = iter::repeat_n(value, places.matches().len());
                let mut is_stored = false;
                for (&place, copy) in places.matches().iter().zip(copies) {
                    if let Some(spot) = places.reach(root, place).filter(|_| fits(place)) {
                        spot.edit(|old| write(old, copy));
                        is_stored = true;
                    }
                }
                Ok(is_stored)
            }
            Self::Member(places, name) => {
                let parent = places.matches()[0];
                if places.level(parent) + 1 + value.depth() > MAX_WRITTEN_DEPTH {
                    return Err(TOO_DEEP);
                }
                match places.reach(root, parent).and_then(Spot::plain) {
                    Some(Json::Object(object)) if object.get(name).is_none() => {
                        *object.entry(name.clone()) = value;
                        Ok(true)
                    }
                    _ => Ok(false),
                }
            }
        }
    }

    /// As [`fill`](Self::fill) for JSON.SET, to which a member that would lie too deep is no error.
    fn replace(&self, root: &mut Json, value: Json) -> bool {
        self.fill(root, value, |old, new| *old = new).unwrap_or(false)
    }
}

pub(super) fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    store(ctx, args, reply, true)
}

pub(super) fn merge(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    store(ctx, args, reply, false)
}

fn store(ctx: &mut Context, args: Args, reply: &mut Reply, is_set: bool) -> Outcome {
    let (key, path, value) = (args[1], arguments::path(ctx, args[2])?, text(args[3])?);
    let (options, origin) = (Options::parse(args, is_set)?, Origin::of(ctx));
    let root = document_mut(ctx, key)?;
    root.as_deref().inspect(|root| prefetch::children(root));
    let value = options.read(value)?;
    root.as_deref().inspect(|root| prefetch::grandchildren(root));
    let find = if is_set { Target::to_replace } else { Target::find };
    let target = find(root.as_deref(), &path, options.condition)?;
    target.admit(&value, &mut Copies::new(origin))?;
    let is_stored = match (root, target) {
        (Some(root), target) if is_set => target.replace(root, value),
        (Some(root), target) => {
            target.fill(root, value, |old, patch| old.merge(&patch, Object::remove))?
        }
        (None, Target::Root) => {
            // Observers hear of a new key and then of its edit, so the first report is kept cheap.
            *ctx.value_or_insert_with(key, Json::default)? = value;
            true
        }
        (None, _) => false,
    };
    if is_stored {
        ctx.value_changed(key, if is_set { "json.set" } else { "json.merge" });
        reply.ok();
    } else {
        reply.null();
    }
    Ok(())
}

/// Every path is followed before any value is stored. A value whose place is then missing, or whose
/// new member exists by then, is skipped.
pub(super) fn mset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let origin = Origin::of(ctx);
    let (mut writes, mut copies) = (Vec::new(), Copies::new(origin));
    for triplet in args[1..].chunks(3) {
        let arg = |at: usize| triplet.get(at).copied().ok_or_else(|| wrong_arity(args));
        let root = document_mut(ctx, triplet[0])?;
        let path = Path::new(text(arg(1)?)?, origin);
        let target = Target::to_replace(root.as_deref(), &path, Condition::Always)?;
        let value = arguments::value(arg(2)?)?;
        target.admit(&value, &mut copies)?;
        writes.push((triplet[0], target, value));
    }
    for (key, target, value) in writes {
        // Only a target at the root can have been found without a document.
        if target.replace(ctx.value_or_insert_with(key, Json::default)?, value) {
            ctx.value_changed(key, "json.mset");
        }
    }
    reply.ok();
    Ok(())
}

pub(super) fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (key, path) = (args[1], path_or_root(ctx, args.get(2))?);
    let (count, is_gone) = match document_mut(ctx, key)? {
        None => (0, false),
        Some(_) if path.is_root() => (1, true),
        Some(root) => {
            let count = path.locate_all(root)?.remove(root);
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
    if args.len() > 3 {
        return Err(wrong_arity(args));
    }
    // Redis takes a path that is not UTF-8 for the root.
    let path = path_or_root(ctx, args.get(2).filter(|arg| text(arg).is_ok()))?;
    let root = document_mut(ctx, args[1])?.ok_or(NO_KEY)?;
    let places = path.locate(root, |value, _| {
        Ok(match value {
            Json::Number(number) => as_float(number) != 0.0,
            _ => value.child_count().is_some_and(|count| count > 0),
        })
    })?;
    let mut count = 0;
    for &place in places.matches() {
        let Some(spot) = places.reach(root, place) else { continue };
        count += 1;
        spot.edit(|value| match value {
            Json::Array(array) => array.keep(0..0),
            Json::Object(object) => **object = Default::default(),
            _ => *value = Json::Number(0.into()),
        });
    }
    if count > 0 {
        ctx.value_changed(args[1], "json.clear");
    }
    reply.count(count);
    Ok(())
}
