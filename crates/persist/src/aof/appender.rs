//! Writing the AOF, and deciding when a reply may leave.
//!
//! The AOF is *whole* while the files in the manifest are getting every write. The AOF is not whole
//! when it has just been switched on, or after a failed sync, since the system may then have
//! dropped the pages and will report success the next time. Only a rewrite makes the AOF whole. A
//! failed write is milder: it is undone, and tried again.
//!
//! During either failure new writes are refused, the replies to earlier writes are held back until
//! the AOF has those writes, and all other replies pass.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, bounded};
use slotwise_buffers::Rope;
use slotwise_config::Fsync;
use slotwise_dispatch::{Delivery, Entry, Shards};
use slotwise_engine::{Marker, ShardSet, SharedState};

use super::base::Base;
use super::folder::Folder;
use super::increment::{Increment, SyncHandle, WriteError};
use super::manifest::Part;
use super::status::Status;
use super::{Aof, annotation};
use crate::background::RunningSnapshot;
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
const MAX_KEPT_CAPACITY: usize = 4 << 20;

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

/// Starts the thread for background syncs: those of `everysec` and WAITAOF.
fn start_syncer(shards: Weak<Shards>) -> io::Result<Sender<(SyncHandle, Point)>> {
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

    /// Ends a group: one write, and what the policy asks for.
    fn commit(&mut self) {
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

    fn is_saving(&self) -> bool {
        self.shards.upgrade().is_some_and(|it| RunningSnapshot::of(it.server()).is_some())
    }

    /// The event of LATENCY that says what a write shares the disk with.
    fn kind_of_write(&self) -> &'static str {
        if self.is_syncing {
            "aof-write-pending-fsync"
        } else if self.is_saving() {
            "aof-write-active-child"
        } else {
            "aof-write-alone"
        }
    }

    /// Does `work`, which replies wait for, as an `event` of LATENCY. Also returns the time taken,
    /// if the latency monitor is on.
    fn timed<T>(
        &mut self,
        event: &'static str,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (T, Option<Duration>) {
        let started = (self.shared.settings.latency_monitor_threshold > 0).then(Instant::now);
        let result = work(self);
        let took = started.map(|started| started.elapsed());
        (result, took.inspect(|&took| self.note_latency(event, took)))
    }

    fn note_latency(&self, event: &'static str, took: Duration) {
        if let Some(shards) = self.shards.upgrade() {
            let second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            shards.server().note_latency(&self.shared.settings, event, second, took);
        }
    }

    fn can_start_sync(&self) -> bool {
        self.file.is_some() && !self.is_syncing && self.written.bytes > self.synced.bytes
    }

    /// Writes a position by itself. No client waits for a position, so `everysec` starts no sync
    /// for one.
    fn record(&mut self, position: StoredPosition) {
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

    fn write(&mut self) {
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

    fn sync(&mut self) {
        let has_position = std::mem::take(&mut self.has_unsynced_position);
        let is_needed = has_position || self.written.bytes > self.synced.bytes;
        if let Some(file) = self.file.as_mut().filter(|_| is_needed) {
            let outcome = file.sync();
            self.note_sync(self.written, outcome);
        }
    }

    fn note_sync(&mut self, point: Point, outcome: io::Result<()>) {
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
    fn seal(&mut self) {
        self.write();
        self.sync();
        if !self.unwritten.is_empty() {
            self.give_up(&io::Error::other(self.failure.clone().unwrap_or_default()));
        }
    }

    fn close_file(&mut self) {
        self.seal();
        self.file = None;
    }

    /// Moves on to a new incremental file and returns it, if the AOF is on. After a failure the old
    /// file goes on taking the writes.
    fn switch_file(&mut self) -> io::Result<Option<Part>> {
        self.write();
        // These writes came before the rewrite's snapshot, so the old file must stay to take them.
        if !self.unwritten.is_empty() {
            return Err(io::Error::other(self.failure.clone().unwrap_or_default()));
        }
        self.sync();
        let folder = match &mut self.folder {
            Some(folder) => folder,
            unread => unread.insert(Folder::open(Arc::clone(&self.disk), &self.shared.settings)?),
        };
        if self.shared.appends_writes() {
            self.file = Some(folder.add_increment(self.is_whole)?);
        }
        Ok(self.file.as_ref().map(|file| file.part.clone()))
    }

    /// Once both halves of a rewrite are there, makes them the AOF.
    fn finish_rewrite(&mut self) -> Option<io::Result<()>> {
        let switch = self.switch.take_if(|_| self.base.is_some())?;
        let base = self.base.take()?;
        if !self.is_whole {
            self.seal();
        }
        let (outcome, _) = self.timed("aof-rename", |appender| {
            switch.and_then(|increment| appender.replace_with(base, increment))
        });
        if outcome.is_err() && !self.is_whole {
            self.file = None;
        }
        Some(outcome)
    }

    fn replace_with(&mut self, base: io::Result<Base>, increment: Option<Part>) -> io::Result<()> {
        let folder = self.folder.as_mut().expect("the switch has read the folder");
        if let (Err(_), Some(file), false) = (&base, &self.file, self.is_whole) {
            folder.discard(&file.part);
        }
        if let (None, Some(failure)) = (&self.file, &self.failure) {
            return Err(io::Error::other(failure.clone()));
        }
        folder.replace(base?, increment.as_ref())?;
        self.size = folder.size(folder.manifest().parts()).unwrap_or(self.size);
        self.base_size = self.size;
        // Had the AOF been switched off since the rewrite began, even for a moment, the file would
        // be closed.
        self.is_whole = self.file.is_some();
        self.failure.take_if(|_| self.unwritten.is_empty());
        Ok(())
    }

    /// Publishes the AOF's status, wakes WAITAOF clients, and tells the shards of a failure.
    fn announce(&mut self, shards: &Shards, rewrite: Option<io::Result<()>>, was_on: bool) {
        let mut status = Status::of(shards.server());
        let has_news_for_waiters = (self.is_whole && self.synced.ticket > status.synced_ticket)
            || (was_on && !self.shared.appends_writes());
        let woken = if has_news_for_waiters {
            std::mem::take(&mut status.waiting_shards)
        } else {
            ShardSet::EMPTY
        };
        if self.is_whole {
            (status.synced_ticket, status.synced_offset) =
                (self.synced.ticket, self.synced.applied);
        }
        (status.is_whole, status.is_failing) = (self.is_whole, self.failure.is_some());
        status.is_synced =
            self.is_whole && self.failure.is_none() && self.synced.bytes == self.written.bytes;
        (status.is_syncing, status.unwritten) = (self.is_syncing, self.unwritten.len());
        (status.size, status.base_size) = (self.size, self.base_size);
        if let Some(outcome) = &rewrite {
            status.end_rewrite(outcome.is_err());
        }
        drop(status);

        match rewrite {
            Some(Ok(())) => {
                tracing::info!(bytes = self.size, "Background AOF rewrite finished successfully")
            }
            Some(Err(error)) => tracing::warn!(%error, "Background AOF rewrite failed"),
            None => {}
        }
        shards.retry_keyless(woken);
        if self.failure != self.announced_failure {
            self.announced_failure.clone_from(&self.failure);
            match &self.failure {
                Some(error) => tracing::warn!(
                    error,
                    "The append-only log cannot be written, so writes are refused"
                ),
                None => tracing::warn!("Writes are accepted again"),
            }
            let failure = self.failure.clone();
            shards.post_global(|ctx| {
                ctx.change_status(|status| status.log_failure = failure);
            });
        }
    }
}
