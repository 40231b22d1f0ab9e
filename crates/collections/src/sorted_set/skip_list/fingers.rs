//! Searches that a prefetcher has made, kept for the commands that follow it.
//!
//! A *finger* is the slots that the search for a score took from the top down. Following them takes no
//! comparisons but the last, which tells whether the finger is right. So a finger may be out of date,
//! or from another list, and one small table serves all the lists that a thread works on.

use std::cell::Cell;

use super::{MAX_HEIGHT, MIN_LARGE_LEN, Path, RunId, SkipList};

/// Several times as many fingers as wait for their commands at once.
const TABLE_BITS: u32 = 8;

#[derive(Clone, Copy)]
struct Finger {
    score: f64,
    slots: [u8; MAX_HEIGHT],
}

thread_local! {
    static FINGERS: [Cell<Finger>; 1 << TABLE_BITS] =
        const { [const { Cell::new(Finger { score: f64::NAN, slots: [0; _] }) }; _] };
}

/// Fibonacci hashing.
#[inline]
fn place_of(score: f64) -> usize {
    let bits = score.to_bits();
    ((bits ^ (bits >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - TABLE_BITS)) as usize
}

impl SkipList {
    /// Leaves a finger at `score`. Gives the base run that has the score, unless many members have it.
    #[inline]
    pub(in crate::sorted_set) fn point_at(&self, score: f64) -> RunId {
        let path = self.descend(|run| run.partition_by_score(|other| other <= score));
        FINGERS.with(|fingers| fingers[place_of(score)].set(Finger { score, slots: path.slots }));
        path.base()
    }

    /// The path to the only base run in which `score` can lie, if a finger leads there.
    #[inline(always)]
    pub(super) fn follow_finger(&self, score: f64) -> Option<Path> {
        if self.len < MIN_LARGE_LEN {
            return None;
        }
        let finger = FINGERS.with(|fingers| fingers[place_of(score)].get());
        if finger.score != score {
            return None;
        }
        let (mut path, mut id) = (Path { slots: finger.slots, ..Path::default() }, self.top);
        for level in (0..self.height).rev() {
            let (run, slot) = (&self.upper[id], usize::from(finger.slots[level]));
            path.runs[level + 1] = id;
            id = run.payloads[..run.len()].get(slot)?.below;
        }
        path.runs[0] = id;
        let (parent, slot) = path.above(0);
        let parent = &self.upper[parent];
        let &[first, next] = parent.scores[..parent.len()][slot..].first_chunk()?;
        (first < score && score < next).then_some(path)
    }
}
