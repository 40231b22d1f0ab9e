//! Work on many members at once: sorting them, building a set of them, and looking them up.

use std::cmp::Ordering;
use std::ops::Range;

use ahash::AHashMap;
use either::Either;

use super::arena::{Arena, Handle};
use super::{Direction, Form, Full, Indexed, PackLimits, Packed, SortedSet};
use crate::batch::is_worth_hashing;

/// A member and its score.
pub type Scored<'a> = (&'a [u8], f64);

/// Puts entries in the order of a sorted set.
pub fn sort(mut entries: Vec<Scored<'_>>) -> Vec<Scored<'_>> {
    // Sets are saved in descending order, and many results are in order as they come.
    if entries.is_sorted_by(|a, b| a.1 > b.1) {
        entries.reverse();
    }
    if entries.is_sorted_by(|a, b| a.1 < b.1) {
        return entries;
    }
    // Plain words sort several times as fast as entries. Each has a score's leading bits, and an index.
    let index_mask = entries.len().next_power_of_two() as u64 - 1;
    let word =
        |(index, entry): (usize, &Scored)| ordered_bits(entry.1) & !index_mask | index as u64;
    let mut words: Vec<_> = entries.iter().enumerate().map(word).collect();
    words.sort_unstable();
    let mut sorted: Vec<_> =
        words.iter().map(|word| entries[(word & index_mask) as usize]).collect();
    let mut start = 0;
    for tied in words.chunk_by(|a, b| a ^ b <= index_mask) {
        if tied.len() > 1 {
            // Ties mostly come as sorted runs, which this sort merges.
            sorted[start..][..tied.len()].sort_by(compare);
        }
        start += tied.len();
    }
    sorted
}

fn compare(a: &Scored, b: &Scored) -> Ordering {
    a.1.partial_cmp(&b.1).expect("no score is NaN").then_with(|| a.0.cmp(b.0))
}

/// A word that is ordered as the score is.
fn ordered_bits(score: f64) -> u64 {
    // Adding zero turns -0 into 0, so that the two tie.
    let bits = (score + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// A member that has not been read yet, since in a large set that takes a cache miss.
#[derive(Clone, Copy)]
pub struct LazyMember<'a>(Either<&'a [u8], (&'a Arena, Handle)>);

impl<'a> LazyMember<'a> {
    pub fn prefetch(self) {
        if let Either::Right((arena, handle)) = self.0 {
            arena.prefetch(handle);
        }
    }

    pub fn get(self) -> &'a [u8] {
        self.0.left_or_else(|(arena, handle)| arena.member(handle))
    }
}

impl SortedSet {
    /// A set of distinct members that are already [in order](sort). The set is packed if they all fit.
    pub fn from_sorted(entries: &[Scored], limits: PackLimits) -> Result<Self, Full> {
        debug_assert!(entries.is_sorted_by(|a, b| compare(a, b).is_lt()));
        Ok(Self(if Packed::can_hold(entries, limits) {
            Form::Packed(Packed::from_sorted(entries))
        } else {
            Form::Indexed(Box::new(Indexed::from_sorted(entries)?))
        }))
    }

    /// For each of the entries whose member is in the set, in order, tells `visit` the entry's index and
    /// the member's score here.
    pub fn find_each(&self, entries: &[Scored], mut visit: impl FnMut(usize, f64)) {
        let members = entries.iter().map(|entry| entry.0).enumerate();
        let mut report =
            |index, score: Option<f64>| score.into_iter().for_each(|it| visit(index, it));
        match &self.0 {
            Form::Indexed(set) => set.find_each(entries, |index, score| report(index, Some(score))),
            Form::Packed(set) if is_worth_hashing(set.len(), entries.len()) => {
                let mut scores = AHashMap::with_capacity(set.len());
                scores.extend(self.iter());
                members.for_each(|(index, member)| report(index, scores.get(member).copied()));
            }
            Form::Packed(set) => {
                members.for_each(|(index, member)| report(index, set.score(member)))
            }
        }
    }

    /// The members and scores at `ranks`, which must lie within the set.
    pub fn at_each(&self, ranks: &[usize]) -> Vec<Scored<'_>> {
        match &self.0 {
            Form::Indexed(set) => set.at_each(ranks),
            // Finding one rank walks an eighth of the set's heads.
            Form::Packed(_) if ranks.len() > 16 => {
                let all: Vec<_> = self.iter().collect();
                ranks.iter().map(|&rank| all[rank]).collect()
            }
            Form::Packed(_) => ranks.iter().map(|&rank| self.at(rank)).collect(),
        }
    }

    /// The members whose scores are within `scores`, in ascending order.
    pub fn between(&self, scores: Range<f64>) -> impl Iterator<Item = (LazyMember<'_>, f64)> {
        let Range { start, end } = scores;
        let onward = match &self.0 {
            Form::Packed(set) => {
                let ranks = set.partition_by_score(|score| score < start)..set.len();
                let entries = set.range(ranks, Direction::Ascending);
                Either::Left(entries.map(|(member, score)| (Either::Left(member), score)))
            }
            Form::Indexed(set) => Either::Right(
                (set.order.onward_from(start))
                    .map(|entry| (Either::Right((&set.arena, entry.handle)), entry.score)),
            ),
        };
        onward.take_while(move |entry| entry.1 < end).map(|(it, score)| (LazyMember(it), score))
    }
}
