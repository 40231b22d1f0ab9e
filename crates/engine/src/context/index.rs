//! Indexes: [write observers](Observer), and finding keys by the [terms](Value::terms) of their values.

use slotwise_collections::Table;

use super::{Context, GlobalContext};
use crate::Outcome;
use crate::keyspace::{Backfill, Item, Observed, Observer, Value};

/// The work of one cron round's backfill: this many buckets, or fewer that hold covered keys.
const BACKFILL_BUDGET: usize = 1024;

impl Context<'_> {
    /// The selected database's observers of type `T`, on the held shards. An observer still has
    /// the keys that have expired and are not yet removed, so check each result.
    pub fn observers<T: Observer>(&self) -> impl Iterator<Item = &T> {
        self.shards().flat_map(|shard| shard.keys(self.caller.db).observers.of_type())
    }

    /// As [`observers`](Self::observers), for any database, and with the keys that each follows.
    pub fn observers_in<T: Observer>(&self, db: u16) -> impl Iterator<Item = Observed<'_, T>> {
        self.shards().flat_map(move |shard| shard.keys(db).observed())
    }

    /// Lends each of a database's observers of type `T` on the held shards, with its keys. What an
    /// observer covers must stay the same.
    pub fn edit_observers<T: Observer>(
        &mut self,
        db: u16,
        mut edit: impl FnMut(&mut T, &Table<Item>),
    ) {
        for shard in self.shards_mut() {
            shard.databases[usize::from(db)].keys.edit_observers(&mut edit);
        }
    }

    /// Reports some existing keys to a held shard's new observers. True if more can be done at once.
    pub(super) fn backfill_observers(&mut self, shard: usize) -> bool {
        if self.server.excess_memory(&self.shared) > 0 {
            return false;
        }
        let mut budget = BACKFILL_BUDGET;
        self.shards[shard].databases.iter_mut().any(|database| database.keys.backfill(&mut budget))
    }

    /// The live items that have `term` and are not hidden, in the selected database on the held shards.
    /// Their LRU clocks are not touched.
    pub(crate) fn items_with_term<'c>(&'c self, term: &[u8]) -> impl Iterator<Item = &'c Item> {
        let tables = self.shards().map(|shard| shard.keys(self.caller.db));
        let items = tables.flat_map(|keys| {
            keys.with_term(term, b"").filter(|item| !keys.table().is_hidden(item.key()))
        });
        items.filter(|item| self.is_live(item))
    }

    /// How many keys have `term`, expired ones included. No key is looked at.
    pub fn count_filed_under(&self, term: &[u8]) -> usize {
        self.shards().map(|shard| shard.keys(self.caller.db).count_with_term(term)).sum()
    }

    /// Makes a change that may alter a value's terms. `None` if the key does not exist.
    pub fn reindex<T: Value, R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut T) -> R,
    ) -> Outcome<Option<R>> {
        self.entry(key).reindex(|item| item.get_mut().map(change)).transpose()
    }
}

impl GlobalContext<'_, '_> {
    /// Gives the selected database an observer from `create` on each shard. Keys that exist already
    /// are reported in short steps in the background, until [`Observer::backfilled`].
    pub fn attach_observers<T: Observer>(&mut self, mut create: impl FnMut() -> T) {
        for shard in 0..self.shards.len() {
            self.database(shard).keys.observers.attach(Box::new(create()));
        }
    }

    /// Says which of a database's keys the chosen observers are to hear of, or to hear of again. The
    /// first steps are taken now, within a `budget` for all shards together.
    pub fn begin_backfill<T: Observer>(
        &mut self,
        db: u16,
        backfill: Backfill,
        budget: usize,
        which: impl Fn(&T) -> bool,
    ) {
        let share = budget.div_ceil(self.shards.len());
        for shard in self.shards_mut() {
            let keys = &mut shard.databases[usize::from(db)].keys;
            keys.observers.begin_backfill(backfill, &which);
            keys.backfill(&mut { share });
        }
    }

    /// Drops, on another thread, the selected database's observers for which `which` is true.
    pub fn detach_observers<T: Observer>(&mut self, mut which: impl FnMut(&T) -> bool) {
        for shard in 0..self.shards.len() {
            let detached = self.database(shard).keys.observers.detach(&mut which);
            self.server.platform.dispose(detached);
        }
    }
}
