//! A snapshot of some slots, as commands, for the node that they are migrating to.

use std::io;

use slotwise_engine::{Encoding, GlobalContext, SlotSet};

use crate::background::{BackgroundSnapshot, Purpose};
pub use crate::full_sync::can_start;

/// The slots' keys as they were at [`start`].
pub struct SlotSnapshot<'a>(&'a mut BackgroundSnapshot);

impl SlotSnapshot<'_> {
    /// Hands the commands to `sink`. While there is no room, it is given only the keys that are about
    /// to change.
    pub fn copy_at_pace(
        self,
        has_room: impl Fn() -> bool,
        mut sink: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.0.copy_at_pace(has_room, |chunk| sink(&chunk.bytes))
    }
}

/// Fixes the slots' keys as they are now, and has a new thread `write` them.
pub fn start(
    ctx: &mut GlobalContext,
    slots: &SlotSet,
    write: impl FnOnce(SlotSnapshot) + Send + 'static,
) -> io::Result<()> {
    let write = |background: &mut BackgroundSnapshot| write(SlotSnapshot(background));
    let (purpose, encoding) = (Purpose::Export, Encoding::MIGRATION);
    BackgroundSnapshot::start_of(ctx, Some(slots), purpose, encoding, write, |_, ()| {})
}
