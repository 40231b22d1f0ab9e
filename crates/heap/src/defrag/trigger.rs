//! When a pass is due, and how hard it works.
//!
//! Not all waste can be removed: stacks, the allocator's own records, pages that a buffer or a
//! script keeps in use. Only a pass can tell, so what a pass has failed to remove is not counted
//! again. That verdict may be wrong if the data was changing, so it lapses, ever more slowly. On a
//! server without writes it never does.

use slotwise_config::Settings;

/// How many checks in a row must find waste. Free pages are given back sooner, without a pass.
const MIN_STREAK: u32 = 3;
/// How many checks a verdict lasts at first, and at most.
const PATIENCE: (u32, u32) = (8, 1 << 14);
/// Resident memory wavers by this much on any server.
const NOISE: usize = 1 << 20;

/// One look at the server.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) used: usize,
    /// The resident memory that is not in use, beyond that of the empty server.
    pub(super) waste: usize,
    /// How many writes there have been.
    pub(super) changes: u64,
}

impl Reading {
    /// The waste that the settings allow.
    pub(super) fn tolerance(self, settings: &Settings) -> usize {
        let share = self.used / 100 * settings.active_defrag_threshold_lower;
        share.max(settings.active_defrag_ignore_bytes)
    }

    /// The percentage of each shard's time that this much waste is worth.
    pub(super) fn effort(self, settings: &Settings) -> usize {
        let (least, most) = (settings.active_defrag_cycle_min, settings.active_defrag_cycle_max);
        let lower = settings.active_defrag_threshold_lower;
        let span = settings.active_defrag_threshold_upper.saturating_sub(lower).max(1);
        let excess = (self.waste * 100 / self.used.max(1)).saturating_sub(lower);
        least + most.saturating_sub(least) * excess.min(span) / span
    }
}

struct Verdict {
    /// The waste that no pass can remove.
    waste: usize,
    /// The count of writes when the pass began.
    changes: u64,
    checks_left: u32,
}

pub(super) struct Trigger {
    streak: u32,
    verdict: Option<Verdict>,
    patience: u32,
}

impl Trigger {
    pub(super) fn new() -> Self {
        Self { streak: 0, verdict: None, patience: PATIENCE.0 }
    }

    /// Called at regular intervals. True if a pass is due.
    pub(super) fn check(&mut self, reading: Reading, settings: &Settings) -> bool {
        let mut allowed = reading.tolerance(settings);
        if let Some(verdict) = &mut self.verdict {
            verdict.waste = verdict.waste.min(reading.waste);
            verdict.checks_left = verdict.checks_left.saturating_sub(1);
            allowed = allowed.max(NOISE) + verdict.waste;
            if reading.waste > allowed {
                self.patience = PATIENCE.0;
            } else if verdict.checks_left == 0 && verdict.changes != reading.changes {
                self.patience = (2 * self.patience).min(PATIENCE.1);
                self.verdict = None;
            }
        }
        self.streak = if reading.waste > allowed { self.streak.saturating_add(1) } else { 0 };
        self.streak >= MIN_STREAK
    }

    /// Notes that a pass has freed memory.
    pub(super) fn go_on(&mut self) {
        self.patience = PATIENCE.0;
    }

    /// Notes that the pass which began at `start` cannot remove `waste`.
    pub(super) fn give_up(&mut self, start: Reading, waste: usize) {
        self.streak = 0;
        self.verdict = Some(Verdict { waste, changes: start.changes, checks_left: self.patience });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;
    const CHECKS_IN_A_DAY: u64 = 4 * 24 * 60 * 60;

    fn reading(waste: usize, changes: u64) -> Reading {
        Reading { used: 100 * MB, waste, changes }
    }

    /// How many passes start in a day, if none removes anything.
    fn futile_passes(trigger: &mut Trigger, reading_at: impl Fn(u64) -> Reading) -> usize {
        let settings = Settings::default();
        let mut passes = 0;
        for reading in (0..CHECKS_IN_A_DAY).map(reading_at) {
            if trigger.check(reading, &settings) {
                trigger.give_up(reading, reading.waste);
                passes += 1;
            }
        }
        passes
    }

    #[test]
    fn little_or_brief_waste_starts_no_pass() {
        assert_eq!(futile_passes(&mut Trigger::new(), |check| reading(9 * MB, check)), 0);
        let brief = |check| reading(if check % 3 == 0 { 0 } else { 50 * MB }, check);
        assert_eq!(futile_passes(&mut Trigger::new(), brief), 0);
    }

    #[test]
    fn waste_that_stays_is_tried_once_until_there_is_more() {
        let trigger = &mut Trigger::new();
        assert_eq!(futile_passes(trigger, |_| reading(50 * MB, 0)), 1);
        assert_eq!(futile_passes(trigger, |_| reading(55 * MB, 0)), 0);
        assert_eq!(futile_passes(trigger, |_| reading(65 * MB, 0)), 1);
        assert_eq!(futile_passes(trigger, |_| reading(0, 0)), 0);
        assert_eq!(futile_passes(trigger, |_| reading(20 * MB, 0)), 1);
    }

    #[test]
    fn with_writes_it_is_tried_again_ever_more_rarely() {
        let passes = futile_passes(&mut Trigger::new(), |check| reading(50 * MB, check));
        assert!((20..40).contains(&passes), "{passes}");
    }

    #[test]
    fn the_effort_grows_from_one_threshold_to_the_other() {
        let mut settings = Settings::default();
        let efforts = |settings: &Settings| {
            [0, 10, 20, 30, 900].map(|waste| reading(waste * MB, 0).effort(settings))
        };
        assert_eq!(efforts(&settings), [1, 1, 13, 25, 25]);
        settings.active_defrag_threshold_upper = 0;
        assert_eq!(efforts(&settings), [1, 1, 25, 25, 25]);
        settings.active_defrag_cycle_min = 50;
        assert_eq!(efforts(&settings), [50; 5]);
    }
}
