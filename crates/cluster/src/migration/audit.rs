//! Making sure that no write has failed on the destination.
//!
//! Redis passes over such a write, as when it lacks a module, and would take the slots without those
//! keys. But it counts them in INFO. Slotwise refuses INFO to a source, and fails the import itself.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::channel::{Channel, INQUIRY_TIMEOUT};
use super::export::Export;

pub(super) struct Audit {
    /// How many writes had failed there before. `None` for a destination that does not say.
    failures: Option<u64>,
    /// The offset in the stream up to which none has failed since.
    checked_up_to: u64,
}

impl Audit {
    pub(super) fn begin(export: &Export) -> Result<Self> {
        Ok(Self { failures: count_failures(export, INQUIRY_TIMEOUT)?, checked_up_to: 0 })
    }

    /// Covers the snapshot and what the destination has acknowledged, which it must have done once.
    pub(super) fn check(&mut self, export: &Export, timeout: Duration) -> Result<()> {
        let offset = export.acknowledged()?;
        ensure!(
            self.failures.is_none() || count_failures(export, timeout)? == self.failures,
            "The destination could not apply some writes; see its log. It may lack a module"
        );
        self.checked_up_to = offset;
        Ok(())
    }

    /// Whether a write that may need a module has been sent since the last check.
    pub(super) fn is_behind(&self, export: &Export) -> bool {
        self.failures.is_some() && self.checked_up_to < export.module_data_end
    }

    /// Whether the destination has yet to apply such a write.
    pub(super) fn awaits(&self, export: &Export) -> Result<bool> {
        Ok(self.is_behind(export) && export.acknowledged()? < export.module_data_end)
    }
}

fn count_failures(export: &Export, timeout: Duration) -> Result<Option<u64>> {
    let (server, attempt) = (export.shards.server(), export.attempt);
    let mut channel = Channel::open(server, &attempt.plan.destination, attempt, timeout)?;
    let first = channel.ask(&["INFO", "stats"])?;
    // INFO may also have been renamed.
    if first.starts_with("-NOPERM") || first.starts_with("-ERR unknown command") {
        return Ok(None);
    }
    ensure!(first.starts_with('$'), "Error reply to INFO: {first}");
    loop {
        if let Some(count) = channel.line()?.strip_prefix("unexpected_error_replies:") {
            return Ok(Some(count.parse()?));
        }
    }
}
