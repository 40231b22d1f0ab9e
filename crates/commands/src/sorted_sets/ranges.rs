//! Reading, storing, counting and removing ranges.

use slotwise_collections::sorted_set::{Direction, Hint, Iter, PackLimits, Search, SortedSet};
use slotwise_engine::{Args, Context, Error, Outcome, args, keyword};
use slotwise_resp::Reply;

use super::bounds::{Bounds, By};
use super::{Listing, pack_limits, remove_ranks, store};

/// The count that stands for no LIMIT.
const UNLIMITED: i64 = -1;

/// The kind and direction of a range, where the command's name fixes them.
pub(super) type Fixed = Option<(By, Direction)>;

pub(super) struct Query<'a> {
    bounds: Bounds<'a>,
    direction: Direction,
    offset: usize,
    count: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Reads two bounds and the options behind them.
    #[inline]
    fn parse(args: Args<'a>, fixed: Fixed, allows_scores: bool) -> Outcome<Self> {
        let (mut by, mut direction) = fixed.unzip();
        let (mut offset, mut count, mut with_scores) = (0, UNLIMITED, false);
        let mut rest = &args[2..];
        while let [option, tail @ ..] = rest {
            rest = tail;
            match (&*keyword(option), tail) {
                (b"WITHSCORES", _) if allows_scores => with_scores = true,
                (b"LIMIT", [skipped, wanted, tail @ ..]) => {
                    (offset, count, rest) = (args::integer(skipped)?, args::integer(wanted)?, tail);
                }
                (b"REV", _) if direction.is_none() => direction = Some(Direction::Descending),
                (b"BYSCORE", _) if by.is_none() => by = Some(By::Score),
                (b"BYLEX", _) if by.is_none() => by = Some(By::Member),
                _ => return Err(Error::SYNTAX),
            }
        }

        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Direction::Ascending));
        match by {
            By::Rank if count != UNLIMITED => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
                ));
            }
            By::Rank => offset = 0,
            By::Member if with_scores => {
                return Err(Error::new(
                    "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
                ));
            }
            _ => {}
        }
        // A negative offset skips everything, and a negative count takes everything.
        let [offset, count] =
            [offset, count].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        Ok(Self {
            bounds: Bounds::parse(by, direction, args[0], args[1])?,
            direction,
            offset,
            count,
            with_scores,
        })
    }

    /// What a call of [`read`] is going to look for.
    #[inline]
    pub(super) fn search(args: Args<'a>, fixed: Fixed) -> Option<Search<'static>> {
        let Self { bounds, direction, offset, count, .. } =
            Self::parse(&args[2..], fixed, true).ok()?;
        bounds.search(direction, if offset == 0 { count } else { 0 })
    }

    #[inline]
    fn run<'s>(&self, set: &'s SortedSet, hint: Hint) -> Iter<'s> {
        let Self { direction, offset, count, .. } = *self;
        match self.bounds {
            Bounds::Scores(cuts) if offset == 0 => set.page(hint, cuts, direction, count),
            _ => {
                let ranks = direction.window(self.bounds.ranks(set, hint), offset, count);
                set.range(ranks, direction)
            }
        }
    }
}

pub(super) fn read(ctx: &mut Context, args: Args, fixed: Fixed, reply: &mut Reply) -> Outcome {
    let query = Query::parse(&args[2..], fixed, true)?;
    let hint = ctx.sorted_set_hint();
    match ctx.get(args[1])? {
        Some(set) => Listing::new(query.with_scores, reply).write(query.run(set, hint), reply),
        None => reply.array(0),
    }
    Ok(())
}

pub(super) fn zrangestore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Outcome {
    let query = Query::parse(&args[3..], None, false)?;
    let mut result = SortedSet::default();
    if let Some(source) = ctx.get(args[2])? {
        let mut entries: Vec<_> = query.run(source, Hint::NONE).collect();
        let mut limits = pack_limits(ctx);
        // Redis sizes only ranges of ranks in advance. Otherwise the first members pass through the packed
        // form, where a zero loses its sign.
        if matches!(query.bounds, Bounds::Ranks { .. }) && entries.len() > limits.members {
            limits = PackLimits::UNPACKED;
        }
        let first = entries.iter_mut().take(limits.members);
        first.take_while(|entry| entry.0.len() <= limits.member_len).for_each(|it| it.1 += 0.0);
        if query.direction == Direction::Descending {
            entries.reverse();
        }
        result = SortedSet::from_sorted(&entries, limits)?;
    }
    store(ctx, args[1], result, "zrangestore", reply);
    Ok(())
}

pub(super) fn count(ctx: &mut Context, args: Args, by: By, reply: &mut Reply) -> Outcome {
    let bounds = Bounds::parse(by, Direction::Ascending, args[2], args[3])?;
    let hint = ctx.sorted_set_hint();
    reply.count(ctx.get(args[1])?.map_or(0, |set| bounds.ranks(set, hint).len()));
    Ok(())
}

pub(super) fn remove(ctx: &mut Context, args: Args, by: By, reply: &mut Reply) -> Outcome {
    let bounds = Bounds::parse(by, Direction::Ascending, args[2], args[3])?;
    let event = match by {
        By::Rank => "zremrangebyrank",
        By::Score => "zremrangebyscore",
        By::Member => "zremrangebylex",
    };
    let hint = ctx.sorted_set_hint();
    reply.count(remove_ranks(ctx, args[1], event, |set| bounds.ranks(set, hint))?.unwrap_or(0));
    Ok(())
}
