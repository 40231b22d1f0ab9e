//! A consumer group: how far it has read, its consumers, and what they have not acknowledged.

use std::collections::BTreeMap;

use slotwise_collections::defrag::{Defrag, Progress};
use slotwise_collections::stream::{Delivery, Id, Owner, Pending};

#[derive(Clone, Default)]
pub struct Consumer {
    pub name: Box<[u8]>,
    /// When the consumer last asked for entries.
    pub seen: u64,
    /// When the consumer last became the owner of an entry.
    pub active: Option<u64>,
}

#[derive(Clone)]
pub struct Group {
    pub last_delivered: Id,
    /// How many entries were ever added up to `last_delivered`, where that is known.
    pub entries_read: Option<u64>,
    pub pending: Pending<Consumer>,
    consumers: BTreeMap<Box<[u8]>, Owner>,
}

impl Group {
    pub(crate) fn memory_usage(&self, samples: usize) -> usize {
        // A consumer's name is kept twice: in its record, and as the key that finds the record.
        let consumers = self
            .consumers
            .keys()
            .map(|name| size_of::<(Box<[u8]>, Owner, Consumer)>() + 2 * name.len());
        size_of::<Self>()
            + self.pending.heap_size()
            + slotwise_collections::extrapolate(consumers, self.consumers.len(), samples)
    }

    pub fn new(last_delivered: Id, entries_read: Option<u64>) -> Group {
        Group {
            last_delivered,
            entries_read,
            pending: Pending::default(),
            consumers: BTreeMap::new(),
        }
    }

    pub fn consumer(&self, name: &[u8]) -> Option<Owner> {
        self.consumers.get(name).copied()
    }

    /// The consumers, in the order of their names.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = Owner> + Clone {
        self.consumers.values().copied()
    }

    /// Notes a request by this consumer, and tells whether the consumer is new.
    #[inline]
    pub fn touch_consumer(&mut self, name: &[u8], now: u64) -> (Owner, bool) {
        if let Some(owner) = self.consumer(name) {
            self.pending[owner].seen = now;
            return (owner, false);
        }
        let owner = self.pending.add_owner(Consumer { name: name.into(), seen: now, active: None });
        self.consumers.insert(name.into(), owner);
        (owner, true)
    }

    /// Removes a consumer, and returns how many pending entries went with it.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        self.consumers.remove(name).map(|owner| self.pending.remove_owner(owner))
    }

    /// The name of a pending entry's consumer. Empty for an entry that was handed back.
    pub fn owner_name(&self, delivery: Delivery) -> &[u8] {
        delivery.owner.map_or(b"", |owner| &self.pending[owner].name)
    }

    /// Whether the group has yet to read or to acknowledge this entry.
    pub fn needs(&self, id: Id) -> bool {
        id > self.last_delivered || self.pending.get(id).is_some()
    }

    pub(super) fn defrag(&mut self, defrag: &mut Defrag) -> Progress {
        defrag.small_tree(&mut self.consumers, |name| name);
        self.pending.defrag(defrag, |defrag, consumer| defrag.slice(&mut consumer.name))
    }
}

/// The greatest delivery count, which also marks an entry that can never be handled.
pub const MAX_DELIVERIES: u64 = i64::MAX as u64;

pub fn one_more(deliveries: u64) -> u64 {
    (deliveries + 1).min(MAX_DELIVERIES)
}

/// Whether an entry has waited `min_idle` milliseconds for its owner. An entry with no owner always
/// has.
pub fn is_idle(delivery: Delivery, min_idle: i64, now: u64) -> bool {
    delivery.owner.is_none() || now.saturating_sub(delivery.time) as i64 >= min_idle
}
