//! A cursor over a transcript's text, with the tokens that commands and replies share.

use crate::reply::is_word_byte;

pub(super) type Parsed<T> = Result<T, String>;

pub(super) struct Scanner<'a> {
    text: &'a str,
    pub(super) position: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    pub(super) fn line_number(&self) -> usize {
        self.text[..self.position].matches('\n').count() + 1
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.position += token.len();
        }
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Parsed<()> {
        self.skip_spaces();
        if self.eat(token) {
            return Ok(());
        }
        let found = self.rest().lines().next().unwrap_or_default();
        Err(format!("expected {token:?} before {found:?}"))
    }

    pub(super) fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !keep(c)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    pub(super) fn skip_spaces(&mut self) {
        self.take_while(|c| c == ' ');
    }

    pub(super) fn skip_whitespace(&mut self) {
        self.take_while(char::is_whitespace);
    }

    /// Takes everything up to `end`, and skips `end`.
    pub(super) fn take_until(&mut self, end: &str) -> Parsed<&'a str> {
        let split = self.rest().split_once(end);
        let (taken, _) = split.ok_or_else(|| format!("the closing {end} is missing"))?;
        self.position += taken.len() + end.len();
        Ok(taken)
    }

    pub(super) fn word(&mut self) -> &'a str {
        self.take_while(|c| u8::try_from(c).is_ok_and(is_word_byte))
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Parsed<T> {
        self.skip_spaces();
        let word = self.word();
        word.parse().map_err(|_| format!("expected a number, found {word:?}"))
    }

    /// A quoted string if one starts here. `"..."` knows escapes; `'...'` and `'''...'''` do not.
    /// A following `*N` repeats it.
    pub(super) fn quoted(&mut self) -> Parsed<Option<Vec<u8>>> {
        let bytes = if self.eat("'''") {
            self.take_until("'''")?.into()
        } else if self.eat("'") {
            self.take_until("'")?.into()
        } else if self.eat("\"") {
            self.escaped()?
        } else {
            return Ok(None);
        };
        let times = if self.eat("*") { self.number()? } else { 1 };
        Ok(Some(bytes.repeat(times)))
    }

    fn escaped(&mut self) -> Parsed<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|c| c != '"' && c != '\\').bytes());
            if self.eat("\"") {
                return Ok(bytes);
            }
            let (byte, length) = match self.rest().as_bytes() {
                [] => return Err("the closing \" is missing".into()),
                [_, b'n', ..] => (b'\n', 2),
                [_, b'r', ..] => (b'\r', 2),
                [_, b't', ..] => (b'\t', 2),
                [_, byte @ (b'"' | b'\'' | b'\\'), ..] => (*byte, 2),
                [_, b'x', ..] => {
                    let digits = self.rest().get(2..4).unwrap_or_default();
                    let byte = u8::from_str_radix(digits, 16);
                    (byte.map_err(|_| "\\x takes two hex digits")?, 4)
                }
                _ => return Err("unknown escape; '...' takes backslashes as they are".into()),
            };
            bytes.push(byte);
            self.position += length;
        }
    }
}
