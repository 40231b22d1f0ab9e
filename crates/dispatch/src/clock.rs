//! The latest millisecond that any work has been stamped with.
//!
//! A roaming script comes after whatever has run on the shards that it takes later. Its time stands
//! still, and must not be earlier than theirs. So once it has asked for the time it *pins* this
//! clock, and work of a later millisecond waits for the script to end.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

const PINNED: u64 = 1 << 63;

/// Written about once a millisecond, so every core has a copy.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Clock(AtomicU64);

impl Clock {
    /// The earliest time, in microseconds, for work that has arrived at `micros`. `None` if the clock is
    /// pinned before that.
    #[inline]
    pub(crate) fn advance(&self, micros: u64) -> Option<u64> {
        let millis = micros / 1000;
        let update = |word: u64| (word < millis).then_some(millis);
        match self.0.fetch_update(SeqCst, SeqCst, update) {
            Ok(_) => Some(micros),
            Err(word) => (word & !PINNED >= millis).then(|| micros.max((word & !PINNED) * 1000)),
        }
    }

    /// As [`advance`](Self::advance), and then stops the clock. Only the roaming script may call this.
    pub(crate) fn pin(&self, micros: u64) -> u64 {
        self.advance(micros);
        micros.max((self.0.fetch_or(PINNED, SeqCst) & !PINNED) * 1000)
    }

    /// Lets the clock go on, and [advances](Self::advance) it. Only the roaming script may call this.
    pub(crate) fn unpin(&self, micros: u64) -> u64 {
        if self.0.load(SeqCst) & PINNED != 0 {
            self.0.fetch_and(!PINNED, SeqCst);
        }
        self.advance(micros).expect("nobody else pins the clock")
    }
}
