//! The observer that keeps one shard's partition of an index up with the shard's keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use slotwise_collections::{Map, Table};
use slotwise_engine::Context;
use slotwise_engine::keyspace::{Item, Observer};
use slotwise_search_index::{Partition, Rejection, Settings};
use slotwise_search_query::schema::{Algorithm, FieldId, Kind};

use crate::catalog::Usage;
use crate::documents::Reader;
use crate::fields::Stored;

/// What a document counts for in a backfill, whose steps of 1024 should take about a millisecond.
const DOCUMENT_COST: usize = 16;
/// So many bytes of a document's texts add one to that.
const BYTES_PER_COST: usize = 32;
/// What each graph of vectors adds.
const GRAPH_COST: usize = 256;

pub(crate) struct Indexer {
    /// The [index](crate::catalog::Index::id)'s.
    pub(crate) id: u64,
    pub(crate) reader: Arc<Reader>,
    pub(crate) partition: Partition,
    pub(crate) failures: Failures,
    pub(crate) busy_time: Duration,
    /// The cursor of the scan for keys that a log has ahead of the index's definition.
    pub(crate) scan: Option<u64>,
    /// The bytes of the latest document's values, apart from vectors.
    latest_size: usize,
    settings: Settings,
    /// Only for a temporary index, which writes keep alive.
    usage: Option<Arc<Usage>>,
    deadlines: Deadlines,
}

/// The documents that were refused, by the field at fault.
pub(crate) type Failures = BTreeMap<Option<FieldId>, Failure>;

/// The latest of `count` failures.
#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) count: usize,
    pub(crate) time: Instant,
    pub(crate) key: Vec<u8>,
    pub(crate) reason: String,
}

/// When each hash must be indexed again, because a field expires.
#[derive(Default)]
struct Deadlines {
    by_key: BTreeMap<Arc<[u8]>, u64>,
    by_time: BTreeSet<(u64, Arc<[u8]>)>,
}

pub(crate) fn settings(settings: &slotwise_config::Settings) -> Settings {
    Settings {
        min_stem_len: settings.search_min_stem_len,
        min_phonetic_len: settings.search_min_phonetic_term_len,
        multi_text_slop: settings.search_multi_text_slop,
    }
}

impl Indexer {
    pub(crate) fn new(
        id: u64,
        reader: Arc<Reader>,
        settings: Settings,
        usage: Option<Arc<Usage>>,
    ) -> Self {
        Self {
            id,
            partition: Partition::new(Arc::clone(&reader.schema), settings),
            reader,
            failures: Failures::new(),
            busy_time: Duration::ZERO,
            scan: None,
            latest_size: 0,
            settings,
            usage,
            deadlines: Deadlines::default(),
        }
    }

    pub(crate) fn alter(&mut self, reader: Arc<Reader>) {
        self.partition.alter(Arc::clone(&reader.schema));
        self.reader = reader;
    }

    pub(crate) fn has_due_fields(&self, ctx: &Context) -> bool {
        self.deadlines.by_time.first().is_some_and(|(deadline, _)| *deadline < ctx.now())
    }

    /// Indexes again, as they are at `now`, the hashes that have fields which have expired by then.
    pub(crate) fn expire_fields(&mut self, keys: &Table<Item>, now: u64) {
        while let Some((_, key)) =
            self.deadlines.by_time.first().filter(|(at, _)| *at < now).cloned()
        {
            self.deadlines.set(&key, None);
            if let Some(item) = keys.get(&key) {
                self.put(item, now);
            }
        }
    }

    /// Goes on with the [`scan`](Self::scan), if there is one, up to the `deadline`.
    pub(crate) fn scan_until(&mut self, keys: &Table<Item>, deadline: Instant) {
        while let Some(cursor) = self.scan.filter(|_| Instant::now() < deadline) {
            let next = keys.scan(cursor, 1, |item| {
                if self.covers(item) {
                    self.written(item);
                }
            });
            self.scan = (next != 0).then_some(next);
        }
    }

    /// Whether the index has the key, or will have it once its backfill has ended.
    pub(crate) fn accepts(&self, item: &Item) -> bool {
        Stored::new(item, 0).filter(|_| self.covers(item)).is_some_and(|stored| {
            matches!(self.reader.document(&stored, None), Ok(Some(it)) if self.partition.accepts(&it))
        })
    }

    fn put(&mut self, item: &Item, now: u64) {
        let (key, began) = (item.key(), Instant::now());
        let Some(stored) = Stored::new(item, now) else { return };
        self.deadlines.set(key, self.reader.next_deadline(&stored));
        self.latest_size = 0;
        let outcome = match self.reader.document(&stored, item.expiry()) {
            Ok(Some(document)) => {
                self.latest_size = document.text_size(&self.reader.schema);
                self.partition.put(key, &document)
            }
            unindexed => {
                self.partition.remove(key);
                unindexed.map(drop)
            }
        };
        let time = Instant::now();
        self.busy_time += time - began;
        if let Err(Rejection { field, reason }) = outcome {
            let count = self.failures.get(&field).map_or(0, |earlier| earlier.count) + 1;
            self.failures.insert(field, Failure { count, time, key: key.into(), reason });
        }
    }
}

impl Observer for Indexer {
    fn covers(&self, item: &Item) -> bool {
        self.reader.covers(item)
    }

    fn written(&mut self, item: &Item) {
        // A new hash is reported once more when it has its fields.
        if item.get::<Map>().is_ok_and(Map::is_empty) {
            return;
        }
        // No field counts as expired yet: a primary may still make it persist.
        self.put(item, 0);
        if let Some(usage) = self.usage.as_ref().filter(|usage| !usage.is_recent.load(Relaxed)) {
            usage.is_recent.store(true, Relaxed);
        }
    }

    fn removed(&mut self, item: &Item) {
        self.partition.remove(item.key());
        self.deadlines.set(item.key(), None);
    }

    /// The flush goes on to drop the index, so nobody asks for this one's vocabulary.
    fn emptied(&self) -> Box<dyn Observer> {
        Box::new(Self::new(self.id, Arc::clone(&self.reader), self.settings, None))
    }

    fn backfill_cost(&self) -> usize {
        let is_graph =
            |kind: &Kind| matches!(kind, Kind::Vector(it) if it.algorithm != Algorithm::Flat);
        let graphs = self.reader.schema.fields.iter().filter(|field| is_graph(&field.kind));
        DOCUMENT_COST + self.latest_size / BYTES_PER_COST + graphs.count() * GRAPH_COST
    }
}

impl Deadlines {
    fn set(&mut self, key: &[u8], deadline: Option<u64>) {
        if let Some((key, earlier)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(earlier, key));
        }
        if let Some(deadline) = deadline {
            let key = Arc::from(key);
            self.by_key.insert(Arc::clone(&key), deadline);
            self.by_time.insert((deadline, key));
        }
    }
}
