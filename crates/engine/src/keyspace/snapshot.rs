//! One table's share of a snapshot: its items as they were at one instant, while writes go on.
//!
//! A walk moves a cursor through the table and saves the items that it meets. An item ahead of the
//! cursor is saved early if it is about to change, and is then *marked*, as is one created there
//! since the snapshot began. The walk skips a marked item and clears the mark. So every item of the
//! snapshot is saved exactly once, and between snapshots no item has a mark and writes have nothing
//! to maintain.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_collections::{EntryRef, Table};
use slotwise_config::Settings;

use super::{Item, LruClock};
use crate::rdb::Writer;

/// Records are handed on once they fill this many bytes.
const CHUNK_SIZE: usize = 64 * 1024;
/// What looking at a bucket costs a walk, in bytes saved.
const BUCKET_COST: usize = 256;

/// The form in which a snapshot holds each key.
#[derive(Clone, Copy)]
pub struct Encoding(pub(crate) fn(&Item, &Settings, LruClock, &mut Vec<u8>));

impl Encoding {
    pub const RDB: Self =
        Self(|item, settings, clock, out| Writer::new(out, settings).record(item, clock));
    /// As RESP commands that build the key.
    pub const COMMANDS: Self = Self(|item, _, _, out| crate::recreate::item(item, out));
}

/// Whole records of one database.
pub struct Chunk {
    pub db: u16,
    pub keys: usize,
    pub bytes: Vec<u8>,
    /// Counts the chunk in its sink's backlog until the chunk has been written.
    _ticket: Option<Arc<()>>,
}

impl Chunk {
    pub(crate) fn new(db: u16) -> Self {
        Self { db, keys: 0, bytes: Vec::new(), _ticket: None }
    }

    /// Returns the size of the record.
    pub(crate) fn add(
        &mut self,
        item: &Item,
        encoding: Encoding,
        settings: &Settings,
        clock: LruClock,
    ) -> usize {
        let before = self.bytes.len();
        (encoding.0)(item, settings, clock, &mut self.bytes);
        self.keys += 1;
        self.bytes.len() - before
    }

    /// Leaves an empty chunk with room for the next records, the one that fills it included.
    pub(crate) fn take_if_full(&mut self) -> Option<Self> {
        (self.bytes.len() >= CHUNK_SIZE).then(|| {
            let bytes = Vec::with_capacity(CHUNK_SIZE + CHUNK_SIZE / 8);
            std::mem::replace(self, Self { bytes, ..Self::new(self.db) })
        })
    }
}

/// Where the shards send a snapshot.
pub struct SnapshotSink {
    encoding: Encoding,
    settings: Settings,
    deliver: Box<dyn Fn(Chunk) + Send + Sync>,
    is_abandoned: AtomicBool,
    /// Has a reference for each chunk that is delivered and not yet dropped.
    pub(crate) backlog: Arc<()>,
}

impl SnapshotSink {
    /// `deliver` is called by threads that hold shards, so it must not wait.
    pub fn new(
        encoding: Encoding,
        settings: &Settings,
        deliver: impl Fn(Chunk) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            encoding,
            settings: settings.clone(),
            deliver: Box::new(deliver),
            is_abandoned: AtomicBool::new(false),
            backlog: Arc::default(),
        })
    }

    /// Stops the saving. The walks must still be finished, as they clear the items' marks.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }
}

pub(super) struct SnapshotCursor {
    sink: Arc<SnapshotSink>,
    /// Keeps the number that the database had when the snapshot began, wherever SWAPDB takes the
    /// table.
    chunk: Chunk,
    cursor: u64,
    /// Reads the LRU fields of the items that are saved. The cron keeps this clock current.
    pub(super) clock: LruClock,
    bytes_saved_early: usize,
}

impl SnapshotCursor {
    pub(super) fn new(sink: &Arc<SnapshotSink>, db: u16, clock: LruClock) -> Box<Self> {
        let (sink, chunk) = (Arc::clone(sink), Chunk::new(db));
        Box::new(Self { sink, chunk, cursor: 0, clock, bytes_saved_early: 0 })
    }

    pub(super) fn steps_saved_early(&self) -> usize {
        self.bytes_saved_early / BUCKET_COST
    }

    /// Returns the size of the record.
    fn save(&mut self, item: &Item) -> usize {
        let sink = &*self.sink;
        if sink.is_abandoned.load(Relaxed) {
            return 0;
        }
        let size = self.chunk.add(item, sink.encoding, &sink.settings, self.clock);
        if let Some(full) = self.chunk.take_if_full() {
            (sink.deliver)(Chunk { _ticket: Some(Arc::clone(&sink.backlog)), ..full });
        }
        size
    }

    pub(super) fn finish(self) {
        if self.chunk.keys > 0 {
            (self.sink.deliver)(self.chunk);
        }
    }

    /// Must precede any change to the item in `entry_ref`.
    #[inline(never)]
    pub(super) fn preserve(&mut self, entry_ref: EntryRef, item: &mut Item) {
        if entry_ref.is_ahead_of(self.cursor) && !item.is_marked() {
            self.bytes_saved_early += self.save(item);
            item.set_marked(true);
        }
    }

    /// Must follow putting an item in `entry_ref`, to keep it out of the snapshot.
    #[inline(never)]
    pub(super) fn exclude(&self, entry_ref: EntryRef, item: &mut Item) {
        item.set_marked(entry_ref.is_ahead_of(self.cursor));
    }

    /// Walks until `budget`, in bytes, is spent. True at the end of the table.
    pub(super) fn walk(&mut self, table: &mut Table<Item>, budget: &mut usize) -> bool {
        while *budget > 0 {
            let mut cost = BUCKET_COST;
            self.cursor = table.walk(self.cursor, |item| {
                if item.is_marked() {
                    item.set_marked(false);
                } else {
                    cost += self.save(item);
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
