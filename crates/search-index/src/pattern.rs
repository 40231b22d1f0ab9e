//! Finding the terms that match a pattern.

use std::ops::ControlFlow::{self, Break, Continue};

use memchr::memmem::Finder;
use slotwise_search_query::query::Pattern;

use crate::Stopped;
use crate::meter::Meter;
use crate::store::{Dictionary, HeapSize};

/// The longest wildcard or fuzzy pattern, and the longest term that one matches, in bytes. Matching takes time in
/// proportion to the product of the two lengths.
pub(crate) const MAX_PATTERN_LEN: usize = 4096;

enum Verdict {
    Match,
    Miss,
    /// No term matches that begins with the same so many bytes.
    Skip(usize),
}

/// Visits the matching terms from `floor` on, in order.
pub(crate) fn expand<'a, V: Clone + Default + HeapSize>(
    dictionary: &'a Dictionary<V>,
    pattern: &Pattern,
    floor: &[u8],
    meter: &mut Meter,
    mut visit: impl FnMut(&'a [u8], &'a V) -> ControlFlow<()>,
) -> Result<(), Stopped> {
    let mut scan = |prefix: &[u8], cost: usize, judge: &mut dyn FnMut(&[u8]) -> Verdict| {
        let end = dictionary.scan(prefix.max(floor), |term, value| {
            if !term.starts_with(prefix) {
                return Break(Ok(()));
            }
            if let Err(stopped) = meter.charge(8 + cost * term.len()) {
                return Break(Err(stopped));
            }
            match judge(term) {
                Verdict::Match if visit(term, value).is_break() => Break(Ok(())),
                Verdict::Match | Verdict::Miss => Continue(None),
                Verdict::Skip(len) => Continue(Some(len)),
            }
        });
        end.break_value().unwrap_or(Ok(()))
    };
    let verdict = |is_match| if is_match { Verdict::Match } else { Verdict::Miss };
    match pattern {
        Pattern::Exact(text) => scan(text, 0, &mut |term| {
            if term == text { Verdict::Match } else { Verdict::Skip(text.len()) }
        }),
        Pattern::Prefix(prefix) => scan(prefix, 0, &mut |_| Verdict::Match),
        Pattern::Suffix(suffix) => scan(b"", 0, &mut |term| verdict(term.ends_with(suffix))),
        Pattern::Infix(infix) => {
            let finder = Finder::new(infix);
            scan(b"", 1, &mut |term| verdict(finder.find(term).is_some()))
        }
        Pattern::Wildcard(text) => {
            let glob = Glob::new(text);
            scan(&glob.prefix(), text.len() / 8 + 1, &mut |term| verdict(glob.matches(term)))
        }
        Pattern::Fuzzy(word, edits) => {
            let mut near = Near::new(word, *edits);
            scan(b"", word.len() + 1, &mut |term| near.judge(term))
        }
    }
}

/// The length of the UTF-8 character that a text begins with.
fn char_len(text: &[u8]) -> usize {
    1 + text.iter().skip(1).take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()
}

fn chars(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || text.split_off(..char_len(text)))
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Byte(u8),
    AnyChar,
    AnyText,
}

struct Glob(Vec<Piece>);

impl Glob {
    fn new(text: &[u8]) -> Self {
        let (mut bytes, mut pieces) = (text.iter().copied(), Vec::new());
        while let Some(byte) = bytes.next() {
            pieces.push(match byte {
                b'\\' => Piece::Byte(bytes.next().unwrap_or(byte)),
                b'?' => Piece::AnyChar,
                b'*' => Piece::AnyText,
                _ => Piece::Byte(byte),
            });
        }
        pieces.dedup_by(|next, previous| *next == Piece::AnyText && next == previous);
        Self(pieces)
    }

    fn prefix(&self) -> Vec<u8> {
        self.0
            .iter()
            .map_while(|piece| if let Piece::Byte(byte) = piece { Some(*byte) } else { None })
            .collect()
    }

    fn matches(&self, mut text: &[u8]) -> bool {
        if text.len() > MAX_PATTERN_LEN {
            return false;
        }
        let mut pieces = &self.0[..];
        // Only the last star ever has to take more.
        let mut retry = None;
        loop {
            (pieces, text) = match (pieces, text) {
                ([], []) | ([Piece::AnyText], _) => return true,
                ([Piece::AnyText, rest @ ..], _) => *retry.insert((rest, text)),
                ([Piece::AnyChar, rest @ ..], [_, ..]) => (rest, &text[char_len(text)..]),
                ([Piece::Byte(wanted), rest @ ..], [byte, after @ ..]) if wanted == byte => {
                    (rest, after)
                }
                _ => match retry {
                    Some((rest, from @ [_, ..])) => *retry.insert((rest, &from[char_len(from)..])),
                    _ => return false,
                },
            };
        }
    }
}

/// Measures terms by their Levenshtein distance from a word. Terms come in order, so the work on the characters that
/// one shares with the one before is kept.
struct Near {
    word: Vec<u32>,
    edits: u8,
    /// The characters of the last term, as far as they were measured.
    path: Vec<u32>,
    /// For no character of `path` and then after each, the distance from each beginning of the word.
    rows: Vec<u8>,
}

fn char_number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

impl Near {
    fn new(word: &[u8], edits: u8) -> Self {
        let word: Vec<_> = chars(word).map(char_number).collect();
        let rows = (0..=word.len()).map(|len| u8::try_from(len).unwrap_or(u8::MAX)).collect();
        Self { word, edits, path: Vec::new(), rows }
    }

    fn judge(&mut self, term: &[u8]) -> Verdict {
        let width = self.word.len() + 1;
        let (mut depth, mut len) = (0, 0);
        for bytes in chars(term) {
            let character = char_number(bytes);
            len += bytes.len();
            if self.path.get(depth) != Some(&character) {
                self.path.truncate(depth);
                self.path.push(character);
                self.rows.resize((depth + 2) * width, 0);
                let (above, row) = self.rows[depth * width..].split_at_mut(width);
                row[0] = above[0].saturating_add(1);
                for (at, &wanted) in self.word.iter().enumerate() {
                    let replaced = above[at].saturating_add(u8::from(wanted != character));
                    row[at + 1] = replaced.min(row[at].min(above[at + 1]).saturating_add(1));
                }
            }
            depth += 1;
            if self.rows[depth * width..][..width].iter().all(|&distance| distance > self.edits) {
                // In bytes that are not UTF-8, a later term might go on with the same character.
                return if str::from_utf8(bytes).is_ok() {
                    Verdict::Skip(len)
                } else {
                    Verdict::Miss
                };
            }
        }
        if self.rows[(depth + 1) * width - 1] <= self.edits {
            Verdict::Match
        } else {
            Verdict::Miss
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(pattern: Pattern) -> Vec<String> {
        let mut dictionary = Dictionary::<()>::default();
        for term in ["hello", "help", "he", "héllo", "hallo", "shell", "a*b", "axb", "yellow"] {
            dictionary.find_or_add(term.as_bytes());
        }
        let mut terms = Vec::new();
        let visit = |term: &[u8], (): &()| {
            terms.push(String::from_utf8_lossy(term).into_owned());
            Continue(())
        };
        expand(&dictionary, &pattern, b"", &mut Meter::new(&mut || Continue(())), visit).unwrap();
        terms
    }

    #[test]
    fn patterns_find_their_terms_in_order() {
        assert_eq!(matching(Pattern::Exact("he".into())), ["he"]);
        assert_eq!(matching(Pattern::Prefix("hel".into())), ["hello", "help"]);
        assert_eq!(matching(Pattern::Suffix("llo".into())), ["hallo", "hello", "héllo"]);
        assert_eq!(matching(Pattern::Infix("ell".into())), ["hello", "shell", "yellow"]);
        assert_eq!(matching(Pattern::Wildcard("h?l**o".into())), ["hallo", "hello", "héllo"]);
        assert_eq!(
            matching(Pattern::Wildcard("*l?".into())),
            ["hallo", "hello", "help", "héllo", "shell"]
        );
        assert_eq!(matching(Pattern::Wildcard(r"a\*?".into())), ["a*b"]);
        assert_eq!(matching(Pattern::Fuzzy("hello".into(), 1)), ["hallo", "hello", "héllo"]);
        assert_eq!(
            matching(Pattern::Fuzzy("hello".into(), 2)),
            ["hallo", "hello", "help", "héllo", "shell", "yellow"]
        );
    }
}
