//! How many entries each of a shard's slots has, and which slots are hidden.
//!
//! Slots go by their [ranks](super::Hashing::rank_bits) here.

use std::ops::Range;

use slotwise_slots::{SLOTS, SlotSet};

/// The slots under one subtotal. A draw passes at most this many subtotals, and this many slots.
const GROUP: usize = 128;

/// Which entries are counted. The number indexes a [`Counts`].
#[derive(Clone, Copy)]
pub(super) enum Among {
    All,
    Volatile,
}

type Counts = [usize; 2];

#[derive(Clone)]
pub(super) struct Census {
    pub(super) shard: usize,
    pub(super) shard_count: usize,
    counts: Box<[Counts]>,
    /// Subtotals of the slots that are not hidden.
    groups: Box<[Counts]>,
    hidden_total: Counts,
    /// The slots that have entries.
    pub(super) occupied: SlotSet,
    pub(super) hidden: SlotSet,
}

impl Census {
    pub(super) fn new(shard: usize, shard_count: usize) -> Self {
        let ranks = (SLOTS - shard).div_ceil(shard_count);
        Self {
            shard,
            shard_count,
            counts: vec![[0; 2]; ranks].into(),
            groups: vec![[0; 2]; ranks.div_ceil(GROUP)].into(),
            hidden_total: [0; 2],
            occupied: SlotSet::EMPTY,
            hidden: SlotSet::EMPTY,
        }
    }

    pub(super) fn rank_count(&self) -> usize {
        self.counts.len()
    }

    #[inline]
    pub(super) fn slot(&self, rank: usize) -> usize {
        rank * self.shard_count + self.shard
    }

    pub(super) fn count(&self, rank: usize, among: Among) -> usize {
        self.counts[rank][among as usize]
    }

    /// The entries of these slots, some of which may be past the last.
    pub(super) fn sum(&self, ranks: Range<usize>) -> usize {
        let counts = self.counts.iter().take(ranks.end).skip(ranks.start);
        counts.map(|counts| counts[Among::All as usize]).sum()
    }

    #[inline]
    pub(super) fn hidden_count(&self, among: Among) -> usize {
        self.hidden_total[among as usize]
    }

    /// Adds `change` to a slot's numbers of entries and of volatile entries.
    pub(super) fn adjust(&mut self, rank: usize, change: [isize; 2]) {
        let slot = self.slot(rank);
        let total = match self.hidden.contains(slot) {
            true => &mut self.hidden_total,
            false => &mut self.groups[rank / GROUP],
        };
        for counts in [total, &mut self.counts[rank]] {
            *counts = [0, 1].map(|among| counts[among].wrapping_add_signed(change[among]));
        }
        match self.count(rank, Among::All) {
            0 => self.occupied.remove(slot),
            _ => self.occupied.insert(slot),
        };
    }

    pub(super) fn set_hidden(&mut self, hidden: &SlotSet) {
        let changed = &(&(hidden - &self.hidden) | &(&self.hidden - hidden)) & &self.occupied;
        for slot in changed.iter() {
            let rank = slot / self.shard_count;
            let (from, to) = match hidden.contains(slot) {
                true => (&mut self.groups[rank / GROUP], &mut self.hidden_total),
                false => (&mut self.hidden_total, &mut self.groups[rank / GROUP]),
            };
            for (among, count) in self.counts[rank].into_iter().enumerate() {
                from[among] -= count;
                to[among] += count;
            }
        }
        self.hidden.clone_from(hidden);
    }

    /// Picks a slot that is not hidden, with a chance in proportion to its entries.
    pub(super) fn draw(&self, among: Among, rng: &mut fastrand::Rng) -> Option<usize> {
        let subtotals = self.groups.iter().map(|counts| counts[among as usize]);
        let mut rest = rng.choice(0..subtotals.clone().sum())?;
        let mut ends_within = |count| rest.checked_sub(count).map(|left| rest = left).is_none();
        let first = subtotals.into_iter().position(&mut ends_within)? * GROUP;
        let has_hidden = self.hidden_count(among) > 0;
        (first..self.rank_count())
            .filter(|&rank| !(has_hidden && self.hidden.contains(self.slot(rank))))
            .find(|&rank| ends_within(self.count(rank, among)))
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.counts) + size_of_val(&*self.groups)
    }
}
