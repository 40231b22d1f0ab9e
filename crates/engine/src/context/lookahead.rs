//! Prefetching the keys of the commands to come.
//!
//! A lookup is a chain of dependent cache misses: the bucket, the entry, and perhaps parts of the
//! value. Each link is requested a few commands after the one before it, so all of them overlap with
//! the execution of earlier commands. The place where that search ended is a hint for the
//! command's own lookup, which then only compares the key.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use slotwise_collections::{Backlog, Hash, Hint, Probe, Table, prefetch, sorted_set};

use super::{Context, DispatchContext};
use crate::command::Prefetcher;
use crate::keyspace::Item;
use crate::{Args, Command, Flags};

/// How many keys ahead of execution each stage works. The last stages are those of a [`Probe`].
const DISTANCES: [usize; KEY_STAGES + Probe::STAGES] = [49, 37, 27, 18, 9];
const KEY_STAGES: usize = 3;
/// How much nearer the keys' stages work when no call prefetches into a value.
const VALUE_LEAD: usize = 9;
/// How many keys the stages move on at a time, so that the page-table walks of their requests
/// overlap.
const STRIDE: usize = 8;
/// How many keys ahead of execution the [`Backlog`] is loaded.
const BACKLOG_LEAD: usize = 2;
/// The most keys that are prefetched for one command. More would leave the cache before their turn.
const MAX_KEYS_PER_CALL: usize = 256;
/// Searching more addresses than this would take as long as finding a key's slot.
const REMEMBERED_KEYS: usize = 4;

/// How far each stage has come with the keys of a list of calls.
pub struct Lookahead<'r> {
    /// For each key whose value is prefetched, its call's prefetcher and arguments, and the
    /// [`Probe::hash`].
    values: Vec<(Prefetcher, Args<'r>, Option<u64>)>,
    backlog: Backlog,
    /// The first key of the calls that have not begun.
    front: usize,
    /// The stages next move on when the front has come this far.
    next_stride: usize,
    progress: [usize; DISTANCES.len()],
}

/// The prefetched keys, which the context keeps so that its lookups can use their hints.
#[derive(Default)]
pub(super) struct PrefetchBatch {
    keys: RefCell<Vec<Upcoming>>,
    /// Of the running call's keys, the next to be looked up and the last.
    due: Cell<(usize, usize)>,
    /// For each key, its place in memory and its shard. Empty while only one shard is held.
    routed: RefCell<Vec<(Address, u8)>>,
    /// For each key, where the search of its sorted set ended. Empty until there is such a search.
    searched: RefCell<Vec<sorted_set::Hint>>,
}

/// A slice's start and length. The calls' arguments outlive their context, so an address names a key.
pub(super) type Address = (usize, usize);

#[inline(always)]
pub(super) fn address_of(key: &[u8]) -> Address {
    (key.as_ptr().addr(), key.len())
}

struct Upcoming {
    hash: Hash,
    hint: Hint,
    call: u32,
    /// Its place in [`Lookahead::values`], while its value has stages left.
    value: Option<u32>,
    shard: u8,
    db: u16,
    /// How many more keys this key's call has. Set only on a call's first key.
    others: u8,
    /// The key was not in its home bucket.
    is_displaced: bool,
}

impl PrefetchBatch {
    /// Follows the insertion of a shard at this `position` among the held ones.
    pub(super) fn note_new_shard(&mut self, position: usize) {
        for key in self.keys.get_mut() {
            key.shard += u8::from(usize::from(key.shard) >= position);
        }
    }

    /// The shard of `key`, if that is one of the running call's last few keys. That spares finding its slot again.
    #[inline]
    pub(super) fn shard_of(&self, key: &[u8]) -> Option<usize> {
        let routed = self.routed.borrow();
        let latest = routed.get(..=self.due.get().1)?.iter().rev().take(REMEMBERED_KEYS);
        latest.copied().find_map(|(at, shard)| (at == address_of(key)).then_some(shard.into()))
    }

    /// Runs `lookups`, which use up no hints.
    #[inline]
    pub(super) fn keeping_hints<T>(&self, lookups: impl FnOnce() -> T) -> T {
        let (due, result) = (self.due.get(), lookups());
        self.due.set(due);
        result
    }

    /// The hint for the next lookup. Most commands look their keys up in order, or their one key
    /// several times.
    #[inline(always)]
    pub(super) fn next_hint(&self) -> Hint {
        let (next, last) = self.due.get();
        self.due.set((last.min(next + 1), last));
        self.keys.borrow().get(next).map_or(Hint::NONE, |key| key.hint)
    }
}

impl Context<'_> {
    /// Where the search that was made ahead of the running call ended, in its last key's sorted set.
    #[inline]
    pub fn sorted_set_hint(&self) -> sorted_set::Hint {
        let PrefetchBatch { searched, due, .. } = &self.prefetch_batch;
        searched.borrow().get(due.get().1).copied().unwrap_or(sorted_set::Hint::NONE)
    }
}

impl DispatchContext<'_> {
    /// Takes each call's database, command and arguments, or `None` if it is no command. `slots` has the
    /// slot of each call's one key, as far as planning has kept that.
    pub fn look_ahead<'r>(
        &self,
        calls: impl ExactSizeIterator<Item = Option<(u16, &'static Command, Args<'r>)>>,
        slots: &[Option<u16>],
    ) -> Lookahead<'r> {
        let (mut keys, mut values) = (Vec::<Upcoming>::with_capacity(calls.len()), Vec::new());
        let mut routed =
            Vec::with_capacity(if self.shards.len() > 1 { calls.len() * 2 } else { 0 });
        for (call, described) in (0..).zip(calls) {
            let Some((db, command, args)) = described else {
                continue;
            };
            let first = keys.len();
            let is_roaming_script = self.is_roaming && command.flags.contains(Flags::SCRIPT);
            let max_keys = if is_roaming_script { 1 } else { MAX_KEYS_PER_CALL };
            command.for_each_key(
                args,
                #[inline(always)]
                |index| {
                    // A roaming script does not hold all its keys' shards yet. Those of job queues are
                    // given a dozen keys that are in the cache or go unused, so one key is enough.
                    let is_held = || {
                        !self.is_roaming || self.held.contains(self.server.shard_of(args[index]))
                    };
                    if keys.len() < first + max_keys && is_held() {
                        let (key, shard) = (args[index], self.locate(args[index]));
                        let table = self.shards[shard].keys(db).table();
                        let hash = match slots.get(call as usize) {
                            Some(&Some(slot)) => table.hash_in_slot(slot.into(), key),
                            _ => table.hash(key),
                        };
                        if self.shards.len() > 1 {
                            routed.push((address_of(key), self.shards[shard].index as u8));
                        }
                        let value = command.prefetcher.map(|prefetcher| {
                            if values.is_empty() {
                                values.reserve(keys.capacity() - keys.len());
                            }
                            values.push((prefetcher, args, None));
                            values.len() as u32 - 1
                        });
                        keys.push(Upcoming {
                            hash,
                            hint: Hint::NONE,
                            call,
                            value,
                            shard: shard as u8,
                            db,
                            others: 0,
                            is_displaced: false,
                        });
                    }
                },
            );
            if let [key, others @ ..] = &mut keys[first..] {
                key.others = others.len() as u8;
            }
        }
        self.prefetch_batch.keys.replace(keys);
        self.prefetch_batch.routed.replace(routed);
        let backlog = Backlog::default();
        Lookahead { values, backlog, front: 0, next_stride: 0, progress: [0; DISTANCES.len()] }
    }

    /// Must come just before each call runs, with its index. Moves every stage on if it is time.
    #[inline]
    pub fn prefetch(&self, ahead: &mut Lookahead, call: usize) {
        let keys = &mut *self.prefetch_batch.keys.borrow_mut();
        if let Some(key) = keys.get(ahead.front).filter(|key| key.call as usize <= call) {
            let last = ahead.front + usize::from(key.others);
            self.prefetch_batch.due.set((ahead.front, last));
            ahead.front = last + 1;
        }
        if ahead.front >= ahead.next_stride {
            self.advance_stages(ahead, keys);
        }
        ahead.backlog.load_until(ahead.front + BACKLOG_LEAD);
    }

    #[inline(never)]
    fn advance_stages(&self, ahead: &mut Lookahead, keys: &mut [Upcoming]) {
        ahead.next_stride = ahead.front + STRIDE;
        let lag = if ahead.values.is_empty() { VALUE_LEAD } else { 0 };
        let ends = DISTANCES.map(|it| keys.len().min(ahead.front + it.saturating_sub(lag)));
        let starts = std::mem::replace(&mut ahead.progress, ends);
        let due = |stage: usize| starts[stage]..ends[stage];
        for key in &mut keys[due(0)] {
            key.hint = self.table_of(key).aim(key.hash);
        }
        for key in &mut keys[due(1)] {
            key.is_displaced = !self.table_of(key).narrow(&mut key.hint, 0);
        }
        for key in keys[due(2)].iter_mut().filter(|key| key.is_displaced) {
            self.table_of(key).narrow(&mut key.hint, 1);
        }
        if !ahead.values.is_empty() {
            self.prefetch_boxes(&mut keys[due(2)]);
            for stage in 0..Probe::STAGES {
                self.prefetch_values(ahead, keys, due(KEY_STAGES + stage), stage);
            }
        }
    }

    fn prefetch_boxes(&self, keys: &mut [Upcoming]) {
        for key in keys.iter_mut().filter(|key| key.value.is_some() && !key.is_displaced) {
            match self.likely_item(key).and_then(Item::value) {
                Some(value) => prefetch(std::ptr::from_ref(value).cast::<u8>()),
                None => key.value = None,
            }
        }
    }

    fn prefetch_values(
        &self,
        ahead: &mut Lookahead,
        keys: &mut [Upcoming],
        due: Range<usize>,
        stage: usize,
    ) {
        let mut probe = None;
        for (lookup, key) in due.clone().zip(&mut keys[due]) {
            if let Some(index) = key.value {
                let (prefetcher, args, hash) = &mut ahead.values[index as usize];
                let probe = probe.get_or_insert_with(|| Probe::new(stage));
                (probe.hash, probe.lookup) = (*hash, lookup);
                if !self.likely_item(key).is_some_and(|item| prefetcher(item, args, probe)) {
                    key.value = None;
                }
                *hash = probe.hash;
            }
        }
        if let Some(probe) = &mut probe {
            let searched = &mut *self.prefetch_batch.searched.borrow_mut();
            probe.finish(&mut ahead.backlog, |lookup, hint| {
                searched.resize(keys.len(), sorted_set::Hint::NONE);
                searched[lookup] = hint;
            });
        }
    }

    #[inline]
    fn likely_item(&self, key: &Upcoming) -> Option<&Item> {
        let table = self.table_of(key);
        table.hinted(key.hint).or_else(|| table.guess(key.hash))
    }

    #[inline]
    fn table_of(&self, key: &Upcoming) -> &Table<Item> {
        self.shards[usize::from(key.shard)].keys(key.db).table()
    }
}
