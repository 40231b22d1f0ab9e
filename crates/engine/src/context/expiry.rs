//! Removing expired keys: when a command meets them, and in the background.

use slotwise_collections::Slot;

use super::{Change, Context};
use crate::keyspace::{Item, Value};
use crate::settings::Events;

/// The buckets that one round of upkeep examines, which keeps it to about half a millisecond.
const UPKEEP_BUDGET: usize = 2000;
/// What attending to a value's own deadline counts for, as it may remove many parts.
const DEADLINE_COST: usize = 20;

impl Context<'_> {
    #[inline]
    pub(super) fn has_expired(&self, item: &Item) -> bool {
        item.is_expired(self.now) && !self.is_replaying()
    }

    #[cold]
    pub(super) fn expire(&mut self, shard: usize, slot: Slot) {
        self.shards[shard].stats.expired_keys += 1;
        self.remove_unasked(shard, slot, Events::EXPIRED, "expired");
    }

    /// Removes a key that no command named for removal, and logs that as a DEL.
    pub(super) fn remove_unasked(&mut self, shard: usize, slot: Slot, class: Events, event: &str) {
        let item = self.database(shard).keys.remove(slot);
        self.announce_change(item.key(), None);
        self.feed_on(shard, item.key());
        self.notify(item.key(), class, event);
        if self.logs_writes {
            self.apart(|ctx| ctx.log(&[b"DEL", item.key()]));
        }
        self.dispose(item);
    }

    /// Does a bounded amount of what time has made due on a held shard, and says whether more is left.
    pub fn upkeep(&mut self, shard: usize) -> bool {
        if self.settings.condition.is_loading {
            return false;
        }
        if shard == 0 {
            self.server.sample_rates();
        }
        let shard = self.held.rank(shard);
        self.ring_alarms(shard);
        for database in &mut self.shards[shard].databases {
            database.keys.age_stamps(self.clock);
        }
        let has_more_readers = self.keep_readers_in_bounds(shard);
        if !self.removes_expired() || self.settings.condition.skips_active_expiry {
            return has_more_readers;
        }
        let mut budget = UPKEEP_BUDGET;
        let databases = self.shards[shard].databases.len();
        for _ in 0..databases {
            // Each round starts one database further on, so that a busy one cannot starve the rest.
            let db = (self.shards[shard].sweep + 1) % databases;
            self.shards[shard].sweep = db;
            self.in_database(db as u16, |ctx| ctx.expire_due(shard, &mut budget));
            if budget == 0 {
                return true;
            }
        }
        has_more_readers
    }

    fn expire_due(&mut self, shard: usize, budget: &mut usize) {
        // A key still exists during the millisecond of its expiry.
        let past = self.now.saturating_sub(1);
        while let Some(slot) = self.database(shard).keys.next_due(past, budget) {
            let item = &self.keys(shard).table()[slot];
            match item.value().and_then(Value::deadline) {
                Some((_, attend)) if !self.has_expired(item) => {
                    let key = item.key().to_vec();
                    self.untouched(|ctx| attend(ctx, &key));
                    self.change = Change::None;
                    *budget = budget.saturating_sub(DEADLINE_COST);
                }
                _ => self.expire(shard, slot),
            }
        }
    }
}
