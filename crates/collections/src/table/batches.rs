//! Work on many entries at once. Each step is taken for a whole batch before the next step, so that
//! the batch's cache misses overlap.

use std::ops::Deref;

use super::segment::{BLOCK_LEN, MAX_BUCKETS, MAX_LOAD, SLOTS, Segment};
use super::{Entry, Hash, POSITION_BITS, Table};
use crate::Probe;
use crate::short::same_bytes;

const BATCH_LEN: usize = 64;
/// For fewer keys, a batch's bookkeeping costs more than it saves.
const MIN_BATCH_LEN: usize = 8;
/// How many buckets a batch looks at for each key. The few searches that go further are made alone.
const ROUNDS: usize = 4;

impl<T: Entry> Table<T> {
    /// A table of entries whose keys all differ.
    pub(crate) fn from_distinct(mut entries: impl ExactSizeIterator<Item = T>) -> Self {
        let mut table = Self::with_capacity(entries.len());
        let mut batch = Vec::with_capacity(BATCH_LEN);
        while entries.len() > 0 {
            batch.extend(entries.by_ref().take(BATCH_LEN).map(|entry| (Hash::default(), entry)));
            for (hash, entry) in &mut batch {
                *hash = table.hash(entry.key());
                table.aim(*hash);
            }
            for (hash, entry) in batch.drain(..) {
                table.insert_new(hash, entry);
            }
        }
        table
    }

    /// Has room for a fifth more than `len`, as a table that has grown has on average.
    pub(crate) fn with_capacity(len: usize) -> Self {
        let buckets_at = |depth: u32| ((len >> depth) * 12).div_ceil(MAX_LOAD).max(1);
        let depth = (0..).take_while(|&depth| buckets_at(depth) > MAX_BUCKETS).count() as u32;
        let buckets = buckets_at(depth).next_multiple_of(if depth == 0 { 1 } else { BLOCK_LEN });
        let mut table = Self { segments: Vec::with_capacity(1 << depth), ..Self::default() };
        for index in 0..1 << depth {
            let base = (index as u64) << (POSITION_BITS - depth);
            table.segments.push(Segment::new(buckets, base, depth));
            table.directory.point(base, depth, index);
        }
        table
    }

    /// Drops the entries sooner than the table's own drop would, which must be all that follows.
    pub(crate) fn drop_entries(&mut self) {
        self.segments.drain(..).for_each(|segment| segment.dissolve(drop));
    }

    /// As [`iter`](Self::iter), for a caller that reads every entry.
    pub(crate) fn iter_prefetching(&self) -> impl Iterator<Item = &T> {
        Prefetching { segments: &self.segments, bucket: 0, batch: [None; _], unread: 0..0 }
    }

    /// Sets each of `found` to whether the key in the same place is in the table.
    ///
    /// Whether a search hits, misses or goes on is what a processor cannot predict. So each search is
    /// copied to the list of each outcome, and only the right list's length advances.
    pub(crate) fn contains_each(&self, keys: &[impl Deref<Target = [u8]>], found: &mut [bool]) {
        if keys.len() < MIN_BATCH_LEN {
            return keys.iter().zip(found).for_each(|(key, it)| *it = self.get(key).is_some());
        }
        let mut searches = [(&self.segments[0], 0_u16, 0_u8, 0_u8); BATCH_LEN];
        let mut matches = [(&None, 0_u8); BATCH_LEN + 1];
        for (keys, found) in keys.chunks(BATCH_LEN).zip(found.chunks_mut(BATCH_LEN)) {
            found.fill(false);
            for (nth, (key, search)) in keys.iter().zip(&mut searches).enumerate() {
                let hash = self.hash(key);
                let segment = &self.segments[self.segment_at(hash.position())];
                *search = (segment, segment.prefetch_home(hash) as u16, hash.tag(), nth as u8);
            }
            let (mut open, mut matched) = (keys.len(), 0);
            for _ in 0..ROUNDS {
                for index in 0..std::mem::take(&mut open) {
                    let (segment, bucket, tag, nth) = searches[index];
                    let (slot, is_match) = segment.glance(bucket.into(), tag);
                    matches[matched] = (slot, nth);
                    matched += usize::from(is_match);
                    searches[open] = (segment, segment.after(bucket.into()) as u16, tag, nth);
                    open += usize::from(!is_match & segment.was_passed(bucket.into()));
                }
            }
            matches[..matched].iter().flat_map(|(slot, _)| *slot).for_each(T::prefetch);
            for &(.., nth) in &searches[..open] {
                found[usize::from(nth)] = self.get(&keys[usize::from(nth)]).is_some();
            }
            for &(slot, nth) in &matches[..matched] {
                let key = &*keys[usize::from(nth)];
                found[usize::from(nth)] = slot.as_ref().is_some_and(|it| same_bytes(it.key(), key))
                    || self.get(key).is_some();
            }
        }
    }

    /// Takes the probe's stage of looking `keys` up.
    #[inline]
    pub(crate) fn prefetch_keys<'k>(
        &self,
        keys: impl Iterator<Item = &'k [u8]>,
        probe: &mut Probe,
    ) {
        let advance = |probe: &mut Probe, bits| {
            let mut hint = self.aim(Hash(bits));
            if probe.stage > 0 {
                self.narrow(&mut hint, 0);
            }
        };
        probe.each_hash(keys, |key| self.hash(key).0, advance);
    }
}

struct Prefetching<'a, T> {
    /// The segments with buckets left, and the first segment's next bucket.
    segments: &'a [Segment<T>],
    bucket: usize,
    batch: [Option<&'a T>; BATCH_LEN + SLOTS],
    unread: std::ops::Range<usize>,
}

impl<T: Entry> Prefetching<'_, T> {
    fn refill(&mut self) {
        let mut len = 0;
        while len < BATCH_LEN
            && let [segment, later @ ..] = self.segments
        {
            // Free slots are copied too, and then overwritten, which leaves no branch to mispredict.
            for slot in segment.slots_of(self.bucket) {
                self.batch[len] = slot.as_ref();
                len += usize::from(slot.is_some());
            }
            self.bucket += 1;
            if self.bucket == segment.bucket_count() {
                (self.segments, self.bucket) = (later, 0);
            }
        }
        self.batch[..len].iter().flatten().for_each(|entry| entry.prefetch());
        self.unread = 0..len;
    }
}

impl<'a, T: Entry> Iterator for Prefetching<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        if self.unread.is_empty() {
            self.refill();
        }
        self.batch[self.unread.next()?]
    }
}
