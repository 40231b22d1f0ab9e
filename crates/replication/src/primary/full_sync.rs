//! A primary's side of a full sync. One snapshot serves all the replicas that wait, at the pace of
//! the slowest.

use std::cell::RefCell;
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use crossbeam_channel::bounded;
use parking_lot::MutexGuard;
use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, Marker};
use slotwise_persist::ReplicationPosition;
use slotwise_persist::full_sync::{self, Snapshot};

use super::spool::{PIECE_SIZE, Spool};
use super::{Replica, Stage};
use crate::Handles;
use crate::history::new_id;
use crate::state::{ReplicationState, is_source};

/// How much of an RDB may wait in one connection's output, and how often to check once that much
/// waits.
const WINDOW: u64 = 2 << 20;
const PAUSE: Duration = Duration::from_millis(1);
/// The pieces that a spool keeps in memory, besides one for each shard. The walks' steps that are under
/// way when the window fills then need no file.
const SPARE_PIECES: usize = 4;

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
        replica.fetched = (!replica.options.is_rdb_only).then_some(self.history.offset);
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
            FullSyncTargets { shards, clients, is_diskless }.serve(snapshot, &repl_position);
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

/// Writes the whole RDB to a file, so that its size can be sent first.
fn save(snapshot: Snapshot, repl_position: &ReplicationPosition) -> io::Result<Spool> {
    let mut file = snapshot.write_to(tempfile::tempfile_in(".")?, repl_position)?;
    let len = file.stream_position()?;
    Ok(Spool::of_file(format!("${len}\r\n").as_bytes(), file, len))
}

/// The connections of one full sync's replicas.
#[derive(Clone)]
struct FullSyncTargets {
    shards: Arc<Shards>,
    clients: Vec<u64>,
    /// Whether the replicas read straight from the snapshot, and find its end by an EOF marker.
    is_diskless: bool,
}

impl FullSyncTargets {
    fn serve(self, snapshot: Snapshot, repl_position: &ReplicationPosition) {
        let rest = match self.is_diskless {
            true => self.stream(snapshot, repl_position),
            false => save(snapshot, repl_position),
        };
        // Another thread sends the rest, so that a slow replica does not keep the next snapshot waiting.
        let sending = rest.and_then(|spool| {
            let targets = self.clone();
            let send = move || targets.conclude(targets.send_all(spool));
            thread::Builder::new().name("full-sync".into()).spawn(send)
        });
        if let Err(error) = sending {
            self.conclude(Err(error));
        }
    }

    /// Sends the RDB as it is made, and returns what the replicas have had no room for.
    fn stream(&self, snapshot: Snapshot, repl_position: &ReplicationPosition) -> io::Result<Spool> {
        let allowance = PIECE_SIZE * (self.shards.server().shard_count() + SPARE_PIECES);
        let transfer = DisklessTransfer { targets: self, spool: Spool::new(allowance).into() };
        let (marker, mut out) = (new_id(0), BufWriter::with_capacity(PIECE_SIZE, &transfer));
        write!(out, "$EOF:{marker}\r\n")?;
        snapshot.write_at_pace(&mut out, repl_position, || transfer.wants_more())?;
        out.write_all(marker.as_bytes())?;
        out.flush()?;
        Ok(transfer.spool.take())
    }

    fn send_all(&self, mut spool: Spool) -> io::Result<()> {
        // The cron drops a replica that stops reading.
        while !self.send_some(&mut spool)? {
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// Sends what the replicas have room for. True if that empties the spool.
    fn send_some(&self, spool: &mut Spool) -> io::Result<bool> {
        while self.has_room()?
            && let Some(piece) = spool.pop()?
        {
            let (mut state, mut receivers) = (self.state(), 0);
            for replica in self.replicas(&mut state) {
                replica.stage = Stage::Receiving;
                replica.send(&self.shards, piece.clone());
                receivers += 1;
            }
            let traffic = self.shards.server().replication_traffic();
            traffic.sent.fetch_add(receivers * piece.len() as u64, Relaxed);
        }
        Ok(spool.is_empty())
    }

    /// Fails once no replica is left.
    fn has_room(&self) -> io::Result<bool> {
        let unsent = self.replicas(&mut self.state()).map(|replica| replica.unsent()).max();
        Ok(unsent.ok_or(ErrorKind::BrokenPipe)? <= WINDOW)
    }

    /// Lets the stream follow the RDB or, after a failure, closes the connections.
    fn conclude(&self, outcome: io::Result<()>) {
        let (shards, mut state) = (&*self.shards, self.state());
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

    fn state(&self) -> MutexGuard<'_, ReplicationState> {
        ReplicationState::of(self.shards.server())
    }

    fn replicas<'s>(
        &self,
        state: &'s mut ReplicationState,
    ) -> impl Iterator<Item = &'s mut Replica> {
        state.replicas.iter_mut().filter(|replica| self.clients.contains(&replica.id()))
    }
}

/// The writer of a diskless sync's RDB, which never waits for a replica.
struct DisklessTransfer<'t> {
    targets: &'t FullSyncTargets,
    spool: RefCell<Spool>,
}

impl DisklessTransfer<'_> {
    /// Whether the snapshot's walks should go on. After a failure they should, so that the next write
    /// reports the failure.
    fn wants_more(&self) -> bool {
        let is_sent = self.targets.send_some(&mut self.spool.borrow_mut()).unwrap_or(true);
        is_sent || self.holds_up_writes()
    }

    /// Over `maxmemory`, writes wait until the walks have let go of the flushed tables.
    fn holds_up_writes(&self) -> bool {
        let server = self.targets.shards.server();
        server.retains_flushed_tables() && server.excess_memory(&self.targets.state().shared) > 0
    }
}

impl Write for &DisklessTransfer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (piece, spool) = (&bytes[..bytes.len().min(PIECE_SIZE)], &mut self.spool.borrow_mut());
        spool.push(piece);
        self.targets.send_some(spool)?;
        let limit = self.targets.state().shared.settings.replica_output_limit().hard;
        if limit > 0 && spool.overflow() as u64 >= limit {
            return Err(io::Error::other("over client-output-buffer-limit"));
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
