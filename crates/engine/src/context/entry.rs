//! Writing keys. After any of these the handler reports the write with [`Context::changed`].

use slotwise_collections::{EntryRef, Hash};
use slotwise_config::Events;

use super::{Context, Seen};
use crate::Outcome;
use crate::keyspace::{Expiring, Item, Keys, RawString, Value};

/// A value that takes more effort than this to free is freed on another thread.
const MAX_INLINE_FREE_EFFORT: usize = 64;
/// The same for a value that is overwritten, if it [often is](Value::is_often_replaced).
const MAX_REPLACED_FREE_EFFORT: usize = 1024;

/// A key that was looked up once, to be inspected and then written. Creating, overwriting or
/// removing the key signals it as ready for blocked clients.
pub struct Entry<'c, 'a> {
    ctx: &'c mut Context<'a>,
    key: &'c [u8],
    shard: usize,
    entry_ref: Result<EntryRef, Hash>,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn entry<'c>(&'c mut self, key: &'c [u8]) -> Entry<'c, 'a> {
        self.act_on_seen();
        let shard = self.locate(key);
        let table = self.keys(shard).table();
        let mut entry_ref = table.find_hinted(key, self.prefetch_batch.next_hint());
        if let Ok(found) = entry_ref {
            let item = &table[found];
            if self.has_expired(item) {
                if self.removes_expired() && !table.is_hidden(key) {
                    self.expire(shard, found);
                }
                entry_ref = Err(self.keys(shard).table().hash(key));
            } else {
                self.touch(item);
            }
        }
        Entry { ctx: self, key, shard, entry_ref }
    }

    /// The `T` at `key`, to be changed.
    #[inline]
    pub fn get_mut<'c, T: Value>(&'c mut self, key: &'c [u8]) -> Outcome<Option<&'c mut T>> {
        self.entry(key).into_item().map(Item::get_mut).transpose()
    }

    /// As [`get_mut`](Self::get_mut), creating the key if need be. Check all arguments first, so
    /// that an error leaves no empty value behind.
    #[inline]
    pub fn get_or_insert_with<'c, T: Value>(
        &'c mut self,
        key: &'c [u8],
        create: impl FnOnce() -> T,
    ) -> Outcome<&'c mut T> {
        self.entry(key).or_insert_with(create)
    }

    /// Removes a key and reports that as a `del`. False if it did not exist.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        let existed = self.delete_emptied(key);
        self.count_changes(existed.into());
        existed
    }

    /// As [`delete`](Self::delete), for a key whose elements have been counted as changes.
    pub(crate) fn delete_emptied(&mut self, key: &[u8]) -> bool {
        let Some(item) = self.entry(key).take() else {
            return false;
        };
        self.dispose(item);
        self.changed_elements(key, Events::GENERIC, "del", 0);
        true
    }

    /// Must follow any change in place that makes a value's [`deadline`](Value::deadline) earlier.
    /// `parts` is how many parts of the value were given one.
    pub fn note_deadline(&mut self, key: &[u8], parts: usize) {
        let mut entry = self.entry(key);
        if let Ok(entry_ref) = entry.entry_ref {
            entry.keys().note_deadline(entry_ref, parts);
            entry.note_if_local(&[Expiring::Parts]);
        }
    }

    /// The borrow of the item ends before the next `act_on_seen`, which tells the item's observers.
    #[inline]
    fn edit(&mut self, shard: usize, entry_ref: EntryRef) -> &mut Item {
        let (db, seen) = (self.caller.db, self.seen.get_mut());
        let keys = &mut self.shards[shard].databases[usize::from(db)].keys;
        keys.edit(entry_ref, |key| Seen::note_edit(seen, db, key))
    }

    /// As [`dispose`](Self::dispose), for an item that has been overwritten.
    #[inline]
    pub(crate) fn dispose_replaced(&self, item: Item) {
        let is_freed_here = item.value().is_none_or(|value| {
            value.is_often_replaced() && value.free_effort() <= MAX_REPLACED_FREE_EFFORT
        });
        if !is_freed_here {
            self.dispose(item);
        }
    }

    /// Drops an item, on another thread if its value is large.
    #[inline]
    pub fn dispose(&self, item: Item) {
        if item.value().is_some_and(|value| value.free_effort() > MAX_INLINE_FREE_EFFORT) {
            self.server.platform.dispose(Box::new(item));
        }
    }
}

impl<'c> Entry<'c, '_> {
    #[inline]
    pub fn item(&self) -> Option<&Item> {
        self.entry_ref.ok().map(|entry_ref| &self.ctx.keys(self.shard).table()[entry_ref])
    }

    #[inline]
    pub(crate) fn into_item(self) -> Option<&'c mut Item> {
        self.entry_ref.ok().map(|entry_ref| self.ctx.edit(self.shard, entry_ref))
    }

    #[inline]
    pub fn or_insert_with<T: Value>(mut self, create: impl FnOnce() -> T) -> Outcome<&'c mut T> {
        let entry_ref = match self.entry_ref {
            Ok(entry_ref) => entry_ref,
            Err(hash) => self.create(hash, Item::object(self.key, create(), None)),
        };
        self.ctx.edit(self.shard, entry_ref).get_mut()
    }

    /// Puts a new value, of any type, in place of whatever was there. The item must have this key.
    pub fn set(&mut self, item: Item) {
        let before = self.item().map(Item::type_name);
        let after = item.type_name();
        self.put(item);
        self.note_if_local(&[Expiring::Key, Expiring::Parts]);
        if let Some(before) = before {
            self.overwritten(before != after);
        }
    }

    /// As [`take`](Self::take) and then [`set`](Self::set), so the key counts as new.
    pub(crate) fn set_anew(mut self, item: Item) -> Option<Item> {
        let Ok(entry_ref) = self.entry_ref else {
            self.set(item);
            return None;
        };
        self.keys().forget_local_deadlines(entry_ref);
        let old = self.keys().replace(entry_ref, item);
        self.ctx.keys(self.shard).table()[entry_ref].set_lru(self.ctx.clock.for_new_key());
        self.ctx.signal_ready_on(self.shard, self.key);
        self.ctx.notify(self.key, Events::NEW, "new");
        self.note_if_local(&[Expiring::Key, Expiring::Parts]);
        Some(old)
    }

    /// As [`set`](Self::set), but without allocating if the old value is a string of the same
    /// length.
    #[inline]
    pub fn set_string(&mut self, bytes: &[u8], expiry: Option<u64>) {
        if let Some(before) = self.overwrite_in_place(bytes) {
            if before != expiry {
                self.set_expiry(expiry);
            }
            self.overwritten(false);
        } else {
            self.set(self.string_item(bytes, expiry));
        }
    }

    /// Stores the next state of the same string, as INCR does. The expiry stays.
    #[inline]
    pub fn update_string(&mut self, bytes: &[u8]) {
        if self.overwrite_in_place(bytes).is_none() {
            self.put(self.string_item(bytes, self.item().and_then(Item::expiry)));
        }
    }

    /// Stores the same value in another form, as APPEND does with an inline string. The expiry stays.
    pub fn update(&mut self, value: impl Value) {
        self.put(Item::object(self.key, value, self.item().and_then(Item::expiry)));
    }

    /// Sets or clears the key's expiry. Does nothing if the key does not exist.
    #[inline]
    pub fn set_expiry(&mut self, expiry: Option<u64>) {
        if let Ok(entry_ref) = self.entry_ref {
            self.keys().set_expiry(entry_ref, expiry);
            self.note_if_local(&[Expiring::Key]);
        }
    }

    /// Makes a change that may alter the value's [terms](Value::terms).
    pub(super) fn reindex<R>(mut self, change: impl FnOnce(&mut Item) -> R) -> Option<R> {
        let entry_ref = self.entry_ref.ok()?;
        Some(self.keys().reindex(entry_ref, change))
    }

    /// Takes the item out, to be moved elsewhere or [disposed](Context::dispose) of.
    pub(crate) fn take(mut self) -> Option<Item> {
        let entry_ref = self.entry_ref.ok()?;
        self.ctx.signal_ready_on(self.shard, self.key);
        Some(self.keys().remove(entry_ref))
    }

    #[inline]
    fn keys(&mut self) -> &mut Keys {
        &mut self.ctx.database(self.shard).keys
    }

    /// On a replica, records the `changed` deadlines if one of the replica's own clients set them.
    #[inline]
    fn note_if_local(&mut self, changed: &[Expiring]) {
        if self.ctx.shared.settings.replicaof.is_some()
            && !self.ctx.is_replaying()
            && let Ok(entry_ref) = self.entry_ref
        {
            changed.iter().for_each(|&what| self.keys().note_local_deadline(entry_ref, what));
        }
    }

    #[inline(always)]
    fn string_item(&self, bytes: &[u8], expiry: Option<u64>) -> Item {
        match self.ctx.shared_argument(bytes).and_then(RawString::adopt) {
            Some(string) => Item::object(self.key, string, expiry),
            None => Item::string(self.key, bytes, expiry),
        }
    }

    /// Overwrites a string of the same length, and then returns the key's expiry.
    #[inline(always)]
    fn overwrite_in_place(&mut self, bytes: &[u8]) -> Option<Option<u64>> {
        let entry_ref = self.entry_ref.ok()?;
        self.keys().overwrite_string(entry_ref, bytes).map(Item::expiry)
    }

    #[inline]
    fn put(&mut self, item: Item) {
        debug_assert_eq!(item.key(), self.key);
        match self.entry_ref {
            Ok(entry_ref) => {
                let old = self.keys().replace(entry_ref, item);
                self.ctx.dispose_replaced(old);
            }
            Err(hash) => _ = self.create(hash, item),
        }
    }

    fn create(&mut self, hash: Hash, item: Item) -> EntryRef {
        // A replica, a paused server and a hidden slot keep expired keys, so the key may only look absent.
        if (!self.ctx.removes_expired() || self.ctx.keys(self.shard).table().hidden_len() > 0)
            && !self.ctx.is_replaying()
            && let Ok(expired) = self.ctx.keys(self.shard).table().find(self.key)
        {
            self.ctx.expire(self.shard, expired);
        }
        item.set_lru(self.ctx.clock.for_new_key());
        let entry_ref = self.keys().insert(hash, item);
        self.entry_ref = Ok(entry_ref);
        self.ctx.signal_ready_on(self.shard, self.key);
        self.ctx.notify(self.key, Events::NEW, "new");
        entry_ref
    }

    #[inline]
    fn overwritten(&mut self, type_changed: bool) {
        self.ctx.signal_ready_on(self.shard, self.key);
        self.ctx.notify(self.key, Events::OVERWRITTEN, "overwritten");
        if type_changed {
            self.ctx.notify(self.key, Events::TYPE_CHANGED, "type_changed");
        }
    }
}
