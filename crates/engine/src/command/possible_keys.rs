//! Where a command's keys may be when only some of its arguments are known, as in a script's source.

use slotwise_resp::parse_integer;

use super::keys::{Begin, Find};
use crate::{Command, KeyFlags, Reach};

/// How far into a call the keyword before its keys is searched for.
const MAX_OPTION_WORDS: usize = 32;

impl Command {
    /// Every position that holds a key for some value of the unknown `words`. If they are
    /// `open_ended`, any number of others follow, for which `words.len()` stands.
    ///
    /// `None` if the command may need more shards than its keys', or they cannot be located.
    pub fn possible_keys(&self, words: &[Option<&[u8]>], open_ended: bool) -> Option<Vec<usize>> {
        let keeps_to_keys = matches!(self.reach, Reach::Keys | Reach::Split(_) | Reach::Nothing);
        if !keeps_to_keys || !self.subcommands.is_empty() {
            return None;
        }
        // A key finder can only say how a key at a fixed index is used, not move it.
        let mut positions = Vec::new();
        for spec in self.keys.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY)) {
            let begin = match (spec.begin, spec.find) {
                (Begin::Index(begin), _) => begin,
                (Begin::Keyword { keyword, .. }, Find::Range { last: -1, .. }) => {
                    self.end_of_options(keyword, words)?
                }
                _ => return None,
            };
            let (first, end, step) = match spec.find {
                Find::Range { last: last @ 0.., step, .. } => {
                    (begin, begin + last.unsigned_abs() + 1, step)
                }
                Find::Range { step, .. } if open_ended => (begin, usize::MAX, step),
                Find::Range { last, step, limit } => {
                    let end = begin + words.len().saturating_sub(begin) / limit.max(1);
                    (begin, end.saturating_add_signed(last + 1), step)
                }
                Find::Counted { step } => {
                    let count = words
                        .get(begin)
                        .and_then(|&word| usize::try_from(parse_integer(word?)?).ok());
                    let length = count.unwrap_or(usize::MAX).saturating_mul(step);
                    (begin + 1, length.saturating_add(begin + 1), step)
                }
                Find::Unknown => return None,
            };
            positions.extend((first..end.min(words.len())).step_by(step));
            if open_ended && end > words.len() {
                positions.push(words.len());
            }
        }
        Some(positions)
    }

    /// The position after the `keyword` that ends a call's options, such as XREAD's `STREAMS`.
    ///
    /// An unknown word is harmless as an option's value, but in an option's own place it could be
    /// the keyword. The key finder reads options as the handler does, so it tells the places apart:
    /// a keyword is followed by keys only in an option's place.
    fn end_of_options(&self, keyword: &str, words: &[Option<&[u8]>]) -> Option<usize> {
        let (finder, keyword) = (self.key_finder?, keyword.as_bytes());
        let may_be_keyword = |at: usize| words[at].is_none_or(|w| w.eq_ignore_ascii_case(keyword));
        let is_option = |at: usize| {
            let before = words[..at].iter().map(|word| word.unwrap_or_default());
            let trial: Vec<_> = before.chain([keyword, b"key", b"id"]).collect();
            let mut has_key = false;
            finder(&trial, &mut |index, _| has_key |= index == at + 1);
            has_key
        };
        let at = (1..words.len().min(MAX_OPTION_WORDS))
            .find(|&at| may_be_keyword(at) && is_option(at))?;
        words[at].map(|_| at + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Flags, KeySpec};

    const RW: KeyFlags = KeyFlags::RW;
    const ONE: &[KeySpec] = &[KeySpec::at(1, RW)];
    const PAIRS: &[KeySpec] = &[KeySpec::range(1, -1, 2, RW)];
    const ALL_BUT_LAST: &[KeySpec] = &[KeySpec::range(1, -2, 1, RW)];
    const STORE: &[KeySpec] = &[KeySpec::at(1, RW), KeySpec::counted(2, 1, RW)];

    fn command(keys: &'static [KeySpec]) -> Command {
        Command::new("c", -1, Flags::empty(), |_, _, _| Ok(())).keys(keys)
    }

    /// In `call`, `?` is an unknown word and `...` an open end.
    fn possible(command: Command, call: &str) -> Option<Vec<usize>> {
        let words = call.trim_end_matches("...").split_whitespace();
        let words: Vec<_> = words.map(|word| (word != "?").then_some(word.as_bytes())).collect();
        command.possible_keys(&words, call.ends_with("..."))
    }

    #[test]
    fn covers_every_value_of_the_unknown_words() {
        let cases: [(_, _, &[usize]); _] = [
            (&[][..], "c ? ...", &[]),
            (ONE, "c ? ? ...", &[1]),
            (ONE, "c ...", &[1]),
            (PAIRS, "c ? ? ? ?", &[1, 3]),
            (PAIRS, "c ? ...", &[1, 2]),
            (ALL_BUT_LAST, "c ? ? 0", &[1, 2]),
            (ALL_BUT_LAST, "c ? ? ...", &[1, 2, 3]),
            (STORE, "c ? 2 ? ? WEIGHTS ...", &[1, 3, 4]),
            (STORE, "c ? 2 ? ...", &[1, 3, 4]),
            (STORE, "c ? ? ? WEIGHTS 1", &[1, 3, 4, 5]),
            (STORE, "c ? ...", &[1, 2]),
            (STORE, "c ? 9223372036854775807 ?", &[1, 3]),
        ];
        for (keys, call, positions) in cases {
            assert_eq!(possible(command(keys), call).unwrap(), positions, "{call}");
        }
    }

    #[test]
    fn a_finder_leaves_a_fixed_key_where_it_is() {
        let set = command(ONE).keys_by(|_, visit| visit(1, RW));
        assert_eq!(possible(set, "c ? ? ..."), Some(vec![1]));
    }

    #[test]
    fn gives_up_where_the_specs_do_not_tell_all() {
        const AFTER_KEYWORD: &[KeySpec] = &[KeySpec::after("STORE", 2, RW)];
        for command in [
            command(AFTER_KEYWORD),
            command(AFTER_KEYWORD).keys_by(|_, _| {}),
            command(ONE).reach(Reach::Everything),
        ] {
            assert_eq!(possible(command, "c ? ? ?"), None);
        }
    }
}
