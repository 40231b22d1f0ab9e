//! Client-side caching: which clients may have cached which keys.
//!
//! A client joins the [`Trackers`] on any one shard, since no shard has yet seen it read, and leaves
//! them on each shard in turn. Each shard's [`TrackingTable`] names clients by id, and is not cleaned
//! when one stops tracking: a name that no longer leads to a tracker is dropped with its key. Keys
//! are tracked whatever their database.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::{Address, Client, ShardSet};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Style {
    /// Every key that the client reads.
    #[default]
    Reads,
    OptIn,
    OptOut,
    /// Every key with one of the client's prefixes, read or not.
    Broadcast,
}

#[derive(Default)]
pub(crate) struct Tracker {
    pub(crate) address: Address,
    pub(crate) style: Style,
    /// NOLOOP: the client is not told of its own writes.
    pub(crate) skips_own: bool,
    pub(crate) redirect: Option<Arc<Client>>,
    /// An invalidation has found the redirect's connection gone.
    pub(crate) is_broken: AtomicBool,
    pub(crate) prefixes: Prefixes,
    /// The shards on which the client has stopped tracking already.
    pub(crate) left: ShardSet,
}

#[derive(Default)]
pub(crate) struct Prefixes(pub(crate) BTreeSet<Box<[u8]>>);

impl Prefixes {
    /// A prefix of this client's that `prefix` starts with, or that starts with `prefix`.
    pub(crate) fn overlapping(&self, prefix: &[u8]) -> Option<&[u8]> {
        // The empty prefix is the only one that may overlap with others of the set.
        let before =
            self.0.range::<[u8], _>((Bound::Unbounded, Bound::Included(prefix))).next_back();
        let after = self.0.range::<[u8], _>((Bound::Excluded(prefix), Bound::Unbounded)).next();
        [self.0.first(), before, after]
            .into_iter()
            .flatten()
            .map(|other| &**other)
            .find(|other| other.starts_with(prefix) || prefix.starts_with(other))
    }
}

type Listeners = HashMap<Box<[u8]>, HashSet<u64>>;

#[derive(Default)]
pub(crate) struct Trackers {
    by_id: HashMap<u64, Tracker>,
    /// The BCAST clients by their prefix's length, so that a write costs one lookup for each length
    /// in use.
    by_prefix: BTreeMap<usize, Listeners>,
}

impl Trackers {
    pub(crate) fn get(&self, id: u64) -> Option<&Tracker> {
        self.by_id.get(&id)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Tracker> {
        self.by_id.values()
    }

    /// Adds a tracker, or changes its options. A tracker keeps the prefixes that it had.
    pub(crate) fn add(&mut self, mut tracker: Tracker) {
        let id = tracker.address.id;
        let earlier = self.by_id.remove(&id).unwrap_or_default();
        for prefix in std::mem::replace(&mut tracker.prefixes, earlier.prefixes).0 {
            let listeners = self.by_prefix.entry(prefix.len()).or_default();
            listeners.entry(prefix.clone()).or_default().insert(id);
            tracker.prefixes.0.insert(prefix);
        }
        self.by_id.insert(id, tracker);
    }

    /// Notes that a client has stopped tracking on `shards`, and removes it once it has on `all`.
    pub(crate) fn leave(&mut self, id: u64, shards: ShardSet, all: ShardSet) {
        if let Some(tracker) = self.by_id.get_mut(&id) {
            tracker.left |= shards;
            if tracker.left == all {
                self.remove(id);
            }
        }
    }

    fn remove(&mut self, id: u64) {
        for prefix in self.by_id.remove(&id).unwrap_or_default().prefixes.0 {
            let listeners = self.by_prefix.entry(prefix.len()).or_default();
            if listeners.get_mut(&prefix).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                listeners.remove(&prefix);
            }
            if listeners.is_empty() {
                self.by_prefix.remove(&prefix.len());
            }
        }
    }

    /// The BCAST clients that have a prefix of `key`, each with that prefix's length.
    pub(crate) fn listening_to(&self, key: &[u8]) -> impl Iterator<Item = (&Tracker, usize)> {
        self.by_prefix.range(..=key.len()).flat_map(move |(&len, listeners)| {
            let ids = listeners.get(&key[..len]).into_iter().flatten();
            ids.map(move |id| (&self.by_id[id], len))
        })
    }

    pub(crate) fn prefix_count(&self) -> usize {
        self.by_prefix.values().map(HashMap::len).sum()
    }

    /// Where a client's invalidations go: 0 for itself, and -1 if it does not track.
    pub(crate) fn redirect(&self, id: u64) -> i64 {
        self.get(id)
            .map_or(-1, |tracker| tracker.redirect.as_ref().map_or(0, |target| target.id as i64))
    }

    /// A client's flags in CLIENT LIST.
    pub(crate) fn letters(&self, id: u64) -> &'static str {
        let state = |tracker: &Tracker| (tracker.is_broken.load(Ordering::Relaxed), tracker.style);
        match self.get(id).map(state) {
            None => "",
            Some((false, Style::Broadcast)) => "tB",
            Some((true, Style::Broadcast)) => "tRB",
            Some((false, _)) => "t",
            Some((true, _)) => "tR",
        }
    }
}

/// For each of a shard's keys, the clients that have read it since it last changed.
#[derive(Default)]
pub(crate) struct TrackingTable {
    keys: IndexMap<Box<[u8]>, BTreeSet<u64>, ahash::RandomState>,
    items: usize,
}

impl TrackingTable {
    pub(crate) fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// The number of pairs of a key and a client that has read it.
    pub(crate) fn item_count(&self) -> usize {
        self.items
    }

    pub(crate) fn add(&mut self, key: &[u8], id: u64) {
        let ids = match self.keys.get_mut(key) {
            Some(ids) => ids,
            None => self.keys.entry(key.into()).or_default(),
        };
        self.items += usize::from(ids.insert(id));
    }

    pub(crate) fn take(&mut self, key: &[u8]) -> BTreeSet<u64> {
        let ids = self.keys.swap_remove(key).unwrap_or_default();
        self.items -= ids.len();
        ids
    }

    pub(crate) fn random_key(&self, rng: &mut fastrand::Rng) -> Option<Box<[u8]>> {
        let index = rng.choice(0..self.keys.len())?;
        self.keys.get_index(index).map(|(key, _)| key.clone())
    }
}
