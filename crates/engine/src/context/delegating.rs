//! Keeping slow commands off a thread that serves other threads' connections.
//!
//! While its scheduler [delegates](super::Scheduler::delegates), a context estimates the [`Effort`] of
//! each call. A heavy call runs on a *deputy*, a thread that serves no connection. The work that has
//! made the call sleeps meanwhile, with its shards still held, as a script does while it pauses. Many
//! lighter calls in a row pause once a millisecond.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Context;
use crate::keyspace::Item;
use crate::{Args, Command, Effort, Flags, Reach};

/// A call of so many steps takes from a fifth of a millisecond to a few, and is worth a deputy.
const HEAVY: usize = 32 * 1024;
/// Fewer steps than this need no closer estimate.
const LIGHT: usize = 256;
const STEPS_PER_READING: usize = 4096;
const SLICE_NANOS: u64 = 1_000_000;
const ELEMENTS_PER_BLOCK: usize = 256;
/// For arguments that a command may have to parse, such as a document.
const ARGUMENT_BYTES_PER_STEP: usize = 16;

#[derive(Default)]
pub(super) struct Pace {
    pub(super) delegates: bool,
    /// The steps since the clock was last read.
    steps: usize,
    /// The first reading of the clock since the last pause.
    slice_began: Option<u64>,
}

impl Pace {
    pub(super) fn new(delegates: bool) -> Self {
        Self { delegates, ..Self::default() }
    }
}

impl Context<'_> {
    /// Runs `work`, which is a call or its map, here or on a deputy.
    #[inline(always)]
    pub(crate) fn run_by_effort<T: Send>(
        &mut self,
        command: &Command,
        args: Args,
        work: impl FnOnce(&mut Self) -> T + Send,
    ) -> T {
        let is_light = matches!(command.effort, Effort::Brief) && args.len() < LIGHT;
        if self.pace.delegates && !is_light && self.needs_deputy(command, args) {
            self.delegate(work)
        } else {
            work(self)
        }
    }

    /// If not, pauses if it is time for that.
    #[inline(never)]
    fn needs_deputy(&mut self, command: &Command, args: Args) -> bool {
        if command.flags.intersects(Flags::NEVER_DELEGATED) {
            return false;
        }
        let steps = self.prefetch_batch.keeping_hints(|| self.effort_of(command, args));
        let steps = steps.saturating_add(args.len());
        if steps >= HEAVY {
            return self.scheduler().is_some_and(|scheduler| scheduler.delegates());
        }
        self.pace.steps += steps;
        // A script pauses by itself.
        if self.pace.steps >= STEPS_PER_READING && !self.caller.in_script() {
            let now = self.server.platform.nanos();
            self.pace.steps = 0;
            if now.saturating_sub(*self.pace.slice_began.get_or_insert(now)) >= SLICE_NANOS {
                self.pace.slice_began = None;
                self.pause();
            }
        }
        false
    }

    fn effort_of(&self, command: &Command, args: Args) -> usize {
        let whole = || {
            if matches!(command.reach, Reach::Gather) {
                return self.key_tables().map(|table| table.len()).sum();
            }
            let mut sum = 0_usize;
            command.for_each_key(args, |key| sum = sum.saturating_add(self.weight_of(args[key])));
            sum
        };
        match command.effort {
            Effort::Brief => 0,
            Effort::Whole => {
                let bytes: usize = args.iter().map(|arg| arg.len()).sum();
                whole().saturating_add(bytes / ARGUMENT_BYTES_PER_STEP)
            }
            Effort::AtMost(bound) => match bound(args).unwrap_or(usize::MAX) {
                bound @ ..LIGHT => bound,
                bound => bound.min(whole()),
            },
            Effort::Blocks => whole() / ELEMENTS_PER_BLOCK,
            Effort::Intersection => {
                let (mut lightest, mut sources) = (usize::MAX, 0);
                command.for_each_key(args, |key| {
                    let weight = self.weight_of(args[key]);
                    if key > 1 || !command.flags.contains(Flags::WRITE) {
                        (lightest, sources) = (lightest.min(weight), sources + 1);
                    }
                });
                lightest.saturating_mul(sources)
            }
            Effort::Custom(estimate) => estimate(self, args),
        }
    }

    /// Looks a key up ahead of its command, as for an estimate of [`Effort`]. That leaves no trace, and may find an expired key.
    #[inline]
    pub fn glimpse(&self, key: &[u8]) -> Option<&Item> {
        let shard = match self.shards.len() {
            1 => 0,
            _ => Some(self.shard_of(key))
                .filter(|&shard| self.held.contains(shard))
                .map(|shard| self.held.rank(shard))?,
        };
        self.keys(shard).table().get_hinted(key, self.prefetch_batch.next_hint())
    }

    #[inline]
    pub(crate) fn weight_of(&self, key: &[u8]) -> usize {
        self.glimpse(key).and_then(Item::value).map_or(0, |value| value.weight())
    }

    #[cold]
    #[inline(never)]
    fn delegate<T: Send>(&mut self, work: impl FnOnce(&mut Self) -> T + Send) -> T {
        let (mut work, mut result) = (Some(work), None);
        self.run_on_deputy(&mut |ctx| result = work.take().map(|work| work(ctx)));
        result.expect("the deputy has done the work")
    }

    /// The scheduler belongs to this thread, so the work does without it.
    fn run_on_deputy(&mut self, work: &mut (dyn FnMut(&mut Self) + Send)) {
        let wrapped = self.scheduler.take().expect("only a scheduler delegates");
        let scheduler = *wrapped;
        (self.pace, self.deputys_clock) = (Pace::default(), scheduler.portable_clock());
        let (server, shard, position) = (self.server, self.shards[0].index, self.position);
        let (is_done, waker) = (AtomicBool::new(false), scheduler.waker());
        server.platform.delegate(
            shard,
            &mut || {
                work(self);
                is_done.store(true, Release);
                waker.wake_by_ref();
            },
            &mut || {
                scheduler.sleep(position);
                while !is_done.load(Acquire) {
                    scheduler.sleep(position);
                }
            },
        );
        (self.scheduler, self.pace, self.deputys_clock) = (Some(wrapped), Pace::new(true), None);
    }
}
