//! How busy one thread is, in short windows of time.

use std::ops::Range;
use std::time::Duration;

use crate::platform::thread_cpu_time;

const WINDOW: Duration = Duration::from_millis(20);
/// With this many reads a second, a thread can spend a few percent of its core on waking up.
const LIVELY_RATE: f64 = 2000.0;
/// How long a thread counts as lively after it last was.
const LIVELY_FOR: Duration = Duration::from_secs(2);

/// What a thread has done in a stretch of time.
#[derive(Default)]
pub(super) struct Window {
    pub(super) length: Duration,
    pub(super) cpu: Duration,
    pub(super) ticks: u32,
    pub(super) longest_tick: Duration,
}

/// Its times are Unix times, which the ticker reads anyway.
pub(super) struct Meter {
    start: Duration,
    cpu_at_start: Duration,
    window: Window,
    reads: u32,
    lively_at: Duration,
}

impl Meter {
    pub(super) fn new(start: Duration) -> Self {
        Self {
            start,
            cpu_at_start: thread_cpu_time(),
            window: Window::default(),
            reads: 0,
            lively_at: Duration::ZERO,
        }
    }

    #[inline]
    pub(super) fn count_read(&mut self) {
        self.reads += 1;
    }

    /// Returns the window that the tick ends, if it ends one.
    #[inline]
    pub(super) fn count_tick(&mut self, tick: Range<Duration>) -> Option<Window> {
        let window = &mut self.window;
        window.ticks += 1;
        window.longest_tick = window.longest_tick.max(tick.end.saturating_sub(tick.start));
        (tick.end.abs_diff(self.start) >= WINDOW).then(|| self.end_window(tick.end))
    }

    #[cold]
    fn end_window(&mut self, end: Duration) -> Window {
        let (ended, lively_at) = (std::mem::replace(self, Self::new(end)), &mut self.lively_at);
        let length = end.abs_diff(ended.start);
        let is_lively = f64::from(ended.reads) >= LIVELY_RATE * length.as_secs_f64();
        *lively_at = if is_lively { end } else { ended.lively_at };
        let cpu = self.cpu_at_start.saturating_sub(ended.cpu_at_start);
        // A tick that the system has interrupted was not slow.
        Window { length, cpu, longest_tick: ended.window.longest_tick.min(cpu), ..ended.window }
    }

    pub(super) fn expect_liveliness(&mut self) {
        self.lively_at = self.start;
    }

    /// Whether the thread has lately woken up often enough for that to be worth saving.
    pub(super) fn is_lively(&self) -> bool {
        self.start.abs_diff(self.lively_at) < LIVELY_FOR
    }
}
