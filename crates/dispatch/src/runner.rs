//! Executes parts. A part with a script, a search or a MIGRATE, or one that may need [room](crate::room), gets a
//! stack of its own. So it can wait, with its shards still held, while the thread answers BUSY,
//! SCRIPT KILL and requests for other shards. While heavy commands go to deputies, so does any part of a run.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use slotwise_engine::{Shard, ShardSet, SharedState};

use crate::execute::execute;
use crate::part::Part;
use crate::scheduler::{PartScheduler, Suspension, Thread};
use crate::shards::Shards;

/// Reserved, not committed. Lua begins no call past the middle, and its libraries need less than half.
const SCRIPT_STACK_SIZE: usize = 16 << 20;

/// A part on a stack of its own.
type Suspended = Coroutine<Option<Box<Shard>>, Suspension, Box<Part>, DefaultStack>;

pub(crate) struct Runner {
    /// Scripts clone the `Rc`, so that threads do not contend for the count of the `Arc` in it.
    thread: Rc<Thread>,
    pub(crate) rng: fastrand::Rng,
    spare_stacks: Vec<DefaultStack>,
    /// Each holds a shard, so there are never more of these than shards.
    paused: Vec<Suspended>,
    /// These hold shards too, and cost nothing until they are woken.
    sleeping: Vec<Suspended>,
    /// The roaming script, while it waits for a shard.
    awaiting_shard: Option<Suspended>,
}

impl Runner {
    pub(crate) fn new(shards: Arc<Shards>, worker: usize, seed: u64) -> Self {
        Self {
            thread: Rc::new(Thread {
                shards,
                worker,
                micros: Cell::new(0),
                to_visit: Cell::default(),
                delegates: Cell::new(false),
            }),
            rng: fastrand::Rng::with_seed(seed),
            spare_stacks: Vec::new(),
            paused: Vec::new(),
            sleeping: Vec::new(),
            awaiting_shard: None,
        }
    }

    pub(crate) fn delegate(&self, delegates: bool) {
        self.thread.delegates.set(delegates);
    }

    pub(crate) fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Has the next tick resume the sleeping parts. Those that are still waiting go back to sleep.
    pub(crate) fn wake_sleepers(&mut self) {
        self.paused.append(&mut self.sleeping);
    }

    /// The inboxes that scripts have left work in since the last call.
    #[inline]
    pub(crate) fn take_visits(&self) -> ShardSet {
        self.thread.to_visit.take()
    }

    /// Returns the part if it is done. Otherwise a later [`resume`](Self::resume) or
    /// [`lend`](Self::lend) does.
    pub(crate) fn run(
        &mut self,
        mut part: Box<Part>,
        shared: &Arc<SharedState>,
    ) -> Option<Box<Part>> {
        let seed = self.rng.u64(..);
        let may_delegate = self.thread.delegates.get() && part.epoch.is_some();
        if !may_delegate && !part.needs_stack() {
            execute(&mut part, &self.thread.shards.server, shared, seed, None);
            return Some(part);
        }
        let stack = self
            .spare_stacks
            .pop()
            .unwrap_or_else(|| DefaultStack::new(SCRIPT_STACK_SIZE).expect("out of memory"));
        let (thread, shared) = (Rc::clone(&self.thread), Arc::clone(shared));
        let script = Coroutine::with_stack(stack, move |yielder, _| {
            let scheduler = PartScheduler::new(&thread, yielder, &part);
            execute(&mut part, &thread.shards.server, &shared, seed, Some(&scheduler));
            // Clients are also woken outside the part's calls, and their commands may have paused.
            scheduler.end_pause(&mut part.retracted);
            part.numbers.append(&mut scheduler.numbers.borrow_mut());
            part
        });
        self.step(script, None)
    }

    /// Begins a tick. Gives each paused part another slice of time, and returns the parts that are
    /// then done.
    #[expect(clippy::vec_box, reason = "parts travel between threads as boxes")]
    pub(crate) fn resume(&mut self, micros: u64) -> Vec<Box<Part>> {
        self.thread.micros.set(micros);
        let paused = std::mem::take(&mut self.paused);
        paused.into_iter().filter_map(|script| self.step(script, None)).collect()
    }

    /// Gives the roaming script the shard that it waits for.
    pub(crate) fn lend(&mut self, shard: Box<Shard>) -> Option<Box<Part>> {
        let script = self.awaiting_shard.take().expect("the script has asked for the shard");
        self.step(script, Some(shard))
    }

    fn step(&mut self, mut script: Suspended, shard: Option<Box<Shard>>) -> Option<Box<Part>> {
        match script.resume(shard) {
            CoroutineResult::Yield(Suspension::Pause) => self.paused.push(script),
            CoroutineResult::Yield(Suspension::Sleep) => self.sleeping.push(script),
            CoroutineResult::Yield(Suspension::AwaitShard) => self.awaiting_shard = Some(script),
            CoroutineResult::Return(part) => {
                self.spare_stacks.push(script.into_stack());
                return Some(part);
            }
        }
        None
    }
}
