//! Why the server refuses commands that it would normally run.
//!
//! The condition travels with the settings and changes with their epoch, so a command is judged
//! once, when it is planned, and nothing planned under a better condition runs under a worse one.

use crate::{Command, Error, Flags, Settings};

const LOADING: Error = Error::new("LOADING Redis is loading the dataset in memory");
const SAVE_FAILED: Error = Error::new(
    "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands \
     that may modify the data set are disabled, because this instance is configured to report errors during writes \
     if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for details about \
     the RDB error.",
);

/// Changed with [`Context::change_condition`](crate::Context::change_condition).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Condition {
    pub is_loading: bool,
    /// A background save has failed, and no save has succeeded since.
    pub save_failed: bool,
    /// Why the append-only log cannot be written.
    pub log_failure: Option<String>,
    /// Whether any client has sent MONITOR.
    pub is_monitored: bool,
    /// Set by DEBUG SET-ACTIVE-EXPIRE.
    pub(crate) skips_active_expiry: bool,
    pub pause: Option<Pause>,
    /// Whether any client has CLIENT TRACKING on.
    pub(crate) has_trackers: bool,
    /// The most clients that the limit on open files leaves room for.
    pub room_for_clients: Option<usize>,
}

/// CLIENT PAUSE.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    /// Unix time in milliseconds.
    pub until: u64,
    pub(crate) holds_all: bool,
}

impl Pause {
    /// Whether the command must wait. Under WRITE, those do that could add to the log or publish.
    pub fn holds(self, command: &Command) -> bool {
        self.holds_all
            || command.flags.contains(Flags::WRITE)
            || command.flags & (Flags::SCRIPT | Flags::READONLY) == Flags::SCRIPT
            || ["publish", "spublish", "pfcount"].contains(&command.name)
    }
}

pub(super) fn check_maxclients(settings: &Settings) -> Result<(), String> {
    match settings.condition.room_for_clients {
        Some(room) if settings.maxclients > room => Err(format!(
            "The operating system is not able to handle the specified number of clients, try with {room}"
        )),
        _ => Ok(()),
    }
}

impl Settings {
    /// False if [`refusal`](Self::refusal) has nothing against any command.
    #[inline]
    pub fn may_refuse(&self) -> bool {
        let condition = &self.condition;
        condition.is_loading || condition.save_failed || condition.log_failure.is_some()
    }

    /// The error with which a client's command is turned away.
    pub fn refusal(&self, command: &Command) -> Option<Error> {
        if self.condition.is_loading && !command.flags.contains(Flags::LOADING) {
            return Some(LOADING);
        }
        // PING fails too, so that health checks notice.
        let is_affected = command.flags.contains(Flags::WRITE) || command.name == "ping";
        is_affected.then(|| self.write_refusal()).flatten()
    }

    /// The error that writes get while they could not be made to last.
    #[inline]
    pub fn write_refusal(&self) -> Option<Error> {
        if self.condition.save_failed && self.stop_writes_on_bgsave_error && !self.save.is_empty() {
            return Some(SAVE_FAILED);
        }
        let reason = self.condition.log_failure.as_ref().filter(|_| self.appendonly)?;
        Some(format!("MISCONF Errors writing to the AOF file: {reason}").into())
    }
}
