//! INCREX: an increment within bounds and a change of expiry, as a rate limiter needs in one step.

use std::ops::RangeInclusive;

use slotwise_config::Events;
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, Context, Error, Outcome, keyword};
use slotwise_resp::{Reply, parse_integer};

use super::counters::{float_in, integer_in};
use super::expiry::{Expiry, ExpiryOption};
use super::get::delete_and_propagate;
use super::set::propagate_as_set;
use crate::long_double::LongDouble;
use crate::time_unit::TimeUnit;

const OVERFLOW: Error = Error::new("ERR applied increment would overflow");

/// What differs between BYINT and BYFLOAT.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: &str;
    /// Completes "LBOUND is not".
    const DESCRIPTION: &str;

    fn parse(text: &[u8]) -> Option<Self>;
    fn stored_in(item: Option<&Item>) -> Outcome<Self>;
    fn limits() -> RangeInclusive<Self>;
    fn checked_add(self, other: Self) -> Option<Self>;
    fn checked_sub(self, other: Self) -> Option<Self>;
    fn with_text(self, take: impl FnOnce(&[u8]));
    fn write(self, reply: &mut Reply);

    fn argument(name: &str, text: &[u8]) -> Outcome<Self> {
        Self::parse(text).ok_or_else(|| format!("ERR {name} is not {}", Self::DESCRIPTION).into())
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: &str = "incrby";
    const DESCRIPTION: &str = "an integer or out of range";

    fn parse(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn stored_in(item: Option<&Item>) -> Outcome<Self> {
        integer_in(item)
    }

    fn limits() -> RangeInclusive<Self> {
        Self::MIN..=Self::MAX
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_text(self, take: impl FnOnce(&[u8])) {
        take(itoa::Buffer::new().format(self).as_bytes());
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: &str = "incrbyfloat";
    const DESCRIPTION: &str = "a valid float";

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn stored_in(item: Option<&Item>) -> Outcome<Self> {
        let value = float_in(item)?;
        if value.is_finite() { Ok(value) } else { Err(Error::new("ERR value cannot be Infinity")) }
    }

    fn limits() -> RangeInclusive<Self> {
        -Self::largest()..=Self::largest()
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        Number::checked_add(self, -other)
    }

    fn with_text(self, take: impl FnOnce(&[u8])) {
        take(self.to_string().as_bytes());
    }

    fn write(self, reply: &mut Reply) {
        self.with_text(|digits| reply.decimal(digits));
    }
}

#[derive(Clone, Copy)]
enum Increment {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    increment: Option<Increment>,
    saturates: bool,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    expiry: Option<ExpiryOption<'a>>,
    /// ENX: a key that has an expiry keeps it.
    keeps_running_expiry: bool,
}

impl<'a> Options<'a> {
    /// Unlike SET's, none of these options may be repeated.
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let (mut options, mut args) = (Self::default(), args.iter().copied());
        while let Some(arg) = args.next() {
            let mut operand = || args.next().ok_or(Error::SYNTAX);
            let persists = matches!(options.expiry, Some(ExpiryOption::Clear));
            match &*keyword(arg) {
                b"BYINT" if options.increment.is_none() => {
                    options.increment =
                        Some(Increment::Integer(Number::argument("Increment", operand()?)?));
                }
                b"BYFLOAT" if options.increment.is_none() => {
                    let increment = LongDouble::argument("Increment", operand()?)?;
                    if !increment.is_finite() {
                        return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    options.increment = Some(Increment::Float(increment));
                }
                b"SATURATE" if !options.saturates => options.saturates = true,
                b"LBOUND" if options.lower.is_none() => options.lower = Some(operand()?),
                b"UBOUND" if options.upper.is_none() => options.upper = Some(operand()?),
                b"ENX" if !options.keeps_running_expiry && !persists => {
                    options.keeps_running_expiry = true
                }
                b"PERSIST" if options.expiry.is_none() && !options.keeps_running_expiry => {
                    options.expiry = Some(ExpiryOption::Clear);
                }
                word => match TimeUnit::of_option(word) {
                    Some(unit) if options.expiry.is_none() => {
                        options.expiry = Some(ExpiryOption::Timed(unit, operand()?))
                    }
                    _ => return Err(Error::SYNTAX),
                },
            }
        }
        Ok(options)
    }

    fn bounds<N: Number>(&self) -> Outcome<RangeInclusive<N>> {
        let (least, most) = N::limits().into_inner();
        let lower = self.lower.map_or(Ok(least), |text| N::argument("LBOUND", text))?;
        let upper = self.upper.map_or(Ok(most), |text| N::argument("UBOUND", text))?;
        if lower > upper {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok(lower..=upper)
    }
}

pub(super) fn increx(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let options = Options::parse(&args[2..])?;
    match options.increment.unwrap_or(Increment::Integer(1)) {
        Increment::Integer(increment) => add(ctx, args[1], increment, &options, reply),
        Increment::Float(increment) => add(ctx, args[1], increment, &options, reply),
    }
}

fn add<N: Number>(
    ctx: &mut Context,
    key: &[u8],
    increment: N,
    options: &Options,
    reply: &mut Reply,
) -> Outcome {
    let bounds = options.bounds::<N>()?;
    if options.keeps_running_expiry && options.expiry.is_none() {
        return Err(Error::new("ERR ENX flag requires an expiration"));
    }
    let expiry = options.expiry.unwrap_or(ExpiryOption::Keep).resolve(ctx, "increx")?;
    let is_past = expiry.is_past(ctx);
    let mut entry = ctx.entry(key);
    let old = N::stored_in(entry.item())?;
    let old_expiry = entry.item().and_then(Item::expiry);
    let expiry =
        if options.keeps_running_expiry && old_expiry.is_some() { Expiry::Keep } else { expiry };

    reply.array(2);
    let new = match old.checked_add(increment) {
        Some(sum) if bounds.contains(&sum) => sum,
        _ if !options.saturates => {
            old.write(reply);
            N::ZERO.write(reply);
            return Ok(());
        }
        sum if sum.map_or(increment < N::ZERO, |sum| sum < *bounds.start()) => *bounds.start(),
        _ => *bounds.end(),
    };
    new.write(reply);
    new.checked_sub(old).ok_or(OVERFLOW)?.write(reply);

    if is_past && expiry != Expiry::Keep {
        delete_and_propagate(ctx, key);
        return Ok(());
    }
    new.with_text(|text| entry.update_string(text));
    entry.set_expiry(expiry.after(old_expiry));
    ctx.changed(key, Events::STRING, N::EVENT);
    match expiry {
        Expiry::At(_) => ctx.notify(key, Events::GENERIC, "expire"),
        Expiry::Clear if old_expiry.is_some() => ctx.notify(key, Events::GENERIC, "persist"),
        Expiry::Clear | Expiry::Keep => {}
    }
    if ctx.logs_writes() {
        new.with_text(|text| propagate_as_set(ctx, key, text, expiry));
    }
    Ok(())
}
