//! Work that can wait in its middle: a long script pauses, and a *roaming* unit takes shards as it
//! comes to need them.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};

use super::Context;
use super::lookahead::address_of;
use crate::{Args, Command, Position, Shard, ShardSet};

/// The dispatcher, as work with a stack of its own sees it.
pub trait Scheduler {
    /// Lets the thread do other work for a moment, with the shards still held.
    fn pause(&self, position: Position);

    /// As [`pause`](Self::pause), until a [`waker`](Self::waker) is woken. The work may go on sooner.
    fn sleep(&self, position: Position);

    fn waker(&self) -> Waker;

    /// Whether the work may call the two methods below.
    fn roams(&self) -> bool;

    /// Waits for one more shard.
    fn borrow(&self, shard: usize) -> Box<Shard>;

    /// A Unix time in microseconds that no shard's clock passes until the work has ended.
    fn fix_time(&self) -> u64;

    /// Whether heavy commands are to run on a deputy, while the work sleeps.
    fn delegates(&self) -> bool {
        false
    }

    /// [`fix_time`](Self::fix_time), for a deputy to call. Work that roams and delegates needs this.
    fn portable_clock(&self) -> Option<PortableClock> {
        None
    }
}

pub type PortableClock = Box<dyn Fn() -> u64 + Send>;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl<'a> Context<'a> {
    #[inline]
    pub(super) fn scheduler(&self) -> Option<&'a dyn Scheduler> {
        self.scheduler.as_deref().copied()
    }

    /// Lets the thread serve its connections for a moment. For commands flagged `SCRIPT` or `PAUSES`.
    pub fn pause(&self) {
        if let Some(scheduler) = self.scheduler() {
            scheduler.pause(self.position);
        }
    }

    /// Waits with the shards still held. The thread does other work meanwhile, if the command may
    /// [`pause`](Self::pause).
    pub fn wait_for<T>(&self, future: impl Future<Output = T>) -> T {
        let unpark = || Arc::new(Unpark(thread::current())).into();
        let (mut future, waker) =
            (pin!(future), self.scheduler().map_or_else(unpark, Scheduler::waker));
        loop {
            match (future.as_mut().poll(&mut task::Context::from_waker(&waker)), self.scheduler()) {
                (Poll::Ready(output), _) => return output,
                (Poll::Pending, Some(scheduler)) => scheduler.sleep(self.position),
                (Poll::Pending, None) => thread::park(),
            }
        }
    }

    #[inline]
    pub fn is_roaming(&self) -> bool {
        self.is_roaming
    }

    /// Takes the shards that a command needs. False if some are not held, and the unit does not
    /// roam. Scripts must ask before they [`call`](Self::call).
    pub fn acquire_for(&mut self, command: &Command, args: Args) -> bool {
        if let Some(shard) = command.confining_key(args).and_then(|key| self.noted_shard(key)) {
            return self.acquire(ShardSet::only(shard));
        }
        let server = self.server;
        let route = command.route_without_links(server, &self.shared, args);
        self.acquire(command.whole_shards(route, server, args))
            && (self.holds_links(command, args) || self.acquire(server.all_shards()))
    }

    /// Spares a script's next command from working out the shard of `key`, its first argument. The script keeps
    /// `note` with the key, and 0 there means unknown. [`forget_script_key`](Self::forget_script_key) must follow
    /// the command.
    #[inline]
    pub fn note_script_key(&mut self, key: &[u8], note: &Cell<u8>) {
        if self.shards.len() > 1 || self.is_roaming {
            if note.get() == 0 {
                note.set(self.server.shard_of(key) as u8 + 1);
            }
            self.script_key = Some((address_of(key), usize::from(note.get() - 1)));
        }
    }

    #[inline]
    pub fn forget_script_key(&mut self) {
        self.script_key = None;
    }

    #[inline]
    pub(super) fn noted_shard(&self, key: &[u8]) -> Option<usize> {
        let (place, shard) = self.script_key?;
        (place == address_of(key)).then_some(shard)
    }

    /// Taking a shard changes the positions that [`locate`](Self::locate) has given.
    #[inline]
    pub(super) fn acquire(&mut self, wanted: ShardSet) -> bool {
        let missing = wanted.without(self.held);
        if !missing.is_empty()
            && self.is_roaming
            && let Some(scheduler) = self.scheduler()
        {
            for shard in missing.iter() {
                let position = self.held.rank(shard);
                self.shards.insert(position, scheduler.borrow(shard));
                self.prefetch_batch.note_new_shard(position);
                self.held |= ShardSet::only(shard);
            }
        }
        self.held.covers(wanted)
    }

    #[inline]
    pub(super) fn time(&self) -> (u64, u64) {
        self.time.get().unwrap_or_else(|| self.fix_time())
    }

    #[cold]
    fn fix_time(&self) -> (u64, u64) {
        let fixed = match &self.deputys_clock {
            Some(fix_time) => fix_time(),
            None => self.scheduler().expect("the unit roams").fix_time(),
        };
        let micros = fixed.max(self.start_micros);
        self.time.set(Some((micros, micros / 1000)));
        (micros, micros / 1000)
    }
}
