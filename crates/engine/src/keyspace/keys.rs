use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use slotwise_collections::{Entry, EntryRef, Hash, Hint, Map, Table};
use slotwise_config::Settings;

use super::big_key::FrozenKeys;
use super::local_deadlines::{Expiring, LocalDeadlines};
use super::lru::AGEING_SECONDS;
use super::observer::{Observed, Observer, Observers};
use super::snapshot::{SnapshotCursor, SnapshotSink};
use super::{Item, KeySizes, LruClock};
use crate::SlotSet;
use crate::types::stream::Stream;

/// A round of sealing ends once it has made this many pages.
const MAX_SEALED_PAGES: usize = 4;

/// One database's keys on one shard, with the totals that INFO shows kept in step.
///
/// Every change to an item goes through here, so a snapshot in progress can save the item first,
/// and the observers that cover the item hear of the change.
#[derive(Default)]
pub(crate) struct Keys {
    table: Table<Item>,
    pub(crate) observers: Observers,
    expiring: usize,
    expiry_sum: u128,
    /// How many hashes have a deadline for their fields.
    subexpiring: usize,
    /// Counts every item but the one that is `lent`.
    sizes: KeySizes,
    /// The latest item that was lent to be edited. Its new size is counted only when another item is
    /// lent or the table changes, so a series of edits to one key measures nothing.
    lent: Option<EntryRef>,
    /// How many keys and parts of values have gained an expiry since active expiry last asked.
    new_deadlines: usize,
    snapshot: Option<Box<SnapshotCursor>>,
    pub(super) frozen: FrozenKeys,
    /// The cursor of the walk that ages the items' LRU fields.
    ageing: u64,
    /// The cursor of the walk that looks for streams to seal.
    sealing: u64,
    /// The expiries that a writable replica's own clients have set.
    pub(crate) local: Option<Box<LocalDeadlines>>,
}

impl Keys {
    /// In cluster mode the table is ordered by slot.
    pub(super) fn new(shard: usize, settings: &Settings) -> Self {
        match settings.in_cluster_mode() {
            true => Self { table: Table::by_slot(shard, settings.shards), ..Self::default() },
            false => Self::default(),
        }
    }

    /// What takes this table's place at a flush.
    pub(crate) fn emptied(&self) -> Self {
        Self { table: self.table.emptied(), observers: self.observers.emptied(), ..Self::default() }
    }

    /// The table, which holds expired keys too until something removes them.
    #[inline]
    pub(crate) fn table(&self) -> &Table<Item> {
        &self.table
    }

    /// Hiding is no change to a snapshot or an observer.
    pub(crate) fn set_hidden(&mut self, slots: &SlotSet) {
        self.table.set_hidden(slots);
    }

    /// Only for moving items in memory, which is no change to a snapshot or an observer.
    pub(super) fn table_to_defrag(&mut self) -> &mut Table<Item> {
        &mut self.table
    }

    /// How many keys have an expiry, and the sum of those expiries.
    pub(crate) fn expiry_totals(&self) -> (usize, u128) {
        (self.expiring, self.expiry_sum)
    }

    pub(crate) fn subexpiring(&self) -> usize {
        self.subexpiring
    }

    pub(crate) fn sizes(&self) -> KeySizes {
        let mut sizes = self.sizes.clone();
        sizes.add(self.lent.and_then(|lent| self.table[lent].size_bin()));
        sizes
    }

    /// Must follow each change in whether a hash [has a deadline](Map::earliest_expiry).
    #[inline]
    pub(crate) fn recount_subexpiry(&mut self, had: bool, has: bool) {
        self.subexpiring = (self.subexpiring + usize::from(has)).saturating_sub(had.into());
    }

    /// Lends an item to be edited in place. If observers cover the item, `on_covered` gets its key,
    /// which must be passed to [`report_edit`](Self::report_edit) once the edit is done.
    #[inline]
    pub(crate) fn edit(
        &mut self,
        entry_ref: EntryRef,
        on_covered: impl FnOnce(&[u8]),
    ) -> &mut Item {
        self.preserve(entry_ref);
        self.note_lent(entry_ref);
        let item = &mut self.table[entry_ref];
        if self.observers.follows_edits_of(item) {
            on_covered(item.key());
        }
        item
    }

    pub(crate) fn report_edit(&mut self, key: &[u8]) {
        if let Some(item) = self.table.get(key) {
            self.observers.edited(item);
        }
    }

    /// If the item is a string as long as `bytes`, overwrites the string and returns the item.
    #[inline]
    pub(crate) fn overwrite_string(&mut self, entry_ref: EntryRef, bytes: &[u8]) -> Option<&Item> {
        let item = self.item_mut(entry_ref);
        item.overwrite_in_place(bytes).then_some(item)
    }

    #[inline]
    pub(crate) fn insert(&mut self, hash: Hash, mut item: Item) -> EntryRef {
        self.frozen.arrive(&mut item);
        self.count_lent();
        self.sizes.add(item.size_bin());
        self.recount(None, item.expiry());
        self.recount_subexpiry(false, has_subexpiry(&item));
        self.observers.added(&mut item);
        let entry_ref = self.table.insert_new(hash, item);
        self.exclude(entry_ref);
        entry_ref
    }

    #[inline]
    pub(crate) fn replace(&mut self, entry_ref: EntryRef, mut item: Item) -> Item {
        self.preserve(entry_ref);
        self.uncount_size(entry_ref);
        self.observers.removed(&self.table[entry_ref]);
        self.frozen.leave(&mut self.table[entry_ref]);
        self.frozen.arrive(&mut item);
        self.sizes.add(item.size_bin());
        item.set_lru(self.table[entry_ref].lru());
        self.recount(self.table[entry_ref].expiry(), item.expiry());
        self.recount_subexpiry(has_subexpiry(&self.table[entry_ref]), has_subexpiry(&item));
        self.observers.added(&mut item);
        let old = self.table.replace(entry_ref, item);
        self.exclude(entry_ref);
        old
    }

    pub(crate) fn remove(&mut self, entry_ref: EntryRef) -> Item {
        self.uncount_size(entry_ref);
        self.recount(self.table[entry_ref].expiry(), None);
        self.recount_subexpiry(has_subexpiry(&self.table[entry_ref]), false);
        self.observers.removed(&self.table[entry_ref]);
        self.forget_local_deadlines(entry_ref);
        if self.is_being_saved() {
            // The item may go on to live in another table.
            self.item_mut(entry_ref).set_marked(false);
        }
        self.frozen.leave(&mut self.table[entry_ref]);
        self.table.remove_at(entry_ref)
    }

    #[inline]
    pub(crate) fn forget_local_deadlines(&mut self, entry_ref: EntryRef) {
        if let Some(local) = &mut self.local {
            for what in [Expiring::Key, Expiring::Parts] {
                local.set(self.table[entry_ref].key(), what, None);
            }
        }
    }

    #[inline]
    pub(crate) fn set_expiry(&mut self, entry_ref: EntryRef, expiry: Option<u64>) {
        let before = self.table[entry_ref].expiry();
        if before != expiry {
            self.recount(before, expiry);
            self.item_mut(entry_ref).set_expiry(expiry);
            self.table.recount_volatile(entry_ref, before.is_some());
            self.table.note_deadline(entry_ref);
            self.observers.edited(&self.table[entry_ref]);
        }
    }

    /// The items that have `term`, in order of their keys, from `first` on. Expired items are included.
    pub(crate) fn with_term(
        &self,
        term: &[u8],
        first: &[u8],
    ) -> impl Iterator<Item = &Item> + use<'_> {
        let keys = self
            .observers
            .terms
            .get(term)
            .map(|keys| keys.range::<[u8], _>((Included(first), Unbounded)));
        keys.into_iter().flatten().filter_map(|key| {
            let item = self.table.get(key);
            debug_assert!(item.is_some(), "terms change only through `reindex`");
            item
        })
    }

    pub(crate) fn count_with_term(&self, term: &[u8]) -> usize {
        self.observers.terms.get(term).map_or(0, |keys| keys.len())
    }

    pub(crate) fn reindex<R>(
        &mut self,
        entry_ref: EntryRef,
        change: impl FnOnce(&mut Item) -> R,
    ) -> R {
        self.observers.removed(&self.table[entry_ref]);
        self.note_lent(entry_ref);
        let result = change(self.item_mut(entry_ref));
        self.observers.added(&mut self.table[entry_ref]);
        result
    }

    pub(crate) fn observed<T: Observer>(&self) -> impl Iterator<Item = Observed<'_, T>> {
        self.observers.observed(&self.table)
    }

    pub(crate) fn edit_observers<T: Observer>(
        &mut self,
        mut edit: impl FnMut(&mut T, &Table<Item>),
    ) {
        self.observers.of_type_mut().for_each(|observer| edit(observer, &self.table));
    }

    /// Reports existing keys to new observers, within `budget`. True if more keys are left.
    pub(crate) fn backfill(&mut self, budget: &mut usize) -> bool {
        self.observers.backfill(&mut self.table, budget)
    }

    pub(crate) fn note_deadline(&mut self, entry_ref: EntryRef, parts: usize) {
        self.table.note_deadline(entry_ref);
        // The key itself may go with its last part.
        self.new_deadlines += parts + 1;
    }

    #[cold]
    pub(crate) fn note_local_deadline(&mut self, entry_ref: EntryRef, what: Expiring) {
        let item = &self.table[entry_ref];
        self.local.get_or_insert_default().set(item.key(), what, what.deadline_in(item));
    }

    pub(crate) fn take_new_deadlines(&mut self) -> usize {
        std::mem::take(&mut self.new_deadlines)
    }

    pub(crate) fn next_due(&mut self, now: u64, budget: &mut usize) -> Option<EntryRef> {
        self.table.next_due(now, budget)
    }

    /// Fills `picks` with about `count` random keys, from those with an expiry if `expiring`.
    pub(crate) fn sample(
        &mut self,
        expiring: bool,
        count: usize,
        rng: &mut fastrand::Rng,
        picks: &mut Vec<Hint>,
    ) {
        let table = &mut self.table;
        picks.clear();
        if !expiring {
            table.sample(count, rng, picks);
        } else if self.expiring * 2 > table.len() && table.hidden_len() == 0 {
            table.sample(count * table.len() / self.expiring, rng, picks);
            picks.retain(|&hint| table.hinted(hint).is_some_and(Item::is_volatile));
        } else {
            picks.extend((0..count).filter_map(|_| table.random_volatile(rng)));
        }
    }

    /// Ages the next few items' LRU fields. At ten calls a second, a pass takes at most
    /// [`AGEING_SECONDS`].
    pub(crate) fn age_lru_clocks(&mut self, clock: LruClock) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.clock = clock;
        }
        for _ in 0..self.table.max_walk_steps().div_ceil(10 * AGEING_SECONDS) {
            self.ageing = self.table.walk(self.ageing, |item| item.set_lru(clock.aged(item.lru())));
        }
    }

    /// Searches so many `buckets` for streams with blocks that could go to disk, and makes pages of
    /// a few. That is no change to a snapshot or an observer. True if there were any.
    pub(crate) fn seal_streams(&mut self, buckets: usize) -> bool {
        let mut pages = 0;
        for _ in 0..buckets.min(self.table.max_walk_steps()) {
            let before = pages;
            let next = self.table.walk(self.sealing, |item| {
                let seal = |stream: &mut Stream| stream.entries.list.seal();
                pages += item.get_mut().map_or(0, seal);
            });
            // A long stream takes several visits.
            self.sealing = if pages == before { next } else { self.sealing };
            if pages >= MAX_SEALED_PAGES {
                break;
            }
        }
        pages > 0
    }

    pub(crate) fn begin_snapshot(
        &mut self,
        sink: &Arc<SnapshotSink>,
        shard: usize,
        db: u16,
        clock: LruClock,
    ) {
        assert!(!self.is_being_saved(), "there is one snapshot at a time");
        self.snapshot =
            (!self.table.is_empty()).then(|| SnapshotCursor::new(sink, shard, db, clock));
    }

    #[inline]
    pub(crate) fn is_being_saved(&self) -> bool {
        self.snapshot.is_some()
    }

    /// The work of saving items ahead of the snapshot's walk so far, where a bucket is one step.
    pub(crate) fn steps_saved_early(&self) -> usize {
        self.snapshot.as_deref().map_or(0, SnapshotCursor::steps_saved_early)
    }

    /// Saves more of the snapshot, within `budget`. True if the walk is over.
    pub(crate) fn snapshot_step(&mut self, budget: &mut usize) -> bool {
        if let Some(snapshot) = self
            .snapshot
            .take_if(|snapshot| snapshot.walk(&mut self.table, &mut self.frozen, budget))
        {
            snapshot.finish();
        }
        !self.is_being_saved()
    }

    /// A flushed table, ready to be freed. Its frozen values are left to the snapshot.
    pub(crate) fn into_garbage(mut self) -> Box<dyn Send> {
        for key in Vec::from_iter(self.frozen.keys().cloned()) {
            let mut item = self.table.remove(&key).expect("a frozen key is in the table");
            self.frozen.leave(&mut item);
        }
        Box::new(self)
    }

    /// Lends a big key's item for its value to be frozen or read, which is no change.
    pub(super) fn item_to_read(&mut self, key: &[u8]) -> &mut Item {
        let entry_ref = self.table.find(key).ok().expect("the big key is in the table");
        &mut self.table[entry_ref]
    }

    /// Lends an item without telling the observers, which is left to the caller.
    #[inline]
    fn item_mut(&mut self, entry_ref: EntryRef) -> &mut Item {
        self.preserve(entry_ref);
        &mut self.table[entry_ref]
    }

    #[inline]
    fn preserve(&mut self, entry_ref: EntryRef) {
        if let Some(snapshot) = &mut self.snapshot {
            snapshot.preserve(entry_ref, &mut self.table[entry_ref], &mut self.frozen);
        }
    }

    #[inline]
    fn exclude(&mut self, entry_ref: EntryRef) {
        if let Some(snapshot) = &self.snapshot {
            snapshot.exclude(entry_ref, &mut self.table[entry_ref]);
        }
    }

    #[inline]
    fn note_lent(&mut self, entry_ref: EntryRef) {
        if self.lent != Some(entry_ref) {
            self.uncount_size(entry_ref);
            self.lent = Some(entry_ref);
        }
    }

    /// Must precede an insertion or removal, after which `lent` would lead to another item.
    #[inline]
    fn count_lent(&mut self) {
        if let Some(lent) = self.lent {
            self.sizes.add(self.table[lent].size_bin());
            self.lent = None;
        }
    }

    #[inline]
    fn uncount_size(&mut self, entry_ref: EntryRef) {
        self.count_lent();
        self.sizes.remove(self.table[entry_ref].size_bin());
    }

    #[inline]
    fn recount(&mut self, before: Option<u64>, after: Option<u64>) {
        if let Some(expiry) = before {
            self.expiring -= 1;
            self.expiry_sum -= u128::from(expiry);
        }
        if let Some(expiry) = after {
            self.new_deadlines += usize::from(before.is_none());
            self.expiring += 1;
            self.expiry_sum += u128::from(expiry);
        }
    }
}

#[inline]
fn has_subexpiry(item: &Item) -> bool {
    item.value().is_some() && item.get::<Map>().is_ok_and(|map| map.earliest_expiry().is_some())
}
