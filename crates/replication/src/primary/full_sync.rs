//! A primary's side of a full sync. One snapshot serves all the replicas that wait, at the pace of
//! the slowest.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::bounded;
use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Marker};
use slotwise_persist::ReplicationPosition;
use slotwise_persist::full_sync::{self, Snapshot};

use super::{Replica, Stage};
use crate::Handles;
use crate::history::new_id;
use crate::state::{ReplicationState, is_source};

const PIECE_SIZE: usize = 256 * 1024;
/// How much of an RDB may wait in one connection's output, and how often to check once that much
/// waits.
const WINDOW: u64 = 2 << 20;
const PAUSE: Duration = Duration::from_millis(1);

/// The replicas that get a snapshot, and the snapshot's position in the history.
pub(crate) struct FullSyncStart {
    clients: Vec<u64>,
    repl_position: ReplicationPosition,
}

impl ReplicationState {
    fn waiting(&self) -> impl Iterator<Item = (&Replica, Duration)> {
        self.replicas.iter().filter_map(|replica| match replica.stage {
            Stage::Waiting(since) => Some((replica, since.elapsed())),
            _ => None,
        })
    }

    fn is_diskless(&self) -> bool {
        self.shared.settings.repl_diskless_sync
            && self.waiting().all(|(replica, _)| replica.options.accepts_eof)
    }

    pub(crate) fn is_full_sync_due(&self) -> bool {
        let delay =
            if self.is_diskless() { self.shared.settings.repl_diskless_sync_delay } else { 0 };
        let enough = self.shared.settings.repl_diskless_sync_max_replicas;
        self.waiting().any(|(_, time)| time.as_secs() >= delay)
            || (1..=self.waiting().count()).contains(&enough)
    }

    /// Tells `replica` where the stream will go on after a snapshot of the data at the current
    /// offset.
    pub(super) fn begin_full_sync(&mut self, shards: &Shards, replica: &mut Replica) {
        if replica.uses_psync {
            let line = format!("+FULLRESYNC {} {}\r\n", self.history.id, self.history.offset);
            replica.send(shards, line.into_bytes());
        }
        replica.stage = Stage::Saving;
        if is_source(&self.shared) {
            self.history.selected = None;
        }
    }

    /// The effect log has reached the [`Marker::FullSync`] that [`start`] added.
    pub(crate) fn reach_full_sync_marker(&mut self, shards: &Shards) {
        let is_chosen = |replica: &mut Replica| replica.stage == Stage::Chosen;
        let mut chosen: Vec<_> = self.replicas.extract_if(.., is_chosen).collect();
        chosen.iter_mut().for_each(|replica| self.begin_full_sync(shards, replica));
        let clients = chosen.iter().map(Replica::id).collect();
        self.replicas.extend(chosen);
        if let (Some(writer), Some(repl_position)) =
            (self.full_sync_writer.take(), self.history.repl_position())
        {
            // The writer waits for this message, and for nothing else.
            _ = writer.send(FullSyncStart { clients, repl_position });
        }
    }
}

/// Begins a snapshot for the replicas that wait for a full sync.
pub(crate) fn start(ctx: &mut GlobalContext) {
    let mut state = ReplicationState::of(ctx.server());
    if !state.is_full_sync_due() || !full_sync::can_start(ctx.server()) {
        return;
    }
    let (shards, is_diskless) = (Handles::of(ctx.server()).shards(), state.is_diskless());
    let (sender, receiver) = bounded(1);
    let started = full_sync::start(ctx, move |snapshot| {
        if let Ok(FullSyncStart { clients, repl_position }) = receiver.recv() {
            let targets = FullSyncTargets { shards, clients, is_diskless };
            if is_diskless {
                targets.conclude(|out| send_with_eof_marker(out, snapshot, &repl_position));
            } else {
                targets.send_through_file(snapshot, &repl_position);
            }
        }
    });
    if let Err(error) = started {
        return tracing::warn!(%error, "Cannot start a full sync for replicas");
    }
    tracing::info!(is_diskless, "Starting a full sync for replicas");
    for replica in &mut state.replicas {
        if let Stage::Waiting(_) = replica.stage {
            replica.stage = Stage::Chosen;
        }
    }
    state.full_sync_writer = Some(sender);
    ctx.add_marker(Marker::FullSync);
}

fn send_with_eof_marker(
    out: &mut BufWriter<&FullSyncTargets>,
    snapshot: Snapshot,
    repl_position: &ReplicationPosition,
) -> io::Result<()> {
    let (marker, targets) = (new_id(0), *out.get_ref());
    let has_room = || targets.has_room(&mut ReplicationState::of(targets.shards.server()));
    write!(out, "$EOF:{marker}\r\n")?;
    snapshot.write_at_pace(&mut *out, repl_position, has_room)?.write_all(marker.as_bytes())
}

fn send_sized(out: &mut impl Write, mut file: File) -> io::Result<()> {
    write!(out, "${}\r\n", file.stream_position()?)?;
    file.rewind()?;
    io::copy(&mut file, out).map(drop)
}

/// The connections of one full sync's replicas, as one writer.
#[derive(Clone)]
struct FullSyncTargets {
    shards: Arc<Shards>,
    clients: Vec<u64>,
    /// Whether the replicas read straight from the snapshot, and find its end by an EOF marker.
    is_diskless: bool,
}

impl FullSyncTargets {
    /// Another thread sends the file, so that a slow replica does not keep the next snapshot waiting.
    fn send_through_file(self, snapshot: Snapshot, repl_position: &ReplicationPosition) {
        let sending = tempfile::tempfile_in(".").and_then(|file| {
            let (file, targets) = (snapshot.write_to(file, repl_position)?, self.clone());
            let send = move || targets.conclude(|out| send_sized(out, file));
            thread::Builder::new().name("full-sync".into()).spawn(send)
        });
        if let Err(error) = sending {
            self.conclude(|_| Err(error));
        }
    }

    /// Sends what `write` gives, and then lets the stream follow or, after a failure, closes the
    /// connections.
    fn conclude(&self, write: impl FnOnce(&mut BufWriter<&Self>) -> io::Result<()>) {
        let mut out = BufWriter::with_capacity(PIECE_SIZE, self);
        let outcome = write(&mut out).and_then(|()| out.flush());
        let (_, _unsent) = out.into_parts();
        let (shards, mut state) = (&*self.shards, ReplicationState::of(self.shards.server()));
        match outcome {
            Ok(()) => self
                .replicas(&mut state)
                .for_each(|replica| replica.end_full_sync(shards, self.is_diskless)),
            Err(error) => {
                let reason = format!("its full sync failed ({error})");
                state
                    .drop_replicas(shards, &reason, |replica| self.clients.contains(&replica.id()));
            }
        }
        state.count_good_replicas(shards);
    }

    fn has_room(&self, state: &mut ReplicationState) -> bool {
        self.replicas(state).all(|replica| replica.usage().unsent <= WINDOW)
    }

    /// Over `maxmemory`, writes wait until the keys that the snapshot has saved early are taken.
    fn holds_up_clients(&self, state: &ReplicationState) -> bool {
        self.is_diskless && self.shards.server().excess_memory(&state.shared) > 0
    }

    fn replicas<'s>(
        &self,
        state: &'s mut ReplicationState,
    ) -> impl Iterator<Item = &'s mut Replica> {
        state.replicas.iter_mut().filter(|replica| self.clients.contains(&replica.id()))
    }
}

impl Write for &FullSyncTargets {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece: Arc<[u8]> = bytes[..bytes.len().min(PIECE_SIZE)].into();
        let mut state = ReplicationState::of(self.shards.server());
        // The cron drops a replica that stops reading.
        while !self.has_room(&mut state) && !self.holds_up_clients(&state) {
            parking_lot::MutexGuard::unlocked(&mut state, || thread::sleep(PAUSE));
        }
        let mut receivers = 0;
        for replica in self.replicas(&mut state) {
            replica.stage = Stage::Receiving;
            replica.send(&self.shards, Arc::clone(&piece));
            receivers += 1;
        }
        state.bytes_sent += receivers * piece.len() as u64;
        if receivers == 0 { Err(ErrorKind::BrokenPipe.into()) } else { Ok(piece.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
