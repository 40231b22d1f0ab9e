//! From FT.AGGREGATE's arguments to an aggregation that is ready to run.

use slotwise_engine::{Args, Context, Outcome, keyword};
use slotwise_search_aggregate::{StepOptions, Steps};

use super::sources::Sources;
use super::{Aggregate, cursor, refusal};
use crate::arguments::{Arguments, invalid};
use crate::request::{self, Options};

pub(in crate::commands) const SCORE: &[u8] = b"__score";
const CURSOR_TIMEOUT_FACTOR: u64 = 100;

pub(super) fn read(ctx: &Context, args: Args) -> Outcome<Aggregate> {
    let (index, settings) = (request::index(ctx, args)?, ctx.settings());
    let mut options = Options::new(settings);
    let mut steps = Steps::new(StepOptions {
        max_offset: settings.search_max_search_results,
        max_count: settings.search_max_aggregate_results,
        is_strict: false,
    });
    let (mut has_scores, mut has_count, mut has_timeout, mut cursor) = (false, false, false, None);
    let mut arguments = Arguments::new(&args[2..]);
    let text = arguments.value("the query")?;
    while let Some(option) = arguments.peek() {
        has_timeout |= option.eq_ignore_ascii_case(b"TIMEOUT");
        if options.read(&mut arguments)? || read_step(&mut steps, &mut arguments)? {
            continue;
        }
        let mut rest = arguments.clone();
        rest.next();
        match &*keyword(option) {
            b"ADDSCORES" => has_scores = true,
            // The count is exact either way.
            b"WITHCOUNT" => has_count = true,
            b"WITHOUTCOUNT" => has_count = false,
            b"WITHCURSOR" => cursor = Some(cursor::Options::read(&mut rest, settings)?),
            name @ (b"RETURN" | b"SUMMARIZE" | b"HIGHLIGHT" | b"NOCONTENT" | b"WITHSCORES"
            | b"EXPLAINSCORE" | b"WITHPAYLOADS" | b"WITHSORTKEYS") => {
                return Err(invalid([name, b" is not supported on FT.AGGREGATE"].concat()));
            }
            _ => return Err(arguments.unknown("<main>")),
        }
        arguments = rest;
    }
    if has_count && cursor.is_some() {
        return Err(invalid(
            "FT.AGGREGATE does not support using WITHCOUNT and WITHCURSOR together",
        ));
    }
    let query = options.parse(ctx, &index, text)?;
    let plan = options.plan(&index, &query, has_scores)?;
    let distances = plan.distance_names().iter().map(Vec::as_slice);
    let given: Vec<_> = distances.chain(has_scores.then_some(SCORE)).collect();
    let (pipeline, sources) = Sources::pipeline(&index, &options, steps, &given, &[])?;
    let mut timeout = options.timeout;
    // The default is meant for one reply, but this command does the work for all of a cursor's.
    if cursor.is_some() && !has_timeout {
        timeout.millis = timeout.millis.saturating_mul(CURSOR_TIMEOUT_FACTOR);
    }
    Ok(Aggregate { index, plan, pipeline, sources, timeout, expands: options.expands, cursor })
}

/// Takes the next step of a pipeline, if one comes next.
pub(in crate::commands) fn read_step<'a>(
    steps: &mut Steps<'a>,
    arguments: &mut Arguments<'a>,
) -> Outcome<bool> {
    let mut rest = arguments.rest();
    let is_step = steps.parse(&mut rest).map_err(refusal)?;
    if is_step {
        arguments.nth(arguments.rest().len() - rest.len() - 1);
    }
    Ok(is_step)
}
