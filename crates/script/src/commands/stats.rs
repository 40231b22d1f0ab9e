//! SCRIPT STATS: every script and function, with its calls, its time and the proof's verdict.

use std::cmp::Reverse;

use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::{VERDICT_FIELDS, scripting, write_verdict};
use crate::scope::Scope;
use crate::usage::Totals;

/// How much of a script's source is shown, since a digest alone tells a person nothing.
const EXCERPT_LEN: usize = 100;

struct Row<'a> {
    kind: &'static str,
    name: &'a [u8],
    /// The start of a script's source, or the name of a function's library.
    source: &'a [u8],
    totals: Totals,
    scope: &'a Scope,
}

pub(super) fn list(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = match args[2..] {
        [] => usize::MAX,
        [option, count] if *keyword(option) == *b"COUNT" => args::count(count)?,
        _ => return Err(Error::SYNTAX),
    };
    let scripting = scripting(ctx.server());
    let (scripts, libraries) = (scripting.scripts.all(), scripting.functions.libraries());
    let mut rows = Vec::new();
    rows.extend(scripts.iter().map(|script| Row {
        kind: "script",
        name: script.digest.as_ref(),
        source: &script.source[..script.source.len().min(EXCERPT_LEN)],
        totals: script.usage.totals(),
        scope: &script.scope,
    }));
    for library in &libraries {
        rows.extend(library.functions.iter().map(|function| Row {
            kind: "function",
            name: &function.registration.name,
            source: &library.name,
            totals: function.usage.totals(),
            scope: &function.scope,
        }));
    }
    rows.sort_unstable_by_key(|row| (Reverse(row.totals.nanos), row.name));
    rows.truncate(count);
    reply.array(rows.len());
    rows.iter().for_each(|row| describe(row, reply));
    Ok(())
}

fn describe(row: &Row, reply: &mut Reply) {
    let texts = [("type", row.kind.as_bytes()), ("name", row.name), ("source", row.source)];
    let figures = [
        ("calls", row.totals.calls),
        ("failed_calls", row.totals.failed_calls),
        ("usec", row.totals.nanos / 1000),
        ("max_usec", row.totals.longest_nanos / 1000),
    ];
    reply.map(texts.len() + figures.len() + VERDICT_FIELDS);
    for (field, text) in texts {
        reply.bulk(field);
        reply.bulk(text);
    }
    for (field, figure) in figures {
        reply.bulk(field);
        reply.count(figure as usize);
    }
    write_verdict(row.scope, reply);
}

/// For CONFIG RESETSTAT, which holds all shards.
pub(super) fn reset(ctx: &Context) {
    let scripting = scripting(ctx.server());
    scripting.scripts.reset_evictions();
    scripting.scripts.all().iter().for_each(|script| script.usage.reset());
    for library in scripting.functions.libraries() {
        library.functions.iter().for_each(|function| function.usage.reset());
    }
}
