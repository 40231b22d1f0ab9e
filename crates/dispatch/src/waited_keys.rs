//! The keys whose blocked clients need more than the key's own shard.
//!
//! Redis serves a blocked client in the same step as the write that makes its key ready. So such a
//! write must hold the client's other shards too, and planning cannot look into a shard. A blocking
//! command that spans shards, or has a destination, therefore records its keys here before it is
//! queued. A write that was planned before a record appeared is checked again under its inbox locks.
//!
//! The records know no databases, and outlive their waiters, since workers block again at once. A
//! needless record costs a loan, never a wrong result.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use ahash::HashMap;
use parking_lot::RwLock;
use slotwise_config::Settings;
use slotwise_engine::{Args, Command, Flags, SLOTS, Server, ShardSet};

/// A write to a key with more kinds of waiter than this roams, which costs only the shards of the
/// waiters that it does serve.
const MAX_FOLLOWED_WAITS: usize = 16;
/// Records that nobody holds are dropped early once so many have been added, or as many as are held.
/// They would otherwise count towards `maxmemory` for as fast as a client can make up keys.
const MAX_IDLE_RECORDS: usize = 64;

pub(crate) struct WaitedKeys {
    /// Counts the records that have been added.
    version: AtomicU64,
    has_records: AtomicBool,
    /// A bit for each slot with records, which spares other keys the lock.
    slots: [AtomicU64; SLOTS / 64],
    records: RwLock<Records>,
}

#[derive(Default)]
struct Records {
    by_key: HashMap<Box<[u8]>, HashMap<Wait, Lease>>,
    /// How many records the last sweep kept, and how many have been added since.
    kept: usize,
    added: usize,
}

/// What serving a waiter takes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Wait {
    shards: ShardSet,
    /// The waiter writes to this key, which may have waiters of its own.
    destination: Option<Box<[u8]>>,
}

/// Keeps a record. The flag says that the record has been used since the last sweep.
pub(crate) type Lease = Arc<AtomicBool>;

impl WaitedKeys {
    pub(crate) fn new() -> Self {
        Self {
            version: AtomicU64::new(0),
            has_records: AtomicBool::new(false),
            slots: [const { AtomicU64::new(0) }; SLOTS / 64],
            records: RwLock::default(),
        }
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_records.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn may_have(&self, slot: usize) -> bool {
        self.slots[slot % SLOTS / 64].load(Relaxed) >> (slot % 64) & 1 != 0
    }

    /// Records the keys of a call that may block. The leases must last until its wait is over.
    pub(crate) fn record(
        &self,
        server: &Server,
        settings: &Settings,
        command: &Command,
        args: Args,
    ) -> Vec<Lease> {
        let shards =
            command.key_shards(server, args) | command.dead_letter_shards(server, settings, args);
        let (destination, mut leases) = (command.destination(args), Vec::new());
        if server.shard_count() > 1 && (shards.len() > 1 || destination.is_some()) {
            let wait = Wait { shards, destination: destination.map(Box::from) };
            command.for_each_key(args, |index| {
                if destination.is_none_or(|destination| !std::ptr::eq(destination, args[index])) {
                    leases.push(self.lease(server, args[index], &wait));
                }
            });
        }
        leases
    }

    fn lease(&self, server: &Server, key: &[u8], wait: &Wait) -> Lease {
        if let Some(lease) = self.records.read().by_key.get(key).and_then(|waits| waits.get(wait)) {
            lease.store(true, Relaxed);
            return Arc::clone(lease);
        }
        let (mut records, slot) = (self.records.write(), server.locate(key).slot);
        let lease = records.by_key.entry(key.into()).or_default().entry(wait.clone());
        let lease = Arc::clone(lease.or_insert_with(|| Arc::new(true.into())));
        self.slots[slot / 64].fetch_or(1 << (slot % 64), Relaxed);
        self.has_records.store(true, Relaxed);
        self.version.fetch_add(1, Release);
        records.added += 1;
        if records.added > records.kept.max(MAX_IDLE_RECORDS) {
            self.drop_unheld(server, &mut records, |_| false);
        }
        lease
    }

    /// The shards needed to serve whomever a call may wake. `None` if the call had better roam.
    #[inline(always)]
    pub(crate) fn reach(
        &self,
        server: &Server,
        settings: &Settings,
        command: &Command,
        args: Args,
    ) -> Option<ShardSet> {
        if self.is_empty() || !command.flags.intersects(Flags::WRITE | Flags::SCRIPT) {
            return Some(ShardSet::EMPTY);
        }
        self.reach_of_write(server, settings, command, args)
    }

    #[inline(never)]
    fn reach_of_write(
        &self,
        server: &Server,
        settings: &Settings,
        command: &Command,
        args: Args,
    ) -> Option<ShardSet> {
        let mut reach = Some(ShardSet::EMPTY);
        // Such a script may write any key that shares a hash tag with one of its own.
        let goes_by_slot =
            command.flags.contains(Flags::SCRIPT) && settings.scripts_keep_to_declared_keys;
        command.for_each_key(args, |index| {
            if let Some(shards) = reach
                && self.may_have(server.locate(args[index]).slot)
            {
                reach =
                    self.follow(args[index]).filter(|_| !goes_by_slot).map(|more| shards | more);
            }
        });
        reach
    }

    /// Follows the records from a key to its waiters' destinations, and on.
    fn follow(&self, key: &[u8]) -> Option<ShardSet> {
        let records = self.records.read();
        let (mut shards, mut keys, mut followed) = (ShardSet::EMPTY, vec![key], 0);
        let mut next = 0;
        while let Some(key) = keys.get(next) {
            next += 1;
            for wait in records.by_key.get(*key).into_iter().flat_map(HashMap::keys) {
                followed += 1;
                if followed > MAX_FOLLOWED_WAITS {
                    return None;
                }
                shards |= wait.shards;
                keys.extend(wait.destination.as_deref().filter(|key| !keys.contains(key)));
            }
        }
        Some(shards)
    }

    /// Drops the records that nobody has held or used since the last sweep.
    pub(crate) fn sweep(&self, server: &Server) {
        if !self.is_empty() {
            self.drop_unheld(server, &mut self.records.write(), |lease| lease.swap(false, Relaxed));
        }
    }

    fn drop_unheld(&self, server: &Server, records: &mut Records, is_spared: fn(&Lease) -> bool) {
        let Records { by_key, kept, added } = records;
        by_key.retain(|_, waits| {
            waits.retain(|_, lease| Arc::strong_count(lease) > 1 || is_spared(lease));
            waits.shrink_to(waits.len() * 4);
            !waits.is_empty()
        });
        by_key.shrink_to(by_key.len() * 4);
        (*kept, *added) = (by_key.values().map(HashMap::len).sum(), 0);
        let mut slots = [0_u64; SLOTS / 64];
        for slot in by_key.keys().map(|key| server.locate(key).slot) {
            slots[slot / 64] |= 1 << (slot % 64);
        }
        for (word, bits) in self.slots.iter().zip(slots) {
            if word.load(Relaxed) != bits {
                word.store(bits, Relaxed);
            }
        }
        self.has_records.store(!by_key.is_empty(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use slotwise_engine::testing::Inert;
    use slotwise_engine::{CommandTable, SharedState};

    use super::*;

    #[test]
    fn a_record_is_swept_once_nobody_has_held_or_used_it_for_a_whole_sweep() {
        let mut settings = Settings::default();
        settings.shards = 4;
        let commands = CommandTable::new(slotwise_commands::FAMILIES.iter().copied());
        let server = &Server::new(commands, SharedState::new(settings), Box::new(Inert));
        let (waited, command) = (WaitedKeys::new(), |name| server.commands().get(name).unwrap());
        let wait = || {
            waited.record(
                server,
                &server.settings(),
                command(b"blpop"),
                &[b"blpop", b"a", b"b", b"0"],
            )
        };
        let is_recorded = || {
            let push: Args = &[b"lpush", b"a", b"x"];
            let reach = waited.reach(server, &server.settings(), command(b"lpush"), push).unwrap();
            assert_eq!(waited.may_have(server.locate(b"a").slot), !reach.is_empty());
            reach.contains(server.shard_of(b"b"))
        };
        let survives_sweep = || {
            waited.sweep(server);
            is_recorded()
        };
        assert!(!is_recorded());

        let leases = wait();
        assert!((0..3).all(|_| survives_sweep()), "a waiter holds the record");
        drop(leases);
        let version = waited.version();
        for _ in 0..3 {
            wait();
            assert!(survives_sweep(), "a worker keeps coming back");
        }
        assert_eq!(waited.version(), version, "a record that is used again is not new");

        assert!(!survives_sweep());
        assert!(waited.records.read().by_key.is_empty() && !waited.has_records.load(Relaxed));

        let _leases = wait();
        for number in 0..2000 {
            let key = format!("{{a}}{number}");
            waited.record(
                server,
                &server.settings(),
                command(b"blpop"),
                &[b"blpop", key.as_bytes(), b"b", b"0"],
            );
            assert!(waited.records.read().by_key.len() <= 2 * MAX_IDLE_RECORDS);
        }
        assert!(is_recorded(), "ever new keys push out no record that is held");
    }
}
