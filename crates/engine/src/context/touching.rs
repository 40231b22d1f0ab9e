//! Keeping each key's LRU field up to date, for eviction and for OBJECT to read.

use slotwise_config::Criterion;

use super::Context;
use crate::Modes;
use crate::keyspace::{Item, LruClock};

impl Context<'_> {
    pub fn clock(&self) -> LruClock {
        self.clock
    }

    /// Notes a use of a key, unless CLIENT NO-TOUCH is on. The LRU field is written at most once a
    /// second.
    #[inline]
    pub(super) fn touch(&self, item: &Item) {
        if item.lru() != self.clock.current && !self.caller.modes.contains(Modes::NO_TOUCH) {
            self.touch_regardless(item);
        }
    }

    #[inline]
    pub(crate) fn touch_regardless(&self, item: &Item) {
        match self.shared.settings.maxmemory_policy.criterion() {
            Some(Criterion::Frequency) => self.count_use(item),
            Some(Criterion::LastChange) => {}
            _ => item.set_lru(self.clock.current),
        }
    }

    #[inline(never)]
    fn count_use(&self, item: &Item) {
        // A handler may look its key up several times, which is still one use.
        let this_use = Some((self.position, item.key().as_ptr().addr()));
        if self.last_use.replace(this_use) != this_use || self.caller.in_script() {
            let lru =
                self.clock.used(item.lru(), self.shared.settings.lfu_log_factor, &mut self.rng());
            if lru != item.lru() {
                item.set_lru(lru);
            }
        }
    }

    #[inline]
    pub(super) fn touch_changed(&self, key: &[u8]) {
        if self.shared.settings.maxmemory_policy.criterion() == Some(Criterion::LastChange)
            && let Some(item) = self.keys(self.locate(key)).table().get(key)
        {
            item.set_lru(self.clock.current);
        }
    }

    /// Runs `work`, whose lookups then leave the keys' LRU fields alone.
    #[inline]
    pub fn untouched<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.caller.modes;
        self.caller.modes |= Modes::NO_TOUCH;
        let result = work(self);
        self.caller.modes = before;
        result
    }
}
