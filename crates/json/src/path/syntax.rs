//! Reads a path.
//!
//! ```text
//! steps     = ( ("." | "..") (name | "*" | brackets) | brackets )*
//! brackets  = "[" selector ("," selector)* "]"
//! selector  = integer? ":" integer? (":" integer?)? | integer | quoted | "*" | "?" any
//! any       = all ("||" all)*
//! all       = test ("&&" test)*
//! test      = "!" test | "(" any ")" | operand (comparison operand)?
//! operand   = ("@" | "$") (name | "*")? steps | quoted | number | "true" | "false" | "null"
//! ```
//!
//! Each [`Dialect`] takes a part of this grammar. A path is read in Redis's dialect first, so that
//! it means what it does there, and gets Redis's error if the wider dialect refuses it too.

use std::borrow::Cow;

use serde_json::Number;
use slotwise_engine::{Error, Outcome};

use super::expected::{Expected, Token};
use super::{Comparison, Condition, Operand, Query, Step};
use crate::Origin;
use crate::value::Json;

const MAX_PATH_LEN: usize = 64 << 10;
/// How deep filters may nest. Each filter may go down a whole document, on the stack.
const MAX_FILTER_DEPTH: usize = 4;
/// How deep parentheses and negations may nest.
const MAX_GROUP_DEPTH: usize = 32;

const COMPARISONS: [(&str, Comparison); 7] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("=~", Comparison::Matches),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Redis,
    /// Adds names of any characters, other white space, lone backslashes, exponents, and unions of
    /// any selectors.
    Wide,
    /// That of Slotwise 0.1.0, for its logs. It also has `!` and strides below 1.
    Old,
}

pub(super) fn parse(text: &str, is_legacy: bool, origin: Origin) -> Outcome<Query<'_>> {
    if text.len() > MAX_PATH_LEN && origin == Origin::Client {
        return Err(Error::new("ERR the path is longer than 64 KiB"));
    }
    let read = |dialect| Parser::read(text, is_legacy, dialect);
    read(Dialect::Redis).or_else(|error| read(Dialect::Wide).map_err(|_| error))
}

/// A method that returns `None` has found nothing of its kind, and may have consumed some text.
pub(super) struct Parser<'a> {
    dialect: Dialect,
    /// The length of the path as a JSONPath, for positions.
    len: usize,
    rest: &'a str,
    expected: Expected,
    filters: usize,
    groups: usize,
    is_too_deep: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn read(text: &'a str, is_legacy: bool, dialect: Dialect) -> Outcome<Query<'a>> {
        // A legacy path stands for a JSONPath with `$` or `$.` in front.
        let rest = if is_legacy { text } else { &text[1..] };
        let lacks_dot = is_legacy && !text.starts_with('.');
        let mut parser = Self {
            dialect,
            len: rest.len() + 1 + usize::from(lacks_dot),
            rest,
            expected: Expected::default(),
            filters: 0,
            groups: 0,
            is_too_deep: false,
        };
        let first =
            if lacks_dot { parser.after_dot().map(|step| vec![step]) } else { Some(vec![]) };
        match first.map(|first| parser.query(first)) {
            Some(query) if parser.rest.is_empty() => return Ok(query),
            _ if parser.is_too_deep => return Err(Error::new("ERR the path is nested too deeply")),
            Some(_) => parser.miss(Token::End),
            None => {}
        }
        Err(parser.expected.into_error())
    }

    /// Reads as many steps as can follow `steps`.
    fn query(&mut self, mut steps: Vec<Step<'a>>) -> Query<'a> {
        loop {
            let start = self.rest;
            let is_descent = self.eat("..");
            let step = if is_descent || self.eat(".") { self.after_dot() } else { self.brackets() };
            let Some(step) = step else {
                self.rest = start;
                self.miss(if steps.is_empty() { Token::Steps } else { Token::Descent });
                return Query::new(steps);
            };
            if is_descent {
                steps.push(Step::Descent);
            }
            steps.push(step);
        }
    }

    fn after_dot(&mut self) -> Option<Step<'a>> {
        self.name_or_wildcard().or_else(|| {
            self.miss(Token::Name);
            self.miss(Token::Wildcard);
            self.brackets()
        })
    }

    fn name_or_wildcard(&mut self) -> Option<Step<'a>> {
        if self.eat("*") {
            return Some(Step::Wildcard);
        }
        let name = match self.dialect {
            Dialect::Redis => {
                self.take_while(|c| c.is_ascii_alphanumeric() || "-_`~+#%$^/:".contains(c))
            }
            _ => self.take_while(|c| !c.is_ascii_whitespace() && !".[]()*?,'\"=!<>&|".contains(c)),
        };
        (!name.is_empty()).then(|| Step::Name(name.into()))
    }

    fn brackets(&mut self) -> Option<Step<'a>> {
        self.require("[")?;
        let first = self.selector()?;
        let next: fn(&mut Self) -> Option<Step<'a>> = match first {
            _ if self.dialect != Dialect::Redis => Self::selector,
            Step::Index(_) => |parser| parser.index().map(Step::Index),
            Step::Name(_) => |parser| parser.quoted().map(Step::Name),
            _ => |_| None,
        };
        let step = self.list(first, ",", next, Step::Union)?;
        self.require("]").map(|()| step)
    }

    fn selector(&mut self) -> Option<Step<'a>> {
        let position = self.position();
        let start = self.index();
        if self.eat(":") {
            let end = self.index();
            let stride = if self.eat(":") { self.stride() } else { None };
            return Some(Step::Slice { start, end, stride: stride.unwrap_or(1) });
        }
        self.expected.add(position, Token::Slice);
        if let Some(step) = start.map(Step::Index).or_else(|| self.quoted().map(Step::Name)) {
            return Some(step);
        }
        self.miss(Token::Names);
        if self.eat("*") {
            return Some(Step::Wildcard);
        }
        self.miss(Token::Wildcard);
        self.require("?")?;
        let condition = self.nested(|parser| &mut parser.filters, MAX_FILTER_DEPTH, Self::any)?;
        Some(Step::Filter(Box::new(condition)))
    }

    fn index(&mut self) -> Option<i64> {
        let index = self.integer().map(saturated);
        if index.is_none() {
            self.miss(Token::Index);
        }
        index
    }

    fn stride(&mut self) -> Option<i64> {
        let start = self.rest;
        let stride = self.integer().map(saturated);
        let stride = stride.filter(|&stride| stride > 0 || self.dialect == Dialect::Old);
        if stride.is_none() {
            self.rest = start;
            self.miss(Token::Stride);
        }
        stride
    }

    fn any(&mut self) -> Option<Condition<'a>> {
        let first = self.all()?;
        let condition = self.list(first, "||", Self::all, Condition::Any)?;
        self.miss(Token::Connective);
        Some(condition)
    }

    fn all(&mut self) -> Option<Condition<'a>> {
        let first = self.test()?;
        self.list(first, "&&", Self::test, Condition::All)
    }

    fn test(&mut self) -> Option<Condition<'a>> {
        if self.dialect == Dialect::Old && self.eat("!") {
            return Some(Condition::Not(Box::new(self.group(Self::test)?)));
        }
        if self.eat("(") {
            let condition = self.group(Self::any)?;
            return self.require(")").map(|()| condition);
        }
        let left = self.operand(Token::Test)?;
        let Some((_, comparison)) = COMPARISONS.into_iter().find(|(sign, _)| self.eat(sign)) else {
            self.miss(Token::Comparison);
            return Some(Condition::Exists(left));
        };
        Some(Condition::Compare(left, comparison, self.operand(Token::Operand)?))
    }

    /// `token` is what an error calls the operand if it is missing.
    fn operand(&mut self, token: Token) -> Option<Operand<'a>> {
        let from = if self.eat("@") {
            Operand::FromCurrent
        } else if self.eat("$") {
            Operand::FromRoot
        } else {
            self.miss(token);
            return self.literal().map(Operand::Literal);
        };
        let first = self.name_or_wildcard();
        Some(from(self.query(first.into_iter().collect())))
    }

    fn literal(&mut self) -> Option<Json> {
        if let Some(text) = self.quoted() {
            return Some(Json::String(text.into()));
        }
        if self.dialect != Dialect::Redis {
            let word = self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            return crate::parse::parse_stored(&word.to_ascii_lowercase()).ok();
        }
        let words =
            [("true", Json::Bool(true)), ("false", Json::Bool(false)), ("null", Json::Null)];
        let word = words.into_iter().find(|(word, _)| self.eat(word));
        word.map(|(_, value)| value).or_else(|| self.decimal().map(Json::Number))
    }

    fn decimal(&mut self) -> Option<Number> {
        let start = self.rest;
        self.integer()?;
        if let [b'.', b'0'..=b'9', ..] = self.rest.as_bytes() {
            self.eat_here(".");
            self.take_while(|c| c.is_ascii_digit());
        }
        let text = &start[..start.len() - self.rest.len()];
        let float = || Number::from_f64(text.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX));
        text.parse::<i64>().ok().map(Number::from).or_else(float)
    }

    /// Consumes nothing if it fails. A backslash escapes only itself and the quote, so that `"\d"`
    /// reaches a pattern whole.
    fn quoted(&mut self) -> Option<Cow<'a, str>> {
        let start = self.skip_space();
        let quote = ["\"", "'"].into_iter().find(|quote| self.eat_here(quote))?;
        if self.dialect != Dialect::Old {
            // Redis skips spaces even here.
            self.rest = self.rest.trim_start_matches(' ');
        }
        let is_plain = |c| c != '\\' && !quote.starts_with(c);
        let mut text = Cow::Borrowed(self.take_while(is_plain));
        let mut is_valid = true;
        while self.eat_here("\\") {
            let escaped = [quote, "\\"].into_iter().find(|escaped| self.eat_here(escaped));
            is_valid &= escaped.is_some() || self.dialect != Dialect::Redis;
            text.to_mut().extend([escaped.unwrap_or("\\"), self.take_while(is_plain)]);
        }
        if is_valid && self.eat_here(quote) {
            return Some(text);
        }
        self.rest = start;
        None
    }

    /// An integer's text. Consumes nothing if it fails.
    fn integer(&mut self) -> Option<&'a str> {
        let start = self.skip_space();
        let unsigned = start.strip_prefix('-').unwrap_or(start);
        let digits = match unsigned.bytes().take_while(u8::is_ascii_digit).count() {
            0 => return None,
            _ if unsigned.starts_with('0') && self.dialect == Dialect::Redis => 1,
            digits => digits,
        };
        self.rest = &unsigned[digits..];
        Some(&start[..start.len() - self.rest.len()])
    }

    /// `first` alone, or joined with the items that follow it.
    fn list<T>(
        &mut self,
        first: T,
        separator: &str,
        item: fn(&mut Self) -> Option<T>,
        join: fn(Vec<T>) -> T,
    ) -> Option<T> {
        if !self.eat(separator) {
            return Some(first);
        }
        let mut items = vec![first, item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Some(join(items))
    }

    fn group(&mut self, inner: fn(&mut Self) -> Option<Condition<'a>>) -> Option<Condition<'a>> {
        self.nested(|parser| &mut parser.groups, MAX_GROUP_DEPTH, inner)
    }

    fn nested(
        &mut self,
        depth: fn(&mut Self) -> &mut usize,
        limit: usize,
        inner: fn(&mut Self) -> Option<Condition<'a>>,
    ) -> Option<Condition<'a>> {
        if *depth(self) == limit {
            self.is_too_deep = true;
            return None;
        }
        *depth(self) += 1;
        let condition = inner(self);
        *depth(self) -= 1;
        condition
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    /// Skips white space, and then `token` if that is next.
    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.eat_here(token)
    }

    #[inline]
    fn eat_here(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    fn require(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    /// Skips white space, and returns the text that is left.
    #[inline]
    fn skip_space(&mut self) -> &'a str {
        match self.dialect {
            Dialect::Redis => while self.eat_here(" ") {},
            _ => self.rest = self.rest.trim_ascii_start(),
        }
        self.rest
    }

    /// Where the next token starts.
    fn position(&mut self) -> usize {
        self.len - self.skip_space().len()
    }

    /// Notes that `token` could have come next.
    fn miss(&mut self, token: Token) {
        let position = self.position();
        self.expected.add(position, token);
    }
}

fn saturated(integer: &str) -> i64 {
    integer.parse().unwrap_or(if integer.starts_with('-') { i64::MIN } else { i64::MAX })
}
