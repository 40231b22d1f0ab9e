use slotwise_collections::{Hash, Slot, Table};

use super::Item;

/// One database's keys on one shard, with the totals that INFO shows kept in step.
#[derive(Default)]
pub(crate) struct Keys {
    table: Table<Item>,
    expiring: usize,
    expiry_sum: u128,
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
        &mut self.table[slot]
    }

    #[inline]
    pub(crate) fn insert(&mut self, hash: Hash, item: Item) -> Slot {
        self.recount(None, item.expiry());
        self.table.insert_new(hash, item)
    }

    #[inline]
    pub(crate) fn replace(&mut self, slot: Slot, item: Item) -> Item {
        self.recount(self.table[slot].expiry(), item.expiry());
        self.table.replace(slot, item)
    }

    pub(crate) fn remove(&mut self, slot: Slot) -> Item {
        self.recount(self.table[slot].expiry(), None);
        self.table.remove_at(slot)
    }

    #[inline]
    pub(crate) fn set_expiry(&mut self, slot: Slot, expiry: Option<u64>) {
        let before = self.table[slot].expiry();
        if before != expiry {
            self.recount(before, expiry);
            self.table[slot].set_expiry(expiry);
            self.table.note_deadline(slot);
        }
    }

    pub(crate) fn note_deadline(&mut self, slot: Slot) {
        self.table.note_deadline(slot);
    }

    pub(crate) fn next_due(&mut self, now: u64, budget: &mut usize) -> Option<Slot> {
        self.table.next_due(now, budget)
    }

    #[inline]
    fn recount(&mut self, before: Option<u64>, after: Option<u64>) {
        if let Some(expiry) = before {
            self.expiring -= 1;
            self.expiry_sum -= u128::from(expiry);
        }
        if let Some(expiry) = after {
            self.expiring += 1;
            self.expiry_sum += u128::from(expiry);
        }
    }
}
