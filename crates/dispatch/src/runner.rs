//! Executes parts. One with a script gets a stack of its own, so that a long script can pause, with
//! its shards still held, while the thread answers BUSY, SCRIPT KILL and requests for other shards.

use std::rc::Rc;
use std::sync::Arc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use slotwise_engine::SharedState;

use crate::Shards;
use crate::part::Part;

/// Reserved, not committed. Lua begins no call past the middle, and its libraries need less than half.
const SCRIPT_STACK_SIZE: usize = 16 << 20;

type Script = Coroutine<(), (), Box<Part>, DefaultStack>;

pub(crate) struct Runner {
    /// Scripts clone the `Rc`, so that threads do not contend for the `Arc`'s count.
    #[expect(clippy::redundant_allocation)]
    shards: Rc<Arc<Shards>>,
    rng: fastrand::Rng,
    spare_stacks: Vec<DefaultStack>,
    /// Each holds a shard, so there are never more of these than shards.
    paused: Vec<Script>,
}

impl Runner {
    pub(crate) fn new(shards: Arc<Shards>, seed: u64) -> Self {
        Self {
            shards: Rc::new(shards),
            rng: fastrand::Rng::with_seed(seed),
            spare_stacks: Vec::new(),
            paused: Vec::new(),
        }
    }

    pub(crate) fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Returns the part when it is done, which for a long script is only from a later [`resume`](Self::resume).
    pub(crate) fn run(
        &mut self,
        mut part: Box<Part>,
        shared: &Arc<SharedState>,
    ) -> Option<Box<Part>> {
        let seed = self.rng.u64(..);
        if !part.has_script {
            part.execute(&self.shards, shared, seed, &|| {});
            return Some(part);
        }
        let stack = self
            .spare_stacks
            .pop()
            .unwrap_or_else(|| DefaultStack::new(SCRIPT_STACK_SIZE).expect("out of memory"));
        let (shards, shared) = (Rc::clone(&self.shards), Arc::clone(shared));
        self.step(Coroutine::with_stack(stack, move |yielder, ()| {
            part.execute(&shards, &shared, seed, &|| yielder.suspend(()));
            part
        }))
    }

    /// Gives each paused script another slice of time, and returns the parts that are then done.
    #[expect(clippy::vec_box, reason = "parts travel between threads as boxes")]
    pub(crate) fn resume(&mut self) -> Vec<Box<Part>> {
        std::mem::take(&mut self.paused)
            .into_iter()
            .filter_map(|script| self.step(script))
            .collect()
    }

    fn step(&mut self, mut script: Script) -> Option<Box<Part>> {
        match script.resume(()) {
            CoroutineResult::Yield(()) => {
                self.paused.push(script);
                None
            }
            CoroutineResult::Return(part) => {
                self.spare_stacks.push(script.into_stack());
                Some(part)
            }
        }
    }
}
