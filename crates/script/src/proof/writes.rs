//! Can a library's functions change a table that outlives a call?
//!
//! Only an assignment to a field, three functions of `table`, and the globals that the proof shuns
//! change a table. Such a write is private if its target is a variable of the very same function
//! that holds nothing but a table constructed there. A table that the top level has left behind is
//! never that, whoever made it, because no function is still running when the top level ends.

use super::prover::is_harmless_global;
use super::syntax::{Expression, Form, Function, Program, Statement, VariableId};

/// The line of a write that is not private, if any function has one.
pub(super) fn first_shared(program: &Program) -> Option<u32> {
    let mut is_private = vec![false; program.variables.len()];
    let lines = program.functions.iter().filter_map(|function| {
        let own = || constructed(function).filter(|&id| !program.variables[id].reassigned);
        own().for_each(|id| is_private[id] = true);
        let line = Writes(&is_private).in_body(&function.body);
        own().for_each(|id| is_private[id] = false);
        line
    });
    lines.min()
}

/// The variables that a function declares with a table constructor.
fn constructed(function: &Function) -> impl Iterator<Item = VariableId> {
    let declarations = function.body.iter().filter_map(|statement| match statement {
        Statement::Declare(variables, values) => Some(variables.iter().zip(values)),
        _ => None,
    });
    declarations
        .flatten()
        .filter(|(_, value)| matches!(value.form, Form::Table(_)))
        .map(|(&variable, _)| variable)
}

/// Searches one function, given which variables are private to it.
struct Writes<'a>(&'a [bool]);

impl Writes<'_> {
    fn is_private(&self, table: &Expression) -> bool {
        matches!(table.form, Form::Local(variable) if self.0[variable])
    }

    fn in_body(&self, body: &[Statement]) -> Option<u32> {
        body.iter().find_map(|statement| match statement {
            Statement::Declare(_, values) | Statement::Iterate(_, values) => self.in_any(values),
            Statement::Store(Expression { form: Form::Index(table, _), line })
                if !self.is_private(table) =>
            {
                Some(*line)
            }
            Statement::Store(expression) | Statement::Evaluate(expression) => {
                self.in_one(expression)
            }
        })
    }

    fn in_any<'e>(&self, all: impl IntoIterator<Item = &'e Expression<'e>>) -> Option<u32> {
        all.into_iter().find_map(|one| self.in_one(one))
    }

    fn in_one(&self, expression: &Expression) -> Option<u32> {
        match &expression.form {
            Form::Global(name) => {
                (*name == b"table" || !is_harmless_global(name)).then_some(expression.line)
            }
            Form::Index(table, key) => match table_function(expression) {
                Some(b"concat" | b"getn" | b"maxn") => None,
                _ => self.in_any([&**table, key]),
            },
            Form::Call(callee, arguments) => match (table_function(callee), arguments.first()) {
                (Some(b"insert" | b"remove" | b"sort"), Some(table)) if self.is_private(table) => {
                    self.in_any(arguments)
                }
                _ => self.in_one(callee).or_else(|| self.in_any(arguments)),
            },
            Form::Table(fields) => self.in_any(fields.iter().flat_map(|(key, value)| [key, value])),
            Form::First(inner) | Form::Length(inner) => self.in_one(inner),
            Form::And(operands) | Form::Or(operands) | Form::Operation(operands) => {
                self.in_any(operands)
            }
            Form::Literal(_)
            | Form::Constant
            | Form::Varargs
            | Form::Local(_)
            | Form::Function(_) => None,
        }
    }
}

/// The name in `table.name`.
fn table_function<'a>(expression: &Expression<'a>) -> Option<&'a [u8]> {
    let Form::Index(table, key) = &expression.form else {
        return None;
    };
    match (&table.form, &key.form) {
        (Form::Global(b"table"), Form::Literal(name)) => Some(name),
        _ => None,
    }
}
