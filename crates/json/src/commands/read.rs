//! Commands that tell about values. A JSONPath gets a result for each match, which is null if the
//! match is of the wrong kind. A legacy path gets the result for its first match.

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::arguments::{self, integer, path_or_root, text, wrong_arity};
use super::format::write_bracketed;
use super::{NO_ARRAY, NO_KEY, NO_PATH, NOT_STRING, document};
use crate::array::Array;
use crate::object::Object;
use crate::parse::parse;
use crate::path::{Matches, Path};
use crate::print::{MAX_REPLY_LEN, REPLY_TOO_LONG};
use crate::value::{Json, from_start};

const NO_OBJECT: Error = Error::new("ERR Path does not exist or not an object");
const NOT_ARRAY: Error = Error::new("WRONGTYPE wrong type of path value - expected array");
const NOT_OBJECT: Error = Error::new("WRONGTYPE wrong type of path value - expected object");

pub(super) fn kind(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = path_or_root(ctx, args.get(2))?;
    let matches = select_leniently(ctx, args[1], &path)?;
    if reply.is_resp3() {
        reply.array(1);
    }
    match matches {
        Some(matches) if path.is_legacy => reply.bulk(matches[0].kind()),
        Some(matches) => reply.bulks(matches.iter().map(|value| value.kind())),
        None => reply.null(),
    }
    Ok(())
}

pub(super) fn resp(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = path_or_root(ctx, args.get(2))?;
    let Some(matches) = select(ctx, args[1], &path)? else {
        reply.null();
        return Ok(());
    };
    answer(reply, &path, &matches, NO_PATH, Some, write_bracketed)
}

pub(super) fn debug(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    match &*keyword(text(args[1])?.as_bytes()) {
        b"MEMORY" => return memory(ctx, args, reply),
        b"HELP" => reply.bulks([
            "MEMORY <key> [path] - reports memory usage",
            "HELP                - this message",
        ]),
        _ => return Err(Error::new("ERR unknown subcommand - try `JSON.DEBUG HELP`")),
    }
    Ok(())
}

fn memory(ctx: &Context, args: Args, reply: &mut Reply) -> Outcome {
    let key = args.get(2).ok_or_else(|| wrong_arity(args))?;
    let path = path_or_root(ctx, args.get(3))?;
    let size = |value: &Json| Some(size_of::<Json>() + value.heap_size());
    match select(ctx, key, &path)? {
        Some(matches) => return answer(reply, &path, &matches, NO_PATH, size, Reply::count),
        None if path.is_legacy => reply.count(0),
        None => reply.array(0),
    }
    Ok(())
}

pub(super) fn strlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = path_or_root(ctx, args.get(2))?;
    let Some(matches) = select(ctx, args[1], &path)? else { return absent(reply, &path, NO_KEY) };
    answer(reply, &path, &matches, NOT_STRING, |value| value.as_str().map(str::len), Reply::count)
}

pub(super) fn arrlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = path_or_root(ctx, args.get(2))?;
    let Some(matches) = select(ctx, args[1], &path)? else { return absent(reply, &path, NO_KEY) };
    answer(reply, &path, &matches, NO_ARRAY, |value| value.as_array().map(Array::len), Reply::count)
}

pub(super) fn arrindex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (path, wanted) = (arguments::path(ctx, args[2])?, text(args[3])?);
    let bound = |at: usize| args.get(at).map_or(Ok(0), |arg| integer(arg));
    let (start, stop) = (bound(4)?, bound(5)?);
    if args.len() > 6 {
        return Err(wrong_arity(args));
    }
    let wanted = parse(wanted)?;
    let matches = select(ctx, args[1], &path)?.ok_or(NO_PATH)?;
    answer(reply, &path, &matches, NOT_ARRAY, Json::as_array, |reply, array| {
        let len = array.len();
        let end = if stop == 0 { len } else { from_start(stop, len).min(len) };
        let mut range = from_start(start, len).min(len.saturating_sub(1))..end;
        reply.integer(range.find(|&index| *array.get(index) == wanted).map_or(-1, |it| it as i64));
    })
}

pub(super) fn objlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = path_or_root(ctx, args.get(2))?;
    let Some(matches) = select_leniently(ctx, args[1], &path)? else {
        return absent(reply, &path, NO_OBJECT);
    };
    answer(reply, &path, &matches, NOT_OBJECT, |it| it.as_object().map(Object::len), Reply::count)
}

pub(super) fn objkeys(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let path = path_or_root(ctx, args.get(2))?;
    let Some(matches) = select_leniently(ctx, args[1], &path)? else {
        return absent(reply, &path, NO_KEY);
    };
    answer(reply, &path, &matches, NO_OBJECT, Json::as_object, |reply, object| {
        reply.array(object.len());
        object.iter().for_each(|(name, _)| reply.bulk(name));
    })
}

/// The path's matches, or `None` if the key does not exist.
fn select<'j>(ctx: &'j Context, key: &[u8], path: &'j Path) -> Outcome<Option<Matches<'j>>> {
    document(ctx, key)?.map(|root| path.select(root)).transpose()
}

/// As [`select`], but also `None` for a legacy path that is malformed or matches nothing.
fn select_leniently<'j>(
    ctx: &'j Context,
    key: &[u8],
    path: &'j Path,
) -> Outcome<Option<Matches<'j>>> {
    let root = document(ctx, key)?.filter(|_| !path.is_legacy || path.is_valid());
    let matches = root.map(|root| path.select(root)).transpose()?;
    Ok(matches.filter(|matches| !path.is_legacy || !matches.is_empty()))
}

/// The reply for a key that does not exist.
fn absent(reply: &mut Reply, path: &Path, error: Error) -> Outcome {
    if !path.is_legacy {
        return Err(error);
    }
    reply.null();
    Ok(())
}

/// Writes a result for the matches that `view` finds to be of the right kind. `wrong_kind` is the
/// error for a legacy path.
fn answer<'j, T>(
    reply: &mut Reply,
    path: &Path,
    matches: &'j Matches,
    wrong_kind: Error,
    view: impl Fn(&'j Json) -> Option<T>,
    write: impl Fn(&mut Reply, T),
) -> Outcome {
    if path.is_legacy {
        write(reply, view(matches.first().ok_or(NO_PATH)?).ok_or(wrong_kind)?);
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
