//! Reads a path in one pass, never going back.
//!
//! ```text
//! steps     = ( ("." | "..") (name | "*" | brackets) | brackets )*
//! brackets  = "[" selector ("," selector)* "]"
//! selector  = quoted | "*" | integer | integer? ":" integer? (":" integer?)? | "?" any
//! any       = all ("||" all)*
//! all       = test ("&&" test)*
//! test      = "!" test | "(" any ")" | operand (comparison operand)?
//! operand   = ("@" | "$") steps | quoted | number | "true" | "false" | "null"
//! ```

use std::borrow::Cow;

use slotwise_engine::{Error, Outcome};

use super::{Comparison, Condition, Operand, Path, Query, Step};
use crate::value::Json;

const MAX_PATH_LEN: usize = 64 << 10;
/// How deep filters may nest. Each filter may go down a whole document, on the stack.
const MAX_FILTER_DEPTH: usize = 4;
/// How deep parentheses and negations may nest.
const MAX_GROUP_DEPTH: usize = 32;

/// These characters and white space end a name that is not quoted.
const PUNCTUATION: &str = ".[]()*?,'\"=!<>&|";

const COMPARISONS: [(&str, Comparison); 7] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("=~", Comparison::Matches),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

pub(super) fn parse(text: &str) -> Outcome<Path<'_>> {
    if text.len() > MAX_PATH_LEN {
        return Err(Error::new("ERR the path is longer than 64 KiB"));
    }
    // A legacy name may start with a dollar sign.
    let is_legacy = !matches!(text.as_bytes(), [b'$'] | [b'$', b'.' | b'[', ..]);
    let mut parser = Parser { len: text.len(), rest: text, filters: 0, groups: 0 };
    let mut steps = Vec::new();
    if !is_legacy || text == "." {
        parser.rest = &text[1..];
    } else if !text.starts_with('.') {
        steps.push(parser.after_dot()?);
    }
    let query = parser.query(steps)?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("'.' or '['"));
    }
    Ok(Path { text, is_legacy, query })
}

struct Parser<'a> {
    len: usize,
    rest: &'a str,
    filters: usize,
    groups: usize,
}

impl<'a> Parser<'a> {
    /// Reads the steps that follow `steps`.
    fn query(&mut self, mut steps: Vec<Step<'a>>) -> Outcome<Query<'a>> {
        loop {
            let step = if self.eat("..") {
                steps.push(Step::Descent);
                self.after_dot()
            } else if self.eat(".") {
                self.after_dot()
            } else if self.eat("[") {
                self.brackets()
            } else {
                return Ok(Query::new(steps));
            };
            steps.push(step?);
        }
    }

    fn after_dot(&mut self) -> Outcome<Step<'a>> {
        if self.eat("*") {
            return Ok(Step::Wildcard);
        }
        if self.eat("[") {
            return self.brackets();
        }
        match self.take_while(|c| !c.is_ascii_whitespace() && !PUNCTUATION.contains(c)) {
            "" => Err(self.expected("a name, '*' or '['")),
            name => Ok(Step::Name(name.into())),
        }
    }

    fn brackets(&mut self) -> Outcome<Step<'a>> {
        let step = self.list(",", Self::selector, Step::Union)?;
        self.expect("]")?;
        Ok(step)
    }

    fn selector(&mut self) -> Outcome<Step<'a>> {
        if let Some(name) = self.quoted()? {
            return Ok(Step::Name(name));
        }
        if self.eat("*") {
            return Ok(Step::Wildcard);
        }
        if self.eat("?") {
            let condition = self.nested(|parser| &mut parser.filters, MAX_FILTER_DEPTH, Self::any);
            return Ok(Step::Filter(Box::new(condition?)));
        }
        let start = self.integer()?;
        if !self.eat(":") {
            return start.map(Step::Index).ok_or_else(|| self.expected("a selector"));
        }
        let end = self.integer()?;
        let stride = if self.eat(":") { self.integer()? } else { None };
        Ok(Step::Slice { start, end, stride: stride.unwrap_or(1) })
    }

    fn any(&mut self) -> Outcome<Condition<'a>> {
        self.list("||", |parser| parser.list("&&", Self::test, Condition::All), Condition::Any)
    }

    fn test(&mut self) -> Outcome<Condition<'a>> {
        if self.eat("!") {
            return Ok(Condition::Not(Box::new(self.group(Self::test)?)));
        }
        if self.eat("(") {
            let condition = self.group(Self::any)?;
            self.expect(")")?;
            return Ok(condition);
        }
        let left = self.operand()?;
        match COMPARISONS.into_iter().find(|(sign, _)| self.eat(sign)) {
            Some((_, comparison)) => Ok(Condition::Compare(left, comparison, self.operand()?)),
            None if matches!(left, Operand::Literal(_)) => Err(self.expected("a comparison")),
            None => Ok(Condition::Exists(left)),
        }
    }

    fn operand(&mut self) -> Outcome<Operand<'a>> {
        if self.eat("@") {
            return self.query(Vec::new()).map(Operand::FromCurrent);
        }
        if self.eat("$") {
            return self.query(Vec::new()).map(Operand::FromRoot);
        }
        if let Some(text) = self.quoted()? {
            return Ok(Operand::Literal(Json::String(text.into())));
        }
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let literal = crate::parse::parse(word.to_ascii_lowercase().as_bytes());
        literal.map(Operand::Literal).map_err(|_| self.expected("a value, '@' or '$'"))
    }

    /// A backslash escapes only itself and the quote, so that `"\d"` reaches a pattern whole.
    fn quoted(&mut self) -> Outcome<Option<Cow<'a, str>>> {
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        let is_plain = |c| c != '\\' && !quote.starts_with(c);
        let mut text = Cow::Borrowed(self.take_while(is_plain));
        while self.eat_here("\\") {
            let escaped = [quote, "\\"].into_iter().find(|escaped| self.eat_here(escaped));
            text.to_mut().extend([escaped.unwrap_or("\\"), self.take_while(is_plain)]);
        }
        self.expect(quote)?;
        Ok(Some(text))
    }

    fn integer(&mut self) -> Outcome<Option<i64>> {
        self.rest = self.rest.trim_ascii_start();
        match self.take_while(|c| c.is_ascii_digit() || c == '-') {
            "" => Ok(None),
            digits => digits.parse().map(Some).map_err(|_| self.expected("a 64-bit integer")),
        }
    }

    /// One item, or several joined into one.
    fn list<T>(
        &mut self,
        separator: &str,
        item: fn(&mut Self) -> Outcome<T>,
        join: fn(Vec<T>) -> T,
    ) -> Outcome<T> {
        let first = item(self)?;
        if !self.eat(separator) {
            return Ok(first);
        }
        let mut items = vec![first, item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(join(items))
    }

    fn group(&mut self, inner: fn(&mut Self) -> Outcome<Condition<'a>>) -> Outcome<Condition<'a>> {
        self.nested(|parser| &mut parser.groups, MAX_GROUP_DEPTH, inner)
    }

    fn nested(
        &mut self,
        depth: fn(&mut Self) -> &mut usize,
        limit: usize,
        inner: fn(&mut Self) -> Outcome<Condition<'a>>,
    ) -> Outcome<Condition<'a>> {
        if *depth(self) == limit {
            return Err(Error::new("ERR the path is nested too deeply"));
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
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.eat_here(token)
    }

    fn eat_here(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Outcome {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let position = self.len - self.rest.len() + 1;
        format!("Error occurred on position {position} of the path, expected {what}").into()
    }
}
