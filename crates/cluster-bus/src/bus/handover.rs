//! Manual failover, which loses no write. The replica asks its primary to pause. The primary
//! answers with its final offset, and the replica asks for votes once it has reached that.

use super::Bus;
use crate::frame::{Body, Header};
use crate::{Action, Failover, Level, Millis, NodeId, Outcome, Refusal};

/// How long an attempt lasts.
const ATTEMPT: Millis = 5000;
/// How long a primary stays paused if its replica has asked for votes, and so may have won.
const LONGEST_PAUSE: Millis = 2 * ATTEMPT;
/// How often a paused primary repeats its offset.
const REMINDER_INTERVAL: Millis = 100;

/// The replica's side.
pub(super) struct ManualFailover {
    until: Millis,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitingOffset,
    CatchingUp(u64),
    Forced,
}

/// The primary's side.
pub(super) struct Pause {
    pub(super) replica: NodeId,
    /// Tells the driver's answer to this request from a late answer to an earlier one.
    pub(super) ticket: u64,
    started: Millis,
    length: Millis,
    /// Known once the driver has stopped all writes.
    offset: Option<u64>,
    next_reminder: Millis,
}

impl Pause {
    pub(super) fn action(&self) -> Action {
        Action::PauseWrites { ticket: self.ticket, until: self.started + LONGEST_PAUSE }
    }
}

impl Bus {
    /// CLUSTER FAILOVER.
    pub fn failover(&mut self, now: Millis, kind: Failover) -> Outcome {
        self.advance(now);
        let Some(primary) = self.my_primary() else {
            return Err(Refusal::new("You should send CLUSTER FAILOVER to a replica"));
        };
        let (id, is_reachable) = (primary.id, primary.is_connected && !primary.has_failed());
        let stage = match kind {
            Failover::Coordinated if !is_reachable => {
                return Err(Refusal::new(
                    "Master is down or failed, please use CLUSTER FAILOVER FORCE",
                ));
            }
            Failover::Coordinated => {
                self.send_all(|node| node.id == id, &Body::PauseRequest);
                Stage::AwaitingOffset
            }
            Failover::Force => Stage::Forced,
            Failover::Takeover => {
                self.outrank_all();
                self.take_over();
                return Ok(());
            }
        };
        self.log(Level::Notice, "Starting a manual failover".into());
        self.manual_failover = Some(ManualFailover { until: self.after(ATTEMPT), stage });
        self.election = None;
        self.run_election();
        Ok(())
    }

    /// Whether a manual failover waits for this replica's offset, with the primary's clients paused.
    pub fn is_catching_up(&self) -> bool {
        self.manual_failover.is_some() && !self.is_ready_for_manual_failover()
    }

    pub(super) fn is_ready_for_manual_failover(&self) -> bool {
        let attempt = self.manual_failover.as_ref().filter(|attempt| self.now <= attempt.until);
        attempt.is_some_and(|attempt| match attempt.stage {
            Stage::AwaitingOffset => false,
            // A primary that has never had a replica is at offset 0, whatever data it has.
            Stage::CatchingUp(offset) => {
                self.myself().offset == offset && self.progress.in_sync_at.is_some()
            }
            Stage::Forced => true,
        })
    }

    pub(super) fn hear_of_pause(&mut self, header: &Header) {
        if self.myself().primary == Some(header.sender)
            && let Some(attempt) = &mut self.manual_failover
            && attempt.stage != Stage::Forced
        {
            attempt.stage = Stage::CatchingUp(header.offset);
        }
    }

    pub(super) fn pause_for(&mut self, request: &Header) {
        if request.primary != Some(self.me) || !self.myself().is_primary() {
            return;
        }
        let replica = request.sender;
        let text = format!("Pausing writes for a manual failover to node {}", self.nodes[&replica]);
        self.log(Level::Notice, text);
        // An earlier attempt may yet be won, so its pause is never cut short.
        let left = self
            .pause
            .as_ref()
            .map_or(0, |pause| (pause.started + pause.length).saturating_sub(self.now));
        self.pause = Some(Pause {
            replica,
            ticket: self.rng.u64(..),
            started: self.now,
            length: ATTEMPT.max(left),
            offset: None,
            next_reminder: self.now,
        });
    }

    /// The answer to [`Action::PauseWrites`]: the replication stream has stopped at this offset.
    pub fn writes_paused(&mut self, now: Millis, ticket: u64, offset: u64) {
        self.advance(now);
        if let Some(pause) = self.pause.as_mut().filter(|pause| pause.ticket == ticket) {
            pause.offset = Some(offset);
            self.tend_handover();
        }
    }

    /// The offset that this primary promises not to go beyond.
    pub(super) fn paused_offset(&self) -> Option<u64> {
        self.pause.as_ref().filter(|pause| self.since(pause.started) < ATTEMPT)?.offset
    }

    pub(super) fn extend_pause(&mut self, candidate: NodeId) {
        let is_my_replica = self.nodes[&candidate].primary == Some(self.me);
        if let Some(pause) = self.pause.as_mut().filter(|_| is_my_replica) {
            pause.length = LONGEST_PAUSE;
        }
    }

    pub(super) fn tend_handover(&mut self) {
        let now = self.now;
        if self.manual_failover.take_if(|attempt| now > attempt.until).is_some()
            || self.pause.take_if(|pause| now >= pause.started + pause.length).is_some()
        {
            self.log(Level::Warning, "The manual failover has timed out".into());
        }
        if self.paused_offset().is_some()
            && let Some(pause) = self.pause.as_mut().filter(|pause| now >= pause.next_reminder)
        {
            pause.next_reminder = now + REMINDER_INTERVAL;
            let replica = pause.replica;
            self.pong_all(|node| node.id == replica);
        }
    }
}
