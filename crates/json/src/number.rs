//! Arithmetic. A number is an integer of 64 bits, signed or not, or a finite double.

use std::cmp::Ordering;

use serde_json::Number;
use slotwise_engine::{Error, Outcome};

use crate::array::Array;
use crate::packing::Packing;
use crate::value::Json;

const OVERFLOW: Error = Error::new("ERR numeric overflow");
const NOT_A_NUMBER: Error = Error::new("ERR result is not a number");

pub(crate) fn as_float(number: &Number) -> f64 {
    number.as_f64().expect("every number has a nearest double")
}

/// Orders by value, so that 1 equals 1.0.
pub(crate) fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    match left.as_i64().zip(right.as_i64()) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => as_float(left).partial_cmp(&as_float(right)),
    }
}

pub(crate) struct Operation {
    on_integers: fn(i128, i128) -> Option<i128>,
    on_floats: fn(f64, f64) -> f64,
}

impl Operation {
    pub(crate) const ADD: Self = Self { on_integers: i128::checked_add, on_floats: |a, b| a + b };
    pub(crate) const MULTIPLY: Self =
        Self { on_integers: i128::checked_mul, on_floats: |a, b| a * b };
    pub(crate) const RAISE: Self =
        Self { on_integers: |a, b| a.checked_pow(b.try_into().ok()?), on_floats: f64::powf };

    /// The result is an integer only if both numbers are signed integers, and must then be signed
    /// too.
    pub(crate) fn apply(&self, left: &Number, right: &Number) -> Outcome<Number> {
        if !left.is_i64() || !right.is_i64() {
            return self.on_doubles(left, right).ok_or(NOT_A_NUMBER);
        }
        let result = self.on_wide_integers(left, right)?;
        if result.is_i64() { Ok(result) } else { Err(OVERFLOW) }
    }

    /// The result is an integer if both numbers are, signed or not.
    pub(crate) fn apply_unsigned_too(&self, left: &Number, right: &Number) -> Outcome<Number> {
        if left.is_f64() || right.is_f64() {
            return self.on_doubles(left, right).ok_or(NOT_A_NUMBER);
        }
        self.on_wide_integers(left, right)
    }

    /// Changes an element of a packed array, and returns its new value. Here unsigned integers stay
    /// integers too, and a float is rounded to the array's type unless it is out of that range.
    pub(crate) fn apply_packed(
        &self,
        array: &mut Array,
        index: usize,
        left: &Number,
        right: &Number,
    ) -> Outcome<Number> {
        let packing = array.packing().expect("the array is packed");
        let exact = match packing {
            Packing::F32 | Packing::F64 => self.on_doubles(left, right).ok_or(OVERFLOW)?,
            _ => self.apply_unsigned_too(left, right)?,
        };
        let fitted = if packing.is_float() {
            packing.round(as_float(&exact))
        } else {
            packing.holds(&exact).then(|| exact.clone())
        };
        match &fitted {
            Some(number) => array.overwrite(index, number.clone()),
            None => array.set(index, Json::Number(exact.clone())),
        }
        Ok(fitted.unwrap_or(exact))
    }

    fn on_wide_integers(&self, left: &Number, right: &Number) -> Outcome<Number> {
        let operands = left.as_i128().zip(right.as_i128());
        let result = operands.and_then(|(left, right)| (self.on_integers)(left, right));
        result.and_then(Number::from_i128).ok_or(OVERFLOW)
    }

    fn on_doubles(&self, left: &Number, right: &Number) -> Option<Number> {
        Number::from_f64((self.on_floats)(as_float(left), as_float(right)))
    }
}
