//! Writing the AOF, and deciding when a reply may leave.
//!
//! The AOF is *whole* while the files in the manifest are getting every write. The AOF is not whole
//! when it has just been switched on, or after a failed sync, since the system may then have
//! dropped the pages and will report success the next time. Only a rewrite makes the AOF whole. A
//! failed write is milder: it is undone, and tried again.
//!
//! During either failure new writes are refused, the replies to earlier writes are held back until
//! the AOF has those writes, and all other replies pass.

mod reporting;
mod rewriting;
mod writing;

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use slotwise_buffers::Rope;
use slotwise_config::Fsync;
use slotwise_dispatch::{Delivery, Entry, Shards};
use slotwise_engine::{Marker, SharedState};
use writing::start_syncer;

use super::Aof;
use super::base::Base;
use super::folder::Folder;
use super::increment::{Increment, SyncHandle};
use super::manifest::Part;
use crate::{Disk, Persistence, StoredPosition, position};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// A group takes no more events than this, so that a steady stream cannot keep the group from
/// ending.
const MAX_GROUP: usize = 1024;
/// A shard's thread does not wait for a disk that has taken this long over a group. It leaves the
/// disk alone for so many times as long.
const SLOW_GROUP: Duration = Duration::from_millis(1);
const SLOW_GROUP_PENALTY: u32 = 20;

pub(super) enum Event {
    Loaded(Box<Loaded>),
    /// An entry of the effect log and, if it has writes or markers, the position that it leads to.
    Entry(Entry, Option<StoredPosition>),
    /// The position has moved on with no write, as by a ping.
    Position(StoredPosition),
    /// A rewrite has written its base file. This event can overtake the [`Marker::Rewrite`].
    Base(io::Result<Base>),
    Synced(Point, io::Result<()>),
    Stop(StoredPosition, Sender<io::Result<()>>),
}

impl Event {
    /// For an entry that asks for nothing but its writes, their length.
    pub(super) fn plain_len(&self) -> Option<usize> {
        match self {
            Self::Entry(entry, _) if entry.markers.is_empty() => Some(entry.len_of_writes()),
            _ => None,
        }
    }
}

/// An AOF that has been loaded, and the incremental file that takes further writes.
pub(super) struct Loaded {
    pub(super) folder: Folder,
    pub(super) file: Increment,
    pub(super) size: u64,
    pub(super) base_size: u64,
    /// Answered once the status says that the AOF is whole.
    pub(super) done: Sender<()>,
}

/// A place in the AOF.
#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    /// Bytes written since the server started, to whichever file.
    bytes: u64,
    /// The highest WAITAOF ticket before this point.
    ticket: u64,
    /// On a replica, how much of the primary's stream is before this point.
    applied: u64,
}

pub(super) struct Appender {
    events: Receiver<Event>,
    /// An event that comes before those, and that a shard's thread has left to the AOF's.
    passed_on: Option<Event>,
    /// Whether the AOF's thread will wake up without an event.
    has_timeout: bool,
    /// Until then the disk counts as slow.
    slow_until: Instant,
    disk: Arc<dyn Disk>,
    shared: Arc<SharedState>,
    /// Read when it is first needed.
    folder: Option<Folder>,
    /// `None` while the AOF is off, or waits for the start of the rewrite that will make it whole.
    file: Option<Increment>,
    is_whole: bool,
    failure: Option<String>,
    size: u64,
    base_size: u64,

    unwritten: Rope,
    /// The position that the `unwritten` writes lead to.
    position: StoredPosition,
    /// The replies of the group so far, and the replies that a failure is holding back.
    mail: Vec<Delivery>,
    last_ticket: u64,
    applied: u64,
    written: Point,
    synced: Point,
    has_unsynced_position: bool,
    /// Whether the group has writes that were made under `always`.
    must_sync: bool,
    syncer: Sender<(SyncHandle, Point)>,
    is_syncing: bool,
    /// Whether `no-appendfsync-on-rewrite` held for the last group.
    suspends_syncs: bool,
    last_sync: Instant,

    /// The two halves of a rewrite: moving on to a new file at the rewrite's marker, and its base
    /// file.
    switch: Option<io::Result<Option<Part>>>,
    base: Option<io::Result<Base>>,
    /// The failure that the shards were last told of.
    announced_failure: Option<String>,
    shards: Weak<Shards>,
}

impl Appender {
    pub(super) fn new(shards: &Arc<Shards>, events: Receiver<Event>) -> io::Result<Self> {
        Ok(Self {
            events,
            passed_on: None,
            has_timeout: false,
            slow_until: Instant::now(),
            disk: Persistence::of(shards.server()).disk(),
            shared: shards.server().shared(),
            folder: None,
            file: None,
            is_whole: false,
            failure: None,
            size: 0,
            base_size: 0,
            unwritten: Rope::default(),
            position: StoredPosition::default(),
            mail: Vec::new(),
            last_ticket: 0,
            applied: 0,
            written: Point::default(),
            synced: Point::default(),
            has_unsynced_position: false,
            must_sync: false,
            syncer: start_syncer(Arc::downgrade(shards))?,
            is_syncing: false,
            suspends_syncs: false,
            last_sync: Instant::now(),
            switch: None,
            base: None,
            announced_failure: None,
            shards: Arc::downgrade(shards),
        })
    }

    /// Deals with the events that have arrived. Returns how long there is nothing more to do unless
    /// another comes, or `None` once the AOF has been stopped.
    pub(super) fn write_group(&mut self, shards: &Shards) -> Option<Duration> {
        let (mut entries, was_on) = (0, self.shared.appends_writes());
        for _ in 0..MAX_GROUP {
            match self.next_event() {
                None => break,
                Some(Event::Entry(entry, position)) => {
                    self.take(entry, position, shards);
                    entries += 1;
                }
                Some(Event::Position(position)) => self.record(position),
                Some(Event::Loaded(loaded)) => self.adopt(*loaded, shards),
                Some(Event::Base(base)) => self.base = Some(base),
                Some(Event::Synced(point, outcome)) => {
                    self.is_syncing = false;
                    self.note_sync(point, outcome);
                }
                Some(Event::Stop(position, answer)) => {
                    _ = answer.send(self.stop(position));
                    return None;
                }
            }
        }
        self.end_group(shards, entries, was_on);
        let timeout = if self.events.is_empty() { self.timeout() } else { Duration::ZERO };
        self.has_timeout = timeout < Duration::MAX;
        Some(timeout)
    }

    /// As [`write_group`](Self::write_group), on a shard's thread. That takes only plain entries, and none
    /// while the file is slow, failing, being replaced, or being synced, which can stall a write.
    /// False if the AOF's thread has anything left to do.
    pub(super) fn write_plain_group(&mut self, shards: &Shards) -> bool {
        let is_busy = self.is_syncing || self.switch.is_some() || self.base.is_some();
        if is_busy || self.failure.is_some() || Instant::now() < self.slow_until {
            return false;
        }
        let mut entries = 0;
        while entries < MAX_GROUP && self.passed_on.is_none() {
            match self.next_event() {
                None => break,
                Some(Event::Entry(entry, position)) if entry.markers.is_empty() => {
                    self.take(entry, position, shards);
                    entries += 1;
                }
                other => self.passed_on = other,
            }
        }
        self.end_group(shards, entries, self.shared.appends_writes());
        let needs_timeout = !self.has_timeout && self.timeout() < Duration::MAX;
        self.passed_on.is_none()
            && self.events.is_empty()
            && self.failure.is_none()
            && !needs_timeout
    }

    fn next_event(&mut self) -> Option<Event> {
        self.passed_on.take().or_else(|| self.events.try_recv().ok())
    }

    fn end_group(&mut self, shards: &Shards, entries: usize, was_on: bool) {
        let started = Instant::now();
        self.commit();
        let took = started.elapsed();
        if took >= SLOW_GROUP {
            self.slow_until = self.slow_until.max(started + took * SLOW_GROUP_PENALTY);
        }
        let rewrite = self.finish_rewrite();
        self.announce(shards, rewrite, was_on);
        // Held replies wait for the shards to learn of a recovery, lest the next write be refused.
        let is_failing = self.failure.is_some() || self.shared.status.log_failure.is_some();
        shards.deliver(self.mail.extract_if(.., |delivery| !(is_failing && delivery.acknowledges)));
        Aof::of(shards.server()).backlog.fetch_sub(entries, Ordering::Release);
    }

    fn stop(&mut self, position: StoredPosition) -> io::Result<()> {
        self.write();
        self.record(position);
        self.close_file();
        self.base = None;
        self.failure.take().map_or(Ok(()), |reason| Err(io::Error::other(reason)))
    }

    /// How long there is nothing to do unless an event comes.
    fn timeout(&self) -> Duration {
        if !self.unwritten.is_empty() || (self.can_start_sync() && self.suspends_syncs) {
            RETRY_INTERVAL
        } else if self.can_start_sync() && self.shared.settings.appendfsync != Fsync::No {
            SYNC_INTERVAL.saturating_sub(self.last_sync.elapsed())
        } else {
            Duration::MAX
        }
    }

    fn adopt(&mut self, loaded: Loaded, shards: &Shards) {
        (self.folder, self.file, self.is_whole) = (Some(loaded.folder), Some(loaded.file), true);
        (self.size, self.base_size) = (loaded.size, loaded.base_size);
        self.announce(shards, None, false);
        _ = loaded.done.send(());
    }

    fn take(&mut self, entry: Entry, position: Option<StoredPosition>, shards: &Shards) {
        if let Some(file) = &mut self.file {
            entry.append_writes(&mut self.unwritten, &mut file.selected);
        }
        if let Some(position) = position {
            self.position = position;
        }
        self.applied = entry.applied.map_or(self.applied, |position| position.offset);
        let first_delivery = self.mail.len();
        self.mail.extend(entry.mail);
        self.must_sync |= self.shared.settings.appendfsync == Fsync::Always;
        for marker in entry.markers {
            match marker {
                Marker::SharedState(shared) => self.reconfigure(shared),
                Marker::Rewrite => self.switch = Some(self.switch_file()),
                Marker::Snapshot => position::reach_marker(
                    shards,
                    self.position.clone(),
                    &mut self.mail[first_delivery..],
                ),
                Marker::Sync { ticket } => self.last_ticket = self.last_ticket.max(ticket),
                Marker::Psync(_) | Marker::FullSync | Marker::Gap | Marker::Published(_) => {}
            }
        }
    }

    fn reconfigure(&mut self, shared: Arc<SharedState>) {
        // A replica that does a full sync needs a new AOF, whose offsets are in another stream.
        if shared.status.is_loading && !self.shared.status.is_loading {
            self.close_file();
            self.is_whole = false;
            (self.applied, self.written.applied, self.synced.applied) = (0, 0, 0);
        }
        if !shared.settings.appendonly {
            self.close_file();
            self.is_whole = false;
            // Clients whose replies were held back now get what a server without an AOF promises.
            if let Some(error) = self.failure.take() {
                tracing::warn!(
                    error,
                    "The append-only log is switched off, and may lack its last writes"
                );
            }
        }
        if shared.settings.dir != self.shared.settings.dir {
            self.folder = None;
        }
        self.shared = shared;
    }
}
