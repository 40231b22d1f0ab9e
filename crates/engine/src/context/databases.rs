//! Work on whole databases.

use std::sync::atomic::Ordering;

use slotwise_collections::Table;

use super::Context;
use crate::GlobalContext;
use crate::keyspace::{Item, Keys};

/// The bytes that a flush saves by itself for a snapshot in progress. So the flush of a small database
/// leaves nothing for writes to wait for.
const FLUSH_BUDGET: usize = 96 * 1024;

impl Context<'_> {
    /// The selected database's share on each held shard, in order.
    pub fn key_tables(&self) -> impl Iterator<Item = &Table<Item>> {
        self.key_tables_by_shard().map(|(_, table)| table)
    }

    /// As [`key_tables`](Self::key_tables), each with its shard's number.
    pub fn key_tables_by_shard(&self) -> impl Iterator<Item = (usize, &Table<Item>)> {
        self.shards().map(|shard| (shard.index, shard.keys(self.caller.db).table()))
    }
}

impl GlobalContext<'_, '_> {
    /// Watchers and waiters stay with their database's number. Observers move with their keys.
    pub(crate) fn swap(&mut self, first: u16, second: u16) {
        if first == second {
            return;
        }
        for shard in 0..self.shards.len() {
            let moved = self.replace_keys(shard, first, Keys::default());
            let moved = self.replace_keys(shard, second, moved);
            self.replace_keys(shard, first, moved);
        }
        let families = self.server.commands().families.iter();
        families.filter_map(|family| family.after_swap).for_each(|act| act(self, [first, second]));
    }

    /// Removes all keys and function libraries ahead of a load. Nothing is logged.
    pub fn clear(&mut self) {
        (0..self.settings().databases).for_each(|db| _ = self.flush(db));
        self.server.linked_names.clear();
        self.invalidate_everything();
        crate::rdb::flush_libraries(self);
    }

    /// Returns the number of keys removed.
    pub(crate) fn flush(&mut self, db: u16) -> usize {
        let (mut removed, mut budget) = (0, FLUSH_BUDGET);
        for shard in 0..self.shards.len() {
            if !self.shards[shard].keys(db).table().is_empty() {
                let emptied = self.shards[shard].keys(db).emptied();
                let mut old = self.replace_keys(shard, db, emptied);
                removed += old.table().len();
                self.free_c_module_values(&mut old);
                if old.snapshot_step(&mut budget) {
                    self.server.platform.dispose(old.into_garbage());
                } else {
                    self.shards[shard].flushed.push(old);
                    self.server.retained.tables.fetch_add(1, Ordering::AcqRel);
                }
            }
        }
        let families = self.server.commands().families.iter();
        families.filter_map(|family| family.after_flush).for_each(|act| act(self, db));
        removed
    }

    fn replace_keys(&mut self, shard: usize, db: u16, keys: Keys) -> Keys {
        self.in_database(db, |ctx| {
            let now = if keys.expiry_totals().0 > 0 { ctx.now() } else { 0 };
            let old = std::mem::replace(&mut ctx.database(shard).keys, keys);
            let database = ctx.database(shard);
            let is_affected = |key: &[u8]| {
                old.table().get(key).is_some()
                    || database.keys.table().get(key).is_some_and(|new| !new.is_expired(now))
            };
            database
                .watchers
                .extract_if(|key, _| is_affected(key))
                .for_each(|(_, flags)| super::watching::raise(flags));
            // Waiters are served in the order in which their keys became ready, so no others may be signalled.
            for key in ctx.shards[shard].waiters.keys(db) {
                if old.table().get(&key).or(ctx.keys(shard).table().get(&key)).is_some() {
                    ctx.signal_ready_on(shard, &key);
                }
            }
            old
        })
    }
}
