//! Texts that are kept as they were written, and looked for in any letter case.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use slotwise_collections::block_size;

#[derive(Clone)]
pub(super) struct Lexicon<V>(BTreeMap<Key, V>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    /// Is UTF-8 in a stored key.
    folded: Box<[u8]>,
    /// `None` if it is the same as `folded`.
    written: Option<Box<[u8]>>,
}

/// How much of a text must be near what is looked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    Beginning,
}

/// A text that was found.
pub(super) struct Near<'a, V> {
    pub(super) text: &'a [u8],
    pub(super) value: &'a V,
    pub(super) edits: usize,
}

/// Upper case comes first, so that letters with several lower cases, such as the Greek sigma, become one.
pub(super) fn fold(text: &[u8]) -> String {
    let fold_one = |character: char| {
        let mut upper = character.to_uppercase();
        let upper = upper.next().filter(|_| upper.len() == 0).unwrap_or(character);
        upper.to_lowercase().next().unwrap_or(character)
    };
    String::from_utf8_lossy(text).chars().map(fold_one).collect()
}

impl Key {
    fn new(text: &[u8]) -> Self {
        let folded = fold(text).into_bytes().into_boxed_slice();
        Self { written: (*folded != *text).then(|| text.into()), folded }
    }

    /// Sorts before every key whose folded text is this or later.
    fn before(folded: Vec<u8>) -> Self {
        Self { folded: folded.into(), written: None }
    }

    fn text(&self) -> &[u8] {
        self.written.as_deref().unwrap_or(&self.folded)
    }
}

impl<V> Default for Lexicon<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V> Lexicon<V> {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The text's value, and whether it is new.
    pub(super) fn get_or_add(&mut self, text: &[u8]) -> (&mut V, bool)
    where
        V: Default,
    {
        let entry = self.0.entry(Key::new(text));
        let is_new = matches!(entry, Entry::Vacant(_));
        (entry.or_default(), is_new)
    }

    pub(super) fn contains(&self, text: &[u8]) -> bool {
        self.0.contains_key(&Key::new(text))
    }

    pub(super) fn remove(&mut self, text: &[u8]) -> bool {
        self.0.remove(&Key::new(text)).is_some()
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &V)> {
        self.0.iter().map(|(key, value)| (key.text(), value))
    }

    /// The texts within `max_edits` of `word`, which is [folded](fold), in order.
    pub(super) fn near<'a>(
        &'a self,
        word: &str,
        max_edits: usize,
        extent: Extent,
    ) -> impl Iterator<Item = Near<'a, V>> + use<'a, V> {
        let mut ruler = Ruler { word: word.chars().collect(), max_edits, extent, row: Vec::new() };
        let prefix = if max_edits == 0 { word.as_bytes().to_vec() } else { Vec::new() };
        let mut rest = self.0.range(Key::before(prefix.clone())..);
        std::iter::from_fn(move || {
            loop {
                let (key, value) =
                    rest.next().filter(|(key, _)| key.folded.starts_with(&prefix))?;
                let verdict = match (max_edits, extent) {
                    (0, Extent::Beginning) => Verdict::Within(0),
                    _ => ruler.measure(str::from_utf8(&key.folded).expect("folding gives UTF-8")),
                };
                match verdict {
                    Verdict::Within(edits) => return Some(Near { text: key.text(), value, edits }),
                    Verdict::Beyond => {}
                    // No UTF-8 has that byte.
                    Verdict::DeadEnd(len) => {
                        rest = self.0.range(Key::before([&key.folded[..len], b"\xff"].concat())..)
                    }
                }
            }
        })
    }

    /// Leaves out what the values own. The tree's nodes are taken to be two thirds full.
    pub(super) fn heap_size(&self) -> usize {
        let of_key = |key: &Key| {
            block_size(key.folded.len()) + key.written.as_ref().map_or(0, |it| block_size(it.len()))
        };
        self.len() * size_of::<(Key, V)>() * 3 / 2 + self.0.keys().map(of_key).sum::<usize>()
    }
}

/// Measures Levenshtein distances from one word.
struct Ruler {
    word: Vec<char>,
    max_edits: usize,
    extent: Extent,
    /// The distance between what has been read of a text and each beginning of the word.
    row: Vec<usize>,
}

enum Verdict {
    Within(usize),
    Beyond,
    /// Every text that shares so many bytes with this one is too far.
    DeadEnd(usize),
}

impl Ruler {
    fn measure(&mut self, text: &str) -> Verdict {
        let Self { ref word, max_edits, extent, ref mut row } = *self;
        row.clear();
        row.extend(0..=word.len());
        let mut edits = word.len();
        for (offset, character) in text.char_indices() {
            let mut diagonal = row[0];
            row[0] += 1;
            for (at, &wanted) in word.iter().enumerate() {
                let replaced = diagonal + usize::from(wanted != character);
                diagonal = row[at + 1];
                row[at + 1] = replaced.min(row[at].min(diagonal) + 1);
            }
            edits = match extent {
                Extent::Whole => row[word.len()],
                Extent::Beginning => edits.min(row[word.len()]),
            };
            if row.iter().all(|&distance| distance > max_edits) {
                let end = offset + character.len_utf8();
                return if edits <= max_edits {
                    Verdict::Within(edits)
                } else {
                    Verdict::DeadEnd(end)
                };
            }
        }
        if edits <= max_edits { Verdict::Within(edits) } else { Verdict::Beyond }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distance(left: &[char], right: &[char]) -> usize {
        let ([first, left_rest @ ..], [second, right_rest @ ..]) = (left, right) else {
            return left.len() + right.len();
        };
        let replaced = distance(left_rest, right_rest) + usize::from(first != second);
        replaced.min(1 + distance(left_rest, right).min(distance(left, right_rest)))
    }

    #[test]
    fn finds_what_measuring_every_text_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || {
            String::from_iter(
                (0..random.usize(..5)).map(|_| ['a', 'A', 'b', 'é', 'É', 'z'][random.usize(..6)]),
            )
        };
        let mut lexicon = Lexicon::<()>::default();
        (0..100).for_each(|_| _ = lexicon.get_or_add(text().as_bytes()));
        for round in 0..120 {
            let (word, max_edits) = (fold(text().as_bytes()), round % 3);
            let extent = [Extent::Whole, Extent::Beginning][round % 2];
            let letters = Vec::from_iter(word.chars());
            let expected = lexicon.iter().filter_map(|(text, ())| {
                let folded = Vec::from_iter(fold(text).chars());
                let shortest = if extent == Extent::Whole { folded.len() } else { 0 };
                let edits = (shortest..=folded.len())
                    .map(|len| distance(&folded[..len], &letters))
                    .min()?;
                (edits <= max_edits).then_some((text, edits))
            });
            assert!(
                lexicon
                    .near(&word, max_edits, extent)
                    .map(|near| (near.text, near.edits))
                    .eq(expected),
                "{word}"
            );
        }
    }
}
