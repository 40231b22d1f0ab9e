//! Work that can wait in its middle: a long script pauses, and a *roaming* unit takes shards as it
//! comes to need them.

use super::Context;
use crate::{Args, Command, Position, Shard, ShardSet};

/// The dispatcher, as work with a stack of its own sees it.
pub trait Scheduler {
    /// Lets the thread do other work for a moment, with the shards still held.
    fn pause(&self, position: Position);

    /// Whether the work may call the two methods below.
    fn roams(&self) -> bool;

    /// Waits for one more shard.
    fn borrow(&self, shard: usize) -> Box<Shard>;

    /// A Unix time in microseconds that no shard's clock passes until the work has ended.
    fn fix_time(&self) -> u64;
}

impl Context<'_> {
    /// Lets the thread serve its connections for a moment. For commands flagged `SCRIPT` or `PAUSES`.
    pub fn pause(&self) {
        if let Some(scheduler) = self.scheduler {
            scheduler.pause(self.position);
        }
    }

    #[inline]
    pub fn is_roaming(&self) -> bool {
        self.is_roaming
    }

    /// Takes the shards that a command needs. False if some are not held, and the unit does not
    /// roam. Scripts must ask before they [`call`](Self::call).
    pub fn acquire_for(&mut self, command: &Command, args: Args) -> bool {
        let server = self.server;
        let route = command.route_without_links(server, &self.shared, args);
        self.acquire(command.whole_shards(route, server, args))
            && (self.holds_links(command, args) || self.acquire(server.all_shards()))
    }

    /// Taking a shard changes the positions that [`locate`](Self::locate) has given.
    #[inline]
    pub(super) fn acquire(&mut self, wanted: ShardSet) -> bool {
        let missing = wanted.without(self.held);
        if let Some(scheduler) = self.scheduler.filter(|_| self.is_roaming) {
            for shard in missing.iter() {
                let position = self.held.rank(shard);
                self.shards.insert(position, scheduler.borrow(shard));
                self.prefetch_batch.note_new_shard(position);
                self.held |= ShardSet::only(shard);
            }
        }
        self.is_roaming || missing.is_empty()
    }

    #[inline]
    pub(super) fn time(&self) -> (u64, u64) {
        self.time.get().unwrap_or_else(|| self.fix_time())
    }

    #[cold]
    fn fix_time(&self) -> (u64, u64) {
        let micros = self.scheduler.expect("the unit roams").fix_time().max(self.start_micros);
        self.time.set(Some((micros, micros / 1000)));
        (micros, micros / 1000)
    }
}
