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
//!
//! In cluster mode the keyspace is [ordered by slot](slots).

mod batches;
mod census;
mod defrag;
mod directory;
mod hashing;
mod hints;
mod marks;
mod resizing;
mod sampling;
mod scan;
mod segment;
mod slots;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::{Index, IndexMut};

use census::{Among, Census};
use directory::Directory;
pub use hashing::Hash;
use hashing::Hashing;
pub use hints::Hint;
use marks::Marks;
use resizing::MERGE_LEN;
use segment::{Place, Segment};

const POSITION_BITS: u32 = 48;
const NEVER: u64 = u64::MAX;

/// What a [`Table`] holds. A bucket fills one cache line when this is a [`Record`](crate::Record).
pub trait Entry {
    fn key(&self) -> &[u8];

    /// When [`Table::next_due`] should return this entry.
    fn deadline(&self) -> Option<u64>;

    /// Whether the entry itself has an expiry, and not only a part of it. Then it has a deadline.
    fn is_volatile(&self) -> bool;

    /// Starts loading the memory that `key` reads.
    fn prefetch(&self);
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
    directory: Directory,
    segments: Vec<Segment<T>>,
    hashing: Hashing,
    /// Only a table that is ordered by slot has one.
    census: Option<Box<Census>>,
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
            directory: Directory::new(POSITION_BITS),
            segments: vec![Segment::new(1, 0, 0)],
            hashing: Hashing::default(),
            census: None,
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
        self.hashing.hash(key)
    }

    #[inline(always)]
    fn segment_at(&self, position: u64) -> usize {
        self.directory.segment_at(position)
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
        if self.census.is_some() {
            self.make_room_among_slots(hash.position());
            self.adjust_census(hash, [1, entry.is_volatile().into()]);
        }
        let entry_ref = self.place(hash, entry);
        self.len += 1;
        self.note_deadline(entry_ref);
        entry_ref
    }

    /// Swaps the entry at `entry_ref` for one with the same key.
    #[inline]
    pub fn replace(&mut self, entry_ref: EntryRef, entry: T) -> T {
        let old = std::mem::replace(&mut self[entry_ref], entry);
        if self.census.is_some() {
            self.recount_volatile(entry_ref, old.is_volatile());
        }
        self.note_deadline(entry_ref);
        old
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<T> {
        self.find(key).ok().map(|entry_ref| self.remove_at(entry_ref))
    }

    pub fn remove_at(&mut self, entry_ref: EntryRef) -> T {
        let entry = self.segments[entry_ref.segment]
            .remove(entry_ref.hash, entry_ref.place)
            .expect("an entry reference is used before the table changes");
        self.len -= 1;
        if self.census.is_some() {
            self.adjust_census(entry_ref.hash, [-1, -isize::from(entry.is_volatile())]);
        }
        if self.segments[entry_ref.segment].len < MERGE_LEN {
            self.shrink(entry_ref.segment);
        }
        entry
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.segments.iter().flat_map(Segment::iter)
    }

    /// The bytes that the table itself takes, judged by `samples` of its segments.
    pub fn heap_size(&self, samples: usize) -> usize {
        let step = (self.segments.len() / samples.max(1)).max(1);
        let segments = self.segments.iter().step_by(step).map(Segment::heap_size);
        self.directory.cell_count() * size_of::<u32>()
            + self.census.as_deref().map_or(0, Census::heap_size)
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
            let is_hidden = |entry: &T| slots::hides(self.census.as_deref(), entry.key());
            if let Some(place) = segment.next_due(now, budget, is_hidden) {
                let hash = self.hash(self.segments[self.sweep].get(place)?.key());
                return Some(EntryRef { hash, segment: self.sweep, place });
            }
            if *budget > 0 {
                self.sweep += 1;
            }
        }
        None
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
