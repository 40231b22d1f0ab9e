//! The registry of pub/sub subscriptions. The registry changes only while all shards are held, so a
//! command that holds any one shard sees it as of its own place in the order.

use std::collections::BTreeSet;

use ahash::{HashMap, HashSet};

use crate::Address;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub(crate) const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

#[derive(Default)]
pub(crate) struct Subscriptions([HashMap<Box<[u8]>, HashSet<Address>>; 3]);

impl Subscriptions {
    pub(crate) fn of(&self, topic: Topic) -> &HashMap<Box<[u8]>, HashSet<Address>> {
        &self.0[topic as usize]
    }

    pub(crate) fn add(&mut self, topic: Topic, name: &[u8], client: Address) {
        self.0[topic as usize].entry(name.into()).or_default().insert(client);
    }

    pub(crate) fn remove_all(&mut self, leaving: &HashSet<Address>) {
        for names in &mut self.0 {
            names.retain(|_, clients| {
                clients.retain(|client| !leaving.contains(client));
                !clients.is_empty()
            });
        }
    }

    pub(crate) fn remove(&mut self, topic: Topic, name: &[u8], client: Address) {
        let names = &mut self.0[topic as usize];
        if names.get_mut(name).is_some_and(|clients| clients.remove(&client) && clients.is_empty())
        {
            names.remove(name);
        }
    }
}

/// One connection's side of the registry.
#[derive(Default)]
pub(crate) struct Subscribed([BTreeSet<Box<[u8]>>; 3]);

impl Subscribed {
    pub(crate) fn of(&mut self, topic: Topic) -> &mut BTreeSet<Box<[u8]>> {
        &mut self.0[topic as usize]
    }

    pub(crate) fn counts(&self) -> [usize; 3] {
        self.0.each_ref().map(BTreeSet::len)
    }

    /// The count in a confirmation, where channels and patterns count together.
    pub(crate) fn count(&self, topic: Topic) -> usize {
        let [channels, patterns, shard_channels] = self.counts();
        if topic == Topic::ShardChannel { shard_channels } else { channels + patterns }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeSet::is_empty)
    }
}
