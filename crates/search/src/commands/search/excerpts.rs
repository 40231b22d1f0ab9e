//! HIGHLIGHT and SUMMARIZE. The returned text is split into words again, so the index keeps no byte offsets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use slotwise_engine::{Args, Error, Outcome};
use slotwise_search_index::Word;
use slotwise_search_query::schema::FieldId;
use slotwise_search_query::words::is_separator;

use crate::arguments::{Arguments, invalid};
use crate::definition::{Definition, KeyType};
use crate::working::MAX_MEMORY;

/// Tags and separators are repeated for each match, so their size is limited.
const MAX_MARKUP_LEN: usize = 1024;
/// Matches that are at most so many words apart belong to one fragment.
const MAX_GAP: usize = 8;
/// LEN counts words, each of which stands for so many bytes.
const WORD_LEN: usize = 6;

#[derive(Clone, Default)]
pub(super) struct Style {
    tags: Option<[Vec<u8>; 2]>,
    summary: Option<Summary>,
}

#[derive(Clone)]
struct Summary {
    fragments: usize,
    /// The words of context in each fragment.
    len: usize,
    separator: Vec<u8>,
}

/// The options as they were given: each is for some fields, or if it names none, for all.
#[derive(Default)]
pub(super) struct Excerpts<'a>(Vec<(Args<'a>, Style)>);

fn field_list<'a>(arguments: &mut Arguments<'a>) -> Option<Args<'a>> {
    if arguments.accept("FIELDS") { arguments.list("FIELDS").ok() } else { Some(&[]) }
}

fn markup(arguments: &mut Arguments) -> Option<Vec<u8>> {
    arguments.next().filter(|text| text.len() <= MAX_MARKUP_LEN).map(Vec::from)
}

impl<'a> Excerpts<'a> {
    pub(super) fn read_highlight(&mut self, arguments: &mut Arguments<'a>) -> Outcome {
        let mut read = || {
            let (fields, mut tags) = (field_list(arguments)?, ["<b>", "</b>"].map(Vec::from));
            while arguments.accept("TAGS") {
                tags = [markup(arguments)?, markup(arguments)?];
            }
            Some((fields, Style { tags: Some(tags), summary: None }))
        };
        self.0.push(read().ok_or_else(|| invalid("Bad arguments for HIGHLIGHT"))?);
        Ok(())
    }

    pub(super) fn read_summary(&mut self, arguments: &mut Arguments<'a>) -> Outcome {
        let mut read = || {
            let fields = field_list(arguments)?;
            let mut summary = Summary { fragments: 3, len: 20, separator: "... ".into() };
            loop {
                if arguments.accept("FRAGS") {
                    summary.fragments = arguments.count("FRAGS").ok()?;
                } else if arguments.accept("LEN") {
                    summary.len = arguments.count("LEN").ok()?;
                } else if arguments.accept("SEPARATOR") {
                    summary.separator = markup(arguments)?;
                } else {
                    return Some((fields, Style { tags: None, summary: Some(summary) }));
                }
            }
        };
        self.0.push(read().ok_or_else(|| invalid("Bad arguments for SUMMARIZE"))?);
        Ok(())
    }

    /// The style of each field that has one. An option that names the field beats one for all fields.
    pub(super) fn styles(&self, definition: &Definition) -> Outcome<BTreeMap<FieldId, Style>> {
        let (schema, mut styles) = (&definition.schema, BTreeMap::new());
        if self.0.is_empty() {
            return Ok(styles);
        }
        if definition.key_type == KeyType::Json {
            return Err(Error::new(
                "SEARCH_QUERY_BAD HIGHLIGHT/SUMMARIZE is not supported with JSON indexes",
            ));
        }
        if !schema.can_highlight {
            return Err(Error::new(
                "SEARCH_QUERY_BAD Cannot use HIGHLIGHT/SUMMARIZE because NOOFSETS was specified at index level",
            ));
        }
        let mut common = Style::default();
        self.0
            .iter()
            .filter(|(names, _)| names.is_empty())
            .for_each(|(_, style)| common.add(style));
        if common.tags.is_some() || common.summary.is_some() {
            styles.extend((0..).zip(&schema.fields).map(|(id, _)| (id, common.clone())));
        }
        for (names, style) in &self.0 {
            for &name in *names {
                let unknown =
                    || Error::join(&[b"SEARCH_PROP_NOT_FOUND No such property `", name, b"`"]);
                styles.entry(schema.field(name).ok_or_else(unknown)?.0).or_default().add(style);
            }
        }
        Ok(styles)
    }
}

/// Matches that lie close together.
struct Fragment {
    /// Positions among the text's words, from the first match to the last.
    words: Range<usize>,
    /// How many of those words are neither matches nor stop words.
    filler: usize,
    terms: BTreeSet<usize>,
}

fn fragments(words: &[Word]) -> Vec<Fragment> {
    let (mut fragments, mut gap) = (Vec::<Fragment>::new(), 0);
    for (position, word) in words.iter().enumerate() {
        let Some(term) = word.term else {
            gap += usize::from(!word.is_stop_word);
            continue;
        };
        match fragments.last_mut().filter(|_| gap < MAX_GAP) {
            Some(fragment) => {
                (fragment.words.end, fragment.filler) = (position + 1, fragment.filler + gap);
                fragment.terms.insert(term);
            }
            None => fragments.push(Fragment {
                words: position..position + 1,
                filler: 0,
                terms: [term].into(),
            }),
        }
        gap = 0;
    }
    fragments
}

impl Style {
    fn add(&mut self, other: &Self) {
        self.tags = other.tags.clone().or(self.tags.take());
        self.summary = other.summary.clone().or(self.summary.take());
    }

    /// The text as the reply shows it. `words` are those of `text`. Past [`MAX_MEMORY`] it is incomplete.
    pub(super) fn apply(&self, text: &[u8], words: &[Word]) -> Vec<u8> {
        let Some(summary) = &self.summary else {
            return self.highlight(text, 0..text.len(), words);
        };
        let mut best = fragments(words);
        if best.is_empty() {
            return if self.tags.is_some() { text.into() } else { summary.opening(text) };
        }
        best.sort_by_key(|fragment| Reverse(fragment.terms.len()));
        best.truncate(summary.fragments);
        best.sort_by_key(|fragment| fragment.words.start);
        let span =
            |it: &Fragment| words[it.words.start].range.start..words[it.words.end - 1].range.end;
        let (mut out, mut free_from) = (Vec::new(), 0);
        for (position, fragment) in best.iter().enumerate() {
            let free_until = best.get(position + 1).map_or(text.len(), |next| span(next).start + 1);
            let margin = (summary.len.saturating_sub(fragment.filler) / 2).saturating_mul(WORD_LEN);
            let shown = match summary.len > fragment.filler {
                true => widen(text, span(fragment), margin, free_from..free_until),
                false => span(fragment),
            };
            out.extend(squeeze(&self.highlight(text, shown, &words[fragment.words.clone()])));
            out.extend_from_slice(&summary.separator);
            free_from = span(fragment).end;
            if out.len() > MAX_MEMORY {
                break;
            }
        }
        out
    }

    /// The part of `text` that is `shown`, in which all the `words` lie.
    fn highlight(&self, text: &[u8], shown: Range<usize>, words: &[Word]) -> Vec<u8> {
        let (mut out, mut copied) = (Vec::with_capacity(shown.len()), shown.start);
        if let Some([open, close]) = &self.tags {
            for Word { range, .. } in words.iter().filter(|word| word.term.is_some()) {
                for piece in [&text[copied..range.start], open, &text[range.clone()], close] {
                    out.extend_from_slice(piece);
                }
                copied = range.end;
                if out.len() > MAX_MEMORY {
                    return out;
                }
            }
        }
        out.extend_from_slice(&text[copied..shown.end]);
        out
    }
}

impl Summary {
    /// Stands in for the summary of a text with no match.
    fn opening(&self, text: &[u8]) -> Vec<u8> {
        let len =
            self.len.saturating_mul(self.fragments).saturating_add(1).saturating_mul(WORD_LEN);
        let end = match text.get(..len) {
            Some(head) => head.iter().rposition(|&byte| is_separator(byte)).map_or(0, |at| at + 1),
            None => text.len(),
        };
        squeeze(text[..end].trim_ascii_end()).collect()
    }
}

/// Adds up to `margin` bytes on each side of `span`, within `free`. As in Redis, the outermost word on
/// each side is taken to be cut, and is left out.
fn widen(text: &[u8], span: Range<usize>, margin: usize, free: Range<usize>) -> Range<usize> {
    let is_in_word = |&at: &usize| !is_separator(text[at]);
    let before = span.start.saturating_sub(margin).max(free.start)..span.start;
    let start = before.skip_while(is_in_word).find(is_in_word).unwrap_or(span.start);
    let after = span.end..span.end.saturating_add(margin).saturating_add(1).min(free.end);
    let last = after.rev().skip_while(is_in_word).find(is_in_word);
    let bare_end =
        span.end + usize::from(text.get(span.end).is_some_and(|&byte| is_separator(byte)));
    start..last.map_or(bare_end, |last| last + 1)
}

/// Makes one space of each run of white space.
fn squeeze(text: &[u8]) -> impl Iterator<Item = u8> {
    let runs =
        text.chunk_by(|left, right| left.is_ascii_whitespace() && right.is_ascii_whitespace());
    runs.map(|run| if run[0].is_ascii_whitespace() { b' ' } else { run[0] })
}
