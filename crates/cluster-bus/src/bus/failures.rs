//! Failure detection. A node suspects a peer that leaves a ping unanswered for the node timeout,
//! and says so in its gossip. Whoever finds that a majority of the voters agree declares the peer
//! failed, to everyone.

use super::Bus;
use crate::frame::{Body, Gossip};
use crate::{Flags, Level, Millis, Node, NodeId};

/// For how many node timeouts a report of suspicion counts.
const REPORT_TIMEOUTS: u64 = 2;
/// For how many node timeouts a primary with slots stays failed, so that a replica can take over.
const FAILED_TIMEOUTS: u64 = 2;
/// How far ahead of this node's clock another's may be for its times to be believed.
const CLOCK_TOLERANCE: Millis = 500;

impl Bus {
    pub(super) fn detect_failures(&mut self) {
        let is_overdue = |node: &&Node| {
            node.ping_sent != 0
                && self.since(node.ping_sent.max(node.watch.heard)) > self.config.node_timeout
                && node.seems_well()
        };
        let overdue: Vec<_> = self.peers().filter(is_overdue).map(|node| node.id).collect();
        for &id in &overdue {
            self.node_mut(id).flags |= Flags::SUSPECTED;
            self.log(Level::Debug, format!("Node {} does not answer", self.nodes[&id]));
            self.review();
            self.fail_if_agreed(id);
        }
        // Left to the usual pings, agreement would take up to half a node timeout more.
        let is_urgent = |id| self.nodes[id].is_voter() && !self.nodes[id].has_failed();
        if overdue.iter().any(is_urgent) && self.myself().is_voter() {
            self.pong_all(Node::is_voter);
        }
    }

    /// What a member's gossip says of a peer's health.
    pub(super) fn hear_report(&mut self, sender: NodeId, entry: &Gossip) {
        let (now, latest) = (self.now, self.after(CLOCK_TOLERANCE));
        if entry.flags.intersects(Flags::SUSPECTED.union(Flags::FAILED)) {
            if self.nodes[&sender].is_voter() {
                self.node_mut(entry.id).watch.reports.insert(sender, now);
                self.fail_if_agreed(entry.id);
            }
            return;
        }
        self.node_mut(entry.id).watch.reports.remove(&sender);
        // A pong that another node has had saves this one a ping, which matters in large clusters.
        let is_undisputed = self.count_reports(&self.nodes[&entry.id], now) == 0;
        let (node, pong) = (self.node_mut(entry.id), Millis::from(entry.pong_received) * 1000);
        if is_undisputed && node.seems_well() && node.ping_sent == 0 && pong <= latest {
            node.pong_received = node.pong_received.max(pong);
        }
    }

    /// How many other voters suspect a node.
    pub(super) fn count_reports(&self, node: &Node, now: Millis) -> usize {
        let oldest = now.saturating_sub(self.timeouts(REPORT_TIMEOUTS));
        let reports = node.watch.reports.iter();
        reports
            .filter(|&(reporter, &time)| time >= oldest && self.nodes[reporter].is_voter())
            .count()
    }

    fn fail_if_agreed(&mut self, id: NodeId) {
        let node = &self.nodes[&id];
        if node.is(Flags::SUSPECTED)
            && self.count_reports(node, self.now) + usize::from(self.myself().is_voter())
                >= self.quorum()
        {
            self.log(Level::Notice, format!("Node {node} has failed, as a majority agrees"));
            self.mark_failed(id);
            self.send_all(|_| true, &Body::Fail(id));
        }
    }

    pub(super) fn hear_of_failure(&mut self, sender: NodeId, id: NodeId) {
        if let Some(node) = self.peer(id).filter(|node| !node.has_failed()) {
            self.log(
                Level::Notice,
                format!("Node {node} has failed, says {}", self.nodes[&sender]),
            );
            self.mark_failed(id);
        }
    }

    fn mark_failed(&mut self, id: NodeId) {
        let (now, node) = (self.now, self.node_mut(id));
        node.flags.remove(Flags::SUSPECTED);
        node.flags.insert(Flags::FAILED);
        node.watch.failed = now;
        self.note_change();
    }

    /// Only an answer on this node's own link shows that a peer both hears and is heard.
    pub(super) fn hear_pong(&mut self, id: NodeId) {
        let (now, wait) = (self.now, self.timeouts(FAILED_TIMEOUTS));
        let node = self.node_mut(id);
        (node.ping_sent, node.pong_received) = (0, now);
        if node.is(Flags::SUSPECTED) {
            node.flags.remove(Flags::SUSPECTED);
            self.review();
        } else if node.has_failed() && (!node.is_voter() || now - node.watch.failed > wait) {
            node.flags.remove(Flags::FAILED);
            let text = format!("Node {node} is back");
            self.log(Level::Notice, text);
            self.note_change();
        }
    }
}
