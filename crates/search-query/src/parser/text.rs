//! Words, phrases, patterns and tags.

use super::{Operand, Parser};
use crate::error::{Result, error};
use crate::lexer::{Symbol, Token};
use crate::query::Pattern;
use crate::syntax::{Expr, Form};
use crate::{MAX_PATTERN_LENGTH, words};

const MAX_EDITS: u8 = 3;

impl<'a> Parser<'a> {
    pub(super) fn text(&mut self) -> Result<Operand<'a>> {
        let form = match self.token.symbol {
            Symbol::StopWord | Symbol::Word if self.is_stop_word(self.token.text) => {
                self.advance();
                return Ok(None);
            }
            Symbol::Word | Symbol::Number if self.is_dialect_1 => return self.run().map(Some),
            Symbol::Quote if self.is_dialect_1 => self.quoted_run()?,
            Symbol::Quoted if !self.token.text.is_empty() => self.phrase()?,
            Symbol::Percent => Form::Text { pattern: self.fuzzy()?, is_verbatim: false },
            _ if self.is_at_pattern() => {
                Form::Text { pattern: self.pattern(false)?, is_verbatim: false }
            }
            _ => return self.word().map(Some),
        };
        self.leaf(form).map(Some)
    }

    /// Whether the next token is a word, or can stand for one.
    pub(super) fn is_at_term(&self) -> bool {
        match self.token.symbol {
            Symbol::Word | Symbol::Number | Symbol::Quoted => true,
            Symbol::Parameter => !self.is_dialect_1,
            _ => false,
        }
    }

    pub(super) fn term(&mut self) -> Result<Token<'a>> {
        if self.is_at_term() { Ok(self.advance()) } else { Err(self.unexpected()) }
    }

    pub(super) fn term_value(&mut self) -> Result<&'a [u8]> {
        let token = self.term()?;
        self.value(token)
    }

    fn word(&mut self) -> Result<Box<Expr<'a>>> {
        let token = self.term()?;
        let word = self.value(token)?;
        let is_number =
            token.symbol == Symbol::Number || (token.is_parameter && super::number(word).is_some());
        let is_verbatim = is_number && !self.is_dialect_1;
        self.leaf(Form::Text { pattern: Pattern::Exact(term_of(word)), is_verbatim })
    }

    /// In dialect 1, words in a row hold together more tightly than any operator. Only the second may be a number.
    fn run(&mut self) -> Result<Box<Expr<'a>>> {
        let mut run = self.word()?;
        let mut goes_on = self.is_at_term();
        while goes_on {
            run = run.and(self.word()?);
            goes_on = self.token.symbol == Symbol::Word;
        }
        Ok(run)
    }

    /// Words in quotes or braces. Dialect 1 passes over stop words from the third place on, and stops at earlier ones.
    fn term_list(&mut self) -> Result<Vec<&'a [u8]>> {
        let mut terms = vec![self.term_value()?];
        loop {
            if self.is_at_term() {
                self.count_term()?;
                terms.push(self.term_value()?);
            } else if terms.len() < 2 || !self.take(Symbol::StopWord) {
                return Ok(terms);
            }
        }
    }

    fn quoted_run(&mut self) -> Result<Form<'a>> {
        self.advance();
        let terms = self.term_list()?;
        self.expect(Symbol::Quote)?;
        Ok(match terms[..] {
            [word] => Form::Text { pattern: Pattern::Exact(term_of(word)), is_verbatim: true },
            _ => Form::Phrase(terms.into_iter().map(term_of).collect()),
        })
    }

    /// As in Redis, a phrase keeps its stop words, and a `$` is part of a word.
    fn phrase(&mut self) -> Result<Form<'a>> {
        let text = self.advance().text;
        let terms = words::split_at(text, |byte| byte != b'$' && words::is_separator(byte));
        let terms = terms.map(|word| self.count_term().map(|()| term_of(&text[word])));
        terms.collect::<Result<_>>().map(Form::Phrase)
    }

    fn fuzzy(&mut self) -> Result<Pattern> {
        let mut edits = 0;
        while edits < MAX_EDITS && self.take(Symbol::Percent) {
            edits += 1;
        }
        let word = match self.token.symbol {
            Symbol::StopWord => self.advance().text,
            _ => self.term_value()?,
        };
        for _ in 0..edits {
            self.expect(Symbol::Percent)?;
        }
        Ok(Pattern::Fuzzy(term_of(word), edits))
    }

    fn is_at_pattern(&self) -> bool {
        matches!(
            self.token.symbol,
            Symbol::Prefix | Symbol::Suffix | Symbol::Infix | Symbol::Wildcard
        )
    }

    fn pattern(&mut self, keeps_case: bool) -> Result<Pattern> {
        let token = self.advance();
        let written = self.value(token)?;
        let (name, pattern): (_, fn(Vec<u8>) -> Pattern) = match token.symbol {
            Symbol::Prefix => ("PREFIX", Pattern::Prefix),
            Symbol::Suffix => ("SUFFIX", Pattern::Suffix),
            Symbol::Infix => ("INFIX", Pattern::Infix),
            _ => ("Wildcard", Pattern::Wildcard),
        };
        let text = match token.symbol {
            Symbol::Wildcard => unescape_all_but_wildcards(written),
            _ => words::unescape(written).into_owned(),
        };
        if String::from_utf8_lossy(&text).chars().count() > MAX_PATTERN_LENGTH {
            return Err(error!(
                LIMIT_OVER,
                "{name} query string is too long. Maximum allowed length is {MAX_PATTERN_LENGTH}"
            ));
        }
        Ok(pattern(in_case(text, keeps_case)))
    }

    /// `{a | b c | d*}`
    pub(super) fn tags(&mut self, keeps_case: bool) -> Result<Vec<Pattern>> {
        self.advance();
        let mut tags = Vec::new();
        loop {
            self.count_term()?;
            tags.push(self.tag(keeps_case)?);
            // Dialect 1 takes no notice of closing braces, so a bar after one goes on with the tags.
            while self.is_dialect_1 && self.take(Symbol::CloseBrace) {}
            if !self.take(Symbol::Bar) {
                break;
            }
        }
        if !self.is_dialect_1 {
            self.expect(Symbol::CloseBrace)?;
        }
        Ok(tags)
    }

    fn tag(&mut self, keeps_case: bool) -> Result<Pattern> {
        if self.is_at_pattern() {
            return self.pattern(keeps_case);
        }
        let terms = match self.token.symbol {
            Symbol::StopWord => vec![self.advance().text],
            _ => self.term_list()?,
        };
        let terms: Vec<_> = terms.into_iter().map(words::unescape).collect();
        Ok(Pattern::Exact(in_case(terms.join(&b' '), keeps_case)))
    }
}

fn term_of(word: &[u8]) -> Vec<u8> {
    words::lower(&words::unescape(word)).into_owned()
}

fn in_case(text: Vec<u8>, keeps_case: bool) -> Vec<u8> {
    if keeps_case { text } else { words::lower(&text).into_owned() }
}

fn unescape_all_but_wildcards(written: &[u8]) -> Vec<u8> {
    let mut pattern = Vec::with_capacity(written.len());
    let mut bytes = written.iter().copied();
    while let Some(byte) = bytes.next() {
        match if byte == b'\\' { bytes.next() } else { None } {
            Some(wild @ (b'*' | b'?' | b'\\')) => pattern.extend([b'\\', wild]),
            Some(escaped) => pattern.push(escaped),
            None => pattern.push(byte),
        }
    }
    pattern
}
