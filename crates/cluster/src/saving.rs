//! When nodes.conf is written, and what waits for that.
//!
//! Each text has a version. One that holds a vote or a new epoch is a *barrier*: no later frame leaves,
//! and no promotion takes effect, until it is synced. A command writes its own change before it replies,
//! but seldom waits for a sync, since resharding sends thousands. A thread does all the rest.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::membership::Membership;

/// How soon a command's write is synced, and a failed write tried again.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long a command's barrier waits for more commands, since a sync slows their writes.
const GATHERING: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Saves {
    text: Arc<str>,
    latest: u64,
    barrier: u64,
    /// The latest versions that anyone has begun to write, and to sync.
    attempted: u64,
    sync_attempted: u64,
    written: u64,
    synced: u64,
    pub(crate) is_failing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Command { syncs: bool },
    Background,
}

impl Saves {
    pub(crate) fn add(&mut self, text: String, is_barrier: bool) {
        (self.text, self.latest) = (text.into(), self.latest + 1);
        if is_barrier {
            self.barrier = self.latest;
        }
    }

    /// The version that must be synced before whatever is decided now may show.
    pub(crate) fn barrier(&self) -> u64 {
        self.barrier
    }

    pub(crate) fn has_synced(&self, version: u64) -> bool {
        version <= self.synced
    }

    pub(crate) fn is_due(&self) -> bool {
        self.attempted < self.latest || self.sync_attempted < self.barrier
    }
}

impl Membership {
    /// Writes the latest text, unless that has been done.
    pub(crate) fn save(self: &Arc<Self>, writer: Writer) -> io::Result<()> {
        let mut state = self.state.lock();
        let saves = &mut state.saves;
        let sync = writer != Writer::Command { syncs: false };
        let (version, text) = (saves.latest, Arc::clone(&saves.text));
        if version <= if sync { saves.synced } else { saves.written } {
            return Ok(());
        }
        // After a failed sync, only a new file can be trusted.
        let is_written = version <= saves.written && !saves.is_failing;
        saves.attempted = version;
        if sync {
            saves.sync_attempted = version;
        }
        drop(state);

        let extension = if writer == Writer::Background { "tmp" } else { "new" };
        let outcome = match is_written {
            true => self.file.sync(),
            false => self.file.write(version, &text, sync, extension),
        };
        let settings = self.shards().server().settings();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if outcome.is_ok() {
            state.saves.written = state.saves.written.max(version);
        }
        if outcome.is_ok() && sync {
            state.saves.synced = state.saves.synced.max(version);
            state.links.wake_all();
            state.wanted.reconsider(&state.bus, &settings);
        }
        let was_failing = state.saves.is_failing;
        state.saves.is_failing =
            (was_failing || outcome.is_err()) && !state.saves.has_synced(version);
        drop(guard);
        if let (Err(error), false) = (&outcome, was_failing) {
            let path = &settings.cluster_config_file;
            tracing::warn!(path, %error, "Cannot save cluster-config-file, and will keep trying");
        }
        outcome
    }

    /// Has the file written and synced though nothing has changed. No frame waits for that.
    pub(crate) fn request_save(self: &Arc<Self>) -> u64 {
        self.drive(|state, _| {
            state.saves.add(state.bus.nodes_file().to_string(), false);
            state.saves.latest
        })
    }

    /// Whether a version has been synced. An error while the file cannot be written.
    pub(crate) fn has_saved(&self, version: u64) -> anyhow::Result<bool> {
        let saves = &self.state.lock().saves;
        anyhow::ensure!(!saves.is_failing, "cluster-config-file cannot be written");
        Ok(saves.has_synced(version))
    }

    pub(crate) fn keep_saving(self: &Arc<Self>) -> ! {
        loop {
            let mut state = self.state.lock();
            if !state.saves.is_due() {
                self.save_due.wait_for(&mut state, INTERVAL);
            }
            let deadline = Instant::now() + GATHERING;
            while state.saves.attempted == state.saves.latest
                && !self.save_due.wait_until(&mut state, deadline).timed_out()
            {}
            drop(state);
            if self.save(Writer::Background).is_ok() {
                // A promotion may have been waiting.
                self.drive(|_, _| {});
            }
        }
    }
}
