//! Full copies. One snapshot serves all the followers that wait, at the pace of the slowest.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use slotwise_dispatch::Cluster;
use slotwise_engine::{Context, Mark};
use slotwise_persist::Bookmark;
use slotwise_persist::transfer::{self, Snapshot};

use super::{Follower, Stage};
use crate::Surroundings;
use crate::history::new_id;
use crate::hub::{Hub, is_source};

const PIECE_SIZE: usize = 256 * 1024;
/// How much of a copy may wait in one connection's output, and how often to look once it does.
const WINDOW: u64 = 2 << 20;
const PAUSE: Duration = Duration::from_millis(1);

/// The followers that get a snapshot, and where that stands in the history.
pub(crate) struct Party {
    clients: Vec<u64>,
    bookmark: Bookmark,
}

impl Hub {
    fn waiting(&self) -> impl Iterator<Item = (&Follower, Duration)> {
        self.followers.iter().filter_map(|follower| match follower.stage {
            Stage::Waiting(since) => Some((follower, since.elapsed())),
            _ => None,
        })
    }

    fn is_diskless(&self) -> bool {
        self.settings.repl_diskless_sync
            && self.waiting().all(|(follower, _)| follower.options.reads_marks)
    }

    pub(crate) fn is_transfer_due(&self) -> bool {
        let delay = if self.is_diskless() { self.settings.repl_diskless_sync_delay } else { 0 };
        let enough = self.settings.repl_diskless_sync_max_replicas;
        self.waiting().any(|(_, time)| time.as_secs() >= delay)
            || (1..=self.waiting().count()).contains(&enough)
    }

    /// Says where the stream will go on after a copy of the data as it is here.
    pub(super) fn begin_copy(&mut self, cluster: &Cluster, follower: &mut Follower) {
        if follower.knows_offsets {
            let line = format!("+FULLRESYNC {} {}\r\n", self.history.id, self.history.offset);
            follower.send(cluster, line.into_bytes());
        }
        follower.stage = Stage::Saving;
        if is_source(&self.settings) {
            self.history.selected = None;
        }
    }

    /// The log has reached the cut that [`start`] made.
    pub(crate) fn reach_cut(&mut self, cluster: &Cluster) {
        let is_chosen = |follower: &mut Follower| follower.stage == Stage::Chosen;
        let mut chosen: Vec<_> = self.followers.extract_if(.., is_chosen).collect();
        chosen.iter_mut().for_each(|follower| self.begin_copy(cluster, follower));
        let clients = chosen.iter().map(Follower::id).collect();
        self.followers.extend(chosen);
        if let (Some(writer), Some(bookmark)) = (self.cut.take(), self.history.bookmark()) {
            // The writer waits for this, and for nothing else.
            _ = writer.send(Party { clients, bookmark });
        }
    }
}

/// Cuts a snapshot for those who wait. All shards must be held.
pub(crate) fn start(ctx: &mut Context) {
    let mut hub = Hub::of(ctx.server());
    if !hub.is_transfer_due() || !transfer::can_start(ctx.server()) {
        return;
    }
    let (cluster, is_diskless) = (Surroundings::of(ctx.server()).cluster(), hub.is_diskless());
    let (sender, party) = mpsc::channel();
    let started = transfer::start(ctx, move |snapshot| {
        if let Ok(Party { clients, bookmark }) = party.recv() {
            let audience = Audience { cluster, clients, is_diskless };
            if is_diskless {
                audience.conclude(|out| send_marked(out, snapshot, &bookmark));
            } else {
                audience.send_through_file(snapshot, &bookmark);
            }
        }
    });
    if let Err(error) = started {
        return tracing::warn!(%error, "Cannot start a copy for replicas");
    }
    tracing::info!(is_diskless, "Starting a copy for replicas");
    for follower in &mut hub.followers {
        if let Stage::Waiting(_) = follower.stage {
            follower.stage = Stage::Chosen;
        }
    }
    hub.cut = Some(sender);
    ctx.mark_log(Mark::Transfer);
}

fn send_marked(
    out: &mut BufWriter<&Audience>,
    snapshot: Snapshot,
    bookmark: &Bookmark,
) -> io::Result<()> {
    let (mark, audience) = (new_id(0), *out.get_ref());
    let has_room = || audience.has_room(&mut Hub::of(audience.cluster.server()));
    write!(out, "$EOF:{mark}\r\n")?;
    snapshot.write_at_pace(&mut *out, bookmark, has_room)?.write_all(mark.as_bytes())
}

fn send_sized(out: &mut impl Write, mut file: File) -> io::Result<()> {
    write!(out, "${}\r\n", file.stream_position()?)?;
    file.rewind()?;
    io::copy(&mut file, out).map(drop)
}

/// The connections of a party, as one.
#[derive(Clone)]
struct Audience {
    cluster: Arc<Cluster>,
    clients: Vec<u64>,
    /// Whether they read straight from the snapshot, and find its end by a mark.
    is_diskless: bool,
}

impl Audience {
    /// Another thread sends the file, so that a slow replica does not keep the next snapshot waiting.
    fn send_through_file(self, snapshot: Snapshot, bookmark: &Bookmark) {
        let sending = tempfile::tempfile_in(".").and_then(|file| {
            let (file, audience) = (snapshot.write_to(file, bookmark)?, self.clone());
            let send = move || audience.conclude(|out| send_sized(out, file));
            thread::Builder::new().name("transfer".into()).spawn(send)
        });
        if let Err(error) = sending {
            self.conclude(|_| Err(error));
        }
    }

    /// Sends what `write` gives, and then lets the stream follow or, after a failure, closes.
    fn conclude(&self, write: impl FnOnce(&mut BufWriter<&Self>) -> io::Result<()>) {
        let mut out = BufWriter::with_capacity(PIECE_SIZE, self);
        let outcome = write(&mut out).and_then(|()| out.flush());
        let (_, _unsent) = out.into_parts();
        let (cluster, mut hub) = (&*self.cluster, Hub::of(self.cluster.server()));
        match outcome {
            Ok(()) => self
                .members(&mut hub)
                .for_each(|follower| follower.end_copy(cluster, self.is_diskless)),
            Err(error) => {
                let reason = format!("its copy failed ({error})");
                hub.drop_followers(cluster, &reason, |follower| {
                    self.clients.contains(&follower.id())
                });
            }
        }
        hub.review_followers(cluster);
    }

    fn has_room(&self, hub: &mut Hub) -> bool {
        self.members(hub).all(|follower| follower.usage().unsent <= WINDOW)
    }

    /// Over `maxmemory`, writes wait until the keys that the snapshot has saved early are taken.
    fn holds_up_clients(&self, hub: &Hub) -> bool {
        self.is_diskless && self.cluster.server().excess_memory(&hub.settings) > 0
    }

    fn members<'h>(&self, hub: &'h mut Hub) -> impl Iterator<Item = &'h mut Follower> {
        hub.followers.iter_mut().filter(|follower| self.clients.contains(&follower.id()))
    }
}

impl Write for &Audience {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece: Arc<[u8]> = bytes[..bytes.len().min(PIECE_SIZE)].into();
        let mut hub = Hub::of(self.cluster.server());
        // The overseer drops whoever stops reading.
        while !self.has_room(&mut hub) && !self.holds_up_clients(&hub) {
            parking_lot::MutexGuard::unlocked(&mut hub, || thread::sleep(PAUSE));
        }
        let mut receivers = 0;
        for follower in self.members(&mut hub) {
            follower.stage = Stage::Receiving;
            follower.send(&self.cluster, Arc::clone(&piece));
            receivers += 1;
        }
        hub.bytes_sent += receivers * piece.len() as u64;
        if receivers == 0 { Err(ErrorKind::BrokenPipe.into()) } else { Ok(piece.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
