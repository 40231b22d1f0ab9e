//! One table's share of a snapshot: its items as they were at one instant, while writes go on.
//!
//! A walk moves a cursor through the table and saves the items that it meets. An item ahead of the
//! cursor is saved early if it is about to change, and is then *marked*, as is one created there
//! since the snapshot began. The walk skips a marked item and clears the mark. So every item of the
//! snapshot is saved exactly once, and between snapshots no item has a mark and writes have nothing
//! to maintain. A [big key](super::big_key) is frozen where any other would be saved.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use slotwise_buffers::{Exemption, balance};
use slotwise_collections::stream::Unreadable;
use slotwise_collections::{EntryRef, Gauge, Table, block_size};
use slotwise_config::Settings;

use super::big_key::{FrozenKeys, Progress};
use super::{BigKey, Item, Keys, LruClock, Steps, Value};
use crate::rdb::Writer;
use crate::types::stream::Stream;
use crate::{SlotSet, recreate, slot_of};

/// Records are handed on once they fill this many bytes.
pub(super) const CHUNK_SIZE: usize = 64 * 1024;
/// What looking at a bucket costs a walk, in bytes saved.
const BUCKET_COST: usize = 256;
/// A value that takes less memory than this is saved at once, in a millisecond or two.
const BIG_VALUE_SIZE: usize = 1 << 20;
pub(super) const SIZE_SAMPLES: usize = 16;
/// How much frozen values may keep before they are saved whether or not the output has room.
const MAX_KEPT: isize = 8 << 20;

/// Gives the start of a record and the steps for the rest, if the item's value can be frozen.
type Freeze = fn(&mut Item, &Settings, LruClock, &Gauge) -> Option<(Vec<u8>, Steps)>;

/// The form in which a snapshot holds each key.
#[derive(Clone, Copy)]
pub struct Encoding {
    save: fn(&Item, &Settings, LruClock, &mut Vec<u8>),
    freeze: Freeze,
    big_value_size: usize,
}

impl Encoding {
    pub const RDB: Self = Self {
        save: |item, settings, clock, out| Writer::new(out, settings).record(item, clock),
        freeze: |item, settings, clock, gauge| {
            let mut head = Vec::new();
            let steps = Writer::new(&mut head, settings).begin_record(item, clock, gauge)?;
            Some((head, steps))
        },
        big_value_size: BIG_VALUE_SIZE,
    };
    /// As RESP commands that build the key.
    pub const COMMANDS: Self = Self {
        save: |item, _, _, out| recreate::item(item, out),
        freeze: |item, _, _, gauge| Some((Vec::new(), recreate::item_in_steps(item, gauge)?)),
        big_value_size: BIG_VALUE_SIZE,
    };

    /// As `COMMANDS`, for another node. A module in C need not have commands that build its values.
    pub const MIGRATION: Self =
        Self { save: |item, _, _, out| recreate::item_to_migrate(item, out), ..Self::COMMANDS };

    /// Saves in steps from another size on.
    pub fn with_big_value_size(self, big_value_size: usize) -> Self {
        Self { big_value_size, ..self }
    }

    #[inline]
    fn is_big(&self, item: &Item) -> bool {
        let is_big = |value: &dyn Value| {
            value.memory_usage(SIZE_SAMPLES) >= self.big_value_size
                || Stream::paged(value).is_some()
        };
        item.value().is_some_and(|value| value.can_freeze() && is_big(value))
    }
}

/// Whole records of one database, or a piece of a [`BigKey`]'s record.
pub struct Chunk {
    pub db: u16,
    /// How many records end here.
    pub keys: usize,
    pub bytes: Vec<u8>,
    /// The record cannot be completed, so the snapshot must fail.
    pub failure: Option<Unreadable>,
    exemption: Exemption,
    /// Counts the chunk in its sink's backlog until the chunk has been written.
    ticket: Option<Arc<()>>,
}

impl Chunk {
    pub fn new(db: u16) -> Self {
        let (bytes, exemption) = (Vec::new(), Exemption::default());
        Self { db, keys: 0, bytes, failure: None, exemption, ticket: None }
    }

    /// Lends the bytes to be added to. They do not count as data.
    #[inline]
    pub fn append<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let capacity = self.bytes.capacity();
        let result = write(&mut self.bytes);
        if self.bytes.capacity() != capacity {
            self.exemption.set(block_size(self.bytes.capacity()));
        }
        result
    }

    /// Stops holding up eviction, for a chunk whose keeper has a bound of its own.
    pub fn leave_backlog(&mut self) {
        self.ticket = None;
    }

    /// Returns the size of the record.
    fn add(
        &mut self,
        item: &Item,
        encoding: Encoding,
        settings: &Settings,
        clock: LruClock,
    ) -> usize {
        let before = self.bytes.len();
        self.append(|out| (encoding.save)(item, settings, clock, out));
        self.keys += 1;
        self.bytes.len() - before
    }

    /// Leaves an empty chunk with room for the next records, the one that fills it included.
    fn take_if_full(&mut self) -> Option<Self> {
        (self.bytes.len() >= CHUNK_SIZE).then(|| {
            let full = std::mem::replace(self, Self::new(self.db));
            self.append(|out| out.reserve(CHUNK_SIZE + CHUNK_SIZE / 8));
            full
        })
    }
}

/// What a shard sends of a snapshot.
pub enum Saved {
    Records(Chunk),
    BigKey(BigKey),
}

/// Where the shards send a snapshot.
pub struct SnapshotSink {
    encoding: Encoding,
    settings: Settings,
    /// The slots that are saved, unless all are.
    slots: Option<Box<SlotSet>>,
    deliver: Box<dyn Fn(Saved) + Send + Sync>,
    is_abandoned: AtomicBool,
    /// Has a reference for each chunk that is delivered and not yet dropped.
    pub(crate) backlog: Arc<()>,
    /// Has a reference for each frozen value whose key is gone.
    pub(super) orphans: Arc<()>,
    /// The bytes that frozen values keep for the snapshot, which `gauge` counts and exempts.
    kept: Arc<AtomicIsize>,
    pub(super) gauge: Gauge,
}

impl SnapshotSink {
    /// `deliver` is called by threads that hold shards, so it must not wait.
    pub fn new(
        encoding: Encoding,
        settings: &Settings,
        deliver: impl Fn(Saved) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::of(None, encoding, settings, deliver)
    }

    /// As [`new`](Self::new), for only the keys of `slots`. In cluster mode the others are not even walked.
    pub fn of_slots(
        slots: SlotSet,
        encoding: Encoding,
        settings: &Settings,
        deliver: impl Fn(Saved) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::of(Some(Box::new(slots)), encoding, settings, deliver)
    }

    fn of(
        slots: Option<Box<SlotSet>>,
        encoding: Encoding,
        settings: &Settings,
        deliver: impl Fn(Saved) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let kept = Arc::new(AtomicIsize::new(0));
        Arc::new(Self {
            encoding,
            slots,
            settings: settings.clone(),
            deliver: Box::new(deliver),
            is_abandoned: AtomicBool::new(false),
            backlog: Arc::default(),
            orphans: Arc::default(),
            kept: Arc::clone(&kept),
            gauge: Arc::new(move |bytes| {
                kept.fetch_add(bytes, Relaxed);
                balance::exempt(bytes);
            }),
        })
    }

    /// An item that is not wanted is never marked, since the walk may skip it.
    #[inline]
    fn wants(&self, item: &Item) -> bool {
        self.slots.as_ref().is_none_or(|slots| slots.contains(slot_of(item.key())))
    }

    /// Stops the saving. The walks must still be finished, as they clear the items' marks, and so must
    /// the big keys.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// Whether unfinished big keys keep so much in memory that saving them must not wait.
    pub fn keeps_too_much(&self) -> bool {
        self.kept.load(Relaxed) > MAX_KEPT || Arc::strong_count(&self.orphans) > 1
    }
}

pub(super) struct SnapshotCursor {
    sink: Arc<SnapshotSink>,
    shard: usize,
    /// Keeps the number that the database had when the snapshot began, wherever SWAPDB takes the
    /// table.
    chunk: Chunk,
    cursor: u64,
    /// Reads the LRU fields of the items that are saved. The cron keeps this clock current.
    pub(super) clock: LruClock,
    bytes_saved_early: usize,
}

impl SnapshotCursor {
    pub(super) fn new(
        sink: &Arc<SnapshotSink>,
        shard: usize,
        db: u16,
        clock: LruClock,
    ) -> Box<Self> {
        let (sink, chunk) = (Arc::clone(sink), Chunk::new(db));
        Box::new(Self { sink, shard, chunk, cursor: 0, clock, bytes_saved_early: 0 })
    }

    pub(super) fn steps_saved_early(&self) -> usize {
        self.bytes_saved_early / BUCKET_COST
    }

    /// Returns the cost, in bytes.
    fn save(&mut self, item: &mut Item, frozen: &mut FrozenKeys) -> usize {
        let (sink, encoding) = (&self.sink, self.sink.encoding);
        if sink.is_abandoned() {
            return 0;
        }
        if encoding.is_big(item)
            && let Some(record) = (encoding.freeze)(item, &sink.settings, self.clock, &sink.gauge)
        {
            let big_key = frozen.add(item.key(), record, (self.shard, self.chunk.db), sink);
            (sink.deliver)(Saved::BigKey(big_key));
            // Enough to end a step of the walk, or a round of expiry.
            return BIG_VALUE_SIZE;
        }
        let size = self.chunk.add(item, encoding, &sink.settings, self.clock);
        if let Some(full) = self.chunk.take_if_full() {
            (sink.deliver)(Saved::Records(Chunk {
                ticket: Some(Arc::clone(&sink.backlog)),
                ..full
            }));
        }
        size
    }

    pub(super) fn finish(self) {
        if self.chunk.keys > 0 {
            (self.sink.deliver)(Saved::Records(self.chunk));
        }
    }

    /// Must precede any change to the item in `entry_ref`.
    #[inline(never)]
    pub(super) fn preserve(
        &mut self,
        entry_ref: EntryRef,
        item: &mut Item,
        frozen: &mut FrozenKeys,
    ) {
        if entry_ref.is_ahead_of(self.cursor) && !item.is_marked() && self.sink.wants(item) {
            self.bytes_saved_early += self.save(item, frozen);
            item.set_marked(true);
        }
    }

    /// Must follow putting an item in `entry_ref`, to keep it out of the snapshot.
    #[inline(never)]
    pub(super) fn exclude(&self, entry_ref: EntryRef, item: &mut Item) {
        item.set_marked(entry_ref.is_ahead_of(self.cursor) && self.sink.wants(item));
    }

    /// Walks until `budget`, in bytes, is spent. True at the end of the table.
    pub(super) fn walk(
        &mut self,
        table: &mut Table<Item>,
        frozen: &mut FrozenKeys,
        budget: &mut usize,
    ) -> bool {
        while *budget > 0 {
            if let Some(slots) = &self.sink.slots {
                let Some(next) = table.skip_to_slots(self.cursor, slots) else { return true };
                self.cursor = next;
            }
            let mut cost = BUCKET_COST;
            self.cursor = table.walk(self.cursor, |item| {
                if item.is_marked() {
                    item.set_marked(false);
                } else if self.sink.wants(item) {
                    cost += self.save(item, frozen);
                }
            });
            *budget = budget.saturating_sub(cost);
            if self.cursor == 0 {
                return true;
            }
        }
        false
    }
}

impl Keys {
    /// Adds every key to `chunk` now, and hands `sink` each chunk that fills. A big key takes no more
    /// memory than any other, unless a background snapshot has frozen it already.
    pub(crate) fn save_all(
        &mut self,
        chunk: &mut Chunk,
        (encoding, settings, clock): (Encoding, &Settings, LruClock),
        mut sink: impl FnMut(&Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut flush = |chunk: &mut Chunk| chunk.take_if_full().map_or(Ok(()), |full| sink(&full));
        let mut big_keys = Vec::new();
        for item in self.table().iter() {
            let is_paged = || item.value().and_then(Stream::paged).is_some();
            if encoding.is_big(item) && (!self.frozen.contains(item.key()) || is_paged()) {
                big_keys.push(item.key().to_vec());
            } else {
                chunk.add(item, encoding, settings, clock);
                flush(chunk)?;
            }
        }
        // Nothing changes meanwhile, so next to nothing is kept.
        let gauge: Gauge = Arc::new(drop);
        for key in big_keys {
            // A value is frozen once at a time. A stream's copy shares its pages, and so is cheap.
            let mut copy = self.frozen.contains(&key).then(|| self.item_to_read(&key).clone());
            let item = copy.as_mut().unwrap_or_else(|| self.item_to_read(&key));
            let record = (encoding.freeze)(item, settings, clock, &gauge);
            let (record, value) = record.zip(item.value_mut()).expect("the value is big");
            let (mut progress, mut outcome) = (Progress::new(record), Ok(()));
            // Even after a failure, since the value must thaw.
            while !progress.write(value, chunk, CHUNK_SIZE, outcome.is_err()) {
                outcome = outcome.and_then(|()| flush(chunk)).inspect_err(|_| chunk.bytes.clear());
                progress.prepare();
            }
            chunk.keys += 1;
            chunk.failure.take().map_or(outcome, |failure| Err(failure.into()))?;
            flush(chunk)?;
        }
        Ok(())
    }
}
