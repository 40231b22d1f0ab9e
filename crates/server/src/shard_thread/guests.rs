//! The connections that a host serves for other threads, and whether it keeps slow commands from them.
//!
//! A host has [deputies](crate::deputy) run the commands that look heavy. Some only look so, such as a
//! small search of a big geo index. If there are many of those, deputies cost more than packing saves.
//! The guests then go home, and the thread runs its commands itself.

use std::task::Waker;
use std::time::Duration;

use slab::Slab;

/// With this many needless deputies in [`PERIOD`], starting them takes a few percent of a core.
const MAX_NEEDLESS: u32 = 16;
const PERIOD: Duration = Duration::from_millis(20);

/// Its times are Unix times, which the ticker reads anyway.
#[derive(Default)]
pub(super) struct Guests {
    /// Those of the guests' tasks.
    wakers: Slab<Waker>,
    needless: u32,
    counted_since: Duration,
    /// When the guests were last sent home, and for how long.
    dismissal: (Duration, Duration),
}

impl Guests {
    pub(super) fn add(&mut self, waker: Waker) -> usize {
        self.wakers.insert(waker)
    }

    pub(super) fn remove(&mut self, guest: usize) {
        self.wakers.remove(guest);
    }

    /// Whether there are guests to keep slow commands from.
    #[inline]
    pub(super) fn need_deputies(&self, now: Duration) -> bool {
        !self.wakers.is_empty() && now.abs_diff(self.dismissal.0) >= self.dismissal.1
    }

    /// Counts needless deputies, and says whether there have been too many.
    #[cold]
    pub(super) fn are_too_many(&mut self, needless: u32, now: Duration) -> bool {
        if now.abs_diff(self.counted_since) >= PERIOD {
            (self.needless, self.counted_since) = (0, now);
        }
        self.needless += needless;
        self.needless >= MAX_NEEDLESS
    }

    /// Has the idle guests notice too that connections have been spread, for this `length` of time.
    pub(super) fn dismiss(&mut self, now: Duration, length: Duration) {
        (self.needless, self.dismissal) = (0, (now, length));
        self.wakers.iter().for_each(|(_, waker)| waker.wake_by_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_burst_of_needless_deputies_ends_the_use_of_deputies_and_only_for_a_while() {
        let (mut guests, mut now) = (Guests::default(), Duration::from_secs(100));
        assert!(!guests.need_deputies(now));
        let guest = guests.add(Waker::noop().clone());
        for _ in 0..10 {
            now += PERIOD;
            assert!(!guests.are_too_many(MAX_NEEDLESS - 1, now) && guests.need_deputies(now));
        }
        assert!(guests.are_too_many(1, now));
        guests.dismiss(now, 10 * PERIOD);
        assert!(!guests.need_deputies(now + 9 * PERIOD));
        assert!(guests.need_deputies(now + 10 * PERIOD));
        guests.remove(guest);
        assert!(!guests.need_deputies(now + 10 * PERIOD));
    }
}
