//! JSON.GET and JSON.MGET.

use ahash::AHashSet;
use slotwise_engine::{Args, Context, Outcome, keyword};
use slotwise_resp::Reply;
use smallvec::SmallVec;

use super::arguments::{self, text, wrong_arity};
use super::format::{Format, NEEDS_RESP3, WRONG_FORMAT, write_expanded};
use super::{NO_PATH, document};
use crate::path::{Matches, Path};
use crate::print::{Layout, MAX_REPLY_LEN, Printer, REPLY_TOO_LONG};
use crate::value::Json;

struct Request<'a> {
    layout: Layout<'a>,
    format: Format,
    paths: SmallVec<[Path<'a>; 1]>,
}

impl<'a> Request<'a> {
    fn parse(ctx: &Context, args: Args<'a>, is_resp3: bool) -> Outcome<Self> {
        let (mut layout, mut format) = (Layout::default(), Format::String);
        let mut paths = SmallVec::new();
        let mut rest = args[2..].iter().copied();
        while let Some(arg) = rest.next() {
            let mut value =
                || text(rest.next().ok_or_else(|| wrong_arity(args))?).map(str::as_bytes);
            match &*keyword(arg) {
                b"INDENT" => layout.indent = value()?,
                b"NEWLINE" => layout.newline = value()?,
                b"SPACE" => layout.space = value()?,
                // Clients still send NOESCAPE, though it describes how strings are always written.
                b"NOESCAPE" => {}
                // After a path, RESP2 takes the option and ignores it.
                b"FORMAT" if !is_resp3 && paths.is_empty() => return Err(NEEDS_RESP3),
                b"FORMAT" => match Format::named(value()?)? {
                    Format::Strings => return Err(WRONG_FORMAT),
                    named if is_resp3 => format = named,
                    _ => {}
                },
                _ => paths.push(arguments::path(ctx, arg)?),
            }
        }
        if paths.is_empty() {
            paths.push(arguments::path_or_root(ctx, None)?);
        }
        Ok(Self { layout, format, paths })
    }

    fn print(mut self, root: &Json) -> Outcome<Vec<u8>> {
        let mut printer = Printer::new(self.layout);
        let is_legacy = self.paths.iter().all(|path| path.is_legacy);
        let print = |printer: &mut Printer, path: &Path| {
            let matches = path.select(root)?;
            if is_legacy {
                printer.value(matches.first().ok_or(NO_PATH)?)
            } else {
                printer.list(matches)
            }
        };
        if let [path] = &self.paths[..] {
            print(&mut printer, path)?;
        } else {
            let mut seen = AHashSet::new();
            self.paths.retain(|path| path.is_valid() && seen.insert(path.text));
            printer.object(self.paths.iter().map(|path| (path.text, path)), print)?;
        }
        Ok(printer.text)
    }

    /// Writes an array of matches for each path, legacy or not.
    fn expand(&self, root: &Json, reply: &mut Reply) -> Outcome {
        let start = reply.rope().len();
        reply.array(self.paths.len());
        for path in &self.paths {
            let matches = if path.is_valid() { path.select(root)? } else { Matches::new() };
            reply.array(matches.len());
            for value in matches {
                if self.format.expands(&value) {
                    write_expanded(reply, &value);
                } else {
                    let mut printer = Printer::new(self.layout);
                    printer.value(&value)?;
                    reply.bulk(printer.text);
                }
                if reply.rope().len() - start > MAX_REPLY_LEN {
                    return Err(REPLY_TOO_LONG);
                }
            }
        }
        Ok(())
    }
}

pub(super) fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let request = Request::parse(ctx, args, reply.is_resp3())?;
    match document(ctx, args[1])? {
        None => reply.null(),
        Some(root) if request.format == Format::String => reply.bulk(request.print(root)?),
        Some(root) => request.expand(root, reply)?,
    }
    Ok(())
}

pub(super) fn mget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (keys, path) = (&args[1..args.len() - 1], arguments::path(ctx, args[args.len() - 1])?);
    reply.array(keys.len());
    for key in keys {
        let root = document(ctx, key).unwrap_or(None).filter(|_| path.is_valid());
        let mut printer = Printer::new(Layout::default());
        match root.map(|root| path.select(root)).transpose()? {
            Some(matches) if !path.is_legacy => printer.list(matches)?,
            Some(matches) if !matches.is_empty() => printer.value(&matches[0])?,
            _ => {
                reply.null();
                continue;
            }
        }
        reply.bulk(printer.text);
    }
    Ok(())
}
