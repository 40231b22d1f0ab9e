//! WATCH, and letting go of what a connection has left in the shards.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ahash::HashSet;

use super::Context;
use crate::ShardSet;
use crate::keyspace::Watchers;

/// Breaks these watches. Handing over a shard orders the stores before the EXEC that reads the
/// flags.
pub(super) fn raise(watchers: Watchers) {
    watchers.values().for_each(|broken| broken.store(true, Ordering::Relaxed));
}

impl Context<'_> {
    pub(crate) fn watch(&mut self, key: &[u8]) {
        // A key that has expired already must not break the watch when it is removed.
        self.untouched(|ctx| _ = ctx.entry(key));
        let (db, shard) = (self.caller.db, self.locate(key));
        let (index, client) = (self.shards[shard].index, self.caller.address.id);
        let watch = self.session().watch.get_or_insert_default();
        if watch.keys.insert((db, key.into())) {
            watch.shards |= ShardSet::only(index);
            let broken = Arc::clone(&watch.broken);
            self.database(shard).watchers.entry(key.into()).or_default().insert(client, broken);
        }
    }

    /// Ends the session's watch, whose shards must be held, and says whether it was unbroken.
    pub fn unwatch(&mut self) -> bool {
        let Some(watch) = self.session().watch.take() else {
            return true;
        };
        let client = self.caller.address.id;
        for (db, key) in &watch.keys {
            self.in_database(*db, |ctx| {
                // Expiry breaks a watch even if nothing has removed the key yet.
                ctx.untouched(|ctx| _ = ctx.entry(key));
                let watchers = &mut ctx.database(ctx.locate(key)).watchers;
                if let Some(flags) = watchers.get_mut(key) {
                    flags.remove(&client);
                    if flags.is_empty() {
                        watchers.remove(key);
                    }
                }
            });
        }
        !watch.broken.load(Ordering::Relaxed)
    }

    /// Ends the watches of clients whose sessions are not at hand.
    pub(super) fn remove_watchers(&mut self, clients: &HashSet<u64>) {
        for database in self.shards_mut().flat_map(|shard| &mut shard.databases) {
            database.watchers.retain(|_, watchers| {
                watchers.retain(|client, _| !clients.contains(client));
                !watchers.is_empty()
            });
        }
    }

    /// Part of [`changed`](Self::changed), for a write that has no event of its own.
    #[inline]
    pub fn break_watches(&mut self, key: &[u8]) {
        self.announce_change(key, Some(self.caller.address.id));
    }

    /// Tells the clients that watch or cache `key`. `author` is the client that changed the key, if
    /// any.
    #[inline]
    pub(crate) fn announce_change(&mut self, key: &[u8], author: Option<u64>) {
        if self.shared.status.has_trackers {
            self.invalidate(key, author);
        }
        let watchers = &mut self.database(self.locate(key)).watchers;
        if !watchers.is_empty()
            && let Some(flags) = watchers.remove(key)
        {
            raise(flags);
        }
    }

    /// Ends the session's watch, tracking, monitoring and subscriptions, on the shards that
    /// [`release_route`](crate::Session::release_route) names.
    pub fn release_session(&mut self) {
        self.unwatch();
        self.stop_tracking();
        self.set_monitoring(false);
        self.unsubscribe_from_all();
    }
}
