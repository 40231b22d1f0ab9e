//! Stream entries that are on disk, or should go there.

use slotwise_collections::stream::{Fetch, Pins};

use super::Context;
use crate::types::stream::Stream;
use crate::{Args, Command, DispatchContext, Outcome, Pinner};

/// The buckets that one round of the cron searches for streams.
const SEALING_BUDGET: usize = 1000;

impl Context<'_> {
    /// For a [`Pinner`]: the stream at `key`, if any of it may be on disk. This counts as no use.
    pub fn paged_stream(&self, key: &[u8]) -> Option<&Stream> {
        self.inspect(key)?.get::<Stream>().ok().filter(|stream| stream.entries.list.has_pages())
    }

    /// Pins a call's pages. A handler does this before it changes anything, so that a page which
    /// cannot be read leaves the command without effect.
    #[inline]
    pub fn pin(&self, pinner: Pinner, args: Args) -> Outcome<Pins> {
        let pins = Pins::new();
        if self.server.spill().has_pages() {
            pinner(self, args, &pins);
            pins.check()?;
        }
        Ok(pins)
    }

    /// Makes pages of the streams that no write comes by to do so. True if that should go on soon.
    pub(super) fn seal_streams(&mut self, shard: usize) -> bool {
        let store = self.server.spill();
        if !store.wants_pages() || !store.is_idle() {
            return store.wants_pages() && !store.stats().is_stuck;
        }
        let databases = self.shards[shard].databases.iter_mut();
        let mut tables: Vec<_> = databases.filter(|db| !db.keys.table().is_empty()).collect();
        let budget = SEALING_BUDGET.div_ceil(tables.len().max(1));
        tables.iter_mut().fold(false, |has_sealed, db| db.keys.seal_streams(budget) | has_sealed)
    }
}

impl DispatchContext<'_> {
    /// Pins a call's pages if they are all in memory. Otherwise, or if the call must wait for the
    /// disk to catch up, gives what to [fetch](slotwise_collections::stream::Store::fetch).
    pub fn try_pinning(&self, command: &Command, args: Args) -> Result<Pins, Fetch> {
        let pins = Pins::without_waiting();
        command.pinner.and_then(|pinner| pinner(self, args, &pins));
        match pins.lacks_pages() || command.waits_for_writes(self.server) {
            true => Err(pins.into_fetch()),
            false => Ok(pins),
        }
    }
}
