//! Random documents and queries.

use std::ops::Bound;

use fastrand::Rng;
use slotwise_search_index::{Document, Raw};
use slotwise_search_query::query::{Clause, Node, Pattern, Proximity};
use slotwise_search_query::schema::{Field, FieldId, Kind, Schema};

pub(crate) const TITLE: FieldId = 0;
pub(crate) const TAGS: FieldId = 1;
pub(crate) const BODY: FieldId = 2;
pub(crate) const PRICE: FieldId = 3;
pub(crate) const LABEL: FieldId = 4;

pub(crate) const TITLE_WEIGHT: u32 = 10;

/// Words, each with its stem.
#[rustfmt::skip]
pub(crate) const WORDS: &[(&str, &str)] = &[
    ("run", "run"), ("running", "run"), ("runs", "run"), ("happy", "happi"), ("happiness", "happi"), ("fox", "fox"),
    ("foxes", "fox"), ("box", "box"), ("red", "red"),
];

pub(crate) fn schema() -> Schema {
    let field = |name: &str, kind| Field {
        name: name.into(),
        path: name.into(),
        kind,
        is_sortable: name == "label",
        is_unnormalized: false,
        is_indexed: name != "label",
        indexes_empty: false,
        indexes_missing: name == "price",
        has_suffix_trie: false,
    };
    let text =
        |weight: u32| Kind::Text { weight: weight.into(), is_stemmed: true, is_phonetic: false };
    Schema {
        fields: vec![
            field("title", text(TITLE_WEIGHT)),
            field("tags", Kind::Tag { separator: Some(b','), is_case_sensitive: false }),
            field("body", text(1)),
            field("price", Kind::Numeric),
            field("label", text(1)),
        ],
        ..Schema::default()
    }
}

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) title: Vec<String>,
    pub(crate) body: Vec<String>,
    pub(crate) tags: Vec<String>,
    pub(crate) prices: Vec<f64>,
    pub(crate) label: Option<String>,
    pub(crate) score: f32,
    pub(crate) expiry: Option<u64>,
}

/// Mostly small, so that some words and tags are common and some are rare.
fn number(random: &mut Rng) -> u32 {
    let bound = [2, 4, 30, 1000][random.usize(..4)];
    random.u32(..bound)
}

fn word(random: &mut Rng) -> String {
    if random.bool() {
        WORDS[random.usize(..WORDS.len())].0.into()
    } else {
        format!("w{}", number(random))
    }
}

fn tag(random: &mut Rng) -> String {
    format!("t{}", number(random))
}

fn price(random: &mut Rng) -> f64 {
    f64::from(number(random)) / 2.0 - 1.0
}

fn some<T>(most: usize, random: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..random.usize(..=most)).map(|_| make(random)).collect()
}

impl Record {
    pub(crate) fn random(random: &mut Rng) -> Self {
        Self {
            title: some(2, random, word),
            body: some(6, random, word),
            tags: some(3, random, tag),
            prices: some(if random.u8(..) == 0 { 4 } else { 1 }, random, price),
            label: random.bool().then(|| format!("{} label {}", random.u8(..2), number(random))),
            score: if random.u8(..5) == 0 { 0.5 } else { 1.0 },
            expiry: (random.u8(..10) == 0).then(|| random.u64(998..1003)),
        }
    }

    pub(crate) fn document(&self) -> Document<'static> {
        let text = |text: String| Raw::Text(text.into_bytes().into());
        let fields = vec![
            vec![text(self.title.join(" The ").to_uppercase())],
            vec![text(self.tags.join(" , ").to_uppercase())],
            vec![text(self.body.join(", "))],
            self.prices.iter().map(|price| text(price.to_string())).collect(),
            self.label.iter().map(|label| text(label.to_uppercase())).collect(),
        ];
        Document { score: self.score, expiry: self.expiry, fields, ..Document::default() }
    }
}

fn pattern(text: String, random: &mut Rng) -> Pattern {
    let text = text.into_bytes();
    match random.u8(..10) {
        0 => Pattern::Prefix(text[..2].into()),
        1 => Pattern::Suffix(text[text.len() - 2..].into()),
        2 => Pattern::Infix(text[1..2].into()),
        3 => Pattern::Fuzzy(text, 1),
        _ => Pattern::Exact(text),
    }
}

fn text(random: &mut Rng) -> Clause {
    let fields = [None, None, Some(vec![TITLE]), Some(vec![BODY])][random.usize(..4)].clone();
    Clause::Text {
        fields,
        pattern: pattern(word(random), random),
        is_verbatim: random.u8(..4) == 0,
        is_phonetic: None,
    }
}

fn bound(random: &mut Rng) -> Bound<f64> {
    [Bound::Included(price(random)), Bound::Excluded(price(random)), Bound::Unbounded]
        [random.usize(..3)]
}

pub(crate) fn node(depth: usize, random: &mut Rng) -> Node {
    let children =
        |random: &mut Rng| Vec::from_iter((0..random.usize(2..4)).map(|_| node(depth - 1, random)));
    let clause = match random.u8(..if depth == 0 { 11 } else { 26 }) {
        0..4 => text(random),
        4..6 => Clause::Tag {
            field: TAGS,
            patterns: some(3, random, |random| pattern(tag(random), random)),
        },
        6..8 => Clause::Numeric { field: PRICE, min: bound(random), max: bound(random) },
        8 => {
            [Clause::Missing(PRICE), Clause::Everything, Clause::Nothing][random.usize(..3)].clone()
        }
        9..11 => Clause::All {
            children: (0..random.usize(2..4))
                .map(|_| Node { clause: text(random), weight: 1.0 })
                .collect(),
            proximity: Some(Proximity { slop: Some(random.u32(..3)), is_ordered: random.bool() }),
        },
        11..16 => Clause::All { children: children(random), proximity: None },
        16..22 => Clause::Any(children(random)),
        22..25 => Clause::Not(Box::new(node(depth - 1, random))),
        _ => Clause::Optional(Box::new(node(depth - 1, random))),
    };
    Node { clause, weight: if random.u8(..5) == 0 { 0.3 } else { 1.0 } }
}
