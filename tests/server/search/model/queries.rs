//! Random queries, each with the answer that a scan of all documents gives.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;
use slotwise_testing::Reply;

use super::{Command, Document, TAGS, WORDS, command, pick};

enum Filter {
    Word(&'static str),
    Prefix(&'static str),
    Phrase(&'static str, &'static str),
    Tag(&'static str),
    Untagged,
    Range(i64, i64),
    Not(Box<Filter>),
    Both(Box<[Filter; 2]>),
    Either(Box<[Filter; 2]>),
}

impl Filter {
    fn draw(rng: &mut Rng, depth: usize) -> Self {
        let pair = |rng: &mut Rng| Box::new([(); 2].map(|()| Self::draw(rng, depth - 1)));
        match rng.u8(..if depth == 0 { 6 } else { 12 }) {
            0 => Self::Word(pick(rng, WORDS)),
            1 => Self::Prefix(&pick(rng, WORDS)[..2]),
            2 => Self::Phrase(pick(rng, WORDS), pick(rng, WORDS)),
            3 => Self::Tag(pick(rng, TAGS)),
            4 => Self::Untagged,
            5 => Self::Range(rng.i64(-1..5), rng.i64(5..10)),
            6 | 7 => Self::Not(Self::draw(rng, depth - 1).into()),
            8 => Self::Both(pair(rng)),
            _ => Self::Either(pair(rng)),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Word(word) => format!("@text:{word}"),
            Self::Prefix(prefix) => format!("{prefix}*"),
            Self::Phrase(first, second) => format!("\"{first} {second}\""),
            Self::Tag(tag) => format!("@tags:{{{tag}}}"),
            Self::Untagged => "ismissing(@tags)".into(),
            Self::Range(min, max) => format!("@number:[({min} {max}]"),
            Self::Not(inner) => format!("-({})", inner.text()),
            Self::Both(pair) => format!("({}) ({})", pair[0].text(), pair[1].text()),
            Self::Either(pair) => format!("({})|({})", pair[0].text(), pair[1].text()),
        }
    }

    fn matches(&self, document: &Document) -> bool {
        let words: Vec<_> = document.text.iter().flat_map(|text| text.split(' ')).collect();
        match self {
            Self::Word(word) => words.contains(word),
            Self::Prefix(prefix) => words.iter().any(|word| word.starts_with(prefix)),
            Self::Phrase(first, second) => words.windows(2).any(|pair| pair == [*first, *second]),
            Self::Tag(tag) => {
                document.tags.iter().flat_map(|tags| tags.split(',')).any(|it| it == *tag)
            }
            Self::Untagged => document.tags.is_none(),
            Self::Range(min, max) => document.number.is_some_and(|it| *min < it && it <= *max),
            Self::Not(inner) => !inner.matches(document),
            Self::Both(pair) => pair.iter().all(|it| it.matches(document)),
            Self::Either(pair) => pair.iter().any(|it| it.matches(document)),
        }
    }
}

enum Shape {
    /// By the index's column.
    ByNumber {
        offset: usize,
        count: usize,
    },
    /// By a field that has to be read from each key.
    ByTags {
        count: usize,
    },
    Nearest {
        count: usize,
        point: [u8; 2],
    },
    Groups,
}

pub(super) struct Query {
    pub(super) index: &'static str,
    filter: Filter,
    shape: Shape,
}

impl Query {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        let shape = match rng.u8(..5) {
            0 | 1 => Shape::ByNumber { offset: rng.usize(..3), count: rng.usize(1..30) },
            2 => Shape::ByTags { count: rng.usize(..8) },
            3 => Shape::Nearest {
                count: rng.usize(1..8),
                point: [(); 2].map(|()| rng.u8(b'a'..=b'f')),
            },
            _ => Shape::Groups,
        };
        Self { index: pick(rng, &["hashes", "documents"]), filter: Filter::draw(rng, 2), shape }
    }

    pub(super) fn command(&self) -> Command {
        let (mut name, mut text) = ("FT.SEARCH", self.filter.text());
        let options = match self.shape {
            Shape::ByNumber { offset, count } => {
                format!("SORTBY number DESC LIMIT {offset} {count} RETURN 1 text")
            }
            Shape::ByTags { count } => format!("SORTBY tags LIMIT 0 {count} NOCONTENT"),
            Shape::Nearest { count, point } => {
                text = format!("({text})=>[KNN {count} @point $point AS far]");
                format!("SORTBY far RETURN 1 far PARAMS 2 point {}", point.escape_ascii())
            }
            Shape::Groups => {
                name = "FT.AGGREGATE";
                text = format!("({text}) @number:[-inf inf]");
                "GROUPBY 1 @number REDUCE COUNT 0 AS size SORTBY 1 @number MAX 100".into()
            }
        };
        [
            command(&format!("{name} {}", self.index)),
            vec![text.into()],
            command(&options),
            command("DIALECT 2"),
        ]
        .concat()
    }

    /// `documents` are those of the index, by key.
    pub(super) fn answer(&self, documents: &BTreeMap<String, Document>) -> Reply {
        let mut found: Vec<_> =
            documents.iter().filter(|(_, it)| self.filter.matches(it)).collect();
        let (mut total, mut items) = (found.len(), Vec::new());
        let fields = |words: &[&str]| Reply::Array(words.iter().map(Reply::bulk).collect());
        match self.shape {
            Shape::ByNumber { offset, count } => {
                found.sort_by_key(|(_, it)| Reverse(it.number));
                for (key, document) in found.iter().skip(offset).take(count) {
                    let text =
                        document.text.as_ref().map_or(fields(&[]), |text| fields(&["text", text]));
                    items.extend([Reply::bulk(key), text]);
                }
            }
            Shape::ByTags { count } => {
                found.sort_by_key(|(_, it)| (it.tags.is_none(), &it.tags));
                items.extend(found.iter().take(count).map(|(key, _)| Reply::bulk(key)));
            }
            Shape::Nearest { count, point } => {
                let far = |other: [u8; 2]| {
                    (0..2).map(|axis| point[axis].abs_diff(other[axis]).pow(2)).sum::<u8>()
                };
                let mut near: Vec<_> =
                    found.iter().filter_map(|(key, it)| Some((far(it.point?), key))).collect();
                near.sort();
                near.truncate(count);
                total = near.len();
                items.extend(
                    near.iter().flat_map(|(far, key)| {
                        [Reply::bulk(key), fields(&["far", &far.to_string()])]
                    }),
                );
            }
            Shape::Groups => {
                let mut sizes = BTreeMap::<_, usize>::new();
                found
                    .iter()
                    .filter_map(|(_, it)| it.number)
                    .for_each(|it| *sizes.entry(it).or_default() += 1);
                total = sizes.len();
                items.extend(sizes.iter().map(|(it, size)| {
                    fields(&["number", &it.to_string(), "size", &size.to_string()])
                }));
            }
        }
        Reply::Array([vec![Reply::Integer(total as i64)], items].concat())
    }
}
