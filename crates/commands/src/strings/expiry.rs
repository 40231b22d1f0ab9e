//! The options that say when a string expires.

use std::mem::discriminant;

use slotwise_engine::{Context, Error, Outcome, args};

use crate::time_unit::TimeUnit;

/// An option as it was given. The option's time is read only once the rest of the command is known
/// good.
#[derive(Clone, Copy)]
pub(super) enum ExpiryOption<'a> {
    Keep,
    Clear,
    Timed(TimeUnit, &'a [u8]),
}

/// What a write does to a key's expiry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expiry {
    Keep,
    Clear,
    /// In Unix milliseconds.
    At(u64),
}

impl ExpiryOption<'_> {
    /// Fills `chosen`. An option may be repeated, and then the last counts, but two kinds clash.
    pub(super) fn choose(self, chosen: &mut Option<Self>) -> Outcome {
        let agrees = match (chosen.replace(self), self) {
            (None, _) => true,
            (Some(Self::Timed(earlier, _)), Self::Timed(unit, _)) => earlier == unit,
            (Some(earlier), _) => discriminant(&earlier) == discriminant(&self),
        };
        if agrees { Ok(()) } else { Err(Error::SYNTAX) }
    }

    pub(super) fn resolve(self, ctx: &Context, command: &str) -> Outcome<Expiry> {
        let (unit, time) = match self {
            Self::Keep => return Ok(Expiry::Keep),
            Self::Clear => return Ok(Expiry::Clear),
            Self::Timed(unit, time) => (unit, args::integer(time)?),
        };
        match unit.to_unix_millis(time, ctx.now()) {
            Some(at) if time > 0 => Ok(Expiry::At(at.cast_unsigned())),
            _ => Err(format!("ERR invalid expire time in '{command}' command").into()),
        }
    }
}

impl Expiry {
    pub(super) fn is_past(self, ctx: &Context) -> bool {
        matches!(self, Self::At(at) if at <= ctx.expiry_clock())
    }

    /// The expiry that follows `current`.
    pub(super) fn after(self, current: Option<u64>) -> Option<u64> {
        match self {
            Self::Keep => current,
            Self::Clear => None,
            Self::At(at) => Some(at),
        }
    }

    /// The options that have this effect whenever they are replayed.
    pub(super) fn spell(self, take: impl FnOnce(&[&[u8]])) {
        match self {
            Self::Keep => take(&[b"KEEPTTL"]),
            Self::Clear => take(&[]),
            Self::At(at) => take(&[b"PXAT", itoa::Buffer::new().format(at).as_bytes()]),
        }
    }
}
