//! Client-side caching: remembering reads, and invalidating a key when it changes.
//!
//! Invalidations are effects, and while anyone tracks, all work takes a place in the effect log. So
//! an invalidation never overtakes the reply whose value it withdraws.

use std::sync::atomic::Ordering;

use super::Context;
use crate::tracking::{Style, Tracker};
use crate::{Args, Command, EffectKind, Flags, GlobalContext, Invalidation, Modes, Server};

/// The keys that one round of the cron drops after `tracking-table-max-keys` was lowered.
const TRIM_BUDGET: usize = 1000;

impl Server {
    /// Whether no client tracks keys. The status follows at [`GlobalContext::end_tracking_if_unused`].
    pub fn is_tracking_unused(&self) -> bool {
        self.trackers.read().iter().len() == 0
    }
}

impl Context<'_> {
    /// All shards must be held for the first tracker, and for BCAST.
    pub(crate) fn start_tracking(&mut self, tracker: Tracker) {
        let modes = &mut self.caller.modes;
        modes.insert(Modes::TRACKING);
        modes.remove(Modes::CACHING);
        modes.set(Modes::TRACKS_READS, matches!(tracker.style, Style::Reads | Style::OptOut));
        self.server.trackers.write().add(tracker);
        if !self.shared.status.has_trackers {
            self.global().change_status(|status| status.has_trackers = true);
        }
    }

    /// Turns the caller's CLIENT TRACKING off, on the held shards.
    pub fn stop_tracking(&mut self) {
        if !self.caller.modes.contains(Modes::TRACKING) {
            return;
        }
        self.caller.modes.remove(Modes::TRACKING | Modes::TRACKS_READS | Modes::CACHING);
        self.remove_tracker(self.caller.address.id);
    }

    /// Has the held shards forget a tracking client.
    pub(super) fn remove_tracker(&mut self, client: u64) {
        if !self.shared.status.has_trackers {
            return;
        }
        self.server.trackers.write().leave(client, self.held, self.server.all_shards());
        if self.holds_everything() {
            self.global().end_tracking_if_unused();
        }
    }

    /// Tracks the keys that a command read. A script's keys are tracked as it reads them, not as it
    /// declares them.
    #[cold]
    pub(super) fn remember_reads(&mut self, command: &Command, args: Args) {
        let modes = self.caller.modes;
        if modes.contains(Modes::TRACKS_READS) == modes.contains(Modes::CACHING)
            || command.flags & (Flags::READONLY | Flags::SCRIPT) != Flags::READONLY
        {
            return;
        }
        command.for_each_key(args, |index| {
            let shard = self.locate(args[index]);
            self.shards[shard].tracking_table.add(args[index], self.caller.address.id);
            self.trim_tracking_table(shard, 1);
        });
    }

    /// Trims a shard's tracking table for the cron, and says whether more is left to trim.
    pub(super) fn limit_tracking_table(&mut self, shard: usize) -> bool {
        self.trim_tracking_table(shard, TRIM_BUDGET)
    }

    /// Invalidates up to `budget` random keys beyond the shard's share of the table's limit.
    fn trim_tracking_table(&mut self, shard: usize, budget: usize) -> bool {
        let (limit, shards) =
            (self.shared.settings.tracking_table_max_keys, self.server.shard_count());
        if limit == 0 {
            return false;
        }
        let share = limit / shards + usize::from(self.shards[shard].index < limit % shards);
        let excess = self.shards[shard].tracking_table.key_count().saturating_sub(share);
        for _ in 0..excess.min(budget) {
            if let Some(key) = self.shards[shard].tracking_table.random_key(&mut self.rng()) {
                self.invalidate_for(shard, &key, None);
            }
        }
        excess > budget
    }

    /// Invalidates `key` in clients' caches. `author` is the client whose command changed the key,
    /// if any.
    #[cold]
    pub(super) fn invalidate(&mut self, key: &[u8], author: Option<u64>) {
        let shard = self.locate(key);
        self.invalidate_for(shard, key, author);
        let (trackers, index) = (self.server.trackers.read(), self.shards[shard].index);
        for (tracker, prefix_len) in trackers.listening_to(key) {
            if !tracker.left.contains(index) {
                self.tell(tracker, author, Invalidation::Prefixed { key: key.into(), prefix_len });
            }
        }
    }

    fn clear_tracking_table(&mut self) {
        for shard in self.shards.iter_mut().filter(|shard| shard.tracking_table.key_count() > 0) {
            self.server.platform.dispose(Box::new(std::mem::take(&mut shard.tracking_table)));
        }
    }

    fn invalidate_for(&mut self, shard: usize, key: &[u8], author: Option<u64>) {
        for id in self.shards[shard].tracking_table.take(key) {
            let trackers = self.server.trackers.read();
            if let Some(tracker) = trackers.get(id)
                && tracker.style != Style::Broadcast
                && !tracker.left.contains(self.shards[shard].index)
            {
                self.tell(tracker, author, Invalidation::Key(key.into()));
            }
        }
    }

    fn tell(&mut self, tracker: &Tracker, author: Option<u64>, news: Invalidation) {
        if tracker.skips_own && author == Some(tracker.address.id) {
            return;
        }
        let (to, is_redirected, news) = match &tracker.redirect {
            None => (tracker.address, false, news),
            Some(target) if target.is_gone() => {
                tracker.is_broken.store(true, Ordering::Relaxed);
                (tracker.address, false, Invalidation::BrokenRedirect(target.id))
            }
            Some(target) => (target.address(), true, news),
        };
        self.emit(EffectKind::Invalidate { to, is_redirected, news });
    }
}

impl GlobalContext<'_, '_> {
    /// Drops the tracking table, and spares writes the cost of tracking, if no client tracks.
    pub fn end_tracking_if_unused(&mut self) {
        if self.server.is_tracking_unused() {
            self.clear_tracking_table();
            self.change_status(|status| status.has_trackers = false);
        }
    }

    /// Invalidates every cached key, after a change to whole databases.
    pub(crate) fn invalidate_everything(&mut self) {
        self.clear_tracking_table();
        for tracker in self.server.trackers.read().iter() {
            self.tell(tracker, None, Invalidation::Everything);
        }
    }
}
