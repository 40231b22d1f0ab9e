//! Lookups inside collections that are made ahead of their commands, one cache miss at a time.

use crate::prefetch;

const MAX_LINES: usize = 16;

/// One stage of several such lookups.
///
/// A prefetch holds the processor up until its address has been translated. So the probe gathers the
/// lookups' cache lines and asks for them together, at the latest when it is dropped.
pub struct Probe {
    /// From zero to below [`Probe::STAGES`].
    pub stage: usize,
    /// The hash of the present lookup's first member, from its first stage on. Most commands have no
    /// other member. The collection may change between stages, so this only decides what is prefetched.
    pub hash: Option<u64>,
    lines: [*const u8; MAX_LINES],
    len: usize,
}

impl Probe {
    pub const STAGES: usize = 2;
    /// The most members that are prefetched for one command.
    pub const MAX_MEMBERS: usize = 16;

    #[inline]
    pub fn new(stage: usize) -> Self {
        Self { stage, hash: None, lines: [std::ptr::null(); _], len: 0 }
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
                0 => *self.hash.get_or_insert_with(|| hash(member)),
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
