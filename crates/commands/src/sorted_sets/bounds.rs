//! The three ways to bound a range, and the ranks that each selects.

use std::ops::Range;

use slotwise_collections::sorted_set::{Direction, SortedSet};
use slotwise_engine::{Error, Outcome, args};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Member,
}

/// A place between entries.
#[derive(Clone, Copy)]
pub(super) enum Boundary<T> {
    Start,
    Before(T),
    After(T),
    End,
}

pub(super) enum Bounds<'a> {
    /// Two ranks, both included, counted in `direction`, and from the far end if negative.
    Ranks {
        first: i64,
        last: i64,
        direction: Direction,
    },
    Scores([Boundary<f64>; 2]),
    Members([Boundary<&'a [u8]>; 2]),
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
                score_boundary(min, Boundary::Before, Boundary::After)?,
                score_boundary(max, Boundary::After, Boundary::Before)?,
            ]),
            By::Member => Self::Members([
                member_boundary(min, Boundary::Before, Boundary::After)?,
                member_boundary(max, Boundary::After, Boundary::Before)?,
            ]),
        })
    }

    #[inline]
    pub(super) fn ranks(&self, set: &SortedSet) -> Range<usize> {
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
            Self::Scores(boundaries) => boundaries.map(|boundary| match boundary {
                Boundary::Start | Boundary::Before(f64::NEG_INFINITY) => 0,
                Boundary::End | Boundary::After(f64::INFINITY) => len,
                Boundary::Before(bound) => set.partition_by_score(|score| score < bound),
                Boundary::After(bound) => set.partition_by_score(|score| score <= bound),
            }),
            Self::Members(boundaries) => boundaries.map(|boundary| match boundary {
                Boundary::Start => 0,
                Boundary::End => len,
                Boundary::Before(bound) => set.partition_by_member(|member| member < bound),
                Boundary::After(bound) => set.partition_by_member(|member| member <= bound),
            }),
        };
        start..end.max(start)
    }
}

/// The boundary that a bound makes, on this side of a range, if it is included or if it is
/// excluded.
type Side<T> = fn(T) -> Boundary<T>;

#[inline]
fn score_boundary(arg: &[u8], included: Side<f64>, excluded: Side<f64>) -> Outcome<Boundary<f64>> {
    let (side, number) =
        arg.strip_prefix(b"(").map_or((included, arg), |number| (excluded, number));
    let score = args::float(number).ok().or_else(|| lenient_float(number));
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

fn member_boundary<'a>(
    arg: &'a [u8],
    included: Side<&'a [u8]>,
    excluded: Side<&'a [u8]>,
) -> Outcome<Boundary<&'a [u8]>> {
    match arg {
        [b'-'] | [b'-', 0, ..] => Ok(Boundary::Start),
        [b'+'] | [b'+', 0, ..] => Ok(Boundary::End),
        [b'[', member @ ..] => Ok(included(member)),
        [b'(', member @ ..] => Ok(excluded(member)),
        _ => Err(Error::new("ERR min or max not valid string range item")),
    }
}
