//! The blocked clients of one shard, in order of arrival for each key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::{HashMap, HashSet};

use super::Item;
use crate::{Caller, Command, ShardSet};

/// Which states of a key make it worth running a waiter's command again.
#[derive(Clone, Copy)]
pub enum Wakes {
    /// The key holds a value with this type name.
    On(&'static str),
    /// Any state of the key, its absence included.
    Always,
    /// No state: the waiter has no keys, and waits until a C module resumes it.
    WhenResumed,
}

/// A blocked command. Every shard that has one of its keys lists it.
pub(crate) struct Waiter {
    pub(crate) caller: Caller,
    pub(crate) command: &'static Command,
    /// The arguments as the client sent them.
    pub(crate) args: Vec<Vec<u8>>,
    /// The arguments for later attempts, if those differ.
    pub(crate) retry_with: Option<Vec<Vec<u8>>>,
    /// How long the first attempt took.
    pub(crate) nanos: u64,
    pub(crate) keys: Vec<Box<[u8]>>,
    pub(crate) wakes: Wakes,
    pub(crate) deadline: Option<u64>,
    /// The shards of all its keys, a destination included.
    pub(crate) shards: ShardSet,
}

impl Waiter {
    pub(crate) fn wants(&self, item: Option<&Item>) -> bool {
        match self.wakes {
            Wakes::On(type_name) => item.is_some_and(|item| item.type_name() == type_name),
            Wakes::Always => true,
            Wakes::WhenResumed => false,
        }
    }
}

/// A database's number and a key in it.
pub(crate) type DbKey = (u16, Box<[u8]>);

#[derive(Default)]
pub(crate) struct Queue {
    /// The waiters by ticket, which is in order of arrival.
    pub(crate) waiters: BTreeMap<u64, Arc<Waiter>>,
    /// How many of the waiters must also run when the key is absent.
    pub(crate) always_woken: usize,
    /// The shards needed to serve all of the waiters, and any others whose keys those make ready.
    pub(crate) reach: ShardSet,
    /// Whether the key is already among the context's ready keys.
    pub(crate) is_ready: bool,
}

#[derive(Default)]
pub(crate) struct Waiters {
    queues: HashMap<u16, HashMap<Box<[u8]>, Queue>>,
    by_client: HashMap<u64, (u64, Arc<Waiter>)>,
    /// The blocked clients that wait for the server, as in WAIT, and not for a key.
    pub(crate) keyless: BTreeSet<u64>,
    next_ticket: u64,
    /// Ready keys whose next waiter needs a loan that is still to come.
    pub(crate) deferred: Vec<DbKey>,
    /// Keys that become ready at a set time, in order of that time.
    timers: BTreeSet<(u64, DbKey)>,
    timer_of: HashMap<DbKey, u64>,
}

impl Waiters {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.by_client.is_empty()
    }

    pub(crate) fn of_client(&self, id: u64) -> Option<&Arc<Waiter>> {
        self.by_client.get(&id).map(|(_, waiter)| waiter)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        self.by_client.values().map(|(_, waiter)| waiter)
    }

    pub(crate) fn queue(&mut self, db: u16, key: &[u8]) -> Option<&mut Queue> {
        self.queues.get_mut(&db)?.get_mut(key)
    }

    /// The queue of each key that a client waits for.
    pub(crate) fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.values().flat_map(HashMap::values)
    }

    pub(crate) fn keys(&self, db: u16) -> HashSet<Box<[u8]>> {
        self.queues.get(&db).into_iter().flat_map(HashMap::keys).cloned().collect()
    }

    pub(crate) fn add(&mut self, waiter: &Arc<Waiter>, key: &[u8], reach: ShardSet) {
        self.next_ticket += 1;
        let (ticket, _) = self
            .by_client
            .entry(waiter.caller.address.id)
            .or_insert_with(|| (self.next_ticket, Arc::clone(waiter)));
        let queue = self.queues.entry(waiter.caller.db).or_default().entry(key.into()).or_default();
        if queue.waiters.insert(*ticket, Arc::clone(waiter)).is_none() {
            queue.always_woken += usize::from(matches!(waiter.wakes, Wakes::Always));
            queue.reach |= reach;
        }
    }

    pub(crate) fn add_keyless(&mut self, waiter: &Arc<Waiter>) {
        let id = waiter.caller.address.id;
        if !matches!(waiter.wakes, Wakes::WhenResumed) {
            self.keyless.insert(id);
        }
        self.by_client.insert(id, (0, Arc::clone(waiter)));
    }

    pub(crate) fn set_timer(&mut self, key: DbKey, at: u64) {
        let earliest = self.timer_of.entry(key.clone()).or_insert(at);
        self.timers.remove(&(*earliest, key.clone()));
        *earliest = at.min(*earliest);
        self.timers.insert((*earliest, key));
    }

    /// Takes out a key whose timer is due.
    pub(crate) fn take_due_timer(&mut self, now: u64) -> Option<DbKey> {
        self.timers.first().filter(|(at, _)| *at <= now)?;
        let (_, key) = self.timers.pop_first()?;
        self.timer_of.remove(&key);
        Some(key)
    }

    pub(crate) fn remove(&mut self, id: u64) {
        let Some((ticket, waiter)) = self.by_client.remove(&id) else {
            return;
        };
        self.keyless.remove(&id);
        let Some(queues) = self.queues.get_mut(&waiter.caller.db) else {
            return;
        };
        for key in &waiter.keys {
            if let Some(queue) = queues.get_mut(key)
                && queue.waiters.remove(&ticket).is_some()
            {
                queue.always_woken -= usize::from(matches!(waiter.wakes, Wakes::Always));
                if queue.waiters.is_empty()
                    && let Some((key, _)) = queues.remove_entry(key)
                    && let Some((key, at)) = self.timer_of.remove_entry(&(waiter.caller.db, key))
                {
                    self.timers.remove(&(at, key));
                }
            }
        }
    }
}
