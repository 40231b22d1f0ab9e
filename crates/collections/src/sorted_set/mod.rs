//! Byte strings ordered by score, and among equal scores by their bytes.
//!
//! A set starts packed in one allocation. Once it outgrows the caller's [`PackLimits`] it
//! becomes indexed, and stays so.
//!
//! Both forms speak in ranks. A range of scores or members is first turned into a range of ranks,
//! in logarithmic time; counting, offsets, reading and removing are then the same for every kind
//! of range.
//!
//! A score is never NaN. Zero and negative zero are equal, and the packed form keeps no sign.

mod arena;
mod batches;
mod bounds;
mod builder;
mod frozen;
mod index;
mod indexed;
mod lookahead;
mod packed;
mod searches;
mod skip_list;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use batches::{LazyMember, Scored, sort};
pub use bounds::{Cut, Direction};
pub use builder::{BuildError, SortedSetBuilder};
use either::Either;
use indexed::Indexed;
use packed::Packed;
pub use searches::{Hint, Purpose, Search};
pub(crate) use searches::{Pending, run_searches};
use skip_list::Route;

use crate::Gauge;
use crate::defrag::{Defrag, Progress};

/// How large a set may be and stay packed.
#[derive(Clone, Copy, Debug)]
pub struct PackLimits {
    pub members: usize,
    pub member_len: usize,
}

impl PackLimits {
    /// Limits under which a set is indexed from its first member on.
    pub const UNPACKED: Self = Self { members: 0, member_len: 0 };
}

/// The set can address no more members. It holds at least 16 GiB of them.
#[derive(Debug, PartialEq, Eq)]
pub struct Full;

/// A set of members, each with a score.
#[derive(Clone, Default)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed),
    Indexed(Box<Indexed>),
}

impl Default for Form {
    fn default() -> Self {
        Self::Packed(Packed::default())
    }
}

/// Evaluates the same expression on whichever form a set has.
macro_rules! either_form {
    ($form:expr, $set:ident => $body:expr) => {
        match $form {
            Form::Packed($set) => $body,
            Form::Indexed($set) => $body,
        }
    };
}

impl SortedSet {
    #[inline]
    pub fn len(&self) -> usize {
        either_form!(&self.0, set => set.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    /// The bytes allocated for the set, found in constant time.
    pub fn heap_size(&self) -> usize {
        either_form!(&self.0, set => set.heap_size())
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        either_form!(&self.0, set => set.score(member))
    }

    /// How many members come before `member`, and its score.
    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        self.rank_hinted(Hint::NONE, member)
    }

    #[inline]
    pub fn rank_hinted(&self, hint: Hint, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Packed(set) => set.rank(member),
            Form::Indexed(set) => set.rank(hint, member),
        }
    }

    /// The rank of the first score that is not `below`, which must hold for the lowest scores only.
    #[inline]
    pub fn partition_by_score(&self, below: impl Fn(f64) -> bool) -> usize {
        match &self.0 {
            Form::Packed(set) => set.partition_by_score(below),
            Form::Indexed(set) => set.order.partition_by_score(Route::NONE, below),
        }
    }

    /// The ranks between two cuts, the lower first.
    #[inline]
    pub fn ranks_between(&self, hint: Hint, cuts: [Cut; 2]) -> Range<usize> {
        let rank = |side: usize| match (cuts[side].0, &self.0) {
            (Some(f64::NEG_INFINITY), _) => 0,
            (Some(bound), Form::Packed(set)) => set.partition_by_score(|score| score < bound),
            (Some(bound), Form::Indexed(set)) => {
                set.order.partition_by_score(hint.routes[side], |score| score < bound)
            }
            (None, _) => self.len(),
        };
        let start = rank(0);
        start..rank(1).max(start)
    }

    /// The first `count` members and scores in `direction` between two cuts, the lower first.
    #[inline]
    pub fn page(&self, hint: Hint, cuts: [Cut; 2], direction: Direction, count: usize) -> Iter<'_> {
        if let Form::Indexed(set) = &self.0
            && let Some(page) = set.page(hint, cuts, direction, count)
        {
            return Iter(Either::Right(page));
        }
        let ranks = direction.window(self.ranks_between(hint, cuts), 0, count);
        self.range(ranks, direction)
    }

    /// The rank of the first member that is not `below`. If `below` holds for other members than
    /// the first ones, as it may when scores differ, this is some rank at which it stops holding.
    #[inline]
    pub fn partition_by_member(&self, below: impl Fn(&[u8]) -> bool) -> usize {
        either_form!(&self.0, set => set.partition_by_member(below))
    }

    /// The members and scores at `ranks`, which must lie within the set.
    #[inline]
    pub fn range(&self, ranks: Range<usize>, direction: Direction) -> Iter<'_> {
        assert!(ranks.start <= ranks.end && ranks.end <= self.len());
        match &self.0 {
            Form::Packed(set) => Iter(Either::Left(set.range(ranks, direction))),
            Form::Indexed(set) => Iter(Either::Right(set.range(ranks, direction))),
        }
    }

    /// All members and scores, in ascending order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], f64)> {
        self.range(0..self.len(), Direction::Ascending)
    }

    /// The member and score at `rank`, which must lie within the set.
    pub fn at(&self, rank: usize) -> (&[u8], f64) {
        let mut range = self.range(rank..rank + 1, Direction::Ascending);
        range.next().expect("a range of one rank has one member")
    }

    /// Visits about `count` members (all, if the set is packed) and returns the cursor to go on
    /// from. A scan from cursor 0 to cursor 0 visits every member that was there throughout.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        match &self.0 {
            Form::Packed(_) => {
                self.iter().for_each(|(member, score)| visit(member, score));
                0
            }
            Form::Indexed(set) => set.scan(cursor, count, visit),
        }
    }

    /// Shows `decide` the member's score, if it has one, and gives it the score that `decide`
    /// returns, if any. The member is looked up only once.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: PackLimits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Result<(), Full> {
        self.update_hinted(Hint::NONE, member, limits, decide)
    }

    #[inline]
    pub fn update_hinted(
        &mut self,
        hint: Hint,
        member: &[u8],
        limits: PackLimits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Result<(), Full> {
        let packed = match &mut self.0 {
            Form::Indexed(set) => return set.update(hint, member, decide),
            Form::Packed(set) => set,
        };
        let old = packed.rank(member);
        let Some(score) = decide(old.map(|(_, score)| score)) else {
            return Ok(());
        };
        match old {
            Some((_, old_score)) if old_score == score => {}
            Some((rank, _)) => packed.rescore(rank, member, score),
            None if packed.has_room(member, limits) => packed.insert(member, score),
            None => return self.make_indexed().insert(Route::NONE, member, score),
        }
        Ok(())
    }

    /// Leaves the packed form now, ahead of members that would outgrow it.
    pub fn unpack(&mut self) {
        self.make_indexed();
    }

    /// Removes `member`, and tells whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.remove_hinted(Hint::NONE, member)
    }

    pub fn remove_hinted(&mut self, hint: Hint, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(set) => set.remove(member),
            Form::Indexed(set) => set.remove(hint, member),
        }
    }

    /// Removes the members at `ranks`, which must lie within the set.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        assert!(ranks.start <= ranks.end && ranks.end <= self.len());
        either_form!(&mut self.0, set => set.remove_range(ranks));
    }

    /// Fixes the members as they are now, for [`read_frozen`](Self::read_frozen). A packed set becomes
    /// indexed.
    pub fn freeze(&mut self, gauge: &Gauge) {
        self.make_indexed().freeze(gauge);
    }

    /// Visits a few more of the members that were frozen, mostly in descending order. False once
    /// they have all been visited, which thaws the set.
    pub fn read_frozen(&mut self, visit: impl FnMut(&[u8], f64)) -> bool {
        self.make_indexed().read_frozen(visit)
    }

    #[cold]
    fn make_indexed(&mut self) -> &mut Indexed {
        if self.is_packed() {
            let indexed = Indexed::from_sorted(&self.iter().collect::<Vec<_>>());
            let indexed = indexed.expect("an indexed set holds more than a packed one");
            self.0 = Form::Indexed(Box::new(indexed));
        }
        match &mut self.0 {
            Form::Indexed(set) => set,
            Form::Packed(_) => unreachable!("the set was just unpacked"),
        }
    }

    pub fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        match &mut self.0 {
            Form::Packed(packed) => packed.defrag(defrag),
            Form::Indexed(indexed) => {
                defrag.boxed(indexed);
                indexed.defrag(defrag)?;
            }
        }
        Ok(())
    }
}

/// Members and their scores, in order.
pub struct Iter<'a>(Either<packed::Iter<'a>, indexed::Iter<'a>>);

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        either::for_both!(&mut self.0, iter => iter.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        either::for_both!(&self.0, iter => iter.size_hint())
    }
}

impl ExactSizeIterator for Iter<'_> {}

/// The first position in `0..len` that is not `below`, found without a branch to mispredict.
#[inline(always)]
fn partition_point(len: usize, below: impl Fn(usize) -> bool) -> usize {
    if len == 0 {
        return 0;
    }
    let (mut base, mut size) = (0, len);
    while size > 1 {
        let half = size / 2;
        base = std::hint::select_unpredictable(below(base + half), base + half, base);
        size -= half;
    }
    base + usize::from(below(base))
}
