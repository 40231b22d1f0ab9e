//! Where a node stands towards each command that changes the catalog.

use std::sync::Arc;

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_fanout::{Need, Span, Standing};
use xxhash_rust::xxh3::xxh3_64;

use super::fingerprint;
use crate::arguments::Arguments;
use crate::catalog::{self, Index};
use crate::definition::Definition;

pub(super) const CREATE: Span = span(create);
pub(super) const ALTER: Span = span(alter);
pub(super) const DROP_INDEX: Span = span(|ctx, args| remove(ctx, args, false));
pub(super) const DROP: Span = span(|ctx, args| remove(ctx, args, true));
pub(super) const ADD_ALIAS: Span = span(add_alias);
pub(super) const UPDATE_ALIAS: Span = span(point_alias);
pub(super) const DELETE_ALIAS: Span = span(delete_alias);
/// Running these twice does no harm, so no node is ever done.
pub(super) const SYNONYMS: Span = span(|ctx, args| Ok(using(&existing(ctx, args[1])?)));
pub(super) const DICTIONARY: Span = span(|_, _| Ok(Standing::default()));

const fn span(survey: fn(&Context, Args) -> Outcome<Standing>) -> Span {
    let refusal = "NOPERM User does not have the required permissions to query the index";
    Span::Definition(slotwise_fanout::Definition { survey, refusal })
}

fn find(ctx: &Context, name: &[u8]) -> Option<Arc<Index>> {
    catalog::entries(ctx.server()).find(name).cloned()
}

fn existing(ctx: &Context, name: &[u8]) -> Outcome<Arc<Index>> {
    find(ctx, name).ok_or_else(|| catalog::not_found(name))
}

fn needs(index: &Index, deletes: bool) -> impl Iterator<Item = Need> {
    index.prefixes.iter().map(move |prefix| Need { prefix: prefix.clone(), deletes })
}

/// For a command whose client must be able to read the index.
fn using(index: &Arc<Index>) -> Standing {
    Standing { needs: needs(index, false).collect(), ..Standing::default() }
}

/// The index as it was when it had so many fields, and no synonyms.
fn earlier(index: &Definition, fields: usize) -> Definition {
    let mut earlier = index.clone();
    earlier.schema_mut().fields.truncate(fields);
    earlier.schema_mut().synonyms = Default::default();
    earlier
}

/// Whether the index is as `wanted`, or has been and has gained fields or synonyms since.
fn has_been(index: &Definition, wanted: &Definition) -> bool {
    let earlier = earlier(index, wanted.schema.fields.len());
    fingerprint::of_definition(&earlier) == fingerprint::of_definition(wanted)
}

fn create(ctx: &Context, args: Args) -> Outcome<Standing> {
    let wanted = Definition::parse(args[1], &args[2..]);
    match find(ctx, args[1]) {
        Some(index) if index.name == args[1] => {
            // The variant that accepts any index of the name is named `FT._CREATEIFNX`.
            let is_done = args[0].contains(&b'_') || wanted.is_ok_and(|it| has_been(&index, &it));
            let exists = Error::new("SEARCH_INDEX_EXISTS Index already exists");
            is_done.then(|| Standing { is_done, ..Standing::default() }).ok_or(exists)
        }
        // Each node would keep its own time, and delete its documents while the others are still in use.
        _ if wanted?.lifetime.is_some() => {
            Err(Error::new("ERR TEMPORARY is not supported in a cluster of several primaries"))
        }
        aliased => Ok(aliased.as_ref().map(using).unwrap_or_default()),
    }
}

fn alter(ctx: &Context, args: Args) -> Outcome<Standing> {
    let (index, mut arguments) = (existing(ctx, args[1])?, Arguments::new(&args[2..]));
    arguments.accept("SKIPINITIALSCAN");
    let fields =
        if arguments.accept("SCHEMA") && arguments.accept("ADD") { arguments.rest() } else { &[] };
    let first_name = match fields {
        [_, word, name, ..] if word.eq_ignore_ascii_case(b"AS") => Some(name),
        _ => fields.first(),
    };
    let is_done = first_name.and_then(|name| index.schema.field(name)).is_some_and(|(first, _)| {
        earlier(&index, first.into()).with_fields(fields).is_ok_and(|it| has_been(&index, &it))
    });
    // Fields that were added in different orders could never be brought to agree.
    let base = fingerprint::of_definition(&earlier(&index, usize::MAX));
    Ok(Standing { is_done, base, is_base_common: true, ..using(&index) })
}

fn remove(ctx: &Context, args: Args, deletes_by_default: bool) -> Outcome<Standing> {
    let Some(index) = find(ctx, args[1]) else {
        return Ok(Standing { is_done: true, ..Standing::default() });
    };
    let deletes = match args.get(2) {
        None => deletes_by_default || index.lifetime.is_some(),
        Some(option) => *keyword(option) == *b"DD",
    };
    let mut standing = using(&index);
    standing.needs.extend(needs(&index, true).filter(|_| deletes));
    Ok(standing)
}

/// The index that an alias points at.
fn target(ctx: &Context, alias: &[u8]) -> Option<Arc<Index>> {
    let entries = catalog::entries(ctx.server());
    entries.indexes.get(entries.aliases.get(alias)?).cloned()
}

fn add_alias(ctx: &Context, args: Args) -> Outcome<Standing> {
    if target(ctx, args[1]).is_some_and(|index| index.name != args[2]) {
        return Err(Error::new("SEARCH_INDEX_EXISTS Alias already exists"));
    }
    point_alias(ctx, args)
}

fn point_alias(ctx: &Context, args: Args) -> Outcome<Standing> {
    let unknown = "SEARCH_INDEX_NOT_FOUND Unknown index name (or name is an alias itself)";
    let index = find(ctx, args[2]).filter(|it| it.name == args[2]).ok_or(Error::new(unknown))?;
    let mut standing = using(&index);
    if let Some(old) = target(ctx, args[1]) {
        (standing.is_done, standing.base) = (old.id == index.id, xxh3_64(&old.name));
        // An index may have taken the alias's name, and the command then asks for both.
        find(ctx, args[1])
            .iter()
            .chain([&old])
            .for_each(|it| standing.needs.extend(needs(it, false)));
    }
    Ok(standing)
}

fn delete_alias(ctx: &Context, args: Args) -> Outcome<Standing> {
    match target(ctx, args[1]) {
        Some(_) => Ok(using(&existing(ctx, args[1])?)),
        None => Ok(Standing { is_done: true, ..Standing::default() }),
    }
}
