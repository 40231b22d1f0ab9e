//! `=>{$name: value; ...}`

use super::{Operand, Parser, integer, number};
use crate::error::{Result, SyntaxError, error, shown};
use crate::lexer::Symbol;
use crate::syntax::{Attributes, Expr, Form, VectorClause};

impl<'a> Parser<'a> {
    pub(super) fn attributes(&mut self, mut operand: Operand<'a>) -> Result<Operand<'a>> {
        self.advance();
        match operand.as_deref_mut() {
            Some(Expr { form: Form::VectorRange { vector, .. }, attributes, .. }) => {
                self.attribute_list(attributes, Some(vector))?;
            }
            Some(Expr { attributes, .. }) => self.attribute_list(attributes, None)?,
            None => self.attribute_list(&mut Attributes::default(), None)?,
        }
        Ok(operand)
    }

    pub(super) fn attribute_list(
        &mut self,
        attributes: &mut Attributes,
        mut vector: Option<&mut VectorClause<'a>>,
    ) -> Result<()> {
        self.expect(Symbol::OpenBrace)?;
        loop {
            if self.token.symbol == Symbol::Parameter {
                self.count_term()?;
                let name = self.advance().text;
                self.expect(Symbol::Colon)?;
                apply(name, self.term_value()?, attributes, vector.as_deref_mut())?;
            }
            if !self.take(Symbol::Semicolon) {
                return self.expect(Symbol::CloseBrace).map(drop);
            }
        }
    }
}

fn apply<'a>(
    name: &'a [u8],
    value: &'a [u8],
    attributes: &mut Attributes,
    vector: Option<&mut VectorClause<'a>>,
) -> Result<()> {
    let invalid = || error!(SYNTAX, "Invalid value ({}) for `{}`", shown(value), shown(name));
    match (&name.to_ascii_lowercase()[..], vector) {
        _ if value.is_empty() => return Err(invalid()),
        (b"weight", _) => {
            let weight = number(value).filter(|weight| (0.0..f64::INFINITY).contains(weight));
            attributes.weight = Some(weight.ok_or_else(invalid)?);
        }
        (b"slop", _) => {
            let slop = integer(value).filter(|&slop| slop >= -1).ok_or_else(invalid)?;
            attributes.slop = u32::try_from(slop.min(i32::MAX.into())).ok();
        }
        (b"inorder", _) => attributes.is_ordered = boolean(value).ok_or_else(invalid)?,
        (b"phonetic", _) => attributes.is_phonetic = Some(boolean(value).ok_or_else(invalid)?),
        (b"yield_distance_as", Some(vector)) => {
            if let Some(earlier) = vector.distance_name.replace(value) {
                return Err(named_twice(earlier, value));
            }
        }
        (b"ef_runtime" | b"epsilon" | b"hybrid_policy" | b"batch_size", Some(vector)) => {
            vector.options.push((name, value));
        }
        // It lets a cluster's nodes each find fewer than all neighbours. Finding all is always allowed.
        (b"shard_k_ratio", Some(_)) => check_ratio(value)?,
        _ => return Err(error!(OPTION_INVALID, "Invalid attribute {}", shown(name))),
    }
    Ok(())
}

fn boolean(text: &[u8]) -> Option<bool> {
    match &text.to_ascii_lowercase()[..] {
        b"true" | b"1" => Some(true),
        b"false" | b"0" => Some(false),
        _ => None,
    }
}

fn named_twice(first: &[u8], second: &[u8]) -> SyntaxError {
    let (first, second) = (shown(first), shown(second));
    error!(FIELD_DUP, "Distance field was specified twice for vector query: {first} and {second}")
}

fn check_ratio(value: &[u8]) -> Result<()> {
    match number(value) {
        Some(ratio) if ratio > 0.0 && ratio <= 1.0 => Ok(()),
        Some(ratio) => Err(error!(
            QUERY_BAD,
            "Invalid shard k ratio value: Shard k ratio must be greater than 0 and at most 1 (got {ratio})"
        )),
        None => Err(error!(QUERY_BAD, "Invalid shard k ratio value '{}'", shown(value))),
    }
}
