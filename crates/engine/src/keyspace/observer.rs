//! The write observer: how an index follows every change to the keys that it covers.
//!
//! Observers belong to one database's [`Keys`](super::Keys) on one shard, through which every
//! change passes. So an observer needs no lock, and misses no way in which a key comes or goes:
//! commands, expiry, eviction, loading, RENAME or MOVE. SWAPDB moves the observers with their keys.
//!
//! One bit in each item says whether any observer covers the item. Changing or removing any other
//! item costs one branch.

use std::any::Any;

use slotwise_collections::Table;

use super::Item;
use super::index::TermIndex;

/// What passing one key to an observer counts for in a backfill, where a bucket counts for 1.
const BACKFILL_KEY_COST: usize = 8;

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
}

struct Attached {
    observer: Box<dyn Observer>,
    /// Where the walk over the existing keys goes on, until that walk has ended.
    backfill: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Observers {
    /// Every table's first observer. Terms change only in a `reindex`, so it is spared other edits.
    pub(super) terms: TermIndex,
    attached: Vec<Attached>,
}

impl Observers {
    pub(crate) fn attach(&mut self, observer: Box<dyn Observer>) {
        self.attached.push(Attached { observer, backfill: Some(0) });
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

    pub(super) fn emptied(&self) -> Self {
        let attached = self.attached.iter().map(|Attached { observer, backfill }| Attached {
            observer: observer.emptied(),
            backfill: backfill.and(Some(0)),
        });
        Self { terms: TermIndex::default(), attached: attached.collect() }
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
        if item.is_covered() {
            self.report(item, |observer| observer.removed(item));
        }
    }

    #[inline]
    pub(super) fn follows_edits_of(&self, item: &Item) -> bool {
        item.is_covered() && !self.attached.is_empty()
    }

    #[inline]
    pub(super) fn edited(&mut self, item: &Item) {
        if self.follows_edits_of(item) {
            self.covering(item).for_each(|observer| observer.written(item));
        }
    }

    /// Reports existing keys to new observers, within `budget`. True if more keys are left.
    pub(super) fn backfill(&mut self, table: &mut Table<Item>, budget: &mut usize) -> bool {
        for attached in &mut self.attached {
            while let Some(cursor) = attached.backfill {
                if *budget == 0 {
                    return true;
                }
                let mut cost = 1;
                let visit = |item: &mut Item| {
                    if attached.covers(item) {
                        attached.observer.written(item);
                        item.set_covered(true);
                        cost += BACKFILL_KEY_COST;
                    }
                };
                let next = if table.is_empty() { 0 } else { table.walk(cursor, visit) };
                *budget = budget.saturating_sub(cost);
                attached.backfill = (next != 0).then_some(next);
                if next == 0 {
                    attached.observer.backfilled();
                }
            }
        }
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
