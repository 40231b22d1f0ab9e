//! What sets, maps and sorted sets share for work on many members at once.

use fastrand::Rng;

use crate::hash_bytes::hash_bytes;
use crate::short::same_bytes;

/// Whether a passing hash table of a packed form's `len` members costs less than walking those members
/// for each of the `lookups`.
pub(crate) fn is_worth_hashing(len: usize, lookups: usize) -> bool {
    len.min(lookups) > 12
}

/// The sizes of the batches in which to look for up to `wanted` members: little is wasted if the
/// first few will do, and the scratch space stays in the cache.
pub fn batch_lens(wanted: usize) -> impl Iterator<Item = usize> {
    const MAX_LEN: usize = 512;
    std::iter::successors(Some(wanted.clamp(8, MAX_LEN)), |len| Some(MAX_LEN.min(len * 2)))
}

/// Keeps the items whose marks are set. Every item is copied, which leaves no branch to mispredict.
pub fn keep_marked<T: Copy>(items: &mut Vec<T>, marks: impl Iterator<Item = bool>) {
    let mut kept = 0;
    for (index, is_kept) in marks.enumerate() {
        items[kept] = items[index];
        kept += usize::from(is_kept);
    }
    items.truncate(kept);
}

/// Keeps `count` of the items, each with the same chance, or all of them in their order.
pub(crate) fn keep_random<T>(mut items: Vec<T>, count: usize, rng: &mut Rng) -> Vec<T> {
    if count < items.len() {
        for place in 0..count {
            let drawn = rng.usize(place..items.len());
            items.swap(place, drawn);
        }
        items.truncate(count);
    }
    items
}

/// A member came twice.
#[derive(Debug, PartialEq, Eq)]
pub struct Repeated;

/// Copies of a collection's first members, each with a value such as its score.
pub(crate) struct Gathered<T> {
    bytes: Vec<u8>,
    lens: Vec<(usize, T)>,
}

impl<T: Copy> Gathered<T> {
    /// These bound the memory that a huge collection takes twice while it is loaded.
    const MAX_MEMBERS: usize = if cfg!(test) { 300 } else { 16 * 1024 };
    const MAX_BYTES: usize = 1 << 20;

    /// The number of `members` is only a claim.
    pub(crate) fn new(members: usize) -> Self {
        const USUAL_LEN: usize = 16;
        let members = members.min(1024);
        Self { bytes: Vec::with_capacity(members * USUAL_LEN), lens: Vec::with_capacity(members) }
    }

    /// False if there is no room for the member.
    #[inline]
    pub(crate) fn push(&mut self, member: &[u8], value: T) -> bool {
        let fits = self.lens.len() < Self::MAX_MEMBERS
            && self.bytes.len() + member.len() <= Self::MAX_BYTES;
        if fits {
            self.bytes.extend_from_slice(member);
            self.lens.push((member.len(), value));
        }
        fits
    }

    /// The members and their values, if no member came twice.
    pub(crate) fn distinct(&self) -> Result<Vec<(&[u8], T)>, Repeated> {
        let mut entries = Vec::<(&[u8], T)>::with_capacity(self.lens.len());
        // Open addressing, so sparse that few members meet. Zero is a free slot.
        let mut ordinals = vec![0_u16; (8 * self.lens.len()).next_power_of_two()];
        let (hashing, mask) = (ahash::RandomState::new(), ordinals.len() - 1);
        let mut rest = &self.bytes[..];
        for &(len, value) in &self.lens {
            let member;
            (member, rest) = rest.split_at(len);
            let mut slot = hash_bytes(&hashing, member) as usize & mask;
            while let Some(other) = usize::from(ordinals[slot]).checked_sub(1) {
                if same_bytes(entries[other].0, member) {
                    return Err(Repeated);
                }
                slot = (slot + 1) & mask;
            }
            entries.push((member, value));
            ordinals[slot] = entries.len() as u16;
        }
        Ok(entries)
    }
}
