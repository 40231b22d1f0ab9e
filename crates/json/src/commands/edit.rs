//! Commands that change values of one kind. They edit every match of that kind, as often as it is
//! matched. A JSONPath gets a result for each match, which is null for other kinds; a legacy path
//! gets the last result.

use std::cmp::Reverse;
use std::{iter, slice};

use serde_json::Number;
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;
use smallvec::SmallVec;

use super::arguments::{self, integer, path_or_root, text, wrong_arity};
use super::format::{Format, NEEDS_RESP3, WRONG_FORMAT, write_expanded};
use super::limits::{Copies, TOO_DEEP};
use super::{NO_ARRAY, NO_KEY, NOT_STRING, document_mut};
use crate::Origin;
use crate::array::Array;
use crate::number::Operation;
use crate::packing::Packing;
use crate::parse::parse;
use crate::path::{Path, Place, Places};
use crate::print;
use crate::value::{Json, MAX_WRITTEN_DEPTH, Spot, from_start};

/// One for each match of the right kind.
type Results<T> = SmallVec<[T; 2]>;

/// A path's matches, before any is changed.
struct Edit {
    /// Those of the right kind.
    places: Places,
    /// For each match, whether it is of the right kind.
    fits: SmallVec<[bool; 8]>,
    is_legacy: bool,
    /// Which result a legacy path gets.
    last: usize,
}

impl Edit {
    /// Gives `fits` each match and the number of containers around it. `fits` may pass over the
    /// match, or refuse the whole command.
    fn find<'c>(
        ctx: &'c mut Context,
        key: &'c [u8],
        path: &Path,
        mut fits: impl FnMut(&Json, usize) -> Outcome<bool>,
    ) -> Outcome<(Self, &'c mut Json)> {
        let root = document_mut(ctx, key)?.ok_or(NO_KEY)?;
        let mut verdicts = SmallVec::new();
        let places = path.locate(root, |value, level| {
            fits(value, level).inspect(|&verdict| verdicts.push(verdict))
        })?;
        let last = places.matches().len().saturating_sub(1);
        Ok((Self { places, fits: verdicts, is_legacy: path.is_legacy, last }, root))
    }

    /// For an edit that moves elements, which Redis makes in an order of its own.
    fn in_edit_order(mut self) -> Self {
        let matches = self.places.matches();
        let order = |&a: &usize, &b: &usize| self.places.edit_order(matches[a], matches[b]);
        if self.is_legacy {
            self.last = (0..matches.len()).max_by(order).unwrap_or(0);
        }
        self
    }

    fn len(&self) -> usize {
        self.places.matches().len()
    }

    /// Changes the deepest matches first, since a change may move what lies inside the match.
    fn apply<T: Default>(&self, root: &mut Json, change: impl Fn(&mut Json) -> T) -> Results<T> {
        let mut order: Results<_> = self.places.matches().iter().copied().enumerate().collect();
        order.sort_by_key(|&(_, place)| Reverse(self.places.level(place)));
        let mut results: Results<T> = iter::repeat_with(T::default).take(self.len()).collect();
        for (index, place) in order {
            let value = self.places.reach(root, place).and_then(Spot::plain);
            results[index] = change(value.expect("no change so far has moved the match"));
        }
        results
    }

    /// A result or `None` for each match.
    fn spread<'r, T>(&self, results: &'r [T]) -> impl Iterator<Item = Option<&'r T>> {
        let mut results = results.iter();
        self.fits.iter().map(move |&fits| if fits { results.next() } else { None })
    }

    /// `unfit` is the error for a legacy path with no result.
    fn answer<T>(
        &self,
        reply: &mut Reply,
        results: &[T],
        unfit: Error,
        write: impl Fn(&mut Reply, &T),
    ) -> Outcome {
        if self.is_legacy {
            write(reply, results.get(self.last).ok_or(unfit)?);
            return Ok(());
        }
        reply.array(self.fits.len());
        for result in self.spread(results) {
            match result {
                Some(result) => write(reply, result),
                None => reply.null(),
            }
        }
        Ok(())
    }

    fn report(&self, ctx: &mut Context, key: &[u8], event: &str) {
        if self.len() > 0 {
            ctx.value_changed(key, event);
        }
    }
}

fn write_len(reply: &mut Reply, len: &usize) {
    reply.count(*len);
}

pub(super) fn toggle(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = arguments::path(ctx, args[2])?;
    let (edit, root) = Edit::find(ctx, args[1], &path, |it, _| Ok(matches!(it, Json::Bool(_))))?;
    let results = edit.apply(root, |value| {
        let new = *value == Json::Bool(false);
        *value = Json::Bool(new);
        new
    });
    edit.report(ctx, args[1], "json.toggle");
    let unfit = Error::new("ERR Path does not exist or not a bool");
    edit.answer(reply, &results, unfit, |reply, &new| {
        if path.is_legacy {
            reply.bulk(if new { "true" } else { "false" })
        } else {
            reply.flag(new)
        }
    })
}

pub(super) fn numincrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    calculate(ctx, args, reply, &Operation::ADD, "json.numincrby")
}

pub(super) fn nummultby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    calculate(ctx, args, reply, &Operation::MULTIPLY, "json.nummultby")
}

pub(super) fn numpowby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    calculate(ctx, args, reply, &Operation::RAISE, "json.numpowby")
}

fn calculate(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
    operation: &Operation,
    event: &str,
) -> Outcome {
    let (path, operand) = (arguments::path(ctx, args[2])?, text(args[3])?);
    let (edit, root) = Edit::find(ctx, args[1], &path, |it, _| Ok(it.as_number().is_some()))?;
    let mut results = Results::new();
    if edit.len() > 0 {
        let Json::Number(operand) = parse(operand)? else {
            return Err(Error::new("bad input number"));
        };
        results = calculate_at(root, &edit.places, operation, &operand)?;
    }
    edit.report(ctx, args[1], event);

    let all = edit.spread(&results).map(|result| result.cloned().unwrap_or_default());
    if reply.is_resp3() {
        reply.array(edit.fits.len());
        all.for_each(|result| write_expanded(reply, &result));
    } else if path.is_legacy {
        let unfit = Error::new("ERR Path does not exist or does not contains a number");
        reply.bulk(print::compact(results.last().ok_or(unfit)?));
    } else {
        reply.bulk(print::compact(&Json::Array(Box::new(Array::Plain(all.collect())))));
    }
    Ok(())
}

/// A result may depend on earlier ones, through a repeated match or an array's packing. So only
/// trying tells whether all are valid, and after an error the earlier changes are undone.
fn calculate_at(
    root: &mut Json,
    places: &Places,
    operation: &Operation,
    operand: &Number,
) -> Outcome<Results<Json>> {
    const IS_NUMBER: &str = "the match is still a number";
    let mut undo = Results::<(Place, Number, Option<Packing>)>::new();
    let change = |&place: &Place| -> Outcome<Json> {
        match places.reach(root, place).expect(IS_NUMBER) {
            Spot::Plain(value) => {
                let old = value.as_number().expect(IS_NUMBER).clone();
                *value = Json::Number(operation.apply(&old, operand)?);
                undo.push((place, old, None));
                Ok(value.clone())
            }
            Spot::Packed(array, index) => {
                let old = array.get(index).as_number().expect(IS_NUMBER).clone();
                let packing = array.packing();
                let new = operation.apply_packed(array, index, &old, operand)?;
                undo.push((place, old, packing));
                Ok(Json::Number(new))
            }
        }
    };
    let results: Outcome<_> = places.matches().iter().map(change).collect();
    if results.is_err() {
        for (place, old, packing) in undo.into_iter().rev() {
            match packing {
                Some(packing) => {
                    let (array, index) = places.reach_element(root, place).expect(IS_NUMBER);
                    array.restore(index, old, packing);
                }
                None => {
                    places.reach(root, place).expect(IS_NUMBER).edit(|it| *it = Json::Number(old))
                }
            }
        }
    }
    results
}

pub(super) fn strappend(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (path, suffix) = match args {
        [_, _, path, suffix, ..] => (Some(path), suffix),
        _ => (None, &args[2]),
    };
    let (path, suffix, origin) = (path_or_root(ctx, path)?, text(suffix)?, Origin::of(ctx));
    let (edit, root) = Edit::find(ctx, args[1], &path, |it, _| Ok(it.as_str().is_some()))?;
    let mut results = Results::new();
    if edit.len() > 0 {
        let suffix = parse(suffix)?;
        let more = suffix.as_str().ok_or(NOT_STRING)?;
        Copies::new(origin).admit(slice::from_ref(&suffix), edit.len())?;
        results = edit.apply(root, |value| {
            let text = value.string_mut();
            text.push_str(more);
            text.len()
        });
    }
    edit.report(ctx, args[1], "json.strappend");
    edit.answer(reply, &results, Error::new("ERR Path does not exist or not a string"), write_len)
}

pub(super) fn arrappend(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = arguments::path(ctx, args[2])?;
    if args.len() < 4 {
        return Err(wrong_arity(args));
    }
    insert(ctx, args[1], &path, None, &args[3..], reply)
}

pub(super) fn arrinsert(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = arguments::path(ctx, args[2])?;
    insert(ctx, args[1], &path, Some(integer(args[3])?), &args[4..], reply)
}

/// Inserts values into each matching array. With no index, the values go at the end.
fn insert(
    ctx: &mut Context,
    key: &[u8],
    path: &Path,
    index: Option<i64>,
    values: Args,
    reply: &mut Reply,
) -> Outcome {
    let values = values.iter().map(|arg| arguments::value(arg));
    let (values, origin) = (values.collect::<Outcome<Results<_>>>()?, Origin::of(ctx));
    let depth = values.iter().map(Json::depth).max().unwrap_or(0);
    let (mut edit, root) = Edit::find(ctx, key, path, |value, level| match value.as_array() {
        None => Ok(false),
        Some(array) if index.is_some_and(|index| index.unsigned_abs() > array.len() as u64) => {
            Err(Error::new("ERR index out of bounds"))
        }
        Some(_) if level + 1 + depth > MAX_WRITTEN_DEPTH => Err(TOO_DEEP),
        Some(_) => Ok(true),
    })?;
    if index.is_some() {
        edit = edit.in_edit_order();
    }
    Copies::new(origin).admit(&values, edit.len())?;
    let results = edit.apply(root, |value| {
        let array = value.array_mut();
        array.insert(index.map_or(array.len(), |index| from_start(index, array.len())), &values);
        array.len()
    });
    edit.report(ctx, key, if index.is_some() { "json.arrinsert" } else { "json.arrappend" });
    edit.answer(reply, &results, NO_ARRAY, write_len)
}

pub(super) fn arrpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (format, rest) = match &args[2..] {
        [option, name, rest @ ..] if &*keyword(option) == b"FORMAT" => match Format::named(name)? {
            Format::String => return Err(WRONG_FORMAT),
            _ if !reply.is_resp3() => return Err(NEEDS_RESP3),
            format => (format, rest),
        },
        rest => (Format::Strings, rest),
    };
    let path = path_or_root(ctx, rest.first())?;
    let index = rest.get(1).and_then(|arg| integer(arg).ok()).unwrap_or(-1);
    if path.is_legacy && format != Format::Strings {
        return Err(Error::new("Legacy paths are supported only with FORMAT STRINGS"));
    }
    let (edit, root) = Edit::find(ctx, args[1], &path, |it, _| Ok(it.as_array().is_some()))?;
    let edit = edit.in_edit_order();
    let results = edit.apply(root, |value| {
        let array = value.array_mut();
        let last = array.len().checked_sub(1)?;
        Some(array.take(from_start(index, array.len()).min(last)))
    });
    // With a legacy path, Redis reports even an empty array.
    if path.is_legacy || results.iter().any(Option::is_some) {
        edit.report(ctx, args[1], "json.arrpop");
    }
    edit.answer(reply, &results, NO_ARRAY, |reply, popped| match popped {
        None => reply.null(),
        Some(value) if format.expands(value) => write_expanded(reply, value),
        Some(value) => reply.bulk(print::compact(value)),
    })
}

pub(super) fn arrtrim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = arguments::path(ctx, args[2])?;
    let (start, stop) = (integer(args[3])?, integer(args[4])?);
    let (edit, root) = Edit::find(ctx, args[1], &path, |it, _| Ok(it.as_array().is_some()))?;
    let edit = edit.in_edit_order();
    let results = edit.apply(root, |value| {
        let array = value.array_mut();
        let end = from_start(stop, array.len()).saturating_add(1).min(array.len());
        array.keep(from_start(start, array.len()).min(end)..end);
        array.len()
    });
    edit.report(ctx, args[1], "json.arrtrim");
    edit.answer(reply, &results, NO_ARRAY, write_len)
}
