//! Taking snapshots of the keys: all at once, or step by step in the background.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Context;
use crate::{BigKey, Chunk, Counter, Encoding, GlobalContext, SnapshotSink};

/// The bytes that one step of a walk saves, which keeps it to a fraction of a millisecond.
const STEP_BUDGET: usize = 96 * 1024;

impl Context<'_> {
    /// The keys of all databases on the held shards.
    pub fn key_count(&self) -> usize {
        let databases = self.shards().flat_map(|shard| &shard.databases);
        databases.map(|database| database.keys.table().len()).sum()
    }

    /// How many writes there have been. The count is exact while all shards are held.
    pub fn change_count(&self) -> u64 {
        self.server.total(Counter::Changes) + self.changes as u64
    }

    /// Saves a bounded part of a held shard's snapshot. True if the shard has then sent all of its
    /// keys.
    pub fn snapshot_step(&mut self, shard: usize) -> bool {
        let shard = &mut *self.shards[self.held.rank(shard)];
        let mut budget = STEP_BUDGET;
        // Flushed tables go first, because only the snapshot keeps them in memory.
        while let Some(keys) = shard.flushed.pop_if(|keys| keys.snapshot_step(&mut budget)) {
            self.server.platform.dispose(keys.into_garbage());
            self.server.retained.tables.fetch_sub(1, Ordering::AcqRel);
        }
        shard.flushed.is_empty()
            && shard.databases.iter_mut().all(|database| database.keys.snapshot_step(&mut budget))
    }

    /// The next piece of a big key's record. The context must hold the [shard](BigKey::shard) that
    /// `key` names. The record is complete with the piece that counts a key.
    pub fn next_piece(&mut self, key: &mut BigKey) -> Chunk {
        self.next_piece_within(key, STEP_BUDGET)
    }

    /// As [`next_piece`](Self::next_piece), for a piece of about `budget` bytes.
    pub fn next_piece_within(&mut self, key: &mut BigKey, budget: usize) -> Chunk {
        key.next_piece(&mut self.shards[self.held.rank(key.shard())], self.server, budget)
    }
}

impl GlobalContext<'_, '_> {
    /// Hands every key to `sink` now, whether or not a background snapshot is in progress.
    pub fn save_all(
        &mut self,
        encoding: Encoding,
        mut sink: impl FnMut(&Chunk) -> io::Result<()>,
    ) -> io::Result<()> {
        let ctx = &mut **self;
        let form = (encoding, &*ctx.shared.settings, ctx.clock);
        for db in 0..ctx.shared.settings.databases {
            let mut chunk = Chunk::new(db);
            for shard in ctx.shards.iter_mut() {
                shard.databases[usize::from(db)].keys.save_all(&mut chunk, form, &mut sink)?;
            }
            if chunk.keys > 0 {
                sink(&chunk)?;
            }
        }
        Ok(())
    }

    /// Fixes the keys as they are now, to be sent as each shard [walks](Self::snapshot_step). All
    /// shards must be held, and must have finished walking any earlier snapshot.
    pub fn begin_snapshot(&mut self, sink: &Arc<SnapshotSink>) {
        let clock = self.clock;
        *self.server.retained.chunks.lock() = Arc::downgrade(&sink.backlog);
        for shard in self.shards.iter_mut() {
            for (database, db) in shard.databases.iter_mut().zip(0..=u16::MAX) {
                database.keys.begin_snapshot(sink, shard.index, db, clock);
            }
        }
    }
}
