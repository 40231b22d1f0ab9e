//! Lua 5.1's tokens. Where comments and strings end, and how lines count, must match Lua exactly.

use memchr::memmem;

use super::{Proof, Unproven};

const KEYWORDS: &[&str] = &[
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in", "local",
    "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// Longer symbols come before their prefixes.
const SYMBOLS: &[&str] = &[
    "(", ")", ",", "[", "]", "...", "..", ".", "==", "~=", "<=", ">=", "=", "<", ">", "+", "-",
    "*", "/", "%", "^", "#", "{", "}", ";", ":",
];

/// Integers of up to this many digits reach a command just as they are written.
const EXACT_DIGITS: usize = 14;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a [u8]),
    /// A keyword or punctuation.
    Symbol(&'static str),
    /// Strings and numbers come with their text if it needs no interpreting.
    String(Option<&'a [u8]>),
    Number(Option<&'a [u8]>),
    End,
}

/// The tokens of `source` with their lines. The last is [`Token::End`].
pub(super) fn tokens(source: &[u8]) -> Proof<Vec<(Token<'_>, u32)>> {
    let mut lexer = Lexer { rest: source, line: 1 };
    if source.starts_with(b"#!") {
        lexer.take_while(|byte| byte != b'\n');
    }
    let mut tokens = Vec::new();
    loop {
        lexer.skip_blanks();
        let line = lexer.line;
        let token = lexer.token().ok_or_else(|| Unproven::new(line, "unfamiliar syntax"))?;
        tokens.push((token, line));
        if token == Token::End {
            return Ok(tokens);
        }
    }
}

struct Lexer<'a> {
    rest: &'a [u8],
    line: u32,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|&&byte| wanted(byte)).count())
    }

    /// Skips a byte, or both bytes of a line break.
    fn step(&mut self) {
        let (length, lines) = match self.rest {
            [] => (0, 0),
            [b'\r', b'\n', ..] | [b'\n', b'\r', ..] => (2, 1),
            [b'\r' | b'\n', ..] => (1, 1),
            _ => (1, 0),
        };
        self.take(length);
        self.line += lines;
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.rest {
                [b' ' | b'\t'..=b'\r', ..] => self.step(),
                [b'-', b'-', ..] => {
                    self.take(2);
                    if self.long_bracket().is_none() {
                        self.take_while(|byte| byte != b'\n' && byte != b'\r');
                    }
                }
                _ => return,
            }
        }
    }

    /// Skips `[==[ ... ]==]`, if that comes next.
    fn long_bracket(&mut self) -> Option<()> {
        let inside = self.rest.strip_prefix(b"[")?;
        let (level, inside) = inside.split_at(inside.iter().position(|&byte| byte != b'=')?);
        let inside = inside.strip_prefix(b"[")?;
        let closer = [b"]", level, b"]"].concat();
        let end = memmem::find(inside, &closer).map_or(inside.len(), |at| at + closer.len());
        while self.rest.len() > inside.len() - end {
            self.step();
        }
        Some(())
    }

    fn token(&mut self) -> Option<Token<'a>> {
        Some(match self.rest {
            [] => Token::End,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [quote @ (b'"' | b'\''), ..] => self.string(*quote)?,
            [b'[', b'[' | b'=', ..] => self.long_bracket().map(|()| Token::String(None))?,
            [first, ..] if is_in_word(*first) => {
                let word = self.take_while(is_in_word);
                let keyword = KEYWORDS.iter().find(|keyword| keyword.as_bytes() == word);
                keyword.map_or(Token::Name(word), |keyword| Token::Symbol(keyword))
            }
            rest => {
                let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(symbol.as_bytes()))?;
                self.take(symbol.len());
                Token::Symbol(symbol)
            }
        })
    }

    fn number(&mut self) -> Token<'a> {
        let start = self.rest;
        self.take_while(|byte| byte.is_ascii_digit() || byte == b'.');
        if let [b'e' | b'E', b'+' | b'-', ..] = self.rest {
            self.take(2);
        }
        self.take_while(is_in_word);
        let text = &start[..start.len() - self.rest.len()];
        let exact = text.len() <= EXACT_DIGITS
            && text.iter().all(u8::is_ascii_digit)
            && !matches!(text, [b'0', _, ..]);
        Token::Number(exact.then_some(text))
    }

    fn string(&mut self, quote: u8) -> Option<Token<'a>> {
        self.step();
        let mut text = Some(self.take_while(|byte| byte != quote && byte != b'\\'));
        while *self.rest.first()? != quote {
            if self.rest[0] == b'\\' {
                self.step();
            }
            self.step();
            text = None;
        }
        self.step();
        Some(Token::String(text))
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
