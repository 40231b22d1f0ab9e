//! Keys by slot: counting, listing, hiding and removing them.
//!
//! A slot is hidden while its keys are arriving, or after it has left and until its keys have been
//! removed. The first kind is [shared state](crate::SharedState::hidden_slots). Each shard keeps the
//! second kind for itself, so that it can show a slot again as soon as the slot is empty.

use std::sync::Arc;

use slotwise_collections::{Entry, Table};

use super::Context;
use crate::keyspace::Item;
use crate::{GlobalContext, Shard, SlotSet, slot_of};

/// The most keys in one logged command.
const KEYS_PER_UNLINK: usize = 256;
/// The keys that one round of the cron removes, in about half a millisecond.
const ROUND_BUDGET: usize = 1024;
/// The keys that all shards together remove at once, when slots have left.
const FIRST_BUDGET: usize = 4096;

impl Shard {
    fn update_hidden_slots(&mut self) {
        let mut hidden = SlotSet::clone(&self.shared.hidden_slots);
        self.lost_slots.iter().for_each(|lost| hidden |= lost);
        self.databases.iter_mut().for_each(|database| database.keys.set_hidden(&hidden));
    }

    /// Stops removing the keys of `slots`.
    fn forget_lost_slots(&mut self, slots: &SlotSet) {
        let rest = self.lost_slots.take().map(|lost| &*lost - slots);
        self.lost_slots = rest.filter(|rest| !rest.is_empty()).map(Box::new);
        self.update_hidden_slots();
    }
}

impl Context<'_> {
    /// Hidden and expired keys count. The slot's shard must be held.
    pub fn count_keys_in_slot(&self, slot: usize) -> usize {
        self.table_of_slot(slot).len_of_slot(slot)
    }

    /// As [`count_keys_in_slot`](Self::count_keys_in_slot), for the keys that have an expiry.
    pub fn count_expiring_in_slot(&self, slot: usize) -> usize {
        self.table_of_slot(slot).volatile_len_of_slot(slot)
    }

    /// Hidden and expired items are included. The slot's shard must be held.
    pub fn items_in_slot(&self, slot: usize) -> impl Iterator<Item = &Item> {
        self.table_of_slot(slot).in_slot(slot)
    }

    /// The slots that have keys on the held shards, hidden or not.
    pub fn slots_with_keys(&self) -> SlotSet {
        let mut slots = SlotSet::EMPTY;
        for table in self.key_tables() {
            match table.occupied_slots() {
                Some(occupied) => slots |= occupied,
                None => slots.extend(table.iter().map(|item| slot_of(item.key()))),
            }
        }
        slots
    }

    /// Whether the held shards have any key, hidden or not, in another slot than these.
    pub fn has_keys_outside(&self, slots: &SlotSet) -> bool {
        !(&self.slots_with_keys() - slots).is_empty()
    }

    /// Whether an existing key is hidden. Its shard must be held.
    #[inline]
    pub fn is_hidden(&self, key: &[u8]) -> bool {
        self.keys(self.locate(key)).table().is_hidden(key)
    }

    /// Whether any held shard has a hidden key.
    pub fn hides_keys(&self) -> bool {
        self.key_tables().any(|table| table.hidden_len() > 0)
    }

    /// The slots that have left, and still have keys on the held shards.
    pub fn slots_being_removed(&self) -> SlotSet {
        let lost = self.shards().filter_map(|shard| shard.lost_slots.as_deref());
        &lost.fold(SlotSet::EMPTY, |all, lost| &all | lost) & &self.slots_with_keys()
    }

    /// Removes the keys that `slots` have on the held shards, and counts them. The removals are logged
    /// in place of the running command.
    pub fn remove_slots_now(&mut self, slots: &SlotSet) -> usize {
        (0..self.shards.len()).map(|shard| self.remove_from_slots(shard, slots, usize::MAX)).sum()
    }

    /// One round of removing a held shard's lost slots. True if more is left.
    pub(super) fn remove_lost_keys(&mut self, shard: usize) -> bool {
        self.shards[shard].lost_slots.is_some() && self.remove_lost_keys_within(shard, ROUND_BUDGET)
    }

    fn remove_lost_keys_within(&mut self, shard: usize, budget: usize) -> bool {
        let Some(lost) = self.shards[shard].lost_slots.clone() else { return false };
        let mut removed = 0;
        self.as_expiry(|ctx| removed = ctx.remove_from_slots(shard, &lost, budget));
        if removed == 0 || !self.has_keys_in(shard, &lost) {
            self.shards[shard].forget_lost_slots(&lost);
        }
        self.shards[shard].lost_slots.is_some()
    }

    fn has_keys_in(&self, shard: usize, slots: &SlotSet) -> bool {
        let mut tables = self.shards[shard].databases.iter().map(|database| database.keys.table());
        tables.any(|table| table.occupied_slots().is_none_or(|own| !(own & slots).is_empty()))
    }

    /// Removes about `budget` keys at most, and counts them. A table that is not ordered by slot loses all
    /// its keys in `slots`.
    fn remove_from_slots(&mut self, shard: usize, slots: &SlotSet, mut budget: usize) -> usize {
        let before = self.changes;
        for db in 0..self.settings().databases {
            self.in_database(db, |ctx| {
                let table = ctx.keys(shard).table();
                let Some(occupied) = table.occupied_slots() else {
                    let keys = names(table.iter().filter(|it| slots.contains(slot_of(it.key()))));
                    for batch in keys.chunks(KEYS_PER_UNLINK) {
                        ctx.unlink(shard, batch, &mut { usize::MAX });
                    }
                    return;
                };
                for slot in (occupied & slots).iter() {
                    while budget > 0 && ctx.keys(shard).table().len_of_slot(slot) > 0 {
                        let items = ctx.keys(shard).table().in_slot(slot);
                        let keys = names(items.take(budget.min(KEYS_PER_UNLINK)));
                        ctx.unlink(shard, &keys, &mut budget);
                    }
                    if budget == 0 {
                        break;
                    }
                }
            });
        }
        self.changes - before
    }

    /// Removes keys until `budget` is spent. Subscribers hear nothing, as in Redis: the keys have moved, and
    /// are not deleted. The log gets keys and not slots, so that a Redis outside cluster mode can load it too.
    fn unlink(&mut self, shard: usize, keys: &[Box<[u8]>], budget: &mut usize) {
        let mut removed = Vec::with_capacity(keys.len());
        for key in keys {
            let saved_before = self.keys(shard).steps_saved_early();
            let entry_ref = self.keys(shard).table().find(key).ok().expect("it was just listed");
            let item = self.database(shard).keys.remove(entry_ref);
            self.announce_change(key, None);
            self.signal_ready_on(shard, key);
            self.dispose(item);
            removed.push(&**key);
            // A running snapshot may have had to save the whole value first.
            *budget =
                budget.saturating_sub(1 + self.keys(shard).steps_saved_early() - saved_before);
            if *budget == 0 {
                break;
            }
        }
        self.count_changes(removed.len());
        self.log_as(|log| log.joined(&[b"UNLINK"], &removed));
    }

    fn table_of_slot(&self, slot: usize) -> &Table<Item> {
        let shard = self.server.shard_of_slot(slot);
        assert!(self.held.contains(shard), "the slot's shard is held");
        self.keys(self.held.rank(shard)).table()
    }
}

impl GlobalContext<'_, '_> {
    /// Hides these slots too, until they are revealed or removed. Keys that were waiting there for their
    /// removal go now.
    pub fn hide_slots(&mut self, slots: &SlotSet) {
        self.finish_removing(slots);
        self.set_hidden_slots(&*self.shared.hidden_slots | slots);
    }

    pub fn reveal_slots(&mut self, slots: &SlotSet) {
        self.set_hidden_slots(&*self.shared.hidden_slots - slots);
    }

    /// Removes the keys of slots that this primary does not serve: a few now, and the rest in the
    /// background. The slots are hidden until they are empty. A replica leaves this to its primary.
    pub fn remove_slots(&mut self, slots: &SlotSet) {
        if self.settings().replicaof.is_some() {
            return;
        }
        for shard in self.shards_mut() {
            **shard.lost_slots.get_or_insert_default() |= slots;
            shard.update_hidden_slots();
        }
        self.reveal_slots(slots);
        // Work that began under another role or status may not be feeding the log and the replicas yet.
        let is_logged = self.logs_writes || self.shared.propagation_targets().is_empty();
        let status = self.status();
        if is_logged && self.promoted_at.is_none() && !status.is_paused() && !status.is_loading {
            let budget = FIRST_BUDGET.div_ceil(self.shards.len());
            (0..self.shards.len()).for_each(|it| _ = self.remove_lost_keys_within(it, budget));
        }
    }

    /// Must come before new keys can arrive in `slots`, which a removal in progress would take too.
    pub(super) fn finish_removing(&mut self, slots: &SlotSet) {
        for shard in 0..self.shards.len() {
            if let Some(regained) = self.shards[shard].lost_slots.as_deref().map(|it| it & slots) {
                self.as_expiry(|ctx| _ = ctx.remove_from_slots(shard, &regained, usize::MAX));
                self.shards[shard].forget_lost_slots(&regained);
            }
        }
    }

    /// For a node that becomes a replica, whose keys only its primary may remove.
    pub(super) fn stop_removing_slots(&mut self) {
        let shards = self.shards_mut().filter(|shard| shard.lost_slots.is_some());
        shards.for_each(|shard| shard.forget_lost_slots(&SlotSet::ALL));
    }

    fn set_hidden_slots(&mut self, slots: SlotSet) {
        if slots != *self.shared.hidden_slots {
            self.change_shared(|shared| shared.hidden_slots = Arc::new(slots));
            self.shards_mut().for_each(Shard::update_hidden_slots);
        }
    }
}

fn names<'i>(items: impl Iterator<Item = &'i Item>) -> Vec<Box<[u8]>> {
    // Each key is a cache miss, and this way the misses overlap.
    let items: Vec<_> = items.inspect(|item| item.prefetch()).collect();
    items.into_iter().map(|item| item.key().into()).collect()
}
