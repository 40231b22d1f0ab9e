//! Lookups that are made ahead of time, a cache miss at a time, and what they leave for the real one.

use super::segment::SLOTS;
use super::{Entry, EntryRef, Hash, Place, Table};
use crate::short::same_bytes;

/// Where a key's entry probably is. A hint is checked before it is believed, so a hint may be out
/// of date, or even from another table.
#[derive(Clone, Copy)]
pub struct Hint {
    segment: u32,
    bucket: u16,
    slot: u8,
    tag: u8,
}

impl Hint {
    pub const NONE: Self = Self { segment: u32::MAX, bucket: 0, slot: SLOTS as u8, tag: 0 };

    #[inline(always)]
    pub(super) fn at(segment: usize, Place { bucket, slot }: Place) -> Self {
        Self { segment: segment as u32, bucket: bucket as u16, slot: slot as u8, tag: 0 }
    }

    #[inline(always)]
    fn place(self) -> Place {
        Place { bucket: self.bucket.into(), slot: self.slot.into() }
    }
}

impl<T: Entry> Table<T> {
    /// A lookup's first step, which starts loading the key's bucket.
    #[inline(always)]
    pub fn aim(&self, hash: Hash) -> Hint {
        let segment = self.segment_at(hash.position());
        let bucket = self.segments[segment].prefetch_home(hash);
        Hint { segment: segment as u32, bucket: bucket as u16, tag: hash.tag(), ..Hint::NONE }
    }

    /// A lookup's next step, once the bucket has had time to arrive, which starts loading the
    /// entry. False if the key may have been displaced: then the next buckets are on their way, for
    /// the next `step`.
    #[inline(always)]
    pub fn narrow(&self, hint: &mut Hint, step: usize) -> bool {
        let Some(segment) = self.segments.get(hint.segment as usize) else {
            return true;
        };
        let place = segment.prefetch_entry(hint.bucket.into(), hint.tag, step);
        if let Some(Place { bucket, slot }) = place {
            (hint.bucket, hint.slot) = (bucket as u16, slot as u8);
        }
        place.is_some()
    }

    /// The entry that a hint points at, whatever its key.
    #[inline(always)]
    pub fn hinted(&self, hint: Hint) -> Option<&T> {
        self.segments.get(hint.segment as usize)?.get(hint.place())
    }

    /// As [`get`](Self::get), and quicker if the hint is right.
    #[inline(always)]
    pub fn get_hinted(&self, key: &[u8], hint: Hint) -> Option<&T> {
        let hinted = self.hinted(hint).filter(
            #[inline(always)]
            |entry| same_bytes(entry.key(), key),
        );
        hinted.or_else(|| self.get_out_of_line(key))
    }

    #[inline(never)]
    fn get_out_of_line(&self, key: &[u8]) -> Option<&T> {
        self.get(key)
    }

    /// As [`find`](Self::find), and quicker if the hint is right.
    #[inline(always)]
    pub fn find_hinted(&self, key: &[u8], hint: Hint) -> Result<EntryRef, Hash> {
        let hash = self.hash(key);
        if self.hinted(hint).is_some_and(|entry| same_bytes(entry.key(), key)) {
            return Ok(EntryRef { hash, segment: hint.segment as usize, place: hint.place() });
        }
        self.find_hashed(hash, key)
    }

    /// [`aim`](Self::aim), for a caller that keeps only the hash.
    #[inline]
    pub fn prefetch_bucket(&self, hash: Hash) {
        self.aim(hash);
    }

    /// The entry that a lookup would most likely find, however far the entry was displaced.
    #[inline]
    pub fn guess(&self, hash: Hash) -> Option<&T> {
        self.segments[self.segment_at(hash.position())].guess(hash)
    }
}
