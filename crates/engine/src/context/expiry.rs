//! Removing expired keys: lazily, when a command meets them, and in the active expire cycle.

use slotwise_collections::EntryRef;
use slotwise_config::Events;

use super::{Change, Context};
use crate::DispatchContext;
use crate::keyspace::{Expiring, Item, Stats, Value};

/// The steps of one round of active expiry, which take about half a millisecond. A step examines a
/// bucket, or a part of a value.
pub const EXPIRY_BUDGET: usize = 2000;
/// What attending to a value's own deadline counts for, besides the steps that the value spends.
const VISIT_COST: usize = 2;
/// A little more than it takes to find and remove one thing that has expired.
pub const STEPS_PER_DEADLINE: usize = 3;

impl Context<'_> {
    /// Unlike [`is_live`](Self::is_live), this does not have an expired item removed.
    #[inline]
    pub fn has_expired(&self, item: &Item) -> bool {
        item.expiry().is_some_and(|expiry| expiry < self.now()) && !self.is_replaying()
    }

    #[cold]
    pub(super) fn expire(&mut self, shard: usize, entry_ref: EntryRef) {
        self.shards[shard].stats.expired_keys += 1;
        self.as_latency_event("expire-del", |ctx| {
            ctx.remove_and_propagate(shard, entry_ref, Events::EXPIRED, "expired");
        });
    }

    /// Notes whether the hash at `key` had a deadline before an edit, and has one after.
    #[inline]
    pub(crate) fn recount_subexpiry(&mut self, key: &[u8], had: bool, has: bool) {
        if had != has {
            let shard = self.locate(key);
            self.database(shard).keys.recount_subexpiry(had, has);
        }
    }

    pub(crate) fn count_expired_subkeys(&mut self, key: &[u8], count: usize) {
        let shard = self.locate(key);
        self.shards[shard].stats.expiry.subkeys += count as u64;
    }

    /// Removes a key that no command named for removal, and logs that as a DEL.
    pub(super) fn remove_and_propagate(
        &mut self,
        shard: usize,
        entry_ref: EntryRef,
        class: Events,
        event: &str,
    ) {
        let item = self.database(shard).keys.remove(entry_ref);
        self.announce_change(item.key(), None);
        self.signal_ready_on(shard, item.key());
        self.notify(item.key(), class, event);
        if self.logs_writes {
            self.as_expiry(|ctx| ctx.log(&[b"DEL", item.key()]));
        }
        self.dispose(item);
    }

    /// While expiry is behind, each new deadline pays for a removal, or writers could outrun expiry
    /// for good. So a round grows only in proportion to the writes since the previous round.
    fn expiry_budget(&mut self, shard: usize) -> usize {
        let shard = &mut self.shards[shard];
        let new: usize = shard.databases.iter_mut().map(|db| db.keys.take_new_deadlines()).sum();
        let is_behind = std::mem::take(&mut shard.is_expiry_behind);
        EXPIRY_BUDGET + if is_behind { new * STEPS_PER_DEADLINE } else { 0 }
    }

    /// One round of the active expire cycle. True if the budget ran out.
    fn expire_cycle(&mut self, shard: usize, mut budget: usize) -> bool {
        let stats = &self.shards[shard].stats;
        let (keys_before, subkeys_before) = (stats.expired_keys, stats.expiry.subkeys);
        let (started, databases) =
            (self.server.platform.nanos(), self.shards[shard].databases.len());
        let is_behind = (0..databases).any(|_| {
            // Each round starts one database further on, so that a busy one cannot starve the rest.
            let db = (self.shards[shard].sweep + 1) % databases;
            self.shards[shard].sweep = db;
            self.in_database(db as u16, |ctx| ctx.expire_due(shard, &mut budget));
            budget == 0
        });
        self.shards[shard].is_expiry_behind = is_behind;

        let nanos = self.note_latency_since("expire-cycle", started);
        let Stats { expired_keys, expiry, .. } = &mut self.shards[shard].stats;
        expiry.active_keys += *expired_keys - keys_before;
        expiry.active_subkeys += expiry.subkeys - subkeys_before;
        expiry.capped_rounds += u64::from(is_behind);
        expiry.cycle_nanos += nanos;
        is_behind
    }

    fn expire_due(&mut self, shard: usize, budget: &mut usize) {
        if !self.removes_expired() {
            return self.expire_local_keys(shard, budget);
        }
        // After a promotion, the keys with local deadlines expire with all the others.
        if let Some(local) = self.database(shard).keys.local.take() {
            self.server.platform.dispose(local);
        }
        // A key still exists during the millisecond of its expiry.
        let past = self.now().saturating_sub(1);
        while let Some(entry_ref) = self.database(shard).keys.next_due(past, budget) {
            self.meet_deadline(shard, entry_ref, budget);
        }
    }

    /// Removes a key that has expired, or else the parts of its value that have.
    fn meet_deadline(&mut self, shard: usize, entry_ref: EntryRef, budget: &mut usize) {
        let saved_before = self.keys(shard).steps_saved_early();
        let item = &self.keys(shard).table()[entry_ref];
        match item.value().and_then(Value::deadline) {
            Some((_, attend)) if !self.has_expired(item) => {
                let key = item.key().to_vec();
                self.untouched(|ctx| attend(ctx, &key, budget));
                self.act_on_seen();
                self.change = Change::None;
                *budget = budget.saturating_sub(VISIT_COST);
            }
            _ => self.expire(shard, entry_ref),
        }
        // A running snapshot may have had to save the whole value first.
        *budget = budget.saturating_sub(self.keys(shard).steps_saved_early() - saved_before);
    }

    fn expire_local_keys(&mut self, shard: usize, budget: &mut usize) {
        let now = self.now();
        while *budget > 0
            && let Some(local) = &mut self.database(shard).keys.local
            && let Some((deadline, (key, what))) = local.pop_due(now)
        {
            *budget -= 1;
            let table = self.keys(shard).table();
            let Ok(entry_ref) = table.find(&key) else {
                continue;
            };
            // A deadline that the primary has set, for the key or in place of this one, is the primary's to meet.
            let is_local = what.deadline_in(&table[entry_ref]) == Some(deadline)
                && (what == Expiring::Key || !self.has_expired(&table[entry_ref]));
            if is_local {
                self.meet_deadline(shard, entry_ref, budget);
                // Other parts of the value may expire later.
                if let Ok(entry_ref) = self.keys(shard).table().find(&key) {
                    self.database(shard).keys.note_local_deadline(entry_ref, what);
                }
            }
        }
    }
}

impl DispatchContext<'_> {
    /// Does one bounded round of a held shard's background work, such as active expiry. True if
    /// more is left.
    pub fn cron(&mut self, shard: usize) -> bool {
        let (is_first, shard) = (shard == 0, self.held.rank(shard));
        let budget = self.expiry_budget(shard);
        if self.shared.status.is_loading {
            return false;
        }
        if is_first {
            self.server.sample_rates();
            self.server.sample_excess(&self.shared);
        }
        self.fire_waiter_timers(shard);
        self.judge_victims(shard);
        let clock = self.clock;
        for database in &mut self.shards[shard].databases {
            database.keys.age_lru_clocks(clock);
        }
        let has_more = self.limit_tracking_table(shard)
            | self.backfill_observers(shard)
            | self.seal_streams(shard)
            | (!self.began_paused && self.remove_lost_keys(shard));
        if self.began_paused || self.shared.status.skips_active_expiry {
            return has_more;
        }
        self.expire_cycle(shard, budget) || has_more
    }
}
