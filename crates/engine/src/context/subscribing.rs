//! Changing [subscriptions](crate::subscriptions), and publishing.

use super::Context;
use crate::subscriptions::{Subscriptions, Topic};
use crate::{Address, Marker, Publication};

impl Context<'_> {
    /// The version of the subscriptions that the held shards see.
    pub(crate) fn subscriptions_version(&self) -> u64 {
        self.shards[0].subscriptions_version
    }

    /// Whether a keyspace notification could reach anyone.
    #[inline]
    pub(super) fn has_event_listeners(&self) -> bool {
        self.shards[0].has_event_listeners
    }

    /// Every shard must come to this call, together or each by itself. `change` runs only for the
    /// first of them.
    pub(crate) fn change_subscriptions<T>(
        &mut self,
        change: impl FnOnce(&mut Subscriptions) -> T,
    ) -> Option<T> {
        let version = self.subscriptions_version() + 1;
        let shards = (self.shards.len(), self.server.shard_count());
        let (result, has_listeners) =
            self.server.subscriptions.write().arrive(version, shards, change);
        for shard in self.shards_mut() {
            (shard.subscriptions_version, shard.has_event_listeners) = (version, has_listeners);
        }
        result
    }

    /// Shows other threads a client's numbers of subscriptions at once, since the very next
    /// command may choose by those which connections to close.
    pub(crate) fn publish_subscription_counts(&self, client: Address, counts: [usize; 3]) {
        if let Some(client) = self.server.clients.get(client.id) {
            let mut profile = client.profile.lock();
            (profile.subscriptions, profile.caller.is_subscriber) = (counts, counts != [0; 3]);
        }
    }

    /// Sends a message to this server's subscribers of a channel or a shard channel, and counts them.
    pub fn deliver(&mut self, is_sharded: bool, channel: &[u8], message: &[u8]) -> usize {
        match is_sharded {
            true => {
                let subscriptions = self.server.subscriptions.read_recursive();
                let subscribers = subscriptions.of(Topic::ShardChannel).get(channel);
                subscribers.map_or(0, |all| self.send(all, &[b"smessage", channel, message]))
            }
            false => self.publish(channel, message),
        }
    }

    pub(crate) fn send_to_cluster(&mut self, publication: Publication) {
        self.effects.markers.push(Marker::Published(publication));
    }

    /// Ends all of the caller's subscriptions. If it has any, every shard must come to this call.
    pub fn unsubscribe_from_all(&mut self) {
        let client = self.caller.address;
        if std::mem::take(&mut self.caller.is_subscriber)
            && self.change_subscriptions(|registry| registry.remove_client(client)).is_some()
        {
            self.publish_subscription_counts(client, [0; 3]);
        }
    }
}
