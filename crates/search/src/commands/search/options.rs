//! From FT.SEARCH's arguments to a search that is ready to run.

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_search_index::Plan;

use super::Search;
use super::content::{Layout, Shown};
use super::filters::{self, Filter};
use super::rows::Sorting;
use crate::arguments::{Arguments, invalid};
use crate::definition::Definition;
use crate::fields::Selector;
use crate::request::{self, Options};

const DEFAULT_PAGE: (usize, usize) = (0, 10);

pub(super) fn read<'a>(ctx: &Context, args: Args<'a>) -> Outcome<(Search, Options<'a>)> {
    let index = request::index(ctx, args)?;
    let (mut options, mut shown) = (Options::new(ctx.settings()), Shown::default());
    let (mut has_scores, mut explains_scores) = (false, false);
    let (mut filters, mut sort_by, mut limit) = (Vec::new(), None, DEFAULT_PAGE);
    let max_results = ctx.settings().search_max_search_results;
    let mut arguments = Arguments::new(&args[2..]);
    let text = arguments.value("the query")?;
    while let Some(option) = arguments.peek() {
        if options.read(&mut arguments)? {
            continue;
        }
        let mut rest = arguments.clone();
        rest.next();
        match &*keyword(option) {
            b"NOCONTENT" => shown.hides_content = true,
            b"WITHSCORES" => has_scores = true,
            b"EXPLAINSCORE" => explains_scores = true,
            b"WITHPAYLOADS" => shown.has_payloads = true,
            b"WITHSORTKEYS" => shown.has_sort_keys = true,
            // The count is exact either way.
            b"WITHCOUNT" | b"WITHOUTCOUNT" => {}
            b"RETURN" => shown.returned = Some(rest.list("RETURN")?),
            b"HIGHLIGHT" => shown.excerpts.read_highlight(&mut rest)?,
            b"SUMMARIZE" => shown.excerpts.read_summary(&mut rest)?,
            b"FILTER" => filters.push(Filter::numeric(&mut rest)?),
            b"GEOFILTER" => filters.push(Filter::geo(&mut rest)?),
            b"LIMIT" => limit = request::limit(&mut rest, ctx.settings(), max_results)?,
            b"SORTBY" if sort_by.is_some() => {
                return Err(invalid("Multiple SORTBY steps are not allowed"));
            }
            b"SORTBY" => sort_by = Some(read_sort_by(&mut rest)?),
            b"ADDSCORES" => return Err(invalid("ADDSCORES is not supported on FT.SEARCH")),
            _ => return Err(arguments.unknown("<main>")),
        }
        arguments = rest;
    }
    if explains_scores && !has_scores {
        return Err(invalid("EXPLAINSCORE must be accompanied with WITHSCORES"));
    }
    let page = limit.0..(limit.0 + limit.1).min(max_results);
    let query = options.parse(ctx, &index, text)?;
    let query = filters::restrict(query, &filters, &index.schema, options.dialect)?;
    let plan =
        options.plan(&index, &query, !page.is_empty() && (has_scores || sort_by.is_none()))?;
    let sorting = sort_by.map_or(Ok(Sorting::Score), |sort_by| sorting(&index, &plan, sort_by))?;
    let layout = Layout::new(&index, &plan, &sorting, &options, shown)?;
    Ok((
        Search {
            index,
            plan,
            timeout: options.timeout,
            sorting,
            page,
            layout,
            has_scores,
            explains_scores,
            size: 0.into(),
        },
        options,
    ))
}

/// A field's name, and whether the order is descending.
fn read_sort_by<'a>(arguments: &mut Arguments<'a>) -> Outcome<(&'a [u8], bool)> {
    let name = arguments.next().ok_or_else(|| invalid("Bad SORTBY arguments"))?;
    let is_descending = !arguments.accept("ASC") && arguments.accept("DESC");
    if arguments.accept("MAX") {
        return Err(invalid("SORTBY MAX is not supported by FT.SEARCH"));
    }
    Ok((name, is_descending))
}

fn sorting(
    definition: &Definition,
    plan: &Plan,
    (name, is_descending): (&[u8], bool),
) -> Outcome<Sorting> {
    if let Some(index) = plan.distance_names().iter().position(|it| it == name) {
        return Ok(Sorting::Distance { index, is_descending });
    }
    let unknown =
        || Error::join(&[b"SEARCH_PROP_NOT_FOUND Property `", name, b"` not loaded nor in schema"]);
    let (field, _) = definition.schema.field(name).ok_or_else(unknown)?;
    Ok(Sorting::Field { field, selector: Selector::named(definition, name), is_descending })
}
