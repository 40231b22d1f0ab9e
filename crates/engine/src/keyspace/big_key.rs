//! A key whose record is too big to write at once.
//!
//! Where a snapshot would save such a key, it [freezes](slotwise_collections::Frozen) the value
//! instead, and sends a [`BigKey`] to the saving thread. That thread has the record written piece by
//! piece, by whichever shard has the value by then.
//!
//! A frozen value that leaves its table is wrapped as [`InTransit`]. A table that takes the item in, as
//! after RENAME or MOVE, unwraps the value. If the item is dropped instead, for whatever reason, the
//! wrapper leaves the value to the snapshot. So no command knows of any of this.

use std::any::Any;
use std::sync::Arc;

use ahash::HashMap;
use parking_lot::Mutex;
use slotwise_collections::Tally;
use slotwise_collections::list::List;
use slotwise_collections::stream::{Fetch, Unreadable};
use slotwise_resp::Reply;

use super::snapshot::{CHUNK_SIZE, SIZE_SAMPLES};
use super::{Chunk, Item, Shard, SnapshotSink, Value};
use crate::Server;
use crate::rdb::{Kind, Save, Writer};
use crate::recreate::Recreate;
use crate::types::stream::Stream;

/// What a step costs at least, in bytes saved. Some steps write little or nothing.
const MIN_STEP_COST: usize = 2048;

/// Appends a little more of a frozen value. False once the value is complete and has thawed.
pub(crate) type Steps = Box<dyn FnMut(&mut dyn Any, &mut Vec<u8>) -> bool + Send>;

pub(crate) fn steps<T: Value>(
    mut step: impl FnMut(&mut T, &mut Vec<u8>) -> bool + Send + 'static,
) -> Steps {
    Box::new(move |value, out| step(value.downcast_mut().expect("a value keeps its type"), out))
}

/// What is left to write of a frozen value.
pub(super) struct Progress {
    steps: Steps,
    /// What comes before the first step's bytes.
    head: Vec<u8>,
    /// For a stream, the pages that the next piece will read, and for how many steps they suffice.
    pages: Option<(Fetch, usize)>,
}

impl Progress {
    pub(super) fn new((head, steps): (Vec<u8>, Steps)) -> Self {
        Self { steps, head, pages: None }
    }

    /// Reads from disk what the next piece will need.
    pub(super) fn prepare(&mut self) {
        self.pages.iter_mut().for_each(|(pages, _)| pages.complete());
    }

    /// Adds about `budget` bytes to `piece`. True if the value has thawed: the record is complete,
    /// has [failed](Chunk::failure), or `is_abandoned`.
    pub(super) fn write(
        &mut self,
        value: &mut dyn Value,
        piece: &mut Chunk,
        budget: usize,
        is_abandoned: bool,
    ) -> bool {
        // Other values take all their steps regardless, since the last one thaws them.
        if let Some(stream) = as_stream(value).filter(|_| is_abandoned) {
            stream.thaw();
            return true;
        }
        let steps = match &self.pages {
            Some((_, steps)) => *steps,
            None if Stream::paged(value).is_some() => 0,
            None => usize::MAX,
        };
        let within = budget.min(steps.saturating_mul(MIN_STEP_COST));
        let outcome = piece.append(|out| self.take_steps(value, out, within));
        match (&outcome, as_stream(value)) {
            (Ok(false), Some(stream)) => self.pages = Some(stream.pages_ahead(2 * budget)),
            (Err(_), Some(stream)) => stream.thaw(),
            _ => {}
        }
        outcome.unwrap_or_else(|failure| {
            piece.failure = Some(failure);
            true
        })
    }

    /// True after the last step.
    fn take_steps(
        &mut self,
        value: &mut dyn Value,
        out: &mut Vec<u8>,
        mut budget: usize,
    ) -> Result<bool, Unreadable> {
        out.reserve(budget + budget / 8);
        out.extend(std::mem::take(&mut self.head));
        while budget > 0 {
            let before = out.len();
            let has_more = (self.steps)(value, out);
            as_stream(value).map_or(Ok(()), |stream| stream.check_encoding())?;
            if !has_more {
                return Ok(true);
            }
            budget = budget.saturating_sub(MIN_STEP_COST.max(out.len() - before));
        }
        Ok(false)
    }
}

fn as_stream(value: &mut dyn Value) -> Option<&mut Stream> {
    (value as &mut dyn Any).downcast_mut()
}

/// What is left to write of a big key's record.
pub struct BigKey {
    trace: Arc<Trace>,
    progress: Progress,
    db: u16,
    shard: usize,
}

/// Leads from a [`BigKey`] to its value.
struct Trace {
    sink: Arc<SnapshotSink>,
    place: Mutex<Place>,
}

enum Place {
    /// Under this key, in some table.
    Table(Box<[u8]>),
    Dropped(Orphan),
    Saved,
}

/// A value that only the snapshot keeps in memory.
struct Orphan {
    value: Box<dyn Value>,
    _tally: Tally,
    /// The value counts in the sink's backlog as the chunks that it stands for.
    _tickets: Vec<Arc<()>>,
}

impl BigKey {
    /// The shard to ask for the next piece.
    pub fn shard(&self) -> usize {
        self.shard
    }

    /// Reads from disk what the next piece will need, which spares the shard doing so.
    pub fn prepare(&mut self) {
        self.progress.prepare();
    }

    /// Writes about `budget` more bytes. The last piece is the one that counts a key. If the value is
    /// not on `shard`, the piece is empty and [`shard`](Self::shard) names the next shard to try.
    pub(crate) fn next_piece(
        &mut self,
        shard: &mut Shard,
        server: &Server,
        budget: usize,
    ) -> Chunk {
        let (trace, mut piece) = (Arc::clone(&self.trace), Chunk::new(self.db));
        let (mut place, is_abandoned) = (trace.place.lock(), trace.sink.is_abandoned());
        let is_complete = match &mut *place {
            Place::Dropped(orphan) => {
                is_abandoned || self.progress.write(&mut *orphan.value, &mut piece, budget, false)
            }
            Place::Table(key) => {
                let tables = shard.databases.iter_mut().map(|database| &mut database.keys);
                let mut tables = tables.chain(&mut shard.flushed);
                let is_here = |frozen: &FrozenKeys| {
                    frozen.0.get(key).is_some_and(|other| Arc::ptr_eq(other, &trace))
                };
                let Some(keys) = tables.find(|keys| is_here(&keys.frozen)) else {
                    self.shard = (self.shard + 1) % server.shard_count();
                    return piece;
                };
                let value = keys.item_to_read(key).value_mut().expect("the value is frozen");
                self.progress.write(value, &mut piece, budget, is_abandoned)
                    && keys.frozen.0.remove(key).is_some()
            }
            Place::Saved => unreachable!("no piece follows the last"),
        };
        if is_complete && let Place::Dropped(orphan) = std::mem::replace(&mut *place, Place::Saved)
        {
            server.platform.dispose(Box::new(orphan));
        }
        piece.keys = is_complete.into();
        piece
    }
}

/// The keys of one table whose values are frozen.
#[derive(Default)]
pub(super) struct FrozenKeys(HashMap<Box<[u8]>, Arc<Trace>>);

impl FrozenKeys {
    /// `head` and `steps` come from freezing the value of `key`, which is in `db` on `shard`.
    pub(super) fn add(
        &mut self,
        key: &[u8],
        record: (Vec<u8>, Steps),
        (shard, db): (usize, u16),
        sink: &Arc<SnapshotSink>,
    ) -> BigKey {
        let trace =
            Arc::new(Trace { sink: Arc::clone(sink), place: Place::Table(key.into()).into() });
        self.0.insert(key.into(), Arc::clone(&trace));
        BigKey { trace, progress: Progress::new(record), db, shard }
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        self.0.contains_key(key)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Box<[u8]>> {
        self.0.keys()
    }

    /// Must follow taking an item out of the table. Marks the item if its value is frozen.
    #[inline]
    pub(super) fn leave(&mut self, item: &mut Item) {
        if !self.0.is_empty() {
            self.wrap(item);
        }
    }

    /// Must precede putting an item in the table.
    #[inline]
    pub(super) fn arrive(&mut self, item: &mut Item) {
        if item.is_marked() {
            self.unwrap(item);
        }
    }

    #[cold]
    fn wrap(&mut self, item: &mut Item) {
        if let (trace @ Some(_), Some(slot)) = (self.0.remove(item.key()), item.boxed_value()) {
            *slot = Box::new(InTransit { value: take(slot), trace });
            item.set_marked(true);
        }
    }

    #[cold]
    fn unwrap(&mut self, item: &mut Item) {
        item.set_marked(false);
        if let Ok(InTransit { value, trace }) = item.get_mut()
            && let (value, Some(trace)) = (take(value), trace.take())
            && let Some(slot) = item.boxed_value()
        {
            *slot = value;
            *trace.place.lock() = Place::Table(item.key().into());
            self.0.insert(item.key().into(), trace);
        }
    }
}

fn take(value: &mut Box<dyn Value>) -> Box<dyn Value> {
    std::mem::replace(value, Box::new(List::default()))
}

/// A frozen value that is in no table.
struct InTransit {
    value: Box<dyn Value>,
    /// `None` once the value has been unwrapped.
    trace: Option<Arc<Trace>>,
}

impl Drop for InTransit {
    fn drop(&mut self) {
        if let Some(Trace { sink, place }) = self.trace.as_deref() {
            let (size, mut tally) = (self.memory_usage(SIZE_SAMPLES), Tally::new(&sink.gauge));
            tally.set(size);
            let mut tickets = vec![Arc::clone(&sink.backlog); size / CHUNK_SIZE];
            tickets.push(Arc::clone(&sink.orphans));
            let value = take(&mut self.value);
            *place.lock() = Place::Dropped(Orphan { value, _tally: tally, _tickets: tickets });
        }
    }
}

impl Value for InTransit {
    fn type_name(&self) -> &'static str {
        self.value.type_name()
    }

    fn encoding(&self) -> &'static str {
        self.value.encoding()
    }

    fn duplicate(&self) -> Box<dyn Value> {
        self.value.duplicate()
    }

    fn memory_usage(&self, samples: usize) -> usize {
        self.value.memory_usage(samples)
    }

    fn free_effort(&self) -> usize {
        0
    }
}

impl Save for InTransit {
    fn save(&self, out: &mut Writer) -> Kind {
        self.value.save(out)
    }
}

impl Recreate for InTransit {
    fn recreate(&self, key: &[u8], out: &mut Reply) {
        self.value.recreate(key, out);
    }
}
