//! Comparisons, and what stands in brackets after a field: intervals, circles, shapes and vector ranges.

use std::ops::Bound::{self, Excluded, Included};

use super::fields::Named;
use super::{Operand, Parser, error_at, number};
use crate::error::{Result, SyntaxError, error, shown};
use crate::lexer::{Comparison, Symbol, Token};
use crate::query::Relation;
use crate::syntax::{Circle, Expr, Form};

const UNITS: &[(&str, f64)] = &[("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];

const RELATIONS: &[(&str, Relation)] = &[
    ("within", Relation::Within),
    ("contains", Relation::Contains),
    ("intersects", Relation::Intersects),
    ("disjoint", Relation::Disjoint),
];

/// A number or a parameter, with what precedes it.
#[derive(Clone, Copy)]
struct Quantity<'a> {
    token: Token<'a>,
    sign: f64,
    is_exclusive: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn comparison(
        &mut self,
        field: Named,
        comparison: Comparison,
    ) -> Result<Box<Expr<'a>>> {
        self.advance();
        let quantity = self.quantity(false)?;
        let field = field.of_type("NUMERIC")?;
        let number = self.number(quantity)?;
        let (lowest, highest) = (Included(f64::NEG_INFINITY), Included(f64::INFINITY));
        let (min, max) = match comparison {
            Comparison::Equal | Comparison::NotEqual => (Included(number), Included(number)),
            Comparison::Less => (lowest, Excluded(number)),
            Comparison::AtMost => (lowest, Included(number)),
            Comparison::Greater => (Excluded(number), highest),
            Comparison::AtLeast => (Included(number), highest),
        };
        let range = Expr::new(Form::Numeric { field, min, max });
        Ok(if comparison == Comparison::NotEqual { range.negated() } else { range })
    }

    /// From the colon of `@field:[...]`.
    pub(super) fn range_clause(&mut self, field: Named) -> Result<Operand<'a>> {
        self.advance();
        self.advance();
        if !self.is_dialect_1 && matches!(self.token.symbol, Symbol::Word | Symbol::Quoted) {
            let keyword = self.advance();
            return match (self.token.symbol, self.after_next()) {
                (Symbol::Parameter, Symbol::CloseBracket) => self.shape(field, keyword),
                _ => self.vector_range(field, keyword),
            };
        }

        let first = self.quantity(true)?;
        if !self.is_dialect_1 && !first.is_exclusive && self.take(Symbol::CloseBracket) {
            let number = Included(self.number(first)?);
            return self.clause_on(field, "NUMERIC", |field| Form::Numeric {
                field,
                min: number,
                max: number,
            });
        }
        let second = self.quantity(true)?;
        if self.take(Symbol::CloseBracket) {
            let (min, max) = (self.bound(first, "lower")?, self.bound(second, "upper")?);
            return self.clause_on(field, "NUMERIC", |field| Form::Numeric { field, min, max });
        }
        if !self.is_dialect_1 && (first.is_exclusive || second.is_exclusive) {
            return Err(self.unexpected());
        }
        let circle = self.circle(first, second)?;
        self.clause_on(field, "GEO", |field| Form::Geo { field, circle })
    }

    fn circle(&mut self, longitude: Quantity<'a>, latitude: Quantity<'a>) -> Result<Circle> {
        let radius = self.quantity(self.is_dialect_1)?;
        let unit = self.term_value()?;
        self.expect(Symbol::CloseBracket)?;
        let (longitude, latitude) = (self.number(longitude)?, self.number(latitude)?);
        let radius = self.number(radius)?;
        match UNITS.iter().find(|(name, _)| unit.eq_ignore_ascii_case(name.as_bytes())) {
            None => Err(error!(SYNTAX, "Invalid GeoFilter unit")),
            _ if longitude.abs() > 180.0 || latitude.abs() > 90.0 => {
                Err(error!(SYNTAX, "Invalid GeoFilter lat/lon"))
            }
            _ if radius <= 0.0 => Err(error!(SYNTAX, "Invalid GeoFilter radius")),
            Some(&(unit, meters_in_unit)) => {
                Ok(Circle { longitude, latitude, radius, unit, meters_in_unit })
            }
        }
    }

    fn shape(&mut self, field: Named, keyword: Token) -> Result<Operand<'a>> {
        let parameter = self.advance();
        self.advance();
        let relation =
            RELATIONS.iter().find(|(name, _)| keyword.text.eq_ignore_ascii_case(name.as_bytes()));
        let Some(&(_, relation)) = relation else {
            let offset = parameter.offset;
            return Err(error!(
                SYNTAX,
                "Syntax error: Expecting a geoshape predicate at offset {offset}"
            ));
        };
        let shape = self.value(parameter)?;
        self.clause_on(field, "GEOSHAPE", |field| Form::Shape { field, relation, shape })
    }

    fn vector_range(&mut self, field: Named, keyword: Token) -> Result<Operand<'a>> {
        let radius = self.quantity(false)?;
        let parameter = self.expect(Symbol::Parameter)?;
        if !keyword.text.eq_ignore_ascii_case(b"vector_range") {
            return Err(error_at(
                "Syntax error: expecting vector similarity range command",
                keyword,
            ));
        }
        self.expect(Symbol::CloseBracket)?;
        let vector = Box::new(self.vector_clause(field, parameter)?);
        Ok(Some(Expr::new(Form::VectorRange { radius: self.number(radius)?, vector })))
    }

    fn quantity(&mut self, may_be_exclusive: bool) -> Result<Quantity<'a>> {
        let mut is_exclusive = may_be_exclusive && self.take(Symbol::OpenParen);
        let mut sign = 1.0;
        loop {
            match self.token.symbol {
                Symbol::Minus => sign = -sign,
                Symbol::OpenParen if self.is_dialect_1 => is_exclusive = true,
                Symbol::Number => break,
                Symbol::Parameter if !self.is_dialect_1 => break,
                _ => return Err(self.unexpected()),
            }
            self.advance();
        }
        Ok(Quantity { token: self.advance(), sign, is_exclusive })
    }

    fn number(&mut self, Quantity { token, sign, .. }: Quantity<'a>) -> Result<f64> {
        let text = self.value(token)?;
        number(text).map(|number| sign * number).ok_or_else(|| not_a_number(token, text))
    }

    /// A parameter may have its own parenthesis.
    fn bound(&mut self, quantity: Quantity<'a>, side: &str) -> Result<Bound<f64>> {
        let text = self.value(quantity.token)?;
        let bare = text.strip_prefix(b"(");
        let text = bare.unwrap_or(text);
        let number =
            number(text).ok_or_else(|| error!(PARSE_ARGS, "Bad {side} range: {}", shown(text)))?;
        let bound = if quantity.is_exclusive || bare.is_some() { Excluded } else { Included };
        Ok(bound(quantity.sign * number))
    }
}

pub(super) fn not_a_number(parameter: Token, value: &[u8]) -> SyntaxError {
    let (name, value) = (shown(parameter.text), shown(value));
    error!(NUMERIC_VALUE_INVALID, "Invalid numeric value ({value}) for parameter `{name}`")
}
