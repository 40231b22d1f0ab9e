//! Who subscribes to what.
//!
//! A change is queued on every shard at once, and so has one place in the order. But each shard
//! comes to it in its own time. So changes are numbered, each subscription notes the *versions* in
//! which it holds, and a shard sees the registry as of the last change that the shard has come to.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::OnceLock;

use ahash::HashMap;

use crate::{Address, Audience};

/// How the channels of all keyspace notifications begin.
const EVENT_PREFIX: &[u8] = b"__";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub(crate) const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// False only if a subscription to `name` is sure to get no keyspace notification.
    fn may_get_events(self, name: &[u8]) -> bool {
        match self {
            Self::Channel => name.starts_with(EVENT_PREFIX),
            Self::Pattern => {
                let literal = name.iter().take_while(|byte| !b"*?[\\".contains(byte));
                literal.zip(EVENT_PREFIX).all(|(own, wanted)| own == wanted)
            }
            Self::ShardChannel => false,
        }
    }
}

pub(crate) type Name = Box<[u8]>;

/// The subscribers of one name, each with the versions in which it is one.
#[derive(Default)]
pub(crate) struct Subscribers {
    clients: HashMap<Address, Range<u64>>,
    /// The version in which a client last came or went.
    changed_in: u64,
    /// The subscribers from that version on, once a message has needed them.
    audience: OnceLock<Audience>,
}

impl Subscribers {
    pub(crate) fn as_of(&self, version: u64) -> impl Iterator<Item = Address> {
        let clients = self.clients.iter();
        clients.filter(move |(_, holds)| holds.contains(&version)).map(|(client, _)| *client)
    }

    pub(crate) fn audience(&self, version: u64) -> Audience {
        let list = || self.as_of(version).collect();
        if version < self.changed_in { list() } else { self.audience.get_or_init(list).clone() }
    }

    fn change_in(&mut self, version: u64) -> &mut HashMap<Address, Range<u64>> {
        (self.changed_in, self.audience) = (version, OnceLock::new());
        &mut self.clients
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    by_name: [HashMap<Name, Subscribers>; 3],
    /// Each client's names by topic, in the latest version.
    by_client: HashMap<Address, [BTreeSet<Name>; 3]>,
    latest: u64,
    /// How many subscriptions of the latest version [may get events](Topic::may_get_events).
    event_listeners: usize,
    /// The changes that some shard has yet to come to, oldest first.
    unsettled: VecDeque<Change>,
}

#[derive(Default)]
struct Change {
    shards_behind: usize,
    leaves_event_listeners: bool,
    /// The subscriptions that it has ended, which those shards still see.
    ended: Vec<(Topic, Name, Address)>,
}

impl Subscriptions {
    pub(crate) fn of(&self, topic: Topic) -> &HashMap<Name, Subscribers> {
        &self.by_name[topic as usize]
    }

    /// The names that have subscribers in a version.
    pub(crate) fn names(&self, topic: Topic, version: u64) -> impl Iterator<Item = &[u8]> {
        let names = self.of(topic).iter();
        names.filter(move |(_, all)| all.as_of(version).next().is_some()).map(|(name, _)| &**name)
    }

    /// Those of a name's subscribers that the latest version has.
    pub(crate) fn current(&self, subscribers: &Subscribers) -> impl Iterator<Item = Address> {
        subscribers.as_of(self.latest)
    }

    pub(crate) fn names_of(&self, client: Address, topic: Topic) -> impl Iterator<Item = &Name> {
        self.by_client.get(&client).into_iter().flat_map(move |names| &names[topic as usize])
    }

    /// How many subscriptions a client has, by topic.
    pub(crate) fn counts(&self, client: Address) -> [usize; 3] {
        self.by_client.get(&client).map_or([0; 3], |names| names.each_ref().map(BTreeSet::len))
    }

    /// Notes that `arriving` of the `shard_count` shards have come to the change that makes
    /// `version`. The first to come makes the change, and gets its result. Also says whether
    /// any subscription of that version may get keyspace notifications.
    pub(crate) fn arrive<T>(
        &mut self,
        version: u64,
        (arriving, shard_count): (usize, usize),
        change: impl FnOnce(&mut Self) -> T,
    ) -> (Option<T>, bool) {
        let result = (self.latest < version).then(|| {
            self.latest = version;
            self.unsettled.push_back(Change { shards_behind: shard_count, ..Change::default() });
            change(self)
        });
        let index = self.unsettled.len() - 1 - (self.latest - version) as usize;
        let own = &mut self.unsettled[index];
        own.shards_behind -= arriving;
        if result.is_some() {
            own.leaves_event_listeners = self.event_listeners > 0;
        }
        let has_event_listeners = own.leaves_event_listeners;
        if let Some(settled) = self.unsettled.pop_front_if(|change| change.shards_behind == 0) {
            settled
                .ended
                .iter()
                .for_each(|(topic, name, client)| self.forget(*topic, name, *client));
        }
        (result, has_event_listeners)
    }

    /// Only within [`arrive`](Self::arrive).
    pub(crate) fn add(&mut self, topic: Topic, name: &[u8], client: Address) {
        if self.by_client.entry(client).or_default()[topic as usize].insert(name.into()) {
            let subscribers = self.by_name[topic as usize].entry(name.into()).or_default();
            subscribers.change_in(self.latest).insert(client, self.latest..u64::MAX);
            self.event_listeners += usize::from(topic.may_get_events(name));
        }
    }

    /// Only within [`arrive`](Self::arrive).
    pub(crate) fn remove(&mut self, topic: Topic, name: &[u8], client: Address) {
        let own = self.by_client.get_mut(&client);
        let Some(name) = own.and_then(|names| names[topic as usize].take(name)) else {
            return;
        };
        if self.counts(client) == [0; 3] {
            self.by_client.remove(&client);
        }
        self.event_listeners -= usize::from(topic.may_get_events(&name));
        let subscribers = self.by_name[topic as usize].get_mut(&name);
        if let Some(holds) = subscribers.and_then(|all| all.change_in(self.latest).get_mut(&client))
        {
            holds.end = self.latest;
        }
        self.unsettled
            .back_mut()
            .expect("a change is being made")
            .ended
            .push((topic, name, client));
    }

    /// Only within [`arrive`](Self::arrive).
    pub(crate) fn remove_client(&mut self, client: Address) {
        for topic in Topic::ALL {
            let names: Vec<_> = self.names_of(client, topic).cloned().collect();
            names.iter().for_each(|name| self.remove(topic, name, client));
        }
    }

    fn forget(&mut self, topic: Topic, name: &[u8], client: Address) {
        let names = &mut self.by_name[topic as usize];
        if let Some(Subscribers { clients, .. }) = names.get_mut(name)
            && clients.remove(&client).is_some()
            && clients.is_empty()
        {
            names.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shard_sees_the_changes_that_it_has_come_to_and_nothing_is_left_behind() {
        let (mut registry, client) = (Subscriptions::default(), Address::default());
        let has =
            |registry: &Subscriptions, version| registry.names(Topic::Channel, version).count();
        let join = |registry: &mut Subscriptions| registry.add(Topic::Channel, b"c", client);
        assert!(registry.arrive(1, (1, 2), join).0.is_some());
        assert_eq!((has(&registry, 0), has(&registry, 1)), (0, 1));
        assert!(registry.arrive(1, (1, 2), join).0.is_none());
        registry.arrive(2, (1, 2), |registry| registry.remove_client(client));
        assert_eq!((has(&registry, 1), has(&registry, 2)), (1, 0));
        registry.arrive(2, (1, 2), |_| {});
        assert!(registry.of(Topic::Channel).is_empty());
        assert!(registry.by_client.is_empty() && registry.unsettled.is_empty());
    }

    #[test]
    fn a_shard_that_is_behind_keeps_its_audience_and_its_event_listeners() {
        let (mut registry, name) = (Subscriptions::default(), &b"__keyevent@0__:set"[..]);
        let client = Address::default();
        let receivers = |registry: &Subscriptions, version| {
            registry.of(Topic::Channel)[name].audience(version).count()
        };
        assert!(registry.arrive(1, (2, 2), |it| it.add(Topic::Channel, name, client)).1);
        assert_eq!(receivers(&registry, 1), 1);
        assert!(registry.arrive(2, (1, 2), |_| {}).1);
        assert!(!registry.arrive(3, (1, 2), |it| it.remove_client(client)).1);
        assert_eq!([3, 2, 3].map(|version| receivers(&registry, version)), [0, 1, 0]);
        assert!(registry.arrive(2, (1, 2), |_| {}).1);
        assert!(!registry.arrive(3, (1, 2), |_| {}).1);
    }

    #[test]
    fn no_pattern_that_matches_a_notification_is_ruled_out() {
        for pattern in ["*", "_*", "?_key*", "[_]_*", "\\__*", "_\\_*", "__keyspace@0__:k"] {
            assert!(crate::glob_matches(pattern.as_bytes(), b"__keyspace@0__:k"), "{pattern}");
            assert!(Topic::Pattern.may_get_events(pattern.as_bytes()), "{pattern}");
        }
        assert!(!Topic::Pattern.may_get_events(b"news.*"));
    }
}
