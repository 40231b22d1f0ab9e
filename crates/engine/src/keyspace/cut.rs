//! One table's share of a snapshot: its items as they were at one instant, while writes go on.
//!
//! A walk moves a cursor through the table and saves the items that it meets. An item ahead of the
//! cursor is saved early if it is about to change, and is then *marked*, as is one created there
//! since the cut. The walk skips a marked item and clears the mark. So every item of the cut is
//! saved exactly once, and between snapshots no item has a mark and nothing needs keeping up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use slotwise_collections::{Slot, Table};

use super::Item;

/// Records are handed on once they fill this many bytes.
const CHUNK_SIZE: usize = 64 * 1024;
/// What looking at a bucket costs a walk, in bytes saved.
const BUCKET_COST: usize = 256;

/// The form in which a snapshot holds each key.
#[derive(Clone, Copy)]
pub struct Encoding(pub(crate) fn(&Item, &mut Vec<u8>));

/// Whole records of one database.
pub struct Chunk {
    pub db: u16,
    pub keys: usize,
    pub bytes: Vec<u8>,
}

/// Where the shards send a snapshot.
pub struct Outlet {
    encoding: Encoding,
    deliver: Box<dyn Fn(Chunk) + Send + Sync>,
    is_abandoned: AtomicBool,
}

impl Outlet {
    /// `deliver` is called by threads that hold shards, so it must not wait.
    pub fn new(encoding: Encoding, deliver: impl Fn(Chunk) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            encoding,
            deliver: Box::new(deliver),
            is_abandoned: AtomicBool::new(false),
        })
    }

    /// Stops the saving. The walks must still be finished, as they clear the marks.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

/// Gathers one database's records into chunks.
pub(crate) struct Packer {
    outlet: Arc<Outlet>,
    chunk: Chunk,
}

impl Packer {
    pub(crate) fn new(outlet: &Arc<Outlet>, db: u16) -> Self {
        Self {
            outlet: Arc::clone(outlet),
            chunk: Chunk {
                db,
                keys: 0,
                bytes: Vec::new(),
            },
        }
    }

    /// Returns the size of the record.
    pub(crate) fn add(&mut self, item: &Item) -> usize {
        if self.outlet.is_abandoned() {
            return 0;
        }
        let before = self.chunk.bytes.len();
        (self.outlet.encoding.0)(item, &mut self.chunk.bytes);
        self.chunk.keys += 1;
        let after = self.chunk.bytes.len();
        if after >= CHUNK_SIZE {
            self.send(Vec::with_capacity(CHUNK_SIZE + CHUNK_SIZE / 8));
        }
        after - before
    }

    pub(crate) fn finish(mut self) {
        if self.chunk.keys > 0 {
            self.send(Vec::new());
        }
    }

    fn send(&mut self, bytes: Vec<u8>) {
        let next = Chunk {
            db: self.chunk.db,
            keys: 0,
            bytes,
        };
        (self.outlet.deliver)(std::mem::replace(&mut self.chunk, next));
    }
}

pub(super) struct Cut {
    /// Keeps the number that the database had at the cut, wherever SWAPDB takes the table.
    pub(super) packer: Packer,
    cursor: u64,
}

impl Cut {
    pub(super) fn new(packer: Packer) -> Box<Self> {
        Box::new(Self { packer, cursor: 0 })
    }

    /// Must precede any change to the item in `slot`.
    #[inline(never)]
    pub(super) fn preserve(&mut self, slot: Slot, item: &mut Item) {
        if slot.is_ahead_of(self.cursor) && !item.is_marked() {
            self.packer.add(item);
            item.set_marked(true);
        }
    }

    /// Must follow putting an item in `slot`, to keep it out of the snapshot.
    #[inline(never)]
    pub(super) fn exclude(&self, slot: Slot, item: &mut Item) {
        item.set_marked(slot.is_ahead_of(self.cursor));
    }

    /// Walks until `budget`, in bytes, is spent. True at the end of the table.
    pub(super) fn walk(&mut self, table: &mut Table<Item>, budget: &mut usize) -> bool {
        while *budget > 0 {
            let mut cost = BUCKET_COST;
            self.cursor = table.walk(self.cursor, |item| {
                if item.is_marked() {
                    item.set_marked(false);
                } else {
                    cost += self.packer.add(item);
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
