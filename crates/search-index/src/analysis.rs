//! The terms that a word is indexed under besides itself: its stem, its sound and its groups of synonyms.

use std::borrow::Cow;
use std::ops::Range;

use rphonetic::{DoubleMetaphone, Encoder};
use slotwise_search_query::schema::{FieldId, Kind, Language, Schema};
use slotwise_search_query::words;
use snowball_stemmers_rs::{Algorithm, Stemmer};

/// Longer words, in bytes, have neither a stem nor a sound.
pub(crate) const MAX_ANALYZED_LEN: usize = 128;

/// The first byte of a derived term. No word has a control character, so one dictionary holds both.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Derived {
    Stem = 1,
    Sound = 2,
    Synonym = 3,
}

/// Which of its variants a query's word also matches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expander {
    #[default]
    All,
    Stems,
    Sounds,
    Synonyms,
}

impl Expander {
    pub(crate) fn admits(self, variant: &[u8]) -> bool {
        let is = |kind: Derived| variant.first() == Some(&(kind as u8));
        match self {
            Self::All => true,
            Self::Stems => !is(Derived::Sound) && !is(Derived::Synonym),
            Self::Sounds => is(Derived::Sound),
            Self::Synonyms => is(Derived::Synonym),
        }
    }
}

/// Sorts after every derived term, and before every word.
pub(crate) const FIRST_WORD: &[u8] = b" ";

impl Derived {
    pub(crate) fn term(self, text: &[u8]) -> Vec<u8> {
        [&[self as u8], text].concat()
    }

    pub(crate) fn write<'a>(self, text: &[u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        buffer.clear();
        buffer.push(self as u8);
        buffer.extend_from_slice(text);
        buffer
    }
}

/// A term as explanations show it, with Redis's signs for the derived ones.
pub(crate) fn display(term: &[u8]) -> String {
    let (sign, text) = match term {
        [1, text @ ..] => ("+", text),
        [2, text @ ..] => ("<", text),
        [3, text @ ..] => ("~", text),
        _ => ("", term),
    };
    format!("{sign}{}", String::from_utf8_lossy(text))
}

/// Where the words of a text lie. Chinese has no spaces, so each of its characters is a word, and a query looks for
/// them as a phrase.
pub(crate) fn split(text: &[u8], language: Language) -> impl Iterator<Item = Range<usize>> {
    let is_chinese = is_chinese(language);
    words::split(text).flat_map(move |mut rest| {
        std::iter::from_fn(move || {
            let len = if is_chinese { chinese_word_len(&text[rest.clone()]) } else { rest.len() };
            rest.start += len;
            (len > 0).then(|| rest.start - len..rest.start)
        })
    })
}

pub(crate) fn is_chinese(language: Language) -> bool {
    language.name() == "chinese"
}

/// The length of the first word in a run of text without separators.
pub(crate) fn chinese_word_len(text: &[u8]) -> usize {
    // These bytes begin U+3000 to U+9FFF and U+F000 to U+FFFF: the ideographs, and the punctuation that goes with them.
    match text.iter().position(|byte| matches!(byte, 0xe3..=0xe9 | 0xef)) {
        Some(0) => text.len().min(3),
        Some(len) => len,
        None => text.len(),
    }
}

/// A word's stem, which may be the word. `None` if it cannot have one.
pub(crate) fn stem(word: &[u8], language: Language) -> Option<Cow<'_, [u8]>> {
    let word =
        str::from_utf8(word).ok().filter(|word| (1..=MAX_ANALYZED_LEN).contains(&word.len()))?;
    Some(match Stemmer::create(algorithm(language)?).stem(word) {
        Cow::Borrowed(stem) => Cow::Borrowed(stem.as_bytes()),
        Cow::Owned(stem) => Cow::Owned(stem.into_bytes()),
    })
}

fn algorithm(language: Language) -> Option<Algorithm> {
    Some(match language.name() {
        "arabic" => Algorithm::Arabic,
        "armenian" => Algorithm::Armenian,
        "basque" => Algorithm::Basque,
        "catalan" => Algorithm::Catalan,
        "danish" => Algorithm::Danish,
        // What Snowball called Dutch until its version 3.
        "dutch" => Algorithm::DutchPorter,
        "english" => Algorithm::English,
        "finnish" => Algorithm::Finnish,
        "french" => Algorithm::French,
        "german" => Algorithm::German,
        "greek" => Algorithm::Greek,
        "hindi" => Algorithm::Hindi,
        "hungarian" => Algorithm::Hungarian,
        "indonesian" => Algorithm::Indonesian,
        "irish" => Algorithm::Irish,
        "italian" => Algorithm::Italian,
        "lithuanian" => Algorithm::Lithuanian,
        "nepali" => Algorithm::Nepali,
        "norwegian" => Algorithm::Norwegian,
        "portuguese" => Algorithm::Portuguese,
        "romanian" => Algorithm::Romanian,
        "russian" => Algorithm::Russian,
        "serbian" => Algorithm::Serbian,
        "spanish" => Algorithm::Spanish,
        "swedish" => Algorithm::Swedish,
        "tamil" => Algorithm::Tamil,
        "turkish" => Algorithm::Turkish,
        "yiddish" => Algorithm::Yiddish,
        _ => return None,
    })
}

/// A word's primary Double Metaphone code, which goes by its ASCII letters.
pub(crate) fn sound(word: &[u8]) -> Option<Vec<u8>> {
    if word.len() > MAX_ANALYZED_LEN {
        return None;
    }
    let letters: String =
        word.iter().copied().filter(u8::is_ascii_alphabetic).map(char::from).collect();
    Some(DoubleMetaphone::default().encode(&letters).into_bytes()).filter(|code| !code.is_empty())
}

/// The other terms that a query's word stands for in `fields`, as FT.EXPLAIN shows them.
pub fn expansions(
    word: &[u8],
    fields: Option<&[FieldId]>,
    is_phonetic: Option<bool>,
    schema: &Schema,
    language: Language,
    expander: Expander,
) -> Vec<Vec<u8>> {
    let terms = variants(word, fields, is_phonetic, schema, language);
    terms
        .iter()
        .filter(|term| expander.admits(term))
        .map(|term| display(term).into_bytes())
        .collect()
}

/// What a query's word matches besides itself: its synonyms, words that sound like it, and words with its stem.
/// Only the stem itself, which comes last, is not a derived term.
pub(crate) fn variants(
    word: &[u8],
    fields: Option<&[FieldId]>,
    is_phonetic: Option<bool>,
    schema: &Schema,
    language: Language,
) -> Vec<Vec<u8>> {
    let any_field = |has: fn(&Kind) -> bool| match fields {
        Some(fields) => fields.iter().any(|&id| has(&schema.fields[usize::from(id)].kind)),
        None => schema.fields.iter().any(|field| has(&field.kind)),
    };
    let groups = synonym_groups(word, schema).iter();
    let mut terms = Vec::from_iter(groups.map(|group| Derived::Synonym.term(group.as_bytes())));
    if is_phonetic != Some(false)
        && any_field(|it| matches!(it, Kind::Text { is_phonetic: true, .. }))
    {
        terms.extend(sound(word).map(|sound| Derived::Sound.term(&sound)));
    }
    // As in Redis, NOSTEM keeps a field from matching the stem only if the query names that field.
    if (fields.is_none() || any_field(|it| matches!(it, Kind::Text { is_stemmed: true, .. })))
        && let Some(stem) = stem(word, language).filter(|stem| !stem.is_empty())
    {
        terms.push(Derived::Stem.term(&stem));
        terms.extend((*stem != *word).then(|| stem.into_owned()));
    }
    terms
}

pub(crate) fn synonym_groups<'a>(word: &[u8], schema: &'a Schema) -> &'a [String] {
    if schema.synonyms.is_empty() {
        return &[];
    }
    str::from_utf8(word).ok().and_then(|word| schema.synonyms.get(word)).map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_share_stems_and_sounds() {
        let german = Language::named(b"german").unwrap();
        assert_eq!(stem(b"running", Language::default()).unwrap(), &b"run"[..]);
        assert_eq!(stem("häuser".as_bytes(), german).unwrap(), &b"haus"[..]);
        assert_eq!(stem(b"\xffing", Language::default()), None);
        assert_eq!(sound(b"jon"), sound(b"john"));
        assert_ne!(sound(b"jon"), sound(b"bob"));
        assert_eq!(sound(b"123"), None);
    }

    #[test]
    fn chinese_is_split_into_characters() {
        let text = "redis数据库 v8";
        let words =
            split(text.as_bytes(), Language::named(b"chinese").unwrap()).map(|range| &text[range]);
        assert!(words.eq(["redis", "数", "据", "库", "v8"]));
    }

    #[test]
    fn no_word_upsets_a_stemmer_or_the_sounds() {
        let alphabets = [
            "aeiouyschgtnlwzj'",
            "aeinsäßéıışğõ",
            "аеиостьвйяњ",
            "αεησοςτνάμ",
            "الةونيهمكً",
            "ािेंकनहरो",
            "ாிகள்ும்ன",
            "עןטסגאַײ",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for alphabet in alphabets.map(|alphabet| Vec::from_iter(alphabet.chars())) {
            for _ in 0..300 {
                let word = String::from_iter(
                    (0..random.usize(..10)).map(|_| alphabet[random.usize(..alphabet.len())]),
                );
                assert!(sound(word.as_bytes()).is_none_or(|code| code.is_ascii()));
                for language in (0..).map_while(Language::numbered) {
                    assert!(
                        stem(word.as_bytes(), language)
                            .is_none_or(|stem| str::from_utf8(&stem).is_ok())
                    );
                }
            }
        }
    }
}
