//! Commands that change values of one kind. They edit every match of that kind. A JSONPath gets a
//! result for each match, which is null for other kinds; a legacy path gets the last result.

use std::{iter, slice};

use slotwise_engine::{Args, Context, Error, Outcome, index_range, integer};
use slotwise_resp::Reply;

use super::growth::Growth;
use super::read::write_nested;
use super::{NO_KEY, document_mut, optional, wrong_kind};
use crate::number::Operation;
use crate::parse::parse;
use crate::path::Path;
use crate::print;
use crate::value::{Json, from_start, release_spare_room};

const NOT_ARRAY: &str = " or not an array";

/// A command's key and path, and the keyspace event for its change.
struct Edit<'a> {
    key: &'a [u8],
    path: Path<'a>,
    event: &'static str,
}

impl<'a> Edit<'a> {
    fn new(args: Args<'a>, event: &'static str) -> Outcome<Self> {
        Ok(Self { key: args[1], path: Path::parse(args[2])?, event })
    }

    /// Gives `plan` each match and the number of containers around it. `plan` may pass over the
    /// match, or refuse the whole command. Only then does `apply` make the changes that were
    /// planned.
    fn run<P, T>(
        &self,
        ctx: &mut Context,
        mut plan: impl FnMut(&Json, usize) -> Outcome<Option<P>>,
        apply: impl Fn(&mut Json, P) -> T,
    ) -> Outcome<Vec<Option<T>>> {
        let root = document_mut(ctx, self.key)?.ok_or(NO_KEY)?;
        let mut count = 0;
        let places = self.path.locate(root, |value, level| {
            let index = count;
            count += 1;
            Ok(plan(value, level)?.map(|plan| (index, plan)))
        })?;
        let mut results: Vec<_> = iter::repeat_with(|| None).take(count).collect();
        if places.is_empty() {
            return Ok(results);
        }
        places.edit_all(root, |value, (index, plan)| results[index] = Some(apply(value, plan)));
        ctx.value_changed(self.key, self.event);
        Ok(results)
    }

    /// The result for a legacy path. `unfit` ends the error if there is no result.
    fn last<T>(&self, results: Vec<Option<T>>, unfit: &str) -> Outcome<T> {
        results.into_iter().flatten().next_back().ok_or_else(|| self.path.missing(unfit))
    }

    fn answer<T>(
        &self,
        reply: &mut Reply,
        results: Vec<Option<T>>,
        unfit: &str,
        write: fn(&mut Reply, T),
    ) -> Outcome {
        if self.path.is_legacy {
            write(reply, self.last(results, unfit)?);
            return Ok(());
        }
        reply.array(results.len());
        for result in results {
            match result {
                Some(result) => write(reply, result),
                None => reply.null(),
            }
        }
        Ok(())
    }
}

pub(super) fn toggle(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let edit = Edit::new(args, "json.toggle")?;
    let plan = |value: &Json, _| Ok(if let Json::Bool(old) = value { Some(!old) } else { None });
    let results = edit.run(ctx, plan, |value, new| {
        *value = Json::Bool(new);
        new
    })?;
    let spell = |reply: &mut Reply, new| reply.bulk(if new { "true" } else { "false" });
    let write = if edit.path.is_legacy { spell } else { Reply::flag };
    edit.answer(reply, results, " or not a bool", write)
}

pub(super) fn numincrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    calculate(ctx, args, reply, &Operation::ADD, "json.numincrby")
}

pub(super) fn nummultby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    calculate(ctx, args, reply, &Operation::MULTIPLY, "json.nummultby")
}

fn calculate(
    ctx: &mut Context,
    args: Args,
    reply: &mut Reply,
    operation: &Operation,
    event: &'static str,
) -> Outcome {
    let edit = Edit::new(args, event)?;
    let Json::Number(operand) = parse(args[3])? else {
        return Err(Error::new("ERR bad input number"));
    };
    let plan = |value: &Json, _| match value {
        Json::Number(number) => operation.apply(number, &operand).map(Some),
        _ => Ok(None),
    };
    let results = edit.run(ctx, plan, |value, new| {
        *value = Json::Number(new);
        value.clone()
    })?;
    if reply.is_resp3() {
        reply.array(results.len());
        results.into_iter().for_each(|result| write_nested(reply, &result.unwrap_or_default()));
    } else if edit.path.is_legacy {
        reply.bulk(print::compact(&edit.last(results, " or does not contains a number")?));
    } else {
        let results = results.into_iter().map(Option::unwrap_or_default).collect();
        reply.bulk(print::compact(&Json::Array(Box::new(results))));
    }
    Ok(())
}

pub(super) fn strappend(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [path] = optional(&args[..args.len() - 1], 2)?;
    let edit = Edit { key: args[1], path: Path::optional(path)?, event: "json.strappend" };
    let suffix = parse(args[args.len() - 1])?;
    let mut growth = Growth::of(slice::from_ref(&suffix));
    let suffix = suffix.as_str().ok_or_else(|| wrong_kind("string", &suffix))?;
    let plan = |value: &Json, level| value.as_str().map(|_| growth.admit(level)).transpose();
    let results = edit.run(ctx, plan, |value, ()| {
        let text = value.string_mut();
        text.push_str(suffix);
        text.len()
    })?;
    edit.answer(reply, results, " or not a string", Reply::count)
}

pub(super) fn arrappend(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    insert(ctx, &Edit::new(args, "json.arrappend")?, None, &args[3..], reply)
}

pub(super) fn arrinsert(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    insert(ctx, &Edit::new(args, "json.arrinsert")?, Some(integer(args[3])?), &args[4..], reply)
}

/// Inserts values into each matching array. With no index, the values go at the end.
fn insert(
    ctx: &mut Context,
    edit: &Edit,
    index: Option<i64>,
    values: Args,
    reply: &mut Reply,
) -> Outcome {
    let values = values.iter().map(|text| parse(text)).collect::<Outcome<Vec<_>>>()?;
    let mut growth = Growth::of(&values);
    let plan = |value: &Json, level| {
        let Some(len) = value.as_array().map(|array| array.len()) else { return Ok(None) };
        growth.admit(level + 1)?;
        let at = index.map_or(Ok(len), |index| from_start(index, len).try_into());
        at.ok().filter(|&at| at <= len).map(Some).ok_or(Error::new("ERR index out of bounds"))
    };
    let results = edit.run(ctx, plan, |value, at| {
        // Rotating brings the gap to the end, and moves only the elements on its shorter side.
        let array = value.array_mut();
        let behind = array.len() - at;
        array.rotate_right(behind);
        array.extend(values.iter().cloned());
        array.rotate_left(behind);
        array.len()
    })?;
    edit.answer(reply, results, NOT_ARRAY, Reply::count)
}

pub(super) fn arrpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [path, index] = optional(args, 2)?;
    let edit = Edit { key: args[1], path: Path::optional(path)?, event: "json.arrpop" };
    let index = index.map_or(Ok(-1), integer)?;
    let mut found_array = false;
    let plan = |value: &Json, _| {
        let len = value.as_array().map(|array| array.len());
        found_array |= len.is_some();
        let nearest = |len| from_start(index, len).clamp(0, len as i64 - 1) as usize;
        Ok(len.filter(|&len| len > 0).map(nearest))
    };
    let results = edit.run(ctx, plan, |value, at| {
        let text = print::compact(&value.array_mut()[at]);
        value.remove_children(&[at]);
        text
    })?;
    if edit.path.is_legacy && found_array && results.iter().all(Option::is_none) {
        reply.null();
        return Ok(());
    }
    edit.answer(reply, results, NOT_ARRAY, Reply::bulk)
}

pub(super) fn arrtrim(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let edit = Edit::new(args, "json.arrtrim")?;
    let (start, stop) = (integer(args[3])?, integer(args[4])?);
    let plan = |value: &Json, _| Ok(value.as_array().map(|it| index_range(start, stop, it.len())));
    let results = edit.run(ctx, plan, |value, kept| {
        let array = value.array_mut();
        array.truncate(kept.end);
        array.drain(..kept.start);
        release_spare_room(array);
        array.len()
    })?;
    edit.answer(reply, results, NOT_ARRAY, Reply::count)
}
