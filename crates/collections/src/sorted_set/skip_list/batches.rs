//! Building a whole list at once, and the halves of a search, for callers that overlap many searches.

use super::pool::Pool;
use super::run::{Link, NO_RUN, Payload, RunId};
use super::{Entry, RUN_LEN, SkipList};
use crate::prefetch;
use crate::prefetch::prefetch_all;
use crate::sorted_set::arena::Handle;

impl SkipList {
    pub(in crate::sorted_set) fn from_sorted(
        entries: impl ExactSizeIterator<Item = Entry>,
    ) -> Self {
        let (len, mut base, mut upper) = (entries.len(), Pool::default(), Pool::default());
        let (mut links, mut height) = (add_level(&mut base, entries.map(|entry| (entry, ()))), 0);
        while links.len() > 1 {
            links = add_level(&mut upper, links.into_iter());
            height += 1;
        }
        Self { base, upper, top: links[0].1.below, height, len }
    }

    /// The base run and the slot of a rank that is within the list.
    #[inline]
    pub(in crate::sorted_set) fn place_of(&self, rank: usize) -> (RunId, usize) {
        let place = self.descend_to_rank(rank);
        (place.path.base, place.slot)
    }

    pub(in crate::sorted_set) fn handle_at(&self, (run, slot): (RunId, usize)) -> Handle {
        self.base[run].handles[slot]
    }

    pub(in crate::sorted_set) fn prefetch_handle(&self, (run, slot): (RunId, usize)) {
        prefetch(&self.base[run].handles[slot]);
    }

    /// Loads a base run at once, where a search would wait for one line after another.
    #[inline(always)]
    pub(super) fn prefetch_run(&self, run: RunId, with_scores: bool) {
        let run = &self.base[run];
        if with_scores {
            prefetch_all(std::slice::from_ref(run));
        } else {
            prefetch_all(&run.handles);
            // The run's header may shift the last few handles into a line of their own.
            prefetch(&run.handles[RUN_LEN - 1]);
        }
    }

    /// The entries whose scores are at least `score`.
    pub(in crate::sorted_set) fn onward_from(&self, score: f64) -> impl Iterator<Item = Entry> {
        let is_below = |other: f64| other < score;
        let first = self.descend(|run| run.partition_by_score(is_below)).base;
        self.prefetch_run(first, true);
        let mut run = &self.base[first];
        let mut slot = run.partition_by_score(is_below);
        std::iter::from_fn(move || {
            if slot == run.len() {
                (run, slot) = (self.base.get(run.next)?, 0);
                if run.next != NO_RUN {
                    self.prefetch_run(run.next, true);
                }
            }
            slot += 1;
            Some(run.entry(slot - 1))
        })
    }
}

/// Spreads entries evenly over the fewest runs that hold them. Returns the next level's entries.
fn add_level<P: Payload>(
    pool: &mut Pool<P>,
    mut entries: impl ExactSizeIterator<Item = (Entry, P)>,
) -> Vec<(Entry, Link)> {
    let runs = entries.len().div_ceil(RUN_LEN).max(1);
    let mut links = Vec::<(Entry, Link)>::with_capacity(runs);
    for runs_left in (1..=runs).rev() {
        let below = match links.last() {
            Some((_, previous)) => pool.add_after(previous.below),
            None => pool.add(),
        };
        let (run, len) = (&mut pool[below], entries.len() / runs_left);
        run.fill(entries.by_ref().take(len));
        links.push((run.entry(0), Link { below, count: run.count() as u32 }));
    }
    links
}
