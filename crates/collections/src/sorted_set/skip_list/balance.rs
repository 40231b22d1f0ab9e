//! Keeps runs between a quarter full and full, and the upper levels true to the ones below.
//!
//! A full run first offers entries to a neighbour and splits only if both are nearly full too. That
//! leaves runs about six sevenths full under random insertions, and fuller under ascending ones,
//! where plain splitting gives two thirds and a half.

use super::pool::Pool;
use super::run::{Link, Payload, Run, RunId};
use super::{MIN_RUN_LEN, Path, RUN_LEN, SkipList};

/// The longest that a run may be to take entries from a full neighbour.
const MAX_LEN_TO_SHARE: usize = RUN_LEN - 4;
/// The longest run that a merge may make: a full one would soon split again.
const MAX_MERGED_LEN: usize = RUN_LEN * 3 / 4;

/// Evaluates `$body` with the [`Family`] of the run on `$level` to which `$link` leads.
macro_rules! with_family {
    ($list:ident, $link:ident, $level:ident, $family:ident => $body:expr) => {{
        let (parent, slot) = $link;
        let mut detached = $list.upper.detach(parent);
        let result = if $level == 0 {
            let mut $family = Family::new(&mut detached, slot, &mut $list.base);
            $body
        } else {
            let mut $family = Family::new(&mut detached, slot, &mut $list.upper);
            $body
        };
        $list.upper.attach(parent, detached);
        result
    }};
}

impl SkipList {
    /// Takes one step towards room in the path's base run, which is full. The path is then stale.
    #[cold]
    pub(super) fn make_room(&mut self, path: Path) {
        for (level, link) in self.links_on(path).into_iter().enumerate().take(self.height) {
            if with_family!(self, link, level, family => family.relieve()) {
                return;
            }
        }
        let first = match self.height {
            0 => self.base[self.top].entry(0),
            _ => self.upper[self.top].entry(0),
        };
        let link = Link { below: self.top, count: self.len as u32 };
        self.top = self.upper.add();
        self.upper[self.top].insert(0, first, link);
        self.height += 1;
    }

    /// Restores the levels above the path's base run, which has a new first entry or is too short.
    pub(super) fn repair(&mut self, path: Path) {
        for (level, link) in self.links_on(path).into_iter().enumerate().take(self.height) {
            with_family!(self, link, level, family => family.repair());
        }
        if self.height > 0 && self.upper[self.top].len() == 1 {
            let below = self.upper[self.top].payloads[0].below;
            self.upper.remove(std::mem::replace(&mut self.top, below));
            self.height -= 1;
        }
    }
}

/// A run, the upper run that links to it, and the pool that holds it and its siblings.
struct Family<'a, P> {
    parent: &'a mut Run<Link>,
    slot: usize,
    pool: &'a mut Pool<P>,
}

impl<'a, P: Payload> Family<'a, P> {
    fn new(parent: &'a mut Run<Link>, slot: usize, pool: &'a mut Pool<P>) -> Self {
        Self { parent, slot, pool }
    }

    /// Moves entries out of the run, which is full. Fails if that takes room in a full parent.
    fn relieve(&mut self) -> bool {
        let slot = self.slot;
        if slot > 0 && self.len(slot - 1) <= MAX_LEN_TO_SHARE {
            self.even_out(slot - 1);
        } else if slot + 1 < self.parent.len() && self.len(slot + 1) <= MAX_LEN_TO_SHARE {
            self.even_out(slot);
        } else if self.parent.len() < RUN_LEN {
            let below = self.pool.add_after(self.id(slot));
            let (placeholder, link) = (self.parent.entry(slot), Link { below, count: 0 });
            self.parent.insert(slot + 1, placeholder, link);
            self.even_out(slot);
        } else {
            return false;
        }
        true
    }

    fn repair(&mut self) {
        if self.len(self.slot) >= MIN_RUN_LEN {
            let first = self.pool[self.id(self.slot)].entry(0);
            self.parent.set_entry(self.slot, first);
            return;
        }
        let left = self.slot.saturating_sub(1);
        let total = self.len(left) + self.len(left + 1);
        if total > MAX_MERGED_LEN {
            self.even_out(left);
        } else {
            self.trade(left, total);
            self.pool.remove(self.id(left + 1));
            self.parent.remove(left + 1..left + 2);
        }
    }

    fn even_out(&mut self, left: usize) {
        self.trade(left, (self.len(left) + self.len(left + 1)) / 2);
    }

    /// Moves entries between the runs at `left` and the next slot until the former has `len`.
    fn trade(&mut self, left: usize, len: usize) {
        let [first, second] = self.pool.pair_mut([self.id(left), self.id(left + 1)]);
        first.trade(second, len);
        for (slot, run) in [(left, first), (left + 1, second)] {
            self.parent.set_entry(slot, run.entry(0));
            self.parent.payloads[slot].count = run.count() as u32;
        }
    }

    fn id(&self, slot: usize) -> RunId {
        self.parent.payloads[slot].below
    }

    fn len(&self, slot: usize) -> usize {
        self.pool[self.id(slot)].len()
    }
}

#[cfg(test)]
impl SkipList {
    /// Asserts what the upper levels promise about the ones below.
    pub(in crate::sorted_set) fn check(&self, arena: &crate::sorted_set::arena::Arena) {
        fn check_level<P: Payload>(pool: &Pool<P>, links: &[(super::Entry, Link)]) {
            let mut previous = super::run::NO_RUN;
            for &(first, link) in links {
                let run = &pool[link.below];
                assert!(run.len() >= MIN_RUN_LEN);
                assert_eq!((run.entry(0), run.count()), (first, link.count as usize));
                assert_eq!(run.previous, previous);
                assert!(run.scores[run.len()..].iter().all(|&score| score == f64::INFINITY));
                assert!(run.payloads[run.len()..].iter().all(|&payload| payload == P::default()));
                previous = link.below;
            }
        }

        let mut ids = vec![self.top];
        for level in (0..self.height).rev() {
            let runs = ids.iter().map(|&id| &self.upper[id]);
            let links: Vec<_> = runs
                .flat_map(|run| (0..run.len()).map(|slot| (run.entry(slot), run.payloads[slot])))
                .collect();
            match level {
                0 => check_level(&self.base, &links),
                _ => check_level(&self.upper, &links),
            }
            ids = links.iter().map(|(_, link)| link.below).collect();
        }
        for run in ids.iter().map(|&id| &self.base[id]) {
            for entry in (0..run.len()).map(|slot| run.entry(slot)) {
                assert_eq!(arena.get(entry.handle).1, entry.score);
            }
        }
    }
}
