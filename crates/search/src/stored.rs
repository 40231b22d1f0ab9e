//! The catalog in snapshots, and as commands in a rewritten log.
//!
//! Definitions come before the keys, so each shard indexes its keys as it loads them.

use slotwise_engine::keyspace::Backfill;
use slotwise_engine::module::{Input, Malformed, Moment, Output, State, Type};
use slotwise_engine::{GlobalContext, Server};
use slotwise_resp::Reply;

use crate::catalog;
use crate::definition::{Definition, LATEST_VERSION, VERSION};
use crate::documents::Reader;

pub(crate) static INDEXES: Type =
    Type::of_state("ft_index0", VERSION, &State { save, load, recreate })
        .reading_up_to(LATEST_VERSION);

pub(crate) type Read<T = ()> = Result<T, Malformed>;

/// With no index, a snapshot says nothing, so that a server without search can load it.
fn save(server: &Server, moment: Moment, out: &mut Output) -> bool {
    let entries = catalog::entries(server);
    if moment != Moment::BeforeKeys || entries.indexes.is_empty() {
        return false;
    }
    out.unsigned(entries.indexes.len() as u64);
    for index in entries.indexes.values() {
        index.save(out);
        out.unsigned(entries.aliases_of(index).count() as u64);
        entries.aliases_of(index).for_each(|alias| save_text(out, alias));
    }
    true
}

fn load(ctx: &mut GlobalContext, _: Moment, input: &mut Input) -> Read {
    for _ in 0..input.unsigned()? {
        let definition = Definition::load(input)?;
        let aliases: Vec<_> = load_list(input, load_text)?;
        let reader = Reader::new(&definition)
            .map_err(|_| Malformed("a search index's filter is not valid"))?;
        // As in Redis, a reload that keeps the data keeps its indexes too.
        if catalog::entries(ctx.server()).indexes.contains_key(&definition.name) {
            continue;
        }
        aliases.iter().for_each(|alias| catalog::set_alias(ctx, alias, Some(&definition.name)));
        catalog::add(ctx, definition, reader, Backfill::AllKeys);
    }
    Ok(())
}

fn recreate(server: &Server, out: &mut Reply) {
    let entries = catalog::entries(server);
    entries.indexes.values().for_each(|index| index.recreate(out));
    for (alias, name) in &entries.aliases {
        out.bulks([&b"FT.ALIASADD"[..], alias, name]);
    }
}

/// Most of search's strings are stored with a NUL at the end.
pub(crate) fn save_text(out: &mut Output, text: impl AsRef<[u8]>) {
    out.bytes(&[text.as_ref(), b"\0"].concat());
}

pub(crate) fn load_text(input: &mut Input) -> Read<Vec<u8>> {
    let mut text = input.bytes()?.into_owned();
    text.pop_if(|last| *last == 0);
    Ok(text)
}

/// A count, and then that many of what `load` reads.
pub(crate) fn load_list<T, C: FromIterator<T>>(
    input: &mut Input,
    load: impl Fn(&mut Input) -> Read<T>,
) -> Read<C> {
    (0..input.unsigned()?).map(|_| load(input)).collect()
}
