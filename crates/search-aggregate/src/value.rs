//! What a row's cell holds.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Text, number};

/// The order of values is total: null, numbers, texts, lists, maps. Expressions have looser rules.
#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Number(f64),
    Text(Text),
    List(Arc<[Value]>),
    Map(Arc<[(Text, Value)]>),
    /// A value, and what a reply shows in its place: from dialect 3 on, a JSON path counts as its
    /// first match, but shows all its matches.
    Shown(Arc<(Value, Value)>),
}

impl Value {
    #[inline]
    pub fn text(bytes: impl AsRef<[u8]>) -> Self {
        Self::Text(Text::new(bytes.as_ref()))
    }

    /// The value of a NUMERIC field that a hash holds as `text`.
    pub fn numeric(text: &[u8]) -> Self {
        number::parse(text).map_or_else(|| Self::text(text), Self::Number)
    }

    pub fn shown_as(self, shown: Self) -> Self {
        Self::Shown(Arc::new((self.plain().clone(), shown)))
    }

    pub(crate) fn flag(is_true: bool) -> Self {
        Self::Number(f64::from(is_true))
    }

    /// The value that counts, which is never `Shown`.
    #[inline]
    pub fn plain(&self) -> &Self {
        match self {
            Self::Shown(pair) => &pair.0,
            _ => self,
        }
    }

    /// Of two equal values, whether this is the one to show. So the choice is not left to chance.
    pub(crate) fn shows_before(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Shown(this), Self::Shown(other)) => this.1 < other.1,
            (Self::Number(this), Self::Number(other)) => this.to_bits() < other.to_bits(),
            _ => matches!(self, Self::Shown(_)),
        }
    }

    /// A number, or a text that spells one.
    #[inline]
    pub fn to_number(&self) -> Option<f64> {
        match self.plain() {
            Self::Number(number) => Some(*number),
            Self::Text(text) => number::parse(text),
            _ => None,
        }
    }

    pub(crate) fn as_text(&self) -> Option<&Text> {
        match self.plain() {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.plain(), Self::Null)
    }

    pub(crate) fn is_true(&self) -> bool {
        match self.plain() {
            Self::Number(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            _ => false,
        }
    }

    /// The items of a list, or else the value itself.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// What the value takes beyond its own size, if it shares nothing.
    #[inline]
    pub(crate) fn heap_size(&self) -> usize {
        match self {
            Self::Null | Self::Number(_) => 0,
            Self::Text(text) => text.heap_size(),
            _ => self.size_of_parts(),
        }
    }

    fn size_of_parts(&self) -> usize {
        let whole = |value: &Self| size_of::<Self>() + value.heap_size();
        match self {
            Self::Null | Self::Number(_) | Self::Text(_) => 0,
            Self::List(items) => items.iter().map(whole).sum(),
            Self::Map(pairs) => (pairs.iter())
                .map(|(name, value)| size_of::<Text>() + name.heap_size() + whole(value))
                .sum(),
            Self::Shown(pair) => whole(&pair.0) + whole(&pair.1),
        }
    }

    fn kind_order(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Number(_) => 1,
            Self::Text(_) => 2,
            Self::List(_) => 3,
            Self::Map(_) | Self::Shown(_) => 4,
        }
    }
}

/// Makes all zeros one number, and likewise all NaNs.
#[inline]
fn canonical(number: f64) -> f64 {
    if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        fn pair((name, value): &(Text, Value)) -> (&[u8], &Value) {
            (name, value)
        }
        match (self.plain(), other.plain()) {
            (&Self::Number(a), &Self::Number(b)) => canonical(a).total_cmp(&canonical(b)),
            (Self::Text(a), Self::Text(b)) => a[..].cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            (Self::Map(a), Self::Map(b)) => a.iter().map(pair).cmp(b.iter().map(pair)),
            (a, b) => a.kind_order().cmp(&b.kind_order()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.plain() {
            Self::Null | Self::Shown(_) => state.write_u8(0),
            Self::Number(number) => state.write_u64(canonical(*number).to_bits()),
            Self::Text(text) => text.hash(state),
            Self::List(items) => items.hash(state),
            Self::Map(pairs) => pairs.hash(state),
        }
    }
}
