//! The writes in a log of Slotwise 0.1.0, replayed as they ran then.
//!
//! That release packed no array, kept an object's order through removals, applied JSON.MSET's
//! triplets one after another, and had [its own paths](OldPath). Under Redis's rules its log would
//! give other documents. A log holds only writes that succeeded, so these have no replies.

use std::cmp::Reverse;

use serde_json::Number;
use slotwise_engine::{Args, Context, Error, Outcome, index_range, integer, keyword};

use crate::number::{Operation, as_float};
use crate::object::Object;
use crate::parse::parse_stored;
use crate::path::OldPath;
use crate::value::{Json, MAX_DEPTH, from_start};

const MISFIT: Error = Error::new("ERR the write does not fit the document");

pub(crate) fn set(ctx: &mut Context, args: Args) -> Outcome {
    let mut new = value(args[3])?;
    if let Some(option) = args[4..].windows(2).rfind(|pair| &*keyword(pair[0]) == b"FPHA") {
        let (fraction_bits, least_exponent) = match &*keyword(option[1]) {
            b"FP16" => (10, -14),
            b"BF16" => (7, -126),
            b"FP32" => (23, -126),
            _ => (52, -1022),
        };
        round_arrays(&mut new, &|float| rounded(float, fraction_bits, least_exponent))?;
    }
    store(ctx, &args[1..], new, Json::clone_from)
}

pub(crate) fn mset(ctx: &mut Context, args: Args) -> Outcome {
    let mut triplets = args[1..].chunks_exact(3);
    triplets.try_for_each(|triplet| store(ctx, triplet, value(triplet[2])?, Json::clone_from))
}

pub(crate) fn merge(ctx: &mut Context, args: Args) -> Outcome {
    store(ctx, &args[1..], value(args[3])?, |old, patch| old.merge(patch, Object::remove_in_order))
}

/// `args` start with the key and the path.
fn store(ctx: &mut Context, args: Args, new: Json, write: fn(&mut Json, &Json)) -> Outcome {
    let (key, path, depth) = (args[0], path(args.get(1))?, new.depth());
    match ctx.value_mut::<Json>(key)? {
        None if path.is_root() => _ = ctx.value_or_insert_with(key, || new)?,
        None => return Err(MISFIT),
        Some(root) => {
            let ways = path.ways(root)?;
            for way in &ways {
                write(reach(root, way, depth)?, &new);
            }
            if ways.is_empty() {
                let (way, name) = path.vacancy(root)?.ok_or(MISFIT)?;
                let Json::Object(object) = reach(root, &way, 1 + depth)? else {
                    return Err(MISFIT);
                };
                *object.entry(name.into()) = new;
            }
        }
    }
    ctx.value_changed(key, "json.set");
    Ok(())
}

pub(crate) fn del(ctx: &mut Context, args: Args) -> Outcome {
    let (key, path) = (args[1], path(args.get(2))?);
    let root: &mut Json = ctx.value_mut(key)?.ok_or(MISFIT)?;
    let mut ways = path.ways(root)?;
    // Siblings go together, so that an array closes its gaps once.
    ways.sort_by_key(|way| Reverse(way.len()));
    let places: Vec<_> = ways.iter().filter_map(|way| way.split_last()).collect();
    for siblings in places.chunk_by(|left, right| left.1 == right.1) {
        let positions = siblings.iter().map(|place| *place.0);
        match reach(root, siblings[0].1, 0)? {
            Json::Object(object) => positions.for_each(|position| {
                let name = object.member(position).0.to_owned();
                object.remove_in_order(&name);
            }),
            array => array.array_mut().remove(&positions.rev().collect::<Vec<_>>()),
        }
    }
    if path.is_root() || root.child_count() == Some(0) {
        ctx.remove_value(key);
    }
    ctx.value_changed(key, "json.del");
    Ok(())
}

pub(crate) fn clear(ctx: &mut Context, args: Args) -> Outcome {
    edit(ctx, args[1], args.get(2), |value, _| {
        match value {
            Json::Array(array) => **array = Default::default(),
            Json::Object(object) => **object = Default::default(),
            Json::Number(number) if as_float(number) != 0.0 => *number = 0.into(),
            _ => {}
        }
        Ok(())
    })
}

pub(crate) fn toggle(ctx: &mut Context, args: Args) -> Outcome {
    edit(ctx, args[1], args.get(2), |value, _| {
        if let Json::Bool(flag) = value {
            *flag = !*flag;
        }
        Ok(())
    })
}

pub(crate) fn numincrby(ctx: &mut Context, args: Args) -> Outcome {
    calculate(ctx, args, &Operation::ADD)
}

pub(crate) fn nummultby(ctx: &mut Context, args: Args) -> Outcome {
    calculate(ctx, args, &Operation::MULTIPLY)
}

fn calculate(ctx: &mut Context, args: Args, operation: &Operation) -> Outcome {
    let Json::Number(operand) = value(args[3])? else { return Err(MISFIT) };
    edit(ctx, args[1], args.get(2), |value, _| {
        if let Json::Number(number) = value {
            *number = operation.apply_unsigned_too(number, &operand)?;
        }
        Ok(())
    })
}

pub(crate) fn strappend(ctx: &mut Context, args: Args) -> Outcome {
    let (suffix, head) = args.split_last().expect("there are arguments");
    let Json::String(suffix) = value(suffix)? else { return Err(MISFIT) };
    edit(ctx, args[1], head.get(2), |value, _| {
        if let Json::String(text) = value {
            text.push_str(&suffix);
        }
        Ok(())
    })
}

pub(crate) fn arrappend(ctx: &mut Context, args: Args) -> Outcome {
    insert(ctx, args, i64::MAX, &args[3..])
}

pub(crate) fn arrinsert(ctx: &mut Context, args: Args) -> Outcome {
    insert(ctx, args, integer(args[3])?, &args[4..])
}

fn insert(ctx: &mut Context, args: Args, index: i64, texts: Args) -> Outcome {
    let new = texts.iter().map(|text| value(text)).collect::<Outcome<Vec<_>>>()?;
    let depth = new.iter().map(Json::depth).max().unwrap_or(0);
    edit(ctx, args[1], args.get(2), |value, level| {
        if let Json::Array(array) = value {
            check_depth(level + 1 + depth)?;
            let elements = array.unpack();
            let behind = elements.len().saturating_sub(from_start(index, elements.len()));
            elements.rotate_right(behind);
            elements.extend(new.iter().cloned());
            elements.rotate_left(behind);
        }
        Ok(())
    })
}

pub(crate) fn arrpop(ctx: &mut Context, args: Args) -> Outcome {
    let index = args.get(3).map_or(Ok(-1), |arg| integer(arg))?;
    edit(ctx, args[1], args.get(2), |value, _| {
        if let Json::Array(array) = value
            && let Some(last) = array.len().checked_sub(1)
        {
            array.take(from_start(index, array.len()).min(last));
        }
        Ok(())
    })
}

pub(crate) fn arrtrim(ctx: &mut Context, args: Args) -> Outcome {
    let (start, stop) = (integer(args[3])?, integer(args[4])?);
    edit(ctx, args[1], args.get(2), |value, _| {
        if let Json::Array(array) = value {
            array.keep(index_range(start, stop, array.len()));
        }
        Ok(())
    })
}

/// Gives `change` each match, with the number of containers around it.
fn edit(
    ctx: &mut Context,
    key: &[u8],
    path_arg: Option<&&[u8]>,
    change: impl Fn(&mut Json, usize) -> Outcome,
) -> Outcome {
    let root: &mut Json = ctx.value_mut(key)?.ok_or(MISFIT)?;
    let ways = path(path_arg)?.ways(root)?;
    ways.iter().try_for_each(|way| change(reach(root, way, 0)?, way.len()))?;
    ctx.value_changed(key, "json.set");
    Ok(())
}

/// The value at the end of `way`, which is to nest `depth` containers. Arrays on the way are
/// unpacked.
fn reach<'j>(root: &'j mut Json, way: &[usize], depth: usize) -> Outcome<&'j mut Json> {
    check_depth(way.len() + depth)?;
    Ok(way.iter().fold(root, |value, &position| match value {
        Json::Object(object) => object.value_mut(position),
        array => &mut array.array_mut().unpack()[position],
    }))
}

fn check_depth(depth: usize) -> Outcome {
    if depth <= MAX_DEPTH { Ok(()) } else { Err(MISFIT) }
}

/// FPHA rounded every array that held only numbers, and not only integers.
fn round_arrays(value: &mut Json, round: &impl Fn(f64) -> f64) -> Outcome {
    let is_float = |element: &Json| element.as_number().is_some_and(Number::is_f64);
    let rounds = value.as_array().is_some_and(|array| {
        array.iter().all(|it| it.as_number().is_some()) && array.iter().any(|it| is_float(&it))
    });
    for position in 0..value.child_count().unwrap_or(0) {
        match reach(value, &[position], 0)? {
            Json::Number(number) if rounds => {
                *number = Number::from_f64(round(as_float(number))).ok_or(MISFIT)?;
            }
            child => round_arrays(child, round)?,
        }
    }
    Ok(())
}

fn rounded(value: f64, fraction_bits: i32, least_exponent: i32) -> f64 {
    if fraction_bits == 52 {
        return value;
    }
    let exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
    let unit = 2_f64.powi(exponent.max(least_exponent) - fraction_bits);
    let single = ((value / unit).round_ties_even() * unit) as f32;
    // The double that prints as this single does: 1.1, and not 1.100000023841858.
    single.to_string().parse().expect("a float's own text")
}

fn path<'a>(arg: Option<&&'a [u8]>) -> Outcome<OldPath<'a>> {
    OldPath::new(arg.map_or(Ok("."), |arg| text(arg))?)
}

fn value(arg: &[u8]) -> Outcome<Json> {
    parse_stored(text(arg)?)
}

fn text(arg: &[u8]) -> Outcome<&str> {
    str::from_utf8(arg).map_err(|_| MISFIT)
}
