//! How many threads serve the connections that send few requests at a time.
//!
//! Waking a thread costs more than such requests do, and a thread with many connections finds
//! several requests at each wake-up. So under a light load these connections are *packed* onto the first
//! few threads, their *hosts*. They spread over all threads at the first sign that this makes them wait,
//! and are packed again only slowly.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::meter::Window;

/// The share of a core that packing aims to give each host.
const TARGET_LOAD: f64 = 0.5;
/// A host that uses this share of a core is saturated. It gets help if the machine has as much to spare.
const SATURATED: f64 = 0.75;
/// The system counts idle time in steps of 10 ms, so it takes this long to tell.
const SATURATED_FOR: Duration = Duration::from_millis(80);
/// With this much work for each tick, requests are queueing. Idle cores or not, the host gets help.
const LONG_TURN: Duration = Duration::from_millis(1);
/// A host's tick of this length had slow work that no [deputy](crate::deputy) took, and more may follow.
const SLOW_TICK: Duration = Duration::from_millis(10);
/// The time over which the load must have been light, and the same after work has been misjudged.
const CALM: Duration = Duration::from_secs(1);
const CALM_AFTER_MISJUDGING: Duration = Duration::from_secs(5);

pub(crate) struct Packing {
    threads: usize,
    hosts: AtomicUsize,
    is_forbidden: AtomicBool,
    /// The CPU time of all threads in the current period, in microseconds.
    spent: CachePadded<AtomicU64>,
    period: Mutex<Period>,
    /// One for each thread.
    saturations: Box<[Mutex<Option<Saturation>>]>,
    idle_time: Box<dyn Fn() -> Option<Duration> + Send + Sync>,
}

/// Since when a thread has been saturated, and the machine's idle time then.
type Saturation = (Instant, Duration);

/// A stretch of time whose mean load decides whether fewer hosts will do.
struct Period {
    start: Instant,
    end: Instant,
}

impl Packing {
    pub(crate) fn new(threads: usize) -> Self {
        let now = Instant::now();
        Self {
            threads,
            hosts: AtomicUsize::new(1),
            is_forbidden: AtomicBool::new(false),
            spent: CachePadded::default(),
            period: Mutex::new(Period { start: now, end: now + CALM }),
            saturations: (0..threads).map(|_| Mutex::default()).collect(),
            idle_time: Box::new(idle_time),
        }
    }

    pub(super) fn threads(&self) -> usize {
        self.threads
    }

    /// For an executor whose sockets cannot move.
    pub(super) fn forbid(&self) {
        self.is_forbidden.store(true, Relaxed);
    }

    /// Takes a thread's latest window into account.
    pub(super) fn review(&self, thread: usize, window: &Window, now: Instant) {
        self.spent.fetch_add(window.cpu.as_micros() as u64, Relaxed);
        if window.longest_tick >= SLOW_TICK && self.hosts().is_some_and(|hosts| thread < hosts) {
            self.spread_after_misjudging(now);
        } else if self.needs_help(thread, window, now) {
            self.spread(now, CALM);
        } else if thread == 0 {
            self.pack_if_calm(now);
        }
    }

    /// For when a host has taken slow work for quick, or much quick work for slow. Returns for how long
    /// the connections stay spread.
    pub(super) fn spread_after_misjudging(&self, now: Instant) -> Duration {
        self.spread(now, CALM_AFTER_MISJUDGING);
        CALM_AFTER_MISJUDGING
    }

    /// Whether one thread serves all the busy connections.
    #[inline]
    pub(crate) fn has_one_host(&self) -> bool {
        self.threads == 1 || self.hosts() == Some(1)
    }

    /// `None` while the connections are spread.
    #[inline]
    pub(crate) fn hosts(&self) -> Option<usize> {
        let hosts = self.hosts.load(Relaxed);
        (hosts < self.threads && !self.is_forbidden.load(Relaxed)).then_some(hosts)
    }

    fn needs_help(&self, thread: usize, window: &Window, now: Instant) -> bool {
        let (saturation, hosts) = (&mut *self.saturations[thread].lock(), self.hosts.load(Relaxed));
        let load = window.cpu.div_duration_f64(window.length);
        let is_host = thread < hosts && hosts < self.threads;
        if !is_host || load < SATURATED {
            *saturation = None;
            return is_host && load >= TARGET_LOAD && window.cpu >= LONG_TURN * window.ticks;
        }
        if window.cpu >= LONG_TURN * window.ticks {
            return true;
        }
        if saturation.is_some_and(|(since, _)| now < since + SATURATED_FOR) {
            return false;
        }
        // Without a free core, a further thread would only take turns with the others.
        let Some(idle) = (self.idle_time)() else {
            return true;
        };
        saturation.replace((now, idle)).is_some_and(|(since, earlier)| {
            idle.saturating_sub(earlier).div_duration_f64(now - since) >= SATURATED
        })
    }

    fn spread(&self, now: Instant, at_least_for: Duration) {
        let period = &mut *self.period.lock();
        *period = Period { start: now, end: period.end.max(now + at_least_for) };
        self.spent.store(0, Relaxed);
        self.hosts.store(self.threads, Relaxed);
    }

    fn pack_if_calm(&self, now: Instant) {
        let period = &mut *self.period.lock();
        if now >= period.end {
            let spent = Duration::from_micros(self.spent.swap(0, Relaxed));
            let needed = spent.div_duration_f64(now - period.start) / TARGET_LOAD;
            self.hosts.fetch_min((needed.ceil() as usize).max(1), Relaxed);
            *period = Period { start: now, end: now + CALM };
        }
    }
}

/// The thread that serves the packed connections of the thread `home`.
#[inline]
pub(crate) fn host_of(home: usize, hosts: usize) -> usize {
    home % hosts
}

/// The idle time of all cores since the machine started. `None` outside Linux, and in sandboxes that hide it.
fn idle_time() -> Option<Duration> {
    let seconds =
        fs::read_to_string("/proc/uptime").ok()?.split_whitespace().nth(1)?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok().filter(|idle| !idle.is_zero())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const STEP: Duration = Duration::from_millis(20);

    /// Eight threads, on a machine whose clock and idle time are the test's.
    struct Machine {
        packing: Packing,
        now: Instant,
        idle: Arc<Mutex<Duration>>,
    }

    impl Machine {
        fn new() -> Self {
            let idle = Arc::new(Mutex::new(Duration::ZERO));
            let shown = Arc::clone(&idle);
            let idle_time = Box::new(move || Some(*shown.lock()));
            Self { packing: Packing { idle_time, ..Packing::new(8) }, now: Instant::now(), idle }
        }

        /// The hosts share `load` cores for some windows, and take a tick for each `turn` of work.
        fn run(&mut self, windows: u32, load: f64, turn: Duration, idle_cores: f64) -> usize {
            for _ in 0..windows {
                self.now += STEP;
                *self.idle.lock() += STEP.mul_f64(idle_cores);
                let hosts = self.packing.hosts.load(Relaxed);
                let cpu = STEP.mul_f64((load / hosts as f64).min(1.0));
                let ticks = cpu.div_duration_f64(turn).ceil() as u32;
                let window = Window { length: STEP, cpu, ticks, longest_tick: turn };
                (0..hosts).for_each(|thread| self.packing.review(thread, &window, self.now));
            }
            self.packing.hosts.load(Relaxed)
        }
    }

    const SHORT: Duration = Duration::from_micros(100);

    #[test]
    fn hosts_are_added_at_once_and_taken_away_after_a_calm_second() {
        let mut machine = Machine::new();
        assert_eq!(machine.run(200, 0.6, SHORT, 7.0), 1);
        assert_eq!(machine.run(5, 5.0, SHORT, 3.0), 8);
        assert_eq!(machine.run(200, 5.0, SHORT, 3.0), 8);
        assert_eq!(machine.run(110, 1.4, SHORT, 6.0), 3);
        assert_eq!(machine.run(200, 1.4, SHORT, 6.0), 3);
        assert_eq!(machine.run(110, 0.1, SHORT, 7.0), 1);
    }

    #[test]
    fn without_an_idle_core_a_host_gets_help_only_when_requests_queue() {
        let mut machine = Machine::new();
        assert_eq!(machine.run(200, 1.0, SHORT, 0.2), 1);
        assert_eq!(machine.run(1, 1.0, 2 * LONG_TURN, 0.0), 8);
    }

    #[test]
    fn a_slow_tick_of_a_host_keeps_the_connections_spread_for_a_while() {
        let mut machine = Machine::new();
        let slow = Window { length: STEP, cpu: SLOW_TICK, ticks: 1, longest_tick: SLOW_TICK };
        machine.packing.review(1, &slow, machine.now);
        assert_eq!(machine.packing.hosts(), Some(1));
        assert_eq!(machine.run(1, 0.6, SLOW_TICK, 7.0), 8);
        assert_eq!(machine.run(240, 0.1, SHORT, 7.0), 8);
        assert_eq!(machine.run(20, 0.1, SHORT, 7.0), 1);
    }
}
