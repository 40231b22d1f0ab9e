//! The 30-byte records of a [pending list](super::Pending). The few IDs and counts that are too
//! large for a record are kept beside it.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use super::Id;
use super::slab::Slab;
use crate::defrag::{Defrag, Progress};

/// The latest delivery time that a record can hold, some time in the year 10889.
const MAX_TIME: u64 = (1 << 48) - 1;

/// An ID in ten bytes.
///
/// | `high` | `low` | For |
/// |---|---|---|
/// | `0`, seq: 15 | ms: 64 | Any first part, such as a time in nanoseconds |
/// | `1`, ms: 15 | ms: 32, seq: 32 | A time in milliseconds, or zero, and a long sequence |
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
struct PackedId {
    low: u64,
    high: u16,
}

impl PackedId {
    const LONG_SEQ: u16 = 1 << 15;
    /// Stands for an ID that fits neither form.
    const WIDE: Self = Self { low: 0, high: u16::MAX };

    #[inline]
    fn pack(Id { ms, seq }: Id) -> Option<Self> {
        if seq < Self::LONG_SEQ.into() {
            return Some(Self { low: ms, high: seq as u16 });
        }
        let fits = seq >> 32 == 0 && ms >> 32 < (Self::LONG_SEQ - 1).into();
        fits.then_some(Self { low: ms << 32 | seq, high: Self::LONG_SEQ | (ms >> 32) as u16 })
    }

    #[inline(always)]
    fn unpack(self) -> Option<Id> {
        let Self { low, high } = self;
        if high < Self::LONG_SEQ {
            return Some(Id::new(low, high.into()));
        }
        let ms = u64::from(high - Self::LONG_SEQ) << 32 | low >> 32;
        (high != u16::MAX).then_some(Id::new(ms, low & u64::from(u32::MAX)))
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
pub(super) struct Record {
    id: PackedId,
    /// The time above 16 bits of count. With all 16 bits set, the count is in `large_counts`.
    time_and_count: u64,
    pub(super) owner: u32,
    pub(super) older: u32,
    pub(super) newer: u32,
}

const _: () = assert!(size_of::<Record>() == 30);

impl Record {
    pub(super) fn time(&self) -> u64 {
        self.time_and_count >> 16
    }

    fn small_count(&self) -> Option<u64> {
        let count = self.time_and_count as u16;
        (count < u16::MAX).then_some(count.into())
    }
}

#[derive(Clone, Default)]
pub(super) struct Records {
    slab: Slab<Record>,
    wide_ids: BTreeMap<u32, Id>,
    large_counts: BTreeMap<u32, u64>,
}

impl Records {
    /// Adds a record that has only its ID, and gives its slot.
    #[inline]
    pub(super) fn insert(&mut self, id: Id) -> u32 {
        let packed = PackedId::pack(id);
        let record = Record { id: packed.unwrap_or(PackedId::WIDE), ..Record::default() };
        let slot = self.slab.insert(record);
        if packed.is_none() {
            self.wide_ids.insert(slot, id);
        }
        slot
    }

    pub(super) fn remove(&mut self, slot: u32) {
        let record = self.slab.remove(slot);
        if record.id.unpack().is_none() {
            self.wide_ids.remove(&slot);
        }
        if record.small_count().is_none() {
            self.large_counts.remove(&slot);
        }
    }

    #[inline(always)]
    pub(super) fn id(&self, slot: u32) -> Id {
        self.slab[slot].id.unpack().unwrap_or_else(|| self.wide_id(slot))
    }

    #[cold]
    fn wide_id(&self, slot: u32) -> Id {
        self.wide_ids[&slot]
    }

    pub(super) fn count(&self, slot: u32) -> u64 {
        self.slab[slot].small_count().unwrap_or_else(|| self.large_counts[&slot])
    }

    #[inline]
    pub(super) fn set_time_and_count(&mut self, slot: u32, time: u64, count: u64) {
        let record = &mut self.slab[slot];
        if record.small_count().is_none() {
            self.large_counts.remove(&slot);
        }
        record.time_and_count = time.min(MAX_TIME) << 16 | count.min(u16::MAX.into());
        if record.small_count().is_none() {
            self.large_counts.insert(slot, count);
        }
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        self.slab.defrag(defrag, |_, _| Ok(()))
    }
}

impl Index<u32> for Records {
    type Output = Record;

    #[inline]
    fn index(&self, slot: u32) -> &Record {
        &self.slab[slot]
    }
}

impl IndexMut<u32> for Records {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Record {
        &mut self.slab[slot]
    }
}
