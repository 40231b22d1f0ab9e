//! A small sorted set in one allocation.
//!
//! ```text
//! | len score | len score | len score | member | member | member | spare |
//! '------------- heads ---------------'
//! ```
//!
//! Heads and members are both in rank order. All heads of a set are equally wide, so scores can be
//! searched by bisection and read in either direction, and only as wide as the set's widest needs:
//! a short member with a time in milliseconds has a head of seven bytes.

use std::ops::Range;

use super::{Direction, PackLimits, partition_point, prefetch_all};

/// Bounds that no [`PackLimits`] lift, so that the set's own counters cannot overflow.
const MAX_MEMBERS: usize = u16::MAX as usize;
const MAX_BYTES: usize = 1 << 30;

/// Allocators round up to this anyway.
const ALLOCATION_STEP: usize = 16;
/// Fields are read and written as whole words, so a word must fit wherever one starts.
const WORD: usize = size_of::<u64>();
/// Past this, the processor's own prefetcher has caught on.
const PREFETCH_BYTES: usize = 512;

/// The bytes in each field of a head. A score narrower than a word is a signed integer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Widths {
    len: u8,
    score: u8,
}

impl Widths {
    /// The narrowest heads that hold both what `self` does and the given entry.
    fn widened_for(self, member: &[u8], score: f64) -> Self {
        let bytes_of = |value: u64| (value | 1).ilog2() as u8 / 8 + 1;
        let integer = score as i64;
        let score_width = if integer as f64 == score {
            bytes_of(((integer << 1) ^ (integer >> 63)) as u64)
        } else {
            WORD as u8
        };
        Self {
            len: self.len.max(bytes_of(member.len() as u64)),
            score: self.score.max(score_width),
        }
    }

    fn head(self) -> usize {
        usize::from(self.len + self.score)
    }
}

#[derive(Clone, Default)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    used: u32,
    len: u16,
    widths: Widths,
}

impl Packed {
    #[inline]
    pub(super) fn len(&self) -> usize {
        usize::from(self.len)
    }

    pub(super) fn heap_size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn prefetch(&self) {
        prefetch_all(&self.bytes[..self.bytes.len().min(PREFETCH_BYTES)]);
    }

    pub(super) fn score(&self, member: &[u8]) -> Option<f64> {
        self.rank(member).map(|(_, score)| score)
    }

    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let mut start = self.offset(0);
        for rank in 0..self.len() {
            let end = start + self.member_len(rank);
            let candidate = &self.bytes[start..end];
            // Members tend to share their beginnings, so the last byte rules out the most.
            if candidate.last() == member.last() && candidate == member {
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
        let widths = self.widths.widened_for(member, score);
        if widths != self.widths {
            self.widen(widths);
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
        if self.bytes.len() > needed + needed / 4 + 4 * ALLOCATION_STEP {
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

        let score_bits = match usize::from(self.widths.score) {
            // Adding zero drops the sign of negative zero, as the narrow widths do.
            WORD => (score + 0.0).to_bits(),
            _ => score as i64 as u64,
        };
        let Widths { len, score } = self.widths;
        self.write_field(head, len, member.len() as u64);
        self.write_field(head + usize::from(len), score, score_bits);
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

    fn widen(&mut self, widths: Widths) {
        let mut wider = Self { widths, ..Self::default() };
        if self.len > 0 {
            wider.reallocate(self.bytes.len() + self.len() * (widths.head() - self.widths.head()));
        }
        for (member, score) in self.range(0..self.len(), Direction::Ascending) {
            wider.insert_at(wider.len(), member, score);
        }
        *self = wider;
    }

    fn bytes_needed(&self) -> usize {
        (self.used as usize).max(self.len() * self.widths.head() + WORD)
    }

    fn reallocate(&mut self, needed: usize) {
        let size = needed.next_multiple_of(ALLOCATION_STEP);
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
            unused_bits => ((word << unused_bits) as i64 >> unused_bits) as f64,
        }
    }

    #[inline]
    fn word(&self, at: usize) -> u64 {
        let bytes = self.bytes[at..at + WORD].try_into();
        u64::from_le_bytes(bytes.expect("the slice is a word long"))
    }

    fn write_field(&mut self, at: usize, width: u8, value: u64) {
        let mask = field_mask(width);
        let word = (self.word(at) & !mask) | (value & mask);
        self.bytes[at..at + WORD].copy_from_slice(&word.to_le_bytes());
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
