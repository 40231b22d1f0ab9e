//! Commands that change nothing. A JSONPath gets a result for each match, which is null if the
//! match is of the wrong kind. A legacy path gets the result for its first match.

use ahash::AHashSet;
use slotwise_engine::{Args, Context, Error, Outcome, integer, keyword};
use slotwise_resp::Reply;

use super::{NO_KEY, document, last_path, optional, wrong_kind};
use crate::number::as_float;
use crate::object::Object;
use crate::parse::parse;
use crate::path::Path;
use crate::print::{Layout, MAX_REPLY_LEN, Printer, REPLY_TOO_LONG};
use crate::value::{Array, Json, from_start};

pub(super) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (layout, mut paths) = layout_and_paths(&args[2..])?;
    let Some(root) = document(ctx, args[1])? else {
        reply.null();
        return Ok(());
    };
    let mut printer = Printer::new(layout);
    let is_legacy = paths.iter().all(|path| path.is_legacy);
    let print = |printer: &mut Printer, path: &Path| {
        let matches = path.select(root)?;
        if is_legacy { printer.value(first(path, &matches)?) } else { printer.array(matches) }
    };
    match &paths[..] {
        [] => printer.value(root)?,
        [path] => print(&mut printer, path)?,
        _ => {
            let mut seen = AHashSet::new();
            paths.retain(|path| seen.insert(path.text));
            printer.object(paths.iter().map(|path| (path.text, path)), print)?;
        }
    }
    reply.bulk(printer.text);
    Ok(())
}

fn layout_and_paths(args: Args<'_>) -> Outcome<(Layout<'_>, Vec<Path<'_>>)> {
    let (mut layout, mut paths) = (Layout::default(), Vec::new());
    let mut args = args.iter().copied();
    while let Some(arg) = args.next() {
        let mut value = || args.next().ok_or_else(|| Error::wrong_arity("json.get"));
        match &*keyword(arg) {
            b"INDENT" => layout.indent = value()?,
            b"NEWLINE" => layout.newline = value()?,
            b"SPACE" => layout.space = value()?,
            // Clients still send NOESCAPE, though it describes how strings are always written.
            b"NOESCAPE" => {}
            _ => paths.push(Path::parse(arg)?),
        }
    }
    Ok((layout, paths))
}

pub(super) fn mget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (keys, path) = (&args[1..args.len() - 1], Path::parse(args[args.len() - 1])?);
    reply.array(keys.len());
    for key in keys {
        let root = document(ctx, key).unwrap_or(None);
        let mut printer = Printer::new(Layout::default());
        match root.map(|root| path.select(root)).transpose()? {
            Some(matches) if !path.is_legacy => printer.array(matches)?,
            Some(matches) if !matches.is_empty() => printer.value(matches[0])?,
            _ => {
                reply.null();
                continue;
            }
        }
        reply.bulk(printer.text);
    }
    Ok(())
}

pub(super) fn kind(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = last_path(args, 2)?;
    let matches = select(ctx, args[1], &path)?;
    if reply.is_resp3() {
        reply.array(1);
    }
    match matches {
        Some(matches) if !path.is_legacy => reply.bulks(matches.into_iter().map(Json::kind)),
        matches => reply.bulk_or_null(matches.and_then(|all| all.first().map(|it| it.kind()))),
    }
    Ok(())
}

pub(super) fn resp(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = last_path(args, 2)?;
    let Some(matches) = select(ctx, args[1], &path)? else {
        reply.null();
        return Ok(());
    };
    answer(reply, &path, &matches, "a value", Some, write_nested)
}

pub(super) fn write_nested(reply: &mut Reply, value: &Json) {
    match value {
        Json::Null => reply.null(),
        Json::Bool(value) => reply.status(if *value { "true" } else { "false" }),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => reply.integer(integer),
            None => reply.double(as_float(number)),
        },
        Json::String(text) => reply.bulk(text),
        Json::Array(array) => {
            reply.array(1 + array.len());
            reply.status("[");
            array.iter().for_each(|element| write_nested(reply, element));
        }
        Json::Object(object) => {
            reply.array(1 + 2 * object.len());
            reply.status("{");
            for (name, value) in object.iter() {
                reply.bulk(name);
                write_nested(reply, value);
            }
        }
    }
}

pub(super) fn memory(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = last_path(args, 3)?;
    let size = |value: &Json| Some(size_of::<Json>() + value.heap_size());
    match select(ctx, args[2], &path)? {
        Some(matches) => return answer(reply, &path, &matches, "a value", size, Reply::count),
        None if path.is_legacy => reply.count(0),
        None => reply.array(0),
    }
    Ok(())
}

pub(super) fn strlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = last_path(args, 2)?;
    let Some(matches) = select(ctx, args[1], &path)? else { return absent(reply, &path) };
    answer(reply, &path, &matches, "string", |value| value.as_str().map(str::len), Reply::count)
}

pub(super) fn arrlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = last_path(args, 2)?;
    let Some(matches) = select(ctx, args[1], &path)? else { return absent(reply, &path) };
    answer(reply, &path, &matches, "array", |value| value.as_array().map(Array::len), Reply::count)
}

pub(super) fn arrindex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let [start, stop] = optional(args, 4)?.map(|arg| arg.map_or(Ok(0), integer));
    let (path, wanted, start, stop) = (Path::parse(args[2])?, parse(args[3])?, start?, stop?);
    let matches = select(ctx, args[1], &path)?.ok_or(NO_KEY)?;
    answer(reply, &path, &matches, "array", Json::as_array, |reply, array| {
        let bound = |index| from_start(index, array.len()).clamp(0, array.len() as i64) as usize;
        let mut range = bound(start)..if stop == 0 { array.len() } else { bound(stop) };
        reply.integer(range.find(|&index| array[index] == wanted).map_or(-1, |it| it as i64));
    })
}

pub(super) fn objlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    on_objects(ctx, args, reply, |reply, object| reply.count(object.len()))
}

pub(super) fn objkeys(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    on_objects(ctx, args, reply, |reply, object| {
        reply.array(object.len());
        object.iter().for_each(|(name, _)| reply.bulk(name));
    })
}

/// Runs a command that reads objects. Unlike in other commands, a legacy path that matches nothing
/// is no error.
fn on_objects(
    ctx: &Context,
    args: Args,
    reply: &mut Reply,
    write: fn(&mut Reply, &Object),
) -> Outcome {
    let path = last_path(args, 2)?;
    match select(ctx, args[1], &path)?.filter(|matches| !path.is_legacy || !matches.is_empty()) {
        Some(matches) => answer(reply, &path, &matches, "object", Json::as_object, write),
        None => absent(reply, &path),
    }
}

/// The path's matches, or `None` if the key does not exist.
fn select<'j>(ctx: &'j Context, key: &[u8], path: &'j Path) -> Outcome<Option<Vec<&'j Json>>> {
    document(ctx, key)?.map(|root| path.select(root)).transpose()
}

fn first<'j>(path: &Path, matches: &[&'j Json]) -> Outcome<&'j Json> {
    matches.first().copied().ok_or_else(|| path.missing(""))
}

/// The reply for a key that does not exist.
fn absent(reply: &mut Reply, path: &Path) -> Outcome {
    if !path.is_legacy {
        return Err(NO_KEY);
    }
    reply.null();
    Ok(())
}

/// Writes a result for the matches that `view` finds to be of the `expected` kind.
fn answer<'j, T>(
    reply: &mut Reply,
    path: &Path,
    matches: &[&'j Json],
    expected: &str,
    view: impl Fn(&'j Json) -> Option<T>,
    write: impl Fn(&mut Reply, T),
) -> Outcome {
    if path.is_legacy {
        let value = first(path, matches)?;
        write(reply, view(value).ok_or_else(|| wrong_kind(expected, value))?);
        return Ok(());
    }
    let start = reply.rope().len();
    reply.array(matches.len());
    for value in matches {
        match view(value) {
            Some(result) => write(reply, result),
            None => reply.null(),
        }
        if reply.rope().len() - start > MAX_REPLY_LEN {
            return Err(REPLY_TOO_LONG);
        }
    }
    Ok(())
}
