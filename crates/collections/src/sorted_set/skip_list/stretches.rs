//! Reading a list in order, some handles at a time.

use std::ops::Range;

use super::pool::Pool;
use super::run::{NO_RUN, RunId};
use super::{Place, Route, SkipList};
use crate::sorted_set::arena::Handle;
use crate::sorted_set::{Cut, Direction};

impl SkipList {
    /// The handles at `ranks`, up to `max_len` at a time. The stretches follow each other in
    /// `direction`; each stretch in itself ascends.
    pub(in crate::sorted_set) fn stretches(
        &self,
        ranks: Range<usize>,
        direction: Direction,
        max_len: usize,
    ) -> Stretches<'_> {
        let (run, slot) = if ranks.is_empty() {
            (NO_RUN, 0)
        } else {
            let first = if direction.is_descending() { ranks.end - 1 } else { ranks.start };
            let Place { path, slot } = self.descend_to_rank(first);
            (path.base, slot + usize::from(direction.is_descending()))
        };
        Stretches { base: &self.base, run, slot, left: ranks.len(), direction, max_len }
    }

    /// Up to `count` handles between two cuts, and their number, if they lie within two runs. Most pages
    /// do, and so need no ranks. The route may lead to the first.
    #[inline]
    pub(in crate::sorted_set) fn page(
        &self,
        Route(path): Route,
        [lower, upper]: [Cut; 2],
        direction: Direction,
        count: usize,
        max_len: usize,
    ) -> Option<(Stretches<'_>, usize)> {
        let (near, far) = if direction.is_descending() { (upper, lower) } else { (lower, upper) };
        let start_in = |id| Some((id, self.base.get(id)?.slot_at(near)));
        let hinted = start_in(path.base).filter(|&(id, slot)| self.base[id].is_sure_of(slot));
        let (first, slot) = hinted.unwrap_or_else(|| {
            let first = self.descend(|run| run.slot_at(near)).base;
            self.prefetch_run(first, true);
            (first, self.base[first].slot_at(near))
        });
        let mut run = &self.base[first];
        let (mut edge, mut found) = (slot, 0);
        for _ in 0..2 {
            let end = run.slot_at(far);
            let (len, goes_on, neighbour) = match direction {
                Direction::Ascending => (end.saturating_sub(edge), end == run.len(), run.next),
                Direction::Descending => (edge.saturating_sub(end), end == 0, run.previous),
            };
            found += len;
            if found >= count || !goes_on || neighbour == NO_RUN {
                let (base, run, left) = (&self.base, first, found.min(count));
                return Some((Stretches { base, run, slot, left, direction, max_len }, left));
            }
            run = &self.base[neighbour];
            edge = if direction.is_descending() { run.len() } else { 0 };
        }
        None
    }
}

pub(in crate::sorted_set) struct Stretches<'a> {
    base: &'a Pool<()>,
    run: RunId,
    /// The near edge of the next stretch.
    slot: usize,
    left: usize,
    direction: Direction,
    max_len: usize,
}

impl<'a> Iterator for Stretches<'a> {
    type Item = &'a [Handle];

    fn next(&mut self) -> Option<Self::Item> {
        if self.left == 0 {
            return None;
        }
        let wanted = self.left.min(self.max_len);
        let mut run = &self.base[self.run];
        let slots = match self.direction {
            Direction::Ascending => {
                if self.slot == run.len() {
                    self.run = run.next;
                    run = &self.base[self.run];
                    self.slot = 0;
                }
                let start = self.slot;
                self.slot = run.len().min(start + wanted);
                start..self.slot
            }
            Direction::Descending => {
                if self.slot == 0 {
                    self.run = run.previous;
                    run = &self.base[self.run];
                    self.slot = run.len();
                }
                let end = self.slot;
                self.slot = end.saturating_sub(wanted);
                self.slot..end
            }
        };
        self.left -= slots.len();
        Some(&run.handles[slots])
    }
}
