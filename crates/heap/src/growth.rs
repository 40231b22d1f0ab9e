//! When the shard threads should look for empty pages, so that the process does not grow instead.
//!
//! Several threads work on each shard. When one frees the last block of a page that another owns,
//! the page stays with its size class until the owner looks. mimalloc looks once in some 40 MB of
//! new blocks, and values that grow side by side leave a trail of such pages meanwhile.

use std::time::Duration;

/// Less growth than this is not noticed.
const MIN_GROWTH: usize = 1 << 20;
/// Looking takes time in proportion to memory, so the interval is this long for each `UNIT`.
const INTERVAL: Duration = Duration::from_millis(10);
const UNIT: usize = 64 << 20;
/// Looking goes on after the last growth, which it may be what has stopped.
const LOOKS_PER_GROWTH: u32 = 25;

#[derive(Default)]
pub(crate) struct Growth {
    /// The least resident memory since the last growth.
    resident: usize,
    looks_left: u32,
}

impl Growth {
    /// If the threads should look now, gives the time until the next check.
    pub(crate) fn check(&mut self, resident: usize) -> Option<Duration> {
        if resident >= self.resident + MIN_GROWTH {
            *self = Self { resident, looks_left: LOOKS_PER_GROWTH };
        }
        self.resident = self.resident.min(resident);
        self.looks_left = self.looks_left.checked_sub(1)?;
        Some(INTERVAL * resident.div_ceil(UNIT) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn looks(growth: &mut Growth, resident: usize) -> usize {
        std::iter::from_fn(|| growth.check(resident)).count()
    }

    #[test]
    fn threads_look_only_for_a_while_after_growth() {
        let growth = &mut Growth::default();
        assert_eq!(looks(growth, UNIT), LOOKS_PER_GROWTH as usize);
        assert_eq!(looks(growth, UNIT + MIN_GROWTH / 2), 0);
        assert_eq!(looks(growth, UNIT / 2), 0);
        assert_eq!(looks(growth, UNIT / 2 + MIN_GROWTH), LOOKS_PER_GROWTH as usize);
        assert_eq!(growth.check(100 * UNIT), Some(100 * INTERVAL));
    }
}
