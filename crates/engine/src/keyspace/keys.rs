use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use slotwise_collections::{Hash, Slot, Table};

use super::catalog::Catalog;
use super::cut::{Cut, Outlet};
use super::local_deadlines::{Expiring, LocalDeadlines};
use super::stamp::AGEING_SECONDS;
use super::{Clock, Item};

/// One database's keys on one shard, with the totals that INFO shows kept in step.
///
/// Every change to an item goes through here, so a snapshot in progress can save the item first.
#[derive(Default)]
pub(crate) struct Keys {
    table: Table<Item>,
    catalog: Catalog,
    expiring: usize,
    expiry_sum: u128,
    /// Of keys and of parts of values, since upkeep last asked.
    new_deadlines: usize,
    cut: Option<Box<Cut>>,
    /// Where the ageing of stamps goes on.
    ageing: u64,
    /// Only a writable replica has any.
    pub(crate) local: Option<Box<LocalDeadlines>>,
}

impl Keys {
    /// Holds expired keys too, until something removes them.
    #[inline]
    pub(crate) fn table(&self) -> &Table<Item> {
        &self.table
    }

    /// How many keys have an expiry, and the sum of those expiries.
    pub(crate) fn expiry_totals(&self) -> (usize, u128) {
        (self.expiring, self.expiry_sum)
    }

    #[inline]
    pub(crate) fn item_mut(&mut self, slot: Slot) -> &mut Item {
        self.preserve(slot);
        &mut self.table[slot]
    }

    #[inline]
    pub(crate) fn insert(&mut self, hash: Hash, item: Item) -> Slot {
        self.recount(None, item.expiry());
        self.catalog.add(&item);
        let slot = self.table.insert_new(hash, item);
        self.exclude(slot);
        slot
    }

    #[inline]
    pub(crate) fn replace(&mut self, slot: Slot, item: Item) -> Item {
        item.set_stamp(self.table[slot].stamp());
        self.recount(self.table[slot].expiry(), item.expiry());
        self.catalog.remove(&self.table[slot]);
        self.catalog.add(&item);
        self.preserve(slot);
        let old = self.table.replace(slot, item);
        self.exclude(slot);
        old
    }

    pub(crate) fn remove(&mut self, slot: Slot) -> Item {
        self.recount(self.table[slot].expiry(), None);
        self.catalog.remove(&self.table[slot]);
        if let Some(local) = &mut self.local {
            for what in [Expiring::Key, Expiring::Parts] {
                local.set(self.table[slot].key(), what, None);
            }
        }
        if self.is_being_saved() {
            // The item may go on to live in another table.
            self.item_mut(slot).set_marked(false);
        }
        self.table.remove_at(slot)
    }

    #[inline]
    pub(crate) fn set_expiry(&mut self, slot: Slot, expiry: Option<u64>) {
        let before = self.table[slot].expiry();
        if before != expiry {
            self.recount(before, expiry);
            self.item_mut(slot).set_expiry(expiry);
            self.table.note_deadline(slot);
        }
    }

    /// In order of their keys, from `first` on. Expired items are included.
    pub(crate) fn filed_under(
        &self,
        term: &[u8],
        first: &[u8],
    ) -> impl Iterator<Item = &Item> + use<'_> {
        let keys =
            self.catalog.get(term).map(|keys| keys.range::<[u8], _>((Included(first), Unbounded)));
        keys.into_iter().flatten().filter_map(|key| {
            let item = self.table.get(key);
            debug_assert!(item.is_some(), "terms change only through `refile`");
            item
        })
    }

    pub(crate) fn count_filed_under(&self, term: &[u8]) -> usize {
        self.catalog.get(term).map_or(0, |keys| keys.len())
    }

    pub(crate) fn refile<R>(&mut self, slot: Slot, change: impl FnOnce(&mut Item) -> R) -> R {
        self.catalog.remove(&self.table[slot]);
        let result = change(self.item_mut(slot));
        self.catalog.add(&self.table[slot]);
        result
    }

    pub(crate) fn note_deadline(&mut self, slot: Slot, parts: usize) {
        self.table.note_deadline(slot);
        // The key itself may go with its last part.
        self.new_deadlines += parts + 1;
    }

    #[cold]
    pub(crate) fn note_local_deadline(&mut self, slot: Slot, what: Expiring) {
        let item = &self.table[slot];
        self.local.get_or_insert_default().set(item.key(), what, what.deadline_in(item));
    }

    pub(crate) fn take_new_deadlines(&mut self) -> usize {
        std::mem::take(&mut self.new_deadlines)
    }

    pub(crate) fn next_due(&mut self, now: u64, budget: &mut usize) -> Option<Slot> {
        self.table.next_due(now, budget)
    }

    /// Picks a key by chance, among those with an expiry if `expiring`.
    pub(crate) fn sample(&mut self, expiring: bool, rng: &mut fastrand::Rng) -> Option<&Item> {
        if expiring {
            self.table.random_with_deadline(rng, |item| item.expiry().is_some())
        } else {
            self.table.random(rng)
        }
    }

    /// Ages the next few stamps. At ten calls a second, a pass takes at most [`AGEING_SECONDS`].
    pub(crate) fn age_stamps(&mut self, clock: Clock) {
        if let Some(cut) = &mut self.cut {
            cut.clock = clock;
        }
        for _ in 0..self.table.max_walk_steps().div_ceil(10 * AGEING_SECONDS) {
            self.ageing =
                self.table.walk(self.ageing, |item| item.set_stamp(clock.aged(item.stamp())));
        }
    }

    pub(crate) fn begin_cut(&mut self, outlet: &Arc<Outlet>, db: u16, clock: Clock) {
        assert!(!self.is_being_saved(), "there is one cut at a time");
        self.cut = (!self.table.is_empty()).then(|| Cut::new(outlet, db, clock));
    }

    #[inline]
    pub(crate) fn is_being_saved(&self) -> bool {
        self.cut.is_some()
    }

    /// The work of saving items ahead of the cut's walk so far, where a bucket is one step.
    pub(crate) fn steps_saved_early(&self) -> usize {
        self.cut.as_deref().map_or(0, Cut::steps_saved_early)
    }

    /// Saves more of the cut, within `budget`. True if nothing is left to save.
    pub(crate) fn walk_cut(&mut self, budget: &mut usize) -> bool {
        if let Some(cut) = self.cut.take_if(|cut| cut.walk(&mut self.table, budget)) {
            cut.finish();
        }
        !self.is_being_saved()
    }

    #[inline]
    fn preserve(&mut self, slot: Slot) {
        if let Some(cut) = &mut self.cut {
            cut.preserve(slot, &mut self.table[slot]);
        }
    }

    #[inline]
    fn exclude(&mut self, slot: Slot) {
        if let Some(cut) = &self.cut {
            cut.exclude(slot, &mut self.table[slot]);
        }
    }

    #[inline]
    fn recount(&mut self, before: Option<u64>, after: Option<u64>) {
        if let Some(expiry) = before {
            self.expiring -= 1;
            self.expiry_sum -= u128::from(expiry);
        }
        if let Some(expiry) = after {
            self.new_deadlines += usize::from(before.is_none());
            self.expiring += 1;
            self.expiry_sum += u128::from(expiry);
        }
    }
}
