//! Splitting an expression into tokens.

use super::value::{Operator, Value, parse_number};
use super::{skip_past, skip_space, take_quoted, take_while};

#[derive(Clone)]
pub(super) enum Token<'a> {
    Constant(Value<'a>),
    Field(&'a [u8]),
    Operator(Operator),
    Not,
    Open,
    Close,
}

/// A spelling comes before any shorter one that it starts with.
const SPELLINGS: &[(&str, Token)] = &[
    ("**", Token::Operator(Operator::Power)),
    ("*", Token::Operator(Operator::Multiply)),
    ("/", Token::Operator(Operator::Divide)),
    ("%", Token::Operator(Operator::Remainder)),
    ("+", Token::Operator(Operator::Add)),
    ("-", Token::Operator(Operator::Subtract)),
    (">=", Token::Operator(Operator::AtLeast)),
    (">", Token::Operator(Operator::Greater)),
    ("<=", Token::Operator(Operator::AtMost)),
    ("<", Token::Operator(Operator::Less)),
    ("==", Token::Operator(Operator::Equal)),
    ("!=", Token::Operator(Operator::Unequal)),
    ("in", Token::Operator(Operator::In)),
    ("and", Token::Operator(Operator::And)),
    ("&&", Token::Operator(Operator::And)),
    ("or", Token::Operator(Operator::Or)),
    ("||", Token::Operator(Operator::Or)),
    ("not", Token::Not),
    ("!", Token::Not),
    ("(", Token::Open),
    (")", Token::Close),
];

/// The text that is yet to be split.
pub(super) struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    /// The error is the text that follows a bad token.
    pub(super) fn split(text: &'a [u8]) -> Result<Vec<Token<'a>>, &'a [u8]> {
        let (mut rest, mut tokens) = (Self(text), Vec::new());
        loop {
            skip_space(&mut rest.0);
            if rest.0.is_empty() {
                return Ok(tokens);
            }
            let follows_operand =
                matches!(tokens.last(), Some(Token::Constant(_) | Token::Field(_) | Token::Close));
            tokens.push(rest.token(follows_operand).ok_or(rest.0)?);
        }
    }

    fn token(&mut self, follows_operand: bool) -> Option<Token<'a>> {
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        match *self.0 {
            [b'0'..=b'9' | b'"' | b'\'', ..] => self.scalar().map(Token::Constant),
            [b'-', b'0'..=b'9', ..] if !follows_operand => self.scalar().map(Token::Constant),
            [b'[', ..] => self.list().map(Token::Constant),
            [b'.', first, ..] if is_in_name(first) => {
                self.0 = &self.0[1..];
                Some(Token::Field(take_while(&mut self.0, is_in_name)))
            }
            _ => self.word(),
        }
    }

    /// A number or a string. As in Redis, an exponent has no sign, and backslashes stay in a string.
    fn scalar(&mut self) -> Option<Value<'a>> {
        match self.0.first()? {
            b'"' | b'\'' => Some(Value::Text(take_quoted(&mut self.0)?.into())),
            b'0'..=b'9' | b'-' => {
                let start = self.0;
                self.0 = &start[1..];
                let rest = take_while(&mut self.0, |byte| b"0123456789.eE".contains(&byte));
                parse_number(&start[..=rest.len()]).map(Value::Number)
            }
            _ => None,
        }
    }

    fn list(&mut self) -> Option<Value<'a>> {
        self.0 = &self.0[1..];
        let mut items = Vec::new();
        while !skip_past(&mut self.0, b']') {
            items.push(self.scalar()?);
            if !skip_past(&mut self.0, b',') && !self.0.starts_with(b"]") {
                return None;
            }
        }
        Some(Value::List(items.into()))
    }

    fn word(&mut self) -> Option<Token<'a>> {
        let mut spellings = SPELLINGS.iter();
        if let Some((word, token)) = spellings.find(|it| self.0.starts_with(it.0.as_bytes())) {
            self.0 = &self.0[word.len()..];
            return Some(token.clone());
        }
        // Redis refuses `null` with a symbol right after it, as in `(.a == null)`. Here it is taken.
        let letters = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        if let (b"null", rest) = self.0.split_at(letters) {
            self.0 = rest;
            return Some(Token::Constant(Value::Null));
        }
        take_while(&mut self.0, |it| it.is_ascii_alphabetic() || b"+-*%/!()<>=|&".contains(&it));
        None
    }
}
