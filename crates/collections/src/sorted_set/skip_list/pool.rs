//! Where a skip list's runs live.

use std::ops::{Index, IndexMut};

use super::run::{NO_RUN, Payload, Run, RunId};
use crate::defrag::{Defrag, Progress};

/// Owns runs, so that they can refer to each other by number.
#[derive(Clone, Default)]
pub(super) struct Pool<P> {
    runs: Vec<Option<Box<Run<P>>>>,
    vacant: Vec<RunId>,
}

impl<P: Payload> Pool<P> {
    pub(super) fn heap_size(&self) -> usize {
        (self.runs.len() - self.vacant.len()) * size_of::<Run<P>>()
            + self.runs.capacity() * size_of::<usize>()
    }

    /// The run, if it is in use.
    #[inline]
    pub(super) fn get(&self, id: RunId) -> Option<&Run<P>> {
        self.runs.get(id as usize)?.as_deref()
    }

    /// Adds an empty run that has its level to itself.
    pub(super) fn add(&mut self) -> RunId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.runs.push(None);
            (self.runs.len() - 1) as RunId
        });
        self.runs[id as usize] = Some(Box::new(Run::empty()));
        id
    }

    /// Adds an empty run to the level of `previous`, right after it.
    pub(super) fn add_after(&mut self, previous: RunId) -> RunId {
        let id = self.add();
        self.join(id, self[previous].next);
        self.join(previous, id);
        id
    }

    pub(super) fn remove(&mut self, id: RunId) {
        self.join(self[id].previous, self[id].next);
        self.runs[id as usize] = None;
        self.vacant.push(id);
    }

    /// Takes a run out for a while, so that it and others can be changed together.
    pub(super) fn detach(&mut self, id: RunId) -> Box<Run<P>> {
        self.runs[id as usize].take().expect("the run is in use")
    }

    pub(super) fn attach(&mut self, id: RunId, run: Box<Run<P>>) {
        self.runs[id as usize] = Some(run);
    }

    pub(super) fn pair_mut(&mut self, ids: [RunId; 2]) -> [&mut Run<P>; 2] {
        let runs = self.runs.get_disjoint_mut(ids.map(|id| id as usize));
        runs.expect("the runs differ").map(|run| run.as_deref_mut().expect("the run is in use"))
    }

    fn join(&mut self, previous: RunId, next: RunId) {
        if previous != NO_RUN {
            self[previous].next = next;
        }
        if next != NO_RUN {
            self[next].previous = previous;
        }
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.vec(&mut self.runs);
        defrag.vec(&mut self.vacant);
        defrag.each_leaf(&mut self.runs, |defrag, run| {
            if let Some(run) = run {
                defrag.boxed(run);
            }
        })
    }
}

impl<P> Index<RunId> for Pool<P> {
    type Output = Run<P>;

    #[inline]
    fn index(&self, id: RunId) -> &Run<P> {
        let run = self.runs[id as usize].as_deref();
        run.expect("the run is in use")
    }
}

impl<P> IndexMut<RunId> for Pool<P> {
    #[inline]
    fn index_mut(&mut self, id: RunId) -> &mut Run<P> {
        let run = self.runs[id as usize].as_deref_mut();
        run.expect("the run is in use")
    }
}
