//! A platform on which time passes only when the clock is read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use slotwise_config::Settings;
use slotwise_engine::{Info, Platform};

pub(super) struct Ticking {
    nanos: AtomicU64,
    step: u64,
}

impl Ticking {
    /// Each reading is `step` nanoseconds after the one before.
    pub(super) fn by(step: u64) -> Box<Self> {
        Box::new(Self { nanos: AtomicU64::new(0), step })
    }
}

impl Platform for Ticking {
    fn dispose(&self, _: Box<dyn Send>) {}
    fn report(&self, _: &mut Info) {}
    fn reconfigure(&self, _: &Settings) {}

    fn nanos(&self) -> u64 {
        self.nanos.fetch_add(self.step, Relaxed)
    }
}
