//! Labels, and the filters that select series by them.

use std::collections::BTreeSet;

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress};
use slotwise_engine::{Args, Error, Outcome};

/// Bound the work of matching one series, which compares each condition with each label.
pub(crate) const MAX_LABELS: usize = 1024;
const MAX_CONDITIONS: usize = 1024;

const BAD_LABELS: Error = Error::new("ERR TSDB: Couldn't parse LABELS");
const BAD_FILTER: Error = Error::new("ERR TSDB: failed parsing labels");

/// Names and values in turn, in the order given. No name occurs twice.
#[derive(Clone, Default)]
pub(crate) struct Labels(Box<[Box<[u8]>]>);

impl Labels {
    /// Refuses what no filter could name.
    pub(crate) fn parse(words: &[impl AsRef<[u8]>]) -> Outcome<Self> {
        if words.len() > 2 * MAX_LABELS {
            return Err(format!("ERR TSDB: a series has at most {MAX_LABELS} labels").into());
        }
        let labels = Self(words.iter().map(|word| word.as_ref().into()).collect());
        let mut names = BTreeSet::new();
        let is_valid = words.len().is_multiple_of(2)
            && labels.iter().all(|(name, value)| {
                !name.is_empty()
                    && !value.is_empty()
                    && !value.iter().any(|byte| b"(),".contains(byte))
                    && names.insert(name)
            });
        is_valid.then_some(labels).ok_or(BAD_LABELS)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.0.as_chunks().0.iter().map(|[name, value]| (&**name, &**value))
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub(crate) fn memory_usage(&self) -> usize {
        let words: usize = self.0.iter().map(|word| block_size(word.len())).sum();
        block_size(size_of_val(&*self.0)) + words
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.slice(&mut self.0);
        defrag.each_leaf(&mut self.0, |defrag, word| defrag.slice(word))
    }
}

/// The term under which the keyspace files a series with this label. Values have no commas.
pub(crate) fn term(name: &[u8], value: &[u8]) -> Vec<u8> {
    [b"label:", name, b",", value].concat()
}

/// Conditions on labels, all of which must hold.
pub(crate) struct Filter<'a>(Vec<Condition<'a>>);

pub(crate) struct Condition<'a> {
    pub(crate) name: &'a [u8],
    is_negated: bool,
    /// Sorted and distinct. With none, the label must be absent.
    pub(crate) values: Vec<&'a [u8]>,
}

impl<'a> Filter<'a> {
    pub(crate) fn parse(expressions: Args<'a>) -> Outcome<Self> {
        if expressions.len() > MAX_CONDITIONS {
            return Err(format!("ERR TSDB: a filter has at most {MAX_CONDITIONS} parts").into());
        }
        let conditions = expressions.iter().map(|text| Condition::parse(text).ok_or(BAD_FILTER));
        let filter = Self(conditions.collect::<Outcome<_>>()?);
        if filter.matchers().next().is_none() {
            return Err(Error::new("ERR TSDB: please provide at least one matcher"));
        }
        Ok(filter)
    }

    /// The conditions that demand one of some values, and so can be looked up.
    pub(crate) fn matchers(&self) -> impl Iterator<Item = &Condition<'a>> {
        self.0.iter().filter(|condition| !condition.is_negated && !condition.values.is_empty())
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Condition { name, is_negated, values }| {
            let found = labels.get(name);
            found.map_or(values.is_empty(), |it| values.binary_search(&it).is_ok()) != *is_negated
        })
    }
}

impl<'a> Condition<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (left, right) = text.split_at(text.iter().position(|&byte| byte == b'=')?);
        let (name, is_negated) = left.strip_suffix(b"!").map_or((left, false), |name| (name, true));
        let mut values = match unquoted(&right[1..]) {
            [] | b"()" => Vec::new(),
            [b'(', list @ .., b')'] => list.split(|&byte| byte == b',').map(unquoted).collect(),
            [b'(', ..] => return None,
            value => vec![value],
        };
        values.sort_unstable();
        values.dedup();
        let is_valid = !name.is_empty() && values.iter().all(|value| !value.is_empty());
        is_valid.then_some(Self { name, is_negated, values })
    }
}

fn unquoted(text: &[u8]) -> &[u8] {
    match text {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        _ => text,
    }
}
