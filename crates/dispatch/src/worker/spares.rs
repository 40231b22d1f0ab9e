//! Empty dispatches, kept for their buffers.
//!
//! A small `maxmemory` means a small machine, so the budget follows it. An idle worker keeps none.

use slotwise_config::Settings;

use crate::dispatch::Dispatch;

const MAX_COUNT: usize = 8;
const MAX_BYTES: usize = 4 << 20;
/// All workers together keep no more than this share of `maxmemory`.
const LIMIT_DIVISOR: usize = 16;

#[derive(Default)]
pub(super) struct Spares {
    #[expect(clippy::vec_box, reason = "a dispatch moves several times a tick")]
    dispatches: Vec<Box<Dispatch>>,
    bytes: usize,
    /// Whether clients have had runs since the last [`release_if_idle`](Self::release_if_idle).
    pub(super) are_in_use: bool,
}

impl Spares {
    pub(super) fn take(&mut self) -> Option<Box<Dispatch>> {
        self.dispatches.pop().inspect(|dispatch| self.bytes -= dispatch.capacity())
    }

    /// Drops the dispatch if there is no room for it.
    pub(super) fn keep(&mut self, mut dispatch: Box<Dispatch>, settings: &Settings) {
        let budget = match settings.maxmemory {
            0 => MAX_BYTES,
            limit => MAX_BYTES.min(limit / LIMIT_DIVISOR / settings.shards),
        };
        dispatch.reset();
        if self.dispatches.len() < MAX_COUNT && self.bytes + dispatch.capacity() <= budget {
            self.bytes += dispatch.capacity();
            self.dispatches.push(dispatch);
        }
    }

    pub(super) fn release_if_idle(&mut self) {
        if !std::mem::take(&mut self.are_in_use) {
            *self = Self::default();
        }
    }
}
