//! A set's IDs in the order of their elements' names, for lookups and for VRANGE.
//!
//! The IDs are kept in sorted runs, and the names stay in the elements. So the order costs a few
//! bytes for each element, and a change moves at most one run.

use slotwise_collections::block_size;
use slotwise_engine::module::{Defrag, Progress};
use slotwise_hnsw::Id;

const MAX_RUN_LEN: usize = if cfg!(test) { 8 } else { 512 };

#[derive(Clone, Default)]
pub(crate) struct Names {
    /// No run is empty.
    runs: Vec<Vec<Id>>,
}

/// A position in the order, which may be the end. Any insertion or removal makes it stale.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    run: usize,
    offset: usize,
}

impl Names {
    /// The place of the first ID for which `is_before` is false.
    pub(crate) fn partition_point(&self, is_before: impl Fn(Id) -> bool) -> Place {
        let Some((_, earlier)) = self.runs.split_last() else { return Place::default() };
        let run = earlier.partition_point(|run| is_before(run[run.len() - 1]));
        Place { run, offset: self.runs[run].partition_point(|&id| is_before(id)) }
    }

    pub(crate) fn iter_from(&self, place: Place) -> impl Iterator<Item = Id> {
        self.runs[place.run..].iter().flatten().skip(place.offset).copied()
    }

    pub(crate) fn replace(&mut self, place: Place, id: Id) {
        self.runs[place.run][place.offset] = id;
    }

    pub(crate) fn insert(&mut self, place: Place, id: Id) {
        let Some(run) = self.runs.get_mut(place.run) else { return self.runs.push(vec![id]) };
        run.insert(place.offset, id);
        if run.len() == MAX_RUN_LEN {
            let upper_half = run.split_off(MAX_RUN_LEN / 2);
            run.shrink_to_fit();
            self.runs.insert(place.run + 1, upper_half);
        }
    }

    pub(crate) fn remove(&mut self, place: Place) {
        let run = &mut self.runs[place.run];
        run.remove(place.offset);
        if run.is_empty() {
            self.runs.remove(place.run);
        } else if run.len() <= run.capacity() / 4 {
            run.shrink_to(2 * run.len());
        }
    }

    pub(crate) fn heap_size(&self) -> usize {
        let runs = self.runs.iter().map(|run| block_size(run.capacity() * size_of::<Id>()));
        block_size(self.runs.capacity() * size_of::<Vec<Id>>()) + runs.sum::<usize>()
    }

    pub(crate) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.runs);
        defrag.each_leaf(&mut self.runs, Defrag::vec)
    }
}
