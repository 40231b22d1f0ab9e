//! Adding keys from a snapshot. Observers hear of them, but clients and replicas do not.

use slotwise_collections::Hash;

use super::Context;
use crate::keyspace::{Item, Usage};

/// Where a key that is being loaded will be inserted.
pub(crate) struct Place {
    shard: usize,
    db: u16,
    hash: Hash,
}

impl Context<'_> {
    /// Starts loading the memory that inserting `key` will read.
    #[inline]
    pub(crate) fn prepare_insert(&self, db: u16, key: &[u8]) -> Place {
        let shard = self.locate(key);
        let table = self.shards[shard].keys(db).table();
        let hash = table.hash(key);
        table.prefetch_bucket(hash);
        Place { shard, db, hash }
    }

    /// Removes a key, if it exists, for a loaded key to take its place.
    pub(crate) fn make_way(&mut self, db: u16, key: &[u8]) {
        self.in_database(db, |ctx| {
            let shard = ctx.locate(key);
            if let Ok(entry_ref) = ctx.keys(shard).table().find(key) {
                let item = ctx.database(shard).keys.remove(entry_ref);
                ctx.announce_change(key, None);
                ctx.signal_ready_on(shard, key);
                ctx.dispose(item);
            }
        });
    }

    /// Inserts a loaded key. False if the key exists already.
    #[inline]
    pub(crate) fn insert_loaded(
        &mut self,
        Place { shard, db, hash }: Place,
        item: Item,
        usage: Option<Usage>,
    ) -> bool {
        let lru = usage.and_then(|usage| self.clock.lru_for(usage));
        item.set_lru(lru.unwrap_or(self.clock.for_new_key()));
        // A load that goes shard by shard refuses commands, and ends with a new epoch.
        if self.learn_links(&item) && self.holds_everything() {
            self.global().advance_epoch();
        }
        let keys = &mut self.shards[shard].databases[usize::from(db)].keys;
        let is_new = keys.table().find(item.key()).is_err();
        if is_new {
            keys.insert(hash, item);
        }
        is_new
    }
}
