//! `=>[KNN count @field $vector option value ... AS name]`

use super::fields::Named;
use super::ranges::not_a_number;
use super::{Parser, error_at, integer};
use crate::error::{Result, error};
use crate::lexer::{Symbol, Token};
use crate::syntax::{Attributes, VectorClause};

/// Redis's limit. The results are bounded by the index anyway.
const MAX_COUNT: u64 = 1 << 58;

impl<'a> Parser<'a> {
    pub(super) fn is_at_nearest(&self) -> bool {
        !self.is_dialect_1 && self.after_next() == Symbol::OpenBracket
    }

    pub(super) fn nearest(&mut self) -> Result<(usize, VectorClause<'a>)> {
        self.expect(Symbol::OpenBracket)?;
        let keyword = self.expect(Symbol::Word)?;
        let count = self.count()?;
        let field = self.field()?;
        let parameter = self.expect(Symbol::Parameter)?;
        if !keyword.text.eq_ignore_ascii_case(b"knn") {
            return Err(error_at("Syntax error: Expecting Vector Similarity command", keyword));
        }

        let mut options = Vec::new();
        let mut distance_name = None;
        while self.token.symbol == Symbol::Word && distance_name.is_none() {
            self.count_term()?;
            let (name, value) = (self.advance().text, self.term_value()?);
            match name.eq_ignore_ascii_case(b"as") {
                true => distance_name = Some(value),
                false => options.push((name, value)),
            }
        }
        self.expect(Symbol::CloseBracket)?;

        let mut clause =
            VectorClause { options, distance_name, ..self.vector_clause(field, parameter)? };
        if self.take(Symbol::Arrow) {
            self.attribute_list(&mut Attributes::default(), Some(&mut clause))?;
        }
        Ok((count, clause))
    }

    fn count(&mut self) -> Result<usize> {
        let count = match self.token.symbol {
            Symbol::Number if self.token.text.iter().all(u8::is_ascii_digit) => {
                integer(self.advance().text).unwrap_or(i64::MAX).unsigned_abs()
            }
            _ => {
                let token = self.expect(Symbol::Parameter)?;
                let value = self.value(token)?;
                let count = integer(value).and_then(|count| u64::try_from(count).ok());
                count.ok_or_else(|| not_a_number(token, value))?
            }
        };
        if count > MAX_COUNT {
            return Err(error!(
                QUERY_BAD,
                "Error parsing vector similarity query: query KNN K parameter is too large, must not exceed {MAX_COUNT}"
            ));
        }
        Ok(usize::try_from(count).unwrap_or(usize::MAX))
    }

    pub(super) fn vector_clause(
        &mut self,
        field: Named,
        parameter: Token<'a>,
    ) -> Result<VectorClause<'a>> {
        Ok(VectorClause {
            field: field.of_type("VECTOR")?,
            parameter: parameter.text,
            vector: self.value(parameter)?,
            options: Vec::new(),
            distance_name: None,
        })
    }
}
