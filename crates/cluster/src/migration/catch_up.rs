//! The destination's way from the snapshot to the stream's end, and the acknowledgements that lead
//! the source to pause.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use slotwise_dispatch::Shards;
use slotwise_persist::aof;

use super::applier::Applier;
use super::channel::{Channel, syncslots};
use super::import::Backlog;
use super::task::{Attempt, Stage};
use crate::membership::Membership;

/// The time that the replicas and the disk usually need, for which the stream is not read.
const SHORT_WAIT: Duration = Duration::from_millis(50);

pub(super) struct CatchUp<'a> {
    shards: &'a Shards,
    attempt: &'a Attempt,
    main: &'a mut Channel,
    applier: Applier<'a>,
    /// The offsets that may have made the source pause, and when each was first acknowledged.
    acknowledged: VecDeque<(u64, Instant)>,
}

impl<'a> CatchUp<'a> {
    pub(super) fn new(
        shards: &'a Shards,
        attempt: &'a Attempt,
        main: &'a mut Channel,
        applier: Applier<'a>,
    ) -> Self {
        Self { shards, attempt, main, applier, acknowledged: VecDeque::new() }
    }

    /// Applies the whole stream. Returns the time after which a claim could reach the source too late.
    pub(super) fn run(mut self, mut backlog: Backlog) -> Result<Option<Instant>> {
        let server = self.shards.server();
        while let Some(piece) = backlog.pop() {
            self.applier.feed(&piece)?;
            // So far behind, an acknowledgement cannot start the handover.
            if backlog.size() > self.max_lag() {
                self.acknowledge(Stage::ApplyingBacklog)?;
            }
        }
        self.applier.finish()?;
        self.await_copies()?;
        self.attempt.reach(server, Stage::AwaitingEnd, Stage::Completed)?;
        self.main.restart_timeout();
        while !self.applier.has_ended {
            self.acknowledge(Stage::AwaitingEnd)?;
            self.applier.feed(&self.main.receive()?)?;
            self.main.ensure_alive()?;
        }
        self.applier.finish()?;
        self.forget_early_acknowledgements();
        // A Redis source resumes writes at its timeout, and a later claim would lose those. The
        // rest of the time is for the claim to travel.
        let timeout =
            Duration::from_millis(server.settings().cluster_slot_migration_write_pause_timeout);
        Ok(self.acknowledged.front().and_then(|(_, at)| at.checked_add(timeout / 4 * 3)))
    }

    fn max_lag(&self) -> usize {
        self.shards.server().settings().cluster_slot_migration_handoff_max_lag_bytes
    }

    /// The source drops its keys after the handover. So those must first be as safe here as old writes
    /// are: synced to the AOF, and on the replicas. A replica that lags for long is not waited for.
    ///
    /// nodes.conf is tried too, since a claim that cannot be saved would leave this node only much later.
    fn await_copies(&mut self) -> Result<()> {
        let (server, since) = (self.shards.server(), Instant::now());
        let offset = slotwise_replication::offset(server);
        let ticket =
            server.settings().appendonly.then(|| self.shards.run_global(aof::request_sync));
        let membership = Membership::of(server).expect("only a member imports");
        let version = membership.request_save();
        loop {
            let is_on_disk = membership.has_saved(version)?
                && ticket.is_none_or(|ticket| aof::has_synced(server, ticket));
            let is_replicated = slotwise_replication::has_reached_replicas(self.shards, offset);
            let is_late =
                since.elapsed() >= Duration::from_secs(server.settings().repl_timeout) / 4;
            if is_on_disk && is_replicated {
                return Ok(());
            } else if is_late {
                anyhow::ensure!(
                    is_on_disk,
                    "The append-only file or cluster-config-file cannot be synced in time"
                );
                tracing::warn!("Importing slots with a replica that is behind");
                return Ok(());
            } else if since.elapsed() < SHORT_WAIT {
                thread::sleep(Duration::from_millis(1));
            } else {
                self.applier.feed(&self.main.receive()?)?;
            }
        }
    }

    fn acknowledge(&mut self, stage: Stage) -> Result<()> {
        self.applier.finish()?;
        let offset = self.applier.offset;
        if self.acknowledged.back().is_none_or(|&(last, _)| last != offset) {
            self.acknowledged.push_back((offset, Instant::now()));
            self.forget_early_acknowledgements();
        }
        self.main.send(&syncslots(&["ACK", stage.name(), &offset.to_string()]))
    }

    /// A source pauses within the greatest lag of an acknowledgement, and its stream then grows no more.
    fn forget_early_acknowledgements(&mut self) {
        let earliest = self.applier.offset.saturating_sub(self.max_lag() as u64);
        while self.acknowledged.len() > 1 && self.acknowledged[0].0 < earliest {
            self.acknowledged.pop_front();
        }
    }
}
