//! Which words of a text a query matches.

use std::collections::HashMap;
use std::ops::Range;

use slotwise_search_query::schema::{FieldId, Kind, Language};
use slotwise_search_query::words;

use super::{Plan, Rated, Scope, Step, Test};
use crate::analysis::{self, Derived};
use crate::fields::text_fields;
use crate::vocabulary::Source;

/// A word of a text, for highlights and summaries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    pub range: Range<usize>,
    pub is_stop_word: bool,
    /// Which of the query's terms the word matches, if any.
    pub term: Option<usize>,
}

/// The terms that a query looks for in text, and where.
pub(super) type Terms = HashMap<Vec<u8>, Vec<Scope>>;

fn gather(step: &Step, terms: &mut Terms) {
    let mut add = |scope: &Scope, rated: &Rated| {
        if scope.source == Source::Text {
            terms.entry(rated.term.clone()).or_default().push(scope.clone());
        }
    };
    match &step.test {
        Test::Term(scope, rated) => add(scope, rated),
        Test::Expansion(scope, expansion) => {
            expansion.terms.iter().for_each(|rated| add(scope, rated))
        }
        Test::All(children, _) | Test::Any(children) => {
            children.iter().for_each(|child| gather(child, terms))
        }
        Test::Optional(child) => gather(child, terms),
        _ => {}
    }
}

impl Plan {
    /// The words of a text in `field`. None of them matches unless that is a text field.
    pub fn words(&self, field: FieldId, text: &[u8], language: Option<Language>) -> Vec<Word> {
        let language = language.unwrap_or(self.schema.language);
        let field = (0..=u16::MAX).zip(text_fields(&self.schema)).find(|(_, (id, _))| *id == field);
        let describe = |range: Range<usize>| {
            let word = words::normalize(&text[range.clone()]);
            let is_stop_word = word.is_empty() || words::is_stop_word(&self.schema, &word);
            let field = field.filter(|_| !is_stop_word);
            let term = field.and_then(|(number, (_, field))| {
                self.clause_of(&word, number, &field.kind, language)
            });
            Word { range, is_stop_word, term }
        };
        analysis::split(text, language).map(describe).collect()
    }

    fn clause_of(
        &self,
        word: &[u8],
        number: u16,
        kind: &Kind,
        language: Language,
    ) -> Option<usize> {
        let &Kind::Text { is_stemmed, is_phonetic, .. } = kind else { return None };
        let terms = self.highlights.get_or_init(|| {
            let mut terms = Terms::new();
            gather(&self.root, &mut terms);
            terms
        });
        let find = |term: &[u8]| {
            Some(terms.get(term)?.iter().find(|scope| scope.fields.contains(number))?.clause)
        };
        let by_stem =
            || find(&Derived::Stem.term(&is_stemmed.then(|| analysis::stem(word, language))??));
        let by_sound = || find(&Derived::Sound.term(&is_phonetic.then(|| analysis::sound(word))??));
        let mut groups = analysis::synonym_groups(word, &self.schema).iter();
        let by_synonym = || groups.find_map(|group| find(&Derived::Synonym.term(group.as_bytes())));
        find(word).or_else(by_stem).or_else(by_sound).or_else(by_synonym)
    }
}
