//! The server's indexes and aliases.
//!
//! The catalog changes only while all shards are held, and each change advances the epoch. So an
//! index that a gather finds at planning is still the one that its maps find on the shards.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::{RwLock, RwLockReadGuard};
use slotwise_collections::Table;
use slotwise_engine::keyspace::{Backfill, Item};
use slotwise_engine::{Context, Error, GlobalContext, Outcome, Server};
use slotwise_search_index::{DocId, Partition, SharedVocabulary};

use crate::commands::aggregate::cursor::Cursors;
use crate::definition::Definition;
use crate::documents::Reader;
use crate::fields::Stored;
use crate::indexer::{self, Indexer};
use crate::spelling::dictionaries::{self, Dictionaries};

/// The database whose keys are indexed, whichever a client has selected.
pub(crate) const DATABASE: u16 = 0;

/// How much of a backfill the command that starts it does itself, so that a small index is complete at once.
const FIRST_BACKFILL: usize = 16 * 1024;
/// How long a shard works on [`index_loaded_keys`] at a time.
const LOADING_STEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Catalog(RwLock<Entries>);

#[derive(Default)]
pub(crate) struct Entries {
    pub(crate) indexes: BTreeMap<Vec<u8>, Arc<Index>>,
    /// The name of each alias's index.
    pub(crate) aliases: BTreeMap<Vec<u8>, Vec<u8>>,
    pub(crate) dictionaries: Dictionaries,
    pub(crate) cursors: Cursors,
    next_id: u64,
}

/// One version of an index. FT.ALTER and FT.SYNUPDATE make another, with the same `id`.
pub(crate) struct Index {
    /// No other index of this process has had it.
    pub(crate) id: u64,
    pub(crate) definition: Definition,
    /// One for each shard.
    pub(crate) vocabularies: Vec<SharedVocabulary>,
    pub(crate) usage: Arc<Usage>,
}

#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) count: AtomicU64,
    /// Whether a temporary index has been used or written to since `idle_since` was set.
    pub(crate) is_recent: AtomicBool,
    /// A Unix time in milliseconds.
    pub(crate) idle_since: AtomicU64,
    /// Bit `n` is set once a query has been in dialect `n`.
    pub(crate) dialects: AtomicU64,
}

/// A held shard's share of an index.
#[derive(Clone, Copy)]
pub(crate) struct Part<'c> {
    pub(crate) partition: &'c Partition,
    pub(crate) indexer: &'c Indexer,
    /// How far the backfill has come, from 0 to 1, if one is running.
    pub(crate) progress: Option<f64>,
    keys: &'c Table<Item>,
}

/// The index with this name or alias, for a command that uses it. No shard need be held.
pub(crate) fn index(ctx: &Context, name: &[u8]) -> Outcome<Arc<Index>> {
    let index = entries(ctx.server()).find(name).cloned().ok_or_else(|| not_found(name))?;
    index.usage.count.fetch_add(1, Relaxed);
    index.keep_alive();
    Ok(index)
}

pub(crate) fn entries(server: &Server) -> RwLockReadGuard<'_, Entries> {
    server.state::<Catalog>().0.read()
}

pub(crate) fn not_found(name: &[u8]) -> Error {
    Error::join(&[b"SEARCH_INDEX_NOT_FOUND Index not found: ", name])
}

impl Entries {
    pub(crate) fn find(&self, name: &[u8]) -> Option<&Arc<Index>> {
        self.indexes.get(name).or_else(|| self.indexes.get(self.aliases.get(name)?))
    }

    pub(crate) fn aliases_of<'e>(&'e self, index: &'e Index) -> impl Iterator<Item = &'e [u8]> {
        self.aliases.iter().filter(|(_, name)| **name == index.name).map(|(alias, _)| &alias[..])
    }
}

impl Deref for Index {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

impl Index {
    /// Takes hash fields that have expired out of the held shards' partitions. A map calls this
    /// before it takes its [`parts`](Self::parts), since the fields themselves may be removed later.
    pub(crate) fn catch_up(&self, ctx: &mut Context) {
        if self.parts(ctx).any(|part| part.indexer.has_due_fields(ctx)) {
            let now = ctx.now();
            ctx.edit_observers(DATABASE, |indexer: &mut Indexer, keys| {
                if indexer.id == self.id {
                    indexer.expire_fields(keys, now);
                }
            });
        }
    }

    /// One for each held shard, in order.
    pub(crate) fn parts<'c>(&self, ctx: &'c Context) -> impl Iterator<Item = Part<'c>> {
        let all = ctx.observers_in::<Indexer>(DATABASE);
        all.filter(|it| it.observer.id == self.id).map(|it| Part {
            partition: &it.observer.partition,
            indexer: it.observer,
            progress: it.progress,
            keys: it.keys,
        })
    }

    /// Starts a temporary index's lifetime anew.
    pub(crate) fn keep_alive(&self) {
        if self.lifetime.is_some() {
            self.usage.is_recent.store(true, Relaxed);
        }
    }

    /// For FT.INFO's `dialect_stats`.
    pub(crate) fn note_dialect(&self, dialect: u8) {
        let bit = 1 << dialect;
        if self.usage.dialects.load(Relaxed) & bit == 0 {
            self.usage.dialects.fetch_or(bit, Relaxed);
        }
    }
}

impl<'c> Part<'c> {
    /// Whether this shard has the key, and it has not expired.
    pub(crate) fn is_live(&self, ctx: &Context, key: &[u8]) -> bool {
        self.keys.get(key).is_some_and(|item| ctx.is_live(item))
    }

    /// The keys of the documents, and of those that a backfill has yet to reach.
    fn document_keys(&self) -> Vec<Box<[u8]>> {
        if self.progress.is_none() && self.indexer.scan.is_none() {
            return self.partition.keys().map(Box::from).collect();
        }
        let items = self.keys.iter().filter(|item| self.indexer.accepts(item));
        items.map(|item| item.key().into()).collect()
    }

    /// A document's key and value, as of `now`. Reading it counts as no use of the key.
    pub(crate) fn stored(&self, doc: DocId, now: u64) -> Option<Stored<'c>> {
        Stored::new(self.keys.get(self.partition.key(doc))?, now)
    }
}

pub(crate) fn change<T>(ctx: &mut GlobalContext, edit: impl FnOnce(&mut Entries) -> T) -> T {
    let result = edit(&mut ctx.server().state::<Catalog>().0.write());
    ctx.advance_epoch();
    result
}

/// Adds an index whose name is free. `reader` is for its definition.
pub(crate) fn add(
    ctx: &mut GlobalContext,
    definition: Definition,
    reader: Reader,
    backfill: Backfill,
) {
    let id = change(ctx, |entries| {
        entries.next_id += 1;
        entries.next_id
    });
    let usage = Arc::new(Usage { is_recent: true.into(), ..Usage::default() });
    attach(ctx, Index { id, definition, vocabularies: Vec::new(), usage }, reader.into(), backfill);
}

/// Gives each shard an empty partition of the index.
fn attach(ctx: &mut GlobalContext, mut index: Index, reader: Arc<Reader>, backfill: Backfill) {
    let settings = indexer::settings(ctx.settings());
    let usage = index.lifetime.map(|_| Arc::clone(&index.usage));
    ctx.in_database(DATABASE, |ctx| {
        ctx.global().attach_observers(|| {
            let indexer = Indexer::new(index.id, Arc::clone(&reader), settings, usage.clone());
            index.vocabularies.push(Arc::clone(indexer.partition.vocabulary()));
            indexer
        });
    });
    begin_backfill(ctx, index.id, backfill, FIRST_BACKFILL);
    publish(ctx, index);
}

fn publish(ctx: &mut GlobalContext, index: Index) {
    change(ctx, |entries| entries.indexes.insert(index.name.clone(), index.into()));
}

fn begin_backfill(ctx: &mut GlobalContext, id: u64, mut backfill: Backfill, budget: usize) {
    // No backfill runs during a load, and the first query after it must find every document.
    if backfill == Backfill::AllKeys && ctx.status().is_loading {
        backfill = Backfill::NoKeys;
        ctx.edit_observers(DATABASE, |indexer: &mut Indexer, keys| {
            if indexer.id == id && !keys.is_empty() {
                indexer.scan = Some(0);
            }
        });
    }
    ctx.begin_backfill(DATABASE, backfill, budget, |indexer: &Indexer| indexer.id == id);
}

/// Indexes some of the held shards' keys that a log has ahead of a definition. Before loading ends,
/// call this on each shard until it gives false.
pub fn index_loaded_keys(ctx: &mut Context) -> bool {
    let (deadline, mut has_more) = (Instant::now() + LOADING_STEP, false);
    ctx.edit_observers(DATABASE, |indexer: &mut Indexer, keys| {
        indexer.scan_until(keys, deadline);
        has_more |= indexer.scan.is_some();
    });
    has_more
}

/// Gives an index more fields or synonyms. Its documents gain them as they are indexed again.
pub(crate) fn alter(
    ctx: &mut GlobalContext,
    old: &Index,
    definition: Definition,
    reader: Reader,
    backfill: Backfill,
) {
    let reader = Arc::new(reader);
    ctx.edit_observers(DATABASE, |indexer: &mut Indexer, _| {
        if indexer.id == old.id {
            indexer.alter(Arc::clone(&reader));
        }
    });
    let (vocabularies, usage) = (old.vocabularies.clone(), Arc::clone(&old.usage));
    publish(ctx, Index { id: old.id, definition, vocabularies, usage });
    // Otherwise a backfill that is running goes on as it was.
    if backfill == Backfill::AllKeys {
        // An index whose last backfill has not ended is too big to be complete at once.
        let is_big = old.parts(ctx).any(|part| part.progress.is_some());
        begin_backfill(ctx, old.id, backfill, if is_big { 0 } else { FIRST_BACKFILL });
    }
}

/// Removes an index and its aliases.
pub(crate) fn remove(ctx: &mut GlobalContext, index: Arc<Index>) {
    change(ctx, |entries| {
        entries.indexes.remove(&index.name);
        entries.aliases.retain(|_, name| *name != index.name);
    });
    detach(ctx, DATABASE, index);
}

/// Removes an index, and with `deletes_documents` its keys too. Logs that as Redis does.
pub(crate) fn drop_index(ctx: &mut GlobalContext, index: Arc<Index>, deletes_documents: bool) {
    let parts = index.parts(ctx).filter(|_| deletes_documents);
    let keys = Vec::from_iter(parts.flat_map(|part| part.document_keys()));
    let name = index.name.clone();
    remove(ctx, index);
    ctx.mark_written();
    ctx.log_as(|log| log.command(&[b"_FT._DROPINDEXIFX", &name, b"_FORCEKEEPDOCS"]));
    ctx.in_database(DATABASE, |ctx| {
        for key in &keys {
            if ctx.delete(key) {
                ctx.log_as(|log| log.command(&[b"DEL", key]));
            }
        }
    });
}

fn detach(ctx: &mut GlobalContext, db: u16, index: Arc<Index>) {
    ctx.in_database(db, |ctx| ctx.global().detach_observers(|it: &Indexer| it.id == index.id));
    // The index may be the last owner of its vocabularies.
    ctx.server().platform.dispose(Box::new(index));
}

/// Points an alias at the index of that name, or with `None`, removes the alias.
pub(crate) fn set_alias(ctx: &mut GlobalContext, alias: &[u8], index: Option<&[u8]>) {
    change(ctx, |entries| match index {
        Some(name) => entries.aliases.insert(alias.into(), name.into()),
        None => entries.aliases.remove(alias),
    });
}

pub(crate) fn all(server: &Server) -> Vec<Arc<Index>> {
    entries(server).indexes.values().cloned().collect()
}

pub(crate) fn after_flush(ctx: &mut GlobalContext, db: u16) {
    if db == DATABASE {
        all(ctx.server()).into_iter().for_each(|index| remove(ctx, index));
        dictionaries::clear(ctx);
    }
}

/// Observers move with their keys, but indexes stay with their database. So they are built anew.
pub(crate) fn after_swap(ctx: &mut GlobalContext, databases: [u16; 2]) {
    let ([DATABASE, other] | [other, DATABASE]) = databases else { return };
    for old in all(ctx.server()) {
        let moved = ctx.observers_in::<Indexer>(other).find(|it| it.observer.id == old.id);
        let reader = Arc::clone(&moved.expect("each index has observers").observer.reader);
        let (id, definition, usage) = (old.id, old.definition.clone(), Arc::clone(&old.usage));
        detach(ctx, other, old);
        let index = Index { id, definition, vocabularies: Vec::new(), usage };
        attach(ctx, index, reader, Backfill::AllKeys);
    }
}
