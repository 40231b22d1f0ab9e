//! VSIM's FILTER: an expression such as `.year >= 1980 and .genre in ["drama", "crime"]`, over the
//! top-level fields of an element's attributes.
//!
//! An expression is compiled to postfix steps, so neither compiling nor running it recurses.

mod attributes;
mod tokens;
mod value;

use tokens::{Token, Tokens};
use value::{Operator, Value};

/// Why text is no expression.
#[derive(Debug, PartialEq, Eq)]
pub struct SyntaxError<'a> {
    /// The text after a bad token. For any other fault, the whole text.
    pub near: &'a [u8],
}

enum Step<'a> {
    Constant(Value<'a>),
    Field(&'a [u8]),
    Not,
    Apply(Operator),
}

impl Step<'_> {
    fn operands(&self) -> usize {
        match self {
            Self::Constant(_) | Self::Field(_) => 0,
            Self::Not => 1,
            Self::Apply(_) => 2,
        }
    }

    /// Whether this pending step takes the operand that lies between it and the operator `next`.
    fn binds_before(&self, next: Operator) -> bool {
        match self {
            Self::Apply(Operator::Power) => next != Operator::Power,
            Self::Apply(operator) => operator.precedence() >= next.precedence(),
            _ => true,
        }
    }
}

pub struct Filter<'a> {
    /// Run on a stack, the steps never lack an operand, and leave one value.
    steps: Vec<Step<'a>>,
}

impl<'a> Filter<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, SyntaxError<'a>> {
        // To Redis, the expression is a C string.
        let end = memchr::memchr(0, text).unwrap_or(text.len());
        let tokens = Tokens::split(&text[..end]).map_err(|rest| SyntaxError {
            near: if rest.is_empty() && end == text.len() { text } else { rest },
        })?;
        let steps = postfix(tokens).filter(|steps| {
            let after = |depth: usize, step: &Step| Some(depth.checked_sub(step.operands())? + 1);
            steps.iter().try_fold(0, after) == Some(1)
        });
        Ok(Self { steps: steps.ok_or(SyntaxError { near: &text[..end] })? })
    }

    /// False if any field that the expression names is missing, an object, or not well formed.
    pub fn accepts(&self, attributes: &[u8]) -> bool {
        self.evaluate(attributes).is_some_and(|value| value.is_true())
    }

    fn evaluate<'v>(&'v self, attributes: &'v [u8]) -> Option<Value<'v>> {
        let mut stack: Vec<Value> = Vec::new();
        for step in &self.steps {
            let value = match step {
                Step::Constant(constant) => constant.borrowed(),
                Step::Field(name) => attributes::field(attributes, name)?,
                Step::Not => (!stack.pop()?.is_true()).into(),
                Step::Apply(operator) => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    operator.apply(&left, &right)
                }
            };
            stack.push(value);
        }
        stack.pop()
    }
}

/// Dijkstra's shunting yard. `None` if the parentheses do not match.
fn postfix(tokens: Vec<Token>) -> Option<Vec<Step>> {
    let (mut steps, mut pending) = (Vec::new(), Vec::<Step>::new());
    // For each open parenthesis, how many steps were pending outside it.
    let mut opened = Vec::new();
    for token in tokens {
        match token {
            Token::Constant(value) => steps.push(Step::Constant(value)),
            Token::Field(name) => steps.push(Step::Field(name)),
            Token::Open => opened.push(pending.len()),
            Token::Close => steps.extend(pending.drain(opened.pop()?..).rev()),
            Token::Not => {
                // As in Redis, `not` ends an earlier `not`, which so gets no operand in `not not .a`.
                let is_inside = pending.len() > opened.last().copied().unwrap_or(0);
                steps.extend(pending.pop_if(|step| is_inside && matches!(step, Step::Not)));
                pending.push(Step::Not);
            }
            Token::Operator(operator) => {
                let inside = pending[opened.last().copied().unwrap_or(0)..].iter().rev();
                let ready = inside.take_while(|step| step.binds_before(operator)).count();
                steps.extend(pending.drain(pending.len() - ready..).rev());
                pending.push(Step::Apply(operator));
            }
        }
    }
    steps.extend(pending.into_iter().rev());
    opened.is_empty().then_some(steps)
}

/// Removes the longest prefix of `text` whose bytes all pass `test`, and returns it.
fn take_while<'a>(text: &mut &'a [u8], test: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|&&byte| test(byte)).count());
    taken
}

/// Skips white space as C knows it.
fn skip_space(text: &mut &[u8]) {
    take_while(text, |byte| matches!(byte, b' ' | b'\t'..=b'\r'));
}

/// Skips white space, and then `wanted` if that is next.
fn skip_past(text: &mut &[u8], wanted: u8) -> bool {
    skip_space(text);
    text.strip_prefix(&[wanted]).inspect(|rest| *text = rest).is_some()
}

/// Removes a string in the quotes that `text` starts with, and returns what is between the quotes,
/// escapes and all. A string with no end takes all of `text`.
fn take_quoted<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (&quote, inside) = std::mem::take(text).split_first()?;
    let mut end = 0;
    while *inside.get(end)? != quote {
        end += if inside[end] == b'\\' { 2 } else { 1 };
    }
    *text = &inside[end + 1..];
    Some(&inside[..end])
}

#[cfg(test)]
mod tests;
