//! Entry IDs as clients write and read them.

use slotwise_collections::stream::Id;
pub(super) use slotwise_engine::types::stream::id_text as text;
use slotwise_engine::{Args, Error, Outcome, args};
use slotwise_resp::Reply;

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");
const MAX_LEN: usize = 127;

/// `ms-seq`, or `ms` for its first ID.
pub(super) fn exact(arg: &[u8]) -> Outcome<Id> {
    completed(arg, 0)
}

/// Checks all of `args` before giving any, so that a bad one leaves the command without effect.
pub(super) fn all_exact(args: Args) -> Outcome<impl ExactSizeIterator<Item = Id>> {
    args.iter().try_for_each(|arg| exact(arg).map(drop))?;
    Ok(args.iter().map(|arg| exact(arg).unwrap_or_default()))
}

/// As [`exact`], or `-` or `+` for the extremes.
pub(super) fn position(arg: &[u8]) -> Outcome<Id> {
    extreme(arg).map_or_else(|| exact(arg), Ok)
}

/// The first ID of a range, where a leading `(` excludes the one named.
pub(super) fn range_start(arg: &[u8]) -> Outcome<Id> {
    match arg {
        [b'(', id @ ..] => {
            exact(id)?.successor().ok_or(Error::new("ERR invalid start ID for the interval"))
        }
        _ => position(arg),
    }
}

/// The last ID of a range, where `ms` alone takes in that whole millisecond.
pub(super) fn range_end(arg: &[u8]) -> Outcome<Id> {
    match arg {
        [b'(', id @ ..] => completed(id, u64::MAX)?
            .predecessor()
            .ok_or(Error::new("ERR invalid end ID for the interval")),
        _ => extreme(arg).map_or_else(|| completed(arg, u64::MAX), Ok),
    }
}

/// The ID that XADD is asked to use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Any,
    InMillisecond(u64),
    Exactly(Id),
}

impl Wanted {
    #[inline]
    pub(super) fn parse(arg: &[u8]) -> Outcome<Wanted> {
        match arg {
            b"*" => Ok(Wanted::Any),
            [ms @ .., b'-', b'*'] if arg.len() <= MAX_LEN && !ms.contains(&b'-') => {
                args::unsigned(ms).map(Wanted::InMillisecond).ok_or(INVALID)
            }
            _ => exact(arg).map(Wanted::Exactly),
        }
    }

    /// The ID of the entry that follows `last`.
    #[inline]
    pub(super) fn after(self, last: Id, now: u64) -> Outcome<Id> {
        let Some(next) = last.successor() else {
            return Err(Error::new(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            ));
        };
        match self {
            Wanted::Any => Ok(next.max(Id::new(now, 0))),
            Wanted::InMillisecond(ms) if ms >= next.ms => Ok(next.max(Id::new(ms, 0))),
            Wanted::Exactly(id) if id >= next => Ok(id),
            _ => Err(Error::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

fn extreme(arg: &[u8]) -> Option<Id> {
    match arg {
        b"-" => Some(Id::MIN),
        b"+" => Some(Id::MAX),
        _ => None,
    }
}

fn completed(arg: &[u8], missing_seq: u64) -> Outcome<Id> {
    let (ms, seq) = match arg.iter().position(|&byte| byte == b'-') {
        _ if arg.len() > MAX_LEN => (None, None),
        Some(dash) => (args::unsigned(&arg[..dash]), args::unsigned(&arg[dash + 1..])),
        None => (args::unsigned(arg), Some(missing_seq)),
    };
    ms.zip(seq).map(|(ms, seq)| Id::new(ms, seq)).ok_or(INVALID)
}

#[inline]
pub(super) fn write(reply: &mut Reply, id: Id) {
    reply.bulk_pair(id.ms, b'-', id.seq);
}
