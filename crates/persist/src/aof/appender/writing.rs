//! Writing and syncing the incremental file, as `appendfsync` and WAITAOF ask.

use std::sync::Weak;
use std::time::Instant;
use std::{io, thread};

use crossbeam_channel::{Sender, bounded};
use slotwise_buffers::Rope;
use slotwise_config::Fsync;
use slotwise_dispatch::Shards;

use super::{Appender, Event, Point, SYNC_INTERVAL};
use crate::StoredPosition;
use crate::aof::increment::{SyncHandle, WriteError};
use crate::aof::{Aof, annotation};
use crate::background::RunningSnapshot;

const MAX_KEPT_CAPACITY: usize = 4 << 20;

/// Starts the thread for background syncs: those of `everysec` and WAITAOF.
pub(super) fn start_syncer(shards: Weak<Shards>) -> io::Result<Sender<(SyncHandle, Point)>> {
    // The appender asks for one sync at a time.
    let (sender, requests) = bounded::<(SyncHandle, Point)>(1);
    thread::Builder::new().name("aof-syncer".into()).spawn(move || {
        for (file, point) in requests {
            let outcome = file.lock().sync();
            if let Some(shards) = shards.upgrade() {
                Aof::of(shards.server()).send(Event::Synced(point, outcome));
            }
        }
    })?;
    Ok(sender)
}

impl Appender {
    /// Ends a group: one write, and what the policy asks for.
    pub(super) fn commit(&mut self) {
        if let Some(took) = self.timed("aof-write", Self::write).1 {
            self.note_latency(self.kind_of_write(), took);
        }
        self.suspends_syncs = self.shared.settings.no_appendfsync_on_rewrite && self.is_saving();
        let policy = if self.suspends_syncs { Fsync::No } else { self.shared.settings.appendfsync };
        let must_sync = std::mem::take(&mut self.must_sync) && !self.suspends_syncs;
        if must_sync || policy == Fsync::Always {
            self.timed("aof-fsync-always", Self::sync);
        }
        let is_due = policy == Fsync::EverySecond && self.last_sync.elapsed() >= SYNC_INTERVAL;
        let is_awaited = self.written.ticket > self.synced.ticket && self.is_whole;
        if self.can_start_sync()
            && (is_due || is_awaited)
            && let Some(file) = &self.file
        {
            (self.is_syncing, self.last_sync) = (true, Instant::now());
            let request = (file.sync_handle(), self.written);
            self.syncer.send(request).expect("the syncer lives as long as the appender");
        }
    }

    pub(super) fn is_saving(&self) -> bool {
        self.shards.upgrade().is_some_and(|it| RunningSnapshot::of(it.server()).is_some())
    }

    pub(super) fn can_start_sync(&self) -> bool {
        self.file.is_some() && !self.is_syncing && self.written.bytes > self.synced.bytes
    }

    /// Writes a position by itself. No client waits for a position, so `everysec` starts no sync
    /// for one.
    pub(super) fn record(&mut self, position: StoredPosition) {
        if position == StoredPosition::None {
            return;
        }
        self.position = position;
        if let Some(file) = &mut self.file
            && self.unwritten.is_empty()
            && file.recorded != self.position
        {
            match file.write_group(&mut Rope::default(), &self.position, None) {
                Ok(len) => (self.size, self.has_unsynced_position) = (self.size + len, true),
                Err(WriteError::Undone(_)) => {}
                Err(WriteError::Torn(error)) => self.give_up(&error),
            }
        }
    }

    pub(super) fn write(&mut self) {
        let Some(file) = &mut self.file else {
            return;
        };
        if self.unwritten.is_empty() {
            return self.note_write(0);
        }
        let timestamp = annotation::timestamp(&self.shared.settings);
        match file.write_group(&mut self.unwritten, &self.position, timestamp) {
            Ok(len) => self.note_write(len),
            Err(WriteError::Undone(error)) if self.is_whole => {
                self.failure = Some(error.to_string())
            }
            Err(WriteError::Undone(error) | WriteError::Torn(error)) => self.give_up(&error),
        }
    }

    fn note_write(&mut self, len: u64) {
        let bytes = self.written.bytes + len;
        self.written = Point { bytes, ticket: self.last_ticket, applied: self.applied };
        self.size += len;
        self.unwritten.shrink_to(MAX_KEPT_CAPACITY);
        self.failure.take_if(|_| self.is_whole);
        if self.written.bytes == self.synced.bytes {
            self.synced = self.written;
        }
    }

    pub(super) fn sync(&mut self) {
        let has_position = std::mem::take(&mut self.has_unsynced_position);
        let is_needed = has_position || self.written.bytes > self.synced.bytes;
        if let Some(file) = self.file.as_mut().filter(|_| is_needed) {
            let outcome = file.sync();
            self.note_sync(self.written, outcome);
        }
    }

    pub(super) fn note_sync(&mut self, point: Point, outcome: io::Result<()>) {
        match outcome {
            // Any tickets that came since are covered too, if no writes did.
            Ok(()) if point.bytes == self.written.bytes => self.synced = self.written,
            Ok(()) if point.bytes > self.synced.bytes => self.synced = point,
            Err(error) if self.shared.settings.appendonly => self.give_up(&error),
            _ => {}
        }
    }

    /// Stops writing to a file that can no longer be trusted. A rewrite must follow.
    fn give_up(&mut self, error: &io::Error) {
        (self.file, self.is_whole, self.failure) = (None, false, Some(error.to_string()));
        self.unwritten.clear();
    }

    /// Makes the incremental file end, durably, with the last write that was meant for it.
    pub(super) fn seal(&mut self) {
        self.write();
        self.sync();
        if !self.unwritten.is_empty() {
            self.give_up(&io::Error::other(self.failure.clone().unwrap_or_default()));
        }
    }

    pub(super) fn close_file(&mut self) {
        self.seal();
        self.file = None;
    }
}
