//! Groups of words that match one another.

use slotwise_engine::{Args, Context, Error, Outcome};
use slotwise_resp::Reply;
use slotwise_search_query::words;

use super::define::{backfill, changed};
use crate::arguments::Arguments;
use crate::documents::Reader;
use crate::{catalog, request};

const MAX_TERMS: usize = 1_000_000;
const MAX_GROUPS_OF_TERM: usize = 4096;

pub(super) fn update(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let (index, mut terms) = (request::index(ctx, args)?, Arguments::new(&args[3..]));
    let backfill = backfill(terms.accept("SKIPINITIALSCAN"));
    let (mut definition, group) = (index.definition.clone(), String::from_utf8_lossy(args[2]));
    let synonyms = &mut definition.schema_mut().synonyms;
    for term in terms {
        let term = String::from_utf8_lossy(&words::lower(term)).into_owned();
        let mut groups = synonyms.get(&term).cloned().unwrap_or_default();
        if !groups.iter().any(|known| *known == group) {
            groups.push(group.to_string());
        }
        if groups.len() > MAX_GROUPS_OF_TERM {
            return Err(Error::new("Maximum group IDs per term limit reached"));
        }
        synonyms.insert_mut(term, groups);
    }
    if synonyms.size() > MAX_TERMS {
        return Err(Error::new("Maximum synonym terms limit reached"));
    }
    let reader = Reader::new(&definition)?;
    catalog::alter(&mut ctx.global(), &index, definition, reader, backfill);
    changed(ctx, "FT.SYNUPDATE", args, reply)
}

pub(super) fn dump(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let index = request::index(ctx, args)?;
    reply.map(index.schema.synonyms.size());
    for (term, groups) in &index.schema.synonyms {
        reply.bulk(term);
        reply.bulks(groups);
    }
    Ok(())
}
