//! Ways from the top of a list to its base: finding one, and following one that was found earlier.

use super::run::{Link, NO_RUN, Run, RunId};
use super::{Entry, MAX_HEIGHT, SkipList};
use crate::prefetch::prefetch_all;
use crate::sorted_set::arena::{Arena, Handle};

/// The slot to take on each upper level, a byte for each.
#[derive(Clone, Copy, Default)]
pub(super) struct Slots(u64);

impl Slots {
    /// The slot that links to a run on `level`.
    #[inline(always)]
    pub(super) fn above(self, level: usize) -> usize {
        usize::from((self.0 >> (8 * level)) as u8)
    }

    /// These slots, and one for the next level down.
    #[inline(always)]
    pub(super) fn then(self, slot: usize) -> Self {
        Self(self.0 << 8 | slot as u64)
    }
}

/// The way to a base run, until runs next split, merge or trade entries.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) slots: Slots,
    pub(super) base: RunId,
}

/// A path that was found earlier, and so must be checked before use.
#[derive(Clone, Copy)]
pub(in crate::sorted_set) struct Route(pub(super) Path);

impl Route {
    pub(in crate::sorted_set) const NONE: Self = Self(Path { slots: Slots(0), base: NO_RUN });
}

/// A slot of a base run, until the list next changes.
#[derive(Clone, Copy)]
pub(in crate::sorted_set) struct Place {
    pub(super) path: Path,
    pub(super) slot: usize,
}

impl SkipList {
    /// Follows, on each upper level, the entry before the slot that `bound` finds, or else the first.
    #[inline(always)]
    pub(super) fn descend(&self, bound: impl Fn(&Run<Link>) -> usize) -> Path {
        let [path] = self.descend_in_step(
            #[inline(always)]
            |_, run| bound(run).saturating_sub(1),
        );
        path
    }

    /// The path to the base run in which `entry` belongs.
    #[inline(always)]
    pub(super) fn descend_to(&self, entry: Entry, arena: &Arena) -> Path {
        self.descend(
            #[inline(always)]
            |run| run.slot_after(entry, arena),
        )
    }

    #[inline]
    pub(super) fn descend_to_rank(&self, mut rank: usize) -> Place {
        let mut len = self.len;
        let [path] = self.descend_in_step(|_, run| {
            let slot;
            (slot, rank) = run.slot_of_rank(rank, len);
            len = run.payloads[slot].count as usize;
            slot
        });
        Place { path, slot: rank }
    }

    /// Takes several paths down a level at a time, so that their cache misses overlap.
    #[inline(always)]
    pub(super) fn descend_in_step<const N: usize>(
        &self,
        mut choose_slot: impl FnMut(usize, &Run<Link>) -> usize,
    ) -> [Path; N] {
        let mut paths = [Path { slots: Slots::default(), base: self.top }; N];
        for level in (0..self.height).rev() {
            let runs = paths.map(|path| &self.upper[path.base]);
            if level == 0 && self.height > 2 {
                // In a list this tall, the level above the base is too large for the nearest caches.
                // The first search asks for all its lines of scores at once by itself.
                runs[1..].iter().for_each(|run| prefetch_all(&run.scores));
                runs.iter().for_each(|run| prefetch_all(&run.payloads));
            }
            for (nth, (run, path)) in runs.into_iter().zip(&mut paths).enumerate() {
                let slot = choose_slot(nth, run);
                *path = Path { slots: path.slots.then(slot), base: run.payloads[slot].below };
            }
        }
        paths
    }

    /// The place of `handle`, if it is in the list and the route leads to it.
    #[inline(always)]
    pub(in crate::sorted_set) fn place_by(&self, route: Route, handle: Handle) -> Option<Place> {
        let path = (handle != Handle::NONE).then(|| self.follow(route))??;
        Some(Place { path, slot: self.base[path.base].find(handle)? })
    }

    /// The slot that `search` finds in the route's base run, unless a neighbouring run may be the right one.
    #[inline(always)]
    pub(super) fn gap_by(&self, route: Route, search: impl Fn(&Run<()>) -> usize) -> Option<Place> {
        let path = self.follow(route)?;
        let run = &self.base[path.base];
        let slot = search(run);
        run.is_sure_of(slot).then_some(Place { path, slot })
    }

    /// The route's path, if that still leads to the same run. Its user need not wait for this check's loads.
    #[inline(always)]
    fn follow(&self, Route(path): Route) -> Option<Path> {
        if path.base == NO_RUN {
            return None;
        }
        let mut id = self.top;
        for level in (0..self.height).rev() {
            let link = self.upper[id].payloads.get(path.slots.above(level));
            id = link.filter(|link| link.count > 0)?.below;
        }
        (id == path.base).then_some(path)
    }

    /// The number of members before the path's base run.
    #[inline]
    pub(super) fn skipped_by(&self, path: Path) -> usize {
        let (mut link, mut skipped) = (Link { below: self.top, count: self.len as u32 }, 0);
        for level in (0..self.height).rev() {
            let (run, slot) = (&self.upper[link.below], path.slots.above(level));
            skipped += run.members_before(slot, link.count);
            link = run.payloads[slot];
        }
        skipped as usize
    }

    /// For each level below the top, the upper run and slot that link to the path's run there.
    pub(super) fn links_on(&self, path: Path) -> [(RunId, usize); MAX_HEIGHT] {
        let (mut links, mut id) = ([(NO_RUN, 0); MAX_HEIGHT], self.top);
        for level in (0..self.height).rev() {
            links[level] = (id, path.slots.above(level));
            id = self.upper[id].payloads[path.slots.above(level)].below;
        }
        links
    }
}
