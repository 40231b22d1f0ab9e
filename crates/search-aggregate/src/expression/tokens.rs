//! Splitting an expression into tokens.

use super::Operator;
use crate::error::{Error, quoted};
use crate::number;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    /// Has no sign, since only the parser can tell a sign from an operator.
    Number(f64),
    /// These two still have their escapes.
    Text(&'a [u8]),
    Property(&'a [u8]),
    Symbol(&'a [u8]),
    Operator(Operator),
    Not,
    Open,
    Close,
    Comma,
    Stray,
    End,
}

/// Those that begin with another come before it.
const PUNCTUATION: &[(&str, Token)] = &[
    ("||", Token::Operator(Operator::Or)),
    ("&&", Token::Operator(Operator::And)),
    ("==", Token::Operator(Operator::Equal)),
    ("!=", Token::Operator(Operator::Unequal)),
    ("<=", Token::Operator(Operator::AtMost)),
    (">=", Token::Operator(Operator::AtLeast)),
    ("<", Token::Operator(Operator::Less)),
    (">", Token::Operator(Operator::Greater)),
    ("+", Token::Operator(Operator::Add)),
    ("-", Token::Operator(Operator::Subtract)),
    ("*", Token::Operator(Operator::Multiply)),
    ("/", Token::Operator(Operator::Divide)),
    ("%", Token::Operator(Operator::Remainder)),
    ("^", Token::Operator(Operator::Power)),
    ("!", Token::Not),
    ("(", Token::Open),
    (")", Token::Close),
    (",", Token::Comma),
];

pub(super) struct Tokens<'a> {
    text: &'a [u8],
    pub(super) current: Token<'a>,
    /// Where the current token lies.
    start: usize,
    end: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let mut tokens = Self { text, current: Token::End, start: 0, end: 0 };
        tokens.advance();
        tokens
    }

    pub(super) fn advance(&mut self) {
        let is_blank = |byte: u8| byte == b' ' || byte.is_ascii_control();
        self.start = self.end + span(&self.text[self.end..], is_blank);
        let (token, len) = first_token(&self.text[self.start..]);
        (self.current, self.end) = (token, self.start + len);
    }

    pub(super) fn accept(&mut self, token: Token) -> bool {
        let is_next = self.current == token;
        if is_next {
            self.advance();
        }
        is_next
    }

    pub(super) fn unexpected(&self) -> Error {
        let (offset, near) = (self.start, quoted(&self.text[self.start..self.end]));
        Error::new("EXPR", format_args!("Syntax error at offset {offset} near '{near}'"))
    }
}

fn span(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| belongs(byte)).count()
}

/// As [`span`], but an escaped character always belongs.
fn escaped_span(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    let mut len = 0;
    loop {
        len += match text[len..] {
            [b'\\', next, ..] if can_be_escaped(next) => 2,
            [byte, ..] if belongs(byte) => 1,
            _ => return len,
        };
    }
}

fn can_be_escaped(byte: u8) -> bool {
    byte.is_ascii_punctuation() || byte.is_ascii_whitespace()
}

pub(super) fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut bytes, mut plain) = (text.iter().copied().peekable(), Vec::new());
    while let Some(byte) = bytes.next() {
        plain.push(bytes.next_if(|&next| byte == b'\\' && can_be_escaped(next)).unwrap_or(byte));
    }
    plain
}

/// The token that `text` begins with, and its length.
fn first_token(text: &[u8]) -> (Token<'_>, usize) {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    match text {
        [] => (Token::End, 0),
        [b'0'..=b'9', ..] => {
            let len = number_len(text);
            (number::parse(&text[..len]).map_or(Token::Stray, Token::Number), len)
        }
        [b'@', rest @ ..] => match escaped_span(rest, |byte| is_word(byte) || !byte.is_ascii()) {
            0 => (Token::Stray, 1),
            len => (Token::Property(&rest[..len]), 1 + len),
        },
        &[quote @ (b'"' | b'\''), ref rest @ ..] => {
            let len = escaped_span(rest, |byte| byte != quote);
            if len < rest.len() {
                (Token::Text(&rest[..len]), len + 2)
            } else {
                (Token::Stray, 1 + len)
            }
        }
        [b'a'..=b'z' | b'A'..=b'Z', ..] => match &text[..span(text, is_word)] {
            b"inf" => (Token::Number(f64::INFINITY), 3),
            symbol => (Token::Symbol(symbol), symbol.len()),
        },
        _ => (PUNCTUATION.iter().find(|(spelling, _)| text.starts_with(spelling.as_bytes())))
            .map_or((Token::Stray, 1), |&(spelling, token)| (token, spelling.len())),
    }
}

fn number_len(text: &[u8]) -> usize {
    let digits_from = |start: usize| start + span(&text[start..], |byte| byte.is_ascii_digit());
    let mut len = digits_from(0);
    if let [b'.', b'0'..=b'9', ..] = text[len..] {
        len = digits_from(len + 1);
    }
    match text[len..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_from(len + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_from(len + 2),
        _ => len,
    }
}
