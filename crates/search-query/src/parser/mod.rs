//! Reads a query's tokens into a tree, by precedence climbing.
//!
//! Redis's grammars give every token a precedence, and so has this one. An operand goes on for as
//! long as the next token binds more tightly than the operator before it. Since AND has no token of
//! its own, that makes its reach depend on what follows: in dialect 2, `-a b` negates `a`, but
//! `-a b*` negates both. Applications lean on such things, so [`Parser::binding`] has them all.

mod attributes;
mod fields;
mod ranges;
mod text;
mod vectors;

use std::collections::BTreeMap;

use crate::error::{Result, SyntaxError, error, shown};
use crate::lexer::{Lexer, Symbol, Token};
use crate::schema::Schema;
use crate::syntax::{Expr, Form, Tree};
use crate::{MAX_DEPTH, MAX_SIZE, MAX_TERMS, ParseOptions, words};

/// `None` for a stop word, which drops out of whatever holds it.
type Operand<'a> = Option<Box<Expr<'a>>>;

/// How tightly tokens and operators bind. Of two that are equal, the left one wins.
struct Precedence {
    optional: u8,
    not: u8,
    field: u8,
    and: u8,
    or: u8,
    /// For the third and later alternatives of a union that has only words so far. In dialect 2 it
    /// yields to a field, so `a | b | c @n:[1 2]` filters all three, and `a | b @n:[1 2]` only `b`.
    or_of_words: u8,
}

const DIALECT_1: Precedence =
    Precedence { optional: 1, not: 3, field: 5, and: 6, or: 7, or_of_words: 7 };
const DIALECT_2: Precedence =
    Precedence { or: 1, or_of_words: 2, optional: 4, not: 4, and: 5, field: 7 };

pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The next token.
    token: Token<'a>,
    schema: &'a Schema,
    params: BTreeMap<&'a [u8], &'a [u8]>,
    is_dialect_1: bool,
    keeps_stop_words: bool,
    /// From dialect 2, only words may follow `@field:`.
    is_in_text_field: bool,
    depth: usize,
    /// How many times a field has been named.
    fields: usize,
    terms: usize,
    /// Of the query and of the parameters that have been filled in.
    size: usize,
}

impl<'a> Parser<'a> {
    pub(crate) fn parse(
        text: &'a [u8],
        schema: &'a Schema,
        options: &ParseOptions<'a>,
    ) -> Result<Tree<'a>> {
        let is_dialect_1 = options.dialect < 2;
        let mut parser = Self {
            lexer: Lexer::new(text, is_dialect_1),
            token: Lexer::new(b"", is_dialect_1).next_token(),
            schema,
            params: options.params.iter().copied().collect(),
            is_dialect_1,
            keeps_stop_words: options.keeps_stop_words,
            is_in_text_field: false,
            depth: 0,
            fields: 0,
            terms: 0,
            size: 0,
        };
        parser.count_bytes(text.len())?;
        parser.advance();
        parser.query()
    }

    fn query(&mut self) -> Result<Tree<'a>> {
        let root = if self.token.symbol == Symbol::End {
            None
        } else if self.take_star()? {
            Some(Expr::new(Form::Everything))
        } else {
            self.expression(0)?
        };
        let nearest = match !self.is_dialect_1 && self.take(Symbol::Arrow) {
            true => Some(self.nearest()?),
            false => None,
        };
        self.expect(Symbol::End)?;
        Ok(Tree { root, nearest })
    }

    /// `*` can only be a whole query or a whole filter. From dialect 2 it may be in parentheses.
    fn take_star(&mut self) -> Result<bool> {
        let (mut ahead, mut token, mut parentheses) = (self.lexer.clone(), self.token, 0);
        while token.symbol == Symbol::OpenParen && !self.is_dialect_1 {
            (token, parentheses) = (ahead.next_token(), parentheses + 1);
        }
        if token.symbol != Symbol::Star {
            return Ok(false);
        }
        self.lexer = ahead;
        self.advance();
        for _ in 0..parentheses {
            self.expect(Symbol::CloseParen)?;
        }
        Ok(true)
    }

    /// An operand of an operator that has the precedence `floor`.
    fn expression(&mut self, floor: u8) -> Result<Operand<'a>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let (fields_before, mut is_union) = (self.fields, false);
        let mut left = self.operand()?;
        while self.binding() > floor {
            left = match self.token.symbol {
                Symbol::Arrow if self.depth == 1 && self.is_at_nearest() => break,
                Symbol::Arrow => self.attributes(left)?,
                Symbol::Bar => {
                    self.advance();
                    let has_fields =
                        self.fields > fields_before || self.token.symbol == Symbol::Field;
                    let Precedence { or, or_of_words, .. } = *self.precedence();
                    let right =
                        self.expression(if is_union && !has_fields { or_of_words } else { or })?;
                    is_union = true;
                    join(left, right, Expr::or)
                }
                _ => join(left, self.expression(self.precedence().and)?, Expr::and),
            };
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        if self.take(Symbol::OpenParen) {
            let inner = self.expression(0)?;
            self.expect(Symbol::CloseParen)?;
            Ok(inner)
        } else if self.take(Symbol::Minus) {
            Ok(self.expression(self.precedence().not)?.map(Expr::negated))
        } else if self.take(Symbol::Tilde) {
            let child = self.expression(self.precedence().optional)?;
            Ok(child.map(|child| Expr::new(Form::Optional(child))))
        } else if self.token.symbol == Symbol::Field && !self.is_in_text_field {
            self.field_clause()
        } else if self.is_at_missing() {
            self.missing().map(Some)
        } else {
            self.text()
        }
    }

    fn precedence(&self) -> &'static Precedence {
        if self.is_dialect_1 { &DIALECT_1 } else { &DIALECT_2 }
    }

    /// The precedence of the next token, on the scale of [`Precedence`], or 0 if it ends every expression.
    fn binding(&self) -> u8 {
        use Symbol::*;
        if self.is_dialect_1 {
            match self.token.symbol {
                Tilde => 1,
                Quote => 2,
                Minus => 3,
                Word | StopWord | Number | Prefix | Suffix | Infix | Percent | OpenParen => 4,
                Field => 5,
                Bar => 7,
                Arrow => 8,
                _ => 0,
            }
        } else {
            match self.token.symbol {
                Bar => 1,
                Field if self.is_in_text_field => 0,
                Field => 2,
                Word | Quoted | OpenParen => 3,
                Tilde | Minus => 4,
                Arrow => 6,
                Number | Prefix | Suffix | Infix | Percent | Parameter | Wildcard => 8,
                _ => 0,
            }
        }
    }

    fn advance(&mut self) -> Token<'a> {
        let mut next = self.lexer.next_token();
        if self.is_dialect_1 && next.symbol == Symbol::Word && self.is_stop_word(next.text) {
            next.symbol = Symbol::StopWord;
        }
        std::mem::replace(&mut self.token, next)
    }

    fn after_next(&self) -> Symbol {
        self.lexer.clone().next_token().symbol
    }

    fn take(&mut self, symbol: Symbol) -> bool {
        let is_next = self.token.symbol == symbol;
        if is_next {
            self.advance();
        }
        is_next
    }

    fn expect(&mut self, symbol: Symbol) -> Result<Token<'a>> {
        if self.token.symbol == symbol { Ok(self.advance()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> SyntaxError {
        error_at("Syntax error", self.token)
    }

    fn is_stop_word(&self, word: &[u8]) -> bool {
        !self.keeps_stop_words && words::is_stop_word(self.schema, &words::lower(word))
    }

    /// The token's text, or the value of the parameter that it names.
    fn value(&mut self, token: Token<'a>) -> Result<&'a [u8]> {
        if !token.is_parameter {
            return Ok(token.text);
        }
        let Some(&value) = self.params.get(token.text) else {
            return Err(error!(PARAM_NOT_FOUND, "Parameter not found `{}`", shown(token.text)));
        };
        self.count_bytes(value.len())?;
        Ok(value)
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.size += bytes;
        if self.size > MAX_SIZE {
            return Err(error!(LIMIT_OVER, "The query and its parameters exceed {MAX_SIZE} bytes"));
        }
        Ok(())
    }

    fn count_term(&mut self) -> Result<()> {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(error!(LIMIT_OVER, "The query has more than {MAX_TERMS} terms"));
        }
        Ok(())
    }

    fn leaf(&mut self, form: Form<'a>) -> Result<Box<Expr<'a>>> {
        self.count_term()?;
        Ok(Expr::new(form))
    }
}

fn join<'a>(
    left: Operand<'a>,
    right: Operand<'a>,
    both: fn(Box<Expr<'a>>, Box<Expr<'a>>) -> Box<Expr<'a>>,
) -> Operand<'a> {
    match (left, right) {
        (Some(left), Some(right)) => Some(both(left, right)),
        (left, right) => left.or(right),
    }
}

fn error_at(message: &str, token: Token) -> SyntaxError {
    error!(SYNTAX, "{message} at offset {} near {}", token.offset, shown(token.text))
}

pub(crate) fn too_deep() -> SyntaxError {
    error!(SYNTAX, "Parser stack overflow. A query can be nested {MAX_DEPTH} levels deep")
}

/// As C's `strtod` reads all of a text, but never NaN.
pub(crate) fn number(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| !number.is_nan())
}

pub(crate) fn integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}
