//! Lookups inside collections that are made ahead of their commands, one cache miss at a time.

use std::collections::VecDeque;

use crate::prefetch;
use crate::prefetch::CACHE_LINE;
use crate::sorted_set::{Hint, Pending, run_searches};

const MAX_LINES: usize = 16;

/// One stage of several such lookups.
///
/// A prefetch holds the processor up until its address has been translated. So the probe gathers the
/// lookups' cache lines and asks for them together, at the latest when it is dropped.
pub struct Probe<'a> {
    /// From zero to below [`Probe::STAGES`].
    pub stage: usize,
    /// The hash of the present lookup's first member, from its first stage on. Most commands have no
    /// other member. The collection may change between stages, so this only decides what is prefetched.
    pub hash: Option<u64>,
    /// The caller's number for the present lookup.
    pub lookup: usize,
    searches: Vec<Pending<'a>>,
    lines: [*const u8; MAX_LINES],
    len: usize,
}

impl<'a> Probe<'a> {
    pub const STAGES: usize = 2;
    /// The most members that are prefetched for one command.
    pub const MAX_MEMBERS: usize = 16;

    #[inline]
    pub fn new(stage: usize) -> Self {
        let lines = [std::ptr::null(); _];
        Self { stage, hash: None, lookup: 0, searches: Vec::new(), lines, len: 0 }
    }

    /// Makes the searches that sorted sets have left, and shows `found` each one's lookup and hint.
    #[inline]
    pub fn finish(&mut self, backlog: &mut Backlog, found: impl FnMut(usize, Hint)) {
        self.flush();
        if !self.searches.is_empty() {
            run_searches(&mut self.searches, backlog, found);
            self.searches.clear();
        }
    }

    #[inline]
    pub(crate) fn defer(&mut self, search: Pending<'a>) {
        const USUAL_SEARCHES: usize = 16;
        if self.searches.is_empty() {
            self.searches.reserve(USUAL_SEARCHES);
        }
        self.searches.push(search);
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

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Memory to load shortly before each lookup's command, in the order of the lookups.
///
/// A processor drops prefetches once about two dozen lines are on their way. So what several commands
/// need cannot be asked for at once.
#[derive(Default)]
pub struct Backlog(VecDeque<Span>);

struct Span {
    lookup: u32,
    len: u32,
    start: *const u8,
}

impl Backlog {
    /// The address need not be valid.
    #[inline]
    pub(crate) fn push<T>(&mut self, lookup: usize, item: *const T) {
        let (lookup, len) = (lookup as u32, size_of::<T>() as u32);
        self.0.push_back(Span { lookup, len, start: item.cast() });
    }

    /// Starts loading for the lookups before `end`.
    #[inline(always)]
    pub fn load_until(&mut self, end: usize) {
        if !self.0.is_empty() {
            self.load_spans(end);
        }
    }

    #[inline(never)]
    fn load_spans(&mut self, end: usize) {
        while let Some(span) = self.0.pop_front_if(|span| (span.lookup as usize) < end) {
            let (mut line, last) = (span.start, span.start.wrapping_add(span.len as usize - 1));
            while line < last {
                prefetch(line);
                line = line.wrapping_add(CACHE_LINE);
            }
            prefetch(last);
        }
    }
}
