//! A set of slots.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, RangeInclusive, Sub};

use crate::SLOTS;

const WORDS: usize = SLOTS / 64;

/// A bit for each slot. A method that is given a number beyond the slots panics.
#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet([u64; WORDS]);

impl SlotSet {
    pub const EMPTY: Self = Self([0; WORDS]);
    pub const ALL: Self = Self([u64::MAX; WORDS]);
    pub const BITMAP_LEN: usize = SLOTS / 8;

    /// From the form that the cluster bus uses: slot `n` is bit `n % 8` of byte `n / 8`.
    pub fn from_bitmap(bitmap: &[u8; Self::BITMAP_LEN]) -> Self {
        let (words, _) = bitmap.as_chunks();
        Self(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    pub fn to_bitmap(&self) -> [u8; Self::BITMAP_LEN] {
        let mut bitmap = [0; Self::BITMAP_LEN];
        bitmap.copy_from_slice(self.0.map(u64::to_le_bytes).as_flattened());
        bitmap
    }

    #[inline]
    pub fn contains(&self, slot: usize) -> bool {
        self.0[slot / 64] & (1 << (slot % 64)) != 0
    }

    /// False if the slot was in the set already.
    pub fn insert(&mut self, slot: usize) -> bool {
        let is_new = !self.contains(slot);
        self.0[slot / 64] |= 1 << (slot % 64);
        is_new
    }

    /// False if the slot was not in the set.
    pub fn remove(&mut self, slot: usize) -> bool {
        let was_member = self.contains(slot);
        self.0[slot / 64] &= !(1 << (slot % 64));
        was_member
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                let lowest = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
                rest &= rest - 1;
                Some(index * 64 + lowest)
            })
        })
    }

    /// The members as the fewest ranges, in ascending order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<usize>> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let first = self.next_from(from, 0)?;
            from = self.next_from(first, u64::MAX).unwrap_or(SLOTS);
            Some(first..=from - 1)
        })
    }

    /// The first slot from `from` on whose bit differs from those of `skipped`.
    fn next_from(&self, from: usize, skipped: u64) -> Option<usize> {
        (from / 64..WORDS).find_map(|index| {
            let wanted = if index == from / 64 { u64::MAX << (from % 64) } else { u64::MAX };
            let found = (self.0[index] ^ skipped) & wanted;
            (found != 0).then(|| index * 64 + found.trailing_zeros() as usize)
        })
    }

    fn combine(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }
}

impl Default for SlotSet {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.ranges()).finish()
    }
}

impl Extend<usize> for SlotSet {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, slots: I) {
        slots.into_iter().for_each(|slot| _ = self.insert(slot));
    }
}

impl FromIterator<usize> for SlotSet {
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        let mut set = Self::EMPTY;
        set.extend(slots);
        set
    }
}

impl BitOr for &SlotSet {
    type Output = SlotSet;

    fn bitor(self, other: Self) -> SlotSet {
        self.combine(other, |a, b| a | b)
    }
}

impl BitOrAssign<&Self> for SlotSet {
    fn bitor_assign(&mut self, other: &Self) {
        *self = &*self | other;
    }
}

impl BitAnd for &SlotSet {
    type Output = SlotSet;

    fn bitand(self, other: Self) -> SlotSet {
        self.combine(other, |a, b| a & b)
    }
}

impl Sub for &SlotSet {
    type Output = SlotSet;

    fn sub(self, other: Self) -> SlotSet {
        self.combine(other, |a, b| a & !b)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_lists_its_members_and_ranges_and_survives_its_bitmap() {
        let ranges = [0..=0, 9..=9, 63..=200, 16_000..=SLOTS - 1];
        let set: SlotSet = ranges.iter().cloned().flatten().collect();
        assert!(set.ranges().eq(ranges.clone()));
        assert!(set.iter().eq(ranges.into_iter().flatten()));
        assert_eq!(set.to_bitmap()[..2], [0b1, 0b10]);
        assert_eq!(SlotSet::from_bitmap(&set.to_bitmap()), set);
        assert_eq!((&SlotSet::ALL - &set).len(), SLOTS - set.len());
    }
}
