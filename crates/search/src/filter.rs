//! An index's FILTER: an expression that says which keys under its prefixes it is to have.

use slotwise_engine::Outcome;
use slotwise_search_aggregate::{Expression, Value};

use crate::definition::Definition;
use crate::fields::{Content, Selector, Stored, View};

pub(crate) struct Filter {
    expression: Expression,
    /// One for each of the expression's properties.
    selectors: Vec<Selector>,
}

impl Filter {
    pub(crate) fn new(text: &[u8], definition: &Definition) -> Outcome<Self> {
        let expression = Expression::parse(text).map_err(|error| error.to_string())?;
        let selectors =
            expression.properties().iter().map(|name| Selector::named(definition, name));
        Ok(Self { selectors: selectors.collect(), expression })
    }

    pub(crate) fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    pub(crate) fn admits(&self, stored: &Stored) -> bool {
        let values: Vec<_> = self.selectors.iter().map(|it| stored.get(it).map(value)).collect();
        self.expression.accepts(&values)
    }
}

/// As in Redis, a hash's field is text whatever its type in the schema, and a boolean is 1 or 0.
fn value(content: Content) -> Value {
    let Some(text) = content.text(false) else { return Value::Null };
    match content.first_node(false).map(|node| node.view()) {
        Some(View::Bool(_) | View::Integer(_) | View::Float(_)) => Value::numeric(&text),
        _ => Value::text(text),
    }
}
