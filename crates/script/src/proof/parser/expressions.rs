//! The grammar of expressions.

use super::Parser;
use crate::proof::Proof;
use crate::proof::lexer::Token;
use crate::proof::syntax::{Expression, Form};

/// The operators that bind tighter than `and`.
const BINARY_OPERATORS: &[&str] =
    &["==", "~=", "<", ">", "<=", ">=", "..", "+", "-", "*", "/", "%", "^"];

impl<'a> Parser<'a> {
    pub(super) fn expressions(&mut self) -> Proof<Vec<Expression<'a>>> {
        self.separated(",", Self::expression)
    }

    fn expression(&mut self) -> Proof<Expression<'a>> {
        let conjunction =
            |parser: &mut Self| Ok(chain(parser.separated("and", Self::operation)?, Form::And));
        Ok(chain(self.separated("or", conjunction)?, Form::Or))
    }

    /// Precedence does not matter here: whichever operator takes an operand, it is used up.
    fn operation(&mut self) -> Proof<Expression<'a>> {
        let mut operands = vec![self.nested(Self::operand)?];
        while BINARY_OPERATORS.iter().any(|operator| self.accept(operator)) {
            operands.push(self.nested(Self::operand)?);
        }
        Ok(chain(operands, Form::Operation))
    }

    fn operand(&mut self) -> Proof<Expression<'a>> {
        let (token, line) = self.tokens[self.at];
        if matches!(token, Token::Name(_) | Token::Symbol("(") | Token::End) {
            return self.suffixed();
        }
        self.at += 1;
        let form = match token {
            Token::String(text) | Token::Number(text) => text.map_or(Form::Constant, Form::Literal),
            Token::Symbol("true") => Form::Constant,
            Token::Symbol("nil" | "false") => Form::Nil,
            Token::Symbol("...") => Form::Varargs,
            Token::Symbol("{") => self.table()?,
            Token::Symbol("function") => return self.function(Vec::new(), None),
            Token::Symbol(operator @ ("#" | "-" | "not")) => {
                let operand = self.nested(Self::operand)?;
                // `#a ^ b` is the length of `a ^ b`.
                if operator == "#" && self.peek() != Token::Symbol("^") {
                    Form::Length(operand.into())
                } else {
                    Form::Operation(vec![operand])
                }
            }
            _ => return self.unfamiliar(),
        };
        Ok(Expression { line, form })
    }

    pub(super) fn variable(&mut self) -> Proof<Expression<'a>> {
        let (line, name) = (self.line(), self.name()?);
        let form = match self.scope.iter().rfind(|(declared, _)| *declared == name) {
            Some(&(_, variable)) => {
                self.variables[variable].mentioned = true;
                Form::Local(variable)
            }
            None => Form::Global(name),
        };
        Ok(Expression { line, form })
    }

    pub(super) fn field_name(&mut self) -> Proof<Expression<'a>> {
        Ok(Expression { line: self.line(), form: Form::Literal(self.name()?) })
    }

    fn enclosed(&mut self, closer: &'static str) -> Proof<Expression<'a>> {
        let expression = self.expression()?;
        self.expect(closer)?;
        Ok(expression)
    }

    /// A name or a parenthesis, with the indexes and calls that follow it.
    pub(super) fn suffixed(&mut self) -> Proof<Expression<'a>> {
        let line = self.line();
        let at_line = |form| Expression { line, form };
        let mut expression = if self.accept("(") {
            at_line(Form::First(self.enclosed(")")?.into()))
        } else {
            self.variable()?
        };
        loop {
            expression = if self.accept(".") {
                index(expression, self.field_name()?)
            } else if self.accept("[") {
                index(expression, self.enclosed("]")?)
            } else if self.accept(":") {
                at_line(Form::Method(expression.into(), self.name()?, self.arguments()?))
            } else if let Token::String(_) | Token::Symbol("(" | "{") = self.peek() {
                at_line(Form::Call(expression.into(), self.arguments()?))
            } else {
                return Ok(expression);
            };
            self.deepen()?;
        }
    }

    fn arguments(&mut self) -> Proof<Vec<Expression<'a>>> {
        if !self.accept("(") {
            return Ok(vec![self.nested(Self::operand)?]);
        }
        if self.accept(")") {
            return Ok(Vec::new());
        }
        let arguments = self.expressions()?;
        self.expect(")")?;
        Ok(arguments)
    }

    fn table(&mut self) -> Proof<Form<'a>> {
        let mut fields = Vec::new();
        while !self.accept("}") {
            let key = if self.accept("[") {
                self.enclosed("]")?
            } else if let [(Token::Name(_), _), (Token::Symbol("="), _), ..] =
                self.tokens[self.at..]
            {
                self.field_name()?
            } else {
                Expression { line: self.line(), form: Form::Constant }
            };
            self.accept("=");
            fields.push((key, self.expression()?));
            let _ = self.accept(",") || self.accept(";");
        }
        Ok(Form::Table(fields))
    }
}

pub(super) fn index<'a>(table: Expression<'a>, key: Expression<'a>) -> Expression<'a> {
    Expression { line: table.line, form: Form::Index(table.into(), key.into()) }
}

/// One operand stands for itself.
fn chain<'a>(
    mut operands: Vec<Expression<'a>>,
    form: fn(Vec<Expression<'a>>) -> Form<'a>,
) -> Expression<'a> {
    match operands.len() {
        1 => operands.remove(0),
        _ => Expression { line: operands[0].line, form: form(operands) },
    }
}
