//! The types in which an array of numbers can be packed.
//!
//! The choice of a type must be Redis's, because clients can see it: in DUMP, in the digits that
//! are printed, and in how JSON.NUMINCRBY rounds.

use std::ops::RangeInclusive;

use half::{bf16, f16};
use serde_json::Number;

use crate::number::as_float;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Packing {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl Packing {
    // Each in order of preference.
    pub(crate) const INTEGERS: [Self; 8] =
        [Self::I8, Self::U8, Self::I16, Self::U16, Self::I32, Self::U32, Self::I64, Self::U64];
    pub(crate) const FLOATS: [Self; 4] = [Self::F16, Self::BF16, Self::F32, Self::F64];

    /// The narrowest type that holds `number`.
    pub(crate) fn of(number: &Number) -> Self {
        let choices = if number.is_f64() { &Self::FLOATS[..] } else { &Self::INTEGERS };
        *choices.iter().find(|packing| packing.holds(number)).expect("the widest holds any number")
    }

    /// The narrowest type that holds all numbers of both types. Integers and floats never mix.
    pub(crate) fn join(self, other: Self) -> Option<Self> {
        match (self.range(), other.range()) {
            (Some(left), Some(right)) => Self::INTEGERS.into_iter().find(|packing| {
                let ends = [left.start(), left.end(), right.start(), right.end()];
                packing.range().is_some_and(|range| ends.iter().all(|&end| range.contains(end)))
            }),
            (None, None) if self == other => Some(self),
            (None, None) => Some(self.max(other).max(Self::F32)),
            _ => None,
        }
    }

    /// The bytes of one element.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        self >= Self::F16
    }

    /// `None` for a float type.
    fn range(self) -> Option<RangeInclusive<i128>> {
        let count = 1 << (8 * self.width());
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some(-count / 2..=count / 2 - 1),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some(0..=count - 1),
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => None,
        }
    }

    /// Whether `number` comes back from this type unchanged.
    pub(crate) fn holds(self, number: &Number) -> bool {
        match self.range() {
            Some(range) => number.as_i128().is_some_and(|integer| range.contains(&integer)),
            None => number.is_f64() && self.round(as_float(number)).as_ref() == Some(number),
        }
    }

    /// The nearest number of this float type, or `None` if `value` is out of its range.
    pub(crate) fn round(self, value: f64) -> Option<Number> {
        self.decode(self.encode_float(value))
    }

    /// An element's bits, for a number that the type [holds](Self::holds).
    pub(crate) fn encode(self, number: &Number) -> u64 {
        number.as_i128().map_or_else(|| self.encode_float(as_float(number)), |whole| whole as u64)
    }

    fn encode_float(self, value: f64) -> u64 {
        match self {
            // `f16::from_f64` rounds differently on different processors.
            Self::F16 => f16::from_f32(value as f32).to_bits().into(),
            Self::BF16 => bf16::from_f64(value).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// `None` for the bits of an infinity or a NaN.
    pub(crate) fn decode(self, bits: u64) -> Option<Number> {
        match self {
            Self::I8 => Some((bits as i8).into()),
            Self::I16 => Some((bits as i16).into()),
            Self::I32 => Some((bits as i32).into()),
            Self::I64 => Some((bits as i64).into()),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some(bits.into()),
            Self::F16 => Number::from_f64(f16::from_bits(bits as u16).to_f64()),
            Self::BF16 => Number::from_f64(bf16::from_bits(bits as u16).to_f64()),
            Self::F32 => Number::from_f64(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::from_f64(f64::from_bits(bits)),
        }
    }
}
