//! The server's status, such as loading or paused, and the commands that each status refuses.
//!
//! The status changes with the epoch. So a command is checked once, when it is planned, and nothing
//! that was planned under an earlier status runs under a later one.

use std::sync::Arc;

use super::SharedState;
use crate::{Command, Error, Flags, SlotSet};

const LOADING: Error = Error::new("LOADING Redis is loading the dataset in memory");
const SAVE_FAILED: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands \
     that may modify the data set are disabled, because this instance is configured to report errors during writes \
     if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for details about \
     the RDB error.",
);

const NO_REPLICAS: Error = Error::new("NOREPLICAS Not enough good replicas to write.");
const READ_ONLY: Error = Error::new("READONLY You can't write against a read only replica.");
const STALE: Error =
    Error::new("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");

/// Changed with [`GlobalContext::change_status`](crate::GlobalContext::change_status).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ServerStatus {
    pub is_loading: bool,
    /// Whether the commands being loaded are from a log of Slotwise 0.1.0.
    pub is_loading_legacy_log: bool,
    /// A background save has failed, and no save has succeeded since.
    pub save_failed: bool,
    /// Why the append-only log cannot be written.
    pub log_failure: Option<String>,
    /// Whether any client has sent MONITOR.
    pub is_monitored: bool,
    /// Set by DEBUG SET-ACTIVE-EXPIRE.
    pub skips_active_expiry: bool,
    pub pause: Option<Pause>,
    /// Whether any client has CLIENT TRACKING on, or had within about the last second.
    pub has_trackers: bool,

    /// Whether the latest writes are kept for replicas.
    pub has_backlog: bool,
    /// How many replicas count for `min-replicas-to-write`.
    pub good_replicas: usize,
    /// Numbers the links to primaries, so that an earlier link can tell that it is out of date.
    pub link: u64,
    pub is_link_up: bool,
    /// A full sync has emptied this replica and then failed. The files still have the earlier data.
    pub has_failed_sync: bool,
    /// Writes wait while the replicas catch up for a failover or a shutdown.
    pub is_paused_for_replicas: bool,

    /// While later writes must follow a snapshot of some slots to another node, that export's number.
    pub export: Option<u64>,
    /// Slots that another node may have taken over, which this node has yet to hear. They take no writes.
    pub slots_in_doubt: Option<Arc<SlotSet>>,
}

/// CLIENT PAUSE.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    /// Unix time in milliseconds.
    pub until: u64,
    pub(crate) holds_all: bool,
}

impl ServerStatus {
    /// Whether the files have more than memory does, so that no automatic save may replace them.
    #[inline]
    pub fn is_data_partial(&self) -> bool {
        self.is_loading || self.has_failed_sync
    }

    /// Whether writes wait, so that the data stays as it is.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.pause.is_some() || self.is_paused_for_replicas
    }

    /// Whether a call with these flags must wait during a pause.
    pub fn holds(&self, flags: Flags) -> bool {
        self.pause.is_some_and(|pause| pause.holds_all)
            || flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
    }
}

impl SharedState {
    /// False if [`refusal`](Self::refusal) would let every command through, and no slot is in doubt.
    #[inline]
    pub fn may_refuse(&self) -> bool {
        let status = &self.status;
        status.is_loading
            || status.save_failed
            || status.log_failure.is_some()
            || status.slots_in_doubt.is_some()
            || self.settings.replicaof.is_some()
            || self.lacks_replicas()
    }

    /// The error with which a client's command is turned away.
    pub fn refusal(&self, command: &Command) -> Option<Error> {
        let lacks = |flag| !command.flags.contains(flag);
        let for_writing = if !lacks(Flags::WRITE) {
            self.write_refusal()
        } else {
            self.disk_refusal().filter(|_| !lacks(Flags::HEALTH_CHECK))
        };
        for_writing
            .or_else(|| self.stale_refusal().filter(|_| lacks(Flags::STALE)))
            .or_else(|| (self.status.is_loading && lacks(Flags::LOADING)).then_some(LOADING))
    }

    /// The error that reads get while a replica may be behind.
    #[inline]
    pub fn stale_refusal(&self) -> Option<Error> {
        let is_link_down = self.settings.replicaof.is_some() && !self.status.is_link_up;
        (is_link_down && !self.settings.replica_serve_stale_data).then_some(STALE)
    }

    /// The error that writes get while they could not be made durable.
    #[inline]
    pub fn write_refusal(&self) -> Option<Error> {
        self.disk_refusal().or_else(|| match self.settings.replicaof {
            Some(_) => self.settings.replica_read_only.then_some(READ_ONLY),
            None => self.lacks_replicas().then_some(NO_REPLICAS),
        })
    }

    #[inline]
    fn lacks_replicas(&self) -> bool {
        self.settings.needs_replicas()
            && self.status.good_replicas < self.settings.min_replicas_to_write
    }

    #[inline]
    fn disk_refusal(&self) -> Option<Error> {
        if self.status.save_failed
            && self.settings.stop_writes_on_bgsave_error
            && !self.settings.save.is_empty()
        {
            return Some(SAVE_FAILED);
        }
        let reason = self.status.log_failure.as_ref().filter(|_| self.settings.appendonly)?;
        Some(format!("MISCONF Errors writing to the AOF file: {reason}").into())
    }
}
