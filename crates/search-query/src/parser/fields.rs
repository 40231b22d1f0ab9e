//! Clauses that name a field.
//!
//! From dialect 2, a field that is unknown or of the wrong type is an error. In dialect 1 its clause
//! matches nothing, except that a range or tags of an unknown field drop out of the query.

use super::{Operand, Parser, error_at};
use crate::error::Result;
use crate::lexer::{Symbol, Token};
use crate::schema::{Field, FieldId, Kind};
use crate::syntax::{Expr, Form};
use crate::words;

/// A field's name in a query, and the field if there is one.
#[derive(Clone, Copy)]
pub(super) struct Named<'a> {
    token: Token<'a>,
    found: Option<(FieldId, &'a Field)>,
}

impl Named<'_> {
    /// The field, if it is of the type that FT.CREATE calls `expected`.
    pub(super) fn of_type(&self, expected: &str) -> Result<FieldId> {
        match self.found {
            Some((id, field)) if type_name(&field.kind) == expected => Ok(id),
            _ => Err(error_at(&format!("Expected a {expected} field"), self.token)),
        }
    }
}

impl<'a> Parser<'a> {
    pub(super) fn field_clause(&mut self) -> Result<Operand<'a>> {
        let field = self.field()?;
        match (self.token.symbol, self.after_next()) {
            (Symbol::Comparison(comparison), _) => self.comparison(field, comparison).map(Some),
            (Symbol::Colon, Symbol::OpenBrace) => self.tag_clause(field),
            (Symbol::Colon, Symbol::OpenBracket) => self.range_clause(field),
            _ => {
                let names = self.field_list(field)?;
                self.is_in_text_field = !self.is_dialect_1;
                let text = self.expression(self.precedence().field)?;
                self.is_in_text_field = false;
                // As in Redis, an error in the text comes before one of the fields' types.
                let fields = self.text_fields(&names)?;
                Ok(text.map(|text| text.within(&fields)))
            }
        }
    }

    pub(super) fn field(&mut self) -> Result<Named<'a>> {
        let token = self.expect(Symbol::Field)?;
        self.look_up(token)
    }

    fn look_up(&mut self, token: Token<'a>) -> Result<Named<'a>> {
        self.fields += 1;
        self.count_term()?;
        match self.schema.field(&words::unescape(token.text)) {
            None if !self.is_dialect_1 => Err(error_at("Unknown field", token)),
            found => Ok(Named { token, found }),
        }
    }

    /// The rest of `@a|b|c:`.
    fn field_list(&mut self, first: Named<'a>) -> Result<Vec<Named<'a>>> {
        let mut names = vec![first];
        while self.take(Symbol::Bar) {
            if self.token.is_parameter {
                return Err(self.unexpected());
            }
            let token = self.term()?;
            names.push(self.look_up(token)?);
        }
        self.expect(Symbol::Colon)?;
        Ok(names)
    }

    fn text_fields(&self, names: &[Named]) -> Result<Vec<FieldId>> {
        let fields = names.iter().map(|name| name.of_type("TEXT"));
        let mut fields: Vec<_> = match self.is_dialect_1 {
            true => fields.flatten().collect(),
            false => fields.collect::<Result<_>>()?,
        };
        fields.sort_unstable();
        fields.dedup();
        Ok(fields)
    }

    fn tag_clause(&mut self, field: Named<'a>) -> Result<Operand<'a>> {
        self.advance();
        let kind = field.found.map(|(_, field)| &field.kind);
        let patterns =
            self.tags(matches!(kind, Some(Kind::Tag { is_case_sensitive: true, .. })))?;
        self.clause_on(field, "TAG", |field| Form::Tag { field, patterns })
    }

    pub(super) fn clause_on(
        &self,
        field: Named,
        expected_type: &str,
        form: impl FnOnce(FieldId) -> Form<'a>,
    ) -> Result<Operand<'a>> {
        match field.of_type(expected_type) {
            Ok(id) => Ok(Some(Expr::new(form(id)))),
            Err(_) if self.is_dialect_1 => Ok(field.found.map(|_| Expr::new(Form::Nothing))),
            Err(error) => Err(error),
        }
    }

    pub(super) fn is_at_missing(&self) -> bool {
        !(self.is_dialect_1 || self.is_in_text_field)
            && self.token.symbol == Symbol::Word
            && self.token.text.eq_ignore_ascii_case(b"ismissing")
            && self.after_next() == Symbol::OpenParen
    }

    /// `ismissing(@field)`
    pub(super) fn missing(&mut self) -> Result<Box<Expr<'a>>> {
        self.advance();
        self.advance();
        let Named { token, found } = self.field()?;
        self.expect(Symbol::CloseParen)?;
        match found {
            Some((id, field)) if field.indexes_missing => Ok(Expr::new(Form::Missing(id))),
            _ => {
                Err(error_at("'ismissing' requires defining the field with 'INDEXMISSING'", token))
            }
        }
    }
}

fn type_name(kind: &Kind) -> &'static str {
    match kind {
        Kind::Text { .. } => "TEXT",
        Kind::Tag { .. } => "TAG",
        Kind::Numeric => "NUMERIC",
        Kind::Geo => "GEO",
        Kind::GeoShape { .. } => "GEOSHAPE",
        Kind::Vector(_) => "VECTOR",
    }
}
