//! How recently or how often a key is used, in the 15 bits that its record has to spare.
//!
//! ```text
//! old        | 0 | second / 1024 (14)              |   wraps after 194 days
//! recent     | 1 | 0 | second (13)                 |   wraps after 2.3 hours
//! frequency  | 1 | 1 | minute (5) | counter (8)    |   wraps after 32 minutes
//! ```
//!
//! This *LRU field* says which form it has, so it keeps its meaning when the settings change. The
//! cron passes every key once in [`AGEING_SECONDS`] and [ages](LruClock::aged) the field, so that
//! the short clocks never wrap.

use slotwise_config::{Criterion, Settings};

pub(super) const AGEING_SECONDS: usize = 15 * 60;

const RECENT: u16 = 0b10 << 13;
const FREQUENCY: u16 = 0b11 << 13;
/// How many values each form's time can take.
const OLD_TIMES: u64 = 1 << 14;
const RECENT_TIMES: u64 = 1 << 13;
const MINUTES: u64 = 1 << 5;
const RECENT_SECONDS: u64 = 3600;
const OLD_UNIT: u64 = 1024;
const MAX_IDLE_SECONDS: u64 = (OLD_TIMES - 2) * OLD_UNIT;
/// How far an LRU field may be ahead of the clock that reads it, such as a snapshot's clock.
const MAX_LEAD_SECONDS: u64 = 120;
/// A new key starts above zero, which gives it time to be used before it is evicted.
const FIRST_COUNT: u8 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lru(pub(super) u16);

impl Lru {
    /// Differs from every item's LRU field.
    const UNMATCHED: Self = Self(u16::MAX);

    fn count(self) -> Option<u8> {
        (self.0 >= FREQUENCY).then_some(self.0 as u8)
    }
}

/// A key's idle time or frequency, as snapshots and RESTORE state it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    IdleSeconds(u64),
    Frequency(u8),
}

/// Makes and reads LRU fields at one instant.
#[derive(Clone, Copy)]
pub struct LruClock {
    second: u64,
    criterion: Option<Criterion>,
    /// `lfu-decay-time`.
    decay_minutes: u64,
    /// The LRU field of a key that was just used, which a further use need not rewrite.
    pub(crate) current: Lru,
}

impl LruClock {
    #[inline]
    pub(crate) fn new(now: u64, settings: &Settings) -> Self {
        let (second, criterion) = (now / 1000, settings.maxmemory_policy.criterion());
        let current = match criterion {
            Some(Criterion::Frequency) => Lru::UNMATCHED,
            _ => Self::recent(second),
        };
        Self { second, criterion, decay_minutes: settings.lfu_decay_time, current }
    }

    #[inline]
    fn recent(second: u64) -> Lru {
        Lru(RECENT | (second % RECENT_TIMES) as u16)
    }

    #[inline]
    pub(crate) fn counts_uses(self) -> bool {
        self.criterion == Some(Criterion::Frequency)
    }

    #[inline]
    pub(crate) fn for_new_key(self) -> Lru {
        if self.counts_uses() { self.with_frequency(FIRST_COUNT) } else { self.current }
    }

    fn with_idle_seconds(self, idle: u64) -> Lru {
        let then = self.second.wrapping_sub(idle.min(MAX_IDLE_SECONDS));
        match idle {
            ..RECENT_SECONDS => Self::recent(then),
            _ => Lru((then / OLD_UNIT % OLD_TIMES) as u16),
        }
    }

    #[inline]
    fn with_frequency(self, count: u8) -> Lru {
        Lru(FREQUENCY | ((self.second / 60 % MINUTES) as u16) << 8 | u16::from(count))
    }

    /// The LRU field for `usage`. `None` if the policy tracks frequency and `usage` is an idle
    /// time, or the reverse.
    pub fn lru_for(self, usage: Usage) -> Option<Lru> {
        match (usage, self.counts_uses()) {
            (Usage::IdleSeconds(idle), false) => Some(self.with_idle_seconds(idle)),
            (Usage::Frequency(count), true) => Some(self.with_frequency(count)),
            _ => None,
        }
    }

    /// What a snapshot stores of `lru`. `None` if the policy is neither LRU nor LFU.
    #[inline]
    pub(crate) fn usage(self, lru: Lru) -> Option<Usage> {
        match self.criterion? {
            Criterion::LastUse | Criterion::LastChange => {
                Some(Usage::IdleSeconds(self.idle_seconds(lru)))
            }
            Criterion::Frequency => Some(Usage::Frequency(self.frequency(lru))),
            Criterion::Expiry | Criterion::Chance => None,
        }
    }

    /// A key's idle time. An LFU counter has only the minute in which it was last used or aged. A
    /// low counter adds up to a minute more, so that of one minute's keys the least used seem the
    /// oldest.
    pub(crate) fn idle_seconds(self, lru: Lru) -> u64 {
        let first = u64::from(FIRST_COUNT);
        self.age(lru) + lru.count().map_or(0, |count| 60 * first / (first + u64::from(count)))
    }

    /// The seconds since the time in the LRU field.
    fn age(self, Lru(bits): Lru) -> u64 {
        let since = |then: u64, cycle: u64| {
            ((self.second + MAX_LEAD_SECONDS + cycle - then) % cycle)
                .saturating_sub(MAX_LEAD_SECONDS)
        };
        let time = u64::from(bits);
        match bits {
            ..RECENT => since(time * OLD_UNIT, OLD_TIMES * OLD_UNIT),
            RECENT..FREQUENCY => since(time % RECENT_TIMES, RECENT_TIMES),
            FREQUENCY.. => since((time >> 8) % MINUTES * 60, MINUTES * 60),
        }
    }

    /// The counter, less one for each period of decay that has begun since the counter was written.
    /// A field with no counter stands for a key that was new at its time.
    pub(crate) fn frequency(self, lru: Lru) -> u8 {
        let count = lru.count().unwrap_or(FIRST_COUNT);
        let (now, then) = (self.second / 60, self.second.saturating_sub(self.age(lru)) / 60);
        if now == then || self.decay_minutes == 0 {
            return count;
        }
        let periods = now / self.decay_minutes - then / self.decay_minutes;
        count.saturating_sub(periods.try_into().unwrap_or(u8::MAX))
    }

    /// Increments an LFU counter, logarithmically. The higher a counter is, the less likely it is to rise.
    pub(crate) fn used(self, lru: Lru, log_factor: u64, rng: &mut fastrand::Rng) -> Lru {
        let count = self.frequency(lru);
        let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * log_factor;
        self.with_frequency(count.saturating_add((rng.u64(..=odds) == 0).into()))
    }

    /// An LRU field that means the same to the policy as `lru`, and will not wrap for nearly twice
    /// [`AGEING_SECONDS`].
    pub(crate) fn aged(self, lru: Lru) -> Lru {
        match self.counts_uses() {
            true => self.with_frequency(self.frequency(lru)),
            false => self.with_idle_seconds(self.idle_seconds(lru)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000;

    fn clock(policy: &str, seconds: u64) -> LruClock {
        let mut settings = Settings::default();
        settings.set("maxmemory-policy", policy).unwrap();
        LruClock::new((START + seconds) * 1000, &settings)
    }

    #[test]
    fn idle_time_is_exact_at_first_and_lasts_for_months() {
        let mut lru = clock("allkeys-lru", 0).for_new_key();
        assert_eq!(clock("allkeys-lru", 3599).idle_seconds(lru), 3599);
        for idle in (0..190 * 24 * 3600).step_by(7200) {
            let clock = clock("allkeys-lru", idle);
            lru = clock.aged(lru);
            assert!((idle..idle + 1024).contains(&clock.idle_seconds(lru)));
        }
    }

    #[test]
    fn a_counter_loses_one_a_minute_and_stays_at_zero() {
        let mut lru = clock("allkeys-lfu", 0).with_frequency(255);
        for minutes in (0..1000).step_by(2 * AGEING_SECONDS / 60 - 1) {
            let clock = clock("allkeys-lfu", minutes * 60);
            lru = clock.aged(lru);
            assert_eq!(u64::from(clock.frequency(lru)), 255_u64.saturating_sub(minutes));
        }
    }

    #[test]
    fn a_time_counts_as_a_key_that_was_new_then() {
        for created in (0..20_000).step_by(60) {
            let lru = clock("allkeys-lru", created).for_new_key();
            for (idle, count) in [(0, 5), (120, 3), (3000, 0)] {
                assert_eq!(clock("allkeys-lfu", created + idle).frequency(lru), count);
            }
        }
    }

    #[test]
    fn a_counter_tells_the_idle_time_to_two_minutes() {
        for (used, count) in (0..20_000).step_by(77).zip(0..=u8::MAX) {
            let lru = clock("allkeys-lfu", used).with_frequency(count);
            assert!((600..720).contains(&clock("allkeys-lru", used + 600).idle_seconds(lru)));
        }
    }

    #[test]
    fn counters_keep_their_order_when_they_are_aged_into_times() {
        let (before, after) = (clock("allkeys-lfu", 10), clock("allkeys-lru", 20));
        let idle = [0, 5, 6, 10, 50, 255]
            .map(|count| after.idle_seconds(after.aged(before.with_frequency(count))));
        assert!(idle.is_sorted_by(|rarer, other| rarer > other), "{idle:?}");
    }

    #[test]
    fn a_counter_outlasts_a_change_of_the_decay_time() {
        for decay_minutes in [0, 2, 7, 1000] {
            let before = clock("allkeys-lfu", 12_345);
            assert_eq!(
                LruClock { decay_minutes, ..before }.frequency(before.with_frequency(99)),
                99
            );
        }
    }

    #[test]
    fn an_lru_field_just_ahead_of_the_clock_is_fresh() {
        for policy in ["allkeys-lru", "allkeys-lfu"] {
            let (behind, lru) = (clock(policy, 0), clock(policy, 61).for_new_key());
            assert_eq!((behind.age(lru), behind.frequency(lru)), (0, FIRST_COUNT));
        }
    }

    #[test]
    fn a_counter_grows_with_the_root_of_its_uses() {
        let (clock, rng) = (clock("allkeys-lfu", 0), &mut fastrand::Rng::with_seed(1));
        let mut after = |uses| {
            clock.frequency((0..uses).fold(clock.for_new_key(), |lru, _| clock.used(lru, 10, rng)))
        };
        assert_eq!(after(1), 6);
        assert!((14..26).contains(&after(1000)));
        assert_eq!(after(500_000), 255);
    }
}
