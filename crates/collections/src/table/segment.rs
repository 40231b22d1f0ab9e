//! One piece of a table: cache-line buckets with open addressing.
//!
//! An entry lives in its home bucket or, when that is full, in the next with room. Each bucket
//! counts the entries that passed through it, so a search stops at the first bucket that no entry
//! passed, and removal needs no tombstones.

use std::ops::Range;

use super::marks::Marks;
use super::{Entry, Hash, NEVER, POSITION_BITS};
use crate::block_size;
use crate::blocks::Blocks;
use crate::defrag::Defrag;
use crate::short::same_bytes;

pub(super) const SLOTS: usize = 9;
/// Entries per bucket, in tenths, at which a segment is full.
pub(super) const MAX_LOAD: usize = 72;
/// How many more buckets are prefetched for a key that may have been displaced.
const STRIDE: usize = 3;
/// How many buckets ahead a pass over a segment starts loading entries.
pub(super) const LOOKAHEAD: usize = 4;
/// The buckets in one allocation. The allocator pads a block to align it, unless this is a power of two.
pub(super) const BLOCK_LEN: usize = if cfg!(test) { 2 } else { 32 };
const MAX_BLOCKS: usize = 9;
/// A full segment of this size splits instead of growing.
pub(super) const MAX_BUCKETS: usize = MAX_BLOCKS * BLOCK_LEN;
pub(super) const MAX_CAPACITY: usize = MAX_BUCKETS * MAX_LOAD / 10;

#[derive(Clone)]
#[repr(C, align(64))]
struct Bucket<T> {
    /// A byte of each slot's hash, zero for a free slot; then the count of entries that passed.
    control: [u8; SLOTS + 1],
    slots: [Option<T>; SLOTS],
}

impl<T> Bucket<T> {
    const EMPTY: Self = Self { control: [0; SLOTS + 1], slots: [const { None }; SLOTS] };

    /// A bit for each slot that carries `tag`, found by comparing the first eight bytes at once.
    #[inline(always)]
    fn hits(&self, tag: u8) -> u64 {
        const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let [first @ .., last, _] = self.control;
        let differences = u64::from_le_bytes(first) ^ u64::from_le_bytes([tag; 8]);
        // A slot's bit is the lowest of its byte, and the last slot's is the highest of all.
        !(((differences & LOW) + LOW) | differences | LOW) >> 7 | u64::from(last == tag) << 63
    }

    #[inline(always)]
    fn matching(&self, tag: u8) -> impl Iterator<Item = usize> + use<T> {
        let mut hits = self.hits(tag);
        std::iter::from_fn(move || {
            let slot = (hits != 0).then(|| (hits.trailing_zeros() as usize).div_ceil(8))?;
            hits &= hits - 1;
            Some(slot)
        })
    }

    #[inline(always)]
    fn was_passed(&self) -> bool {
        self.control[SLOTS] != 0
    }
}

/// Where in a segment an entry is.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub(super) bucket: usize,
    pub(super) slot: usize,
}

/// All that a lookup reads is in the first cache line.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Segment<T> {
    /// How many leading bits of the position all entries here share.
    pub(super) depth: u32,
    /// The bucket at which the search for due entries goes on.
    sweep: u16,
    /// How many buckets all entries together have passed, or less if that count has saturated.
    pub(super) displacement: u16,
    buckets: Blocks<Bucket<T>, BLOCK_LEN, MAX_BLOCKS>,
    /// The first hash position that belongs here.
    pub(super) base: u64,
    /// Per bucket, a time before which none of its entries is due. Empty until an entry has a
    /// deadline.
    deadlines: Box<[u64]>,
    /// A time before which no entry of the segment is due.
    pub(super) earliest: u64,
    pub(super) len: usize,
    /// The buckets that may have a volatile entry.
    volatile: Marks,
}

impl<T: Entry> Segment<T> {
    pub(super) fn new(bucket_count: usize, base: u64, depth: u32) -> Self {
        Self {
            buckets: Blocks::new(bucket_count, |_| Bucket::EMPTY),
            deadlines: Box::default(),
            earliest: NEVER,
            base,
            len: 0,
            volatile: Marks::default(),
            sweep: 0,
            displacement: 0,
            depth,
        }
    }

    pub(super) fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.buckets.len() * MAX_LOAD / 10
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.len >= self.capacity()
    }

    pub(super) fn has_deadlines(&self) -> bool {
        !self.deadlines.is_empty()
    }

    pub(super) fn positions(&self) -> Range<u64> {
        self.base..self.base + self.span()
    }

    /// How many hash positions belong here.
    pub(super) fn span(&self) -> u64 {
        1 << (POSITION_BITS - self.depth)
    }

    /// Buckets divide the segment's positions evenly and in order, which is what a scan relies on.
    #[inline(always)]
    pub(super) fn home(&self, position: u64) -> usize {
        // The offset from `base`, as a fraction of the span.
        let fraction = position << (u64::BITS - POSITION_BITS + self.depth);
        ((u128::from(fraction) * self.buckets.len() as u128) >> u64::BITS) as usize
    }

    /// The first position past those whose home is `bucket`.
    pub(super) fn end_of(&self, bucket: usize) -> u64 {
        self.base + ((bucket as u64 + 1) * self.span()).div_ceil(self.buckets.len() as u64)
    }

    #[inline(always)]
    pub(super) fn was_passed(&self, bucket: usize) -> bool {
        self.buckets[bucket].was_passed()
    }

    #[inline(always)]
    pub(super) fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: Hash, key: &[u8]) -> Option<(Place, &T)> {
        let mut index = self.home(hash.position());
        for _ in 0..self.buckets.len() {
            let bucket = &self.buckets[index];
            for slot in bucket.matching(hash.tag()) {
                if let Some(Some(entry)) = bucket.slots.get(slot)
                    && same_bytes(entry.key(), key)
                {
                    return Some((Place { bucket: index, slot }, entry));
                }
            }
            if !bucket.was_passed() {
                break;
            }
            index = self.after(index);
        }
        None
    }

    /// Every entry whose position may be among `positions`, some of which must belong here.
    pub(super) fn chains(&self, positions: Range<u64>) -> impl Iterator<Item = &T> {
        let first = self.home(positions.start.max(self.base));
        let last = self.home(positions.end.min(self.positions().end) - 1);
        std::iter::successors(Some(first), move |&index| {
            let goes_on = (first..last).contains(&index) || self.buckets[index].was_passed();
            goes_on.then(|| self.after(index))
        })
        .take(self.buckets.len())
        .flat_map(|index| self.buckets[index].slots.iter().flatten())
    }

    /// Visits every entry whose home may be `home`.
    pub(super) fn visit_chain(&mut self, home: usize, mut visit: impl FnMut(&mut T)) {
        let mut index = home;
        for _ in 0..self.buckets.len() {
            let bucket = &mut self.buckets[index];
            bucket.slots.iter_mut().flatten().for_each(&mut visit);
            if !bucket.was_passed() {
                break;
            }
            index = self.after(index);
        }
    }

    /// Starts loading all entries of a bucket, if there is such a bucket.
    pub(super) fn prefetch_entries(&self, bucket: usize) {
        if let Some(bucket) = self.buckets.get(bucket) {
            bucket.slots.iter().flatten().for_each(T::prefetch);
        }
    }

    #[inline]
    pub(super) fn prefetch_bucket(&self, bucket: usize) {
        self.buckets.prefetch(bucket);
    }

    /// The entries that lie in a bucket, each with its slot.
    #[inline]
    pub(super) fn occupants(&self, bucket: usize) -> impl Iterator<Item = (usize, &T)> {
        let slots = self.buckets[bucket].slots.iter().enumerate();
        slots.filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)))
    }

    /// Starts loading a key's home bucket, and says which that is.
    #[inline(always)]
    pub(super) fn prefetch_home(&self, hash: Hash) -> usize {
        let home = self.home(hash.position());
        self.buckets.prefetch(home);
        home
    }

    #[inline]
    pub(super) fn guess(&self, hash: Hash) -> Option<&T> {
        let mut index = self.home(hash.position());
        loop {
            let bucket = self.buckets.get(index)?;
            match bucket.matching(hash.tag()).next() {
                None if bucket.was_passed() => index += 1,
                slot => return bucket.slots.get(slot?)?.as_ref(),
            }
        }
    }

    /// A bucket's first slot that carries `tag`, and whether there is such a slot. Takes no branch.
    #[inline(always)]
    pub(super) fn glance(&self, bucket: usize, tag: u8) -> (&Option<T>, bool) {
        let bucket = &self.buckets[bucket];
        let hits = bucket.hits(tag);
        (&bucket.slots[(hits.trailing_zeros() as usize).div_ceil(8)], hits != 0)
    }

    #[inline]
    pub(super) fn slots_of(&self, bucket: usize) -> &[Option<T>; SLOTS] {
        &self.buckets[bucket].slots
    }

    /// Looks for `tag` in the buckets of this `step`, and starts loading the entry that has it.
    /// Gives where the search ended, which is past the slots if it found none, or `None` if it must go on.
    #[inline(always)]
    pub(super) fn prefetch_entry(&self, home: usize, tag: u8, step: usize) -> Option<Place> {
        let last = home + step * STRIDE;
        let first = if step == 0 { last } else { last + 1 - STRIDE };
        for index in first..last + 1 {
            let nowhere = Some(Place { bucket: index, slot: SLOTS });
            let Some(bucket) = self.buckets.get(index) else {
                return nowhere;
            };
            if let Some(slot) = bucket.matching(tag).next() {
                bucket.slots.get(slot).into_iter().flatten().for_each(T::prefetch);
                return Some(Place { bucket: index, slot });
            } else if !bucket.was_passed() {
                // The key may be about to be added, with a deadline like the others.
                self.deadlines.get(index).into_iter().for_each(|bound| crate::prefetch(bound));
                return nowhere;
            }
        }
        (1..STRIDE + 1).for_each(|further| self.buckets.prefetch(last + further));
        None
    }

    #[inline]
    pub(super) fn get(&self, place: Place) -> Option<&T> {
        self.buckets.get(place.bucket)?.slots.get(place.slot)?.as_ref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, place: Place) -> Option<&mut T> {
        self.buckets.get_mut(place.bucket)?.slots[place.slot].as_mut()
    }

    /// Adds an entry whose key is not here yet. The segment must be below its capacity.
    #[inline]
    pub(super) fn insert(&mut self, hash: Hash, entry: T) -> Place {
        let mut index = self.home(hash.position());
        loop {
            let bucket = &mut self.buckets[index];
            if let Some(slot) = bucket.matching(0).next() {
                bucket.control[slot] = hash.tag();
                bucket.slots[slot] = Some(entry);
                self.len += 1;
                return Place { bucket: index, slot };
            }
            bucket.control[SLOTS] = bucket.control[SLOTS].saturating_add(1);
            self.displacement = self.displacement.saturating_add(1);
            index = self.after(index);
        }
    }

    pub(super) fn remove(&mut self, hash: Hash, place: Place) -> Option<T> {
        let bucket = &mut self.buckets[place.bucket];
        let entry = bucket.slots[place.slot].take()?;
        bucket.control[place.slot] = 0;
        self.len -= 1;
        let mut index = self.home(hash.position());
        while index != place.bucket {
            let passed = &mut self.buckets[index].control[SLOTS];
            // A count that saturated is no longer exact, so it stays.
            if *passed != u8::MAX {
                *passed -= 1;
            }
            self.displacement = self.displacement.saturating_sub(1);
            index = self.after(index);
        }
        Some(entry)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.buckets.iter().flat_map(|bucket| bucket.slots.iter().flatten())
    }

    /// Hands over all entries, each of which has had time to reach the cache.
    #[inline]
    pub(super) fn dissolve(mut self, mut take: impl FnMut(T)) {
        (0..LOOKAHEAD).for_each(|bucket| self.prefetch_entries(bucket));
        for bucket in 0..self.buckets.len() {
            self.prefetch_entries(bucket + LOOKAHEAD);
            self.buckets[bucket].slots.iter_mut().filter_map(Option::take).for_each(&mut take);
        }
    }

    /// Says whether the entry is volatile.
    #[inline]
    pub(super) fn note_deadline(&mut self, place: Place) -> bool {
        let Some(deadline) = self.get(place).and_then(T::deadline) else {
            return false;
        };
        let is_volatile = self.get(place).is_some_and(T::is_volatile);
        if is_volatile {
            self.volatile.insert(place.bucket);
        }
        if self.deadlines.is_empty() {
            self.deadlines = vec![NEVER; self.buckets.len()].into();
        }
        self.deadlines[place.bucket] = self.deadlines[place.bucket].min(deadline);
        self.earliest = self.earliest.min(deadline);
        is_volatile
    }

    /// Has every bucket searched again for due and for volatile entries. False if there can be none.
    pub(super) fn suspect_all_buckets(&mut self) -> bool {
        if self.has_deadlines() {
            self.deadlines.fill(0);
            self.earliest = 0;
            (0..self.buckets.len()).for_each(|bucket| self.volatile.insert(bucket));
        }
        self.has_deadlines()
    }

    /// Searches on from a random bucket, and clears the marks that no entry is left to need.
    pub(super) fn random_volatile(
        &mut self,
        rng: &mut fastrand::Rng,
        is_hidden: impl Fn(&T) -> bool,
    ) -> Option<Place> {
        let is_wanted = |entry: &T| entry.is_volatile() && !is_hidden(entry);
        let (start, first_slot) = (rng.usize(..self.buckets.len()), rng.usize(..SLOTS));
        loop {
            let bucket = self.volatile.next_from(start)?;
            let slots = &self.buckets[bucket].slots;
            let mut order = (first_slot..SLOTS).chain(0..first_slot);
            match order.find(|&slot| slots[slot].as_ref().is_some_and(is_wanted)) {
                Some(slot) => return Some(Place { bucket, slot }),
                None => self.volatile.remove(bucket),
            }
        }
    }

    pub(super) fn heap_size(&self) -> usize {
        self.buckets.heap_size()
            + block_size(size_of_val(&*self.deadlines))
            + self.volatile.heap_size()
    }

    /// Finds an entry that is due, correcting the bounds that turn out to be too early.
    pub(super) fn next_due(
        &mut self,
        now: u64,
        budget: &mut usize,
        is_hidden: impl Fn(&T) -> bool,
    ) -> Option<Place> {
        let deadline_of = |entry: &T| entry.deadline().filter(|_| !is_hidden(entry));
        while self.earliest <= now && *budget > 0 {
            *budget -= 1;
            let from = usize::from(self.sweep);
            let Some(offset) = self.deadlines[from..].iter().position(|&bound| bound <= now) else {
                self.sweep = 0;
                self.earliest = self.deadlines.iter().copied().min().unwrap_or(NEVER);
                continue;
            };
            let bucket = from + offset;
            self.sweep = bucket as u16;
            let slots = &self.buckets[bucket].slots;
            slots.iter().flatten().for_each(T::prefetch);
            let deadlines =
                slots.iter().map(|slot| slot.as_ref().and_then(deadline_of).unwrap_or(NEVER));
            match deadlines.zip(0..).min() {
                Some((deadline, slot)) if deadline <= now => return Some(Place { bucket, slot }),
                earliest => {
                    self.deadlines[bucket] = earliest.map_or(NEVER, |(deadline, _)| deadline);
                    if !slots.iter().flatten().any(T::is_volatile) {
                        self.volatile.remove(bucket);
                    }
                }
            }
        }
        None
    }

    /// Offers the segment's own allocations, without its entries.
    pub(super) fn defrag(&mut self, defrag: &mut Defrag) {
        self.buckets.defrag(defrag);
        defrag.slice(&mut self.deadlines);
        self.volatile.defrag(defrag);
    }

    /// The entries that lie in a bucket, whatever their home.
    pub(super) fn entries_in(&mut self, bucket: usize) -> impl Iterator<Item = &mut T> {
        self.buckets[bucket].slots.iter_mut().flatten()
    }
}
