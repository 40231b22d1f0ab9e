//! What sets, maps and sorted sets share for work on many members at once.

use std::num::NonZeroU16;
use std::sync::LazyLock;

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

/// The names that a builder has met, by open addressing. Each is known by a `T` that says where it is kept.
pub(crate) struct Seen<T>(Vec<Option<T>>);

impl<T: Copy> Seen<T> {
    /// There must be more `slots` than there will be names.
    pub(crate) fn new(slots: usize) -> Self {
        Self(vec![None; slots.next_power_of_two()])
    }

    pub(crate) fn slots(&self) -> usize {
        self.0.len()
    }

    /// Adds the name that is going to be at `place`. `name_at` reads the earlier ones.
    #[inline]
    pub(crate) fn add<'a>(
        &mut self,
        name: &[u8],
        place: T,
        name_at: impl Fn(T) -> &'a [u8],
    ) -> Result<(), Repeated> {
        static HASHING: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
        let mask = self.0.len() - 1;
        let mut slot = hash_bytes(&HASHING, name) as usize & mask;
        while let Some(other) = self.0[slot] {
            if same_bytes(name_at(other), name) {
                return Err(Repeated);
            }
            slot = (slot + 1) & mask;
        }
        self.0[slot] = Some(place);
        Ok(())
    }
}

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
        // So sparse that few members meet.
        let mut seen = Seen::new(8 * self.lens.len());
        let mut rest = &self.bytes[..];
        for &(len, value) in &self.lens {
            let member;
            (member, rest) = rest.split_at(len);
            let ordinal = NonZeroU16::MIN.saturating_add(entries.len() as u16);
            seen.add(member, ordinal, |other| entries[usize::from(other.get()) - 1].0)?;
            entries.push((member, value));
        }
        Ok(entries)
    }
}
