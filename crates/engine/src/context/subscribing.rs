//! Changing [subscriptions](crate::subscriptions).

use super::Context;
use crate::subscriptions::Subscriptions;

impl Context<'_> {
    /// The version of the subscriptions that the held shards see.
    pub(crate) fn subscriptions_version(&self) -> u64 {
        self.shards[0].subscriptions_version
    }

    /// Every shard must come to this call, together or each by itself. `change` runs only for the
    /// first of them.
    pub(crate) fn change_subscriptions<T>(
        &mut self,
        change: impl FnOnce(&mut Subscriptions) -> T,
    ) -> Option<T> {
        let version = self.subscriptions_version() + 1;
        self.shards_mut().for_each(|shard| shard.subscriptions_version = version);
        let shards = (self.shards.len(), self.server.shard_count());
        self.server.subscriptions.write().arrive(version, shards, change)
    }

    /// Shows other threads the caller's numbers of subscriptions at once, since the very next
    /// command may choose by those which connections to close.
    pub(crate) fn publish_subscription_counts(&self, counts: [usize; 3]) {
        if let Some(client) = self.server.clients.get(self.caller.address.id) {
            let mut profile = client.profile.lock();
            (profile.subscriptions, profile.caller.is_subscriber) = (counts, counts != [0; 3]);
        }
    }

    /// Ends all of the caller's subscriptions. If it has any, every shard must come to this call.
    pub fn unsubscribe_from_all(&mut self) {
        let client = self.caller.address;
        if std::mem::take(&mut self.caller.is_subscriber)
            && self.change_subscriptions(|registry| registry.remove_client(client)).is_some()
        {
            self.publish_subscription_counts([0; 3]);
        }
    }
}
