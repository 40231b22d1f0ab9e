//! Searches share their thread. After a slice of time they pause, with the key's shard still held,
//! and the thread serves its connections and other shards.

use std::cell::Cell;
use std::time::{Duration, Instant};

use slotwise_engine::Context;

const TIME_SLICE: Duration = Duration::from_millis(1);
/// A step takes about a microsecond, and reading the clock a few percent of that.
const STEPS_PER_READING: u32 = 16;

thread_local! {
    /// The time that commands have searched since the last pause, so that a pipeline of short
    /// searches pauses like one long search.
    static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(super) struct Pace {
    last_reading: Cell<Instant>,
    steps: Cell<u32>,
}

impl Pace {
    pub(super) fn begin() -> Self {
        Self { last_reading: Cell::new(Instant::now()), steps: Cell::new(0) }
    }

    #[inline]
    pub(super) fn step(&self, ctx: &Context) {
        self.steps.update(|steps| steps.wrapping_add(1));
        if self.steps.get().is_multiple_of(STEPS_PER_READING) {
            self.pause_if_due(ctx);
        }
    }

    pub(super) fn pause_if_due(&self, ctx: &Context) {
        let now = Instant::now();
        SPENT.set(SPENT.get() + (now - self.last_reading.replace(now)));
        if SPENT.get() >= TIME_SLICE {
            SPENT.set(Duration::ZERO);
            ctx.pause();
            self.last_reading.set(Instant::now());
        }
    }
}
