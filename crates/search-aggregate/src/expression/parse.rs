//! Parsing an expression, by precedence climbing.

use indexmap::IndexSet;

use super::functions::{Body, Function};
use super::tokens::{Token, Tokens, unescape};
use super::{Expression, Node, Operator};
use crate::error::{Error, Result, quoted};
use crate::{Text, Value};

const MAX_LEN: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

/// The precedence of comparisons. `!` binds less tightly, so `!@a == 1` is `!(@a == 1)`.
const COMPARISON: u8 = 2;

impl Operator {
    fn precedence(self) -> u8 {
        match self {
            Self::Or => 0,
            Self::And => 1,
            Self::Add | Self::Subtract => 3,
            Self::Multiply | Self::Divide | Self::Remainder => 4,
            Self::Power => 5,
            _ => COMPARISON,
        }
    }
}

pub(super) fn parse(text: &[u8]) -> Result<Expression> {
    if text.len() > MAX_LEN {
        return Err(Error::limit(format_args!("An expression has at most {MAX_LEN} bytes")));
    }
    let mut parser = Parser {
        tokens: Tokens::new(text),
        properties: IndexSet::default(),
        has_matched_terms: false,
        operands: 0,
    };
    let root = parser.chain(0, 0)?;
    parser.expect(Token::End)?;
    Ok(Expression {
        root,
        slots: (0..parser.properties.len()).collect(),
        properties: parser.properties.into_iter().collect(),
        has_matched_terms: parser.has_matched_terms,
        matched_terms: None,
        cost: parser.operands,
    })
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    properties: IndexSet<Text, ahash::RandomState>,
    has_matched_terms: bool,
    operands: usize,
}

impl Parser<'_> {
    fn expect(&mut self, token: Token) -> Result<()> {
        if self.tokens.accept(token) { Ok(()) } else { Err(self.tokens.unexpected()) }
    }

    /// Operands, joined by operators whose precedence is at least `lowest`.
    fn chain(&mut self, lowest: u8, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(Error::limit(format_args!("An expression nests at most {MAX_DEPTH} deep")));
        }
        let (first, mut rest) = (self.operand(depth)?, Vec::<(Operator, Node)>::new());
        while let Token::Operator(operator) = self.tokens.current
            && operator.precedence() >= lowest
        {
            let precedence = operator.precedence();
            let follows_comparison = rest.last().is_some_and(|it| it.0.precedence() == COMPARISON);
            if precedence == COMPARISON && follows_comparison {
                return Err(self.tokens.unexpected());
            }
            self.tokens.advance();
            let lowest = if operator == Operator::Power { precedence } else { precedence + 1 };
            rest.push((operator, self.chain(lowest, depth + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Node::Chain(first.into(), rest) })
    }

    fn operand(&mut self, depth: usize) -> Result<Node> {
        self.operands += 1;
        let is_negative = self.tokens.accept(Token::Operator(Operator::Subtract));
        let is_signed = is_negative || self.tokens.accept(Token::Operator(Operator::Add));
        let node = match self.tokens.current {
            Token::Number(number) => {
                Node::Literal(Value::Number(if is_negative { -number } else { number }))
            }
            _ if is_signed => return Err(self.tokens.unexpected()),
            Token::Text(text) => Node::Literal(Value::text(unescape(text))),
            Token::Property(name) => {
                Node::Property(self.properties.insert_full(Text::new(&unescape(name))).0)
            }
            Token::Symbol(b"NULL") => Node::Literal(Value::Null),
            Token::Symbol(name) => return self.call(name, depth),
            Token::Not => {
                self.tokens.advance();
                return Ok(Node::Not(self.chain(COMPARISON, depth + 1)?.into()));
            }
            Token::Open => {
                self.tokens.advance();
                let inner = self.chain(0, depth + 1)?;
                return self.expect(Token::Close).map(|()| inner);
            }
            _ => return Err(self.tokens.unexpected()),
        };
        self.tokens.advance();
        Ok(node)
    }

    fn call(&mut self, name: &[u8], depth: usize) -> Result<Node> {
        self.tokens.advance();
        if !self.tokens.accept(Token::Open) {
            return Err(Error::new("EXPR", format_args!("Unknown symbol '{}'", quoted(name))));
        }
        let mut arguments = Vec::new();
        while !self.tokens.accept(Token::Close) {
            if !arguments.is_empty() {
                self.expect(Token::Comma)?;
            }
            arguments.push(self.chain(0, depth + 1)?);
        }
        let function = Function::find(name, arguments.len())?;
        self.has_matched_terms |= matches!(function.body, Body::MatchedTerms);
        Ok(Node::Call(function, arguments))
    }
}
