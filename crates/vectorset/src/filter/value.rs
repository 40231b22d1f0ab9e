//! The values of an expression, and its binary operators. No operation can fail.

use std::borrow::Cow;

use slotwise_engine::args::rounded_float;

/// Longer text is never a number.
const MAX_NUMBER_LEN: usize = 255;

#[derive(Clone)]
pub(super) enum Value<'a> {
    Null,
    /// Also the truth values, as 1 and 0.
    Number(f64),
    Text(Cow<'a, [u8]>),
    List(List<'a>),
}

/// Like a `Cow` of a slice, which would fix the lifetime of the items.
#[derive(Clone)]
pub(super) enum List<'a> {
    Owned(Vec<Value<'a>>),
    Borrowed(&'a [Value<'a>]),
}

impl<'a> List<'a> {
    fn items(&self) -> &[Value<'a>] {
        match self {
            Self::Owned(items) => items,
            Self::Borrowed(items) => items,
        }
    }
}

impl<'a> From<Vec<Value<'a>>> for List<'a> {
    fn from(items: Vec<Value<'a>>) -> Self {
        Self::Owned(items)
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::Number(truth.into())
    }
}

impl Value<'_> {
    /// The same value, made without allocating.
    pub(super) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::List(list) => Value::List(List::Borrowed(list.items())),
        }
    }

    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Number(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(_) => true,
        }
    }

    /// Zero for whatever neither is nor spells a number.
    fn to_number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) => parse_number(text).unwrap_or(0.0),
            Self::Null | Self::List(_) => 0.0,
        }
    }

    fn equals(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Null, _) | (_, Value::Null) => false,
            (Value::Text(a), Value::Text(b)) => a == b,
            _ => self.to_number() == other.to_number(),
        }
    }

    fn contains(&self, part: &Value) -> bool {
        match (self, part) {
            (Value::List(list), _) => list.items().iter().any(|item| item.equals(part)),
            (Value::Text(text), Value::Text(part)) => memchr::memmem::find(text, part).is_some(),
            _ => false,
        }
    }
}

/// A number in any of C's spellings.
pub(super) fn parse_number(text: &[u8]) -> Option<f64> {
    let mut text = Some(text).filter(|text| text.len() <= MAX_NUMBER_LEN)?;
    super::skip_space(&mut text);
    str::from_utf8(text).ok()?.parse().ok().or_else(|| rounded_float(text))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Operator {
    /// The higher, the tighter the operator binds.
    pub(super) fn precedence(self) -> u8 {
        match self {
            Self::Or => 0,
            Self::And => 1,
            Self::Equal | Self::Unequal | Self::In => 2,
            Self::Less | Self::AtMost | Self::Greater | Self::AtLeast => 2,
            Self::Add | Self::Subtract => 3,
            Self::Multiply | Self::Divide | Self::Remainder => 4,
            Self::Power => 5,
        }
    }

    pub(super) fn apply(self, left: &Value, right: &Value) -> Value<'static> {
        let compare = |test: fn(&f64, &f64) -> bool| test(&left.to_number(), &right.to_number());
        let compute = |op: fn(f64, f64) -> f64| op(left.to_number(), right.to_number());
        match self {
            Self::Or => (left.is_true() || right.is_true()).into(),
            Self::And => (left.is_true() && right.is_true()).into(),
            Self::Equal => left.equals(right).into(),
            Self::Unequal => (!left.equals(right)).into(),
            Self::In => right.contains(left).into(),
            Self::Less => compare(f64::lt).into(),
            Self::AtMost => compare(f64::le).into(),
            Self::Greater => compare(f64::gt).into(),
            Self::AtLeast => compare(f64::ge).into(),
            Self::Add => Value::Number(compute(|a, b| a + b)),
            Self::Subtract => Value::Number(compute(|a, b| a - b)),
            Self::Multiply => Value::Number(compute(|a, b| a * b)),
            Self::Divide => Value::Number(compute(|a, b| a / b)),
            Self::Remainder => Value::Number(compute(|a, b| a % b)),
            Self::Power => Value::Number(compute(f64::powf)),
        }
    }
}
