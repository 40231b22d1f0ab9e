//! Who replicates whom, and the moves of spare replicas to primaries that have none.

use std::collections::BTreeMap;

use super::Bus;
use crate::nodes_file::OpenSlots;
use crate::{Flags, Level, Millis, NodeId, Replication};

/// How long a primary must be without replicas before one moves to it. After a failover, that
/// gives the old primary's other replicas time to arrive.
const MIGRATION_DELAY: Millis = 5000;

/// How far this node's replication has got.
#[derive(Default)]
pub(super) struct Progress {
    /// When this replica last heard from its present primary, if it has a copy of that one's data.
    pub(super) in_sync_at: Option<Millis>,
    /// Whether the data is still another shard's, so that its offset means nothing in this one.
    is_foreign: bool,
}

impl Bus {
    pub fn set_replication(&mut self, now: Millis, replication: Replication) {
        self.advance(now);
        let primary = self.myself().primary;
        let is_current = primary.is_some() && replication.primary == primary;
        let silent_for = replication.silent_for.filter(|_| is_current);
        self.progress.in_sync_at = silent_for.map(|span| self.now.saturating_sub(span));
        self.progress.is_foreign &= silent_for.is_none();
        self.myself_mut().offset = if self.progress.is_foreign { 0 } else { replication.offset };
        self.run_election();
    }

    /// Makes this node, which has no slots, a replica.
    pub(super) fn follow(&mut self, id: NodeId, reason: &str) {
        let primary = &self.nodes[&id];
        let is_foreign = self.progress.is_foreign || primary.shard_id != self.myself().shard_id;
        self.log(Level::Notice, format!("Replicating node {primary}, {reason}"));
        self.mark_replica(self.me, Some(id));
        self.start_role();
        if is_foreign {
            (self.progress.is_foreign, self.myself_mut().offset) = (true, 0);
        }
    }

    /// Makes this replica a primary, with the slots that its own primary had.
    pub(super) fn take_over(&mut self) {
        let Some(primary) = self.my_primary() else { return };
        let slots = self.claimed_by(primary);
        let epoch = self.myself().config_epoch;
        self.log(Level::Notice, format!("Taking over from node {primary} in epoch {epoch}"));
        // The old primary may have cast this shard's vote in that epoch.
        self.last_vote_epoch = self.last_vote_epoch.max(epoch);
        self.mark_primary(self.me);
        self.assign(&slots, Some(self.me));
        self.start_role();
        self.state.forget_minority();
        self.statistics.promotions += 1;
    }

    /// Drops what belonged to this node's last role.
    pub(super) fn start_role(&mut self) {
        (self.election, self.manual_failover, self.pause) = (None, None, None);
        self.challenged = None;
        self.progress = Progress::default();
        self.open = OpenSlots::default();
        self.outbox.lost = None;
        self.commit();
        self.announce();
    }

    pub(super) fn mark_primary(&mut self, id: NodeId) {
        let node = self.node_mut(id);
        if node.is_primary() {
            return;
        }
        node.flags.set(Flags::WANTS_REPLICAS, node.is_replica());
        node.flags.remove(Flags::REPLICA);
        node.flags.insert(Flags::PRIMARY);
        if let Some(former) = node.primary.take() {
            self.note_replica_left(former);
        }
        self.commit();
    }

    pub(super) fn mark_replica(&mut self, id: NodeId, primary: Option<NodeId>) {
        let node = self.node_mut(id);
        node.flags.remove(Flags::PRIMARY | Flags::WANTS_REPLICAS);
        node.flags.insert(Flags::REPLICA);
        if let Some(former) = std::mem::replace(&mut node.primary, primary) {
            self.note_replica_left(former);
        }
        if let Some(primary) = primary {
            self.node_mut(primary).flags |= Flags::WANTS_REPLICAS;
            self.node_mut(id).shard_id = self.nodes[&primary].shard_id;
        }
        self.commit();
    }

    /// A primary whose last replica was taken away, and did not fail, is meant to have none.
    pub(super) fn note_replica_left(&mut self, primary: NodeId) {
        if self.replicas_of(primary).next().is_none() {
            self.node_mut(primary).flags.remove(Flags::WANTS_REPLICAS);
        }
    }

    /// If this node's primary has become a replica, follows that one's primary.
    pub(super) fn leave_replica_chain(&mut self) {
        let above = self.my_primary().and_then(|primary| self.peer(primary.primary?));
        if let Some(above) = above.filter(|node| node.is_primary()) {
            self.follow(above.id, "as this node's last primary does");
        }
    }

    /// Puts replicas in their primaries' shards. Redis refuses a nodes.conf in which they are not.
    pub(super) fn align_shards(&mut self) {
        // A replica's primary can for a moment be a replica too.
        for _ in 0..2 {
            let shards = self.nodes().map(|node| (node, self.head_of(node).shard_id));
            let strays = shards.filter(|(node, shard_id)| node.shard_id != *shard_id);
            for (id, shard_id) in strays.map(|(node, shard)| (node.id, shard)).collect::<Vec<_>>() {
                self.node_mut(id).shard_id = shard_id;
                self.note_change();
            }
        }
    }

    /// Of the replicas of the primaries that have most, the one with the smallest ID moves.
    pub(super) fn consider_migrating(&mut self) {
        let mut working = BTreeMap::<NodeId, Vec<NodeId>>::new();
        for node in self.nodes().filter(|node| node.seems_well()) {
            if let Some(primary) = node.primary {
                working.entry(primary).or_default().push(node.id);
            }
        }
        for node in self.nodes.values_mut() {
            let is_orphan = node.is(Flags::WANTS_REPLICAS)
                && node.seems_well()
                && !working.contains_key(&node.id)
                && node.is_voter();
            node.watch.orphaned = is_orphan.then(|| node.watch.orphaned.unwrap_or(self.now));
        }
        working.retain(|primary, _| self.nodes[primary].is_primary());
        let most = working.values().map(Vec::len).max().unwrap_or(0);
        let mover = working.values().filter(|replicas| replicas.len() == most).flatten().min();
        let may_move = self.config.allow_replica_migration
            && self.state.is_up
            && self.manual_failover.is_none()
            && most > self.config.migration_barrier
            && mover == Some(&self.me);
        let has_waited = |since| self.since(since) > MIGRATION_DELAY;
        let orphan = self.peers().find(|node| node.watch.orphaned.is_some_and(has_waited));
        if let Some(orphan) = orphan.filter(|_| may_move) {
            self.follow(orphan.id, "which has no working replica");
        }
    }
}
