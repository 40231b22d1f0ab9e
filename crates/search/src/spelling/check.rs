//! FT.SPELLCHECK: for each word of a query that no document has, the indexed words that are near it.

mod cluster;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_engine::{Args, Context, Error, Outcome, PreparedGather, integer, keyword};
use slotwise_resp::Reply;
use slotwise_search_index::Stopped;
use slotwise_search_query::query::{Clause, Node, Pattern};
use slotwise_search_query::schema::FieldId;

use super::dictionaries;
use super::lexicon::{Extent, Lexicon, fold};
use crate::arguments::Arguments;
use crate::catalog::Index;
use crate::request::{self, Options, TIMED_OUT, Timeout};

const MAX_EDITS: i64 = 4;
/// A word of more characters gets no suggestions, as in Redis.
const MAX_WORD_LENGTH: usize = 100;

pub(crate) struct SpellCheck {
    index: Arc<Index>,
    /// The query's words that are not in an excluded dictionary.
    words: Vec<Word>,
    included: Vec<Arc<Lexicon<()>>>,
    max_edits: u8,
    timeout: Timeout,
}

struct Word {
    text: Vec<u8>,
    fields: Option<Vec<FieldId>>,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Share {
    documents: usize,
    /// One for each word.
    findings: Vec<Finding>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Finding {
    is_indexed: bool,
    near: BTreeMap<Vec<u8>, Candidate>,
}

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Candidate {
    /// In any field.
    documents: usize,
    is_in_fields: bool,
}

impl Finding {
    fn add(&mut self, text: Vec<u8>, candidate: Candidate) {
        let known = self.near.entry(text).or_default();
        known.documents += candidate.documents;
        known.is_in_fields |= candidate.is_in_fields;
    }
}

impl Word {
    fn has_suggestions(&self) -> bool {
        String::from_utf8_lossy(&self.text).chars().count() <= MAX_WORD_LENGTH
    }
}

impl PreparedGather for SpellCheck {
    type Plan = Self;
    type Share = Share;

    fn prepare(ctx: &Context, args: Args) -> Outcome<Self> {
        let index = request::index(ctx, args)?;
        let mut options = Options::new(ctx.settings());
        // Redis checks stop words too.
        options.keeps_stop_words = true;
        let (mut max_edits, mut included, mut excluded) = (1, Vec::new(), Vec::new());
        let mut arguments = Arguments::new(&args[3..]);
        while !arguments.is_empty() {
            if arguments.accept("DISTANCE") {
                max_edits = distance(arguments.next())?;
            } else if arguments.accept("TERMS") {
                let (Some(use_as), Some(name)) = (arguments.next(), arguments.next()) else {
                    return Err(Error::new("TERM arg is given but no TERM params comes after"));
                };
                let list = match &*keyword(use_as) {
                    b"INCLUDE" => &mut included,
                    b"EXCLUDE" => &mut excluded,
                    _ => {
                        return Err(Error::new(
                            "bad format, exclude/include operation was not given",
                        ));
                    }
                };
                let missing = || Error::join(&[b"Dict does not exist: ", name]);
                let dictionary = dictionaries::find(ctx.server(), name).ok_or_else(missing)?;
                if !list.iter().any(|known| Arc::ptr_eq(known, &dictionary)) {
                    list.push(dictionary);
                }
            } else if !options.read(&mut arguments)? {
                return Err(arguments.unknown("<main>"));
            }
        }

        let mut words = Vec::new();
        collect_words(options.parse(ctx, &index, args[2])?.root, &mut words);
        words.retain(|word| {
            let has_it = |dictionary: &Arc<Lexicon<()>>| {
                dictionary.near(&fold(&word.text), 0, Extent::Whole).next().is_some()
            };
            !(word.has_suggestions() && excluded.iter().any(has_it))
        });
        Ok(Self { index, words, included, max_edits, timeout: options.timeout })
    }

    fn map(ctx: &mut Context, check: &Self) -> Outcome<Share> {
        check.index.catch_up(ctx);
        let mut pace = check.timeout.pace(ctx);
        let mut share =
            Share { documents: 0, findings: vec![Finding::default(); check.words.len()] };
        for part in check.index.parts(ctx) {
            share.documents += part.partition.vocabulary().read().document_count();
            for (word, finding) in check.words.iter().zip(&mut share.findings) {
                if pace().is_break() {
                    return Err(TIMED_OUT);
                }
                let vocabulary = part.partition.vocabulary().read();
                finding.is_indexed |= vocabulary.has_word(&word.text, None);
                if finding.is_indexed || !word.has_suggestions() {
                    continue;
                }
                let pattern = Pattern::Fuzzy(word.text.clone(), check.max_edits);
                let visited = vocabulary.words(&pattern, &mut pace, |text, documents| {
                    let is_in_fields = vocabulary.has_word(text, word.fields.as_deref());
                    finding.add(text.into(), Candidate { documents, is_in_fields });
                });
                visited.map_err(|Stopped| TIMED_OUT)?;
            }
        }
        Ok(share)
    }

    fn reduce(ctx: &mut Context, check: &Self, shares: Vec<Share>, reply: &mut Reply) -> Outcome {
        let documents = shares.iter().map(|share| share.documents).sum::<usize>().max(1);
        let mut findings = vec![Finding::default(); check.words.len()];
        for share in shares {
            for (all, Finding { is_indexed, near }) in findings.iter_mut().zip(share.findings) {
                all.is_indexed |= is_indexed;
                near.into_iter().for_each(|(text, candidate)| all.add(text, candidate));
            }
        }

        let misspelt =
            Vec::from_iter(check.words.iter().zip(findings).filter(|(_, it)| !it.is_indexed));
        if reply.is_resp3() {
            reply.map(1);
            reply.status("results");
            reply.map(misspelt.len());
        } else {
            reply.array(misspelt.len());
        }
        let mut pace = check.timeout.pace(ctx);
        for (word, finding) in misspelt {
            if pace().is_break() {
                return Err(TIMED_OUT);
            }
            write(&word.text, check.suggestions(word, finding), documents, reply);
        }
        Ok(())
    }
}

impl SpellCheck {
    /// Each with its number of documents, the most common first.
    fn suggestions(&self, word: &Word, Finding { mut near, .. }: Finding) -> Vec<(Vec<u8>, usize)> {
        for dictionary in self.included.iter().filter(|_| word.has_suggestions()) {
            for found in dictionary.near(&fold(&word.text), self.max_edits.into(), Extent::Whole) {
                near.entry(found.text.into())
                    .or_insert(Candidate { documents: 0, is_in_fields: true });
            }
        }
        let wanted = near.into_iter().filter(|(_, candidate)| candidate.is_in_fields);
        let mut suggestions =
            Vec::from_iter(wanted.map(|(text, candidate)| (text, candidate.documents)));
        suggestions.sort_by_key(|&(_, documents)| Reverse(documents));
        suggestions
    }
}

fn distance(argument: Option<&[u8]>) -> Outcome<u8> {
    let text = argument.ok_or(Error::new("DISTANCE arg is given but no DISTANCE comes after"))?;
    let edits = integer(text).ok().filter(|edits| (1..=MAX_EDITS).contains(edits));
    let refusal =
        Error::new("bad distance given, distance must be a natural number between 1 to 4");
    edits.map(|edits| edits as u8).ok_or(refusal)
}

fn collect_words(node: Node, words: &mut Vec<Word>) {
    match node.clause {
        Clause::Text { pattern: Pattern::Exact(text), fields, .. } => {
            words.push(Word { text, fields })
        }
        Clause::All { children, .. } | Clause::Any(children) => {
            for child in children {
                collect_words(child, words);
            }
        }
        Clause::Not(child) | Clause::Optional(child) => collect_words(*child, words),
        _ => {}
    }
}

/// A suggestion's score is the share of all documents that have it.
fn write(word: &[u8], suggestions: Vec<(Vec<u8>, usize)>, all_documents: usize, reply: &mut Reply) {
    if !reply.is_resp3() {
        reply.array(3);
        reply.status("TERM");
    }
    reply.bulk(word);
    reply.array(suggestions.len());
    for (text, documents) in suggestions {
        let score = documents as f64 / all_documents as f64;
        if reply.is_resp3() {
            reply.map(1);
            reply.bulk(text);
            reply.double(score);
        } else {
            reply.array(2);
            reply.double(score);
            reply.bulk(text);
        }
    }
}
