//! AROP. Elements that are not numbers are left out of the arithmetic and bitwise operations.

use std::ops::{BitAnd, BitOr, BitXor};

use slotwise_collections::array::{Array, Content, Run};
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::Reply;

use super::arithmetic::{Arithmetic, Total, whole_number};
use super::index::Span;
use crate::long_double::LongDouble;

enum Operation<'a> {
    Arithmetic(Arithmetic),
    Bitwise(fn(&[i64]) -> i64),
    Match(Content<'a>),
    Used,
}

impl<'a> Operation<'a> {
    fn parse(name: &[u8], rest: Args<'a>) -> Outcome<Self> {
        let operation = match (&*keyword(name), rest) {
            (b"SUM", _) => Self::Arithmetic(Arithmetic::Sum),
            (b"MIN", _) => Self::Arithmetic(Arithmetic::Min),
            (b"MAX", _) => Self::Arithmetic(Arithmetic::Max),
            (b"AND", _) => Self::Bitwise(|all| all.iter().fold(-1, BitAnd::bitand)),
            (b"OR", _) => Self::Bitwise(|all| all.iter().fold(0, BitOr::bitor)),
            (b"XOR", _) => Self::Bitwise(|all| all.iter().fold(0, BitXor::bitxor)),
            (b"USED", _) => Self::Used,
            (b"MATCH", [value]) => return Ok(Self::Match(Content::of(value))),
            (b"MATCH", _) => return Err(Error::new("ERR MATCH requires a value argument")),
            _ => return Err(Error::new("ERR unknown operation")),
        };
        rest.is_empty().then_some(operation).ok_or_else(|| Error::wrong_arity("arop"))
    }
}

pub(super) fn arop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let Span { start, end } = Span::parse(args[2], args[3])?;
    let operation = Operation::parse(args[4], &args[5..])?;
    let array = ctx.get::<Array>(args[1])?;
    let each_run = |visit: &mut dyn FnMut(Run)| {
        if let Some(array) = array {
            array.runs([start, end], visit);
        }
    };
    let mut count = 0;
    match operation {
        Operation::Arithmetic(arithmetic) => {
            let mut total = Total::EMPTY;
            each_run(&mut |run| arithmetic.take_in(&mut total, run));
            reply.bulk_or_null(total.value().map(LongDouble::to_general));
        }
        Operation::Bitwise(combine) => {
            let mut result = None;
            let mut take_in = |next| result = Some(result.map_or(next, |it| combine(&[it, next])));
            each_run(&mut |run| match run {
                Run::Numbers { digits, scale: 0 } => take_in(combine(digits)),
                _ => run.for_each(|value| whole_number(value).into_iter().for_each(&mut take_in)),
            });
            match result {
                Some(result) => reply.integer(result),
                None => reply.null(),
            }
        }
        Operation::Match(wanted) => {
            each_run(&mut |run| run.for_each(|value| count += usize::from(value == wanted)));
            reply.count(count);
        }
        Operation::Used => {
            each_run(&mut |run| run.for_each(|_| count += 1));
            reply.count(count);
        }
    }
    Ok(())
}
