//! AROP. Elements that are not numbers are left out of the arithmetic and bitwise operations.

use std::ops::{BitAnd, BitOr, BitXor};

use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{DoubleText, Reply, parse_integer};

use super::index::Span;
use crate::long_double::LongDouble;

enum Operation<'a> {
    Arithmetic(Arithmetic),
    Bitwise(fn(i64, i64) -> i64),
    /// The number of elements with this value, or of all.
    Count(Option<&'a [u8]>),
}

#[derive(Clone, Copy)]
enum Arithmetic {
    Sum,
    Min,
    Max,
}

impl Arithmetic {
    /// A long double holds any 64-bit integer. So the leading integers are combined as such, which is
    /// ten times as fast and gives the same result.
    fn reduce<'v>(self, mut values: impl Iterator<Item = &'v [u8]>) -> Option<LongDouble> {
        let mut whole = None;
        let first_other = values.find(|text| {
            let next = parse_integer(text);
            let result =
                next.and_then(|next| whole.map_or(Some(next), |it| self.of_integers(it, next)));
            whole = result.or(whole);
            result.is_none()
        });
        let others = first_other.into_iter().chain(values).filter_map(number);
        whole.map(LongDouble::from).into_iter().chain(others).reduce(|a, b| self.of(a, b))
    }

    fn of_integers(self, so_far: i64, next: i64) -> Option<i64> {
        match self {
            Self::Sum => so_far.checked_add(next),
            Self::Min => Some(so_far.min(next)),
            Self::Max => Some(so_far.max(next)),
        }
    }

    fn of(self, so_far: LongDouble, next: LongDouble) -> LongDouble {
        match self {
            Self::Sum => so_far + next,
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            Self::Min | Self::Max => so_far,
        }
    }
}

impl<'a> Operation<'a> {
    fn parse(name: &[u8], rest: Args<'a>) -> Outcome<Self> {
        let operation = match (&*keyword(name), rest) {
            (b"SUM", _) => Self::Arithmetic(Arithmetic::Sum),
            (b"MIN", _) => Self::Arithmetic(Arithmetic::Min),
            (b"MAX", _) => Self::Arithmetic(Arithmetic::Max),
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
        Operation::Arithmetic(arithmetic) => {
            reply.bulk_or_null(arithmetic.reduce(values).map(LongDouble::to_general));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_give_what_long_doubles_would() {
        let texts = ["0", "-7", "12", "9223372036854775807", "-9223372036854775808", "0.1", "word"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let values: Vec<_> =
                (0..rng.usize(..6)).map(|_| texts[rng.usize(..7)].as_bytes()).collect();
            for operation in [Arithmetic::Sum, Arithmetic::Min, Arithmetic::Max] {
                let plain =
                    values.iter().copied().filter_map(number).reduce(|a, b| operation.of(a, b));
                let result = operation.reduce(values.iter().copied());
                assert!(result == plain, "{values:?}");
            }
        }
    }
}
