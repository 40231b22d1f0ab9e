//! Working out an expression's value for a row.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::functions::{Body, Call, Function};
use super::{Expression, Node, Operator};
use crate::Value;
use crate::error::{Error, Result, quoted};
use crate::meter::{BYTES_PER_WORK, Meter};
use crate::row::Cells;

/// The most bytes that functions may read and make for one row. Without a bound, a few steps that
/// each double a text would take all memory.
pub(crate) const MAX_TEXT_PER_ROW: usize = 256 << 20;
const MAX_MATCHED_TERMS: f64 = 100.0;

/// Serves all the expressions of one row.
pub(crate) struct Evaluator<'m, 'a> {
    pub(crate) meter: &'m mut Meter<'a>,
    /// What is left of [`MAX_TEXT_PER_ROW`].
    pub(crate) room: usize,
    /// Whether a missing value makes a comparison false, and is itself false to `&&` and `||`.
    pub(crate) forgives_missing: bool,
}

#[derive(Clone, Copy)]
struct Input<'r> {
    expression: &'r Expression,
    row: &'r Cells,
}

impl<'r> Input<'r> {
    fn get(self, property: usize) -> Option<&'r Value> {
        self.row.get(self.expression.slots[property])?.as_ref()
    }

    fn lacks(self, node: &Node) -> bool {
        matches!(*node, Node::Property(property) if self.get(property).is_none())
    }
}

impl Evaluator<'_, '_> {
    pub(crate) fn run(&mut self, expression: &Expression, row: &Cells) -> Result<Value> {
        self.meter.work(expression.cost)?;
        self.value(&expression.root, Input { expression, row })
    }

    fn value(&mut self, node: &Node, input: Input) -> Result<Value> {
        match node {
            Node::Literal(value) => Ok(value.clone()),
            &Node::Property(property) => input
                .get(property)
                .cloned()
                .ok_or_else(|| missing(&input.expression.properties[property])),
            Node::Not(inner) => Ok(Value::flag(!self.value(inner, input)?.is_true())),
            Node::Chain(first, rest) => {
                let mut left = self.operand(first, rest[0].0, input)?;
                for (operator, right) in rest {
                    left = Some(self.operate(left.as_ref(), *operator, right, input)?);
                }
                Ok(left.expect("a chain has an operator"))
            }
            Node::Call(function, arguments) => self.call(function, arguments, input),
        }
    }

    /// `None` for a missing value that is forgiven.
    fn operand(&mut self, node: &Node, operator: Operator, input: Input) -> Result<Option<Value>> {
        if self.forgives_missing && operator.arithmetic().is_none() && input.lacks(node) {
            return Ok(None);
        }
        self.value(node, input).map(Some)
    }

    fn operate(
        &mut self,
        left: Option<&Value>,
        operator: Operator,
        right: &Node,
        input: Input,
    ) -> Result<Value> {
        if matches!(operator, Operator::And | Operator::Or) {
            let mut is_true = left.is_some_and(Value::is_true);
            if is_true == (operator == Operator::And) {
                is_true = self.operand(right, operator, input)?.is_some_and(|it| it.is_true());
            }
            return Ok(Value::flag(is_true));
        }
        let (Some(left), Some(right)) = (left, self.operand(right, operator, input)?) else {
            return Ok(Value::flag(false));
        };
        self.meter.work((left.heap_size() + right.heap_size()) / BYTES_PER_WORK)?;
        let Some(arithmetic) = operator.arithmetic() else {
            return operator.holds(compare(left, &right)).map(Value::flag);
        };
        match (left.to_number(), right.to_number()) {
            (Some(left), Some(right)) => Ok(Value::Number(arithmetic(left, right))),
            _ => Err(Error::new("NUMERIC_VALUE_INVALID", "Invalid numeric value")),
        }
    }

    fn call(&mut self, function: &Function, nodes: &[Node], input: Input) -> Result<Value> {
        match function.body {
            Body::Exists if input.lacks(&nodes[0]) => Ok(Value::flag(false)),
            Body::Exists => self.value(&nodes[0], input).map(|_| Value::flag(true)),
            Body::Case => {
                let branch = if self.value(&nodes[0], input)?.is_true() { 1 } else { 2 };
                self.value(&nodes[branch], input)
            }
            Body::MatchedTerms => {
                let most = nodes.first().map(|node| self.value(node, input)).transpose()?;
                let most = most.and_then(|most| most.to_number()).filter(|&most| most >= 1.0);
                let most = most.unwrap_or(MAX_MATCHED_TERMS).min(MAX_MATCHED_TERMS) as usize;
                let terms =
                    input.expression.matched_terms.and_then(|slot| input.row[slot].as_ref());
                Ok(match terms.map(Value::items) {
                    None | Some([]) => Value::Null,
                    Some(terms) => Value::List(terms.iter().take(most).cloned().collect()),
                })
            }
            Body::Plain(body) => {
                let mut arguments = SmallVec::<[Value; 3]>::new();
                for node in nodes {
                    let argument = self.value(node, input)?;
                    self.spend(&argument)?;
                    arguments.push(argument);
                }
                let result = body(&Call { name: function.name, arguments: &arguments })?;
                self.spend(&result).map(|()| result)
            }
        }
    }

    fn spend(&mut self, value: &Value) -> Result<()> {
        let size = value.heap_size();
        self.room = self.room.checked_sub(size).ok_or_else(|| {
            let megabytes = MAX_TEXT_PER_ROW >> 20;
            Error::limit(format_args!("The functions of one row handle at most {megabytes} MB"))
        })?;
        self.meter.work(size / BYTES_PER_WORK)
    }
}

fn missing(name: &[u8]) -> Error {
    Error::new(
        "VALUE_NOT_FOUND",
        format_args!(
            "Could not find the value for a parameter name, consider using EXISTS if applicable for {}",
            quoted(name)
        ),
    )
}

impl Operator {
    fn arithmetic(self) -> Option<fn(f64, f64) -> f64> {
        Some(match self {
            Self::Add => |a, b| a + b,
            Self::Subtract => |a, b| a - b,
            Self::Multiply => |a, b| a * b,
            Self::Divide => |a, b| a / b,
            Self::Remainder => |a, b| a % b,
            Self::Power => f64::powf,
            _ => return None,
        })
    }

    /// Whether a comparison is true of operands in that order.
    fn holds(self, order: Option<Ordering>) -> Result<bool> {
        Ok(match (self, order) {
            (Self::Equal, _) => order == Some(Ordering::Equal),
            (Self::Unequal, _) => order != Some(Ordering::Equal),
            (_, None) => {
                return Err(Error::new("NUMERIC_VALUE_INVALID", "Error converting string"));
            }
            (Self::Less, Some(order)) => order.is_lt(),
            (Self::AtMost, Some(order)) => order.is_le(),
            (Self::Greater, Some(order)) => order.is_gt(),
            (_, Some(order)) => order.is_ge(),
        })
    }
}

/// Beside a number, a text counts as the number that it spells. `None` if it spells none.
/// As in Redis, NaN equals every number.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left.plain(), right.plain()) {
        (Value::Number(_), Value::Number(_) | Value::Text(_))
        | (Value::Text(_), Value::Number(_)) => {
            Some(left.to_number()?.partial_cmp(&right.to_number()?).unwrap_or(Ordering::Equal))
        }
        (Value::List(left), Value::List(right)) => {
            let mut orders = left.iter().zip(&right[..]).map(|(left, right)| compare(left, right));
            let first_difference = orders.find(|&order| order != Some(Ordering::Equal));
            first_difference.unwrap_or(Some(left.len().cmp(&right.len())))
        }
        _ => Some(left.cmp(right)),
    }
}
