//! The source's side of a task, up to the handover.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, bounded};
use slotwise_dispatch::Shards;
use slotwise_engine::{GlobalContext, rdb};
use slotwise_persist::slot_snapshot::{self, SlotSnapshot};
use slotwise_resp::Reply;

use super::audit::Audit;
use super::channel::{INQUIRY_TIMEOUT, syncslots};
use super::outlet::Outlet;
use super::task::{Acknowledgement, Attempt, Stage};
use super::{Migrations, handover, tap, trim};

/// The snapshot's walk rests while this much waits for the socket.
const WINDOW: usize = 4 << 20;
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(2);
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const DISCONNECTED: &str = "Main and RDB channel clients are disconnected.";

pub(super) struct Export<'a> {
    pub(super) shards: &'a Arc<Shards>,
    pub(super) attempt: &'a Arc<Attempt>,
    pub(super) main: Arc<Outlet>,
    snapshot: Arc<Outlet>,
    /// The end of the last write in the stream that may need a module.
    pub(super) module_data_end: u64,
    /// When the destination last took a part of the snapshot or had none to take, and how much it had then.
    progress: (Instant, u64),
    over_soft_limit_since: Option<Instant>,
}

pub(super) fn run(shards: &Arc<Shards>, attempt: &Arc<Attempt>) -> Result<()> {
    let mut export = Export::connected(shards, attempt)?;
    let mut audit = Audit::begin(&export)?;
    export.send_snapshot()?;
    export.await_catching_up()?;
    audit.check(&export, INQUIRY_TIMEOUT)?;
    handover::run(&mut export, audit)
}

impl<'a> Export<'a> {
    /// Waits for the destination's second connection.
    fn connected(shards: &'a Arc<Shards>, attempt: &'a Arc<Attempt>) -> Result<Self> {
        let (server, since) = (shards.server(), Instant::now());
        loop {
            attempt.check(server)?;
            let clients = attempt.with_task(server, |task| task.clients.clone())?;
            ensure!(clients.iter().all(|client| !client.is_gone()), DISCONNECTED);
            if let Ok(clients) = <[_; 2]>::try_from(clients) {
                let [main, snapshot] = clients.map(|client| Arc::new(Outlet::new(client)));
                return Ok(Self {
                    shards,
                    attempt,
                    main,
                    snapshot,
                    module_data_end: 0,
                    progress: (Instant::now(), 0),
                    over_soft_limit_since: None,
                });
            }
            let is_in_time = since.elapsed().as_secs() < server.settings().repl_timeout;
            ensure!(is_in_time, "RDB channel - Connection timeout");
            thread::park_timeout(POLL_INTERVAL);
        }
    }

    fn send_snapshot(&mut self) -> Result<()> {
        let outcome = self.begin_snapshot()?;
        loop {
            self.forward()?;
            if let Ok(outcome) = outcome.recv_timeout(POLL_INTERVAL) {
                outcome.context("RDB channel - Cannot send the snapshot")?;
                return self.attempt.reach(
                    self.shards.server(),
                    Stage::SendingStream,
                    Stage::Completed,
                );
            }
            ensure!(!self.snapshot.client.is_gone() || !outcome.is_empty(), DISCONNECTED);
        }
    }

    /// Waits until no other snapshot is being taken. The result tells when this one has been sent.
    fn begin_snapshot(&mut self) -> Result<Receiver<io::Result<()>>> {
        let (server, mut kept_alive) = (self.shards.server(), Instant::now());
        loop {
            self.forward()?;
            ensure!(!self.snapshot.client.is_gone(), DISCONNECTED);
            if slot_snapshot::can_start(server) {
                let (attempt, outlet) = (Arc::clone(self.attempt), Arc::clone(&self.snapshot));
                let begun = self.shards.run_global(|ctx| begin_snapshot(ctx, attempt, outlet))?;
                if let Some(outcome) = begun {
                    return Ok(outcome);
                }
            } else if kept_alive.elapsed() >= KEEP_ALIVE {
                self.snapshot.send(self.shards, b"\n"[..].into());
                kept_alive = Instant::now();
            }
            thread::park_timeout(POLL_INTERVAL);
        }
    }

    fn await_catching_up(&mut self) -> Result<()> {
        let (server, since) = (self.shards.server(), Instant::now());
        // How long the backlog took, once the destination is past it.
        let mut backlog_took = None;
        loop {
            self.forward()?;
            let settings = server.settings();
            if let Some(Acknowledgement { offset, is_past_backlog, .. }) = self.acknowledgement()? {
                let lag = self.main.given().saturating_sub(offset);
                if lag <= settings.cluster_slot_migration_handoff_max_lag_bytes as u64 {
                    return Ok(());
                }
                backlog_took = backlog_took.or(is_past_backlog.then(|| since.elapsed()));
            }
            if let Some(took) = backlog_took {
                let limit = settings.cluster_slot_migration_sync_buffer_drain_timeout;
                let limit = Duration::from_millis(limit).max(2 * took);
                ensure!(since.elapsed() - took <= limit, "Sync buffer drain timeout");
            }
            thread::park_timeout(POLL_INTERVAL);
        }
    }

    fn acknowledgement(&self) -> Result<Option<Acknowledgement>> {
        self.attempt.with_task(self.shards.server(), |task| task.acknowledgement)
    }

    /// The bytes of the stream that the destination has applied.
    pub(super) fn acknowledged(&self) -> Result<u64> {
        Ok(self.acknowledgement()?.map_or(0, |it| it.offset))
    }

    /// As [`pump`](Self::pump), while writes are not paused for this task.
    pub(super) fn forward(&mut self) -> Result<()> {
        self.attempt.check(self.shards.server())?;
        self.pump().map(drop)
    }

    /// Sends the writes so far, and fails if the destination is gone or too slow. Returns the epoch
    /// before which all writes have been sent.
    pub(super) fn pump(&mut self) -> Result<u64> {
        self.attempt.ensure_current()?;
        ensure!(!self.main.client.is_gone(), DISCONNECTED);
        let tapped =
            tap::take(self.shards.server(), self.attempt.number, &self.attempt.plan.slots)?;
        self.main.send(self.shards, tapped.commands);
        if tapped.has_module_data {
            self.module_data_end = self.main.given();
        }
        self.enforce_limits()?;
        Ok(tapped.epoch)
    }

    /// The destination has the limits of a replica.
    fn enforce_limits(&mut self) -> Result<()> {
        let (server, now) = (self.shards.server(), Instant::now());
        let (settings, stream, snapshot) =
            (server.settings(), self.main.unsent(), self.snapshot.unsent());
        Migrations::of(server).output.store(stream + snapshot, Relaxed);
        // Only keys that were saved early, because they changed, go beyond the window and one value.
        let excess = stream + snapshot.saturating_sub(WINDOW + self.snapshot.largest());
        let (limit, reaches) =
            (settings.replica_output_limit(), |limit| limit > 0 && excess as u64 >= limit);
        self.over_soft_limit_since =
            reaches(limit.soft).then(|| self.over_soft_limit_since.unwrap_or(now));
        let is_overdue = |since: Instant| since.elapsed().as_secs() > limit.soft_seconds;
        ensure!(
            !reaches(limit.hard) && !self.over_soft_limit_since.is_some_and(is_overdue),
            "The destination is behind by more than client-output-buffer-limit allows a replica"
        );

        let (is_sent, acknowledgement) = (self.attempt).with_task(server, |task| {
            (task.snapshot_stage == Stage::Completed, task.acknowledgement)
        })?;
        let written = self.snapshot.written();
        if written != self.progress.1 || (snapshot == 0 && !is_sent) {
            self.progress = (now, written);
        }
        let heard_at = acknowledgement.map_or(self.progress.0, |it| it.at.max(self.progress.0));
        ensure!(
            heard_at.elapsed().as_secs() < settings.repl_timeout,
            "Main channel - Connection timeout"
        );
        Ok(())
    }
}

impl Drop for Export<'_> {
    fn drop(&mut self) {
        Migrations::of(self.shards.server()).output.store(0, Relaxed);
    }
}

/// Fixes the slots' keys and opens the tap, at one point of the effect log. `None` if another snapshot
/// has got in first.
fn begin_snapshot(
    ctx: &mut GlobalContext,
    attempt: Arc<Attempt>,
    outlet: Arc<Outlet>,
) -> Result<Option<Receiver<io::Result<()>>>> {
    let (server, plan, number) = (ctx.server(), Arc::clone(&attempt.plan), attempt.number);
    attempt.check(server)?;
    if !slot_snapshot::can_start(server) {
        return Ok(None);
    }
    attempt.reach(server, Stage::SendingBoth, Stage::SnapshotUnderWay)?;
    let (shards, mut head) = (crate::shards(server), Reply::default());
    head.status("SLOTSSNAPSHOT");
    head.bulks([&b"FUNCTION"[..], b"RESTORE", &rdb::dump_libraries(ctx), b"REPLACE"]);
    head.bulks(["SELECT", "0"]);
    outlet.send(&shards, head.into_bytes().into());

    let (sender, outcome) = bounded(1);
    slot_snapshot::start(ctx, &plan.slots, move |snapshot: SlotSnapshot| {
        let has_room = || outlet.unsent() < WINDOW || attempt.is_over();
        let copied = snapshot.copy_at_pace(has_room, |commands| match attempt.is_over() {
            true => Err(ErrorKind::Interrupted.into()),
            false => {
                outlet.send(&shards, commands.into());
                Ok(())
            }
        });
        let is_whole = copied.is_ok();
        // The driver must know first, since the destination answers the end by closing the connection.
        _ = sender.send(copied);
        if is_whole {
            outlet.send(&shards, syncslots(&["SNAPSHOT-EOF"]).into());
        }
    })?;
    ctx.change_status(|status| status.export = Some(number));
    trim::announce(ctx, &plan.opening_notice());
    Ok(Some(outcome))
}
