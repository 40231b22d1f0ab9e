//! Loading the members and ranges that a command names, ahead of the command. Arguments have not been
//! checked yet, and a wrong guess at their meaning only wastes a prefetch.

use slotwise_collections::Probe;
use slotwise_collections::sorted_set::{Direction, Need, SortedSet, Start};
use slotwise_engine::keyspace::Item;
use slotwise_engine::{Args, args};

use super::bounds::By;

#[inline]
pub(crate) fn members<'a>(
    item: &Item,
    members: impl IntoIterator<Item = &'a &'a [u8]>,
    need: Need,
    probe: &mut Probe,
) -> bool {
    (item.get::<SortedSet>())
        .is_ok_and(|set| set.prefetch_members(members.into_iter().copied(), need, probe))
}

/// For `key member [member ...]`.
pub(crate) fn scores(item: &Item, args: Args, probe: &mut Probe) -> bool {
    members(item, &args[2..], Need::Score, probe)
}

pub(super) fn rank(item: &Item, args: Args, probe: &mut Probe) -> bool {
    members(item, &args[2..3], Need::Rank, probe)
}

pub(super) fn removals(item: &Item, args: Args, probe: &mut Probe) -> bool {
    members(item, &args[2..], Need::Change, probe)
}

pub(super) fn increment(item: &Item, args: Args, probe: &mut Probe) -> bool {
    members(item, &args[3..], Need::Change, probe)
}

/// Pairs of score and member end the command, whatever options come first.
pub(super) fn additions(item: &Item, args: Args, probe: &mut Probe) -> bool {
    let Ok(set) = item.get::<SortedSet>() else {
        return false;
    };
    let pairs = args[2..].as_rchunks::<2>().1.iter().take(Probe::MAX_MEMBERS);
    if probe.stage + 1 == Probe::STAGES {
        set.prefetch_scores(pairs.clone().filter_map(|[score, _]| args::float(score).ok()), probe);
    }
    set.prefetch_members(pairs.map(|&[_, member]| member), Need::Change, probe)
}

/// For `key min max`.
pub(super) fn score_bounds(item: &Item, args: Args, probe: &mut Probe) -> bool {
    if let Ok(set) = item.get::<SortedSet>() {
        set.prefetch_scores(args[2..4].iter().filter_map(|bound| inner_score(bound)), probe);
    }
    false
}

/// For ZRANGE, whose options mostly begin with the kind and the direction of the range.
pub(super) fn any_range(item: &Item, args: Args, probe: &mut Probe) -> bool {
    let has = |word: &[u8]| args[4..].iter().take(3).any(|arg| arg.eq_ignore_ascii_case(word));
    let kind = || {
        let by = if has(b"BYSCORE") { By::Score } else { By::Rank };
        (by, if has(b"REV") { Direction::Descending } else { Direction::Ascending })
    };
    range(item, args, kind, probe)
}

#[inline]
pub(super) fn range(
    item: &Item,
    args: Args,
    kind: impl FnOnce() -> (By, Direction),
    probe: &mut Probe,
) -> bool {
    let Ok(set) = item.get::<SortedSet>() else {
        return false;
    };
    let beginning = || {
        let (by, direction) = kind();
        let start = if by == By::Score {
            Start::Score(inner_score(args[2])?)
        } else {
            // The ends of a set are read often enough to stay in the cache.
            let skipped = args::count(args[2]).ok().filter(|&skipped| skipped > 0)?;
            Start::Rank(match direction {
                Direction::Ascending => skipped,
                Direction::Descending => (set.len() - 1).checked_sub(skipped)?,
            })
        };
        Some((start, direction))
    };
    set.prefetch_range(beginning, probe)
}

/// A bound's score, unless the bound is an end of the set.
fn inner_score(bound: &[u8]) -> Option<f64> {
    let number = bound.strip_prefix(b"(").unwrap_or(bound);
    number.last().filter(|last| last.is_ascii_digit()).and_then(|_| args::float(number).ok())
}
