//! Labels, and the filters that select series by them.

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress};
use slotwise_engine::{Args, Error, Outcome};

/// Bounds the work of matching one series, which compares each condition with each label.
const MAX_CONDITIONS: usize = 1024;

const BAD_LABELS: Error = Error::new("ERR TSDB: Couldn't parse LABELS");
const BAD_FILTER: Error = Error::new("ERR TSDB: failed parsing labels");

/// Names and values in turn, in the order given. A name may occur twice.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Labels(Box<[Box<[u8]>]>);

impl Labels {
    /// Refuses what no filter could name. A last name without a value is dropped.
    pub(crate) fn parse(words: Args) -> Outcome<Self> {
        let (pairs, _) = words.as_chunks();
        let is_valid = pairs.iter().all(|&[name, value]| {
            !name.is_empty()
                && !value.is_empty()
                && !up_to_nul(value).iter().any(|byte| b"(),".contains(byte))
        });
        is_valid.then(|| pairs.iter().copied().collect()).ok_or(BAD_LABELS)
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

impl<W: AsRef<[u8]>> FromIterator<[W; 2]> for Labels {
    fn from_iter<I: IntoIterator<Item = [W; 2]>>(pairs: I) -> Self {
        Self(pairs.into_iter().flatten().map(|word| word.as_ref().into()).collect())
    }
}

/// The part of a word that Redis sees where it takes the word for a C string.
pub(crate) fn up_to_nul(word: &[u8]) -> &[u8] {
    &word[..word.iter().position(|&byte| byte == 0).unwrap_or(word.len())]
}

/// The term under which the keyspace files a series with this label.
pub(crate) fn term(name: &[u8], value: &[u8]) -> Vec<u8> {
    [b"label:", name, b",", value].concat()
}

/// Conditions on labels, all of which must hold.
pub(crate) struct Filter<'a>(Vec<Condition<'a>>);

struct Condition<'a> {
    name: &'a [u8],
    is_negated: bool,
    /// Sorted and distinct. `None` stands for any value.
    values: Option<Vec<&'a [u8]>>,
}

impl<'a> Filter<'a> {
    pub(crate) fn parse(expressions: Args<'a>) -> Outcome<Self> {
        if expressions.len() > MAX_CONDITIONS {
            return Err(format!("ERR TSDB: a filter has at most {MAX_CONDITIONS} parts").into());
        }
        let conditions = expressions.iter().map(|text| Condition::parse(text).ok_or(BAD_FILTER));
        let filter = Self(conditions.collect::<Outcome<_>>()?);
        if filter.lookups().next().is_none() {
            return Err(Error::new("ERR TSDB: please provide at least one matcher"));
        }
        Ok(filter)
    }

    /// For each condition that demands one of some values, the terms of the series that meet it.
    pub(crate) fn lookups(&self) -> impl Iterator<Item = Vec<Vec<u8>>> {
        self.0.iter().filter(|condition| !condition.is_negated).filter_map(|condition| {
            Some(condition.values.as_ref()?.iter().map(|it| term(condition.name, it)).collect())
        })
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Condition { name, is_negated, values }| {
            let is_listed =
                |value| values.as_ref().is_none_or(|it| it.binary_search(&value).is_ok());
            labels.iter().any(|(known, value)| known == *name && is_listed(value)) != *is_negated
        })
    }
}

impl<'a> Condition<'a> {
    /// As in Redis, the operator may be anywhere, each of its characters ends a word, and only the
    /// first two words count.
    fn parse(text: &'a [u8]) -> Option<Self> {
        let is_present = |operator: &&[u8]| text.windows(operator.len()).any(|it| it == *operator);
        let operator = [&b"!=("[..], b"!=", b"=(", b"="].into_iter().find(is_present)?;
        let mut words = text.split(|byte| operator.contains(byte)).filter(|it| !it.is_empty());
        let (name, value) = (words.next()?, words.next());
        let values = if operator.ends_with(b"(") {
            Some(list(value?.strip_suffix(b")")?)?)
        } else {
            value.map(|value| vec![value])
        };
        // `name=` demands that the label be absent, and `name!=` that it be present.
        Some(Self { name, is_negated: operator.starts_with(b"!") == values.is_some(), values })
    }
}

fn list(text: &[u8]) -> Option<Vec<&[u8]>> {
    let mut values: Vec<_> =
        text.split(|&byte| byte == b',').filter(|_| !text.is_empty()).collect();
    values.sort_unstable();
    values.dedup();
    values.iter().all(|value| !value.is_empty()).then_some(values)
}
