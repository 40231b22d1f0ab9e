//! Lookups inside collections that are made ahead of their commands, one cache miss at a time.

use crate::prefetch;
use crate::sorted_set::Place;

const CACHE_LINE: usize = 64;
const MAX_LINES: usize = 64;

/// One stage of several such lookups.
///
/// A prefetch holds the processor up until its address has been translated. So the probe gathers the
/// lookups' cache lines and asks for them together, at the latest when it is dropped.
pub struct Probe {
    /// From zero to below [`Probe::STAGES`].
    pub stage: usize,
    /// What the present lookup's earlier stages have found.
    pub memo: Memo,
    lines: [*const u8; MAX_LINES],
    len: usize,
}

/// The collection may change between stages, so a memo only ever decides what is prefetched.
#[derive(Clone, Copy, Default)]
pub struct Memo {
    /// The first member's hash. Most commands have no other member.
    hash: Option<u64>,
    /// Where a range of a sorted set begins.
    pub(crate) place: Option<Place>,
}

impl Probe {
    pub const STAGES: usize = 3;
    /// The most members that are prefetched for one command.
    pub const MAX_MEMBERS: usize = 16;

    #[inline]
    pub fn new(stage: usize) -> Self {
        Self { stage, memo: Memo::default(), lines: [std::ptr::null(); _], len: 0 }
    }

    /// Has the cache line at `address` loaded, which need not be valid.
    #[inline]
    pub(crate) fn load<T>(&mut self, address: *const T) {
        if self.len >= MAX_LINES {
            self.flush();
        }
        self.lines[self.len] = address.cast();
        self.len += 1;
    }

    #[inline]
    pub(crate) fn load_all(&mut self, bytes: *const [u8]) {
        let start = bytes.cast::<u8>();
        (0..bytes.len()).step_by(CACHE_LINE).for_each(|it| self.load(start.wrapping_add(it)));
    }

    fn flush(&mut self) {
        self.lines[..std::mem::take(&mut self.len)].iter().copied().for_each(prefetch);
    }

    /// Visits the hashes of the members that are worth prefetching.
    #[inline]
    pub(crate) fn each_hash<'m>(
        &mut self,
        members: impl Iterator<Item = &'m [u8]>,
        hash: impl Fn(&[u8]) -> u64,
        mut visit: impl FnMut(&mut Self, u64),
    ) {
        for (nth, member) in members.take(Self::MAX_MEMBERS).enumerate() {
            let bits = match nth {
                0 => *self.memo.hash.get_or_insert_with(|| hash(member)),
                _ => hash(member),
            };
            visit(self, bits);
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.flush();
    }
}
