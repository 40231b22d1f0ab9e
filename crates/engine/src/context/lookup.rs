//! Reading keys. A lookup takes only a shared reference, so a handler can hold several values at
//! once.

use slotwise_config::Events;

use super::{Context, Seen};
use crate::Outcome;
use crate::keyspace::{DbKey, Item, Value};

impl Context<'_> {
    /// Looks a key up for a read, which counts as a hit or a miss.
    #[inline(always)]
    pub fn read(&self, key: &[u8]) -> Option<&Item> {
        let shard = self.locate(key);
        let item = self.live_item(shard, key);
        let stats = &self.shards[shard].stats;
        if item.is_some() {
            stats.hits.update(|hits| hits + 1);
        } else {
            stats.misses.update(|misses| misses + 1);
            if self.shared.settings.notify_keyspace_events.contains(Events::KEY_MISS) {
                self.note(Seen::Miss, key);
            }
        }
        item
    }

    /// Looks a key up without counting it, as write commands do.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<&Item> {
        self.live_item(self.locate(key), key)
    }

    /// As [`peek`](Self::peek), but without touching the key's LRU field.
    pub fn inspect(&self, key: &[u8]) -> Option<&Item> {
        let item = self.keys(self.locate(key)).table().get(key);
        item.filter(|item| self.is_live(item))
    }

    /// Reads a key that must hold a `T` if it exists.
    #[inline]
    pub fn get<T: Value>(&self, key: &[u8]) -> Outcome<Option<&T>> {
        self.read(key).map(Item::get).transpose()
    }

    /// Reads a key that must hold a string if it exists.
    #[inline(always)]
    pub fn get_string(&self, key: &[u8]) -> Outcome<Option<&[u8]>> {
        self.read(key).map(Item::as_string).transpose()
    }

    #[inline(always)]
    fn live_item(&self, shard: usize, key: &[u8]) -> Option<&Item> {
        self.keys(shard)
            .table()
            .get_hinted(key, self.prefetch_batch.next_hint())
            .filter(|item| self.is_live(item))
            .inspect(|item| self.touch(item))
    }

    /// False for an expired item of the selected database, which is then removed at the next chance.
    #[inline(always)]
    pub fn is_live(&self, item: &Item) -> bool {
        let expired = self.has_expired(item);
        if expired {
            self.note(Seen::Expired, item.key());
        }
        !expired
    }

    #[cold]
    fn note(&self, what: fn(DbKey) -> Seen, key: &[u8]) {
        self.seen.borrow_mut().push(what((self.caller.db, key.into())));
    }
}
