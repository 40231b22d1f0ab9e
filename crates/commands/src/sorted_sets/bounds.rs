//! The three ways to bound a range, and the ranks that each selects.

use std::ops::Range;

use slotwise_collections::short::is_before;
use slotwise_collections::sorted_set::{Cut, Direction, Hint, Search, SortedSet};
use slotwise_engine::{Error, Outcome, args};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Member,
}

/// A place between members.
#[derive(Clone, Copy)]
pub(super) enum Boundary<'a> {
    Start,
    Before(&'a [u8]),
    After(&'a [u8]),
    End,
}

pub(super) enum Bounds<'a> {
    /// Two ranks, both included, counted in `direction`, and from the far end if negative.
    Ranks {
        first: i64,
        last: i64,
        direction: Direction,
    },
    Scores([Cut; 2]),
    Members([Boundary<'a>; 2]),
}

impl<'a> Bounds<'a> {
    /// Reads bounds that are given in the order in which `direction` meets them.
    #[inline]
    pub(super) fn parse(
        by: By,
        direction: Direction,
        first: &'a [u8],
        last: &'a [u8],
    ) -> Outcome<Self> {
        let (min, max) =
            if direction == Direction::Ascending { (first, last) } else { (last, first) };
        Ok(match by {
            By::Rank => {
                Self::Ranks { first: args::integer(first)?, last: args::integer(last)?, direction }
            }
            By::Score => Self::Scores([
                score_cut(min, Cut::before, Cut::after)?,
                score_cut(max, Cut::after, Cut::before)?,
            ]),
            By::Member => Self::Members([
                member_boundary(min, Boundary::Before, Boundary::After)?,
                member_boundary(max, Boundary::After, Boundary::Before)?,
            ]),
        })
    }

    /// The search for these bounds, and for up to `count` members between them.
    #[inline]
    pub(super) fn search(&self, direction: Direction, count: usize) -> Option<Search<'static>> {
        match *self {
            Self::Scores(cuts) => Some(Search::Scores { cuts, direction, count }),
            Self::Ranks { .. } | Self::Members(_) => None,
        }
    }

    #[inline]
    pub(super) fn ranks(&self, set: &SortedSet, hint: Hint) -> Range<usize> {
        let len = set.len();
        let [start, end] = match *self {
            Self::Ranks { first, last, direction } => {
                let Range { start, end } = args::index_range(first, last, len);
                if direction == Direction::Ascending {
                    [start, end]
                } else {
                    [len - end, len - start]
                }
            }
            Self::Scores(cuts) => return set.ranks_between(hint, cuts),
            Self::Members(boundaries) => boundaries.map(|boundary| match boundary {
                Boundary::Start => 0,
                Boundary::End => len,
                Boundary::Before(bound) => set.partition_by_member(|it| is_before(it, bound)),
                Boundary::After(bound) => set.partition_by_member(|it| !is_before(bound, it)),
            }),
        };
        start..end.max(start)
    }
}

/// Takes the cuts that a bound makes, on this side of a range, if it is included and if it is excluded.
#[inline(always)]
fn score_cut(arg: &[u8], included: fn(f64) -> Cut, excluded: fn(f64) -> Cut) -> Outcome<Cut> {
    let (side, number) =
        arg.strip_prefix(b"(").map_or((included, arg), |number| (excluded, number));
    let score = match number {
        b"-inf" => Some(f64::NEG_INFINITY),
        b"+inf" => Some(f64::INFINITY),
        _ => args::float(number).ok().or_else(|| lenient_float(number)),
    };
    score.map(side).ok_or(Error::new("ERR min or max is not a float"))
}

/// Unlike a score, a bound may be empty, start with spaces, end at a NUL or be out of range.
#[cold]
fn lenient_float(text: &[u8]) -> Option<f64> {
    match text.split(|&byte| byte == 0).next() {
        None | Some([]) => Some(0.0),
        Some(text) => {
            let spaces =
                text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
            args::rounded_float(&text[spaces..])
        }
    }
}

/// As [`score_cut`].
fn member_boundary<'a>(
    arg: &'a [u8],
    included: fn(&'a [u8]) -> Boundary<'a>,
    excluded: fn(&'a [u8]) -> Boundary<'a>,
) -> Outcome<Boundary<'a>> {
    match arg {
        [b'-'] | [b'-', 0, ..] => Ok(Boundary::Start),
        [b'+'] | [b'+', 0, ..] => Ok(Boundary::End),
        [b'[', member @ ..] => Ok(included(member)),
        [b'(', member @ ..] => Ok(excluded(member)),
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}
