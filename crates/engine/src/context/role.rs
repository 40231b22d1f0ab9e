//! Being a primary or a replica, as handlers see it.

use std::sync::Arc;

use slotwise_config::Primary;

use super::{Context, Unblock};
use crate::{Closing, Error, GlobalContext};

impl Context<'_> {
    /// Whether the command comes from a log or a primary, and so has passed all checks already.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.caller.is_replay() || self.shared.status.is_loading
    }

    /// Whether expired keys are removed. If not, they only look absent: a replica waits for its
    /// primary's DEL, and during a pause the data must stay as it is.
    #[inline]
    pub fn removes_expired(&self) -> bool {
        self.shared.settings.replicaof.is_none() && !self.began_paused
    }

    /// The longest string allowed. A replayed command was within the limit where it was first run.
    #[inline]
    pub fn max_string_len(&self) -> usize {
        if self.is_replaying() { u32::MAX as usize } else { self.shared.settings.max_string_len() }
    }

    /// The error that a write would get if a client sent it now.
    #[inline]
    pub fn write_refusal(&self) -> Option<Error> {
        self.shared.write_refusal().filter(|_| !self.is_replaying())
    }

    /// A value that changes with every write, and with every removal of an expired key.
    pub(super) fn write_count(&self) -> (usize, usize) {
        (self.changes, self.key_count())
    }
}

impl GlobalContext<'_, '_> {
    /// Makes this a replica of `primary`, or a primary. Any link to the previous primary is out of
    /// date from here on, even if that is the same server.
    pub fn change_primary(&mut self, primary: Option<Primary>) {
        // A waiter would take elements that are now the primary's to give.
        if primary.is_some() && self.shared.settings.replicaof.is_none() {
            let waiters = self.shards().flat_map(|shard| shard.waiters.iter());
            let mut clients: Vec<_> = waiters.map(|waiter| waiter.caller.address.id).collect();
            clients.sort_unstable();
            clients.retain(|&client| self.unblock(client, Unblock::Demotion));
            let connected = clients.into_iter().filter_map(|id| self.server.clients.get(id));
            let connected: Vec<_> = connected.collect();
            self.close(&connected, Closing::AfterReplies);
        }
        if primary.is_none() {
            self.promoted_at = self.promoted_at.or(Some(self.write_count()));
        } else {
            self.stop_removing_slots();
        }
        self.change_shared(|shared| {
            let status = Arc::make_mut(&mut shared.status);
            // Replicas of the old primary will want to go on from here.
            status.has_backlog |= primary.is_none();
            status.has_failed_sync &= primary.is_some();
            (status.link, status.is_link_up) = (status.link + 1, false);
            Arc::make_mut(&mut shared.settings).replicaof = primary;
        });
    }
}
