//! What a query matches, and with which BM25 scores, found by reading every document.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

use slotwise_search_query::query::{Clause, Node, Pattern, Proximity};
use slotwise_search_query::schema::FieldId;

use crate::generate::{BODY, Record, TAGS, TITLE, TITLE_WEIGHT, WORDS};

#[derive(Clone, Copy)]
struct Token {
    position: u32,
    field: FieldId,
    weight: u32,
}

/// The score of each matching document, and the positions of the words by which it matches.
type Matches = BTreeMap<usize, (f64, Vec<u32>)>;

/// For each term, its tokens in each document.
type Terms = BTreeMap<String, BTreeMap<usize, Vec<Token>>>;

pub(crate) struct Scan<'a> {
    records: Vec<(&'a [u8], &'a Record)>,
    lengths: Vec<f64>,
    mean_length: f64,
    words: Terms,
    stems: Terms,
    tags: Terms,
    max_expansions: usize,
}

fn stem(word: &str) -> &str {
    WORDS.iter().find(|(other, _)| *other == word).map_or(word, |(_, stem)| stem)
}

fn is_within_one_edit(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([a, left @ ..], [b, right @ ..]) if a == b => is_within_one_edit(left, right),
        _ => {
            let (left_rest, right_rest) =
                (left.get(1..).unwrap_or_default(), right.get(1..).unwrap_or_default());
            left_rest == right || left == right_rest || left_rest == right_rest
        }
    }
}

fn fits(pattern: &Pattern, term: &[u8]) -> bool {
    match pattern {
        Pattern::Exact(text) => term == text,
        Pattern::Prefix(text) => term.starts_with(text),
        Pattern::Suffix(text) => term.ends_with(text),
        Pattern::Infix(text) => term.windows(text.len()).any(|part| part == text),
        Pattern::Fuzzy(text, _) => is_within_one_edit(text, term),
        Pattern::Wildcard(_) => unreachable!(),
    }
}

/// Tries every choice of one position from each list.
fn are_near(lists: &[&[u32]], chosen: &[u32], proximity: Proximity) -> bool {
    if let Some(list) = lists.get(chosen.len()) {
        return list
            .iter()
            .any(|&position| are_near(lists, &[chosen, &[position]].concat(), proximity));
    }
    let width = chosen.iter().max().unwrap() - chosen.iter().min().unwrap();
    (1..proximity.slop.unwrap() + chosen.len() as u32).contains(&width)
        && (!proximity.is_ordered || chosen.is_sorted_by(|left, right| left < right))
}

fn union(parts: impl IntoIterator<Item = Matches>, fold: fn(f64, f64) -> f64) -> Matches {
    let mut all = Matches::new();
    for (doc, (score, positions)) in parts.into_iter().flatten() {
        let entry = all.entry(doc).or_default();
        entry.0 = fold(entry.0, score);
        entry.1.extend(positions);
    }
    all
}

fn sum(left: f64, right: f64) -> f64 {
    left + right
}

impl<'a> Scan<'a> {
    pub(crate) fn new(records: &'a BTreeMap<Vec<u8>, Record>, max_expansions: usize) -> Self {
        let (mut words, mut stems, mut tags, mut lengths) =
            (Terms::new(), Terms::new(), Terms::new(), Vec::new());
        for (doc, record) in records.values().enumerate() {
            let add = |terms: &mut Terms, term: &str, token| {
                terms.entry(term.into()).or_default().entry(doc).or_default().push(token);
            };
            let title = record.title.iter().map(|word| (word, TITLE, TITLE_WEIGHT));
            for (position, (word, field, weight)) in
                (1..).zip(title.chain(record.body.iter().map(|it| (it, BODY, 1))))
            {
                add(&mut words, word, Token { position, field, weight });
                if stem(word) != word {
                    add(
                        &mut stems,
                        stem(word),
                        Token { position, field, weight: (weight / 5).max(1) },
                    );
                }
            }
            for tag in BTreeSet::from_iter(&record.tags) {
                add(&mut tags, tag, Token { position: 0, field: TAGS, weight: 1 });
            }
            lengths.push((record.title.len() * TITLE_WEIGHT as usize + record.body.len()) as f64);
        }
        let mean_length = lengths.iter().sum::<f64>() / lengths.len() as f64;
        let records = records.iter().map(|(key, record)| (key.as_slice(), record)).collect();
        Self { records, lengths, mean_length, words, stems, tags, max_expansions }
    }

    pub(crate) fn matches(&self, root: &Node, now: u64) -> BTreeMap<&'a [u8], f64> {
        let matches =
            self.node(root).into_iter().map(|(doc, (score, _))| (self.records[doc], score));
        let live =
            matches.filter(|((_, record), _)| record.expiry.is_none_or(|expiry| expiry >= now));
        live.map(|((key, record), score)| (key, score * f64::from(record.score))).collect()
    }

    fn bm25(&self, doc: usize, frequency: f64) -> f64 {
        let k1 = 1.2_f32;
        frequency * f64::from(k1 + 1.0)
            / (frequency + f64::from(k1) * (0.25 + 0.75 * self.lengths[doc] / self.mean_length))
    }

    fn term(&self, terms: &Terms, term: &str, fields: Option<&[FieldId]>) -> Matches {
        let Some(docs) = terms.get(term) else { return Matches::new() };
        let idf = (1.0
            + ((self.records.len() - docs.len()) as f64 + 0.5) / (docs.len() as f64 + 0.5))
            .ln();
        let rate = |(&doc, tokens): (&usize, &Vec<Token>)| {
            let wanted = tokens
                .iter()
                .filter(|token| fields.is_none_or(|fields| fields.contains(&token.field)));
            let positions = Vec::from_iter(wanted.map(|token| token.position));
            let frequency = tokens.iter().map(|token| f64::from(token.weight)).sum();
            (!positions.is_empty()).then(|| (doc, (idf * self.bm25(doc, frequency), positions)))
        };
        docs.iter().filter_map(rate).collect()
    }

    fn pattern(&self, terms: &Terms, pattern: &Pattern, fields: Option<&[FieldId]>) -> Matches {
        let expansions =
            terms.keys().filter(|term| fits(pattern, term.as_bytes())).take(self.max_expansions);
        union(expansions.map(|term| self.term(terms, term, fields)), f64::max)
    }

    fn select(&self, score: impl Fn(usize, &Record) -> Option<f64>) -> Matches {
        let records = self.records.iter().enumerate();
        records
            .filter_map(|(doc, (_, record))| Some((doc, (score(doc, record)?, Vec::new()))))
            .collect()
    }

    fn node(&self, node: &Node) -> Matches {
        let mut matches = match &node.clause {
            Clause::Everything => self.select(|doc, _| Some(self.bm25(doc, 1.0))),
            Clause::Nothing => Matches::new(),
            Clause::Text { fields, pattern: Pattern::Exact(word), is_verbatim: false, .. } => {
                let (word, fields) = (str::from_utf8(word).unwrap(), fields.as_deref());
                let words = BTreeSet::from([word, stem(word)])
                    .into_iter()
                    .map(|it| self.term(&self.words, it, fields));
                union(words.chain([self.term(&self.stems, stem(word), fields)]), sum)
            }
            Clause::Text { fields, pattern, .. } => {
                self.pattern(&self.words, pattern, fields.as_deref())
            }
            Clause::Tag { patterns, .. } => {
                union(patterns.iter().map(|it| self.pattern(&self.tags, it, None)), sum)
            }
            Clause::Numeric { min, max, .. } => self.select(|_, record| {
                record.prices.iter().any(|price| (*min, *max).contains(price)).then_some(0.0)
            }),
            Clause::Missing(_) => self.select(|_, record| record.prices.is_empty().then_some(0.0)),
            Clause::All { children, proximity } => {
                let children = Vec::from_iter(children.iter().map(|child| self.node(child)));
                self.select(|doc, _| {
                    let parts: Vec<_> =
                        children.iter().map(|child| child.get(&doc)).collect::<Option<_>>()?;
                    let lists =
                        Vec::from_iter(parts.iter().map(|(_, positions)| positions.as_slice()));
                    proximity
                        .is_none_or(|it| are_near(&lists, &[], it))
                        .then(|| parts.iter().map(|part| part.0).sum())
                })
            }
            Clause::Any(children) => union(children.iter().map(|child| self.node(child)), sum),
            Clause::Not(child) => {
                let child = self.node(child);
                self.select(|doc, _| (!child.contains_key(&doc)).then_some(0.0))
            }
            Clause::Optional(child) => {
                union([self.node(child), self.select(|_, _| Some(0.0))], sum)
            }
            other => unreachable!("{other:?}"),
        };
        matches.values_mut().for_each(|(score, _)| *score *= node.weight);
        matches
    }
}
