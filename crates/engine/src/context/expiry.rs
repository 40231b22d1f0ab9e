//! Removing expired keys: when a command meets them, and in the background.

use slotwise_collections::Slot;

use super::{Change, Context};
use crate::keyspace::{Item, Value};
use crate::settings::Events;

/// The buckets that one round of upkeep examines, which keeps it to about half a millisecond.
const UPKEEP_BUDGET: usize = 2000;
/// What attending to a value's own deadline counts for, as it may remove many parts.
const DEADLINE_COST: usize = 20;
/// The most that a new key pays towards the removal of an expired one.
const MAX_REFUND: usize = DEADLINE_COST + 8;

/// What a round of upkeep may still do.
struct Allowance {
    budget: usize,
    /// Keys added since a round that left work undone. Each pays for one removal, or writers could
    /// outrun expiry for good. So a round grows only with the work done since the one before it.
    new_keys: usize,
}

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
        let (is_first, shard) = (shard == 0, self.held.rank(shard));
        let keys_before = self.shards[shard].keys_when_behind.take();
        if self.settings.condition.is_loading {
            return false;
        }
        if is_first {
            self.server.sample_rates();
        }
        self.ring_alarms(shard);
        for database in &mut self.shards[shard].databases {
            database.keys.age_stamps(self.clock);
        }
        let has_more_readers = self.keep_readers_in_bounds(shard);
        if !self.removes_expired() || self.settings.condition.skips_active_expiry {
            return has_more_readers;
        }
        let new_keys =
            keys_before.map_or(0, |before| self.shards[shard].key_count().saturating_sub(before));
        let mut allowance = Allowance { budget: UPKEEP_BUDGET, new_keys };
        let databases = self.shards[shard].databases.len();
        for _ in 0..databases {
            // Each round starts one database further on, so that a busy one cannot starve the rest.
            let db = (self.shards[shard].sweep + 1) % databases;
            self.shards[shard].sweep = db;
            self.in_database(db as u16, |ctx| ctx.expire_due(shard, &mut allowance));
            if allowance.budget == 0 {
                self.shards[shard].keys_when_behind = Some(self.shards[shard].key_count());
                return true;
            }
        }
        has_more_readers
    }

    fn expire_due(&mut self, shard: usize, allowance: &mut Allowance) {
        let Allowance { budget, new_keys } = allowance;
        // A key still exists during the millisecond of its expiry.
        let past = self.now.saturating_sub(1);
        let mut before = *budget;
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
            if *new_keys > 0 {
                *new_keys -= 1;
                *budget = before.min(*budget + MAX_REFUND);
            }
            before = *budget;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::UPKEEP_BUDGET;
    use crate::testing::TestEngine;

    /// More than one round could remove by itself.
    const BURST: usize = 2 * UPKEEP_BUDGET;

    fn key_count(engine: &mut TestEngine) -> usize {
        engine.run("DBSIZE")[1..].parse().unwrap()
    }

    fn write_burst(engine: &mut TestEngine, burst: usize, write: &str) {
        for index in 0..BURST {
            engine.run(&write.replace("KEY", &format!("{burst}:{index}")));
        }
    }

    fn one_round(engine: &mut TestEngine) {
        engine.now += 2;
        engine.with_context(|ctx| _ = ctx.upkeep(0));
    }

    #[test]
    fn expiry_keeps_up_with_any_rate_of_writes() {
        for write in ["SET KEY v PX 1", "HSETEX KEY PX 1 FIELDS 1 f v"] {
            let mut engine = TestEngine::new();
            for burst in 0..8 {
                write_burst(&mut engine, burst, write);
                one_round(&mut engine);
                assert!(key_count(&mut engine) < BURST, "{write}, after burst {burst}");
            }
        }
    }

    #[test]
    fn rounds_stay_short_while_nothing_is_written() {
        let mut engine = TestEngine::new();
        for burst in 0..3 {
            write_burst(&mut engine, burst, "SET KEY v PX 1");
        }
        while let before @ 1.. = key_count(&mut engine) {
            one_round(&mut engine);
            assert!((1..=UPKEEP_BUDGET).contains(&(before - key_count(&mut engine))));
        }
    }
}
