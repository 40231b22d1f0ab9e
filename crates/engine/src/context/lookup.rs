//! Reading keys. It takes only a shared reference, so a handler can hold several values at once.

use arrayvec::ArrayVec;

use super::{Context, Seen};
use crate::keyspace::{Item, Value};
use crate::settings::Events;
use crate::{Args, Command, Outcome};

/// How many keys are prefetched together: enough to overlap their cache misses, few enough that
/// the first are still cached when their turn comes.
const PREFETCH_WINDOW: usize = 32;

impl Context<'_> {
    /// Looks a key up for a read, which counts as a hit or a miss.
    #[inline]
    pub(crate) fn read(&self, key: &[u8]) -> Option<&Item> {
        let shard = self.locate(key);
        let item = self.live_item(shard, key);
        let stats = &self.shards[shard].stats;
        if item.is_some() {
            stats.hits.update(|hits| hits + 1);
        } else {
            stats.misses.update(|misses| misses + 1);
            if self
                .settings
                .notify_keyspace_events
                .contains(Events::KEY_MISS)
            {
                self.seen
                    .borrow_mut()
                    .push(Seen::Miss((self.caller.db, key.into())));
            }
        }
        item
    }

    /// Looks a key up without counting it, as write commands do.
    #[inline]
    pub(crate) fn peek(&self, key: &[u8]) -> Option<&Item> {
        self.live_item(self.locate(key), key)
    }

    /// Reads a key that must hold a `T` if it exists.
    #[inline]
    pub(crate) fn get<T: Value>(&self, key: &[u8]) -> Outcome<Option<&T>> {
        self.read(key).map(Item::get).transpose()
    }

    /// Reads a key that must hold a string if it exists.
    #[inline]
    pub(crate) fn get_string(&self, key: &[u8]) -> Outcome<Option<&[u8]>> {
        self.read(key).map(Item::as_string).transpose()
    }

    #[inline]
    fn live_item(&self, shard: usize, key: &[u8]) -> Option<&Item> {
        self.keys(shard)
            .table()
            .get(key)
            .filter(|item| self.is_live(item))
    }

    /// False for an expired item of the selected database, which is then removed at the next chance.
    #[inline]
    pub(crate) fn is_live(&self, item: &Item) -> bool {
        let expired = item.is_expired(self.now);
        if expired {
            self.seen
                .borrow_mut()
                .push(Seen::Expired((self.caller.db, item.key().into())));
        }
        !expired
    }

    /// Starts loading the keys of the next few calls, each given with its database if it is a
    /// command, and returns how many calls that covered.
    pub fn prefetch<'r>(
        &self,
        calls: impl Iterator<Item = Option<(u16, &'static Command, Args<'r>)>>,
    ) -> usize {
        let mut lookups = ArrayVec::<_, { 4 * PREFETCH_WINDOW }>::new();
        let mut deeper = ArrayVec::<_, PREFETCH_WINDOW>::new();
        let mut covered = 0;
        for call in calls {
            covered += 1;
            let Some((db, command, args)) = call else {
                continue;
            };
            let mut prefetcher = command.prefetcher;
            command.for_each_key(args, |index| {
                if !lookups.is_full() {
                    let table = self.shards[self.locate(args[index])].keys(db).table();
                    let hash = table.hash(args[index]);
                    table.prefetch_bucket(hash);
                    lookups.push((table, hash));
                    deeper.extend(
                        prefetcher
                            .take()
                            .map(|prefetcher| (prefetcher, table, args[index], args)),
                    );
                }
            });
            if lookups.len() >= PREFETCH_WINDOW {
                break;
            }
        }
        for (table, hash) in lookups {
            table.prefetch_entry(hash);
        }
        let deeper: ArrayVec<_, PREFETCH_WINDOW> = deeper
            .into_iter()
            .filter_map(|(prefetcher, table, key, args)| Some((prefetcher, table.get(key)?, args)))
            .collect();
        for stage in 0..2 {
            deeper
                .iter()
                .for_each(|(prefetcher, item, args)| prefetcher(item, args, stage));
        }
        covered
    }
}
