//! AROP. Elements that are not numbers are left out of the arithmetic and bitwise operations.

use std::ops::{Add, BitAnd, BitOr, BitXor};

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{DoubleText, Reply, parse_integer};

use super::index::Span;
use crate::long_double::LongDouble;

enum Operation<'a> {
    Arithmetic(fn(LongDouble, LongDouble) -> LongDouble),
    Bitwise(fn(i64, i64) -> i64),
    /// The number of elements with this value, or of all.
    Count(Option<&'a [u8]>),
}

impl<'a> Operation<'a> {
    fn parse(name: &[u8], rest: Args<'a>) -> Outcome<Self> {
        let operation = match (&*keyword(name), rest) {
            (b"SUM", _) => Self::Arithmetic(Add::add),
            (b"MIN", _) => Self::Arithmetic(|least, next| if next < least { next } else { least }),
            (b"MAX", _) => Self::Arithmetic(|most, next| if next > most { next } else { most }),
            (b"AND", _) => Self::Bitwise(BitAnd::bitand),
            (b"OR", _) => Self::Bitwise(BitOr::bitor),
            (b"XOR", _) => Self::Bitwise(BitXor::bitxor),
            (b"USED", _) => Self::Count(None),
            (b"MATCH", [value]) => return Ok(Self::Count(Some(value))),
            (b"MATCH", _) => return Err(Error::new("ERR MATCH requires a value argument")),
            _ => return Err(Error::new("ERR unknown operation")),
        };
        rest.is_empty().then_some(operation).ok_or_else(|| Error::wrong_arity("arop"))
    }
}

pub(super) fn arop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let span = Span::parse(args[2], args[3])?;
    let operation = Operation::parse(args[4], &args[5..])?;
    let values = span.elements(ctx.get(args[1])?).map(|(_, value)| value);
    match operation {
        Operation::Arithmetic(combine) => {
            let result = values.filter_map(number).reduce(combine);
            reply.bulk_or_null(result.map(LongDouble::to_general));
        }
        Operation::Bitwise(combine) => match values.filter_map(whole_number).reduce(combine) {
            Some(result) => reply.integer(result),
            None => reply.null(),
        },
        Operation::Count(None) => reply.count(values.count()),
        Operation::Count(Some(wanted)) => {
            reply.count(values.filter(|&value| value == wanted).count())
        }
    }
    Ok(())
}

fn whole_number(text: &[u8]) -> Option<i64> {
    parse_integer(text).or_else(|| number(text)?.truncate())
}

fn number(text: &[u8]) -> Option<LongDouble> {
    parse_integer(text)
        .map(LongDouble::from)
        .or_else(|| stored_double(text).map(LongDouble::from))
        .or_else(|| LongDouble::parse(text))
}

/// Redis stores a decimal as a double if that prints the same and has two bits to spare, and then
/// computes with the double. The last digits of a result show the difference.
fn stored_double(text: &[u8]) -> Option<f64> {
    let value: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let is_stored = value.to_bits().is_multiple_of(4)
        && text.contains(&b'.')
        && !text.contains(&b'e')
        && DoubleText::new(value).as_ref() == text;
    is_stored.then_some(value)
}
