//! The write observer: how an index follows every change to the keys that it covers.
//!
//! Observers belong to one database's [`Keys`](super::Keys) on one shard, through which every
//! change passes. So an observer needs no lock, and misses no way in which a key comes or goes:
//! commands, expiry, eviction, loading, RENAME or MOVE. SWAPDB moves the observers with their keys.
//!
//! One bit in each item says whether any observer covers the item. Changing or removing any other
//! item costs one branch. Until a new observer's backfill has set those bits, every change counts.

use std::any::Any;

use slotwise_collections::Table;

use super::Item;
use super::index::TermIndex;

/// One shard's part of an index over one database.
pub trait Observer: Any + Send {
    /// Whether the index covers `item`. The answer must not change when the value is edited, so go
    /// by the key and the type. Strings are never offered.
    fn covers(&self, item: &Item) -> bool;

    /// A covered key was created, edited or given another expiry. An edit is reported before the
    /// next command runs. `item` may be the same as at the last report.
    fn written(&mut self, item: &Item);

    /// A covered key is being removed or replaced. During the backfill, `item` may be unknown.
    fn removed(&mut self, item: &Item);

    /// The observer that takes over after a flush. The old one is dropped on another thread.
    fn emptied(&self) -> Box<dyn Observer>;

    /// Every key that existed when the observer was attached has now been reported.
    fn backfilled(&mut self) {}

    /// What reporting one key counts for in a backfill, where looking at a bucket counts for 1.
    fn backfill_cost(&self) -> usize {
        8
    }
}

/// Which of the existing keys an observer hears of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backfill {
    AllKeys,
    /// Only those that change.
    NoKeys,
}

/// An observer, and the keys that it follows.
pub struct Observed<'a, T> {
    pub observer: &'a T,
    pub keys: &'a Table<Item>,
    /// How far a backfill of [all keys](Backfill::AllKeys) has come, from 0 to 1, if one is running.
    pub progress: Option<f64>,
}

struct Attached {
    observer: Box<dyn Observer>,
    /// Where the walk over the existing keys goes on, until that walk has ended.
    cursor: Option<u64>,
    backfill: Backfill,
}

#[derive(Default)]
pub(crate) struct Observers {
    /// Every table's first observer. Terms change only in a `reindex`, so it is spared other edits.
    pub(super) terms: TermIndex,
    attached: Vec<Attached>,
    /// Whether a walk is running, so that an item may be covered although its bit is not set.
    is_walking: bool,
}

impl Observers {
    pub(crate) fn attach(&mut self, observer: Box<dyn Observer>) {
        self.attached.push(Attached { observer, cursor: Some(0), backfill: Backfill::AllKeys });
        self.is_walking = true;
    }

    /// Starts the chosen observers' walks anew.
    pub(crate) fn begin_backfill<T: Observer>(
        &mut self,
        backfill: Backfill,
        which: impl Fn(&T) -> bool,
    ) {
        for attached in self.attached.iter_mut().filter(|it| it.downcast().is_some_and(&which)) {
            (attached.cursor, attached.backfill, self.is_walking) = (Some(0), backfill, true);
        }
    }

    pub(crate) fn detach<T: Observer>(
        &mut self,
        mut which: impl FnMut(&T) -> bool,
    ) -> Box<dyn Send> {
        let is_chosen = |it: &mut Attached| it.downcast().is_some_and(&mut which);
        Box::new(self.attached.extract_if(.., is_chosen).collect::<Vec<_>>())
    }

    pub(crate) fn of_type<T: Observer>(&self) -> impl Iterator<Item = &T> {
        self.attached.iter().filter_map(Attached::downcast)
    }

    pub(super) fn observed<'a, T: Observer>(
        &'a self,
        keys: &'a Table<Item>,
    ) -> impl Iterator<Item = Observed<'a, T>> {
        self.attached.iter().filter_map(move |attached| {
            let cursor = attached.cursor.filter(|_| attached.backfill == Backfill::AllKeys);
            let progress = cursor.map(|cursor| keys.share_walked(cursor));
            Some(Observed { observer: attached.downcast()?, keys, progress })
        })
    }

    pub(super) fn of_type_mut<T: Observer>(&mut self) -> impl Iterator<Item = &mut T> {
        self.attached.iter_mut().filter_map(|it| (&mut *it.observer as &mut dyn Any).downcast_mut())
    }

    pub(super) fn emptied(&self) -> Self {
        let attached =
            self.attached.iter().map(|Attached { observer, cursor, backfill }| Attached {
                observer: observer.emptied(),
                cursor: cursor.and(Some(0)),
                backfill: *backfill,
            });
        Self { terms: TermIndex::default(), attached: attached.collect(), ..*self }
    }

    /// Reports an item that enters the table, and notes in the item whether it is covered.
    #[inline]
    pub(super) fn added(&mut self, item: &mut Item) {
        if item.value().is_some() {
            let is_covered = self.report(item, |observer| observer.written(item));
            item.set_covered(is_covered);
        }
    }

    #[inline]
    pub(super) fn removed(&mut self, item: &Item) {
        if item.is_covered() | self.is_walking {
            self.report(item, |observer| observer.removed(item));
        }
    }

    #[inline]
    pub(super) fn follows_edits_of(&self, item: &Item) -> bool {
        (item.is_covered() | self.is_walking) && !self.attached.is_empty()
    }

    #[inline]
    pub(super) fn edited(&mut self, item: &Item) {
        if self.follows_edits_of(item) {
            self.covering(item).for_each(|observer| observer.written(item));
        }
    }

    /// Reports existing keys to new observers, within `budget`. True if more keys are left.
    pub(super) fn backfill(&mut self, table: &mut Table<Item>, budget: &mut usize) -> bool {
        // The newest goes first, so that a small index need not wait for a big one.
        for attached in self.attached.iter_mut().rev() {
            while let Some(cursor) = attached.cursor {
                if *budget == 0 {
                    return true;
                }
                let mut cost = 1;
                let visit = |item: &mut Item| {
                    if attached.covers(item) {
                        item.set_covered(true);
                        if attached.backfill == Backfill::AllKeys {
                            attached.observer.written(item);
                            cost += attached.observer.backfill_cost();
                        }
                    }
                };
                let next = if table.is_empty() { 0 } else { table.walk(cursor, visit) };
                *budget = budget.saturating_sub(cost);
                attached.cursor = (next != 0).then_some(next);
                if next == 0 {
                    attached.observer.backfilled();
                }
            }
        }
        self.is_walking = false;
        false
    }

    /// Calls `tell` with each observer that covers `item`, and says whether there was any.
    #[inline(never)]
    fn report(&mut self, item: &Item, tell: impl Fn(&mut dyn Observer)) -> bool {
        let mut is_covered = self.terms.covers(item);
        if is_covered {
            tell(&mut self.terms);
        }
        for observer in self.covering(item) {
            tell(observer);
            is_covered = true;
        }
        is_covered
    }

    fn covering(&mut self, item: &Item) -> impl Iterator<Item = &mut dyn Observer> {
        self.attached.iter_mut().filter(|it| it.covers(item)).map(|it| &mut *it.observer)
    }
}

impl Attached {
    fn covers(&self, item: &Item) -> bool {
        item.as_string().is_err() && self.observer.covers(item)
    }

    fn downcast<T: Observer>(&self) -> Option<&T> {
        (&*self.observer as &dyn Any).downcast_ref()
    }
}
