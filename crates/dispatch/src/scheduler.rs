//! How a part with a stack of its own waits: for its thread's other work, or for one more shard.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Wake, Waker};

use corosensei::Yielder;
use slotwise_buffers::Working;
use slotwise_engine::{PortableClock, Position, Scheduler, Shard, ShardSet};

use crate::message::Mail;
use crate::part::{Mode, Number, Origin, Part};
use crate::shards::Shards;

/// What a worker shares with the parts that are suspended in its thread.
pub(crate) struct Thread {
    pub(crate) shards: Arc<Shards>,
    pub(crate) worker: usize,
    /// The time of the current tick.
    pub(crate) micros: Cell<u64>,
    /// The inboxes that the worker must visit on the parts' behalf.
    pub(crate) to_visit: Cell<ShardSet>,
    /// See [`Worker::delegate`](crate::Worker::delegate).
    pub(crate) delegates: Cell<bool>,
}

/// Why a part has suspended itself.
pub(crate) enum Suspension {
    Pause,
    /// It waits for a [`Mail::Alarm`].
    Sleep,
    /// It must be resumed with the shard that it has asked for.
    AwaitShard,
}

/// Wakes a worker's sleeping parts, from any thread.
struct Alarm {
    shards: Arc<Shards>,
    worker: usize,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.shards.mailboxes[self.worker].post(Mail::Alarm);
    }
}

pub(crate) struct PartScheduler<'a> {
    thread: &'a Thread,
    yielder: &'a Yielder<Option<Box<Shard>>, Suspension>,
    origin: Origin,
    roams: bool,
    held: Cell<ShardSet>,
    /// The held shards whose inboxes are marked with the running call's pause.
    paused: Cell<ShardSet>,
    /// The part's places on the shards that it has taken while roaming.
    pub(crate) numbers: RefCell<Vec<Number>>,
    /// The latest time of the work before the part on those shards. The shared clock has only milliseconds.
    last_micros: Cell<u64>,
}

impl<'a> PartScheduler<'a> {
    pub(crate) fn new(
        thread: &'a Thread,
        yielder: &'a Yielder<Option<Box<Shard>>, Suspension>,
        part: &Part,
    ) -> Self {
        Self {
            thread,
            yielder,
            origin: part.origin,
            roams: part.mode == Mode::Roaming,
            held: Cell::new(part.wanted),
            paused: Cell::new(ShardSet::EMPTY),
            numbers: RefCell::default(),
            last_micros: Cell::new(0),
        }
    }

    pub(crate) fn shards(&self) -> &Shards {
        &self.thread.shards
    }

    /// The time of the thread's current tick.
    pub(crate) fn micros(&self) -> u64 {
        self.thread.micros.get()
    }

    /// The earliest time that a roaming part can be given.
    fn earliest_time(&self) -> u64 {
        self.thread.micros.get().max(self.last_micros.get())
    }

    fn suspend(&self, reason: Suspension) -> Option<Box<Shard>> {
        Working::interrupt(|| self.yielder.suspend(reason))
    }

    /// The units after `unit` may be retracted meanwhile. None may be while deferred keys are served ahead of the
    /// first call, since the part has the run's session and makes that call regardless.
    fn mark_pause(&self, unit: u32) {
        let unit = if unit == Position::default().unit { u32::MAX } else { unit };
        let unmarked = self.held.get().without(self.paused.replace(self.held.get()));
        self.thread.shards.begin_pause(unmarked, self.origin, unit);
    }

    /// Follows each call. If the call has paused, adds the units that were retracted meanwhile.
    #[inline]
    pub(crate) fn end_pause(&self, retracted: &mut Vec<Range<u32>>) {
        if !self.paused.get().is_empty() {
            let Thread { shards, worker, micros, .. } = self.thread;
            let paused = self.paused.take();
            retracted.extend(
                self.visiting(|to_visit| shards.end_pause(paused, *worker, micros.get(), to_visit)),
            );
        }
    }

    fn visiting<T>(&self, work: impl FnOnce(&mut ShardSet) -> T) -> T {
        let mut to_visit = self.thread.to_visit.get();
        let result = work(&mut to_visit);
        self.thread.to_visit.set(to_visit);
        result
    }
}

impl Scheduler for PartScheduler<'_> {
    fn pause(&self, position: Position) {
        self.mark_pause(position.unit);
        self.suspend(Suspension::Pause);
    }

    fn sleep(&self, position: Position) {
        self.mark_pause(position.unit);
        self.suspend(Suspension::Sleep);
    }

    fn waker(&self) -> Waker {
        Arc::new(Alarm { shards: Arc::clone(&self.thread.shards), worker: self.thread.worker })
            .into()
    }

    fn roams(&self) -> bool {
        self.roams
    }

    fn borrow(&self, shard: usize) -> Box<Shard> {
        let Thread { shards, worker, .. } = self.thread;
        let (number, last_micros, idle) =
            self.visiting(|to_visit| shards.ask_for_shard(shard, *worker, to_visit));
        self.numbers.borrow_mut().push(number);
        self.last_micros.update(|micros| micros.max(last_micros));
        let lent = idle.or_else(|| {
            // Waiting for a long script is as bad for others as being one.
            if shards.stalled().contains(shard) {
                self.mark_pause(u32::MAX);
            }
            self.suspend(Suspension::AwaitShard)
        });
        self.held.update(|held| held | ShardSet::only(shard));
        lent.expect("the part is resumed with its shard")
    }

    fn fix_time(&self) -> u64 {
        self.thread.shards.pin_clock(self.earliest_time())
    }

    fn delegates(&self) -> bool {
        self.thread.delegates.get()
    }

    fn portable_clock(&self) -> Option<PortableClock> {
        let (shards, micros) = (Arc::clone(&self.thread.shards), self.earliest_time());
        Some(Box::new(move || shards.pin_clock(micros)))
    }
}
