//! Cuts a query into tokens. The longest match wins, and punctuation with no meaning counts as space.

use crate::words::{can_be_escaped, is_space};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symbol {
    Word,
    /// Only in dialect 1, whose grammar tells it from a word.
    StopWord,
    Number,
    /// Text in quotes. Dialect 1 has [`Symbol::Quote`] instead.
    Quoted,
    /// `@name`
    Field,
    /// `$name`
    Parameter,
    Prefix,
    Suffix,
    Infix,
    Wildcard,
    Comparison(Comparison),
    Arrow,
    Quote,
    Bar,
    OpenParen,
    CloseParen,
    OpenBrace,
    CloseBrace,
    OpenBracket,
    CloseBracket,
    Colon,
    Semicolon,
    Minus,
    Tilde,
    Star,
    Percent,
    End,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Token<'a> {
    pub(crate) symbol: Symbol,
    /// Without its marks and quotes. Punctuation has the text of the token before it, which Redis's errors show.
    pub(crate) text: &'a [u8],
    /// The end has the offset of the last token.
    pub(crate) offset: usize,
    /// Whether `text` names a parameter, as in `$name` and `$name*`.
    pub(crate) is_parameter: bool,
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    query: &'a [u8],
    at: usize,
    is_dialect_1: bool,
    last: Token<'a>,
}

/// A token that may start at some place.
#[derive(Clone, Copy)]
struct Match<'a> {
    symbol: Symbol,
    text: &'a [u8],
    length: usize,
    is_parameter: bool,
}

impl<'a> Match<'a> {
    fn plain(symbol: Symbol, text: &'a [u8]) -> Self {
        Self { symbol, text, length: text.len(), is_parameter: false }
    }

    fn with_marks(self, symbol: Symbol, marks: usize) -> Self {
        Self { symbol, length: self.length + marks, ..self }
    }
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(query: &'a [u8], is_dialect_1: bool) -> Self {
        let last = Token { symbol: Symbol::End, text: b"", offset: 0, is_parameter: false };
        Self { query, at: 0, is_dialect_1, last }
    }

    pub(crate) fn next_token(&mut self) -> Token<'a> {
        while self.at < self.query.len() {
            let (offset, rest) = (self.at, &self.query[self.at..]);
            if let Some(Match { symbol, text, length, is_parameter }) = self.textual(rest) {
                self.at += length;
                self.last = Token { symbol, text, offset, is_parameter };
                return self.last;
            }
            if let Some((symbol, length)) = self.operator(rest) {
                self.at += length;
                // Redis shows an arrow from its second byte on.
                let text = if symbol == Symbol::Arrow {
                    &rest[1..rest.len().min(3)]
                } else {
                    self.last.text
                };
                self.last = Token { symbol, text, offset, is_parameter: false };
                return self.last;
            }
            self.at += 1;
        }
        Token { symbol: Symbol::End, is_parameter: false, ..self.last }
    }

    fn textual(&self, rest: &'a [u8]) -> Option<Match<'a>> {
        let is_starred = |length| rest.get(length) == Some(&b'*');
        match rest[0] {
            b'@' => Some(word(&rest[1..])?.with_marks(Symbol::Field, 1)),
            b'$' if self.is_dialect_1 => parameter(rest),
            b'*' => {
                let stem = self.stem(&rest[1..])?;
                Some(match is_starred(1 + stem.length) {
                    true => stem.with_marks(Symbol::Infix, 2),
                    false => stem.with_marks(Symbol::Suffix, 1),
                })
            }
            b'w' if !self.is_dialect_1
                && let Some(pattern) = quoted(&rest[1..])
                && !pattern.text.is_empty() =>
            {
                let name = pattern.text.strip_prefix(b"$");
                let (text, is_parameter) = (name.unwrap_or(pattern.text), name.is_some());
                Some(Match { text, is_parameter, ..pattern.with_marks(Symbol::Wildcard, 1) })
            }
            _ => {
                let stem = self.stem(rest)?;
                Some(if is_starred(stem.length) {
                    stem.with_marks(Symbol::Prefix, 1)
                } else {
                    stem
                })
            }
        }
    }

    /// What stars may stand around.
    fn stem(&self, rest: &'a [u8]) -> Option<Match<'a>> {
        match rest.first()? {
            b'$' | b'"' | b'\'' if self.is_dialect_1 => None,
            b'$' => parameter(rest),
            b'"' | b'\'' => quoted(rest),
            _ => match (self.number(rest), word(rest)) {
                (Some(number), Some(word)) if number.length < word.length => Some(word),
                (number, word) => number.or(word),
            },
        }
    }

    fn number(&self, rest: &'a [u8]) -> Option<Match<'a>> {
        let is_at = |at: usize, bytes: &[u8]| rest.get(at).is_some_and(|it| bytes.contains(it));
        let digits = |at: usize| rest[at..].iter().take_while(|it| it.is_ascii_digit()).count();

        let start = usize::from(is_at(0, b"+-"));
        let is_infinity = |name: &[u8]| match self.is_dialect_1 {
            true => name == b"inf",
            false => name.eq_ignore_ascii_case(b"inf"),
        };
        // The whole word counts, so that `-information` is a negation.
        if word(&rest[start..]).is_some_and(|word| is_infinity(word.text)) {
            return Some(Match::plain(Symbol::Number, &rest[..start + 3]));
        }

        let whole = digits(start);
        let mut end = start + whole;
        if self.is_dialect_1 && (whole == 0 || is_at(0, b"+")) {
            return None;
        }
        let fraction = if is_at(end, b".") { digits(end + 1) } else { 0 };
        if whole + fraction == 0 {
            return None;
        }
        if is_at(end, b".") && (fraction > 0 || !self.is_dialect_1) {
            end += 1 + fraction;
        }
        if is_at(end, b"eE") {
            let signs: &[u8] = if self.is_dialect_1 { b"-" } else { b"+-" };
            let exponent = end + 1 + usize::from(is_at(end + 1, signs));
            if let count @ 1.. = digits(exponent) {
                end = exponent + count;
            }
        }
        Some(Match::plain(Symbol::Number, &rest[..end]))
    }

    fn operator(&self, rest: &[u8]) -> Option<(Symbol, usize)> {
        let symbol = match rest {
            [b'=', b'>', ..] => return Some((Symbol::Arrow, 2)),
            [b'"', ..] => Symbol::Quote,
            [b'|', ..] => Symbol::Bar,
            [b'(', ..] => Symbol::OpenParen,
            [b')', ..] => Symbol::CloseParen,
            [b'{', ..] => Symbol::OpenBrace,
            [b'}', ..] => Symbol::CloseBrace,
            [b'[', ..] => Symbol::OpenBracket,
            [b']', ..] => Symbol::CloseBracket,
            [b':', ..] => Symbol::Colon,
            [b';', ..] => Symbol::Semicolon,
            [b'-', ..] => Symbol::Minus,
            [b'~', ..] => Symbol::Tilde,
            [b'*', ..] => Symbol::Star,
            [b'%', ..] => Symbol::Percent,
            _ if self.last.symbol == Symbol::Field && !self.is_dialect_1 => {
                return comparison(rest);
            }
            _ => return None,
        };
        Some((symbol, 1))
    }
}

fn comparison(rest: &[u8]) -> Option<(Symbol, usize)> {
    let (comparison, length) = match rest {
        [b'=', b'=', ..] => (Comparison::Equal, 2),
        [b'!', b'=', ..] => (Comparison::NotEqual, 2),
        [b'<', b'=', ..] => (Comparison::AtMost, 2),
        [b'>', b'=', ..] => (Comparison::AtLeast, 2),
        [b'<', ..] => (Comparison::Less, 1),
        [b'>', ..] => (Comparison::Greater, 1),
        _ => return None,
    };
    Some((Symbol::Comparison(comparison), length))
}

fn word(rest: &[u8]) -> Option<Match<'_>> {
    let mut end = 0;
    loop {
        end += match rest[end..] {
            [b'\\', next, ..] if can_be_escaped(next) => 2,
            [b'_', ..] => 1,
            [byte, ..]
                if !(byte.is_ascii_punctuation() || byte.is_ascii_control() || is_space(byte)) =>
            {
                1
            }
            _ => return (end > 0).then(|| Match::plain(Symbol::Word, &rest[..end])),
        };
    }
}

fn parameter(rest: &[u8]) -> Option<Match<'_>> {
    Some(Match { is_parameter: true, ..word(&rest[1..])?.with_marks(Symbol::Parameter, 1) })
}

fn quoted(rest: &[u8]) -> Option<Match<'_>> {
    let (&quote, inner) = rest.split_first().filter(|(first, _)| matches!(first, b'"' | b'\''))?;
    let mut end = 0;
    while *inner.get(end)? != quote {
        end += if inner[end] == b'\\' { 2 } else { 1 };
    }
    Some(Match::plain(Symbol::Quoted, &inner[..end]).with_marks(Symbol::Quoted, 2))
}
