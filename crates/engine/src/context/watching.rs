//! WATCH, and letting go of what a connection has left in the shards.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::HashSet;

use super::Context;
use crate::ShardSet;
use crate::keyspace::Watchers;
use crate::session::{Watch, WatchChange};

/// Breaks these watches. Handing over a shard orders the stores before the EXEC that reads the
/// flags.
pub(super) fn raise(watchers: Watchers) {
    watchers.values().for_each(|broken| broken.store(true, Ordering::Relaxed));
}

impl Context<'_> {
    /// With no shard held, this leaves a [`WatchChange`] in the session.
    pub(crate) fn watch(&mut self, key: &[u8]) {
        let (db, client) = (self.caller.db, self.caller.address.id);
        let shards = ShardSet::only(self.server.shard_of(key));
        let watch = self.session().watch.get_or_insert_default();
        if !watch.keys.insert((db, key.into())) {
            return;
        }
        watch.shards |= shards;
        let broken = Arc::clone(&watch.broken);
        if self.shards.is_empty() {
            let watch = Watch { broken, keys: [(db, key.into())].into_iter().collect(), shards };
            self.session().watch_changes.push(WatchChange { client, watch, is_start: true });
        } else {
            self.add_watcher(key, client, broken);
        }
    }

    /// Ends the session's watch, and says whether it was unbroken. Either its shards must be held,
    /// or none, which leaves a [`WatchChange`] in the session.
    pub fn unwatch(&mut self) -> bool {
        if self.shards.is_empty() {
            self.session().abandon_watch();
            return false;
        }
        let Some(watch) = self.session().watch.take() else {
            return true;
        };
        self.remove_watcher(self.caller.address.id, &watch);
        !watch.broken.load(Ordering::Relaxed)
    }

    pub fn change_watch(&mut self, WatchChange { client, watch, is_start }: WatchChange) {
        if !is_start {
            self.remove_watcher(client, &watch);
        } else if !watch.broken.load(Ordering::Relaxed) {
            for (db, key) in &watch.keys {
                self.in_database(*db, |ctx| {
                    ctx.add_watcher(key, client, Arc::clone(&watch.broken))
                });
            }
        }
    }

    fn add_watcher(&mut self, key: &[u8], client: u64, broken: Arc<AtomicBool>) {
        // A key that has expired already must not break the watch when it is removed.
        self.untouched(|ctx| _ = ctx.entry(key));
        let watchers = &mut self.database(self.locate(key)).watchers;
        watchers.entry(key.into()).or_default().insert(client, broken);
    }

    fn remove_watcher(&mut self, client: u64, watch: &Watch) {
        for (db, key) in &watch.keys {
            self.in_database(*db, |ctx| {
                // Expiry breaks a watch even if nothing has removed the key yet.
                ctx.untouched(|ctx| _ = ctx.entry(key));
                let watchers = &mut ctx.database(ctx.locate(key)).watchers;
                // The client may have begun another watch since it abandoned this one.
                if let Some(flags) = watchers.get_mut(key)
                    && flags.get(&client).is_some_and(|flag| Arc::ptr_eq(flag, &watch.broken))
                {
                    flags.remove(&client);
                    if flags.is_empty() {
                        watchers.remove(key);
                    }
                }
            });
        }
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
