//! The hash table behind the keyspace and the large hashes and sets.
//!
//! The leading bits of a key's hash are its *position*. A directory maps positions to segments
//! (extendible hashing), and a segment maps them, in order, to buckets. That gives:
//!
//! - **No pauses.** Only one segment, a few thousand entries, is ever rebuilt at a time.
//! - **A cursor that survives resizing.** A scan walks the positions upward, and an entry's
//!   position never changes, so one that stays in the table is met exactly once.
//! - **Two cache misses a lookup,** the bucket and the entry, both of which can be prefetched.
//!
//! Entries may have deadlines. Buckets, segments and the table each keep a lower bound of the
//! deadlines below them, so due entries are found without an index that repeats the keys.
//! Likewise, marks on segments and buckets lead to the *volatile* entries, which expire as a whole.

mod defrag;
mod hints;
mod marks;
mod scan;
mod segment;
#[cfg(test)]
mod tests;
mod walk;

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

pub use hints::Hint;
use marks::Marks;
use segment::{MAX_BUCKETS, MAX_CAPACITY, Place, SLOTS, Segment};

const POSITION_BITS: u32 = 40;
/// Two halves of a split that hold fewer entries than this together are joined again.
const MERGE_LEN: usize = MAX_CAPACITY / 4;
const NEVER: u64 = u64::MAX;

/// What a [`Table`] holds. A bucket fills one cache line when this is one non-null pointer.
pub trait Entry {
    fn key(&self) -> &[u8];

    /// When [`Table::next_due`] should return this entry.
    fn deadline(&self) -> Option<u64>;

    /// Whether the entry itself has an expiry, and not only a part of it. Then it has a deadline.
    fn is_volatile(&self) -> bool;

    /// Starts loading the memory that `key` reads.
    fn prefetch(&self);
}

/// A key's hash, good only for the table that made it.
#[derive(Clone, Copy, Default)]
pub struct Hash(u64);

impl Hash {
    #[inline(always)]
    fn of(state: &ahash::RandomState, key: &[u8]) -> Self {
        let mut hasher = state.build_hasher();
        hasher.write(key);
        Self(hasher.finish())
    }

    #[inline(always)]
    fn position(self) -> u64 {
        self.0 >> (u64::BITS - POSITION_BITS)
    }

    #[inline(always)]
    fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }
}

/// Where an entry is. The reference indexes the table, and is valid until the next insertion or
/// removal.
#[derive(Clone, Copy)]
pub struct EntryRef {
    hash: Hash,
    segment: usize,
    place: Place,
}

impl PartialEq for EntryRef {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.segment, self.place) == (other.segment, other.place)
    }
}

#[derive(Clone)]
pub struct Table<T> {
    /// The segment for each value of a position's leading `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    segments: Vec<Segment<T>>,
    hasher: ahash::RandomState,
    len: usize,
    /// No entry is due before this.
    earliest: u64,
    /// The segment at which the search for due entries goes on.
    sweep: usize,
    /// The segments that may have a volatile entry.
    volatile: Marks,
}

impl<T: Entry> Default for Table<T> {
    fn default() -> Self {
        Self {
            directory: vec![0],
            depth: 0,
            segments: vec![Segment::sized_for(0, 0, 0)],
            hasher: ahash::RandomState::new(),
            len: 0,
            earliest: NEVER,
            sweep: 0,
            volatile: Marks::default(),
        }
    }
}

impl<T: Entry> Table<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        Hash::of(&self.hasher, key)
    }

    #[inline(always)]
    fn segment_at(&self, position: u64) -> usize {
        self.directory[(position >> (POSITION_BITS - self.depth)) as usize] as usize
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        let hash = self.hash(key);
        self.segments[self.segment_at(hash.position())].find(hash, key).map(|(_, entry)| entry)
    }

    /// The key's entry, or else the hash with which to [`insert_new`](Self::insert_new) it.
    #[inline(always)]
    pub fn find(&self, key: &[u8]) -> Result<EntryRef, Hash> {
        self.find_hashed(self.hash(key), key)
    }

    #[inline(always)]
    fn find_hashed(&self, hash: Hash, key: &[u8]) -> Result<EntryRef, Hash> {
        let segment = self.segment_at(hash.position());
        let (place, _) = self.segments[segment].find(hash, key).ok_or(hash)?;
        Ok(EntryRef { hash, segment, place })
    }

    /// Adds `entry`, and returns the one that had its key.
    pub fn insert(&mut self, entry: T) -> Option<T> {
        match self.find(entry.key()) {
            Ok(entry_ref) => Some(self.replace(entry_ref, entry)),
            Err(hash) => {
                self.insert_new(hash, entry);
                None
            }
        }
    }

    /// Adds an entry whose key [`find`](Self::find) has just missed.
    pub fn insert_new(&mut self, hash: Hash, entry: T) -> EntryRef {
        let entry_ref = self.place(hash, entry);
        self.len += 1;
        self.note_deadline(entry_ref);
        entry_ref
    }

    /// Swaps the entry at `entry_ref` for one with the same key.
    #[inline]
    pub fn replace(&mut self, entry_ref: EntryRef, entry: T) -> T {
        let old = std::mem::replace(&mut self[entry_ref], entry);
        self.note_deadline(entry_ref);
        old
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<T> {
        self.find(key).ok().map(|entry_ref| self.remove_at(entry_ref))
    }

    pub fn remove_at(&mut self, entry_ref: EntryRef) -> T {
        let segment = &mut self.segments[entry_ref.segment];
        let entry = segment
            .remove(entry_ref.hash, entry_ref.place)
            .expect("an entry reference is used before the table changes");
        self.len -= 1;
        if segment.len < MERGE_LEN {
            self.shrink(entry_ref.segment);
        }
        entry
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.segments.iter().flat_map(Segment::iter)
    }

    /// Picks an entry, each with the same chance.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<&T> {
        // Drawing among all slots that a segment could have, until one is taken, favours no
        // segment. Shrinking keeps the expected number of draws small.
        let buckets = match &self.segments[..] {
            _ if self.is_empty() => return None,
            [only] => only.bucket_count(),
            _ => MAX_BUCKETS,
        };
        loop {
            let segment = &self.segments[rng.usize(..self.segments.len())];
            if let Some(entry) =
                segment.get(Place { bucket: rng.usize(..buckets), slot: rng.usize(..SLOTS) })
            {
                return Some(entry);
            }
        }
    }

    /// Picks one of the volatile entries, however rare they are. The chances are only roughly even.
    pub fn random_volatile(&mut self, rng: &mut fastrand::Rng) -> Option<&T> {
        let start = rng.usize(..self.segments.len());
        loop {
            let index = self.volatile.next_from(start)?;
            match self.segments.get_mut(index).and_then(|segment| segment.random_volatile(rng)) {
                Some(place) => return self.segments[index].get(place),
                None => self.volatile.remove(index),
            }
        }
    }

    /// The bytes that the table itself takes, judged by `samples` of its segments.
    pub fn heap_size(&self, samples: usize) -> usize {
        let segments = self.segments.iter().map(Segment::heap_size);
        size_of_val(&self.directory[..])
            + size_of_val(&self.segments[..])
            + crate::extrapolate(segments, self.segments.len(), samples)
    }

    /// Must follow any change that gives the entry at `entry_ref` an earlier deadline, or makes the
    /// entry volatile.
    #[inline]
    pub fn note_deadline(&mut self, entry_ref: EntryRef) {
        let segment = &mut self.segments[entry_ref.segment];
        if segment.note_deadline(entry_ref.place) {
            self.volatile.insert(entry_ref.segment);
        }
        self.earliest = self.earliest.min(segment.earliest);
    }

    /// A time before which no entry is due. The time may be earlier than the first true deadline,
    /// until [`next_due`](Self::next_due) has looked.
    pub(crate) fn earliest_deadline(&self) -> Option<u64> {
        (self.earliest != NEVER).then_some(self.earliest)
    }

    /// Finds an entry whose deadline is at or before `now`, which the caller then removes or puts
    /// off. Each bucket examined costs one unit of `budget`, and the search stops at zero.
    pub fn next_due(&mut self, now: u64, budget: &mut usize) -> Option<EntryRef> {
        let now = now.min(NEVER - 1);
        while self.earliest <= now && *budget > 0 {
            let Some(segment) = self.segments.get_mut(self.sweep) else {
                self.sweep = 0;
                self.earliest =
                    self.segments.iter().map(|segment| segment.earliest).min().unwrap_or(NEVER);
                continue;
            };
            if let Some(place) = segment.next_due(now, budget) {
                let hash = self.hash(self.segments[self.sweep].get(place)?.key());
                return Some(EntryRef { hash, segment: self.sweep, place });
            }
            if *budget > 0 {
                self.sweep += 1;
            }
        }
        None
    }

    #[inline(always)]
    fn place(&mut self, hash: Hash, entry: T) -> EntryRef {
        let mut segment = self.segment_at(hash.position());
        if self.segments[segment].len >= self.segments[segment].capacity() {
            self.grow(segment);
            segment = self.segment_at(hash.position());
        }
        EntryRef { hash, segment, place: self.segments[segment].insert(hash, entry) }
    }

    #[cold]
    fn grow(&mut self, index: usize) {
        let Segment { base, depth, len, .. } = self.segments[index];
        if self.segments[index].bucket_count() < MAX_BUCKETS {
            return self.rebuild(index, Segment::sized_for(len, base, depth));
        }
        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&segment| [segment; 2]).collect();
            self.depth += 1;
        }
        let middle = base + self.segments[index].span() / 2;
        self.segments.push(Segment::sized_for(len / 2, middle, depth + 1));
        self.point_directory_at(self.segments.len() - 1);
        self.rebuild(index, Segment::sized_for(len / 2, base, depth + 1));
    }

    fn shrink(&mut self, mut index: usize) {
        while let Some(twin) = self.sparse_twin(index) {
            index = self.merge(index.min(twin), index.max(twin));
        }
        if self.segments[index].is_sparse() {
            let Segment { base, depth, len, .. } = self.segments[index];
            self.rebuild(index, Segment::sized_for(len, base, depth));
        }
    }

    /// The other half of the split that made this segment, if the two are worth joining.
    fn sparse_twin(&self, index: usize) -> Option<usize> {
        let segment = self.segments.get(index).filter(|segment| segment.depth > 0)?;
        let twin = self.segment_at(segment.base ^ segment.span());
        let Segment { depth, len, .. } = self.segments[twin];
        (depth == segment.depth && len + segment.len < MERGE_LEN).then_some(twin)
    }

    #[cold]
    fn merge(&mut self, kept: usize, dropped: usize) -> usize {
        let twin = self.segments.swap_remove(dropped);
        if dropped < self.segments.len() {
            self.point_directory_at(dropped);
            self.volatile.insert(dropped);
        }
        let Segment { base, depth, len, .. } = self.segments[kept];
        self.rebuild(kept, Segment::sized_for(len + twin.len, base.min(twin.base), depth - 1));
        self.take_in(twin);
        if self.segments.iter().all(|segment| segment.depth < self.depth) {
            self.directory = self.directory.iter().copied().step_by(2).collect();
            self.depth -= 1;
        }
        kept
    }

    /// Puts an empty segment at `index`, and moves the old segment's entries to where they now
    /// belong.
    fn rebuild(&mut self, index: usize, empty: Segment<T>) {
        let old = std::mem::replace(&mut self.segments[index], empty);
        self.point_directory_at(index);
        self.take_in(old);
    }

    fn take_in(&mut self, old: Segment<T>) {
        let has_deadlines = old.earliest != NEVER;
        old.dissolve(|entry| {
            let entry_ref = self.place(self.hash(entry.key()), entry);
            if has_deadlines {
                self.note_deadline(entry_ref);
            }
        });
    }

    fn point_directory_at(&mut self, index: usize) {
        let segment = &self.segments[index];
        let first = (segment.base >> (POSITION_BITS - self.depth)) as usize;
        self.directory[first..][..1 << (self.depth - segment.depth)].fill(index as u32);
    }
}

impl<T: Entry> Index<EntryRef> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, entry_ref: EntryRef) -> &T {
        self.segments[entry_ref.segment]
            .get(entry_ref.place)
            .expect("an entry reference is used before the table changes")
    }
}

/// The entry's key must stay as it is.
impl<T: Entry> IndexMut<EntryRef> for Table<T> {
    #[inline]
    fn index_mut(&mut self, entry_ref: EntryRef) -> &mut T {
        self.segments[entry_ref.segment]
            .get_mut(entry_ref.place)
            .expect("an entry reference is used before the table changes")
    }
}
