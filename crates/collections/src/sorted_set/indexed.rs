//! A large sorted set: an [`Arena`] holds each member with its score, an [`Index`] finds it by its
//! bytes, and a [`SkipList`] by its place in the order. The last two hold only handles.

use std::ops::Range;

use ahash::RandomState;

use super::arena::{Arena, Handle};
use super::frozen::Unread;
use super::index::{Hash, Index, Window};
use super::skip_list::{Entry, Place, RUN_LEN, Route, SkipList, Stretches};
use super::{Cut, Direction, Full, Hint, Scored};
use crate::defrag::{Defrag, Progress};
use crate::hash_bytes::hash_bytes;
use crate::short::same_bytes;
use crate::{Frozen, Gauge, prefetch};

/// How many members an iterator loads at once: about as many misses as a core can have in flight.
pub(super) const READ_AHEAD: usize = 16;

#[derive(Clone)]
pub(super) struct Indexed {
    hasher: RandomState,
    pub(super) index: Index,
    pub(super) arena: Arena,
    pub(super) order: SkipList,
    frozen: Frozen<Unread>,
}

impl Indexed {
    pub(super) fn from_sorted(entries: &[Scored]) -> Result<Self, Full> {
        let hasher = RandomState::new();
        let (arena, handles) = Arena::holding(entries)?;
        let hashes: Vec<_> = entries.iter().map(|(member, _)| hash(&hasher, member)).collect();
        let order =
            entries.iter().zip(&handles).map(|(&(_, score), &handle)| Entry { score, handle });
        let (index, order) = (Index::of(&hashes, &handles), SkipList::from_sorted(order));
        Ok(Self { hasher, index, arena, order, frozen: Frozen::default() })
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn heap_size(&self) -> usize {
        size_of::<Self>() + self.index.heap_size() + self.arena.heap_size() + self.order.heap_size()
    }

    #[inline]
    pub(super) fn hash(&self, member: &[u8]) -> Hash {
        hash(&self.hasher, member)
    }

    /// In passes, so that each pass's cache misses overlap. Hits and misses are parted without a branch.
    pub(super) fn find_each(&self, entries: &[Scored], mut visit: impl FnMut(usize, f64)) {
        const BATCH_LEN: usize = 64;
        let mut searches = [(Window::default(), Hash::MIN); BATCH_LEN];
        let mut guesses = [(0, Handle::NONE); BATCH_LEN];
        for (batch, entries) in entries.chunks(BATCH_LEN).enumerate() {
            for ((member, _), search) in entries.iter().zip(&mut searches) {
                let hash = self.hash(member);
                *search = (self.index.window(hash), hash);
                search.0.lines().into_iter().for_each(prefetch);
            }
            let mut guessed = 0;
            for (nth, &(window, hash)) in searches[..entries.len()].iter().enumerate() {
                let (handle, ends) = window.glance(hash);
                guesses[guessed] = (nth, handle);
                guessed += usize::from((handle != Handle::NONE) | !ends);
            }
            let guesses = &guesses[..guessed];
            let handles = guesses.iter().map(|guess| guess.1).filter(|&it| it != Handle::NONE);
            handles.for_each(|handle| self.arena.prefetch(handle));
            for &(nth, handle) in guesses {
                let (member, hash) = (entries[nth].0, searches[nth].1);
                if let Some(entry) =
                    self.confirm(handle, member).or_else(|| self.probe(hash, member))
                {
                    visit(batch * BATCH_LEN + nth, entry.score);
                }
            }
        }
    }

    /// In passes, as [`find_each`](Self::find_each).
    pub(super) fn at_each(&self, ranks: &[usize]) -> Vec<Scored<'_>> {
        let mut entries = Vec::with_capacity(ranks.len());
        for ranks in ranks.chunks(READ_AHEAD) {
            let (mut places, mut handles) = ([(0, 0); READ_AHEAD], [Handle::NONE; READ_AHEAD]);
            for (&rank, place) in ranks.iter().zip(&mut places) {
                *place = self.order.place_of(rank);
                self.order.prefetch_handle(*place);
            }
            for (&place, handle) in places[..ranks.len()].iter().zip(&mut handles) {
                *handle = self.order.handle_at(place);
                self.arena.prefetch(*handle);
            }
            entries.extend(handles[..ranks.len()].iter().map(|&handle| self.arena.get(handle)));
        }
        entries
    }

    pub(super) fn score(&self, member: &[u8]) -> Option<f64> {
        Some(self.find(hash(&self.hasher, member), member)?.score)
    }

    #[inline]
    pub(super) fn rank(&self, hint: Hint, member: &[u8]) -> Option<(usize, f64)> {
        if let Some((entry, place)) = self.hinted(hint, member) {
            return Some((self.order.rank_at(place), entry.score));
        }
        let entry = self.find(hash(&self.hasher, member), member)?;
        Some((self.order.rank(entry, &self.arena), entry.score))
    }

    pub(super) fn partition_by_member(&self, below: impl Fn(&[u8]) -> bool) -> usize {
        self.order.partition_by_member(&self.arena, below)
    }

    pub(super) fn range(&self, ranks: Range<usize>, direction: Direction) -> Iter<'_> {
        Iter {
            arena: &self.arena,
            left: ranks.len(),
            stretches: self.order.stretches(ranks, direction, READ_AHEAD),
            loading: [].iter(),
            direction,
        }
    }

    /// As [`SkipList::page`].
    #[inline]
    pub(super) fn page(
        &self,
        hint: Hint,
        cuts: [Cut; 2],
        direction: Direction,
        count: usize,
    ) -> Option<Iter<'_>> {
        let route = hint.routes[usize::from(direction.is_descending())];
        let (stretches, left) = self.order.page(route, cuts, direction, count, READ_AHEAD)?;
        Some(Iter { arena: &self.arena, left, stretches, loading: [].iter(), direction })
    }

    pub(super) fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], f64),
    ) -> u64 {
        let mut handles = Vec::with_capacity(2 * count.min(self.len()));
        let cursor = self.index.scan(cursor, count, |handle| {
            self.arena.prefetch(handle);
            handles.push(handle);
        });
        for handle in handles {
            let (member, score) = self.arena.get(handle);
            visit(member, score);
        }
        cursor
    }

    #[inline]
    pub(super) fn update(
        &mut self,
        hint: Hint,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Result<(), Full> {
        let (old, place) = self.locate(hint, member);
        match (old, decide(old.map(|entry| entry.score))) {
            (None, Some(score)) => return self.insert(hint.routes[1], member, score),
            (Some(old), Some(score)) if old.score != score => {
                self.before_leaving(old.handle);
                self.arena.set_score(old.handle, score);
                if let Some(place) = place {
                    self.order.remove_at(place);
                    self.order.insert(hint.routes[1], Entry { score, ..old }, &self.arena);
                } else {
                    self.order.rescore(old, score, &self.arena);
                }
                self.after_arriving(old.handle);
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds a member that is not in the set.
    pub(super) fn insert(&mut self, route: Route, member: &[u8], score: f64) -> Result<(), Full> {
        let handle = self.arena.insert(member, score)?;
        self.index.insert(self.hash(member), handle);
        self.order.insert(route, Entry { score, handle }, &self.arena);
        self.after_arriving(handle);
        Ok(())
    }

    pub(super) fn remove(&mut self, hint: Hint, member: &[u8]) -> bool {
        let (Some(entry), place) = self.locate(hint, member) else {
            return false;
        };
        self.before_leaving(entry.handle);
        match place {
            Some(place) => self.order.remove_at(place),
            None => self.order.remove(entry, &self.arena),
        }
        self.index.remove(self.hash(member), entry.handle);
        self.arena.remove(entry.handle);
        self.compact();
        true
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        self.order.remove_range(ranks, |handles| {
            // In three passes, so that each pass's cache misses overlap.
            for &handle in handles {
                self.arena.prefetch(handle);
            }
            let mut hashes = [Hash::MIN; RUN_LEN];
            for (&handle, slot) in handles.iter().zip(&mut hashes) {
                *slot = hash(&self.hasher, self.arena.member(handle));
                self.index.prefetch(*slot);
            }
            for (&handle, &hash) in handles.iter().zip(&hashes) {
                if let Some(unread) = &mut *self.frozen {
                    unread.leaving(handle, &self.arena);
                }
                self.index.remove(hash, handle);
                self.arena.remove(handle);
            }
        });
        self.compact();
    }

    pub(super) fn freeze(&mut self, gauge: &Gauge) {
        self.frozen.begin(Unread::new(self.order.len(), gauge));
    }

    pub(super) fn read_frozen(&mut self, visit: impl FnMut(&[u8], f64)) -> bool {
        self.frozen.state().read(&self.order, &self.arena, visit);
        self.frozen.take_if(|unread| unread.is_empty()).is_none()
    }

    #[inline]
    fn before_leaving(&mut self, handle: Handle) {
        if let Some(unread) = &mut *self.frozen {
            unread.leaving(handle, &self.arena);
        }
    }

    #[inline]
    fn after_arriving(&mut self, handle: Handle) {
        if let Some(unread) = &mut *self.frozen {
            unread.arrived(handle, &self.arena);
        }
    }

    /// The member's entry, and its place too if the hint is right.
    #[inline(always)]
    fn locate(&self, hint: Hint, member: &[u8]) -> (Option<Entry>, Option<Place>) {
        match self.hinted(hint, member) {
            Some((entry, place)) => (Some(entry), Some(place)),
            None => (self.find(self.hash(member), member), None),
        }
    }

    #[inline(always)]
    fn hinted(&self, hint: Hint, member: &[u8]) -> Option<(Entry, Place)> {
        // Only a handle that is in the list is sure to have a record.
        let place = self.order.place_by(hint.routes[0], hint.handle)?;
        Some((self.confirm(hint.handle, member)?, place))
    }

    #[inline]
    fn find(&self, hash: Hash, member: &[u8]) -> Option<Entry> {
        match self.index.window(hash).glance(hash) {
            (Handle::NONE, true) => None,
            (handle, _) => self.confirm(handle, member).or_else(|| self.probe(hash, member)),
        }
    }

    /// The whole search, for the few members about which a glance leaves doubt.
    fn probe(&self, hash: Hash, member: &[u8]) -> Option<Entry> {
        self.index.find(hash, |handle| self.confirm(handle, member))
    }

    #[inline(always)]
    fn confirm(&self, handle: Handle, member: &[u8]) -> Option<Entry> {
        let (candidate, score) = (handle != Handle::NONE).then(|| self.arena.get(handle))?;
        same_bytes(candidate, member).then_some(Entry { score, handle })
    }

    fn compact(&mut self) {
        self.arena.compact(|arena, handle, new| {
            let (member, score) = arena.get(new);
            self.index.replace(hash(&self.hasher, member), handle, new);
            self.order.replace(Entry { score, handle }, new, arena);
            if let Some(unread) = &mut *self.frozen {
                unread.moved(handle, new);
            }
        });
    }

    #[cfg(test)]
    pub(super) fn check(&self) {
        self.order.check(&self.arena);
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.in_turn(&mut [
            &mut |defrag| self.index.defrag(defrag),
            &mut |defrag| self.arena.defrag(defrag),
            &mut |defrag| self.order.defrag(defrag),
        ])
    }
}

#[inline]
fn hash(hasher: &RandomState, member: &[u8]) -> Hash {
    Hash::new(hash_bytes(hasher, member) as u32).unwrap_or(Hash::MIN)
}

pub(super) struct Iter<'a> {
    arena: &'a Arena,
    stretches: Stretches<'a>,
    /// The next few members, already on their way into the cache.
    loading: std::slice::Iter<'a, Handle>,
    direction: Direction,
    left: usize,
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.loading.len() == 0 {
            self.loading = self.stretches.next()?.iter();
            for &handle in self.loading.clone() {
                self.arena.prefetch(handle);
            }
        }
        let handle = match self.direction {
            Direction::Ascending => self.loading.next(),
            Direction::Descending => self.loading.next_back(),
        };
        self.left -= 1;
        handle.map(|&handle| self.arena.get(handle))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}
