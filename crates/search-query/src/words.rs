//! What a word is. Documents and queries are both read by these rules, so that their words agree.

use std::borrow::Cow;
use std::ops::Range;

use crate::schema::Schema;

/// The stop words of a schema that names none, in byte order.
#[rustfmt::skip]
pub const STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no", "not", "of",
    "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to", "was", "will", "with",
];

/// Whether a byte ends a word, unless a backslash precedes it. As in Redis, a line break does not.
pub const fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t') || (byte.is_ascii_punctuation() && !matches!(byte, b'_' | b'\\'))
}

/// Where the words of a text lie. They are as written, so each still needs [`normalize`].
pub fn split(text: &[u8]) -> impl Iterator<Item = Range<usize>> + '_ {
    split_at(text, is_separator)
}

pub(crate) fn split_at(
    text: &[u8],
    separates: impl Fn(u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].iter().position(|&byte| !separates(byte))?;
        at = start;
        while at < text.len() && !separates(text[at]) {
            at += if text[at] == b'\\' { 2 } else { 1 };
        }
        at = at.min(text.len());
        Some(start..at)
    })
}

/// The term under which a word is indexed: in lower case, with no escapes and no control characters. It may be empty.
pub fn normalize(word: &[u8]) -> Cow<'_, [u8]> {
    if !word.iter().any(|&byte| byte == b'\\' || byte.is_ascii_control()) {
        return lower(word);
    }
    let mut term = Vec::with_capacity(word.len());
    let mut is_escaped = false;
    for &byte in word {
        is_escaped = byte == b'\\' && !is_escaped;
        if !is_escaped && !byte.is_ascii_control() {
            term.push(byte);
        }
    }
    Cow::Owned(lower(&term).into_owned())
}

/// Lowers each character by itself, so that a word's prefix stays its prefix. Bytes that are not UTF-8 are kept.
pub fn lower(text: &[u8]) -> Cow<'_, [u8]> {
    if text.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return Cow::Borrowed(text);
    }
    if text.is_ascii() {
        return Cow::Owned(text.to_ascii_lowercase());
    }
    let mut lowered = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars().flat_map(char::to_lowercase) {
            lowered.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        lowered.extend_from_slice(chunk.invalid());
    }
    Cow::Owned(lowered)
}

/// Drops each backslash that precedes punctuation or white space, as is done to a query's words, tags and names.
pub fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return Cow::Borrowed(text);
    }
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        plain.push(bytes.next_if(|&next| byte == b'\\' && can_be_escaped(next)).unwrap_or(byte));
    }
    Cow::Owned(plain)
}

pub(crate) const fn can_be_escaped(byte: u8) -> bool {
    byte.is_ascii_punctuation() || is_space(byte)
}

pub(crate) const fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Whether a term, which is in lower case, is left out of documents and queries.
pub fn is_stop_word(schema: &Schema, term: &[u8]) -> bool {
    match &schema.stop_words {
        Some(own) => str::from_utf8(term).is_ok_and(|term| own.contains(term)),
        None => {
            term.len() <= 5 && STOP_WORDS.binary_search_by(|word| word.as_bytes().cmp(term)).is_ok()
        }
    }
}
