//! The expressions of APPLY and FILTER, and of an index's FILTER.

mod dates;
mod evaluate;
mod functions;
mod geo;
mod parse;
mod strings;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::ControlFlow;

pub(crate) use evaluate::{Evaluator, MAX_TEXT_PER_ROW};
use functions::Function;

use crate::error::Result;
use crate::meter::{Budget, Meter};
use crate::row::Slot;
use crate::scope::{Scope, not_in_pipeline};
use crate::{Text, Value};

#[derive(Debug, Clone)]
pub struct Expression {
    root: Node,
    properties: Vec<Text>,
    /// One for each property.
    slots: Vec<Slot>,
    has_matched_terms: bool,
    matched_terms: Option<Slot>,
    /// The work of evaluating it, apart from that on long texts.
    cost: usize,
}

#[derive(Debug, Clone)]
enum Node {
    Literal(Value),
    /// By its position among the expression's properties.
    Property(usize),
    Not(Box<Node>),
    /// Operators that apply from left to right. So a long sum is no deeper than a short one.
    Chain(Box<Node>, Vec<(Operator, Node)>),
    Call(&'static Function, Vec<Node>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Expression {
    pub fn parse(text: &[u8]) -> Result<Self> {
        parse::parse(text)
    }

    /// The names that it uses, each once and without the `@`.
    pub fn properties(&self) -> &[Text] {
        &self.properties
    }

    /// `values` has one for each of the [`properties`](Self::properties).
    pub fn evaluate(&self, values: &[Option<Value>]) -> Result<Value> {
        self.evaluate_alone(values, false)
    }

    /// Whether a key with these `values` passes an index's FILTER. There a comparison with a missing
    /// value is false, and an error keeps the key out.
    pub fn accepts(&self, values: &[Option<Value>]) -> bool {
        self.evaluate_alone(values, true).is_ok_and(|value| value.is_true())
    }

    fn evaluate_alone(&self, values: &[Option<Value>], forgives_missing: bool) -> Result<Value> {
        let (budget, mut pace) = (Budget::new(0), || ControlFlow::Continue(()));
        let meter = &mut Meter::new(&budget, &mut pace);
        Evaluator { meter, room: MAX_TEXT_PER_ROW, forgives_missing }.run(self, values)
    }

    /// Has the expression read the rows of `scope`.
    pub(crate) fn bind(&mut self, scope: &mut Scope) -> Result<()> {
        for (name, slot) in self.properties.iter().zip(&mut self.slots) {
            *slot = scope.find(name)?.ok_or_else(|| not_in_pipeline(name))?;
        }
        if self.has_matched_terms {
            self.matched_terms = scope.matched_terms()?;
        }
        Ok(())
    }
}
