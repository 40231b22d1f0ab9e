//! Keeping to `maxmemory` in the middle of a part.
//!
//! Planning has seen the memory as it was before the part, and one short command can add any amount. So
//! a unit that could add data first looks for *room*. Over the limit, the part pauses until eviction has
//! made some. Then the data passes the limit by at most one unit a shard.

use slotwise_config::Policy;
use slotwise_engine::{CallTimer, Caller, DispatchContext, Heap, Position, Scheduler, ShardSet};

use crate::scheduler::PartScheduler;
use crate::shards::{EVICTION_STEP, Shards};

/// A thread adds no more data than this before it reads the other threads' counts again.
const MAX_ALLOWANCE: usize = 32 * 1024;
/// Other shards may have better victims, but may also be waiting for this part. After so many pauses, the
/// part's own shards evict.
const MAX_PAUSES: usize = 8;
/// For how many microseconds in all a part waits for room that its own shards cannot make.
const PATIENCE: u64 = 100_000;

pub(crate) struct Room<'a> {
    scheduler: &'a PartScheduler<'a>,
    shards: &'a Shards,
    heap: &'a dyn Heap,
    /// There is room while the thread's [own data](Heap::own_data) is below this.
    allowed: isize,
    /// When the part first lacked room.
    waiting_since: Option<u64>,
}

impl<'a> Room<'a> {
    pub(crate) fn new(scheduler: &'a PartScheduler<'a>) -> Self {
        let shards = scheduler.shards();
        Self {
            scheduler,
            shards,
            heap: shards.server.heap(),
            allowed: isize::MIN,
            waiting_since: None,
        }
    }

    #[inline]
    pub(crate) fn is_certain(&self) -> bool {
        self.heap.own_data() < self.allowed
    }

    /// Comes before the unit at `position`. False if there is no room, and eviction can make none.
    pub(crate) fn find(
        &mut self,
        ctx: &mut DispatchContext,
        position: Position,
        timer: &mut CallTimer,
    ) -> bool {
        let server = &self.shards.server;
        match server.free_memory(ctx.shared()) {
            Ok(free) => {
                let allowance = (free / server.shard_count()).min(MAX_ALLOWANCE);
                self.allowed = self.heap.own_data() + allowance as isize;
                true
            }
            Err(excess) => {
                // Eviction is no part of the unit, nor its caller's doing.
                timer.stop(ctx);
                let caller = ctx.caller();
                ctx.set_caller(Caller::default());
                ctx.set_position(Position { unit: position.unit - 1, call: Position::AFTERMATH });
                self.allowed = isize::MIN;
                let has_room = self.make(ctx, position, excess);
                ctx.set_position(position);
                ctx.set_caller(caller);
                has_room
            }
        }
    }

    /// Having freed the `debt` is enough, or other shards' writes could keep the part waiting for ever.
    #[cold]
    fn make(&mut self, ctx: &mut DispatchContext, position: Position, mut debt: usize) -> bool {
        let Shards { server, victims, .. } = self.shards;
        let mut pauses = 0;
        victims.set_full(true);
        loop {
            ctx.judge_new_victims();
            ctx.shards().for_each(|shard| victims.publish(shard));
            let held: ShardSet = ctx.shards().map(|shard| shard.index()).collect();
            let (own, all) = (victims.supply(held), victims.supply(server.all_shards()));
            let is_disposing = self.heap.pending_frees() > 0;
            // Measured last, or memory could be counted that has been freed since the others were read.
            if debt == 0 || server.excess_memory(ctx.shared()) == 0 {
                return true;
            } else if server.retains_flushed_tables() {
                // Planning admits one unit at a time meanwhile, and no key must go for those tables.
                return true;
            } else if is_disposing {
                // The thread that frees needs no shard, so this ends.
                self.scheduler.pause(position);
                continue;
            }
            let now = self.scheduler.micros();
            let is_patient = now.abs_diff(*self.waiting_since.get_or_insert(now)) < PATIENCE;
            let (settings, rng) = (ctx.settings(), &mut ctx.rng());
            let victim_shard = if all.keys == 0 {
                // A shard that is in the middle of a part has not published its new keys yet.
                return matches!(settings.maxmemory_policy, Policy::AllKeys(_));
            } else if own.promised > 0 || pauses >= MAX_PAUSES || !is_patient {
                own.choose(settings, rng)
            } else {
                all.choose(settings, rng).filter(|&shard| pauses == 0 && held.contains(shard))
            };
            match victim_shard.map_or(0, |shard| ctx.evict(shard, debt.min(EVICTION_STEP))) {
                0 if !is_patient => return true,
                0 => {
                    self.scheduler.pause(position);
                    pauses += 1;
                }
                freed => {
                    debt = debt.saturating_sub(freed);
                    ctx.serve_ready_keys();
                }
            }
        }
    }
}
