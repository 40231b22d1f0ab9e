//! `cjson.decode`. The text ends at its first zero byte, and strings may hold any other.

use std::ffi::CStr;

use memchr::memchr2;

use super::{ARRAY_MARK, Settings, expect_one_argument};
use crate::builtins::stack::{Stack, parse_number};

/// Integers of up to this many digits are exact in a double.
const EXACT_DIGITS: usize = 15;

pub(super) fn decode(stack: &mut Stack, settings: &Settings) {
    expect_one_argument(stack);
    if let [0, _, ..] | [_, 0, ..] = stack.string(1) {
        stack.fail(format_args!("JSON parser does not support UTF-16 or UTF-32"));
    }
    let text = stack.c_string(1);
    let mut decoder = Decoder { stack, settings, text, start: 0, at: 0 };
    let first = decoder.token();
    decoder.value(first, 0);
    decoder.expect(Token::End, "the end");
}

/// By the time a string, number, boolean or null is returned, its value has been pushed.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    ObjectBegin,
    ObjectEnd,
    ArrayBegin,
    ArrayEnd,
    Colon,
    Comma,
    String,
    Number,
    Boolean,
    Null,
    End,
    Invalid,
    InvalidNumber,
    InvalidEscape,
    InvalidUnicode,
    UnfinishedString,
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::ObjectBegin => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayBegin => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::String => "T_STRING",
            Self::Number => "T_NUMBER",
            Self::Boolean => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid => "invalid token",
            Self::InvalidNumber => "invalid number",
            Self::InvalidEscape => "invalid escape code",
            Self::InvalidUnicode => "invalid unicode escape code",
            Self::UnfinishedString => "unexpected end of string",
        }
    }
}

struct Decoder<'a, 'call> {
    stack: &'a mut Stack<'call>,
    settings: &'a Settings,
    text: &'call CStr,
    /// Where the last token started, or went wrong.
    start: usize,
    at: usize,
}

/// The grammar.
impl Decoder<'_, '_> {
    fn unexpected(&self, found: Token, expected: &str) -> ! {
        let (found, character) = (found.name(), self.start + 1);
        self.stack
            .fail(format_args!("Expected {expected} but found {found} at character {character}"))
    }

    fn expect(&mut self, wanted: Token, description: &str) {
        let found = self.token();
        if found != wanted {
            self.unexpected(found, description);
        }
    }

    fn value(&mut self, first: Token, depth: i32) {
        match first {
            Token::String | Token::Number | Token::Boolean | Token::Null => {}
            Token::ObjectBegin => self.object(depth + 1),
            Token::ArrayBegin => self.array(depth + 1),
            _ => self.unexpected(first, "value"),
        }
    }

    fn descend(&mut self, depth: i32, slots: i32) {
        if depth > self.settings.decode_max_depth || !self.stack.has_room(slots) {
            let character = self.at;
            self.stack.fail(format_args!(
                "Found too many nested data structures ({depth}) at character {character}"
            ));
        }
        self.stack.push_table();
    }

    fn object(&mut self, depth: i32) {
        self.descend(depth, 3);
        let mut key = self.token();
        if key == Token::ObjectEnd {
            return;
        }
        loop {
            if key != Token::String {
                self.unexpected(key, "object key string");
            }
            self.expect(Token::Colon, "colon");
            let first = self.token();
            self.value(first, depth);
            self.stack.set_entry();
            match self.token() {
                Token::Comma => key = self.token(),
                Token::ObjectEnd => return,
                other => self.unexpected(other, "comma or object end"),
            }
        }
    }

    fn array(&mut self, depth: i32) {
        self.descend(depth, 2);
        if self.settings.mark_arrays {
            self.stack.push_table();
            self.stack.push_boolean(true);
            self.stack.set_field(ARRAY_MARK);
            self.stack.set_metatable();
        }
        let mut first = self.token();
        if first == Token::ArrayEnd {
            return;
        }
        for index in 1.. {
            self.value(first, depth);
            self.stack.set_element(index);
            match self.token() {
                Token::Comma => first = self.token(),
                Token::ArrayEnd => return,
                other => self.unexpected(other, "comma or array end"),
            }
        }
    }
}

/// The tokens.
impl<'call> Decoder<'_, 'call> {
    fn rest(&self) -> &'call [u8] {
        &self.text.to_bytes()[self.at..]
    }

    fn token(&mut self) -> Token {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
        self.start = self.at;
        let (token, length) = match self.rest() {
            [] => (Token::End, 0),
            [b'{', ..] => (Token::ObjectBegin, 1),
            [b'}', ..] => (Token::ObjectEnd, 1),
            [b'[', ..] => (Token::ArrayBegin, 1),
            [b']', ..] => (Token::ArrayEnd, 1),
            [b':', ..] => (Token::Colon, 1),
            [b',', ..] => (Token::Comma, 1),
            [b'"', ..] => return self.string(),
            [b'-' | b'0'..=b'9', ..] => return self.number(),
            [b't', b'r', b'u', b'e', ..] => {
                self.stack.push_boolean(true);
                (Token::Boolean, 4)
            }
            [b'f', b'a', b'l', b's', b'e', ..] => {
                self.stack.push_boolean(false);
                (Token::Boolean, 5)
            }
            [b'n', b'u', b'l', b'l', ..] => {
                self.stack.push_null();
                (Token::Null, 4)
            }
            rest if self.settings.decode_any_number && is_number_only_in_c(rest) => {
                return self.number();
            }
            _ => (Token::Invalid, 0),
        };
        self.at += length;
        token
    }

    fn number(&mut self) -> Token {
        let rest = self.rest();
        if !self.settings.decode_any_number && is_number_only_in_c(rest) {
            return Token::InvalidNumber;
        }
        let Some((number, length)) =
            small_integer(rest).or_else(|| parse_number(&self.text[self.at..]))
        else {
            return Token::InvalidNumber;
        };
        self.at += length;
        self.stack.push_number(number);
        Token::Number
    }

    fn string(&mut self) -> Token {
        let mut rest = &self.rest()[1..];
        let mut token = Token::String;
        match memchr2(b'"', b'\\', rest) {
            Some(length) if rest[length] == b'"' => {
                self.stack.push_string(&rest[..length]);
                rest = &rest[length + 1..];
            }
            _ => self.stack.push_written(|_, out| {
                token = loop {
                    let plain = memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
                    out.extend(&rest[..plain]);
                    rest = &rest[plain..];
                    let (character, length) = match rest {
                        [] => break Token::UnfinishedString,
                        [b'"', after @ ..] => {
                            rest = after;
                            break Token::String;
                        }
                        _ => match unescape(rest) {
                            Ok(escape) => escape,
                            Err(fault) => break fault,
                        },
                    };
                    out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
                    rest = &rest[length..];
                };
            }),
        }
        self.at = self.text.count_bytes() - rest.len();
        if token != Token::String {
            self.start = self.at;
        }
        token
    }
}

fn is_number_only_in_c(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'+', ..] | [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
        [a, b, c, ..] => matches!(&[a, b, c].map(u8::to_ascii_lowercase), b"inf" | b"nan"),
        _ => false,
    }
}

/// Most numbers are counts and timestamps, which need no general parser.
fn small_integer(text: &[u8]) -> Option<(f64, usize)> {
    let mut value = 0;
    for (length, &byte) in text.iter().enumerate().take(EXACT_DIGITS + 1) {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b',' | b']' | b'}' => return Some((value as f64, length)),
            _ => break,
        }
    }
    None
}

/// The character for the escape that `text` starts with, and the length of that escape.
fn unescape(text: &[u8]) -> Result<(char, usize), Token> {
    let character = match text.get(1) {
        Some(&same @ (b'"' | b'\\' | b'/')) => same.into(),
        Some(b'b') => '\x08',
        Some(b'f') => '\x0c',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'u') => {
            let units = text.chunks(6).map_while(code_unit);
            let Some(Ok(character)) = char::decode_utf16(units).next() else {
                return Err(Token::InvalidUnicode);
            };
            return Ok((character, 6 * character.len_utf16()));
        }
        _ => return Err(Token::InvalidEscape),
    };
    Ok((character, 2))
}

fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits: &[u8; 4] = escape.strip_prefix(b"\\u")?.try_into().ok()?;
    digits
        .iter()
        .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
