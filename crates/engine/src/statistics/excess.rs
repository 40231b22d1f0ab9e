//! How long the data has been over `maxmemory`, as the first shard's cron has seen it.

use crate::{Server, SharedState};

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct ExcessTime {
    pub(crate) total: u64,
    /// The part of `total` since the data was last within the limit.
    pub(crate) current: u64,
    /// When the latest sample was taken, if it found an excess.
    seen_at: Option<u64>,
}

impl Server {
    pub(crate) fn sample_excess(&self, shared: &SharedState) {
        let now = (self.excess_memory(shared) > 0).then(|| self.platform.nanos());
        let time = &mut *self.statistics.excess_time.lock();
        let lasted = now.zip(time.seen_at).map_or(0, |(now, before)| now.saturating_sub(before));
        time.total += lasted;
        time.current = if now.is_some() { time.current + lasted } else { 0 };
        time.seen_at = now;
    }
}
