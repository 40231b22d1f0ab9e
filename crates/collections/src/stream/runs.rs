//! Items in ID order, in dense runs under a B-tree.
//!
//! A B-tree of single items is left half empty by ascending inserts, which is how streams grow.
//! Here an append fills its run completely and does not touch the tree. Runs are ring buffers, so
//! removal at the front moves nothing either.
//!
//! Items need not contain their ID: every search is given a function that finds it.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Bound::{Excluded, Unbounded};

use super::Id;
use crate::defrag::{Defrag, Progress};

/// Items in a full run. Tests use few, to reach splits with little data.
pub(super) const RUN: usize = if cfg!(test) { 8 } else { 256 };

#[derive(Clone)]
pub(super) struct Runs<T> {
    /// Every run but the last, under an ID that none of its items exceeds and all later items do.
    /// No run is empty.
    earlier: BTreeMap<Id, VecDeque<T>>,
    /// The last run, which is empty only if there are no items at all.
    last: VecDeque<T>,
    len: usize,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Runs { earlier: BTreeMap::new(), last: VecDeque::new(), len: 0 }
    }
}

impl<T> Runs<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn first(&self) -> Option<&T> {
        self.earlier.first_key_value().map_or(&self.last, |(_, run)| run).front()
    }

    pub(super) fn last(&self) -> Option<&T> {
        self.last.back()
    }

    /// The last item. The caller may raise this item's ID.
    pub(super) fn last_mut(&mut self) -> Option<&mut T> {
        self.last.back_mut()
    }

    /// Adds an item whose ID is not yet present.
    #[inline]
    pub(super) fn insert(&mut self, item: T, id_of: impl Fn(&T) -> Id) {
        let id = id_of(&item);
        self.len += 1;
        match self.last.back().map(&id_of) {
            Some(greatest) if id < greatest => return self.insert_inside(item, id, id_of),
            Some(greatest) if self.last.len() >= RUN => {
                self.earlier.insert(greatest, mem::take(&mut self.last));
            }
            _ => {}
        }
        if self.last.capacity() == 0 {
            // Many streams never outgrow one block.
            self.last.reserve_exact(if self.earlier.is_empty() { 1 } else { RUN });
        }
        self.last.push_back(item);
    }

    fn insert_inside(&mut self, item: T, id: Id, id_of: impl Fn(&T) -> Id) {
        let (_, run) = self.run_mut(id);
        if run.len() >= RUN {
            let lower: VecDeque<T> = run.drain(..RUN / 2).collect();
            run.shrink_to_fit();
            self.earlier.insert(id_of(&lower[RUN / 2 - 1]), lower);
        }
        let (_, run) = self.run_mut(id);
        run.insert(position(run, id, id_of), item);
    }

    /// Takes out the item with exactly this ID.
    pub(super) fn remove(&mut self, id: Id, id_of: impl Fn(&T) -> Id) -> Option<T> {
        let (bound, run) = self.run_mut(id);
        let at = position(run, id, &id_of);
        if id_of(run.get(at)?) != id {
            return None;
        }
        let item = run.remove(at);
        if run.is_empty() {
            if let Some(bound) = bound {
                self.earlier.remove(&bound);
            } else if let Some((_, run)) = self.earlier.pop_last() {
                self.last = run;
            }
        } else if run.len() * 8 < run.capacity() {
            run.shrink_to(run.len() * 2);
        }
        self.len -= 1;
        item
    }

    /// The first item at or above `id`.
    #[inline]
    pub(super) fn ceiling(&self, id: Id, id_of: impl Fn(&T) -> Id) -> Option<&T> {
        if id > id_of(self.last.back()?) {
            return None;
        }
        // Readers mostly follow the writers closely.
        if self.last.iter().nth_back(1).is_some_and(|item| id > id_of(item)) {
            return self.last.back();
        }
        self.earlier
            .range(id..)
            .map(|(_, run)| run)
            .chain([&self.last])
            .find_map(|run| run.get(position(run, id, &id_of)))
    }

    pub(super) fn ceiling_mut(&mut self, id: Id, id_of: impl Fn(&T) -> Id) -> Option<&mut T> {
        self.earlier.range_mut(id..).map(|(_, run)| run).chain([&mut self.last]).find_map(|run| {
            let at = position(run, id, &id_of);
            run.get_mut(at)
        })
    }

    /// The last item below `id`.
    pub(super) fn before(&self, id: Id, id_of: impl Fn(&T) -> Id) -> Option<&T> {
        let run = self.earlier.range(id..).next().map_or(&self.last, |(_, run)| run);
        match position(run, id, id_of) {
            0 => self.earlier.range((Unbounded, Excluded(id))).next_back()?.1.back(),
            at => run.get(at - 1),
        }
    }

    /// The items at or above `id`, in ascending order.
    pub(super) fn iter_from(&self, id: Id, id_of: impl Fn(&T) -> Id) -> impl Iterator<Item = &T> {
        let runs = self.earlier.range(id..).map(|(_, run)| run).chain([&self.last]);
        runs.flat_map(move |run| run.range(position(run, id, &id_of)..))
    }

    /// The run in which `id` belongs, and its key in the tree if it is there.
    fn run_mut(&mut self, id: Id) -> (Option<Id>, &mut VecDeque<T>) {
        match self.earlier.range_mut(id..).next() {
            Some((bound, run)) => (Some(*bound), run),
            None => (None, &mut self.last),
        }
    }

    /// `visit` offers what a run's items point to.
    pub(super) fn defrag(
        &mut self,
        defrag: &mut Defrag,
        mut visit: impl FnMut(&mut Defrag, &mut VecDeque<T>) -> Progress,
    ) -> Progress {
        defrag.small_tree(&mut self.earlier, |_| &[]);
        defrag.each_position(|defrag, ordinal| {
            let (bound, run) = self.run_mut(Id::from_ordinal(ordinal));
            defrag.deque(run);
            visit(defrag, run)?;
            Ok(bound.and_then(Id::successor).map(Id::ordinal))
        })
    }
}

/// How many of the run's items are below `id`.
#[inline]
fn position<T>(run: &VecDeque<T>, id: Id, id_of: impl Fn(&T) -> Id) -> usize {
    // Trimming and acknowledging work at the front.
    if run.front().is_none_or(|item| id_of(item) >= id) {
        return 0;
    }
    run.partition_point(|item| id_of(item) < id)
}
