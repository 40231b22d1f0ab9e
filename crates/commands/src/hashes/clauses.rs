//! The arguments around `FIELDS numfields ...`.
//!
//! Three groups of commands read them in three ways, each with error texts of its own.

use slotwise_engine::args::{self, Args, keyword};
use slotwise_engine::types::hash::MAX_EXPIRY;
use slotwise_engine::{Context, Error, Outcome};
use slotwise_resp::parse_integer;

use crate::time_unit::TimeUnit;

const FIELDS_TWICE: Error = Error::new("ERR FIELDS keyword specified multiple times");
const FIELDS_MISSING: Error = Error::new("ERR missing FIELDS argument");

/// The Unix time in milliseconds that `arg` stands for.
pub(super) fn read_time(ctx: &Context, unit: TimeUnit, arg: &[u8], command: &[u8]) -> Outcome<u64> {
    let time = args::integer(arg)?;
    if time < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    match unit.to_unix_millis(time, ctx.now()).map(i64::cast_unsigned) {
        Some(at @ ..=MAX_EXPIRY) => Ok(at),
        // Valkey allows later times, beyond the year 4199.
        Some(_) if ctx.is_replaying() => Ok(MAX_EXPIRY),
        _ => Err(Error::join(&[
            b"ERR invalid expire time in '",
            &command.to_ascii_lowercase(),
            b"' command",
        ])),
    }
}

/// Reads `key FIELDS numfields field [field ...]`, with nothing else allowed.
pub(super) fn only_fields<'a>(args: Args<'a>) -> Outcome<Args<'a>> {
    let names = &args[4..];
    if !args[2].eq_ignore_ascii_case(b"FIELDS") {
        return Err(Error::new(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    match parse_integer(args[3]) {
        None | Some(..=0) => Err(Error::new("ERR Number of fields must be a positive integer")),
        Some(count) if count as usize == names.len() => Ok(names),
        Some(_) => {
            Err(Error::new("ERR The `numfields` parameter must match the number of arguments"))
        }
    }
}

/// Takes `numfields`, and that many groups of `width` arguments, off the front of `rest`.
fn take_counted<'a>(
    rest: &mut Args<'a>,
    width: usize,
    bad_count: &'static str,
) -> Outcome<Args<'a>> {
    let count = rest.split_off_first().and_then(|count| parse_integer(count));
    let count =
        count.filter(|count| (1..=i32::MAX.into()).contains(count)).ok_or(Error::new(bad_count))?;
    rest.split_off(..count as usize * width).ok_or(Error::new("ERR wrong number of arguments"))
}

fn unknown(arg: &[u8]) -> Error {
    let text = arg.split(|&byte| byte == 0).next().unwrap_or_default();
    Error::join(&[b"ERR unknown argument: ", text])
}

/// Which fields the HEXPIRE family changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Always,
    HasNone,
    HasOne,
    Later,
    Sooner,
    /// XX together with LT, which only Valkey accepts.
    HasOneAndSooner,
}

impl Condition {
    pub(super) fn allows(self, old: Option<u64>, new: u64) -> bool {
        match self {
            Self::Always => true,
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Sooner => old.is_none_or(|old| new < old),
            Self::HasOneAndSooner => old.is_some_and(|old| new < old),
        }
    }

    /// Both conditions as one, if they can be given together.
    fn and(self, other: Self, is_replayed: bool) -> Option<Self> {
        match (self, other) {
            _ if self == Self::Always || self == other => Some(other),
            // Redis takes one condition, but Valkey sends its replicas XX with GT or LT.
            _ if !is_replayed => None,
            (Self::HasOne, Self::Later) | (Self::Later, Self::HasOne) => Some(Self::Later),
            (Self::HasOne | Self::Sooner | Self::HasOneAndSooner, Self::HasOne | Self::Sooner) => {
                Some(Self::HasOneAndSooner)
            }
            _ => None,
        }
    }
}

/// Reads what follows the time in the HEXPIRE family: a condition and the fields, in any order.
pub(super) fn condition_and_fields<'a>(
    ctx: &Context,
    mut rest: Args<'a>,
) -> Outcome<(Condition, Args<'a>)> {
    let (mut chosen, mut names) = (Some(Condition::Always), None);
    while let Some(word) = rest.split_off_first() {
        let condition = match &*keyword(word) {
            b"FIELDS" if names.is_some() => return Err(FIELDS_TWICE),
            b"FIELDS" if rest.len() < 2 => {
                return Err(Error::new(
                    "ERR FIELDS requires at least numfields and one field argument",
                ));
            }
            b"FIELDS" => {
                names = Some(take_counted(
                    &mut rest,
                    1,
                    "ERR Parameter `numFields` should be greater than 0",
                )?);
                continue;
            }
            b"NX" => Condition::HasNone,
            b"XX" => Condition::HasOne,
            b"GT" => Condition::Later,
            b"LT" => Condition::Sooner,
            _ => return Err(unknown(word)),
        };
        chosen = chosen.and_then(|chosen| chosen.and(condition, ctx.is_replaying()));
    }
    let names = names.ok_or(FIELDS_MISSING)?;
    Ok((chosen.ok_or(Error::new("ERR Multiple condition flags specified"))?, names))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Get,
    Set,
}

#[derive(Clone, Copy)]
pub(super) enum Lifetime {
    Until(u64),
    /// HGETEX's PERSIST.
    Forever,
    /// HSETEX's KEEPTTL.
    Unchanged,
}

/// The arguments of HGETEX and HSETEX, which may come in any order.
pub(super) struct Clauses<'a> {
    /// Names for HGETEX; names and values for HSETEX.
    pub(super) items: Args<'a>,
    pub(super) lifetime: Option<Lifetime>,
    /// FXX or FNX.
    pub(super) must_exist: Option<bool>,
}

impl<'a> Clauses<'a> {
    pub(super) fn parse(ctx: &Context, args: Args<'a>, dialect: Dialect) -> Outcome<Self> {
        let (command, width, untimed_option, untimed) = match dialect {
            Dialect::Get => ("hgetex", 1, "PERSIST", Lifetime::Forever),
            Dialect::Set => ("hsetex", 2, "KEEPTTL", Lifetime::Unchanged),
        };
        let (mut items, mut lifetime, mut must_exist) = (None, None, None);
        let mut rest = &args[2..];
        while let Some(word) = rest.split_off_first() {
            let option = &*keyword(word);
            let unit = TimeUnit::of_option(option);
            match option {
                b"FIELDS" if items.is_some() => return Err(FIELDS_TWICE),
                b"FIELDS" if rest.is_empty() => return Err(Error::wrong_arity(command)),
                b"FIELDS" => {
                    items = Some(take_counted(&mut rest, width, "ERR invalid number of fields")?)
                }
                b"FNX" | b"FXX" if dialect == Dialect::Set => {
                    if must_exist.replace(option == b"FXX").is_some() {
                        return Err(Error::new(
                            "ERR Only one of FXX or FNX arguments can be specified",
                        ));
                    }
                }
                _ if unit.is_none() && option != untimed_option.as_bytes() => {
                    return Err(unknown(word));
                }
                // Valkey passes a repeated option on to its replicas, and only the last one counts.
                _ if lifetime.is_some() && !ctx.is_replaying() => {
                    let options = format!("EX, PX, EXAT, PXAT or {untimed_option}");
                    return Err(
                        format!("ERR Only one of {options} arguments can be specified").into()
                    );
                }
                _ => {
                    lifetime = Some(match unit {
                        Some(unit) => {
                            let time = rest
                                .split_off_first()
                                .ok_or(Error::new("ERR missing expire time"))?;
                            read_time(ctx, unit, time, args[0]).map(Lifetime::Until)
                        }
                        None => Ok(untimed),
                    });
                    if !ctx.is_replaying() && lifetime.as_ref().is_some_and(Result::is_err) {
                        break;
                    }
                }
            }
        }
        let lifetime = lifetime.transpose()?;
        Ok(Self { items: items.ok_or(FIELDS_MISSING)?, lifetime, must_exist })
    }
}
