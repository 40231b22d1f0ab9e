//! Elections. A replica of a failed primary starts a new epoch and asks the primaries for votes.
//! Each votes once in an epoch, so at most one replica gets a majority and claims slots under it.
//!
//! A shard could vote twice, through an outgoing primary and through its successor. So a primary
//! abstains while its own replica may have won, and a winner does not vote in the epoch that it won.
//! That leaves a primary that has not heard of its replacement, which the protocol has no way
//! to exclude. If its vote makes a second winner, their epochs collide, and one takes the slots.

use std::collections::BTreeSet;

use super::Bus;
use crate::frame::{Body, Header, Marks};
use crate::{Flags, Level, LinkId, Millis, Node, NodeId};

/// The most advanced replica waits between this and twice this, for word of the failure to reach
/// the voters, and so as not to ask at the same moment as an equal.
const FIRST_DELAY: Millis = 250;
/// What each replica that is further ahead adds. It outlasts the wait of a first-ranked Redis.
const RANK_DELAY: Millis = 1250;
/// How often the voters that have not answered are asked again.
const ASK_INTERVAL: Millis = 1000;
/// For how many node timeouts a voter refuses the other replicas of a primary, after voting for one.
const VOTE_TIMEOUTS: u64 = 2;
/// How long a primary abstains after its own replica has asked for votes.
const ABSTENTION: Millis = 5000;

pub(super) struct Election {
    /// When votes are first asked for, if no replica is further ahead.
    earliest: Millis,
    rank: u64,
    stage: Stage,
}

enum Stage {
    Waiting,
    /// The replica's data is too old. This is kept so as to say that once.
    Barred,
    Asking(Ballot),
}

struct Ballot {
    epoch: u64,
    started: Millis,
    next_request: Millis,
    votes: BTreeSet<NodeId>,
}

impl Bus {
    /// Takes this replica's bid for its primary's slots as far as it can go now.
    pub(super) fn run_election(&mut self) {
        let Some(primary) = self.my_primary() else { return };
        let is_manual = self.is_ready_for_manual_failover();
        let is_due = is_manual || (primary.has_failed() && !self.config.replica_no_failover);
        if !is_due || self.claimed_by(primary).is_empty() {
            self.election = None;
            return;
        }
        let election = self.election.take();
        if !is_manual && !self.has_fresh_data() {
            if !matches!(election, Some(Election { stage: Stage::Barred, .. })) {
                let text = "This replica's data is too old for it to take over. \
                    See cluster-replica-validity-factor";
                self.log(Level::Warning, text.into());
            }
            self.election = Some(Election { earliest: 0, rank: 0, stage: Stage::Barred });
            return;
        }
        // Votes count for two timeouts, and the next try waits until the voters are free again.
        let lifetime = self.patience().saturating_mul(VOTE_TIMEOUTS);
        let is_alive = |election: &Election| match &election.stage {
            Stage::Waiting => true,
            Stage::Barred => false,
            Stage::Asking(ballot) => {
                self.since(ballot.started) / 2 <= lifetime && !self.is_lost(ballot)
            }
        };
        let mut election =
            election.filter(is_alive).unwrap_or_else(|| self.plan_election(is_manual));
        if let Stage::Waiting = election.stage {
            election.rank = election.rank.max(self.rank());
            if is_manual || self.now >= election.earliest + election.rank * RANK_DELAY {
                election.stage = Stage::Asking(self.open_ballot());
            }
        }
        if let Stage::Asking(ballot) = &mut election.stage
            && self.since(ballot.started) <= lifetime
        {
            let votes = ballot.votes.iter().filter_map(|&id| self.peer(id));
            if votes.filter(|node| node.is_voter()).count() >= self.quorum() {
                self.myself_mut().config_epoch = ballot.epoch;
                return self.take_over();
            }
            if self.now >= ballot.next_request && self.current_epoch == ballot.epoch {
                ballot.next_request = self.after(ASK_INTERVAL);
                let has_yet_to_vote = |node: &Node| !ballot.votes.contains(&node.id);
                self.send_all(has_yet_to_vote, &Body::VoteRequest);
            }
        }
        self.election = Some(election);
    }

    /// Whether another shard's replica has won the ballot's epoch. Its voters are free to vote for
    /// this one in the next, so there is no need to wait.
    fn is_lost(&self, ballot: &Ballot) -> bool {
        self.since(ballot.started) >= ASK_INTERVAL
            && self.peers().any(|node| node.config_epoch == ballot.epoch && node.is_voter())
    }

    fn plan_election(&mut self, is_manual: bool) -> Election {
        if !is_manual {
            // The other replicas need this one's offset to know their ranks.
            let primary = self.myself().primary;
            self.pong_all(|node| node.primary == primary);
        }
        let earliest = self.now + self.rng.u64(FIRST_DELAY..2 * FIRST_DELAY);
        Election { earliest, rank: 0, stage: Stage::Waiting }
    }

    fn open_ballot(&mut self) -> Ballot {
        self.current_epoch = self.current_epoch.saturating_add(1);
        self.commit();
        let (epoch, offset) = (self.current_epoch, self.myself().offset);
        self.log(Level::Notice, format!("Asking for votes in epoch {epoch}, at offset {offset}"));
        Ballot { epoch, started: self.now, next_request: self.now, votes: BTreeSet::new() }
    }

    /// How many replicas that could take over have more of the primary's data than this one.
    fn rank(&self) -> u64 {
        let myself = self.myself();
        let rivals = self.peers().filter(|node| {
            node.primary == myself.primary && !node.is(Flags::NO_FAILOVER.union(Flags::FAILED))
        });
        rivals.filter(|node| node.offset > myself.offset).count() as u64
    }

    fn has_fresh_data(&self) -> bool {
        let factor = self.config.replica_validity_factor;
        // One more timeout is allowed, since it takes that long to notice the failure.
        let limit = self.timeouts(factor.saturating_add(1));
        let limit = limit.saturating_add(self.config.replica_ping_period);
        factor == 0 || self.progress.in_sync_at.is_some_and(|time| self.since(time) <= limit)
    }

    pub(super) fn count_vote(&mut self, header: &Header) {
        if let Some(Election { stage: Stage::Asking(ballot), .. }) = &mut self.election
            && header.current_epoch == ballot.epoch
        {
            ballot.votes.insert(header.sender);
        }
    }

    pub(super) fn consider_vote(&mut self, link: LinkId, request: &Header) {
        self.extend_pause(request.sender);
        if !self.myself().is_voter() {
            return;
        }
        if request.primary == Some(self.me) {
            self.challenged = Some(self.now);
        }
        let (candidate, epoch) = (self.nodes[&request.sender].to_string(), request.current_epoch);
        match self.check_candidate(request) {
            Ok(primary) => {
                self.last_vote_epoch = epoch;
                self.node_mut(primary).watch.voted = Some(self.now);
                self.commit();
                self.send(&[link], &Body::Vote);
                self.log(Level::Notice, format!("Voted for node {candidate} in epoch {epoch}"));
            }
            Err(reason) => {
                self.correct(link, request);
                let text = format!("No vote for node {candidate} in epoch {epoch}: {reason}");
                self.log(Level::Notice, text);
            }
        }
    }

    /// The primary that a candidate may replace, or why it may not.
    fn check_candidate(&self, request: &Header) -> Result<NodeId, &'static str> {
        let primary = &self.nodes[&self.known_primary(request).ok_or("its primary is unknown")?];
        let is_recent = |time| self.since(time) < self.timeouts(VOTE_TIMEOUTS);
        if request.current_epoch < self.current_epoch {
            Err("a later epoch has begun")
        } else if request.current_epoch <= self.last_vote_epoch {
            Err("this node has voted in it")
        } else if primary.id != self.me
            && self.challenged.is_some_and(|time| self.since(time) < ABSTENTION)
        {
            Err("this node may just have been replaced")
        } else if !primary.has_failed() && !request.marks.contains(Marks::FORCED) {
            Err("its primary has not failed")
        } else if primary.watch.voted.is_some_and(is_recent) {
            Err("this node has just voted for a replica of the same primary")
        } else if self.outranking(request).next().is_some() {
            Err("there is a newer claim to some of its slots")
        } else {
            Ok(primary.id)
        }
    }
}
