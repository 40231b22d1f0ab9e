//! Adding members and changing their scores.

use slotwise_collections::sorted_set::SortedSet;
use slotwise_config::Events;
use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::{pack_limits, write_score};

/// Which members an addition may touch, and how.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions {
    pub(crate) only_new: bool,
    pub(crate) only_existing: bool,
    /// Whether the reply counts members with a new score, too.
    pub(crate) count_changed: bool,
    only_greater: bool,
    only_less: bool,
    increment: bool,
}

impl Conditions {
    /// The score that a member is to have, or `None` if it is to be left alone.
    #[inline]
    fn apply(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else {
            return (!self.only_existing).then_some(given);
        };
        let new = if self.increment { old + given } else { given };
        let refused =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!refused).then_some(new)
    }

    fn check(self, pairs: usize) -> Outcome {
        if self.only_new && self.only_existing {
            Err(Error::new("ERR XX and NX options at the same time are not compatible"))
        } else if u8::from(self.only_new) + u8::from(self.only_greater) + u8::from(self.only_less)
            > 1
        {
            Err(Error::new("ERR GT, LT, and/or NX options at the same time are not compatible"))
        } else if self.increment && pairs > 1 {
            Err(Error::new("ERR INCR option supports a single increment-element pair"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn zadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    parse_and_add(ctx, args, Conditions::default(), reply)
}

pub(super) fn zincrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    parse_and_add(ctx, args, Conditions { increment: true, ..Conditions::default() }, reply)
}

fn parse_and_add(
    ctx: &mut Context,
    args: Args,
    mut conditions: Conditions,
    reply: &mut Reply,
) -> Outcome {
    let mut rest = &args[2..];
    while let [option, tail @ ..] = rest
        && option.first().is_some_and(u8::is_ascii_alphabetic)
    {
        match &*keyword(option) {
            b"NX" => conditions.only_new = true,
            b"XX" => conditions.only_existing = true,
            b"GT" => conditions.only_greater = true,
            b"LT" => conditions.only_less = true,
            b"CH" => conditions.count_changed = true,
            b"INCR" => conditions.increment = true,
            _ => break,
        }
        rest = tail;
    }
    let (pairs @ [_, ..], []) = rest.as_chunks() else {
        return Err(Error::SYNTAX);
    };
    conditions.check(pairs.len())?;

    let parse = |&[score, member]: &[_; 2]| Ok((member, args::float(score)?));
    match pairs {
        [pair] => add(ctx, args[1], conditions, &[parse(pair)?], reply),
        _ => add(
            ctx,
            args[1],
            conditions,
            &pairs.iter().map(parse).collect::<Outcome<Vec<_>>>()?,
            reply,
        ),
    }
}

/// Gives members their scores, as far as `conditions` allow, and replies as ZADD does.
pub(crate) fn add(
    ctx: &mut Context,
    key: &[u8],
    conditions: Conditions,
    entries: &[(&[u8], f64)],
    reply: &mut Reply,
) -> Outcome {
    let (limits, hint) = (pack_limits(ctx), ctx.sorted_set_hint());
    let set = if conditions.only_existing {
        ctx.get_mut(key)?
    } else {
        Some(ctx.get_or_insert_with(key, SortedSet::default)?)
    };

    let (mut added, mut rescored, mut last_score) = (0, 0, None);
    let mut outcome = Ok(());
    if let Some(set) = set {
        if entries.len() > limits.members {
            set.unpack();
        }
        let len_before = set.len();
        outcome = entries.iter().try_for_each(|&(member, given)| {
            set.update_hinted(hint, member, limits, |old| {
                last_score = conditions.apply(old, given);
                let new = last_score.filter(|score| !score.is_nan())?;
                rescored += usize::from(old.is_some_and(|old| old != new));
                Some(new)
            })
        });
        added = set.len() - len_before;
    }
    if added + rescored > 0 {
        let event = if conditions.increment { "zincr" } else { "zadd" };
        ctx.changed_elements(key, Events::SORTED_SET, event, added + rescored);
    }
    outcome?;

    if last_score.is_some_and(f64::is_nan) {
        return Err(Error::new("ERR resulting score is not a number (NaN)"));
    }
    if conditions.increment {
        write_score(last_score, reply);
    } else {
        reply.count(added + if conditions.count_changed { rescored } else { 0 });
    }
    Ok(())
}
