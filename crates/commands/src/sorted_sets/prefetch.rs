//! Loading the members that a command names, or searching a huge set, ahead of the command.

use slotwise_collections::Probe;
use slotwise_collections::sorted_set::{Direction, Purpose, Search, SortedSet};
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, args};

use super::bounds::{Bounds, By};
use super::ranges::Query;

/// For `key member [member ...]`.
pub(crate) fn members(item: &Item, args: Args, probe: &mut Probe) -> bool {
    groups::<1>(item, args, probe)
}

/// For groups of `N` arguments that each end with a member, and end the command, whatever options come first.
#[inline]
pub(crate) fn groups<const N: usize>(item: &Item, args: Args, probe: &mut Probe) -> bool {
    let members = args[2..].as_rchunks::<N>().1.iter().map(|group| group[N - 1]);
    item.get::<SortedSet>().is_ok_and(|set| set.prefetch_members(members, probe))
}

pub(super) fn rank<'a>(item: &'a Item, args: Args<'a>, probe: &mut Probe<'a>) -> bool {
    member(item, args[2], || Some(Purpose::Rank), probe)
}

pub(super) fn zadd<'a>(item: &'a Item, args: Args<'a>, probe: &mut Probe<'a>) -> bool {
    let is_option = |arg: &&[u8]| arg.first().is_some_and(u8::is_ascii_alphabetic);
    match &args[2..] {
        [options @ .., score, name] if options.iter().all(is_option) => {
            let increments = options.iter().any(|option| option.eq_ignore_ascii_case(b"INCR"));
            let purpose = if increments { Purpose::AddToScore } else { Purpose::SetScore };
            member(item, name, || args::float(score).ok().map(purpose), probe)
        }
        _ => groups::<2>(item, args, probe),
    }
}

pub(super) fn zincrby<'a>(item: &'a Item, args: Args<'a>, probe: &mut Probe<'a>) -> bool {
    member(item, args[3], || args::float(args[2]).ok().map(Purpose::AddToScore), probe)
}

pub(super) fn zrem<'a>(item: &'a Item, args: Args<'a>, probe: &mut Probe<'a>) -> bool {
    match args[2..] {
        [name] => member(item, name, || Some(Purpose::Remove), probe),
        _ => members(item, args, probe),
    }
}

pub(super) fn zrange<'a>(item: &'a Item, args: Args, probe: &mut Probe<'a>) -> bool {
    let by_score = || args[4..].iter().any(|option| option.eq_ignore_ascii_case(b"BYSCORE"));
    range(item, || by_score().then(|| Query::search(args, None))?, probe)
}

/// For ZRANGEBYSCORE and its reverse.
pub(super) fn scores<'a>(
    item: &'a Item,
    args: Args,
    order: Direction,
    probe: &mut Probe<'a>,
) -> bool {
    range(item, || Query::search(args, Some((By::Score, order))), probe)
}

/// For `key min max`.
pub(super) fn bounds<'a>(item: &'a Item, args: Args, probe: &mut Probe<'a>) -> bool {
    let order = Direction::Ascending;
    range(item, || Bounds::parse(By::Score, order, args[2], args[3]).ok()?.search(order, 0), probe)
}

#[inline(always)]
fn member<'a>(
    item: &'a Item,
    name: &'a [u8],
    purpose: impl FnOnce() -> Option<Purpose>,
    probe: &mut Probe<'a>,
) -> bool {
    item.get::<SortedSet>().is_ok_and(|set| {
        !set.search_ahead(probe, || Some(Search::Member(name, purpose()?)))
            && set.prefetch_members([name].into_iter(), probe)
    })
}

#[inline(always)]
fn range<'a>(
    item: &'a Item,
    search: impl FnOnce() -> Option<Search<'a>>,
    probe: &mut Probe<'a>,
) -> bool {
    if let Ok(set) = item.get::<SortedSet>()
        && !set.search_ahead(probe, search)
    {
        set.prefetch();
    }
    false
}
