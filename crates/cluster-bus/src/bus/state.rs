//! Whether the cluster is up, as this node sees it.

use slotwise_slots::SLOTS;

use super::Bus;
use crate::{Level, Millis, Node};

/// How long a primary that has just started waits to hear whether it has been replaced.
const START_DELAY: Millis = 2000;
/// The bounds of the like wait after being in a minority, which is otherwise the node timeout.
const MIN_REJOIN_DELAY: Millis = 500;
const MAX_REJOIN_DELAY: Millis = 5000;

pub(super) struct State {
    pub(super) is_up: bool,
    started: Millis,
    pub(super) in_minority: bool,
    left_minority: Option<Millis>,
    /// Whether only the passing of time keeps the cluster down.
    is_waiting: bool,
}

impl State {
    pub(super) fn new(started: Millis) -> Self {
        Self { is_up: false, started, in_minority: false, left_minority: None, is_waiting: false }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// A replica that has just taken over has the newest claim, and so nothing to wait for.
    pub(super) fn forget_minority(&mut self) {
        (self.in_minority, self.left_minority, self.started) = (false, None, 0);
    }
}

impl Bus {
    /// True if the state has changed.
    pub(super) fn review_state(&mut self) -> bool {
        let voters: Vec<&Node> = self.nodes().filter(|node| node.is_voter()).collect();
        let working = voters.iter().filter(|node| !node.has_failed());
        let is_covered = !self.config.require_full_coverage
            || working.map(|node| node.slots.len()).sum::<usize>() == SLOTS;
        let reachable = || voters.iter().filter(|node| node.seems_well());
        let in_minority = !voters.is_empty() && reachable().count() <= voters.len() / 2;
        // A restarted node suspects nobody yet, but that does not put it in the majority.
        let heard = reachable().filter(|node| node.is_myself() || node.watch.heard != 0);
        let could_be_up = is_covered && heard.count() > voters.len() / 2;

        if std::mem::replace(&mut self.state.in_minority, in_minority) && !in_minority {
            self.state.left_minority = Some(self.now);
        }
        let rejoin_delay = self.config.node_timeout.clamp(MIN_REJOIN_DELAY, MAX_REJOIN_DELAY);
        let must_wait = self.myself().is_primary()
            && !self.state.is_up
            && (self.since(self.state.started) < START_DELAY
                || self.state.left_minority.is_some_and(|time| self.since(time) < rejoin_delay));
        self.state.is_waiting = could_be_up && must_wait;

        let is_up = could_be_up && !must_wait;
        if std::mem::replace(&mut self.state.is_up, is_up) == is_up {
            return false;
        }
        let (level, text) = match (is_up, is_covered) {
            (true, _) => (Level::Notice, "The cluster is up"),
            (false, false) => (Level::Warning, "The cluster is down: a slot has no working owner"),
            (false, true) => {
                (Level::Warning, "The cluster is down: most primaries are out of reach")
            }
        };
        self.log(level, text.into());
        true
    }
}
