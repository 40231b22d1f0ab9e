//! Reads arguments, with the errors of Redis's module.

use slotwise_engine::{Args, Context, Error, Outcome};

use crate::Origin;
use crate::parse::{Floats, parse_with};
use crate::path::Path;
use crate::value::Json;

pub(super) fn text(arg: &[u8]) -> Outcome<&str> {
    str::from_utf8(arg).map_err(|_| Error::new("Couldn't parse as UTF-8 string"))
}

pub(super) fn integer(arg: &[u8]) -> Outcome<i64> {
    slotwise_engine::integer(arg).map_err(|_| Error::new("Couldn't parse as integer"))
}

pub(super) fn path<'a>(ctx: &Context, arg: &'a [u8]) -> Outcome<Path<'a>> {
    Ok(Path::new(text(arg)?, Origin::of(ctx)))
}

/// A path that may be left out, which then means the root in the legacy form.
pub(super) fn path_or_root<'a>(ctx: &Context, arg: Option<&&'a [u8]>) -> Outcome<Path<'a>> {
    path(ctx, arg.copied().unwrap_or(b"."))
}

/// A value that is to go into a document.
pub(super) fn value(arg: &[u8]) -> Outcome<Json> {
    parse_with(text(arg)?, Floats::Narrowest)
}

pub(super) fn wrong_arity(args: Args) -> Error {
    Error::wrong_arity(&String::from_utf8_lossy(args[0]).to_lowercase())
}
