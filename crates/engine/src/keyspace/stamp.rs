//! How recently or how often a key is used, in the 15 bits that its record has to spare.
//!
//! ```text
//! recent     | 1 | second (14)               |   wraps after 4.5 hours
//! old        | 0 | second / 1024 (14)        |   wraps after 194 days
//! frequency  | period (7)   | counter (8)    |   wraps after 128 periods of decay
//! ```
//!
//! Upkeep passes every key about once an hour and [ages](Clock::aged) its stamp, so that the
//! short clocks never wrap.

use crate::Settings;
use crate::settings::Criterion;

const IS_RECENT: u16 = 1 << 14;
const TIME_MASK: u16 = IS_RECENT - 1;
const RECENT_SECONDS: u64 = 3600;
const OLD_SHIFT: u32 = 10;
const MAX_IDLE_SECONDS: u64 = (TIME_MASK as u64 - 1) << OLD_SHIFT;
const PERIODS: u16 = 128;
/// A new key starts above zero, which gives it time to be used before it is evicted.
const FIRST_COUNT: u8 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(pub(super) u16);

impl Stamp {
    /// Equal to no item's.
    const UNMATCHED: Self = Self(u16::MAX);
}

/// Makes and reads stamps at one instant.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    second: u64,
    /// `None` unless stamps are frequencies.
    period: Option<u16>,
    /// A stamp that another use leaves as it is.
    pub(crate) current: Stamp,
}

impl Clock {
    #[inline]
    pub(crate) fn new(now: u64, settings: &Settings) -> Self {
        let second = now / 1000;
        let period =
            (settings.maxmemory_policy.criterion() == Some(Criterion::Frequency)).then(|| {
                let periods = (second / 60).checked_div(settings.lfu_decay_time);
                (periods.unwrap_or(0) % u64::from(PERIODS)) as u16
            });
        let current = period.map_or(Self::recent(second), |_| Stamp::UNMATCHED);
        Self { second, period, current }
    }

    #[inline]
    fn recent(second: u64) -> Stamp {
        Stamp(IS_RECENT | second as u16 & TIME_MASK)
    }

    #[inline]
    pub(crate) fn counts_uses(self) -> bool {
        self.period.is_some()
    }

    #[inline]
    pub(crate) fn for_new_key(self) -> Stamp {
        self.with_frequency(FIRST_COUNT).unwrap_or(self.current)
    }

    /// `None` if stamps are frequencies.
    pub(crate) fn with_idle_seconds(self, idle: u64) -> Option<Stamp> {
        let then = self.second.wrapping_sub(idle.min(MAX_IDLE_SECONDS));
        (!self.counts_uses()).then(|| match idle {
            ..RECENT_SECONDS => Self::recent(then),
            _ => Stamp((then >> OLD_SHIFT) as u16 & TIME_MASK),
        })
    }

    /// `None` if stamps are times.
    #[inline]
    pub(crate) fn with_frequency(self, count: u8) -> Option<Stamp> {
        Some(Stamp(self.period? << 8 | u16::from(count)))
    }

    pub(crate) fn idle_seconds(self, Stamp(bits): Stamp) -> u64 {
        let shift = if bits & IS_RECENT == 0 { OLD_SHIFT } else { 0 };
        let then = u64::from(bits & TIME_MASK) << shift;
        self.second.wrapping_sub(then) % (u64::from(IS_RECENT) << shift)
    }

    /// The counter, less one for each period that has begun since it was stamped.
    pub(crate) fn frequency(self, Stamp(bits): Stamp) -> u8 {
        let elapsed = self.period.map_or(0, |period| (period + PERIODS - (bits >> 8)) % PERIODS);
        (bits as u8).saturating_sub(elapsed as u8)
    }

    /// The stamp after one more use. The higher a counter is, the less likely it is to rise.
    pub(crate) fn used(self, stamp: Stamp, log_factor: u64, rng: &mut fastrand::Rng) -> Stamp {
        let count = self.frequency(stamp);
        let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * log_factor;
        self.with_frequency(count.saturating_add((rng.u64(..=odds) == 0).into()))
            .unwrap_or(self.current)
    }

    /// A stamp that means the same, and will for at least two more hours.
    pub(crate) fn aged(self, stamp: Stamp) -> Stamp {
        self.with_frequency(self.frequency(stamp))
            .or(self.with_idle_seconds(self.idle_seconds(stamp)))
            .unwrap_or(stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000;

    fn clock(policy: &str, seconds: u64) -> Clock {
        let mut settings = Settings::default();
        settings.set("maxmemory-policy", policy).unwrap();
        Clock::new((START + seconds) * 1000, &settings)
    }

    #[test]
    fn idle_time_is_exact_at_first_and_lasts_for_months() {
        let mut stamp = clock("allkeys-lru", 0).for_new_key();
        assert_eq!(clock("allkeys-lru", 3599).idle_seconds(stamp), 3599);
        for idle in (0..190 * 24 * 3600).step_by(7200) {
            let clock = clock("allkeys-lru", idle);
            stamp = clock.aged(stamp);
            assert!((idle..idle + 1024).contains(&clock.idle_seconds(stamp)));
        }
    }

    #[test]
    fn a_counter_loses_one_a_minute_and_stays_at_zero() {
        let mut stamp = clock("allkeys-lfu", 0).with_frequency(255).unwrap();
        for minutes in (0..1000).step_by(100) {
            let clock = clock("allkeys-lfu", minutes * 60);
            stamp = clock.aged(stamp);
            assert_eq!(u64::from(clock.frequency(stamp)), 255_u64.saturating_sub(minutes));
        }
    }

    #[test]
    fn a_counter_grows_with_the_root_of_its_uses() {
        let (clock, rng) = (clock("allkeys-lfu", 0), &mut fastrand::Rng::with_seed(1));
        let mut after = |uses| {
            clock.frequency(
                (0..uses).fold(clock.for_new_key(), |stamp, _| clock.used(stamp, 10, rng)),
            )
        };
        assert_eq!(after(1), 6);
        assert!((14..26).contains(&after(1000)));
        assert_eq!(after(500_000), 255);
    }
}
