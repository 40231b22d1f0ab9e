//! ARGREP's regular expressions: POSIX extended syntax on bytes, with Redis's additions.
//!
//! The `regex` crate matches in linear time, but reads another dialect: in POSIX, for one, a
//! backslash in brackets is a backslash. So a pattern is translated, and its mistakes are found on
//! the way and named as Redis names them. Only whether it matches is asked, so groups do not capture
//! and lazy repetition is the same as greedy.
//!
//! Unlike in Redis, an optional anchor such as `^?` is optional, `\B` can match at either end of
//! the text, and approximate matching (`{~1}`) is refused.

use regex::bytes::{Regex, RegexBuilder};
use slotwise_engine::{Error, Outcome};

/// The most memory for a compiled expression, and again for the cache that speeds it up.
const MAX_COMPILED_SIZE: usize = 1 << 20;
/// How deep groups, alternatives and repetitions may nest, since compiling recurses.
const MAX_NESTING: u32 = 100;
const MAX_REPETITION: u32 = 255;
const CLASSES: [&str; 12] = [
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "xdigit",
];

pub(super) fn compile(pattern: &[u8], ignores_case: bool) -> Outcome<Regex> {
    if pattern.is_empty() {
        return Err(Error::new("ERR regular expression is empty"));
    }
    let translator = Translator { rest: pattern, ..Translator::default() };
    RegexBuilder::new(&translator.translate()?)
        .unicode(false)
        .dot_matches_new_line(true)
        .case_insensitive(ignores_case)
        .nest_limit(MAX_NESTING)
        .size_limit(MAX_COMPILED_SIZE)
        .dfa_size_limit(MAX_COMPILED_SIZE)
        .build()
        .map_err(|_| invalid("Too large or too deeply nested"))
}

fn invalid(reason: &str) -> Error {
    format!("ERR invalid regular expression: {reason}").into()
}

#[derive(PartialEq)]
enum Group {
    Written,
    /// The reach of flags such as `(?i)`, which ends with the group around it.
    Implied,
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a [u8],
    out: String,
    open: Vec<Group>,
    captures: usize,
    highest_back_reference: Option<usize>,
    /// Whether a repetition here would have something to repeat.
    follows_atom: bool,
}

impl Translator<'_> {
    fn translate(mut self) -> Outcome<String> {
        while let Some(byte) = self.next() {
            match byte {
                b'*' => self.repeat("{0,}")?,
                b'+' => self.repeat("{1,}")?,
                b'?' => self.repeat("{0,1}")?,
                b'{' => self.bounds().and_then(|bounds| self.repeat(&bounds))?,
                b'|' => self.start_branch("|"),
                b'(' => self.open_group()?,
                b')' if self.open.contains(&Group::Written) => self.close_group(),
                b'[' => self.brackets()?,
                b'\\' => self.escape()?,
                b'.' => self.atom("."),
                b'^' => self.atom("^"),
                b'$' => self.atom("$"),
                _ => self.literal(byte),
            }
        }
        if self.open.contains(&Group::Written) {
            return Err(invalid("Missing ')'"));
        }
        match self.highest_back_reference {
            Some(group) if group > self.captures => Err(invalid("Invalid back reference")),
            Some(_) => Err(Error::new("ERR regular expression backreferences are not supported")),
            None => Ok(self.out + &")".repeat(self.open.len())),
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn skip(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Reads up to `most` digits, if there are any.
    fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let digits =
            self.rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        self.rest = &self.rest[digits.clone().count()..];
        digits.reduce(|number, digit| number.saturating_mul(radix).saturating_add(digit))
    }

    fn atom(&mut self, text: &str) {
        self.out += text;
        self.follows_atom = true;
    }

    fn literal(&mut self, byte: u8) {
        self.atom(&format!(r"\x{byte:02x}"));
    }

    fn start_branch(&mut self, text: &str) {
        self.out += text;
        self.follows_atom = false;
    }

    fn repeat(&mut self, bounds: &str) -> Outcome {
        if !self.skip(b"?") && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err(invalid("Invalid use of repetition operators"));
        }
        if self.follows_atom {
            self.out += bounds;
        }
        Ok(())
    }

    fn bounds(&mut self) -> Outcome<String> {
        let least = self.number(10, usize::MAX);
        let has_comma = self.skip(b",");
        let most = if has_comma { self.number(10, usize::MAX) } else { least };
        if most.is_some() && least > most {
            return Err(invalid("Invalid contents of {}"));
        }
        if least.max(most) > Some(MAX_REPETITION) {
            return Err(invalid("Maximum repetition in {} larger than 255"));
        }
        match self.next() {
            None => Err(invalid("Missing '}'")),
            Some(b'}') if has_comma || least.is_some() => {
                let most = most.map(|most| most.to_string()).unwrap_or_default();
                Ok(format!("{{{},{most}}}", least.unwrap_or(0)))
            }
            Some(b'+' | b'-' | b'#' | b'~') => {
                Err(invalid("Approximate matching is not supported"))
            }
            Some(_) => Err(invalid("Invalid contents of {}")),
        }
    }

    fn open_group(&mut self) -> Outcome {
        if !self.skip(b"?") {
            self.captures += 1;
            self.open.push(Group::Written);
            self.start_branch("(?:");
            return Ok(());
        }
        let (mut turns_on, mut case, mut newline) = (true, "", "");
        let group = loop {
            match self.next() {
                Some(b'i') => case = if turns_on { "(?i)" } else { "(?-i)" },
                Some(b'n') => newline = if turns_on { "(?-s)" } else { "(?s)" },
                // These flags choose among matches.
                Some(b'r' | b'U') => {}
                Some(b'-') => turns_on = false,
                Some(b':') => break Group::Written,
                Some(b')') => break Group::Implied,
                Some(b'#') => {
                    let end =
                        memchr::memchr(b')', self.rest).ok_or_else(|| invalid("Invalid regexp"))?;
                    self.rest = &self.rest[end..];
                }
                _ => return Err(invalid("Invalid regexp")),
            }
        };
        self.open.push(group);
        self.start_branch(&format!("(?:{case}{newline}"));
        Ok(())
    }

    fn close_group(&mut self) {
        while self.open.pop() == Some(Group::Implied) {
            self.out += ")";
        }
        self.atom(")");
    }

    fn escape(&mut self) -> Outcome {
        match self.next().ok_or_else(|| invalid("Trailing backslash"))? {
            letter @ (b'a' | b'f' | b'n' | b'r' | b't' | b'd' | b'D' | b's' | b'S' | b'w'
            | b'W' | b'B' | b'<' | b'>') => {
                self.atom(&format!(r"(?:\{})", char::from(letter)));
            }
            b'b' => self.atom(r"(?:^|$|\b)"),
            b'e' => self.literal(0x1b),
            b'x' => self.hexadecimal()?,
            b'Q' => {
                while !self.skip(br"\E")
                    && let Some(byte) = self.next()
                {
                    self.literal(byte);
                }
            }
            digit @ b'0'..=b'9' => {
                self.highest_back_reference =
                    self.highest_back_reference.max(Some((digit - b'0').into()));
            }
            byte => self.literal(byte),
        }
        Ok(())
    }

    fn hexadecimal(&mut self) -> Outcome {
        let is_braced = self.skip(b"{");
        let code = self.number(16, if is_braced { usize::MAX } else { 2 });
        if is_braced && !self.skip(b"}") {
            return Err(invalid("Missing '}'"));
        }
        match code.unwrap_or(0).try_into() {
            Ok(byte) => self.literal(byte),
            Err(_) => self.atom(r"[^\x00-\xff]"),
        }
        Ok(())
    }

    fn brackets(&mut self) -> Outcome {
        let opening = if self.skip(b"^") { "[^" } else { "[" };
        let mut items = String::new();
        loop {
            let (first, last, rest) = match self.rest {
                [] => return Err(invalid("Missing ']'")),
                [b']', rest @ ..] if !items.is_empty() => {
                    self.rest = rest;
                    self.atom(&format!("{opening}{items}]"));
                    return Ok(());
                }
                [first, b'-', last, rest @ ..] if *last != b']' => (first, last, rest),
                [b'[', b'.' | b'=', ..] => return Err(invalid("Unknown collating element")),
                [b'[', b':', rest @ ..] => {
                    self.rest = rest;
                    let name =
                        CLASSES.into_iter().find(|name| self.skip(format!("{name}:]").as_bytes()));
                    items += &format!(
                        "[:{}:]",
                        name.ok_or_else(|| invalid("Unknown character class name"))?
                    );
                    continue;
                }
                [b'-', next, ..] if !items.is_empty() && *next != b']' => {
                    return Err(invalid("Invalid character range"));
                }
                [byte, rest @ ..] => (byte, byte, rest),
            };
            if first > last {
                return Err(invalid("Invalid character range"));
            }
            items += &format!(r"\x{first:02x}-\x{last:02x}");
            self.rest = rest;
        }
    }
}
