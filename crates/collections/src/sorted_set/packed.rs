//! A small sorted set in one allocation.
//!
//! ```text
//! | len score | len score | len score | member | member | member | spare |
//! '------------- heads ---------------'
//! ```
//!
//! Heads and members are both in rank order. All heads of a set are equally wide, so scores can be
//! searched by bisection and read in either direction, and only as wide as the set needs. Whole
//! scores are kept as distances from a base, so a short member with a time in milliseconds has a
//! head of four bytes while the set spans less than two hours.

use std::ops::Range;

use super::{Direction, PackLimits, Scored, partition_point};
use crate::block_size;
use crate::defrag::Defrag;
use crate::prefetch::prefetch_front;
use crate::short::same_bytes;

/// Bounds that no [`PackLimits`] lift, so that the set's own counters cannot overflow.
const MAX_MEMBERS: usize = u16::MAX as usize;
const MAX_BYTES: usize = 1 << 30;

/// Spare bytes that are never worth a reallocation.
const TOLERATED_SLACK: usize = 64;
/// Fields are read and written as whole words, so a word must fit wherever one starts.
const WORD: usize = size_of::<u64>();

/// The bytes in each field of a head. A score narrower than a word is a signed distance from the
/// base.
#[derive(Clone, Copy, Default)]
struct Widths {
    len: u8,
    score: u8,
}

impl Widths {
    fn head(self) -> usize {
        usize::from(self.len + self.score)
    }
}

fn bytes_of(value: u64) -> u8 {
    (value | 1).ilog2() as u8 / 8 + 1
}

/// The score as an integer, if it is one, and small enough that no distance overflows.
#[inline]
fn whole(score: f64) -> Option<i64> {
    let integer = score as i64;
    (integer as f64 == score && integer.unsigned_abs() < 1 << 61).then_some(integer)
}

/// The base and the width for whole scores from `low` to `high`. There is room for twice that span, so
/// that a sliding window seldom needs a new base.
fn base_for(low: i64, high: i64) -> (i64, u8) {
    (low.midpoint(high), bytes_of(2 * high.abs_diff(low)))
}

#[derive(Clone, Default)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    base: i64,
    used: u32,
    len: u16,
    widths: Widths,
}

impl Packed {
    pub(super) fn can_hold(entries: &[Scored], limits: PackLimits) -> bool {
        let mut lens = entries.iter().map(|(member, _)| member.len());
        entries.len() <= limits.members.min(MAX_MEMBERS)
            && lens.clone().sum::<usize>() <= MAX_BYTES
            && lens.all(|len| len <= limits.member_len)
    }

    pub(super) fn from_sorted(entries: &[Scored]) -> Self {
        let (Some(&(_, low)), Some(&(_, high))) = (entries.first(), entries.last()) else {
            return Self::default();
        };
        let (base, score) = if entries.iter().all(|&(_, score)| whole(score).is_some()) {
            base_for(low as i64, high as i64)
        } else {
            (0, WORD as u8)
        };
        let lens = entries.iter().map(|(member, _)| member.len());
        let widths = Widths { len: bytes_of(lens.clone().max().unwrap_or(0) as u64), score };
        let mut offset = entries.len() * widths.head();
        let used = (offset + lens.sum::<usize>()) as u32;
        let mut set = Self { bytes: Box::default(), base, used, len: entries.len() as u16, widths };
        set.reallocate(set.bytes_needed());
        // From the front, each field may be written as a whole word: what follows overwrites the excess.
        for (rank, &(member, score)) in entries.iter().enumerate() {
            let head = rank * widths.head();
            set.write_word(head, member.len() as u64);
            set.write_word(head + usize::from(widths.len), set.score_bits(score));
        }
        for (member, _) in entries {
            set.bytes[offset..][..member.len()].copy_from_slice(member);
            offset += member.len();
        }
        set
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        usize::from(self.len)
    }

    pub(super) fn heap_size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn prefetch(&self) {
        prefetch_front(&self.bytes);
    }

    pub(super) fn score(&self, member: &[u8]) -> Option<f64> {
        self.rank(member).map(|(_, score)| score)
    }

    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let mut start = self.offset(0);
        for rank in 0..self.len() {
            let end = start + self.member_len(rank);
            let candidate = &self.bytes[start..end];
            if same_bytes(candidate, member) {
                return Some((rank, self.score_at(rank)));
            }
            start = end;
        }
        None
    }

    #[inline]
    pub(super) fn partition_by_score(&self, below: impl Fn(f64) -> bool) -> usize {
        partition_point(self.len(), |rank| below(self.score_at(rank)))
    }

    pub(super) fn partition_by_member(&self, below: impl Fn(&[u8]) -> bool) -> usize {
        let all = self.range(0..self.len(), Direction::Ascending);
        all.take_while(|(member, _)| below(member)).count()
    }

    pub(super) fn range(&self, ranks: Range<usize>, direction: Direction) -> Iter<'_> {
        let offset = self.offset(match direction {
            Direction::Ascending => ranks.start,
            Direction::Descending => ranks.end,
        });
        Iter { set: self, ranks, direction, offset }
    }

    pub(super) fn has_room(&self, member: &[u8], limits: PackLimits) -> bool {
        self.len() < limits.members.min(MAX_MEMBERS)
            && member.len() <= limits.member_len
            && self.used as usize + member.len() <= MAX_BYTES
    }

    /// Adds a member that is not in the set.
    pub(super) fn insert(&mut self, member: &[u8], score: f64) {
        if !self.fits_heads(member, score) {
            self.widen(member, score);
        }
        let lower = self.partition_by_score(|other| other < score);
        let mut rank = lower;
        if lower < self.len() && self.score_at(lower) == score {
            rank += self
                .range(lower..self.len(), Direction::Ascending)
                .take_while(|&other| other.1 == score && other.0 < member)
                .count();
        }
        self.insert_at(rank, member, score);
    }

    /// Moves `member`, which is at `rank`, to where `score` puts it.
    pub(super) fn rescore(&mut self, rank: usize, member: &[u8], score: f64) {
        self.close_gap(rank..rank + 1);
        self.insert(member, score);
    }

    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        let found = self.rank(member);
        if let Some((rank, _)) = found {
            self.remove_range(rank..rank + 1);
        }
        found.is_some()
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        self.close_gap(ranks);
        // A sliding window refills what it drops, so some slack saves two reallocations a step.
        let needed = self.bytes_needed();
        if self.bytes.len() > needed + needed / 4 + TOLERATED_SLACK {
            self.reallocate(needed);
        }
    }

    fn insert_at(&mut self, rank: usize, member: &[u8], score: f64) {
        let head_len = self.widths.head();
        let (head, offset, end) = (rank * head_len, self.offset(rank), self.used as usize);
        self.len += 1;
        self.used += (head_len + member.len()) as u32;
        if self.bytes_needed() > self.bytes.len() {
            self.reallocate(self.bytes_needed());
        }
        let member_end = offset + head_len + member.len();
        self.bytes.copy_within(offset..end, member_end);
        self.bytes.copy_within(head..offset, head + head_len);
        self.bytes[offset + head_len..member_end].copy_from_slice(member);
        self.write_head(rank, member.len(), score);
    }

    fn write_head(&mut self, rank: usize, member_len: usize, score: f64) {
        let (head, widths) = (rank * self.widths.head(), self.widths);
        self.write_field(head, widths.len, member_len as u64);
        self.write_field(head + usize::from(widths.len), widths.score, self.score_bits(score));
    }

    fn score_bits(&self, score: f64) -> u64 {
        match usize::from(self.widths.score) {
            // Adding zero drops the sign of negative zero, as the narrow widths do.
            WORD => (score + 0.0).to_bits(),
            _ => (score as i64 - self.base) as u64,
        }
    }

    fn close_gap(&mut self, ranks: Range<usize>) {
        let head_len = self.widths.head();
        let heads = ranks.start * head_len..ranks.end * head_len;
        let start = self.offset(ranks.start);
        let members = start..start + self.members_len(ranks.clone());
        self.bytes.copy_within(heads.end..members.start, heads.start);
        let tail = members.end..self.used as usize;
        self.bytes.copy_within(tail, members.start - heads.len());
        self.len -= ranks.len() as u16;
        self.used -= (heads.len() + members.len()) as u32;
    }

    #[inline]
    fn fits_heads(&self, member: &[u8], score: f64) -> bool {
        let is_near = |integer: i64| {
            let distance = integer - self.base;
            bytes_of(((distance << 1) ^ (distance >> 63)) as u64) <= self.widths.score
        };
        bytes_of(member.len() as u64) <= self.widths.len
            && (usize::from(self.widths.score) == WORD || whole(score).is_some_and(is_near))
    }

    /// Rewrites the heads so that they can hold the given entry too.
    fn widen(&mut self, member: &[u8], score: f64) {
        let (low, high) = match self.len() {
            0 => (score, score),
            len => (score.min(self.score_at(0)), score.max(self.score_at(len - 1))),
        };
        let (base, score_width) = match [low, score, high].map(whole) {
            [Some(low), Some(_), Some(high)] => base_for(low, high),
            _ => (0, WORD as u8),
        };
        let widths = Widths {
            len: self.widths.len.max(bytes_of(member.len() as u64)),
            score: self.widths.score.max(score_width),
        };
        if self.len == 0 {
            (self.base, self.widths) = (base, widths);
            return;
        }
        let members = &self.bytes[self.offset(0)..self.used as usize];
        let heads_len = self.len() * widths.head();
        let used = (heads_len + members.len()) as u32;
        let mut wider = Self { bytes: Box::default(), base, used, len: self.len, widths };
        wider.reallocate(wider.bytes_needed() + widths.head() + member.len());
        wider.bytes[heads_len..used as usize].copy_from_slice(members);
        for rank in 0..self.len() {
            wider.write_head(rank, self.member_len(rank), self.score_at(rank));
        }
        *self = wider;
    }

    fn bytes_needed(&self) -> usize {
        (self.used as usize).max(self.len() * self.widths.head() + WORD)
    }

    fn reallocate(&mut self, needed: usize) {
        let size = block_size(needed);
        let mut bytes = std::mem::take(&mut self.bytes).into_vec();
        bytes.reserve_exact(size.saturating_sub(bytes.len()));
        bytes.resize(size, 0);
        self.bytes = bytes.into_boxed_slice();
    }

    /// Where the member at `rank` starts, summed from the nearer end.
    #[inline]
    fn offset(&self, rank: usize) -> usize {
        if rank <= self.len() / 2 {
            self.len() * self.widths.head() + self.members_len(0..rank)
        } else {
            self.used as usize - self.members_len(rank..self.len())
        }
    }

    #[inline]
    fn members_len(&self, ranks: Range<usize>) -> usize {
        ranks.map(|rank| self.member_len(rank)).sum()
    }

    #[inline]
    fn member_len(&self, rank: usize) -> usize {
        (self.word(rank * self.widths.head()) & field_mask(self.widths.len)) as usize
    }

    #[inline]
    fn score_at(&self, rank: usize) -> f64 {
        let word = self.word(rank * self.widths.head() + usize::from(self.widths.len));
        match 8 * (WORD - usize::from(self.widths.score)) {
            0 => f64::from_bits(word),
            unused_bits => (self.base + ((word << unused_bits) as i64 >> unused_bits)) as f64,
        }
    }

    #[inline]
    fn word(&self, at: usize) -> u64 {
        let bytes = self.bytes[at..at + WORD].try_into();
        u64::from_le_bytes(bytes.expect("the slice is a word long"))
    }

    fn write_field(&mut self, at: usize, width: u8, value: u64) {
        let mask = field_mask(width);
        self.write_word(at, (self.word(at) & !mask) | (value & mask));
    }

    fn write_word(&mut self, at: usize, word: u64) {
        self.bytes[at..at + WORD].copy_from_slice(&word.to_le_bytes());
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        defrag.slice(&mut self.bytes);
    }
}

#[inline]
fn field_mask(width: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(width))
}

pub(super) struct Iter<'a> {
    set: &'a Packed,
    ranks: Range<usize>,
    direction: Direction,
    /// The near edge of the next member.
    offset: usize,
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let near = self.offset;
        let (rank, member) = match self.direction {
            Direction::Ascending => {
                let rank = self.ranks.next()?;
                self.offset += self.set.member_len(rank);
                (rank, near..self.offset)
            }
            Direction::Descending => {
                let rank = self.ranks.next_back()?;
                self.offset -= self.set.member_len(rank);
                (rank, self.offset..near)
            }
        };
        Some((&self.set.bytes[member], self.set.score_at(rank)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}
