//! FT.DICTADD and its kin: named sets of words, which FT.SPELLCHECK can include or exclude. Like
//! indexes, they belong to no key.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_engine::module::{Input, Malformed, Moment, Output, State, Type};
use slotwise_engine::{Args, Context, GlobalContext, Outcome, Server};
use slotwise_resp::Reply;

use super::lexicon::Lexicon;
use crate::catalog;
use crate::stored::{load_text, save_text};

pub(crate) static TYPE: Type = Type::of_state("scdtype00", 1, &State { save, load, recreate });

/// How many words each FT.DICTADD of a rewritten log has.
const WORDS_PER_COMMAND: usize = 64;

/// None is empty. A dictionary that a check is still reading is copied when it changes.
#[derive(Default)]
pub(crate) struct Dictionaries(BTreeMap<Vec<u8>, Arc<Lexicon<()>>>);

pub(super) fn find(server: &Server, name: &[u8]) -> Option<Arc<Lexicon<()>>> {
    catalog::entries(server).dictionaries.0.get(name).cloned()
}

/// Offers each word to `edit`, and counts those for which it changed the dictionary.
fn change(
    ctx: &mut GlobalContext,
    name: &[u8],
    words: impl IntoIterator<Item: AsRef<[u8]>>,
    edit: fn(&mut Lexicon<()>, &[u8]) -> bool,
) -> usize {
    catalog::change(ctx, |entries| {
        let all = &mut entries.dictionaries.0;
        let dictionary = Arc::make_mut(all.entry(name.into()).or_default());
        let count = words.into_iter().filter(|word| edit(dictionary, word.as_ref())).count();
        if dictionary.len() == 0 {
            all.remove(name);
        }
        count
    })
}

fn add_word(dictionary: &mut Lexicon<()>, word: &[u8]) -> bool {
    !word.is_empty() && dictionary.get_or_add(word).1
}

pub(crate) fn clear(ctx: &mut GlobalContext) {
    if !catalog::entries(ctx.server()).dictionaries.0.is_empty() {
        let old = catalog::change(ctx, |entries| std::mem::take(&mut entries.dictionaries));
        ctx.server().platform.dispose(Box::new(old));
    }
}

pub(crate) fn add(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = change(&mut ctx.global(), args[1], &args[2..], add_word);
    ctx.count_changes(count);
    reply.count(count);
    Ok(())
}

pub(crate) fn delete(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let count = change(&mut ctx.global(), args[1], &args[2..], Lexicon::remove);
    ctx.count_changes(count);
    reply.count(count);
    Ok(())
}

pub(crate) fn dump(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let dictionary = find(ctx.server(), args[1]).unwrap_or_default();
    let mut words = Vec::from_iter(dictionary.iter().map(|(word, ())| word));
    words.sort();
    reply.set(words.len());
    words.into_iter().for_each(|word| reply.bulk(word));
    Ok(())
}

fn save(server: &Server, moment: Moment, out: &mut Output) -> bool {
    let all = &catalog::entries(server).dictionaries.0;
    if moment == Moment::BeforeKeys || all.is_empty() {
        return false;
    }
    out.unsigned(all.len() as u64);
    for (name, dictionary) in all {
        save_text(out, name);
        out.unsigned(dictionary.len() as u64);
        for (word, ()) in dictionary.iter() {
            save_text(out, word);
            // A score, which nothing reads.
            out.double(1.0);
        }
    }
    true
}

fn load(ctx: &mut GlobalContext, moment: Moment, input: &mut Input) -> Result<(), Malformed> {
    // Older versions of Redis write an empty record there.
    if moment == Moment::BeforeKeys {
        clear(ctx);
        return Ok(());
    }
    for _ in 0..input.unsigned()? {
        let (name, mut words) = (load_text(input)?, Vec::new());
        for _ in 0..input.unsigned()? {
            words.push(load_text(input)?);
            input.double()?;
        }
        change(ctx, &name, words, add_word);
    }
    Ok(())
}

fn recreate(server: &Server, out: &mut Reply) {
    for (name, dictionary) in &catalog::entries(server).dictionaries.0 {
        let words = Vec::from_iter(dictionary.iter().map(|(word, ())| word));
        for words in words.chunks(WORDS_PER_COMMAND) {
            out.bulks([&[&b"FT.DICTADD"[..], name], words].concat());
        }
    }
}
